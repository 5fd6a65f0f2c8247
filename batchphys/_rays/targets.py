"""The bodies that some rays can see, laid out for `_formulas.rays.bodies` and kept up to date."""

from typing import NamedTuple

import numpy as np

from .._formulas import solids
from .._formulas.rays import bodies as layout
from .._storage.fields import EVERY_ENVIRONMENT
from .._storage.simulation import Simulation
from .forest import Forest
from .pieces import pieces_of

_DESCRIPTION = ("shape_kinds", "shape_sizes", "shape_meshes", "environments", "layers")
_POSE = ("positions", "quaternions")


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
        shapes = (x[self._rows] for x in (kinds, sizes, numbers))
        pieces, self._owners, self.tables = pieces_of(simulation.meshes, *shapes)
        self._pieces, self._has_compounds = pieces, any(mesh.parts for mesh in simulation.meshes)
        self._part_rows = self._rows[self._owners]
        self._layers = layers[self._part_rows]
        self._group(environments[self._part_rows], sight)
        self._poses, self._boxes = np.empty((7, len(self._rows))), np.empty((6, len(self._owners)))
        self._parts = np.empty((len(self._owners), layout.PART_SIZE))
        self._parts[:, 7:] = np.vstack((pieces.sizes, pieces.kinds, pieces.hulls, self._part_rows)).T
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
        poses = self._poses.take(self._owners[parts], axis=1)
        poses, self._boxes[:, parts] = self._pieces.chosen(parts).placed(poses, self._has_compounds)
        self._parts[parts, :7] = poses.T
