"""Run the kernels that take parts to the terrain and the obstacles."""

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.collision import meetings, scenery
from .._formulas.collision.records import FACET_COATINGS, MOVERS, MOVES, SETTINGS, VELOCITIES, Settings
from .._formulas.scenery.facets import MOST_FACETS
from .._formulas.scenery.touch import Allowed
from .._geometry.scenery_tables import contact_tables
from .._storage.simulation import Simulation
from .._trace.operations import INDEX
from .._trace.ops import leaves, mapped
from .kernels import Kernels
from .neighbours import Neighbours
from .scene import Scene


class Facets:
    """The part of the narrow phase whose lanes are parts. A part that moves has all its pairs, in a row."""

    def __init__(self, simulation: Simulation, scene: Scene, kernels: Kernels) -> None:
        self._scene, self._kernels, self._dtype = scene, kernels, simulation.bodies.dtype
        parts = scene.parts.of_bodies
        self._seekers = allocate_rows(scenery.SEEKER_ROWS, parts, INDEX)
        self._found, self._allowed = (
            allocate_rows(MOST_FACETS, parts, bool),
            allocate_rows(len(Allowed()), parts, self._dtype),
        )
        self._pushed = allocate_rows(1, parts, bool)
        kernels.bind({scenery.PUSHED: self._pushed})
        kernels.bind(contact_tables(simulation.terrains, simulation.obstacles))
        kernels.bind(
            {scenery.SEEKERS: self._seekers, scenery.FOUND: self._found, scenery.ALLOWED: self._allowed}
        )
        self._meet, self._guard = kernels.get(scenery.meet_scenery), kernels.get(scenery.guard)
        self._count = 0

    def meet(self, neighbours: Neighbours) -> None:
        """Fill in the records of the pairs with facets, as the other pairings' kernels do."""
        arrays, (start, stop) = self._kernels.arrays, neighbours.ranges[meetings.ON_FACET, 2:]
        if len(arrays[FACET_COATINGS.name]) < neighbours.capacity:
            self._kernels.bind({FACET_COATINGS.name: FACET_COATINGS.zeros(neighbours.capacity, self._dtype)})
        parts = neighbours.pairs[0, start:stop:MOST_FACETS]
        count = self._count = len(parts)
        self._seekers[:2, :count] = parts, self._scene.owners[parts]
        self._seekers[2:, :count] = np.arange(start, stop, dtype=INDEX).reshape(count, MOST_FACETS).T
        self._meet.run(count)
        arrays[meetings.MEETS][0, start:stop] = self._found[:, :count].T.ravel()

    def guard(self, solved: np.ndarray) -> None:
        """Stop short the bodies whose steps would go through a triangle, and count them as `solved`."""
        arrays, count = self._kernels.arrays, self._count
        owners, pushed, allowed = self._seekers[1, :count], self._pushed[0, :count], self._allowed[:, :count]
        pushed[:] = solved[owners]
        self._guard.run(count)
        if not len(stopped := np.flatnonzero((allowed < 1).any(axis=0))):
            return
        move, velocities = MOVES.of_array(arrays[MOVES.name]), VELOCITIES.of_array(arrays[VELOCITIES.name])
        free = owners[stopped[~pushed[stopped]]]
        movers = mapped(lambda column: column[free], MOVERS.of_array(arrays[MOVERS.name]))
        results = scenery.unpushed(movers, Settings(*arrays[SETTINGS]))
        for column, values in zip(leaves((move, velocities)), leaves(results), strict=True):
            column[free] = values
        solved[free] = True
        rows, firsts = np.unique(owners[stopped], return_index=True)
        shares = np.minimum.reduceat(allowed[:, stopped], firsts, axis=1)
        for vector, share in zip((*move, velocities.velocity), shares, strict=True):
            for column in vector:
                column[rows] *= share
