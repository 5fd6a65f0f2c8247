"""Add, change and remove bodies. Every check comes before the first write, and all writes are made."""

from collections.abc import Callable, KeysView, Mapping
from typing import Any

import numpy as np

from .._formulas.methods.integrator import Integrator
from .._formulas.repeats import REMEMBERED
from .._formulas.solids import MESH
from .._formulas.transform import MOTION_FIELDS
from .._formulas.watches import event_field
from .._geometry.meshes import MeshData
from .._support import checks
from .._support.interrupts import in_full
from . import arguments, contacts, joint_changes, likeness, mesh_numbers, planes
from .bodies import Bodies, Rows, count_of, listed
from .fields import FILTERS
from .quick_reset import quick_write
from .selection import Group
from .simulation import Simulation

_MOTION, _POSE = frozenset(MOTION_FIELDS), frozenset(MOTION_FIELDS[:2])
# A plan reads these only once: for the damping of a step, the kinds of contact, and who may collide.
_PLANNED_WITH = frozenset({"decay_rates", "shape_kinds", "shape_meshes", *FILTERS})
_OF_CONTACT = _MOTION | {"shape", "kinematic"}  # a change to these makes remembered impulses useless
_OF_PAIRS = _OF_CONTACT | FILTERS | {"shape_kinds", "static"}


def add(simulation: Simulation, given: Mapping[str, Any], count: int | None, name: str | None) -> Group:
    """Add bodies, and return their handle."""
    bodies = simulation.bodies
    if name is not None:
        checks.label("name", name, simulation.groups)
    values, count = arguments.convert(
        bodies, given, None if count is None else checks.whole_number("count", count)
    )
    meshes = list(simulation.meshes)
    _complete(simulation, None, values, given, meshes, {})
    group = Group(bodies, [(bodies.next_id, bodies.next_id + count)], name)

    def register() -> None:
        if count:  # or else no body has the new mesh
            simulation.meshes = meshes
        if name is not None:
            simulation.groups[name] = group

    bodies.append(count, values, register)
    return group


def change(simulation: Simulation, rows: Rows, given: Mapping[str, Any]) -> None:
    """Write fields of bodies, and wake them. A new pose or velocity, or no field, restarts them too."""
    write, written = None, given.keys()
    if simulation.backend == "numba" and not isinstance(rows, slice):
        write = quick_write(simulation.bodies, rows, given)
    if write is None:
        write, written = _checked_write(simulation, rows, given, list(simulation.meshes), {})
    forget = not written or not _OF_PAIRS.isdisjoint(written)
    release = contacts.releasing(simulation, rows, forget=forget)
    mend = not written or not _POSE.isdisjoint(written)
    reset = joint_changes.releasing(simulation, rows, forget=not _MOTION.isdisjoint(written), mend=mend)
    in_full(write, release, reset, lambda: _follow_change(simulation, rows, written))


def _follow_change(simulation: Simulation, rows: Rows, written: KeysView[str]) -> None:
    bodies = simulation.bodies
    simulation.wake(rows)
    if "has_target" in bodies.arrays and not written.isdisjoint(("positions", "quaternions", "kinematic")):
        bodies.reset("has_target", rows)
    if "kinematic" in written:  # it may be moved before it is next stepped
        bodies.reset("touching", rows)
        if bodies.varies("kinematic"):  # a dynamic body that is taken in hand stops
            end_velocities(bodies, rows)
    if "target_velocities" in bodies.arrays:
        for name, lent in zip(
            MOTION_FIELDS[2:], np.split(bodies.arrays["target_velocities"], 2), strict=True
        ):
            if name in written:
                lent[:, rows] = 0
    if not written or not _MOTION.isdisjoint(written):
        _restart(simulation, rows)


def copy(
    simulation: Simulation, rows: Rows, source: Simulation, chosen: Rows, given: Mapping[str, Any]
) -> None:
    """Make bodies into restarted copies of those `chosen` in a world, with the changes `given`."""
    meshes = list(simulation.meshes)
    under = likeness.bodies_like(simulation, count_of(rows), source, chosen, meshes)
    remembered = likeness.contact_like(simulation, source, chosen) if _OF_CONTACT.isdisjoint(given) else {}
    write, _ = _checked_write(simulation, rows, given, meshes, under)
    release = contacts.releasing(simulation, rows, forget=True)
    reset = joint_changes.releasing(simulation, rows, forget=True, mend=True)
    in_full(write, release, reset, lambda: _follow_copy(simulation, rows, remembered))


