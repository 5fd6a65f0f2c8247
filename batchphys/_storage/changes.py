"""Add, change and remove bodies. Every check comes before the first write."""

from collections.abc import KeysView, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from .._backends import compiled_edits
from .._formulas.methods.integrator import Integrator
from .._formulas.transform import MOTION_FIELDS
from .._support import checks
from .._support.interrupts import uninterrupted
from . import arguments
from .bodies import Rows, count_of
from .fields import FIELDS
from .selection import Group
from .simulation import Simulation

_MOTION = frozenset(MOTION_FIELDS)
_ABSENT = {name: np.empty((0, *FIELDS[name].shape)) for name in MOTION_FIELDS}
_LARGEST = {4: float(np.finfo(np.float32).max), 8: float(np.finfo(np.float64).max)}
_motion_arrays = itemgetter(*MOTION_FIELDS)
# A plan reads these only once: for the damping of a step, and for the kinds of contact that it needs.
_PLANNED_WITH = frozenset({"decay_rates", "shape_kinds"})


def add(simulation: Simulation, given: Mapping[str, Any], count: int | None, name: str | None) -> Group:
    """Add bodies, and return their handle."""
    bodies = simulation.bodies
    if name is not None:
        checks.label("name", name, simulation.groups)
    values, count = arguments.convert(
        bodies, given, None if count is None else checks.whole_number("count", count)
    )
    meshes = _complete(simulation, None, values, given)
    first_id = bodies.next_id
    bodies.append(count, values)
    simulation.meshes = meshes
    group = Group(bodies, [(first_id, bodies.next_id)], name)
    if name is not None:
        simulation.groups[name] = group
    return group


def change(simulation: Simulation, rows: Rows, given: Mapping[str, Any]) -> None:
    """Write fields of bodies, and wake them. A new pose or velocity, or no field, restarts them too."""
    bodies = simulation.bodies
    written = (
        given.keys() if _write_motion_compiled(simulation, rows, given) else _write(simulation, rows, given)
    )
    simulation.wake(rows)
    if "has_target" in bodies.arrays and not written.isdisjoint(("positions", "quaternions", "kinematic")):
        bodies.reset("has_target", rows)
    if "kinematic" in written:  # it may be moved before it is next stepped
        bodies.reset("touching", rows)
    if not written or not _MOTION.isdisjoint(written):
        _restart(simulation, rows)


def remove(simulation: Simulation, rows: Rows) -> None:
    """Remove bodies, and keep the order of the rest."""
    kept = np.ones(simulation.bodies.count, bool)
    kept[rows] = False
    if not kept.all():
        with uninterrupted():
            simulation.bodies.keep(kept.nonzero()[0])


def check_method_allows(integrator: Integrator, values: Mapping[str, Any]) -> None:
    """Raise for what the method cannot do."""
    method = f"with method {integrator.name!r}"
    for damping in ("linear_damping", "angular_damping"):
        if damping in values and integrator.continuous_damping:
            checks.require_all(damping, values[damping] < 1, values[damping], f"below 1 {method}")
    if "angular_locks" in values and not integrator.partial_locks:
        locks = values["angular_locks"]
        whole = locks.all(axis=-1) | ~locks.any(axis=-1)
        checks.require_all("angular_locks", whole, locks, f"on all three axes or none {method}", 1)


def _write(simulation: Simulation, rows: Rows, given: Mapping[str, Any]) -> KeysView[str]:
    """Check and write any fields. Return those written."""
    values, count = arguments.convert(simulation.bodies, given, count_of(rows))
    if not count:
        return values.keys()
    if not _MOTION.issuperset(values):
        simulation.meshes = _complete(simulation, rows, values, given)
    if len(values) > 1:  # an argument may be a view of an array that another is about to overwrite
        values = {name: np.array(value) for name, value in values.items()}
    for name, value in values.items():
        simulation.bodies.write(name, rows, value)
    if not _PLANNED_WITH.isdisjoint(values):
        simulation.changed()
    return values.keys()


def _write_motion_compiled(simulation: Simulation, rows: Rows, given: Mapping[str, Any]) -> bool:
    """Try the short cut for a masked reset, which gives the same bits as `_write`."""
    if simulation.backend != "numba" or isinstance(rows, slice) or not _MOTION.issuperset(given):
        return False
    bodies, arrays = simulation.bodies, []
    for name, absent in _ABSENT.items():
        value = given.get(name, absent)
        if value is not absent:
            if value is None or hasattr(value, "as_quat"):
                return False
            value, width = checks.real_array(name, value), absent.shape[1]
            if value.shape == (width,):
                value = value[None]
            elif value.shape != (len(rows), width):
                return False
        arrays.append(value)
    targets = _motion_arrays(bodies.arrays)
    return compiled_edits().set_motion(bodies.dtype)(rows, _LARGEST[bodies.dtype.itemsize], *arrays, targets)


def _complete(
    simulation: Simulation, rows: Rows | None, values: dict[str, Any], given: Mapping[str, Any]
) -> Any:
    check_method_allows(simulation.integrator, values)
    meshes = list(simulation.meshes)
    arguments.complete(simulation.bodies, rows, values, given.get("shape"), meshes)
    return meshes


def _restart(simulation: Simulation, rows: Rows) -> None:
    bodies = simulation.bodies
    if simulation.events:
        bodies.allocate("restarted")[0, rows] |= bodies.read("stopped", rows)
    for name in bodies.arrays:
        if bodies.fields[name].resets:
            bodies.reset(name, rows)
    if "forces" in simulation.acted:  # the accelerometer would still feel them
        bodies.reset("forces", rows)
    for name in simulation.pending:  # a load in the axes of a NaN attitude is NaN
        loads = bodies.arrays[name]
        loads[:, rows] = np.nan_to_num(loads[:, rows], nan=0, posinf=0, neginf=0)
