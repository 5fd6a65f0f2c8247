"""Read where joints stand, and what they do to their bodies."""

from typing import NamedTuple

import numpy as np

from .._formulas.algebra import ZERO, Vector
from .._formulas.collision.coupling import Coupling, Side
from .._formulas.joints.geometry import WORLD_AXES, Placement, geometry, last_angle
from .._formulas.joints.records import PARAMETERS, STATES
from .._formulas.rotation import IDENTITY
from .._formulas.transform import MOTION_FIELDS, Motion
from .._storage.bodies import Bodies
from .._storage.joints import FORM_OF
from .._storage.parts import NO_ROW
from .._storage.simulation import Simulation

_WORLD = Motion(ZERO, IDENTITY, ZERO, ZERO)


def ends_of(bodies: Bodies, rows: np.ndarray) -> tuple[Motion, Motion]:
    """Return the state of the two ends of some joints, in float64."""

    def field(name: str, end: np.ndarray, fixed: Vector) -> Vector:
        return Vector(np.where(end == NO_ROW, np.array(fixed)[:, None], bodies.read(name, end).T))

    first, second = (
        Motion(*(field(name, end, fixed) for name, fixed in zip(MOTION_FIELDS, _WORLD, strict=False)))
        for end in rows
    )
    return first, second


def _placed(simulation: Simulation, places: slice) -> tuple[Placement, Motion, Motion]:
    table = simulation.joints.table
    first, second = ends_of(simulation.bodies, table.rows[:, places])
    joint, quaternions = PARAMETERS.of_array(table.parameters[places]), (first.quaternion, second.quaternion)
    return Placement.of(joint, first.position - second.position, quaternions), first, second


@np.errstate(all="ignore")
def anchors(simulation: Simulation, places: slice) -> np.ndarray:
    """Return the two anchors of each joint, (n, 2, 3)."""
    placed, *ends = _placed(simulation, places)
    points = [(end.position + arm).to_array() for end, arm in zip(ends, placed.arms, strict=True)]
    return np.stack(points, axis=1).astype(simulation.bodies.dtype)


class Coordinates(NamedTuple):
    """Each joint's length, angle or travel."""

    values: np.ndarray
    rates: np.ndarray


@np.errstate(all="ignore")
def coordinates(simulation: Simulation, name: str) -> Coordinates:
    """Return those of a batch whose kind has them."""
    table, states = simulation.joints.table, simulation.joints.states
    places = table.span(name)
    placed, first, second = _placed(simulation, places)
    near = last_angle(PARAMETERS.of_array(table.parameters[places]), STATES.of_array(states[places]))
    rows = geometry(FORM_OF[table.batches[name].kind], placed, near)
    coupling = Coupling(WORLD_AXES, *(Side(arm, ZERO, WORLD_AXES) for arm in rows.arms[::-1]))
    rate = rows.directions[-1].dot(coupling.twist(second[2:], first[2:]))
    return Coordinates(*(x.astype(simulation.bodies.dtype) for x in (rows.values[-1], rate)))


def forces_on_bodies(simulation: Simulation) -> Vector:
    """Return the sum of the joints' mean forces on each body in its last step."""
    joints, count = simulation.joints, simulation.bodies.count
    first, second = joints.table.rows + 1  # the first place is for the world
    return Vector(
        (np.bincount(first, part, count + 1) - np.bincount(second, part, count + 1))[1:]
        for part in STATES.of_array(joints.states).force
    )