def _follow_copy(simulation: Simulation, rows: Rows, remembered: Mapping[str, np.ndarray]) -> None:
    simulation.wake(rows)
    simulation.bodies.reset("has_target", rows)
    _restart(simulation, rows)
    for name, value in remembered.items():
        simulation.bodies.write(name, rows, value)


def end_velocities(bodies: Bodies, rows: Rows) -> None:
    """Have the present velocities of kinematic bodies become zero when the next call runs a step."""
    velocities = [bodies.arrays[name][:, rows] for name in MOTION_FIELDS[2:]]
    bodies.allocate("target_velocities")[:, rows] = np.concatenate(velocities)


def remove(simulation: Simulation, rows: Rows) -> None:
    """Remove bodies, and keep the order of the rest."""
    kept = np.ones(simulation.bodies.count, bool)
    kept[rows] = False
    if not kept.all():
        left = kept.nonzero()[0]
        follow = mesh_numbers.keeping(simulation, left), contacts.removing(simulation, kept)
        simulation.bodies.keep(left, *follow, *joint_changes.removing(simulation, kept))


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


def _checked_write(
    simulation: Simulation,
    rows: Rows,
    given: Mapping[str, Any],
    meshes: list[MeshData],
    under: Mapping[str, Any],
) -> tuple[Callable[[], None], KeysView[str]]:
    """Check any fields. Return what writes them over the values `under`, and their names."""
    bodies = simulation.bodies
    values, count = arguments.convert(bodies, given, count_of(rows))
    if not count:
        return lambda: None, values.keys()
    if under or not _MOTION.issuperset(values):
        _complete(simulation, rows, values, given, meshes, under)
    # An argument may be a view of an array that is about to be overwritten.
    values = {**under, **{name: np.array(value) for name, value in values.items()}}
    planned = _PLANNED_WITH | {"anchored"} if simulation.joints else _PLANNED_WITH  # for their colours
    if any((bodies.read(name, rows) != values[name]).any() for name in planned.intersection(values)):
        simulation.changed()
    renumber_meshes = mesh_numbers.reshaping(simulation, rows, values, meshes)

    def write() -> None:
        bodies.make_room(values)
        for name, value in values.items():
            bodies.write(name, rows, value)
        renumber_meshes()

    return write, values.keys()


def _complete(
    simulation: Simulation,
    rows: Rows | None,
    values: dict[str, Any],
    given: Mapping[str, Any],
    meshes: list[MeshData],
    under: Mapping[str, Any],
) -> None:
    check_method_allows(simulation.integrator, {**under, **values})
    arguments.complete(simulation.bodies, rows, values, given.get("shape"), meshes, under)
    if simulation.has_scenery and len(meshes) > len(simulation.meshes):
        after = {**under, **values}  # a `shape` may replace the mesh that `like` brought
        kinds, numbers = np.broadcast_arrays(after["shape_kinds"], after["shape_meshes"])
        planes.require_can_land(simulation, (meshes[int(i)] for i in np.unique(numbers[kinds == MESH])))


def _restart(simulation: Simulation, rows: Rows) -> None:
    bodies = simulation.bodies
    if simulation.events and "stopped" in bodies.arrays:
        bodies.allocate("restarted")[0, rows] |= bodies.read("stopped", rows)
    for event in (name for name, entry in simulation.events.items() if entry.repeat):
        # A body that chattered to a stop may still be on that zero, and must not now fall through.
        kept = bodies.read("restarted", rows) & bodies.read(event_field(event, "turned_back"), rows)
        for name in REMEMBERED:
            bodies.reset(event_field(event, name), listed(rows)[~kept])
    for name in bodies.arrays:
        if bodies.fields[name].resets:
            bodies.reset(name, rows)
    if "forces" in simulation.acted:  # the accelerometer would still feel them
        bodies.reset("forces", rows)
    for name in simulation.pending:  # a load in the axes of a NaN attitude is NaN
        loads = bodies.arrays[name]
        loads[:, rows] = np.nan_to_num(loads[:, rows], nan=0, posinf=0, neginf=0)
