"""The triangles of whatever users may make an obstacle from."""

import os
from typing import Any

import numpy as np

from .._support import checks
from .mesh_files.reading import read_polygons
from .meshes import require_sound
from .polygons import Polygons, triangulated
from .shapes import Shape, mesh_of
from .surfaces import surface_of


def read_surface(source: Any) -> tuple[str, np.ndarray, np.ndarray, float]:
    """Return what errors call a source, its vertices, new int64 faces, and its unit in metres."""
    if isinstance(source, str | os.PathLike):
        label = f"source {os.fspath(source)!r}"
        polygons = read_polygons(source, label)
    else:
        label, polygons = "source", _checked_triangles(*_arrays_of(source))
    if not (polygons.sizes >= 3).any():
        raise ValueError(f"{label} must have at least one triangle; it has none{polygons.doubt}")
    require_sound(polygons, label)
    return label, polygons.vertices, triangulated(polygons), polygons.unit


def _arrays_of(source: Any) -> tuple[Any, Any]:
    if isinstance(source, Shape):
        if source._sizes.size != 3:
            raise ValueError(f"source must have one size; got {len(source._sizes)}. Add an obstacle for each")
        sizes, mesh = source._sizes.reshape(3), mesh_of(source)
        return (mesh.vertices * sizes, mesh.faces) if mesh else surface_of(source._kind, sizes)[:2]
    if isinstance(source, tuple | list) and len(source) == 2:
        return source[0], source[1]
    if hasattr(source, "vertices") and hasattr(source, "faces"):
        return source.vertices, source.faces
    hint = ". Of a trimesh.Scene, take to_mesh()" if hasattr(source, "to_mesh") else ""
    raise TypeError(
        "source must be a mesh file, a trimesh.Trimesh, a Shape or a pair (vertices, faces); "
        f"got {type(source).__name__}{hint}"
    )


def _checked_triangles(vertices: Any, faces: Any) -> Polygons:
    points = checks.real_array("the vertices of source", vertices)
    try:
        corners = np.asarray(faces)
    except ValueError:
        raise ValueError("the faces of source must have shape (F, 3); their lengths differ") from None
    for name, array in (("vertices", points), ("faces", corners)):
        if array.size and (array.ndim != 2 or array.shape[1] != 3):
            raise ValueError(
                f"the {name} of source must have shape ({name[0].upper()}, 3); got {array.shape}"
            )
    if corners.size and corners.dtype.kind not in "iu":
        raise TypeError(f"the faces of source must be integers; got {corners.dtype}")
    return Polygons.of_triangles(points.reshape(-1, 3), corners.reshape(-1, 3))
