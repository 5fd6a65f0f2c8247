"""The bodies that some rays can see, laid out for `_formulas.rays.bodies` and kept up to date."""

from typing import NamedTuple

import numpy as np

from .._formulas import rotation, solids
from .._formulas.algebra import Matrix, Vector
from .._formulas.rays import bodies as layout
from .._formulas.rays.ray import ROUNDING
from .._geometry.meshes import MeshData, MeshPart
from .._storage.fields import EVERY_ENVIRONMENT
from .._storage.simulation import Simulation
from .forest import Forest
from .hulls import hull_trees

_DESCRIPTION = ("shape_kinds", "shape_sizes", "shape_meshes", "environments", "layers")
_POSE = ("positions", "quaternions")
_LOOSENESS = 1e-7  # of a box's size: a ray that passes a curved side closer than its rounding may hit it
_IDENTITY = np.array([0.0, 0.0, 0.0, 1.0])
# The columns of a convex part at its body's scale 1.
_KIND, _HULL, _SIZES, _LEVER, _TURN, _MIDDLE, _HALF = (
    0,
    1,
    *(slice(*x) for x in ((2, 5), (5, 8), (8, 12), (12, 15), (15, 18))),
)


class Sight(NamedTuple):
    """What the rays of one call can see between them."""

    layers: int
    one_environment: bool  # some ray has one of its own
    every_environment: bool


