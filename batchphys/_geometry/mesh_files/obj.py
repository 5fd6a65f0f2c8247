"""Read the polygons of a Wavefront OBJ file.

trimesh's reader skips a vertex after a byte-order mark, a tab or an indent, and counts negative indices
from the end of the file. Either can give another solid with no error.
"""

import codecs
import itertools

import numpy as np


def read_obj(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices (V, 3) and triangles (F, 3). Each polygon becomes a fan."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    vertices: list[tuple[float, float, float]] = []
    triangles: list[tuple[int, int, int]] = []
    statement = ""
    for number, line in enumerate(text.splitlines(), 1):
        statement += line.partition("#")[0].rstrip()
        if statement.endswith("\\") and statement.split()[0] in ("v", "f"):
            statement = statement[:-1] + " "
            continue
        keyword, *words = statement.split() or [""]
        statement = ""
        try:
            if keyword == "v":
                x, y, z = map(float, words[:3])
                vertices.append((x, y, z))
            elif keyword == "f":
                first, *rest = (_row(word, len(vertices)) for word in words)
                triangles += [(first, *pair) for pair in itertools.pairwise(rest)]
        except ValueError:
            expected = "three numbers with decimal points" if keyword == "v" else "vertex numbers from 1 up"
            raise ValueError(f"line {number} must hold {expected}; it is {line[:80]!r}") from None
    return np.array(vertices).reshape(-1, 3), np.array(triangles, np.int64).reshape(-1, 3)


def _row(corner: str, vertices_so_far: int) -> int:
    index = int(corner.partition("/")[0])
    if not index:
        raise ValueError
    return index - 1 if index > 0 else vertices_so_far + index
