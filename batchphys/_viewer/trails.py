"""Lines along the paths that bodies have taken."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from .._support import checks
from .colours import LINEAR
from .framing import OUT_OF_SIGHT, Framing

_SEGMENTS = 20_000  # in all trails; a view that follows the bodies sends them again in each frame
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 480  # in one trail
_RUN = 8  # samples in a node. Only the newest node changes, so a frame does not hold whole trails.
_SEGMENT_BYTES, _MESSAGE_BYTES = 30, 300
_RECENT_FRAMES = 600  # the length of a live trail that is given none: 10 s of watching, at any speed
_PIXELS = 1.5


class _Sample(NamedTuple):
    clock: float
    ids: np.ndarray
    positions: np.ndarray
    colours: np.ndarray


class _Lines(NamedTuple):
    points: np.ndarray  # (M, 2, 3), in the world
    colours: np.ndarray  # (M, 2, 3)


class _Run(NamedTuple):
    number: int
    samples: int
    end: float  # the clock at its last sample
    lines: _Lines


def chosen_length(trails: Any) -> float | None:
    """Return the seconds that `trails` asks for: None for no trails, and infinity for True."""
    if isinstance(trails, bool | np.bool_):
        return math.inf if trails else None
    return checks.positive_number("trails", trails)


def frame_bytes(bodies: int, frames_in_a_trail: float) -> int:
    """Return what trails add to a page's frame, on average."""
    sampled = min(_samples(bodies) / max(frames_in_a_trail, 1), 1)
    return math.ceil(_SEGMENT_BYTES * bodies * (1 + sampled * (_RUN + 1) / 2)) + 2 * _MESSAGE_BYTES


class Trails:
    """Remembers where bodies were in the last `seconds`, or if that is infinite, in recent frames."""

    def __init__(self, scene: Any, seconds: float) -> None:
        self._scene, self._counts_frames = scene, math.isinf(seconds)
        self._length = _RECENT_FRAMES if self._counts_frames else seconds
        self._time, self._frames = -math.inf, 0
        self._last: _Sample | None = None
        self._head: _Lines | None = None  # from the last sample to where the bodies are
        self._runs: deque[_Run] = deque()
        self._nodes: dict[str, Any] = {}
        self._sent: dict[str, _Lines] = {}
        self._placed: tuple[float, ...] = ()

    def extend(self, time: float, ids: np.ndarray, positions: np.ndarray, colours: np.ndarray) -> None:
        """Lead the trails on to where the bodies are now. If time has gone back, they start afresh."""
        if time < self._time:
            self.clear()
        self._frames, self._time = self._frames + (time != self._time), time
        now = _Sample(self._frames if self._counts_frames else time, ids, positions.astype(float), colours)
        if self._last is None:
            self._last = now
            return
        self._head = _between(self._last, now)
        if now.clock - self._last.clock >= self._length / _samples(len(ids)):
            self._keep(self._head, now.clock)
            self._last, self._head = now, None
        while self._runs and self._runs[0].end <= now.clock - self._length:
            self._runs.popleft()

    def clear(self) -> None:
        """Forget the past."""
        self._last = self._head = None
        self._runs.clear()

    def draw(self, framing: Framing) -> None:
        """Send the lines that have changed, or all if the framing has."""
        slots = _MOST_SAMPLES // _RUN + 2  # nodes are used again, since each costs the player time
        wanted = {f"/trails/{run.number % slots}": run.lines for run in self._runs}
        if self._head is not None:
            wanted["/trails/head"] = self._head
        wanted = {name: lines for name, lines in wanted.items() if len(lines.points)}
        placed = (*framing.centre, framing.scale)
        for name, lines in wanted.items():
            if placed != self._placed or lines is not self._sent.get(name):
                self._send(name, framing.drawn(lines.points), LINEAR[lines.colours])
        for name in self._sent.keys() - wanted.keys():
            self._nodes[name].visible = False
        self._sent, self._placed = wanted, placed

    def _keep(self, lines: _Lines, clock: float) -> None:
        if self._runs and self._runs[-1].samples < _RUN and not self._is_long(self._runs[-1], clock):
            run = self._runs.pop()
            joined = _Lines(*map(np.concatenate, zip(run.lines, lines, strict=True)))
            self._runs.append(_Run(run.number, run.samples + 1, clock, joined))
        else:
            self._runs.append(_Run(self._runs[-1].number + 1 if self._runs else 0, 1, clock, lines))

    def _is_long(self, run: _Run, clock: float) -> bool:
        """Say whether one more sample would make a run too large a part of a trail to drop at once."""
        return (run.samples + 1) * (clock - run.end) > self._length / _RUN

    def _send(self, name: str, points: np.ndarray, colours: np.ndarray) -> None:
        points = np.clip(points, -OUT_OF_SIGHT, OUT_OF_SIGHT).astype(np.float32)
        if node := self._nodes.get(name):
            node.points, node.colors = points, colours
            if not node.visible:
                node.visible = True
        else:
            self._nodes[name] = self._scene.add_line_segments(
                name, points, colours, thickness=_PIXELS, thickness_units="screen"
            )


def _samples(bodies: int) -> int:
    return min(max(_SEGMENTS // max(bodies, 1), _FEWEST_SAMPLES), _MOST_SAMPLES)


def _between(before: _Sample, after: _Sample) -> _Lines:
    """Return a segment for each body that is in both samples, and has moved."""
    _, old, new = np.intersect1d(before.ids, after.ids, return_indices=True)
    points = np.stack((before.positions[old], after.positions[new]), axis=1)
    colours = np.stack((before.colours[old], after.colours[new]), axis=1)
    moved = np.isfinite(points).all(axis=(1, 2)) & (points[:, 0] != points[:, 1]).any(axis=1)
    return _Lines(points[moved], colours[moved])