class Targets:
    """The convex parts of the bodies in sight, in the order of their rows."""

    def __init__(self, simulation: Simulation, sight: Sight) -> None:
        bodies = self._bodies = simulation.bodies
        self._made_from = simulation.meshes.copy(), [bodies.read(name).copy("K") for name in _DESCRIPTION]
        kinds, sizes, numbers, environments, layers = self._made_from[1]
        self._rows = np.flatnonzero((kinds != solids.POINT) & (layers & sight.layers != 0))
        if not len(self._rows):
            return
        self._describe(simulation.meshes, *(x[self._rows] for x in (kinds, sizes, numbers)))
        self._part_rows = self._rows[self._owners]
        self._layers = layers[self._part_rows]
        self._group(environments[self._part_rows], sight)
        self._poses, self._boxes = np.empty((7, len(self._rows))), np.empty((6, len(self._owners)))
        self._parts = np.empty((len(self._owners), layout.PART_SIZE))
        self._parts[:, 7:] = np.vstack((*self._shapes[_SIZES], *self._shapes[: _HULL + 1], self._part_rows)).T
        self.tables[layout.PARTS] = self._parts.ravel()
        self._forest: Forest | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def still_describes(self, simulation: Simulation) -> bool:
        """Say whether no body has come or gone, or has another shape, environment or layer."""
        (meshes, fields), read = self._made_from, simulation.bodies.read
        return meshes == simulation.meshes and all(map(np.array_equal, fields, map(read, _DESCRIPTION)))

    def follow(self) -> None:
        """Move the parts to where their bodies now are."""
        poses = np.concatenate([self._bodies.arrays[name].take(self._rows, axis=1) for name in _POSE])
        forest, self._forest = self._forest, None  # until it is whole again, in case of Ctrl-C
        moved = ((poses != self._poses).any(axis=0) | (forest is None))[self._owners]
        if moved.any():
            self._poses[...] = poses
            self._place(slice(None) if moved.all() else moved.nonzero()[0])
            if forest:
                forest.fit(self._boxes, moved)
            if not forest or forest.has_worn():
                forest = Forest(self._boxes, *self._trees)
                forest.table[forest.leaves, 7] = forest.items * layout.PART_SIZE
                self.tables[layout.NODES] = forest.table.ravel()
                self._roots, self.node_layers = forest.roots * layout.NODE_SIZE, forest.united(self._layers)
        self._forest = forest

    def viewers(self, environments: np.ndarray, rows: np.ndarray) -> layout.Viewer:
        """Return where rays of these environments enter the forest, and the parts of the rows to ignore."""
        trees = self._environments.searchsorted(environments).clip(max=len(self._environments) - 1)
        trees = np.where(self._environments[trees] == environments, trees, self._shared_tree)
        own = (self._part_rows.searchsorted(rows, side) * layout.PART_SIZE for side in ("left", "right"))
        return layout.Viewer(self._roots[trees], *own)

    def extent(self) -> tuple[int, int, int]:
        """Return the address past the forest, and that of its largest tree, with its number of nodes."""
        sizes = np.diff(self._roots)
        return self._roots[-1], self._roots[sizes.argmax()], sizes.max() // layout.NODE_SIZE

    def _describe(
        self, meshes: list[MeshData], kinds: np.ndarray, sizes: np.ndarray, numbers: np.ndarray
    ) -> None:
        """Work out each part's owner, and its column of `_shapes`."""
        is_mesh = kinds == solids.MESH
        used, mesh_of = np.unique(numbers[is_mesh].astype(np.intp), return_inverse=True)
        listed = [[_whole(kind)] for kind in range(solids.MESH)]
        listed += [list(meshes[x].parts) or [_whole(solids.MESH, meshes[x])] for x in used]
        hulls = list(dict.fromkeys(part.mesh for parts in listed for part in parts if part.mesh))
        self.tables, roots = hull_trees(hulls)
        root_of = dict(zip(hulls, roots, strict=True))
        table = np.array([_columns(part, root_of.get(part.mesh, 0)) for parts in listed for part in parts])  # type: ignore[arg-type]
        entries, counts = kinds.astype(np.intp), np.array(list(map(len, listed)))
        entries[is_mesh] += mesh_of
        self._owners = np.repeat(np.arange(len(kinds)), counts[entries])
        shifts = counts.cumsum()[entries] - counts[entries].cumsum()
        shapes = self._shapes = table.T.take(np.arange(len(self._owners)) + shifts[self._owners], axis=1)
        for stretch in (_SIZES, _LEVER, _MIDDLE, _HALF):
            shapes[stretch] *= sizes[self._owners].T
        radii = np.where(shapes[_KIND] == solids.CAPSULE, shapes[_SIZES][0], 0)
        shapes[_HALF][2] += radii
        self._has_compounds = any(meshes[x].parts for x in used)

    def _group(self, environments: np.ndarray, sight: Sight) -> None:
        """Plan a tree for each environment, which leads on to that of the parts in all of them."""
        everything, shared = np.arange(len(environments)), environments == EVERY_ENVIRONMENT
        shared |= not sight.one_environment
        own = everything[~shared][np.argsort(environments[~shared], kind="stable")]
        numbers, counts = np.unique(environments[own], return_counts=True)
        # A ray of every environment has a tree of its own, so that it need not try each one's root.
        has_whole = int(sight.every_environment and len(own) > 0)
        items, sizes = [everything] * has_whole + [own], [len(everything)] * has_whole + counts.tolist()
        self._environments = np.array([*[EVERY_ENVIRONMENT] * has_whole, *numbers, 2**31])
        self._shared_tree = len(sizes)
        sequels = np.full(len(sizes) + int(shared.any()), self._shared_tree)
        if shared.any():
            items, sizes, sequels[-1] = [*items, everything[shared]], [*sizes, shared.sum()], len(sequels)
        sequels[:has_whole] = len(sequels)
        self._trees = np.concatenate(items), np.array(sizes), sequels

    def _place(self, parts: slice | np.ndarray) -> None:
        shapes, poses = self._shapes[:, parts], self._poses.take(self._owners[parts], axis=1)
        position, quaternion = Vector(poses[:3]), Vector(poses[3:])
        with np.errstate(all="ignore"):
            if self._has_compounds:
                position = rotation.matrix(quaternion).add_product(position, Vector(shapes[_LEVER]))
                quaternion = rotation.multiply(quaternion, Vector(shapes[_TURN]))
            turn = rotation.matrix(quaternion)
            middle = np.array(turn.add_product(position, Vector(shapes[_MIDDLE])))
            half = np.array(Matrix(Vector(map(abs, row)) for row in turn) @ Vector(shapes[_HALF]))
            half = np.where(shapes[_KIND] == solids.SPHERE, shapes[_HALF], half)
            half += half.sum(axis=0) * _LOOSENESS + np.abs(middle).sum(axis=0) * ROUNDING
            boxes = np.concatenate((middle - half, middle + half))
        self._boxes[:, parts] = np.where(
            np.isfinite(boxes).all(axis=0), boxes, np.repeat([[np.inf], [-np.inf]], 3, 0)
        )
        self._parts[parts, :7] = np.array((*position, *quaternion)).T


def _whole(kind: int, mesh: MeshData | None = None) -> MeshPart:
    return MeshPart(kind, np.ones(3), np.zeros(3), _IDENTITY, mesh)


def _columns(part: MeshPart, root: int) -> list[float]:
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
    return [part.kind, root, *part.sizes, *part.position, *part.quaternion, *middle, *half]
