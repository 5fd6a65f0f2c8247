"""A view that follows a running world."""

import math
import time
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from .._geometry.planet import Planet
from .._models.planets import planet_of
from .._recording.fields import CONTACTS, offered_by, read_field
from .._recording.joints import KeptJoints
from .._recording.layout import BODY
from .._recording.ragged import RAGGED
from .._recording.recorder import require_world
from .._recording.scenery import describe_bodies, describe_planes
from .._storage.scenery import scenery_of
from .._storage.selection import Where, select_rows
from .._support import checks
from . import blanks, contacts, joints, overlay
from .colours import Colouring, given_values, warn_if_ambiguous
from .figures import Figures
from .globe import chosen_planet
from .origins import as_origins
from .page import inline_frame
from .picking import States
from .screen import Screen, Sight
from .server import HOST, start_server, stop_server
from .trails import chosen_length

_FRAME_SECONDS = 1 / 60
_LONGEST_FRAME = 0.1  # seconds; a world too slow for real time runs in slow motion, and drops no steps


class LiveView:
    """Serves a 3D view of a world to browsers on this machine. It needs the extra `view`.

    Open `url`, or make the view the value of a notebook cell. Then call `run`, or step the world yourself and
    call `update`. Use it in a ``with`` block, or call `close`.

    Parameters
    ----------
    world : World
    where : index or Group, optional
        The bodies to draw, by their rows now. By default all bodies, those added later included.
    color, color_range, debug, magnify, height, planet
        As in `show`. A function is called with the world for each frame.
    trails : bool or float
        Draw each body's path over so many simulated seconds. True is the last 600 frames, or about 10 s of
        watching. The page has a box for it.
    follow : bool
        Keep the median of the bodies' positions in the middle, or the body that was clicked. The page has a
        box for it. Otherwise the picture moves only when bodies would leave it.
    port : int
        On 127.0.0.1. If it is taken, the next free one is used. 0 is any.
    origins : str or sequence of str
        Addresses of other pages that may connect, such as ``"https://hub.example.org"`` for a proxy. The
        view's own page needs none, in a notebook or through a port forwarded to localhost.
    """

    def __init__(
        self,
        world: Any,
        *,
        where: Where = None,
        color: Any = None,
        color_range: tuple[float, float] | None = None,
        debug: bool | str | Iterable[str] = False,
        trails: bool | float = False,
        magnify: float | None = None,
        height: int = 500,
        follow: bool = False,
        port: int = 8080,
        origins: str | Iterable[str] = (),
        planet: Planet | bool = True,
    ) -> None:
        self._world = require_world(world)
        bodies = world._simulation.bodies
        self._ids = None if where is None else bodies.ids[select_rows(bodies, where)].copy()
        self._colouring = Colouring(color, color_range)
        self._colouring.require_among(offered_by(world))
        self._color, trail_seconds = color, chosen_length(trails)
        warn_if_ambiguous(color, color_range, len(world), len(world if self._ids is None else self._ids))
        if not (color is None or callable(color) or isinstance(color, str)):
            self._color = (bodies.ids.copy(), given_values(color, len(world))[0].copy())
        parts, follow = overlay.chosen_parts(debug, offered_by(world)), checks.flag("follow", follow)
        magnify = None if magnify is None else checks.positive_number("magnify", magnify)
        self._height = checks.whole_number("height", height, least=1)
        if checks.whole_number("port", port) > 65535:
            raise ValueError(f"port must be at most 65535; got {port}")
        self._planet = chosen_planet(planet)

        self._server = start_server(port, as_origins(origins))
        self._finalizer = weakref.finalize(self, stop_server, self._server)
        try:
            self._screen = Screen(
                self._server, self._look(parts), self._colouring, magnify, follow, trail_seconds
            )
            self._stage, self._controls = self._screen.stage, self._screen.controls
            self.update()
        except BaseException:
            self.close()
            raise

    @property
    def url(self) -> str:
        """The address to open in a browser."""
        return f"http://{HOST}:{self._server.get_port()}"

    @property
    def paused(self) -> bool:
        """Whether `run` holds the world still. It is the page's Pause box, and can be assigned."""
        return bool(self._controls.pause.value)

    @paused.setter
    def paused(self, value: bool) -> None:
        self._controls.pause.value = checks.flag("paused", value)

    def update(self) -> None:
        """Draw the world's `motion_states`."""
        self._require_open()
        self._screen.show(self._look(self._controls.parts))

    def run(
        self,
        seconds: float | None = None,
        *,
        speed: float = 1.0,
        callback: Callable[[Any], object] | None = None,
    ) -> None:
        """Step the world with `step_simulation` as the clock on the wall goes, and draw it.

        A world that cannot keep up runs in slow motion. No step is dropped.

        Parameters
        ----------
        seconds : float, optional
            The simulated time to run. By default it runs until Ctrl-C, which ends it quietly.
        speed : float
            Simulated seconds per real second.
        callback : callable, optional
            ``callback(world)`` is called before each frame that is not paused. It may change the world.
        """
        self._require_open()
        left = math.inf if seconds is None else checks.number("seconds", seconds, least=0)
        speed = checks.positive_number("speed", speed)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function; got {callback!r}")
        last = time.perf_counter()  # `monotonic` ticks only once a frame on Windows
        try:
            while left > 0 and self._finalizer.alive:
                time.sleep(max(last + _FRAME_SECONDS - time.perf_counter(), 0))
                before, last = last, time.perf_counter()
                if not self.paused:
                    if callback:
                        callback(self._world)
                    dt = min(min(last - before, _LONGEST_FRAME) * speed, left)
                    self._world.step_simulation(dt, max_substeps=None)
                    left -= dt
                if self._finalizer.alive:
                    self.update()
        except KeyboardInterrupt:
            if seconds is not None:
                raise

    def close(self) -> None:
        """Stop the server."""
        self._finalizer()

    def __enter__(self) -> "LiveView":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr_html_(self) -> str | None:
        return inline_frame(f'src="{self.url}"', self._height) if self._finalizer.alive else None

    def __repr__(self) -> str:
        return f"<LiveView at {self.url}>" if self._finalizer.alive else "<LiveView: closed>"

    def _require_open(self) -> None:
        if not self._finalizer.alive:
            raise ValueError("cannot draw: the view is closed")

    def _look(self, parts: Collection[str]) -> Sight:
        """Return what there is to draw. Bodies and shapes may have changed since the last frame."""
        world = self._world
        ids = world._simulation.bodies.ids
        rows = np.arange(len(ids)) if self._ids is None else np.flatnonzero(np.isin(ids, self._ids))
        meshes: dict[bytes, int] = {}
        tables = describe_bodies(world._simulation, rows, meshes)
        positions, attitudes = world.motion_states()
        frame = {"positions": positions[rows], "quaternions": attitudes[rows]}
        for name in {overlay.PARTS[part][0] for part in parts} - {"quaternions", CONTACTS}:
            frame[name] = read_field(world, name)[rows]
        if "contacts" in parts:
            frame |= contacts.of_bodies(CONTACTS, RAGGED[CONTACTS].read(world), rows)
        values = None if self._color is None else self._values(ids)[rows]
        if values is not None:
            self._colouring.widen(values)
        frame["colours"] = self._colouring.paint(values, tables[BODY + "shape_kinds"])
        return Sight(
            figures=Figures(tables, np.arange(len(rows))),
            frame=frame,
            parts=parts,
            meshes=list(meshes),
            linkage=self._linkage_of(ids[rows]),
            planes=describe_planes(world._simulation),
            scenery=scenery_of(world._simulation),
            planet=planet_of(world._simulation) if self._planet is True else self._planet or None,
            states=States(world, rows),
            fixed_dt=world.fixed_dt,
            setting=blanks.Setting.of_world(world),
        )

    def _linkage_of(self, ids: np.ndarray) -> joints.Linkage | None:
        """Return the joints that hold these bodies, if they have any, be they broken."""
        simulation = self._world._simulation
        if not simulation.joints:
            return None
        linkage = joints.Linkage.among(KeptJoints.of_world(simulation), ids)
        return linkage.only(~simulation.joints.broken()) if (linkage.ends >= 0).any() else None

    def _values(self, ids: np.ndarray) -> np.ndarray:
        if self._colouring.field is not None:
            return self._colouring.measure(read_field(self._world, self._colouring.field))
        if callable(self._color):
            return given_values(self._color(self._world), len(ids))[0]
        known_ids, known = self._color
        values = np.full((len(ids), *known.shape[1:]), np.nan)
        values[np.isin(ids, known_ids)] = known[np.isin(known_ids, ids)]
        return values
