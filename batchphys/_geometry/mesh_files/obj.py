"""Read the polygons of a Wavefront OBJ file.

trimesh's reader skips a vertex after a byte-order mark, a tab or an indent, and counts negative indices
from the end of the file. Either can give another solid with no error.
"""

import numpy as np

from ..polygons import Polygons
from .content import TruncatedError, decoded


def read_obj(content: bytes) -> Polygons:
    """Return the faces of all the objects in the file."""
    lines = decoded(content).split("\n")
    vertices: list[tuple[float, float, float]] = []
    corners: list[int] = []
    sizes: list[int] = []
    statement = ""
    for number, line in enumerate(lines, 1):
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
                if len(words) < 3 and number == len(lines):
                    raise ValueError
                corners += [_row(word, len(vertices)) for word in words]
                sizes.append(len(words))
        except ValueError:
            expected = "three numbers with decimal points" if keyword == "v" else "vertex numbers from 1 up"
            kind = TruncatedError if number == len(lines) else ValueError
            raise kind(f"line {number} must hold {expected}; it is {line[:80]!r}") from None
    # The format has neither counts nor an end mark.
    return Polygons(
        np.array(vertices).reshape(-1, 3), np.array(corners, np.int64), np.array(sizes), may_be_cut=True
    )


def _row(corner: str, vertices_so_far: int) -> int:
    index = int(corner.partition("/")[0])
    if not index:
        raise ValueError
    return index - 1 if index > 0 else vertices_so_far + index
