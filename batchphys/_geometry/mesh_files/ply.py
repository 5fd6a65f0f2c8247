"""Read the polygons of a PLY file, text or binary.

trimesh's reader takes every binary face to be as long as the first, folds concave faces, and needs a UTF-8
header. The library plyfile is under the GPL.
"""

import codecs
import re
from typing import NamedTuple

import numpy as np

from ..polygons import Polygons
from .content import TruncatedError, decoded

_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)},
    **{"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_END_OF_HEADER = re.compile(rb"(\r\n|\r|\n)[ \t]*end_header[ \t]*(?=[\r\n])")


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # of a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


_Columns = dict[str, tuple[np.ndarray, np.ndarray]]  # all the values of a property, and how many a row has


def read_ply(content: bytes) -> Polygons:
    """Return the faces, without colours, normals or other elements."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = decoded(content).encode()
    if not b"ply".startswith(content.removeprefix(codecs.BOM_UTF8).lstrip()[:3].lower()):
        raise ValueError("it does not start with 'ply'")
    end = _END_OF_HEADER.search(content)
    if not end:
        raise TruncatedError("it ends inside its header")
    is_text, elements = _header(decoded(content[: end.start()]))
    # After a bare CR, an LF is the first byte of the data.
    is_pair = end[1] != b"\r" and content.startswith(b"\r\n", end.end())
    body = content[end.end() + 1 + is_pair :]
    may_be_cut = is_text and not content[-1:].isspace()
    if is_text:
        body = _as_doubles(decoded(body).split(), may_be_cut)

    tables, offset = {}, 0
    for element in elements:
        tables[element.name], offset = _columns(body, offset, element)
    if not {"x", "y", "z"} <= tables.get("vertex", {}).keys():
        raise ValueError("it has no element 'vertex' with x, y and z")
    vertices = np.column_stack([tables["vertex"][axis][0] for axis in "xyz"]).astype(np.float64)
    faces = tables.get("face", {})
    corners, sizes = faces.get("vertex_indices") or faces.get("vertex_index") or (np.empty(0), np.empty(0))
    if (corners != np.round(corners)).any():
        raise ValueError("its faces must hold whole numbers")
    return Polygons(vertices, corners.astype(np.int64), sizes, may_be_cut=may_be_cut)


def _header(text: str) -> tuple[bool, list[_Element]]:
    """Return whether the data is text, and its elements. Numbers in text are all read as doubles."""
    form, elements = "ascii", []

    def dtype(name: str) -> np.dtype:
        return np.dtype(np.float64 if form == "ascii" else _BYTE_ORDERS[form] + _TYPES[name])

    for line in text.split("\n"):
        try:
            match line.split():
                case ["format", form, *_] if form not in _BYTE_ORDERS:
                    raise ValueError
                case ["element", name, rows] if rows.isdecimal():
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", length, kind, name]:
                    elements[-1].properties.append(_Property(name, dtype(kind), dtype(length)))
                case ["property", kind, name]:
                    elements[-1].properties.append(_Property(name, dtype(kind), None))
                case ["element" | "property", *_]:
                    raise ValueError
        except (ValueError, LookupError):
            raise ValueError(f"its header has the line {line[:80]!r}, which is not PLY") from None
    return form == "ascii", elements


def _as_doubles(words: list[str], may_be_cut: bool) -> bytes:
    if may_be_cut and words and words[-1][-1] in "+-eE":
        raise TruncatedError("it ends inside a number")
    return np.array(words, np.float64).tobytes()


def _columns(body: bytes, start: int, element: _Element) -> tuple[_Columns, int]:
    """Return an element's properties, and where it ends."""
    if not element.rows or not element.properties:
        return {part.name: (np.empty(0), np.empty(0)) for part in element.properties}, start
    places, lengths, end = _walk(body, start, element, 1)
    stride = end - start
    end = start + stride * element.rows

    # Most files have lists of one length, and then nothing needs to go row by row.
    is_regular = end <= len(body)
    if is_regular:
        places = places + stride * np.arange(element.rows)[:, None]
        lengths = np.broadcast_to(lengths, places.shape)
        is_regular = all(
            (_numbers(body, part.length_dtype)[place - part.length_dtype.itemsize] == length).all()
            for part, place, length in zip(element.properties, places.T, lengths.T, strict=True)
            if part.length_dtype is not None
        )
    if not is_regular:
        places, lengths, end = _walk(body, start, element, element.rows)

    columns = {}
    for part, place, length in zip(element.properties, places.T, lengths.T, strict=True):
        within = np.arange(length.sum()) - np.repeat(length.cumsum() - length, length)
        values = _numbers(body, part.dtype)[np.repeat(place, length) + within * part.dtype.itemsize]
        columns[part.name] = values, length
    return columns, end


def _walk(body: bytes, offset: int, element: _Element, rows: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return where the values start and how many there are, both (rows, properties), and the end."""
    parts = [
        (part.dtype.itemsize, None if part.length_dtype is None else _numbers(body, part.length_dtype))
        for part in element.properties
    ]
    places, lengths = [], []
    for row in range(rows):
        for size, list_lengths in parts:
            length = 1
            if list_lengths is not None:
                length = int(list_lengths[offset]) if offset < len(list_lengths) else 0
                offset += list_lengths.itemsize
                if length < 0:
                    raise ValueError(f"{element.name} {row} has a list of negative length")
            places.append(offset)
            lengths.append(length)
            offset += size * length
        if offset > len(body):
            raise TruncatedError(f"it declares {element.rows:,} of {element.name!r}, and holds {row:,}")
    return np.reshape(places, (rows, -1)), np.reshape(lengths, (rows, -1)), offset


def _numbers(body: bytes, dtype: np.dtype) -> np.ndarray:
    """Return a view of the number that starts at each byte."""
    return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=(1,))
