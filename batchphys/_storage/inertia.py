"""Inertia as it is stored: principal moments, and the turn from principal axes to body axes."""

from collections.abc import Sequence

import numpy as np

from .. import quaternion
from .._formulas import solids
from .._geometry.meshes import MeshData
from .._support import checks
from .fields import FIELDS

ALIGNED = np.array(FIELDS["principal_axes"].default)


def principal(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return moments (..., 3) and axes (..., 4). A diagonal tensor keeps its order."""
    transposed = tensors.swapaxes(-1, -2)
    scale = np.abs(tensors).max(axis=(-1, -2), keepdims=True)
    checks.require_all(
        "inertia_tensors", np.abs(tensors - transposed) <= 1e-6 * scale, tensors, "symmetric", 2
    )
    moments = np.diagonal(tensors, axis1=-2, axis2=-1).copy()
    axes = np.broadcast_to(ALIGNED, (*moments.shape[:-1], 4)).copy()
    tilted = (np.abs(tensors * (1 - np.eye(3))) > 1e-15 * scale).any(axis=(-1, -2))
    if tilted.any():
        values, vectors = np.linalg.eigh(((tensors + transposed) / 2)[tilted])
        vectors[..., 2] *= np.sign(np.linalg.det(vectors))[:, None]
        values[np.abs(values) < 4e-16 * scale[tilted][:, 0]] = 0  # singular, to rounding
        moments[tilted], axes[tilted] = values, quaternion.from_matrix(vectors)
    return moments, axes


def of_shapes(
    kinds: np.ndarray, sizes: np.ndarray, mesh_indices: np.ndarray, meshes: Sequence[MeshData]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return volumes (n,), moments of unit mass (n, 3) and axes (n, 4). A point has no volume."""
    count = len(kinds)
    volumes, moments, axes = np.zeros(count), np.zeros((count, 3)), np.tile(ALIGNED, (count, 1))
    for kind in set(np.unique(kinds).tolist()) - {solids.POINT, solids.MESH}:
        chosen = kinds == kind
        volumes[chosen], moments[chosen] = solids.volume_and_moments(kind, sizes[chosen])
    for index in np.unique(mesh_indices[kinds == solids.MESH]):
        chosen, mesh = (kinds == solids.MESH) & (mesh_indices == index), meshes[int(index)]
        scale = sizes[chosen, 0]
        mesh_moments, axes[chosen] = principal(mesh.inertia)
        volumes[chosen], moments[chosen] = (
            mesh.volume * scale * scale * scale,
            mesh_moments * (scale * scale)[:, None],
        )
    return volumes, moments, axes
