"""Run the solver's passes over the contacts and the joints of one step."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._backends import schedule_type
from .._backends.rows import allocate_rows
from .._backends.schedule import Pass, Schedule
from .._formulas.collision import movers, sweeps
from .._formulas.collision.constraint import GENERAL, ROUND
from .._formulas.collision.finish import finish
from .._formulas.collision.offer import DYNAMIC
from .._formulas.collision.records import MOVERS, MOVES, PARTS, VELOCITIES
from .._formulas.collision.rows import END_ROWS, ENDS, MASK_ROWS, MASKS, row_counts
from .._formulas.joints import links
from .._formulas.joints import sweeps as joints
from .._storage.simulation import Simulation
from .._support.progress import Notice
from .._trace.operations import INDEX
from . import hubs
from .array_search import ArraySearch
from .colours import (
    BETWEEN_MOVERS,
    COLOURS,
    INVOLVED,
    MOST_CONTACTS,
    SPARE_COLUMNS,
    TWINS_OF,
    TWINS_OF_LINKS,
    Colouring,
)
from .finder import Found
from .kernels import Kernels
from .linkage import Linkage
from .scene import Scene


class Solver:
    """The movers' records, the contacts' rows, and the kernels that work on them."""

    def __init__(
        self,
        simulation: Simulation,
        scene: Scene,
        search: ArraySearch,
        shared: Kernels,
        linkage: Linkage | None,
        notice: Notice,
    ) -> None:
        self._linkage = linkage
        self._simulation, self._search, self._shared = simulation, search, shared
        self._substeps, self._dtype = simulation.solver_options.substeps, simulation.bodies.dtype
        surfaces: list[Any] = [simulation.solver_options, *simulation.surfaces]
        self._resists_turning = any(x.rolling_friction or x.spinning_friction for x in surfaces)
        self._of_kind = [Kernels(simulation, notice) for _ in (ROUND, GENERAL)]
        self._capacities = [0, 0]
        for kernels in self._of_kind:
            kernels.bind({ENDS: allocate_rows(END_ROWS, 0, INDEX)})
        self._schedules: dict[tuple[bool, ...], Schedule] = {}
        count, planes = simulation.bodies.count, scene.parts.planes
        self._ranges = np.zeros((2 * COLOURS + 1, 4), np.int64)
        self._dynamic = shared.arrays[DYNAMIC][0, : count + planes]
        self._room = 0
        self._make_room(count + planes)
        for index, mover in enumerate(scene.plane_movers, count):
            MOVERS.put(shared.arrays[MOVERS.name], index, mover)
        self._scene = scene

    @functools.cached_property
    def _thinnest_parts(self) -> np.ndarray:
        """One for each body, and any for each plane. The parts must have been placed."""
        parts = self._scene.parts
        thickness = PARTS.of_array(self._scene.arrays[PARTS.name]).thickness[: parts.of_bodies]
        thinnest = np.lexsort((thickness, parts.rows[: parts.of_bodies]))[parts.starts[:-1]]
        if self._linkage:
            self._linkage.watch_for_strays(thinnest)
        return np.pad(thinnest, (0, parts.planes)).astype(INDEX)

    def run_joints(self) -> None:
        """Solve a step that has no contacts."""
        assert self._linkage
        self._linkage.serve()
        self.schedule(False, False, False).run(self._linkage.ranges)

    def run(self, found: Found, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve, and note the outcomes' `places`. Return who strayed from their courses, and how far."""
        keys, contacts, general, degrees = found
        shared, ranges, dynamic, count = self._shared, self._ranges, self._dynamic, len(keys)
        linkage, thinnest_parts = self._linkage, self._thinnest_parts
        if not count and linkage:
            self.run_joints()
            return linkage.strays()
        if not count:
            return np.zeros(0, np.intp), np.zeros(0)
        dynamic[self._simulation.bodies.count :] = False  # the step's last vector wrote past the bodies
        involved = bodies = degrees.nonzero()[0]
        if linkage:  # whose bodies have passes of their own
            involved = bodies = involved[~np.append(linkage.jointed, False).take(involved, mode="clip")]
        crowded = ((degrees > MOST_CONTACTS) & dynamic).nonzero()[0]
        if len(crowded):
            split = hubs.split(crowded, degrees, dynamic, contacts[:, :count])
            copies = len(degrees) + np.arange(len(split.bodies))
            self._add_copies(split, copies)
            involved, bodies = np.append(involved, copies), np.append(bodies, split.bodies)
            dynamic = np.append(dynamic, dynamic[split.bodies])
            ranges = np.concatenate((ranges, split.ranges))

        rows = shared.arrays[movers.INVOLVED][:, : len(involved)]
        rows[0], rows[1], rows[2] = involved, bodies, thinnest_parts[bodies]
        ranges[2 * COLOURS] = INVOLVED, 0, 0, len(involved)
        for kind, size in enumerate((count - general, general)):
            if size:
                self._serve(kind, size)
        ends = self._of_kind[ROUND].arrays[ENDS], self._of_kind[GENERAL].arrays[ENDS]
        self._search.colour(contacts, dynamic, Colouring(ends, ranges, places))
        if linkage:
            linkage.serve()
            ranges = np.concatenate((ranges, linkage.ranges))
        self.schedule(count > general, general > 0, len(crowded) > 0).run(ranges)
        distances = shared.arrays[movers.STRAYED][0, : len(involved)]
        strays = (distances > 0).nonzero()[0]
        every = [(bodies[strays], distances[strays]), *([linkage.strays()] if linkage else [])]
        return np.concatenate([rows for rows, _ in every]), np.concatenate([far for _, far in every])

    def schedule(self, *needs: bool) -> Schedule:
        """Return the passes for a step that has round contacts, general ones and hubs, or not."""
        if needs not in self._schedules:
            self._schedules[needs] = schedule_type(self._simulation.backend)(self._passes(*needs))
        return self._schedules[needs]

    def _passes(self, *needs: bool) -> list[Pass]:
        *needed, has_hubs = needs
        kinds, linkage = [kind for kind in (ROUND, GENERAL) if needed[kind]], self._linkage

        def over_movers(formula: Callable[..., None]) -> list[Pass]:
            return [Pass(INVOLVED, {0: self._shared.get(formula)})] if kinds else []

        def over_contacts(formula: Callable[..., None], backwards: bool = False) -> Iterator[Pass]:
            kernels = {kind: self._of_kind[kind].get(formula, kind, self._resists_turning) for kind in kinds}
            for domain, twins in TWINS_OF.items():
                yield Pass(domain, kernels, backwards and domain == BETWEEN_MOVERS)
                if has_hubs:
                    yield Pass(twins, {0: self._shared.get(movers.blend)})

        def over_links(formula: Callable[..., None], *options: bool) -> list[Pass]:
            return [linkage.over_links(formula, *options)] if linkage else []

        def over_joints(*formulas: Callable[..., None]) -> list[Pass]:
            """Then the contacts take over, from what each body and its copies now have."""
            if not linkage:
                return []
            copies = [Pass(TWINS_OF_LINKS, {0: self._shared.get(movers.blend)})] if has_hubs else []
            return [*map(linkage.over_joints, formulas), *(over_links(links.note) if kinds else ()), *copies]

        # There and back again favours no colour, which stills many heavy bodies on a light one. Swapping the
        # directions from one substep to the next would make piles creep.
        substep = [
            *(*over_joints(joints.push), *over_contacts(sweeps.push)),
            *(*over_movers(movers.move), *over_links(links.move, bool(kinds))),
            *(*over_joints(joints.aim, joints.relax), *over_contacts(sweeps.relax, True)),
        ]
        first = [
            *(*over_movers(movers.enter), *over_links(links.enter)),
            *(*over_joints(joints.start, joints.aim), *over_contacts(sweeps.start)),
            *over_links(links.kick, True, bool(kinds)),
        ]
        later = [*over_movers(movers.repeat_impulses), *over_links(links.kick, False, bool(kinds)), *substep]
        last = [*over_contacts(finish), *over_movers(movers.leave)]
        last += (
            [linkage.over_joints(joints.finish), *over_links(links.leave, self._simulation.has_contact)]
            if linkage
            else []
        )
        return [*first, *substep, *later * (self._substeps - 1), *last]

    def _serve(self, kind: int, count: int) -> None:
        kernels = self._of_kind[kind]
        if count > self._capacities[kind]:
            columns = count + count // 4 + SPARE_COLUMNS
            rows = row_counts(kind, self._resists_turning)
            kernels.bind({name: allocate_rows(size, columns, self._dtype) for name, size in rows.items()})
            kernels.bind(
                {
                    ENDS: allocate_rows(END_ROWS, columns, INDEX),
                    MASKS: allocate_rows(MASK_ROWS, columns, bool),
                }
            )
            self._capacities[kind] = columns - SPARE_COLUMNS
        kernels.bind(self._shared.arrays)

    def _make_room(self, count: int) -> None:
        arrays, dtype = self._shared.arrays, self._dtype
        new = {record.name: record.zeros(count, dtype) for record in (VELOCITIES, MOVES)}
        new |= MOVERS.arrays(MOVERS.zeros(count, dtype))
        if self._room:
            new[MOVERS.name][:, : self._room] = arrays[MOVERS.name][:, : self._room]
        sizes = {movers.BEFORE: 6, movers.GONE: 6, movers.STRAYED: 1}
        rows = {name: allocate_rows(size, count, dtype) for name, size in sizes.items()}
        self._shared.bind({**new, **rows, movers.INVOLVED: allocate_rows(3, count, INDEX)})
        self._room = count

    def _add_copies(self, split: hubs.Hubs, copies: np.ndarray) -> None:
        if copies[-1] >= self._room:
            self._make_room(int(copies[-1]) + len(copies))
        records = self._shared.arrays[MOVERS.name]
        records[:, copies] = records[:, split.bodies]
        MOVERS.of_array(records).copies[copies] = split.copies
        count = split.blends.shape[1]
        twins, shares = allocate_rows(2, count, INDEX), allocate_rows(1, count, self._dtype)
        twins[:, :count], shares[0, :count] = split.blends[:2], split.blends[2]
        self._shared.bind({movers.TWINS: twins, movers.SHARES: shares})
