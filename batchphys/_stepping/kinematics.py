"""Move kinematic bodies to their targets."""

from collections.abc import Callable

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.transform import MOTION_FIELDS
from .._storage.arguments import convert
from .._storage.bodies import Bodies, Rows, listed
from .._storage.changes import end_velocities
from .._support.interrupts import in_full, uninterrupted


def aim(bodies: Bodies, rows: Rows, positions: object, quaternions: object) -> None:
    """Set targets. A part that is None stays as it was aimed before, or else where the body is."""
    rows = listed(rows)
    given, _ = convert(bodies, {"positions": positions, "quaternions": quaternions}, len(rows))
    others = rows[~bodies.read("kinematic", rows)]
    if len(others):
        raise ValueError(f"where must select only kinematic bodies; row {others[0]} is not one")
    aimed = bodies.read("has_target", rows)[:, None]

    def write() -> None:
        for name in ("positions", "quaternions"):
            unchanged = np.where(aimed, bodies.read(f"target_{name}", rows), bodies.read(name, rows))
            bodies.write(f"target_{name}", rows, given.get(name, unchanged))
        bodies.allocate("has_target")[0, rows] = True

    in_full(write)


_VELOCITIES = MOTION_FIELDS[2:]


def set_off(bodies: Bodies, duration: float) -> Callable[[bool, bool], None]:
    """Give kinematic bodies the velocities that take them to their targets in `duration`.

    Return `finish(started, completed)`, which undoes that, or ends exactly on the targets.
    """
    rows = bodies.read("kinematic").nonzero()[0]
    moved = rows[bodies.read("has_target", rows)]
    before = {name: bodies.arrays[name][:, rows] for name in (*_VELOCITIES, "target_velocities")}
    position, quaternion = bodies.read("target_positions", moved), bodies.read("target_quaternions", moved)
    was_stopped = bodies.read("stopped", moved)
    with uninterrupted(), np.errstate(all="ignore"):
        turn = rotation.arc(Vector(bodies.read("quaternions", moved).T), Vector(quaternion.T)).to_array()
        changes = position - bodies.read("positions", moved), turn
        for name, lent, change in zip(
            _VELOCITIES, np.split(before["target_velocities"], 2), changes, strict=True
        ):
            # A velocity that the user has given goes on. One that came from the last target has ended.
            bodies.reset(name, rows[(before[name] == lent).all(axis=0)])
            bodies.write(name, moved, change / duration)
        bodies.reset("target_velocities", rows)
        end_velocities(bodies, moved)

    def finish(started: bool, completed: bool) -> None:
        if not started:
            for name, values in before.items():
                bodies.arrays[name][:, rows] = values
        elif completed:
            arrived = was_stopped | ~bodies.read("stopped", moved)
            with uninterrupted():
                bodies.write("positions", moved[arrived], position[arrived])
                bodies.write("quaternions", moved[arrived], quaternion[arrived])
                bodies.reset("has_target", moved)

    return finish
