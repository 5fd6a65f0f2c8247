"""What a live view shows of the last frame that it was given, and how it answers the user."""

import math
import threading
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .._geometry.planet import Planet
from .._storage.scenery import Scenery
from . import blanks, contacts, joints, overlay
from .caption import stray_notes
from .colours import Colouring
from .controls import Controls
from .figures import Figures
from .framing import RADIUS, Framing
from .legend import legend, scale_notes
from .picking import States, body_on_ray
from .stage import Frame, Stage
from .thinning import Focus
from .tracking import Tracker
from .trails import Trails

_REACH = 10  # radii of the bodies' box; ground so near belongs in the picture
_FIRST_REACH = 200  # at first, bodies have yet to fall
_FLOOR_RADII = 1.5  # so that bodies at the edge of the box have floor ahead of them
_REFOCUS_SECONDS = 3.0  # thinned scenery is megabytes, so it follows the bodies no more often than this
_MARK, _MARK_RADII, _LEAST_MARK = (30, 30, 30), 1.25, RADIUS / 40  # the cage round the chosen body


class Sight(NamedTuple):
    """A copy of all that is drawn of a world at one time."""

    figures: Figures
    frame: Frame
    parts: Collection[str]
    meshes: list[bytes]
    linkage: joints.Linkage | None
    planes: np.ndarray
    scenery: Scenery
    planet: Planet | None
    states: States
    fixed_dt: float
    setting: blanks.Setting


