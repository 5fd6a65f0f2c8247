"""Read an STL file, binary or text.

trimesh's reader takes a binary file of any but the exact length for text, and drops a last solid that has no
end, both with no error.
"""

import re

import numpy as np

from ..polygons import Polygons
from .content import TruncatedError, decoded

_COMMENT_BYTES, _HEADER_BYTES = 80, 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_SNIFFED_BYTES = 1024  # enough for the header and several triangles
_NAME = re.compile(r"^[ \t]*(?:end[ \t]*)?solid(?!.*\bendfacet\b).*", re.MULTILINE)
_VERTEX = re.compile(r"\bvertex\s+(\S+\s+\S+\s+\S+)")


def read_stl(content: bytes) -> Polygons:
    """Return the triangles, each with vertices of its own."""
    count = int.from_bytes(content[_COMMENT_BYTES:_HEADER_BYTES], "little")
    is_exact = len(content) == _HEADER_BYTES + count * _TRIANGLE.itemsize
    # A binary file may start with "solid" too, but its count has a zero byte.
    is_text = not is_exact and "\0" not in decoded(content[:_SNIFFED_BYTES] + b"  ")[: _HEADER_BYTES + 1]
    vertices = _of_text(decoded(content).lower()) if is_text else _of_binary(content, count)
    return Polygons.of_triangles(vertices, np.arange(len(vertices)).reshape(-1, 3))


def _of_binary(content: bytes, count: int) -> np.ndarray:
    if len(content) < _HEADER_BYTES:
        raise TruncatedError("it ends inside its header")
    held, spare = divmod(len(content) - _HEADER_BYTES, _TRIANGLE.itemsize)
    if held < count:
        raise TruncatedError(f"it declares {count:,} triangles, and holds {held:,}")
    triangles = np.frombuffer(content, _TRIANGLE, held, _HEADER_BYTES)
    if held > count and not spare and _are_triangles(triangles[count:]):
        count = held  # a program that streams its output may never go back to write the count
    return triangles["corners"][:count].reshape(-1, 3)


def _are_triangles(records: np.ndarray) -> bool:
    """Tell triangles from padding or a note: every corner of a closed surface is used three times or more."""
    corners = np.ascontiguousarray(records["corners"]).reshape(-1, 3).view("V12")
    uses = np.unique(corners, return_counts=True)[1]
    return len(uses) >= 4 and uses.min() >= 3


def _of_text(text: str) -> np.ndarray:
    if "facet" not in text and not "solid".startswith(text.lstrip()[: len("solid")]):
        raise ValueError("it is not binary STL, and does not start with 'solid'")
    after_facets = text[max(text.rfind("endfacet"), 0) :]
    *ended, rest = re.split(r"end\s*solid.*", after_facets)
    if not ended or rest.lstrip().startswith("solid"):
        raise TruncatedError("it does not end with 'endsolid'")
    body = _NAME.sub("", text)  # a name may hold any word
    found = _VERTEX.findall(body)
    try:
        vertices = np.array(" ".join(found).split(), np.float64).reshape(-1, 3)
    except ValueError as error:
        raise ValueError(f"each vertex must be three numbers with decimal points; {error}") from None
    if len(vertices) % 3:
        raise ValueError("each facet must have three vertices")
    return vertices
