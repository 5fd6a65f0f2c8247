"""What happens in the pause of a step, between the bodies' offers and their taking the result."""

from typing import NamedTuple

import numpy as np

from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas import solids
from .._formulas.collision.offer import DYNAMIC
from .._formulas.collision.records import (
    COURSES,
    FACET_COATINGS,
    FURTHER_OUTCOMES,
    OUTCOMES,
    SETTINGS,
    SWINGS,
    Role,
    Settings,
)
from .._formulas.contact.plane import LARGEST_FRICTION
from .._geometry.hull_tables import hull_table
from .._storage.ledger import Book, Books
from .._storage.simulation import Simulation
from .._support.progress import Notice
from .._trace.operations import INDEX
from . import islands
from .array_search import ArraySearch
from .finder import Finder
from .kernels import Kernels
from .linkage import Linkage
from .scene import Scene
from .solver import Solver
from .ties import driven_rows

_MOST_TRIES = 4  # at one step; each looks twice as far round a body as the last sent it off its course


class _Flags(NamedTuple):
    """Masks of bodies that are shared with the step's kernels, under these names."""

    live: np.ndarray
    resting: np.ndarray
    restless: np.ndarray
    may_rest: np.ndarray
    woken: np.ndarray
    stirred: np.ndarray
    solved: np.ndarray


