"""Join the parts of a mesh that overlap, with manifold3d.

A point is solid if more shells around it face outwards than inwards. So a cavity stays empty, except where
another part reaches into it.
"""

from typing import Any

import numpy as np

from .._support.extras import require
from .shells import shell_numbers

NO_VOLUME = 1e-14  # in a mesh of about unit size
_SAME_VOLUME = 1e-10  # relative: well above the rounding of a sum over the triangles
_STRAY = 1e-5  # of the cavities' volume: one that touches the surface may cross it by float32's rounding


def joined(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the surface of the solid in a closed mesh of about unit size, or None if the mesh is that."""
    shell_of = shell_numbers(faces)
    if not shell_of.any():
        return None
    triangles, order = vertices[faces], np.argsort(shell_of, kind="stable")
    starts = np.flatnonzero(np.diff(shell_of[order], prepend=-1))
    lows = np.minimum.reduceat(triangles.min(axis=1)[order], starts)
    highs = np.maximum.reduceat(triangles.max(axis=1)[order], starts)
    volumes = np.bincount(shell_of, np.linalg.det(triangles - lows[shell_of, None]) / 6)
    outer, inner = volumes > NO_VOLUME, volumes < -NO_VOLUME
    if not inner.any() and not _layers(lows[outer], highs[outer], np.less).any():
        return None

    manifold3d = require("manifold3d", "mesh", "A mesh with a cavity, or with parts that may overlap,")

    def solids(chosen: np.ndarray, winding: int) -> list[Any]:
        layer_of = np.full(len(volumes), -1)
        layer_of[chosen] = _layers(lows[chosen], highs[chosen], np.less_equal)
        members = (layer_of[shell_of] == layer for layer in range(layer_of.max() + 1))
        return [_manifold(manifold3d, vertices, faces[m, ::winding], shell_of[m]) for m in members]

    hollow = _covered(manifold3d, solids(inner, -1), len(volumes))
    filled = _covered(manifold3d, solids(outer, 1), len(hollow) + 1)
    if hollow and (hollow[0] - filled[0]).volume() > _STRAY * hollow[0].volume():
        raise ValueError("has a separate part that is inside out; try trimesh's fix_normals(multibody=True)")
    pieces = [solid - cavity for solid, cavity in zip(filled, hollow, strict=False)] + filled[len(hollow) :]
    union = manifold3d.Manifold.batch_boolean(pieces, manifold3d.OpType.Add)
    if abs(union.volume() - volumes.sum()) <= _SAME_VOLUME * volumes.sum():
        return None
    mesh = union.to_mesh64()
    return np.array(mesh.vert_properties)[:, :3], np.array(mesh.tri_verts, np.int64)


def _layers(lows: np.ndarray, highs: np.ndarray, below: np.ufunc) -> np.ndarray:
    """Number boxes from 0, so that those of one number are apart. `below` decides about boxes that touch."""
    axis = np.argmax(np.ptp(lows, axis=0) / (highs - lows).mean(axis=0)) if len(lows) else 0
    layers, open_boxes = np.zeros(len(lows), np.intp), np.empty(0, np.intp)
    for box in np.argsort(lows[:, axis]):
        open_boxes = open_boxes[below(lows[box, axis], highs[open_boxes, axis])]
        meets = (below(lows[box], highs[open_boxes]) & below(lows[open_boxes], highs[box])).all(axis=1)
        taken = set(layers[open_boxes[meets]].tolist())
        layers[box] = min(set(range(len(taken) + 1)) - taken)
        open_boxes = np.append(open_boxes, box)
    return layers


def _manifold(manifold3d: Any, vertices: np.ndarray, faces: np.ndarray, shell_of: np.ndarray) -> Any:
    """Return shells that are apart as one solid, in which each has vertices of its own."""
    used, corners = np.unique(faces + len(vertices) * shell_of[:, None].astype(np.int64), return_inverse=True)
    triangles = np.ascontiguousarray(corners.reshape(-1, 3), np.uint64)
    solid = manifold3d.Manifold(manifold3d.Mesh64(vertices[used % len(vertices)], triangles))
    if solid.status() != manifold3d.Error.NoError:
        raise ValueError(f"has parts that cannot be joined: {solid.status()}")
    return solid


def _covered(manifold3d: Any, solids: list[Any], most: int) -> list[Any]:
    """Return the space in at least one of the solids, in at least two, and so on up to `most`, if any."""
    if most == 1:
        return [manifold3d.Manifold.batch_boolean(solids, manifold3d.OpType.Add)]
    depths: list[Any] = []
    for solid in solids:
        reached = [solid, *(depth ^ solid for depth in depths[: most - 1])]
        grown = [depth + more for depth, more in zip(depths, reached, strict=False)]
        depths = grown + [more for more in reached[len(depths) :] if more.volume() > NO_VOLUME]
    return depths
