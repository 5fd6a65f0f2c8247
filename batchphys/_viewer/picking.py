"""The body that a click lands on, and what the page says about it."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import quaternion
from .._formulas.algebra import Vector
from .._formulas.scenery.triangles import Triangle
from .._recording.fields import QUANTITIES
from .._recording.poses import is_attitude
from . import globe
from .figures import Figures
from .framing import Framing

_NEAR_MISS = 0.015  # radians, or a dozen pixels: a small body that moves cannot be hit exactly
_CANDIDATES = 50  # the nearest bodies along the ray, whose triangles are tried
_LABELS = {
    "positions": "position",
    "linear_velocities": "velocity",
    "quaternions": "quaternion",
    "angular_velocities": "spin",
    "masses": "mass",
}
_FLAGS = ("asleep", "stopped")
_DIGITS = 6


def body_on_ray(
    origin: np.ndarray, way: np.ndarray, figures: Figures, frame: Mapping[str, np.ndarray], framing: Framing
) -> int | None:
    """Return the first body that a ray meets as it is drawn, or else one that it nearly meets."""
    stretch, attitudes = framing.scale * framing.magnify, frame["quaternions"]
    offsets, way = framing.drawn(frame["positions"]) - origin, way / np.linalg.norm(way)
    with np.errstate(all="ignore"):
        depths = offsets @ way
        misses = (np.linalg.norm(np.cross(offsets, way), axis=1) - figures.radii * stretch) / depths
        near = np.flatnonzero((depths > 0) & (misses < _NEAR_MISS) & is_attitude(attitudes))
    if framing.planet is not None:
        eye = framing.centre + origin / framing.scale
        near = near[~globe.is_behind(framing.planet, frame["positions"][near], eye)]
    tried = near[misses[near] <= 0]
    tried = tried[np.argsort(depths[tried])[:_CANDIDATES]]
    hits = []
    for copies in figures.copies.values():
        chosen = np.flatnonzero(np.isin(copies.owners, tried))
        for copy, place, turn in zip(chosen, *copies.posed(chosen, offsets, attitudes, stretch), strict=True):
            corners = place + quaternion.rotate(turn, copies.surface.vertices * copies.scales[copy] * stretch)
            with np.errstate(all="ignore"):
                triangles = Triangle.of([Vector.of_columns(corners[x]) for x in copies.surface.faces.T])
                hits.append((np.min(triangles.crossing(Vector(way))), copies.owners[copy]))
    if hits and np.isfinite(min(hits)[0]):
        return int(min(hits)[1])
    return int(near[np.argmin(misses[near])]) if len(near) else None


class States:
    """A copy of what a click tells of some bodies, so that it can be answered while the world steps."""

    def __init__(self, world: Any, rows: np.ndarray) -> None:
        self.time, self.rows, self.ids = world.time, rows, world._simulation.bodies.ids[rows]
        self._fields = {name: getattr(world, name)[rows] for name in (*_LABELS, *_FLAGS)}
        self._groups = {name: group._row_ranges() for name, group in world.groups.items()}

    def index_of(self, body_id: int | None) -> int | None:
        """Return the place among these bodies of one that may have been removed."""
        found = np.flatnonzero(self.ids == body_id) if body_id is not None else self.ids[:0]
        return int(found[0]) if len(found) else None

    def html(self, index: int) -> str:
        """Return the row, the group and the state of one of them."""
        row = self.rows[index]
        names = [name for name, ranges in self._groups.items() if any(a <= row < b for a, b in ranges)]
        title = [f"Row {row}", *([f"group {name!r}" for name in names] or ["no group"])]
        title += [flag for flag in _FLAGS if self._fields[flag][index]]
        lines = [f"<b>{html.escape(', '.join(title))}</b>"]
        for name, label in _LABELS.items():
            units = "" if name == "quaternions" else QUANTITIES[name].units
            lines.append(f"{label}: {_numbers(self._fields[name][index])} {units}")
        return "<br>".join(lines)


def _numbers(values: np.ndarray) -> str:
    """Write a vector. Rounding noise beside a large component reads 0."""
    values = np.atleast_1d(values).astype(float)
    noise = np.abs(values[np.isfinite(values)]).max(initial=0) / 10**_DIGITS
    return ", ".join(f"{value:.{_DIGITS}g}" for value in np.where(np.abs(values) <= noise, 0, values))
