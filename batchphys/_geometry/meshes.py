"""Read a closed triangle mesh, and measure it."""

import hashlib
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._support.extras import require
from . import shells
from .convex import hull_of_points
from .crossings import along_rays
from .mesh_files.reading import read_polygons
from .overlaps import NO_VOLUME, joined
from .polygons import Polygons, triangulated

_FLAT = 1e-12  # thickness over width; Qhull fails not far below it
_MISCOUNTED = 1e-3  # of the volume: less than this is a blemish, as scans and decimated meshes often have
_HULL_REMEDY = "To use its convex hull, pass convex_hull=True"


class MeshPart(NamedTuple):
    """One solid of a compound at scale 1. It is never a compound itself."""

    kind: int
    sizes: np.ndarray  # (3,), as a body's
    position: np.ndarray  # (3,): its centre of mass, from that of the compound
    quaternion: np.ndarray  # (4,): from its axes to the compound's
    mesh: "MeshData | None"


@dataclass(frozen=True, eq=False)
class MeshData:
    """A closed mesh at scale 1, with its centre of mass at the origin.

    If it has parts, it is a compound of them. Its triangles then lie on or inside the parts, for drawing.
    """

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3), anticlockwise from outside
    centre: np.ndarray  # (3,): where the origin was in the source
    volume: np.ndarray  # ()
    inertia: np.ndarray  # (3, 3), of unit mass
    parts: tuple[MeshPart, ...] = ()

    @cached_property
    def digest(self) -> bytes:
        """The same for equal meshes."""
        digest = hashlib.sha256(self.vertices.tobytes() + self.faces.tobytes())
        for kind, *placing, mesh in self.parts:
            digest.update(np.concatenate(([kind], *placing)).tobytes() + (mesh.digest if mesh else b""))
        return digest.digest()


def read_mesh(source: Any, convex_hull: bool) -> tuple[MeshData, float]:
    """Return the solid inside a mesh file or a trimesh object, and its unit in metres, or say why not."""
    trimesh = require("trimesh", "mesh", "Mesh")
    if isinstance(source, str | os.PathLike):
        label = f"source {os.fspath(source)!r}"
        polygons = read_polygons(source, label)
    elif isinstance(source, trimesh.Trimesh):
        label, polygons = "source", Polygons.of_triangles(source.vertices, source.faces)
    else:
        raise TypeError(f"source must be a mesh file or a trimesh.Trimesh; got {type(source).__name__}")
    vertices, corners, doubt = polygons.vertices, polygons.corners, polygons.doubt
    if not (len(vertices) if convex_hull else (polygons.sizes >= 3).any()):
        remedy = f". {_HULL_REMEDY}" if len(vertices) else ""
        raise ValueError(f"{label} must be a closed mesh; it has no triangles{doubt}{remedy}")
    require_sound(polygons, label)

    # trimesh's tolerances are absolute, so it works on a copy of about unit size near the origin.
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    unit = 2.0 ** np.frexp(np.ptp(vertices, axis=0).max())[1]
    points = (vertices - middle) / unit
    if convex_hull:
        mesh = _hull(trimesh, points[np.unique(corners)] if len(corners) else points, label)
    else:
        surface = trimesh.Trimesh(points, triangulated(polygons), process=False)
        _close(surface, label, doubt)
        mesh = _solid(trimesh, surface, label)
    data = MeshData(
        vertices=np.array(mesh.vertices - mesh.center_mass) * unit,
        faces=np.array(mesh.faces, np.int64),
        centre=mesh.center_mass * unit + middle,
        volume=np.array(mesh.volume * unit**3),
        inertia=mesh.moment_inertia / mesh.volume * unit**2,
    )
    return data, polygons.unit


def require_sound(polygons: Polygons, label: str) -> None:
    """Raise unless every corner is a vertex, and every vertex is finite."""
    vertices, corners = polygons.vertices, polygons.corners
    if len(corners) and (corners.min() < 0 or corners.max() >= len(vertices)):
        raise ValueError(f"{label} has triangles that use vertices that it does not have{polygons.doubt}")
    if not np.isfinite(vertices).all():
        raise ValueError(f"{label} must have finite vertices; it has NaN or infinity")


def _hull(trimesh: Any, points: np.ndarray, label: str) -> Any:
    if np.linalg.matrix_rank(points - points[0], rtol=_FLAT) < 3:
        raise ValueError(f"{label} must enclose a volume; it is flat")
    corners, _, normals = hull_of_points(points)
    a, b, c = points[corners.T]
    outwards = (np.cross(b - a, c - a) * normals).sum(axis=1, keepdims=True) > 0
    mesh = trimesh.Trimesh(points, np.where(outwards, corners, corners[:, ::-1]), process=False)
    mesh.remove_unreferenced_vertices()
    _require_volume(mesh, label)
    return mesh


def _close(mesh: Any, label: str, doubt: str) -> None:
    """Mend what only looks open, or raise."""
    mesh.update_faces(shells.has_three_corners(mesh.faces))
    if shells.edge_faults(mesh.faces).any:
        mesh.merge_vertices()  # STL, and seams in textures, repeat them
        mesh.update_faces(shells.has_three_corners(mesh.faces))
        faults = shells.edge_faults(mesh.faces)
        if faults.any:
            mesh.update_faces(shells.copies(mesh.faces)[0] == 0)  # a few triangles may be listed twice
        if faults.any and shells.edge_faults(mesh.faces).any:
            fault = (
                f"must be a closed mesh; {faults.open} edges have a triangle with no neighbour{doubt}"
                if faults.open
                else "must have all its triangles wound the same way; try trimesh's fix_normals()"
            )
            raise ValueError(f"{label} {fault}. {_HULL_REMEDY}")
    mesh.remove_unreferenced_vertices()


def _solid(trimesh: Any, mesh: Any, label: str) -> Any:
    """Return the surface of what a closed mesh encloses, facing outwards."""
    with np.errstate(all="ignore"):
        if len(mesh.faces) and mesh.volume < 0:
            mesh.invert()
    _require_volume(mesh, label)
    surface = np.array(mesh.vertices), np.array(mesh.faces)
    try:
        union = joined(*surface)
    except ValueError as error:
        raise ValueError(f"{label} {error}. {_HULL_REMEDY}") from None
    inside, wrong = along_rays(*surface)
    if union is not None:
        mesh = trimesh.Trimesh(*union, process=False)
        _require_volume(mesh, label)
        # Joining is only sure if no part passes through itself, so it is checked against the rays.
        kept, wrong = along_rays(*union)
        wrong += abs(kept - inside)
    if wrong > _MISCOUNTED * inside > 0:
        warnings.warn(
            f"{label} has a surface that passes through itself, so about {wrong / inside:.1%} of its volume "
            "is weighed wrongly. Repair the mesh, or give masses and inertia_tensors yourself",
            stacklevel=4,
        )
    return mesh


def _require_volume(mesh: Any, label: str) -> None:
    with np.errstate(all="ignore"):
        if not (len(mesh.faces) and mesh.volume > NO_VOLUME):
            raise ValueError(f"{label} must enclose a volume; it is flat, or each face has a reversed twin")
