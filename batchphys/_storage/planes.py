"""A world's planes: checking and adding them, and reading what they did."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.contact.facets import FACETS, KEPT_SIZE
from .._formulas.contact.plane import MEMORY, MEMORY_SIZE
from .._formulas.scenery.facets import MOST_FACETS
from .._geometry.compounds import round_part
from .._geometry.meshes import MeshData
from .._geometry.plane import Plane
from .._support import checks
from .._support.interrupts import in_full
from . import contacts
from .bodies import Rows
from .fields import field
from .options import require_fixed_steps
from .simulation import Simulation


def checked_plane(
    normal: ArrayLike,
    point: ArrayLike,
    friction: float,
    restitution: float,
    rolling_friction: float,
    spinning_friction: float,
) -> Plane:
    """Return a plane, or say what is wrong with it."""
    direction = checks.vector("normal", normal)
    if not direction.any():
        raise ValueError(f"normal must be non-zero; got {direction.tolist()}")
    if (
        abs(np.hypot.reduce(direction) - 1) > 1e-15
    ):  # a unit normal keeps its bits, so a loaded plane does too
        direction /= np.abs(direction).max()
        direction /= np.linalg.norm(direction)
    return Plane(
        normal=tuple(direction.tolist()),
        point=tuple(checks.vector("point", point).tolist()),
        friction=checks.number("friction", friction, least=0),
        restitution=checks.number("restitution", restitution, least=0, most=1),
        rolling_friction=checks.number("rolling_friction", rolling_friction, least=0),
        spinning_friction=checks.number("spinning_friction", spinning_friction, least=0),
    )


def require_can_land(simulation: Simulation, meshes: Iterable[MeshData]) -> None:
    """Raise for a compound that planes would get wrong: without collisions, they see only its triangles."""
    if not simulation.collisions and (name := round_part(meshes)):
        raise ValueError(
            f"a Compound with a round part, such as this {name}, can only land in a "
            "World(collisions=True). To keep bodies from meeting each other there, give them collides_with=0"
        )


def add(simulation: Simulation, *planes: Plane) -> None:
    """Add planes."""
    require_fixed_steps(simulation.method, "planes")
    every = [*simulation.planes, *planes]
    make_room = making_room(simulation, len(every), simulation.has_triangles)

    def write() -> None:
        make_room()
        simulation.planes = every
        simulation.wake(simulation.bodies.everyone)
        simulation.changed()

    in_full(write)


def making_room(simulation: Simulation, planes: int, has_triangles: bool) -> Callable[[], None]:
    """Return the write that lets every body remember so many planes, and perhaps its facets after them."""
    require_can_land(simulation, simulation.meshes)
    bodies, before = simulation.bodies, MEMORY_SIZE * len(simulation.planes)
    remembered, rows = bodies.arrays.get(MEMORY), MEMORY_SIZE * (planes + MOST_FACETS * has_triangles)

    def write() -> None:
        if simulation.collisions:  # whose solver keeps all its contacts alike
            return
        if remembered is None or len(remembered) != rows:
            bodies.arrays.pop(MEMORY, None)
            bodies.declare(MEMORY, field(np.zeros(rows), always=True, resets=True))
            if remembered is not None:
                bodies.arrays[MEMORY][:before] = remembered[:before]
                bodies.arrays[MEMORY][MEMORY_SIZE * planes :][: len(remembered) - before] = remembered[
                    before:
                ]
        if has_triangles and FACETS not in bodies.arrays:
            bodies.declare(FACETS, field(np.zeros(KEPT_SIZE * MOST_FACETS), always=True, resets=True))

    return write


def touching(simulation: Simulation, rows: Rows | None = None) -> np.ndarray:
    """Return which bodies were pushed in their last step. Planes never push those that are anchored."""
    if not simulation.couples_bodies:
        return touching_alone(simulation, rows)
    solved = contacts.touching(simulation)[slice(None) if rows is None else rows]
    return solved if simulation.collisions else solved | touching_alone(simulation, rows)


def touching_alone(simulation: Simulation, rows: Rows | None = None) -> np.ndarray:
    """The same for the bodies that meet scenery by themselves, with neither collisions nor joints."""
    read = simulation.bodies.read
    return read("touching", rows) & ~read("anchored", rows)


def contact_wrench(simulation: Simulation) -> np.ndarray:
    """Return each body's contact force and torque in its last step, (N, 6)."""
    if simulation.collisions:
        return contacts.wrenches(simulation)
    others = contacts.wrenches(simulation) if simulation.joints else 0
    return np.where(touching_alone(simulation)[:, None], simulation.bodies.read("contact_wrench"), others)