class Screen:
    """The scene, the camera and the panel. It never sees the world, so viser's threads may call it."""

    def __init__(
        self,
        server: Any,
        sight: Sight,
        colouring: Colouring,
        magnify: float | None,
        follow: bool,
        trail_seconds: float | None,
    ) -> None:
        self._server, self._sight, self._colouring = server, sight, colouring
        self._magnify = magnify or 1.0  # the stage enlarges small bodies smoothly, and a framing in jumps
        self._lock = threading.RLock()
        self._chosen_id: int | None = None
        self._may_refocus_at = time.perf_counter() + _REFOCUS_SECONDS
        with self._lock:  # a page left open by an earlier view may call at once
            self.controls = Controls(
                server,
                sight.parts,
                follow,
                trail_seconds is not None,
                redraw=self.redraw,
                find=self.find,
                pick=self.pick,
            )
            self._tracker = Tracker(*self._subject(_FIRST_REACH))
            self.stage = Stage(server, self._tracker.framing, sight.setting.collides)
            self.stage.enlarges = magnify is None
            self._trails = Trails(server.scene, trail_seconds or math.inf)
            self._mark = server.scene.add_icosphere(
                "/chosen", color=_MARK, subdivisions=1, wireframe=True, cast_shadow=False, visible=False
            )

    def show(self, sight: Sight) -> None:
        """Draw a new frame."""
        with self._lock, self._server.atomic():
            if sight.meshes != self._sight.meshes:
                self.stage.forget("/bodies/mesh")
            self._sight = sight
            self.redraw()

    def redraw(self) -> None:
        """Bring the picture and the panel up to date."""
        with self._lock, self._server.atomic():
            scene, followed = self._subject(_REACH)
            if self.controls.hold.value and followed is None:
                self._tracker.hold(scene)
            elif self._tracker.can_reach(scene):
                self._tracker.keep_up(scene, followed)
            else:
                self._aim(scene, followed)
            self._draw(scene)
            self._write()

    def find(self) -> None:
        """Frame the bodies afresh, and put every page's camera back."""
        with self._lock:
            self._aim(*self._subject(_REACH))
            self.redraw()

    def pick(self, origin: np.ndarray, way: np.ndarray) -> None:
        """Choose the body on a ray through the scene as it is drawn. A miss chooses none."""
        with self._lock:
            sight = self._sight
            figures = sight.figures.enlarged(self.stage.enlargement)
            index = body_on_ray(origin, way, figures, sight.frame, self.stage.framing)
            self._chosen_id = None if index is None else int(sight.states.ids[index])
            self.redraw()

    def _subject(self, reach: float) -> tuple[Framing, np.ndarray | None]:
        """Return what belongs in the picture, and the point to keep in its middle if Follow is ticked."""
        sight, follows = self._sight, self.controls.follow.value
        positions, radii = sight.frame["positions"], sight.figures.radii
        points = joints.worth_framing(positions, sight.linkage)
        if follows and (index := self._chosen()) is not None:
            points, positions, radii = positions[[index]], positions[[index]], radii[[index]]
        scene = Framing(
            [points], radii, sight.planes, sight.scenery, self._magnify, reach, sight.planet, follows
        )
        if not len(sight.planes):  # or else the caption gives the grid
            scene.measure(sight.figures, [(sight.frame["positions"], sight.frame["quaternions"])])
        if not (follows and len(scene.watched)):
            return scene, None
        finite = positions[np.isfinite(positions).all(axis=1)]
        if not len(finite):
            return scene, None
        return scene, np.median(finite.astype(float), axis=0).clip(*scene.corners())

    def _chosen(self) -> int | None:
        return self._sight.states.index_of(self._chosen_id)

    def _aim(self, scene: Framing, followed: np.ndarray | None) -> None:
        tracker = self._tracker = Tracker(scene, followed)
        self.stage.line_scales, self.stage.force_scale = {}, None  # they suited the old picture
        self.stage.aim(tracker.eye, tracker.up)
        for client in self._server.get_clients().values():
            with client.atomic():
                client.camera.up_direction = tracker.up
                client.camera.position = tracker.eye
                client.camera.look_at = np.zeros(3)

    def _draw(self, scene: Framing) -> None:
        stage, sight, framing = self.stage, self._sight, self._tracker.framing
        stage.framing = framing
        self._scale_overlay(stage.drawn_radii(sight.figures))
        farthest = float(np.linalg.norm(scene.centre - framing.centre)) + scene.radius
        reach = _FLOOR_RADII * framing.radius
        stage.floors.draw(sight.planes, framing, max(reach, farthest) if len(scene.watched) else reach)
        stage.landscape.draw(sight.scenery, self._focus(scene), framing)
        stage.globe.draw(framing, sight.states.time)
        stage.draw(sight.figures, sight.frame, sight.parts, sight.linkage)
        self._draw_trails(framing)
        self._draw_mark(framing)

    def _scale_overlay(self, radii: np.ndarray) -> None:
        stage, frame, parts = self.stage, self._sight.frame, self._sight.parts
        for part in {"velocities", "spins"}.intersection(parts):
            scale = overlay.line_scale([frame[overlay.PARTS[part][0]]], radii)
            scales = [known for known in (scale, stage.line_scales.get(part)) if known]
            stage.line_scales[part] = min(scales, default=None)  # only ever shorter, so they do not flicker
        if "contacts" in parts:
            stage.force_scale = contacts.force_scale([frame[contacts.FORCES]], radii, stage.force_scale)

    def _focus(self, scene: Framing) -> Focus:
        """Return the stage's own, unless it thins the scenery and the bodies have left it."""
        focus = self.stage.landscape.focus
        if not self.stage.is_thinned or time.perf_counter() < self._may_refocus_at:
            return focus
        self._may_refocus_at = time.perf_counter() + _REFOCUS_SECONDS
        has_left = np.linalg.norm(scene.centre - focus.centre) + scene.radius > 2 * focus.radius
        return Focus(scene.centre, scene.radius) if has_left else focus

    def _draw_trails(self, framing: Framing) -> None:
        states, frame = self._sight.states, self._sight.frame
        if self.controls.trails.value:
            self._trails.extend(states.time, states.ids, frame["positions"], frame["colours"])
        else:
            self._trails.clear()
        self._trails.draw(framing)

    def _draw_mark(self, framing: Framing) -> None:
        index, sight = self._chosen(), self._sight
        place = np.full(3, np.nan) if index is None else framing.drawn(sight.frame["positions"][index])
        self._mark.visible = bool(np.isfinite(place).all())
        if self._mark.visible:
            radius = float(self.stage.drawn_radii(sight.figures)[index]) * framing.scale
            self._mark.position, self._mark.scale = place, max(_MARK_RADII * radius, _LEAST_MARK)

    def _write(self) -> None:
        sight, index = self._sight, self._chosen()
        count = len(sight.figures.radii)
        notes = [f"{count:,} {'body' if count == 1 else 'bodies'}", *scale_notes(self.stage)]
        notes += stray_notes(self.stage.framing.strays)
        decimals = max(math.ceil(-math.log10(sight.fixed_dt)), 0)  # enough to tell one step from the next
        blank = blanks.reasons(sight.parts, [sight.frame], sight.setting)
        self.controls.write(
            clock=f"Simulated time: <b>{sight.states.time:,.{decimals}f} s</b>",
            legend=legend(notes, self.stage, self._colouring, sight.parts, blank),
            body="Click a body to see its state." if index is None else sight.states.html(index),
        )
