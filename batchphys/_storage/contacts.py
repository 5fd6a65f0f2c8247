"""Read the contacts of a world with collisions, and keep them true when its bodies are edited."""

from collections.abc import Callable

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.collision.records import FURTHER_OUTCOMES, OUTCOMES, FurtherOutcome, Outcome
from .._formulas.scenery.facets import MOST_FACETS
from .._formulas.solids import POINT
from .._support import checks
from .bodies import Rows
from .ledger import WIDTH, Book, Books
from .parts import NO_ROW, Parts
from .simulation import Simulation
from .touches import Contacts


def parts_of(simulation: Simulation) -> Parts:
    """Return the numbering of a world's parts."""
    facets = MOST_FACETS * simulation.has_triangles
    return Parts.of(simulation.bodies, simulation.meshes, len(simulation.planes), facets)


def releasing(simulation: Simulation, rows: Rows, *, forget: bool) -> Callable[[], None]:
    """Return the write that wakes whatever some bodies touch, and may `forget` those contacts."""
    books, bodies = simulation.ledger.books, simulation.bodies
    if books is None or not (forget or simulation.sleep):
        return lambda: None
    chosen = np.zeros(bodies.count + 1, bool)  # the last is for the planes
    chosen[rows] = True
    kept = []
    partners: list[np.ndarray] = []
    for book in books.both:
        first, second = books.rows(book)
        involved = chosen[first] | chosen[second]
        kept.append(book.only(~involved) if forget else book)
        partners += first[involved], second[involved]
    woken = np.concatenate(partners)
    woken = woken[woken != NO_ROW]

    def write() -> None:
        simulation.wake(woken)
        bodies.reset("last_poses", rows)  # so that the next step looks round them, even if they are static
        if forget:
            simulation.ledger.replace(Books(books.parts, *kept))

    return write


def removing(simulation: Simulation, kept: np.ndarray) -> Callable[[], None]:
    """Return the write that follows the removal of all bodies but those in a mask."""
    books = simulation.ledger.books
    if books is None:
        return lambda: None
    new_rows = np.append(np.where(kept, kept.cumsum() - 1, NO_ROW), NO_ROW).astype(np.int32)
    stays, left = np.append(kept, True), []
    partners: list[np.ndarray] = []
    for book in books.both:
        first, second = books.rows(book)
        whole = stays[first] & stays[second]
        left.append(book.only(whole))
        partners += new_rows[first[~whole]], new_rows[second[~whole]]
    woken = np.concatenate(partners)
    # Parts of bodies that went in an earlier removal have no row, and no contacts.
    after = Books(books.parts._replace(rows=new_rows[books.parts.rows]), *left)

    def write() -> None:
        simulation.wake(woken[woken != NO_ROW])
        simulation.ledger.replace(after)

    return write


def _listed(simulation: Simulation) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends and the values of all contacts, with the ends in the solver's order."""
    books = simulation.ledger.books
    if books is None:
        return np.zeros((0, 4), np.int64), np.zeros((0, WIDTH), simulation.bodies.dtype)
    order = np.argsort(np.concatenate([book.keys for book in books.both]), kind="stable")
    ends = np.concatenate([books.ends(book) for book in books.both], dtype=np.int64)
    return ends[order], np.concatenate([book.values() for book in books.both])[order]


def _is_swapped(ends: np.ndarray) -> np.ndarray:
    return (ends[:, 2] != NO_ROW) & (ends[:, 2] < ends[:, 0])


def exported(simulation: Simulation) -> tuple[np.ndarray, np.ndarray]:
    """Return each contact's two rows and part numbers, (M, 4) with the lesser row first, and its values."""
    ends, values = _listed(simulation)
    return np.where(_is_swapped(ends)[:, None], np.roll(ends, 2, axis=1), ends), values


