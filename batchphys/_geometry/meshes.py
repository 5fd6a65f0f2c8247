"""Read a closed triangle mesh, and measure it."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._support.extras import require
from .obj import read_obj

_NO_VOLUME = 1e-14  # in a mesh of about unit size


@dataclass(frozen=True, eq=False)
class MeshData:
    """A closed mesh at scale 1, with its centre of mass at the origin."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3), anticlockwise from outside
    centre: np.ndarray  # (3,): where the origin was in the source
    volume: np.ndarray  # ()
    inertia: np.ndarray  # (3, 3), of unit mass

    @cached_property
    def digest(self) -> bytes:
        """The same for equal meshes."""
        return hashlib.sha256(self.vertices.tobytes() + self.faces.tobytes()).digest()


def read_mesh(source: Any) -> MeshData:
    """Return the solid inside a mesh file or a trimesh object, or say why there is none."""
    trimesh = require("trimesh", "mesh", "Mesh")
    label = "source"
    if isinstance(source, str | os.PathLike):
        label = f"source {os.fspath(source)!r}"
        if not Path(source).is_file():
            raise FileNotFoundError(f"{label} is not a file")
        try:
            if Path(source).suffix.lower() == ".obj":
                source = trimesh.Trimesh(*read_obj(Path(source).read_bytes()), process=False)
            else:
                source = trimesh.load(os.fspath(source), force="mesh", process=False)
        except Exception as error:  # each of trimesh's readers fails in its own way
            raise ValueError(f"{label} cannot be read as a mesh: {type(error).__name__}: {error}") from error
    if not isinstance(source, trimesh.Trimesh):
        raise TypeError(f"{label} must be a mesh file or a trimesh.Trimesh; got {type(source).__name__}")
    vertices = np.array(source.vertices, np.float64)
    if not len(source.faces):
        raise ValueError(f"{label} must be a closed mesh; it has no triangles")
    if source.faces.min() < 0 or source.faces.max() >= len(vertices):
        raise ValueError(f"{label} has triangles that use vertices that it does not have")
    if not np.isfinite(vertices).all():
        raise ValueError(f"{label} must have finite vertices; it has NaN or infinity")

    # trimesh's tolerances are absolute, so it works on a copy of about unit size near the origin.
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    unit = 2.0 ** np.frexp(np.ptp(vertices, axis=0).max())[1]
    mesh = trimesh.Trimesh((vertices - middle) / unit, source.faces, process=False)
    if not mesh.is_watertight:
        mesh.merge_vertices()  # STL, and seams in textures, repeat them
        mesh.update_faces((mesh.faces != np.roll(mesh.faces, 1, axis=1)).all(axis=1))
    mesh.remove_unreferenced_vertices()
    if not mesh.is_watertight:
        open_edges = np.count_nonzero(np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1] != 2)
        raise ValueError(
            f"{label} must be a closed mesh; {open_edges} edges do not join exactly two triangles"
        )
    if not mesh.is_winding_consistent:
        raise ValueError(
            f"{label} must have all its triangles wound the same way; try trimesh's fix_normals()"
        )
    with np.errstate(all="ignore"):
        if mesh.volume < 0:
            mesh.invert()
        if _has_stray_cavity(trimesh, mesh):
            raise ValueError(
                f"{label} has a separate part that is inside out; try trimesh's fix_normals(multibody=True)"
            )
        if not mesh.volume > _NO_VOLUME:
            raise ValueError(f"{label} must enclose a volume; it is flat")
    return MeshData(
        vertices=np.array(mesh.vertices - mesh.center_mass) * unit,
        faces=np.array(mesh.faces, np.int64),
        centre=mesh.center_mass * unit + middle,
        volume=np.array(mesh.volume * unit**3),
        inertia=mesh.moment_inertia / mesh.volume * unit**2,
    )


def _has_stray_cavity(trimesh: Any, mesh: Any) -> bool:
    """Say whether a shell faces inwards with no solid around it, so that it would count as negative mass."""
    shells = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(mesh.faces))
    triangles = np.array(mesh.triangles)
    for shell in np.flatnonzero(np.bincount(shells, np.linalg.det(triangles) / 6) < -_NO_VOLUME):
        # Seen from inside a solid, its triangles fill 4 pi; from outside, their solid angles cancel.
        # The formula is Van Oosterom and Strackee's (1983).
        rays = triangles[shells != shell] - triangles[shells == shell][0].mean(axis=0)
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        cosines = (rays * np.roll(rays, 1, axis=1)).sum(axis=(1, 2))
        if 2 * np.arctan2(np.linalg.det(rays), 1 + cosines).sum() < 2 * np.pi:
            return True
    return False
