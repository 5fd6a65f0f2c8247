"""Read the polygons of an OFF file. trimesh's reader folds concave faces, and misses a truncated end."""

import re

import numpy as np

from ..polygons import Polygons
from .content import TruncatedError, decoded

_KEYWORD = re.compile(r"\A\s*(?:ST)?C?N?OFF")  # the prefixes add columns after x, y and z


def read_off(content: bytes) -> Polygons:
    """Return the faces, without their colours."""
    text = _KEYWORD.sub("", re.sub("#.*", "", decoded(content)))
    rows = [words for line in text.split("\n") if (words := line.split())]
    if len(rows) < 2:
        raise TruncatedError("it ends before its vertices")
    try:
        vertex_count, face_count = map(int, rows[0][:2])
    except ValueError:
        raise ValueError(f"it must start with OFF and its counts; got {' '.join(rows[0])[:80]!r}") from None
    if len(rows) <= vertex_count + face_count:
        raise TruncatedError(
            f"it declares {vertex_count:,} vertices and {face_count:,} faces, in {len(rows) - 1:,} lines"
        )
    vertices: list[tuple[float, float, float]] = []
    corners: list[int] = []
    sizes: list[int] = []
    for index, words in enumerate(rows[1 : 1 + vertex_count + face_count]):
        try:
            if index < vertex_count:
                x, y, z = map(float, words[:3])
                vertices.append((x, y, z))
            else:
                sizes.append(int(words[0]))
                if not 0 <= sizes[-1] < len(words):
                    raise ValueError
                corners += map(int, words[1 : 1 + sizes[-1]])
        except ValueError:
            expected = "three numbers" if index < vertex_count else "a count, and that many vertex numbers"
            kind = TruncatedError if words is rows[-1] else ValueError
            raise kind(f"the line {' '.join(words)[:80]!r} must hold {expected}") from None
    return Polygons(
        np.array(vertices).reshape(-1, 3),
        np.array(corners, np.int64),
        np.array(sizes),
        may_be_cut=not text[-1].isspace(),
    )
