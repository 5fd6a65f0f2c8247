"""Add, change and remove bodies. Every check comes before the first write."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _checks
from .._formulas.transform import MOTION_FIELDS
from .._interrupts import uninterrupted
from .._options import Euler, Method, method_name
from . import edits
from .bodies import Rows, count_of
from .selection import Group
from .simulation import Simulation

_MOTION = frozenset(MOTION_FIELDS)
# A plan reads these only once: for the damping of a step, and for the kinds of contact that it needs.
_PLANNED_WITH = frozenset({"decay_rates", "shape_kinds"})


def add(simulation: Simulation, given: Mapping[str, Any], count: int | None, name: str | None) -> Group:
    """Add bodies, and return their handle."""
    bodies = simulation.bodies
    if name is not None:
        _checks.label("name", name, simulation.groups)
    values, count = edits.convert(
        bodies, given, None if count is None else _checks.whole_number("count", count)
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
    count = count_of(rows)
    values, _ = edits.convert(bodies, given, count)
    if not count:
        return
    restarts = not values or not _MOTION.isdisjoint(values)
    if not _MOTION.issuperset(values):
        simulation.meshes = _complete(simulation, rows, values, given)
    if len(values) > 1:  # an argument may be a view of an array that another is about to overwrite
        values = {name: np.array(value) for name, value in values.items()}
    for name, value in values.items():
        bodies.write(name, rows, value)
    if not _PLANNED_WITH.isdisjoint(values):
        simulation.changed()
    simulation.wake(rows)
    if "has_target" in bodies.arrays and not values.keys().isdisjoint(
        ("positions", "quaternions", "kinematic")
    ):
        bodies.reset("has_target", rows)
    if restarts:
        _restart(simulation, rows)


def remove(simulation: Simulation, rows: Rows) -> None:
    """Remove bodies, and keep the order of the rest."""
    kept = np.ones(simulation.bodies.count, bool)
    kept[rows] = False
    if not kept.all():
        with uninterrupted():
            simulation.bodies.keep(kept.nonzero()[0])


def check_method_allows(method: Method, values: Mapping[str, Any]) -> None:
    """Raise for the two things that only "euler" can do."""
    if isinstance(method, Euler):
        return
    name = method_name(method)
    for damping in ("linear_damping", "angular_damping"):
        if damping in values:
            _checks.require_all(
                damping, values[damping] < 1, values[damping], f"below 1 with method {name!r}"
            )
    if "angular_locks" in values:
        locks = values["angular_locks"]
        whole = locks.all(axis=-1) | ~locks.any(axis=-1)
        _checks.require_all(
            "angular_locks", whole, locks, f"on all three axes or none with method {name!r}", 1
        )


def _complete(
    simulation: Simulation, rows: Rows | None, values: dict[str, Any], given: Mapping[str, Any]
) -> Any:
    check_method_allows(simulation.method, values)
    meshes = list(simulation.meshes)
    edits.complete(simulation.bodies, rows, values, given.get("shape"), meshes)
    return meshes


def _restart(simulation: Simulation, rows: Rows) -> None:
    bodies = simulation.bodies
    if simulation.events:
        bodies.allocate("restarted")[0, rows] |= bodies.read("stopped", rows)
    for name in bodies.arrays:
        if bodies.fields[name].resets:
            bodies.reset(name, rows)
    for name in simulation.pending | simulation.acted:  # a load in the axes of a NaN attitude is NaN
        loads = bodies.arrays[name]
        loads[:, rows] = (
            np.nan_to_num(loads[:, rows], nan=0, posinf=0, neginf=0) if name in simulation.pending else 0
        )
