"""Take bodies apart into convex pieces, and place those in the world."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formulas import rotation, solids
from .._formulas.algebra import Matrix, Vector
from .._formulas.rays.ray import ROUNDING
from .._geometry.meshes import MeshData, MeshPart
from .._geometry.scenery_tables import Tables
from .hulls import hull_trees

_LOOSENESS = 1e-7  # of a box's size: a ray that passes a curved side closer than its rounding may hit it
_NOWHERE = np.repeat([[np.inf], [-np.inf]], 3, axis=0)


class Pieces(NamedTuple):
    """Arrays whose last axis runs over the pieces."""

    kinds: np.ndarray
    hulls: np.ndarray  # the addresses of their trees
    sizes: np.ndarray
    levers: np.ndarray  # from their bodies' centres of mass, in body axes
    turns: np.ndarray  # quaternions, from their axes to their bodies'
    middles: np.ndarray  # of a box round each, in its own axes
    halves: np.ndarray  # of that box's sides

    def chosen(self, index: slice | np.ndarray) -> "Pieces":
        """Return some of them."""
        return Pieces(*(x[..., index] if isinstance(index, slice) else x.take(index, axis=-1) for x in self))

    def placed(self, poses: np.ndarray, has_compounds: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return their poses (7, P) and boxes (6, P), given their bodies'. With no pose, a box is empty."""
        position, quaternion = Vector(poses[:3]), Vector(poses[3:])
        with np.errstate(all="ignore"):
            if has_compounds:
                position = rotation.matrix(quaternion).add_product(position, Vector(self.levers))
                quaternion = rotation.multiply(quaternion, Vector(self.turns))
            turn = rotation.matrix(quaternion)
            middle = np.array(turn.add_product(position, Vector(self.middles)))
            half = np.array(Matrix(Vector(map(abs, row)) for row in turn) @ Vector(self.halves))
            half = np.where(self.kinds == solids.SPHERE, self.halves, half)
            half += half.sum(axis=0) * _LOOSENESS + np.abs(middle).sum(axis=0) * ROUNDING
            boxes = np.concatenate((middle - half, middle + half))
        return np.array((*position, *quaternion)), np.where(np.isfinite(boxes).all(axis=0), boxes, _NOWHERE)


def pieces_of(
    meshes: Sequence[MeshData], kinds: np.ndarray, sizes: np.ndarray, numbers: np.ndarray
) -> tuple[Pieces, np.ndarray, Tables]:
    """Return the pieces of bodies that have these shapes, the body of each, and the tables of their hulls."""
    is_mesh = kinds == solids.MESH
    used, mesh_of = np.unique(numbers[is_mesh].astype(np.intp), return_inverse=True)
    # Each kind has a list of pieces at size 1, and after them so has each mesh or compound.
    lists = [[_whole(kind)] for kind in range(solids.MESH)]
    lists += [list(meshes[x].parts) or [_whole(solids.MESH, meshes[x])] for x in used]
    hulls = list(dict.fromkeys(part.mesh for parts in lists for part in parts if part.mesh))
    tables, roots = hull_trees(hulls)
    root_of: dict[Any, int] = dict(zip(hulls, roots, strict=True))
    listed = (_piece(part, root_of.get(part.mesh, 0)) for parts in lists for part in parts)
    units = Pieces(*(np.array(column, float).T for column in zip(*listed, strict=True)))

    list_of, lengths = kinds.astype(np.intp), np.array(list(map(len, lists)))
    list_of[is_mesh] += mesh_of
    owners = np.repeat(np.arange(len(kinds)), lengths[list_of])
    shifts = lengths.cumsum()[list_of] - lengths[list_of].cumsum()
    pieces = units.chosen(np.arange(len(owners)) + shifts[owners])
    for scaled in (pieces.sizes, pieces.levers, pieces.middles, pieces.halves):
        scaled *= sizes[owners].T
    pieces.halves[2] += np.where(pieces.kinds == solids.CAPSULE, pieces.sizes[0], 0)
    return pieces, owners, tables


def _whole(kind: int, mesh: MeshData | None = None) -> MeshPart:
    return MeshPart(kind, np.ones(3), np.zeros(3), np.array([0.0, 0.0, 0.0, 1.0]), mesh)


def _piece(part: MeshPart, root: int) -> tuple[Any, ...]:
    """The box of a capsule leaves out its caps, which do not grow with its length."""
    if part.mesh:
        low, high = part.mesh.vertices.min(axis=0), part.mesh.vertices.max(axis=0)
    elif part.kind in (solids.SPHERE, solids.BOX):
        high = np.full(3, 1.0 if part.kind == solids.SPHERE else 0.5)
        low = -high
    else:
        (bottom, _), (top, _) = solids.ends(part.kind, Vector((1.0, 1.0, 1.0)))
        low, high = np.array([-1, -1, bottom]), np.array([1, 1, top])
    middle, half = (low + high) / 2 * part.sizes, (high - low) / 2 * part.sizes
    return part.kind, root, part.sizes, part.position, part.quaternion, middle, half
