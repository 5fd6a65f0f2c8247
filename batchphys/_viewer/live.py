"""A view that follows a running world."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._recording.fields import CONTACTS, offered_by, read_field
from .._recording.joints import KeptJoints
from .._recording.layout import BODY
from .._recording.ragged import RAGGED
from .._recording.recorder import require_world
from .._recording.scenery import describe_bodies, describe_planes
from .._storage.scenery import scenery_of
from .._storage.selection import Where, select_rows
from .._support import checks
from . import contacts, joints, overlay
from .colours import Colouring, given_values
from .figures import Figures
from .framing import Framing
from .legend import legend, scale_notes
from .origins import as_origins
from .page import inline_frame
from .server import HOST, start_server, stop_server
from .stage import Frame, Stage
from .thinning import Focus

_FRAME_SECONDS = 1 / 60
_PLANE_REACH = 200  # radii; bodies have yet to fall, so a distant floor belongs in the picture
_REFOCUS_SECONDS = 3.0  # thinned scenery is megabytes, so it follows the bodies no more often than this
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
    color, color_range, debug, magnify, height
        As in `show`. A function is called with the world for each frame.
    follow : bool
        Keep the median of the bodies' positions in the middle. The page has a box for it.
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
        magnify: float | None = None,
        height: int = 500,
        follow: bool = False,
        port: int = 8080,
        origins: str | Iterable[str] = (),
    ) -> None:
        self._world = require_world(world)
        bodies = world._simulation.bodies
        self._ids = None if where is None else bodies.ids[select_rows(bodies, where)].copy()
        self._colouring = Colouring(color, color_range)
        self._colouring.require_among(offered_by(world))
        self._color = color
        if not (color is None or callable(color) or isinstance(color, str)):
            self._color = (bodies.ids.copy(), given_values(color, len(world))[0].copy())
        parts, follow = overlay.chosen_parts(debug, offered_by(world)), checks.flag("follow", follow)
        self._magnify = None if magnify is None else checks.positive_number("magnify", magnify)
        self._height = checks.whole_number("height", height, least=1)
        if checks.whole_number("port", port) > 65535:
            raise ValueError(f"port must be at most 65535; got {port}")
        self._meshes: list[bytes] = []
        self._drawn_meshes: list[bytes] = []
        self._linkage: joints.Linkage | None = None
        self._may_refocus_at = time.perf_counter() + _REFOCUS_SECONDS

        self._server = start_server(port, as_origins(origins))
        self._finalizer = weakref.finalize(self, stop_server, self._server)
        try:
            figures, frame = self._look(parts)
            self._stage = Stage(
                self._server, self._framing(figures, frame, _PLANE_REACH), bool(world.collisions)
            )
            self._add_controls(parts, follow)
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
        return bool(self._pause.value)

    @paused.setter
    def paused(self, value: bool) -> None:
        self._pause.value = checks.flag("paused", value)

    def update(self) -> None:
        """Draw the world's `motion_states`."""
        self._require_open()
        parts = [part for part, box in self._boxes.items() if box.value]
        figures, frame = self._look(parts)
        stage, meshes = self._stage, self._meshes
        for part in {"velocities", "spins"}.intersection(parts):
            scale = overlay.line_scale([frame[overlay.PARTS[part][0]]], figures.radii * stage.framing.magnify)
            scales = [known for known in (scale, stage.line_scales.get(part)) if known]
            stage.line_scales[part] = min(
                scales, default=None
            )  # only ever shorter, so that lines do not flicker
        if "contacts" in parts:
            radii = figures.radii * stage.framing.magnify
            stage.force_scale = contacts.force_scale([frame[contacts.FORCES]], radii, stage.force_scale)
        with self._server.atomic():
            if meshes != self._drawn_meshes:
                stage.forget("/bodies/mesh")
            self._drawn_meshes = meshes
            if self._follow.value and (finite := np.isfinite(frame["positions"]).all(axis=1)).any():
                stage.recentre(np.median(frame["positions"][finite].astype(float), axis=0))
            stage.draw_planes(describe_planes(self._world._simulation))
            stage.draw_scenery(scenery_of(self._world._simulation), self._focus(figures, frame))
            stage.draw(figures, frame, parts, self._linkage)
        if self._asked_to_find.is_set():
            self._asked_to_find.clear()
            self._aim_cameras(self._framing(figures, frame, plane_reach=2))
        self._panel.content = self._panel_html(len(figures.radii), parts)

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

    def _add_controls(self, parts: tuple[str, ...], follow: bool) -> None:
        # Controls only hold values, which `update` reads, so that viser's threads never touch the world.
        gui = self._server.gui
        gui.configure_theme(show_share_button=False, show_logo=False, control_width="small")
        self._panel = gui.add_html("")
        self._pause = gui.add_checkbox("Pause", False)
        self._follow = gui.add_checkbox("Follow", follow)
        asked = self._asked_to_find = threading.Event()
        gui.add_button("Find the bodies").on_click(lambda _: asked.set())
        with gui.add_folder("Overlay"):
            self._boxes = {part: gui.add_checkbox(part.capitalize(), part in parts) for part in overlay.PARTS}

    def _panel_html(self, count: int, parts: list[str]) -> str:
        notes = [f"{count:,} {'body' if count == 1 else 'bodies'} at {self._world.time:.2f} s"]
        text = legend(notes + scale_notes(self._stage), self._stage, self._colouring, parts)
        return f'<div id="batchphys-legend" style="font-size:12px;padding:0 .9em .6em">{text}</div>'

    def _framing(self, figures: Figures, frame: Frame, plane_reach: float) -> Framing:
        planes, scenery = describe_planes(self._world._simulation), scenery_of(self._world._simulation)
        points = joints.worth_framing(frame["positions"], self._linkage)
        return Framing([points], figures.radii, planes, scenery, self._magnify, plane_reach)

    def _focus(self, figures: Figures, frame: Frame) -> Focus:
        """Return the stage's own, unless it thins the scenery and the bodies have left it."""
        focus = self._stage.focus
        if not self._stage.is_thinned or time.perf_counter() < self._may_refocus_at:
            return focus
        self._may_refocus_at = time.perf_counter() + _REFOCUS_SECONDS
        now = self._framing(figures, frame, plane_reach=2)
        has_left = np.linalg.norm(now.centre - focus.centre) + now.radius > 2 * focus.radius
        return Focus(now.centre, now.radius) if has_left else focus

    def _aim_cameras(self, framing: Framing) -> None:
        position, target = self._stage.framing.camera(framing)
        for client in self._server.get_clients().values():
            with client.atomic():
                client.camera.position = position
                client.camera.look_at = target

    def _look(self, parts: Iterable[str]) -> tuple[Figures, Frame]:
        """Return what there is to draw. Bodies and shapes may have changed since the last frame."""
        world = self._world
        ids = world._simulation.bodies.ids
        rows = np.arange(len(ids)) if self._ids is None else np.flatnonzero(np.isin(ids, self._ids))
        meshes: dict[bytes, int] = {}
        tables = describe_bodies(world._simulation, rows, meshes)
        self._meshes, self._linkage = list(meshes), self._linkage_of(ids[rows])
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
        return Figures(tables, np.arange(len(rows))), frame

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
