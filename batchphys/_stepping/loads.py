"""Apply forces, torques and impulses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import compiled_edits
from .._formulas import kernels
from .._formulas.algebra import ZERO, Vector
from .._formulas.body import Body, wrench
from .._models.masses import present_columns
from .._models.state import add_to
from .._storage.bodies import StoredColumns, count_of, listed
from .._storage.selection import Where, select_rows
from .._storage.simulation import Simulation
from .._support import checks
from .._support.interrupts import in_full
from .side_kernels import SideKernels


class Load:
    """The checked arguments of one call that applies something."""

    __slots__ = ("in_body_axes", "offsets", "rows", "simulation", "vectors")

    def __init__(
        self, simulation: Simulation, name: str, vectors: Any, where: Where, offsets: Any, frame: str
    ) -> None:
        bodies = simulation.bodies
        self.simulation, self.rows = simulation, select_rows(bodies, where)
        count = count_of(self.rows)
        self.in_body_axes = checks.one_of("frame", frame, ("world", "body")) == "body"
        self.vectors = self._checked(name, vectors, count)
        self.offsets = None if offsets is None else self._checked("offsets", offsets, count)

    def _checked(self, name: str, values: Any, count: int) -> np.ndarray:
        dtype = self.simulation.bodies.dtype
        if self.simulation.backend == "numba" and type(values) is np.ndarray:
            ready = values.shape == (count, 3) and values.dtype == dtype and values.flags.c_contiguous
            if ready and compiled_edits(dtype).all_finite(values):
                return values
        return checks.per_body(name, values, (3,), count, dtype)

    def hold(self, target: str, side_kernels: SideKernels) -> None:
        """Add to the "forces" or the "torques" that wait for the next step."""
        simulation, rows = self.simulation, self.rows
        bodies = simulation.bodies
        if not count_of(rows):
            return
        sums = (target,) if self.offsets is None else (target, "torques")
        arrays = [bodies.allocate(name) for name in sums]
        fresh = (target not in simulation.pending, "torques" not in simulation.pending)
        if isinstance(rows, slice) and count_of(rows) == bodies.count and simulation.backend == "numba":
            add = self._compiled_sum(target, fresh, side_kernels)
        else:
            add = self._plain_sum(arrays, fresh)

        def write() -> None:
            add()
            simulation.pending = simulation.pending.union(sums)
            if simulation.acted:
                simulation.acted = simulation.acted.difference(sums)
            if simulation.sleep:
                simulation.wake(self._pushed())

        in_full(write)

    def kick(self, *, is_torque: bool) -> None:
        """Change the velocities of dynamic bodies at once."""
        bodies = self.simulation.bodies
        rows, repeats = np.unique(listed(self.rows), return_inverse=True)
        first, second = self._in_world_axes()
        totals = np.zeros((2, len(rows), 3), bodies.dtype)
        for total, term in zip(totals, (ZERO, first) if is_torque else (first, second or ZERO), strict=True):
            add_to(total, repeats, term)
        movable = ~(bodies.read("anchored", rows) | bodies.read("stopped", rows))
        columns = present_columns(self.simulation, rows[movable])
        with np.errstate(all="ignore"):
            kicked = Body(columns).kicked(columns.motion(), *(Vector(total[movable].T) for total in totals))
        velocities, spins, pushed = kicked.velocity.to_array(), kicked.spin.to_array(), self._pushed()

        def write() -> None:
            bodies.write("linear_velocities", rows[movable], velocities)
            bodies.write("angular_velocities", rows[movable], spins)
            self.simulation.wake(pushed)

        in_full(write)

    def _compiled_sum(
        self, target: str, fresh: tuple[bool, bool], side_kernels: SideKernels
    ) -> Callable[[], None]:
        """Return what adds the load to all bodies, once however often it is called."""
        has_offsets = self.offsets is not None
        kernel = side_kernels.get(kernels.add_load, target, self.in_body_axes, has_offsets, fresh)
        try:
            kernel.bind("vectors", self._interleaved(self.vectors))
            if self.offsets is not None:
                kernel.bind("offsets", self._interleaved(self.offsets))
        except BaseException:
            kernel.unbind("vectors", *["offsets"] * has_offsets)  # or one could keep an old address
            raise
        runs = side_kernels.loads_added
        before = runs.item()

        def add() -> None:
            if runs.item() == before:
                kernel.run(self.simulation.bodies.count)

        return add

    def _plain_sum(self, arrays: list[np.ndarray], fresh: tuple[bool, bool]) -> Callable[[], None]:
        """Return the same for any rows. A second call starts from the old sums again."""
        rows, terms, begun = self.rows, self._in_world_axes(), False
        olds = [
            None if is_fresh else array[:, rows].copy() if isinstance(rows, slice) else array.take(rows, 1)
            for array, is_fresh in zip(arrays, fresh, strict=False)
        ]

        def add() -> None:
            nonlocal begun
            for array, old in zip(arrays, olds, strict=True):
                if old is None:
                    array.fill(0)
                elif begun:
                    array[:, rows] = old
            begun = True
            for array, term in zip(arrays, terms, strict=False):
                add_to(array.T, rows, term)

        return add

    def _in_world_axes(self) -> tuple[Vector, Any]:
        bodies = self.simulation.bodies
        quaternion = StoredColumns(bodies, self.rows).vector("quaternions") if self.in_body_axes else None
        offset = None if self.offsets is None else Vector.of_columns(self.offsets)
        with np.errstate(all="ignore"):
            return wrench(Vector.of_columns(self.vectors), offset, quaternion)

    def _interleaved(self, values: np.ndarray) -> np.ndarray:
        count = self.simulation.bodies.count
        if values.shape == (count, 3):
            return np.ascontiguousarray(values)
        return np.tile(values.ravel(), (count, 1))

    def _pushed(self) -> np.ndarray:
        rows = listed(self.rows)
        return rows[np.broadcast_to(self.vectors.any(axis=-1), rows.shape)]
