"""Fit a scene of any size, anywhere, into the few units around the origin that the renderer suits."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._geometry.planet import Planet
from .._geometry.terrain import Terrain
from .._storage.scenery import Scenery
from . import globe
from .figures import Figures

RADIUS = 3.0  # of the scene as it is drawn
OUT_OF_SIGHT = 1e15  # as drawn; much more would overflow in float32
FIELD_OF_VIEW = math.radians(35)  # from top to bottom
# From the scene to the camera, in the order of preference. Later ones are for when terrain is in the way.
_BACKS = [
    np.array((x * across, y * across, up)) / 13
    for across, up in ((12, 5), (7.8, 10.4), (3.64, 12.48))
    for x, y in ((0.6, -0.8), (-0.8, -0.6), (0.8, 0.6), (-0.6, 0.8))
]
_SIGHTLINES, _SIGHTLINE_STEPS = 200, 64  # enough to find a hill, in a few milliseconds
_HIDDEN = 0.05  # of the bodies; hiding so many more than the best view does is no reason to move
_WHOLE_PIECE = 4  # radii of the bodies' box; scenery that lies within so many is shown whole
_ASPECT = 1.3  # the narrowest window that the scene is to fit in
_TOO_SMALL, _ENLARGED = 1 / 1000, 1 / 100  # the radius of the largest body, over that of the scene
_SAMPLE = 5000  # bodies per frame
_MARGIN = 0.1  # radii; a body so near the box, which the sample missed, is still in the picture
_RESOLVED = 1e-12  # of its distance from the origin; a smaller box would be lost in rounding
_HUGE = 1e100  # metres; the square of anything larger might overflow
_SPACE = (
    0.02  # planet radii, or 128 km over the Earth; what is higher orbits, and is shown with all the planet
)
_GLOBAL = 0.2  # planet radii; so is what spreads this far, since no one way is up for all of it
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def round_down(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten that is not larger."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * (5 if value >= 5 * power else 2 if value >= 2 * power else 1)


class Framing:
    """The box that holds nearly all the bodies, in all the frames, and ground within `plane_reach` radii.

    A frame is the bodies' positions, and then any other points to hold. `width` is the longest side of
    what the box holds, in metres. A `close_up` does not widen to hold all the planet that the bodies orbit.
    """

    def __init__(
        self,
        frames: Iterable[np.ndarray],
        radii: np.ndarray,
        planes: np.ndarray,
        scenery: Scenery,
        magnify: float | None,
        plane_reach: float = 10,
        planet: Planet | None = None,
        close_up: bool = False,
    ) -> None:
        frames, boxes = list(frames), [piece._bounds for piece in scenery]
        points, sizes = _without_strays(frames, radii)
        self.watched = points[:: len(points) // _SIGHTLINES + 1]  # some places of bodies
        if not len(points):
            points = np.concatenate(boxes or [np.zeros((1, 3))])
            sizes = np.zeros((len(points), 1))
        low, high = points.min(axis=0), points.max(axis=0)

        largest = float(radii.max()) if len(radii) else 1.0
        reach = np.linalg.norm(high - low) / 2 + largest
        for normal, point in planes:
            foot = foot_on_plane((low + high) / 2, normal, point)
            if np.linalg.norm(foot - (low + high) / 2) < plane_reach * reach:
                low, high = np.minimum(low, foot), np.maximum(high, foot)
        self._terrains = [piece for piece in scenery if isinstance(piece, Terrain)]
        corners = list(_near_scenery(boxes, self._terrains, low, high, largest, plane_reach))
        self.planet, self.axes = planet, np.eye(3)  # the last column is up in the picture
        if planet is not None:
            self.axes, ground = _near_planet(planet, low, high, plane_reach * reach, close_up)
            corners += ground
        low, high = np.min([low, *corners], axis=0), np.max([high, *corners], axis=0)

        spread = float(np.linalg.norm(high - low)) / 2
        if magnify is None:
            magnify = round_down(_ENLARGED * spread / largest) if largest < _TOO_SMALL * spread else 1.0
        self.magnify = magnify
        self.centre = (low + high) / 2
        least = _RESOLVED * float(np.abs(self.centre).max())
        self.radius = max(spread + largest * magnify, 1.6 * largest * magnify, least)
        self.scale = RADIUS / self.radius
        self.width = float(np.ptp(np.vstack((low, high, points - sizes, points + sizes)), axis=0).max())
        extents = np.abs(points - self.centre) + (sizes * magnify if len(self.watched) else largest)
        self.half_sides = np.maximum((high - low) / 2, extents.max(axis=0)).clip(least)
        self._frames, self._bodies, self._held = frames, len(radii), (low, high)

    def measure(self, figures: Figures, poses: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Take the `width` from the outermost bodies as they stand, and not from the balls round them."""
        ends, radii = list(self._held), figures.radii[:, None]
        for positions, attitudes in poses:
            inside = (np.abs(positions - self.centre) <= self.half_sides).all(axis=1)
            if len(bodies := np.flatnonzero(inside & np.isfinite(attitudes.sum(axis=1)))):
                reaches = np.hstack((positions[bodies], -positions[bodies])) + radii[bodies]
                outline = figures.outline(bodies[reaches.argmax(axis=0)], positions, attitudes)
                ends += outline.min(axis=0), outline.max(axis=0)
        self.width = float(np.ptp(ends, axis=0).max()) or self.width

    @property
    def strays(self) -> int:
        """How many of the bodies are outside the box in some frame."""
        outside = np.zeros(self._bodies, bool)
        for positions in self._frames:
            offsets = np.abs(positions[: self._bodies] - self.centre)
            far = np.flatnonzero(offsets > self.half_sides + _MARGIN * self.radius) // 3
            outside[far[np.isfinite(offsets[far]).all(axis=1)]] = True
        return int(outside.sum())

    def around(self, centre: np.ndarray, half_sides: np.ndarray, eye: np.ndarray | None = None) -> "Framing":
        """Return the same scene in another box, which just fills the picture from `eye`, as it is drawn."""
        other, radius = copy.copy(self), float(np.linalg.norm(half_sides))
        other.centre, other.half_sides = centre, half_sides
        if eye is not None:
            distance = float(np.linalg.norm(eye))
            radius = RADIUS * other._distance(eye / distance) / distance
        other.radius, other.scale = radius, RADIUS / radius
        return other

    def framed_as(self, other: "Framing") -> "Framing":
        """Return the same scene in exactly the picture of `other`."""
        same = self.around(other.centre, other.half_sides)
        same.radius, same.scale = other.radius, other.scale
        return same

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest corner of the box."""
        return self.centre - self.half_sides, self.centre + self.half_sides

    def drawn(self, points: np.ndarray) -> np.ndarray:
        """Return points of the world as they are drawn."""
        with np.errstate(over="ignore", invalid="ignore"):
            return (points - self.centre) * self.scale

    def best_eye(self) -> np.ndarray:
        """Return a place in the world from which all the box is seen, with little ground in the way."""
        eyes = [self.centre + back * self._distance(back) for back in _BACKS @ self.axes.T]
        hidden = np.array([self._hidden_from(eye) for eye in eyes])
        return eyes[np.argmax(hidden <= hidden.min() + _HIDDEN)]

    def _distance(self, back: np.ndarray) -> float:
        corners, right = self.half_sides * _CORNERS, np.cross(self.axes[:, 2], back)
        right /= np.linalg.norm(right)
        off_axis = np.maximum(np.abs(corners @ right) / _ASPECT, np.abs(corners @ np.cross(back, right)))
        return float((corners @ back + off_axis / math.tan(FIELD_OF_VIEW / 2)).max())

    def _hidden_from(self, eye: np.ndarray) -> float:
        """Return the share of the bodies whose line of sight passes through terrain or the planet."""
        hidden = np.zeros(len(self.watched), bool)
        if self.planet is not None:
            hidden |= globe.is_behind(self.planet, self.watched, eye)
        for terrain in self._terrains:
            lines = np.linspace(self.watched, eye, _SIGHTLINE_STEPS)
            gaps = lines[..., 2] - terrain.height(lines)
            hidden |= (gaps > 0).any(axis=0) & (gaps[1:] < 0).any(axis=0)
        return hidden.sum() / max(len(hidden), 1)


def _without_strays(frames: list[np.ndarray], radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of the points (M, 3) and their radii (M, 1). A few far ones would shrink the rest."""
    balls = [np.empty((0, 4))]
    for positions in frames:
        some = slice(None, None, len(positions) // _SAMPLE + 1)
        sizes = np.pad(radii, (0, len(positions) - len(radii)))
        balls.append(np.column_stack((positions[some], sizes[some])))
    kept = np.concatenate(balls)
    kept = kept[(np.abs(kept) < _HUGE).all(axis=1)]
    if len(kept):
        low, high = np.quantile(kept[:, :3], (0.01, 0.99), axis=0, method="nearest")
        slack = (high - low).max() / 2 + kept[:, 3:]
        if (near := ((kept[:, :3] >= low - slack) & (kept[:, :3] <= high + slack)).all(axis=1)).any():
            kept = kept[near]
    return kept[:, :3], kept[:, 3:]


def _near_planet(
    planet: Planet, low: np.ndarray, high: np.ndarray, reach: float, close_up: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the axes of the picture, and what a box round bodies should also hold of their planet."""
    middle, whole = (low + high) / 2, [-globe.semi_axes(planet), globe.semi_axes(planet)]
    if np.linalg.norm(high - low) > _GLOBAL * planet.radius or np.linalg.norm(middle) < planet.radius / 2:
        return np.eye(3), whole
    height = float(planet.height(middle))
    if abs(height) > _SPACE * planet.radius:
        return np.eye(3), [] if close_up else whole
    axes = planet.local_axes(middle)
    return axes, [middle - height * axes[:, 2]] if abs(height) < reach else []


def _near_scenery(
    boxes: list[np.ndarray],
    terrains: list[Terrain],
    low: np.ndarray,
    high: np.ndarray,
    largest: float,
    plane_reach: float,
) -> Iterator[np.ndarray]:
    """Yield what a box round bodies should also hold: the ground under it, and small pieces that are near."""
    middle, reach = (low + high) / 2, float(np.linalg.norm(high - low)) / 2 + largest
    floors = [terrain.height(middle) for terrain in terrains]
    floors += [
        top[2] for foot, top in boxes[len(terrains) :] if ((foot <= middle) & (middle <= top))[:2].all()
    ]
    drops = middle[2] - np.array(floors)
    if (below := drops[(drops >= 0) & (drops < plane_reach * reach)]).size:
        yield middle - (0, 0, below.min())
        reach = max(reach, below.min())
    for box in boxes:
        if np.linalg.norm(np.abs(box - middle).max(axis=0)) < _WHOLE_PIECE * reach:
            yield from box


def foot_on_plane(place: np.ndarray, normal: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the point of a plane that is nearest to `place`."""
    return place - normal * np.dot(place - point, normal)