class Collider:
    """It lasts as long as the bodies' version. What it keeps only saves work, and changes no result."""

    def __init__(self, simulation: Simulation, notice: Notice) -> None:
        count, dtype = simulation.bodies.count, simulation.bodies.dtype
        self._simulation, self._scene, self._kernels = (
            simulation,
            Scene(simulation),
            Kernels(simulation, notice),
        )
        with notice:
            search = _search_for(simulation) if simulation.has_contact else ArraySearch()
        flags = {name: allocate_rows(1, count, bool) for name in _Flags._fields}
        self._flags = _Flags(*(rows[0, :count] for rows in flags.values()))
        self._settings = np.array(_settings_of(simulation, self._scene), dtype)
        self._kernels.bind(
            {
                **self._scene.arrays,
                **flags,
                DYNAMIC: allocate_rows(1, count + self._scene.parts.planes, bool),
                SETTINGS: self._settings,
                COURSES.name: COURSES.zeros(count, dtype),
                SWINGS.name: SWINGS.zeros(count, dtype),
                FACET_COATINGS.name: FACET_COATINGS.zeros(0, dtype),
                "hulls": hull_table(self._scene.meshes, dtype),
            }
        )
        self._courses = COURSES.of_array(self._kernels.arrays[COURSES.name])
        self.finder = (
            Finder(simulation, self._scene, search, self._kernels) if simulation.has_contact else None
        )
        self.linkage = Linkage(simulation, self._kernels, notice) if simulation.joints else None
        self._solver = Solver(simulation, self._scene, search, self._kernels, self.linkage, notice)
        self._spare_books = [Book.empty(dtype), Book.empty(dtype)]
        self._proposed: Books | None = None  # None after a step that was cut short
        self._last_live = b""

    def serve(self, kernel: Kernel) -> None:
        """Keep one of the step's own kernels bound to the arrays that it shares."""
        self._kernels.adopt(kernel)

    def use_step(self, h: float) -> None:
        """Take steps of `h` seconds."""
        self._settings[0] = h

    def prepare(self, later_shapes: bool) -> None:
        """Compile for the shapes that are there, or for all."""
        if self._simulation.backend != "numba":
            return
        if not self.finder:
            self._solver.schedule(False, False, False)
        else:
            self.finder.prepare(later_shapes)
            parts = self._scene.parts
            moves = ~self._simulation.bodies.read("static")[parts.rows[: parts.of_bodies]]
            is_ball = parts.kinds[: parts.of_bodies][moves] <= solids.SPHERE
            needs = is_ball.any(), not is_ball.all() or self._simulation.has_triangles, False
            self._solver.schedule(*(later_shapes or bool(x) for x in needs))

    def before_step(self) -> None:
        """Say which bodies may come to rest."""
        sleep, read = self._simulation.sleep, self._simulation.bodies.read
        if sleep:
            self._flags.may_rest[:] = True
            ready = read("sleep_timers") > read("sleep_timers").dtype.type(sleep.time)
            dynamic = ~(read("anchored") | read("stopped"))
            if (ready & dynamic & ~read("asleep")).any():
                ready = ready | read("asleep")
                if self.linkage:
                    ready[driven_rows(self._simulation.joints)] = False
                self._flags.may_rest[:] = islands.may_rest(self._graph(self._books()), dynamic, ready)

    def collide(self) -> None:
        """Find the contacts, solve them and the joints, and propose the outcome as the world's."""
        flags, sleeps = self._flags, bool(self._simulation.sleep)
        books, proposed, self._proposed = self._books(), self._proposed, None
        if proposed is None and self.finder:
            self.finder.neighbours.forget()
        flags.woken[:] = flags.stirred[:] = False
        if sleeps and flags.restless.any() and (flags.live & ~flags.restless).any():
            # Or else one that has long been slow could doze off in the air, just as its support slides away.
            flags.stirred[:] = islands.beside(self._graph(books), flags.restless, with_dormant=False)
        if books is not proposed or flags.live.tobytes() != self._last_live:
            books = self._wake(
                books, islands.beside(self._graph(books), flags.live) if sleeps else flags.resting
            )
        if self.finder:
            books = self._solve_with_contacts(self.finder, books)
        else:
            self._solver.run_joints()
            if self.linkage:
                flags.solved[:] = flags.live  # which only jointed bodies are
        if self.linkage:
            self.linkage.propose()
        self._last_live = flags.live.tobytes()
        self._simulation.ledger.propose(books)
        self._proposed = books

    def _solve_with_contacts(self, finder: Finder, books: Books) -> Books:
        flags, sleeps, tries = self._flags, bool(self._simulation.sleep), 0
        while tries < _MOST_TRIES:
            found = finder.find(books.active)
            np.greater(found.degrees[: len(flags.solved)], 0, out=flags.solved)
            if sleeps and (flags.solved & flags.resting).any():
                books = self._wake(books, flags.solved)
                continue
            book, tries = self._book_for(found.keys), tries + 1
            strays, distances = self._solver.run(found, book.places)
            if not len(strays):
                break
            self._courses.leeway[strays] = 2 * distances
        if self.linkage:
            flags.solved[:] |= self.linkage.jointed & flags.live
        if finder.facets:
            finder.facets.guard(flags.solved)
        return books._replace(active=book)

    def _graph(self, books: Books) -> islands.Graph:
        return islands.Graph(books, self._simulation.joints.ties())

    def _books(self) -> Books:
        """Return the last step's contacts, with keys made of the present parts."""
        ledger, parts, dtype = self._simulation.ledger, self._scene.parts, self._simulation.bodies.dtype
        books = ledger.books
        if books is None or books.parts is not parts:
            books = books.renumbered(parts) if books else Books(parts, Book.empty(dtype), Book.empty(dtype))
            ledger.replace(books)
        return books

    def _wake(self, books: Books, touched: np.ndarray) -> Books:
        """Wake the islands of those that are `touched`, and sort the contacts out."""
        flags, roles = self._flags, self._courses.role
        if (touched & flags.resting).any():
            rows = islands.roused(self._graph(books), flags.resting, touched).nonzero()[0]
            roles[rows] += np.where(roles[rows] > 0, Role.LIVE, 0)
            flags.live[rows], flags.woken[rows], flags.resting[rows] = True, True, False
        return islands.sorted_out(books, flags.live)

    def _book_for(self, keys: np.ndarray) -> Book:
        """Return the book that the solver is to fill. It takes whichever memory the world's does not have."""
        kept, count, dtype = self._books().active, len(keys), self._simulation.bodies.dtype
        turn = int(self._spare_books[0].outcomes is kept.outcomes)
        if len(self._spare_books[turn].outcomes) <= count:
            outcomes, further = (x.zeros(count + count // 4 + 1, dtype) for x in (OUTCOMES, FURTHER_OUTCOMES))
            self._spare_books[turn] = self._spare_books[turn]._replace(outcomes=outcomes, further=further)
        book = self._spare_books[turn]._replace(keys=keys.copy(), places=np.empty(count, INDEX))
        self._kernels.bind({OUTCOMES.name: book.outcomes, FURTHER_OUTCOMES.name: book.further})
        return book


def _settings_of(simulation: Simulation, scene: Scene) -> Settings:
    options = simulation.solver_options
    return Settings(
        h=0.0,
        substeps=options.substeps,
        velocity_lag=simulation.integrator.velocity_lag,
        friction=min(options.friction, LARGEST_FRICTION),
        restitution=options.restitution,
        rolling=min(options.rolling_friction, LARGEST_FRICTION),
        spinning=min(options.spinning_friction, LARGEST_FRICTION),
        only_balls=not (scene.has_core.any() or simulation.has_triangles),
    )


def _search_for(simulation: Simulation) -> ArraySearch:
    if simulation.backend == "numpy":
        return ArraySearch()
    from .compiled_search import CompiledSearch

    return CompiledSearch(simulation.threads)
