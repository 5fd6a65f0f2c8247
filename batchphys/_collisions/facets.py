"""Run the kernels that take parts to the terrain and the obstacles."""

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.collision import meetings, scenery
from .._formulas.collision.records import FACET_COATINGS, MOVES, VELOCITIES
from .._formulas.scenery.facets import MOST_FACETS
from .._formulas.scenery.touch import Allowed
from .._geometry.scenery_tables import contact_tables
from .._storage.simulation import Simulation
from .._trace.operations import INDEX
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
        """Stop the bodies that the solver has sent through a triangle short of it."""
        self._guard.run(self._count)
        allowed, arrays = self._allowed[:, : self._count], self._kernels.arrays
        stopped = np.flatnonzero((allowed < 1).any(axis=0))
        stopped = stopped[solved[self._seekers[1, stopped]]]  # the records of the others are stale
        if len(stopped):
            rows, firsts = np.unique(self._seekers[1, stopped], return_index=True)
            shares = np.minimum.reduceat(allowed[:, stopped], firsts, axis=1)
            vectors = (
                *MOVES.of_array(arrays[MOVES.name]),
                VELOCITIES.of_array(arrays[VELOCITIES.name]).velocity,
            )
            for vector, share in zip(vectors, shares, strict=True):
                for column in vector:
                    column[rows] *= share
