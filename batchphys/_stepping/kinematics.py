"""Move kinematic bodies to their targets."""

from collections.abc import Callable

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.transform import MOTION_FIELDS
from .._storage.arguments import convert
from .._storage.bodies import Bodies, Rows, listed
from .._support.interrupts import uninterrupted


def aim(bodies: Bodies, rows: Rows, positions: object, quaternions: object) -> None:
    """Set targets. A part that is None stays as it was aimed before, or else where the body is."""
    rows = listed(rows)
    given, _ = convert(bodies, {"positions": positions, "quaternions": quaternions}, len(rows))
    others = rows[~bodies.read("kinematic", rows)]
    if len(others):
        raise ValueError(f"where must select only kinematic bodies; row {others[0]} is not one")
    aimed = bodies.read("has_target", rows)[:, None]
    for name in ("positions", "quaternions"):
        unchanged = np.where(aimed, bodies.read(f"target_{name}", rows), bodies.read(name, rows))
        bodies.write(f"target_{name}", rows, given.get(name, unchanged))
    bodies.allocate("has_target")[0, rows] = True


def jump(bodies: Bodies, duration: float) -> Callable[[], None]:
    """Put kinematic bodies on their targets, moving at that jump over `duration`. Return a way to undo it."""
    rows = bodies.read("kinematic").nonzero()[0]
    moved = rows[bodies.read("has_target", rows)]
    before = {name: bodies.arrays[name][:, rows] for name in MOTION_FIELDS}
    position, quaternion = bodies.read("target_positions", moved), bodies.read("target_quaternions", moved)
    with uninterrupted(), np.errstate(all="ignore"):
        turn = rotation.arc(Vector(bodies.read("quaternions", moved).T), Vector(quaternion.T)).to_array()
        for name, change in (("linear", position - bodies.read("positions", moved)), ("angular", turn)):
            bodies.reset(f"{name}_velocities", rows)
            bodies.write(f"{name}_velocities", moved, change / duration)
        bodies.write("positions", moved, position)
        bodies.write("quaternions", moved, quaternion)
        bodies.reset("has_target", moved)

    def undo() -> None:
        for name, values in before.items():
            bodies.arrays[name][:, rows] = values
        if len(moved):
            bodies.arrays["has_target"][0, moved] = True

    return undo