def restore(simulation: Simulation, ends: np.ndarray, values: np.ndarray) -> None:
    """Undo `exported`, or raise if these cannot be contacts of this world."""
    parts, dtype, count = parts_of(simulation), simulation.bodies.dtype, simulation.bodies.count
    if (
        ends.dtype != np.int64
        or values.dtype != dtype
        or (ends.shape, values.shape) != ((len(ends), 4), (len(ends), WIDTH))
    ):
        raise ValueError(f"contacts must be int64 of shape (M, 4), and {dtype} of shape (M, {WIDTH})")
    rows, numbers = ends[:, ::2], ends[:, 1::2]
    known = (
        (rows[:, 0] >= 0) & (rows < count).all(axis=1) & ((rows[:, 1] > rows[:, 0]) | (rows[:, 1] == NO_ROW))
    )
    checks.require_all("contacts", known, ends, "between two bodies, or a body and a plane", 1)
    sizes = np.append(np.diff(parts.starts), parts.planes)[rows]
    known = ((numbers < sizes) & (numbers >= np.where(rows == NO_ROW, 0, -sizes))).all(axis=1)
    checks.require_all("contacts", known, ends, "between parts that the bodies have", 1)
    first, second = parts.find(rows, numbers).T
    shaped = (parts.kinds[first] != POINT) & (parts.kinds[second] != POINT)
    checks.require_all(
        "contacts", shaped | (rows[:, 1] == NO_ROW), ends, "between bodies that have shapes", 1
    )
    book = Book.of(parts.keys(first, second), values)
    if (np.diff(book.keys) == 0).any():
        raise ValueError("contacts must not list a pair twice")
    simulation.ledger.replace(Books(parts, book, Book.empty(dtype)))


def _outcomes(simulation: Simulation) -> tuple[np.ndarray, Outcome, FurtherOutcome]:
    ends, values = _listed(simulation)
    return ends, OUTCOMES.of_array(values), FURTHER_OUTCOMES.of_array(values[:, OUTCOMES.name.width :])


def touches(simulation: Simulation) -> Contacts:
    """Return each point that pushed in its last step, or overlaps."""
    ends, outcome, further = _outcomes(simulation)
    loads = np.column_stack((outcome.mean_load, *further.mean_loads))
    gaps = np.column_stack((outcome.gap, *further.gaps))
    contact, point = np.nonzero(_is_listed(loads, gaps))
    gaps, whole = gaps[contact, point], loads.sum(axis=1)[contact]
    shares = (loads[contact, point] / np.where(whole > 0, whole, 1))[:, None]
    normals = outcome.normal.to_array()[contact]
    forces = normals * loads[contact, point, None] + outcome.mean_friction.to_array()[contact] * shares
    arms = np.stack([arm.to_array() for arm in (outcome.arm, *further.arms)], axis=1)[contact, point]
    rows, swapped = ends[contact, ::2], _is_swapped(ends)[contact, None]
    points = simulation.bodies.read("positions", rows[:, 0]) + arms + normals * (gaps[:, None] * 0.5)
    first, second = np.where(swapped, rows[:, ::-1], rows).T.astype(np.intp)
    normals, forces = (np.where(swapped, x, -x) for x in (normals, forces))
    order = np.lexsort((second, first))
    return Contacts(*(x[order] for x in (first, second, points, normals, -gaps, forces)))


def touching(simulation: Simulation) -> np.ndarray:
    """Return which bodies have a point that pushed or overlaps."""
    found, books = np.zeros(simulation.bodies.count + 1, bool), simulation.ledger.books
    for book in books.both if books else ():
        outcome, further = OUTCOMES.of_array(book.outcomes), FURTHER_OUTCOMES.of_array(book.further)
        listed = _is_listed(outcome.mean_load[book.places], outcome.gap[book.places])
        longer = np.flatnonzero(~listed & (outcome.has_further[book.places] > 0))
        for loads, gaps in zip(further.mean_loads, further.gaps, strict=True):
            listed[longer] |= _is_listed(loads[book.places[longer]], gaps[book.places[longer]])
        for rows in books.rows(book):  # type: ignore[union-attr]
            found[rows[listed]] = True
    return found[:-1]


def _is_listed(loads: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    return (loads > 0) | (gaps < 0)


def wrenches(simulation: Simulation) -> np.ndarray:
    """Return the mean force of all contacts on each body in its last step, and their torque, (N, 6)."""
    bodies = simulation.bodies
    ends, outcome, further = _outcomes(simulation)
    force = outcome.mean_friction.plus_scaled(outcome.normal, sum(further.mean_loads, outcome.mean_load))
    pairs = zip(further.mean_moment, outcome.arm.cross(force), strict=True)
    moment = Vector(np.where(outcome.has_further, *pair) for pair in pairs)
    first, second = ends[:, 0], ends[:, 2]
    positions = bodies.read("positions")
    apart = Vector.of_columns(positions[first] - positions[np.where(second == NO_ROW, first, second)])
    total = np.zeros((6, bodies.count + 1))  # the first is for the planes
    for rows, wrench in ((first, (*-force, *-moment)), (second, (*force, *(moment + apart.cross(force))))):
        total += [np.bincount(rows + 1, part, bodies.count + 1) for part in wrench]
    return total[:, 1:].T.astype(bodies.dtype)
