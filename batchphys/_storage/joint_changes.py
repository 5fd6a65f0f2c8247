"""Add and remove joints, and keep them true when their bodies are edited."""

from collections.abc import Callable

import numpy as np

from .._formulas.contact.facets import FACETS
from .._formulas.contact.plane import MEMORY
from .._formulas.joints.records import STATES
from .._support.interrupts import in_full
from . import contacts
from .bodies import Rows
from .joints import JointTable
from .parts import NO_ROW
from .simulation import Simulation

JOINT_FIELDS = ("jointed", "restrained", "restrained_accelerations")
# What a body remembers of the solver that it leaves, when it gets its first joint or loses its last.
_OF_SOLVERS = (
    *JOINT_FIELDS[1:],
    *("touching", "has_touched", "contact_wrench", "contact_accelerations", MEMORY, FACETS),
)


def add(simulation: Simulation, new: JointTable) -> None:
    """Add batches, and wake their bodies."""
    joints = simulation.joints
    states = np.pad(joints.states, ((0, new.size), (0, 0)))
    _replace(simulation, joints.table.followed_by(new), states, new.rows)


def remove(simulation: Simulation, name: str, places: Rows | None) -> None:
    """Remove some of a batch's joints, or with None the batch itself, and wake their bodies."""
    joints = simulation.joints
    kept = np.ones(joints.table.size, bool)
    kept[joints.table.span(name)][slice(None) if places is None else places] = False
    table = joints.table.only(kept)
    if places is None:
        table = table._replace(batches={key: x for key, x in table.batches.items() if key != name})
    _replace(simulation, table, joints.states[kept], joints.table.rows[:, ~kept])


def _replace(simulation: Simulation, table: JointTable, states: np.ndarray, ends: np.ndarray) -> None:
    bodies = simulation.bodies
    switched = np.flatnonzero(table.jointed(bodies.count) != bodies.read("jointed"))
    forget = contacts.releasing(simulation, switched, forget=not simulation.collisions)
    in_full(forget, installing(simulation, table, states, bodies.count), _leaving(simulation, switched, ends))


def installing(
    simulation: Simulation, table: JointTable, states: np.ndarray, count: int
) -> Callable[[], None]:
    """Return the write that makes these the joints of a world of `count` bodies."""
    bodies, jointed = simulation.bodies, table.jointed(count)

    def write() -> None:
        simulation.joints.replace(table, states)
        if table.size:
            bodies.allocate("jointed")[0, :count] = jointed
        else:
            for name in JOINT_FIELDS:
                bodies.discard(name)
            if not simulation.collisions:
                bodies.discard("last_poses")
                simulation.ledger.replace(None)
        simulation.changed()

    return write


def _leaving(simulation: Simulation, switched: np.ndarray, ends: np.ndarray) -> Callable[[], None]:
    def write() -> None:
        for name in _OF_SOLVERS:
            simulation.bodies.reset(name, switched)
        simulation.wake(ends[ends != NO_ROW])

    return write


def removing(simulation: Simulation, kept: np.ndarray) -> list[Callable[[], None]]:
    """Return the writes that follow the removal of all bodies but those in a mask, and of their contacts."""
    joints = simulation.joints
    if not joints:
        return []
    new_rows = np.append(np.where(kept, kept.cumsum() - 1, NO_ROW), NO_ROW).astype(np.int32)
    whole = np.append(kept, True)[joints.table.rows].all(axis=0)
    table, count = joints.table._replace(rows=new_rows[joints.table.rows]), int(np.count_nonzero(kept))
    partners, table = table.rows[:, ~whole], table.only(whole)
    freed = np.flatnonzero(table.jointed(count) != simulation.bodies.read("jointed")[kept])

    def forget() -> None:
        contacts.releasing(simulation, freed, forget=not simulation.collisions)()

    install = installing(simulation, table, joints.states[whole], count)
    return [forget, install, _leaving(simulation, freed, partners)]


def releasing(simulation: Simulation, rows: Rows, *, forget: bool, mend: bool) -> Callable[[], None]:
    """Return the write that wakes what some bodies are joined to.

    Their joints may also `forget` their loads, or be made as new by `mend`.
    """
    joints = simulation.joints
    if not joints or not (forget or mend or simulation.sleep):
        return lambda: None
    chosen = np.zeros(simulation.bodies.count + 1, bool)  # the last is for the world
    chosen[rows] = True
    first, second = joints.table.rows
    places = np.flatnonzero(chosen[first] | chosen[second])
    ends = joints.table.rows[:, places]

    def write() -> None:
        simulation.wake(ends[ends != NO_ROW])
        if mend or forget:
            joints.states[places, : None if mend else STATES.columns.coordinate] = 0

    return write
