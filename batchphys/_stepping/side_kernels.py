"""Run the small programs of a world: motion states, contact points, and loads on all its bodies."""

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas import kernels
from .._formulas.contact.points import MOST_POINTS
from .._formulas.scenery.facets import MOST_FACETS
from .._storage import contacts, planes
from .._storage.simulation import Simulation
from .._storage.touches import SCENERY, Contacts, merged
from . import contact_inputs
from .kernel_store import KernelStore
from .plane_contacts import LowestPoints, plane_contacts, were_pushed
from .variants import ALL_KINDS


class SideKernels:
    """Keeps those kernels bound for as long as the bodies' version lasts."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._store = KernelStore(simulation)
        self._bound: dict[Hashable, Kernel] = {}
        self._version = -1
        self.loads_added = np.zeros(1, np.int64)  # the kernels that add them count their runs here
        self._drift = np.zeros(2, simulation.bodies.dtype)

    def get(self, formula: Callable[..., None], *options: Hashable, general: Any = None) -> Kernel:
        """Return the kernel of a formula, bound to the bodies' arrays. `general` is as in `prepare`."""
        bodies = self._simulation.bodies
        if self._version != bodies.version:
            self._bound.clear()
            self._store.unbind()
            self._version = bodies.version
        kernel = self._bound.get((formula, options))
        if kernel is None:
            traced = self._store.choose(formula, bodies.layout(), options, general or options)
            (kernel,) = self._store.kernels(traced, None)
            kernel.unbind()  # Ctrl-C may have left it half bound
            if formula is kernels.add_load:
                kernel.count_steps_in(self.loads_added)
            kernel.bind_all({**bodies.arrays_for(kernel.program.arrays), "drift": self._drift})
            self._bound[formula, options] = kernel
        return kernel

    def prepare(self) -> None:
        """Compile them all, in forms that serve any bodies."""
        layout, compile = self._simulation.bodies.layout().general(), self._store.compile
        compile(kernels.motion_state, layout, self._simulation.integrator.turning.rule)
        compile(kernels.contact_points, layout, ALL_KINDS)
        for in_body_axes, *fresh in itertools.product((False, True), repeat=3):
            for target, has_offsets in (("forces", False), ("forces", True), ("torques", False)):
                compile(kernels.add_load, layout, target, in_body_axes, has_offsets, tuple(fresh))

    def drop_kernels(self) -> None:
        """Make new kernels from now on."""
        self._bound.clear()
        self._store.drop_kernels()

    def motion_states(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the poses to draw."""
        simulation = self._simulation
        bodies, clock, turning = simulation.bodies, simulation.clock, simulation.integrator.turning
        self._drift[:] = (
            clock.remainder - (clock.lag if simulation.interpolation == "latency" else 0),
            turning.limit,
        )
        kernel = self.get(kernels.motion_state, turning.rule)
        poses = allocate_rows(7, bodies.count, bodies.dtype, zeroed=False)
        kernel.bind("poses", poses)
        kernel.run(bodies.count)
        return poses[:3, : bodies.count].T, poses[3:, : bodies.count].T

    def contact_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the points at which bodies were pushed."""
        simulation = self._simulation
        if not simulation.couples_bodies:
            return self._points_alone()
        found = contacts.touches(simulation)
        every = [(found.first, found.points), (found.second, found.points)]
        every += [] if simulation.collisions else [self._points_alone()]
        rows, points = map(np.concatenate, zip(*every, strict=True))
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows == SCENERY) :]
        return rows[order], points[order]

    def _points_alone(self) -> tuple[np.ndarray, np.ndarray]:
        lowest = self._lowest_points()
        if len(lowest.rows):
            lowest = lowest.where(were_pushed(self._simulation, lowest))
        distinct = np.unique(np.column_stack((lowest.rows, lowest.points)), axis=0)
        return distinct[:, 0].astype(np.intp), distinct[:, 1:].astype(lowest.points.dtype)

    def contacts(self) -> Contacts:
        """Return the points that pushed, with their forces."""
        simulation = self._simulation
        if simulation.collisions:
            return contacts.touches(simulation)
        alone = plane_contacts(simulation, self._lowest_points())
        return merged(alone, contacts.touches(simulation)) if simulation.joints else alone

    def _lowest_points(self) -> LowestPoints:
        simulation = self._simulation
        count, dtype = simulation.bodies.count, simulation.bodies.dtype
        found = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros((0, 3), dtype))]
        touching = planes.touching_alone(simulation)
        if simulation.planes and (options := contact_inputs.contact_options(simulation)):
            points, close = (
                allocate_rows(3 * MOST_POINTS, count, dtype),
                allocate_rows(MOST_POINTS, count, bool),
            )
            chosen = np.zeros(1, dtype)
            kernel = self.get(kernels.contact_points, options.kinds, general=(ALL_KINDS,))
            kernel.bind_all(
                {**contact_inputs.tables(simulation), "chosen": chosen, "points": points, "close": close}
            )
            slots, close = points.reshape(MOST_POINTS, 3, -1)[..., :count], close[:, :count]
            for plane in range(len(simulation.planes)):
                chosen[0] = plane
                kernel.run(count)
                # A triangular face fills its fourth place with its first corner.
                for earlier, later in itertools.combinations(range(MOST_POINTS), 2):
                    close[later] &= ~(close[earlier] & (slots[earlier] == slots[later]).all(axis=0))
                slot, row = (close & touching).nonzero()
                found.append((row, np.full_like(row, plane), slots[slot, :, row]))
        every = [LowestPoints.on_planes(simulation, *map(np.concatenate, zip(*found, strict=True)))]
        for slot in range(MOST_FACETS * simulation.has_triangles):
            every.append(LowestPoints.on_facet(simulation, touching.nonzero()[0], slot))
        lowest = LowestPoints(*map(np.concatenate, zip(*every, strict=True)))
        return lowest.where(np.argsort(lowest.rows, kind="stable"))
