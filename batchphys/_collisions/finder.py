"""Find the contacts of one step: place the parts, list the near pairs, and see which of them meet."""

from typing import NamedTuple

import numpy as np

from .._backends import schedule_type
from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._backends.schedule import Pass, Schedule
from .._formulas.collision import meetings
from .._formulas.collision.bounds import place_parts
from .._formulas.collision.records import FURTHER_POINTS, LAST_FURTHER_OUTCOMES, LAST_OUTCOMES, MEETINGS
from .._storage.ledger import Book
from .._storage.parts import PAIRING_OF
from .._storage.simulation import Simulation
from .._trace.operations import INDEX
from .array_search import ArraySearch
from .colours import LAST_PLACE
from .facets import Facets
from .kernels import Kernels
from .neighbours import Neighbours
from .scene import Scene
from .ties import Exclusions


class Found(NamedTuple):
    """The contacts. The next search overwrites all of it."""

    keys: np.ndarray
    rows: np.ndarray  # those that `colours` names, with spare columns
    general: int  # how many are not of the round kind
    degrees: np.ndarray  # how many each body and plane has


class Finder:
    """The broad phase and the narrow phase."""

    def __init__(self, simulation: Simulation, scene: Scene, search: ArraySearch, kernels: Kernels) -> None:
        self._simulation, self._scene, self._search, self._kernels = simulation, scene, search, kernels
        self.neighbours = Neighbours(
            scene, search, simulation.solver_options._pair_limit(scene.parts.of_bodies)
        )
        self._degrees = np.zeros(simulation.bodies.count + scene.parts.planes, INDEX)
        self.facets = Facets(simulation, scene, kernels) if simulation.has_triangles else None
        self._exclusions = (
            Exclusions(simulation.joints) if simulation.collisions and simulation.joints else None
        )
        self._place = kernels.get(place_parts)
        self._schedules: dict[tuple[int, ...], Schedule] = {}
        self._capacity = -1

    def prepare(self, later_shapes: bool) -> None:
        """Compile for the shapes that are there, or for all."""
        parts, compounds = self._scene.parts, self._scene.has_compounds
        kinds = np.arange(len(PAIRING_OF)) if later_shapes else np.unique(parts.kinds[: parts.first_core])
        pairings = PAIRING_OF[np.ix_(kinds, kinds)][np.triu_indices(len(kinds))]
        for pairing in set(pairings.tolist()) - {-1, meetings.ON_FACET}:
            for each in {compounds, compounds or later_shapes}:
                self._meeting(pairing, each)

    def find(self, last: Book) -> Found:
        """Return the contacts, each with the place of its records in the `last` step's book."""
        scene, neighbours, search, arrays = self._scene, self.neighbours, self._search, self._kernels.arrays
        self._place.run(scene.parts.of_bodies)
        neighbours.update()
        self._make_room()
        self._kernels.bind({LAST_OUTCOMES.name: last.outcomes, LAST_FURTHER_OUTCOMES.name: last.further})
        ranges = neighbours.ranges[: meetings.ON_FACET]
        pairings = tuple(pairing for _, pairing, start, stop in ranges.tolist() if start < stop)
        if meetings.SEARCHED in pairings:
            start, stop = neighbours.ranges[meetings.SEARCHED, 2:]
            places = arrays[meetings.LAST_CONTACTS][0, start:]
            search.match(neighbours.keys[start:stop], last.keys, last.places, places)
        if pairings not in self._schedules:
            kernels = {pairing: self._meeting(pairing, scene.has_compounds) for pairing in pairings}
            self._schedules[pairings] = schedule_type(self._simulation.backend)([Pass(0, kernels)])
        self._schedules[pairings].run(ranges)
        if self.facets:
            self.facets.meet(neighbours)
        meets = arrays[meetings.MEETS][0]
        if self._exclusions:
            met = meets[: len(neighbours.keys)].nonzero()[0]
            meets[met[self._exclusions.cover(*scene.owners[neighbours.pairs[:, met]])]] = False
        count, general = search.select(neighbours.keys, meets, scene, self._keys, self._rows, self._degrees)
        search.match(self._keys[:count], last.keys, last.places, self._rows[LAST_PLACE])
        return Found(self._keys[:count], self._rows, general, self._degrees)

    def _meeting(self, pairing: int, compounds: bool) -> Kernel:
        """Only for balls is it worth having a kernel that knows of no compounds."""
        of_balls = pairing in (meetings.BALLS, meetings.BALL_ON_PLANE)
        return self._kernels.get(meetings.meet, pairing, compounds or not of_balls)

    def _make_room(self) -> None:
        capacity, dtype = self.neighbours.capacity, self._simulation.bodies.dtype
        if capacity > self._capacity:
            self._keys = np.empty(capacity, np.int64)
            self._rows = allocate_rows(LAST_PLACE + 1, capacity, INDEX)
            self._kernels.bind(
                {
                    meetings.MEETS: allocate_rows(1, capacity, bool),
                    meetings.LAST_CONTACTS: allocate_rows(1, capacity, INDEX),
                    **{record.name: record.zeros(capacity, dtype) for record in (MEETINGS, FURTHER_POINTS)},
                }
            )
            self._capacity = capacity
        self._kernels.bind({meetings.PAIRS: self.neighbours.pairs})
