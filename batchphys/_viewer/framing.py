"""Fit a scene of any size, anywhere, into the few units around the origin that the renderer suits."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._geometry.terrain import Terrain
from .._storage.scenery import Scenery

RADIUS = 3.0  # of the scene as it is drawn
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


def round_down(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten that is not larger."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * (5 if value >= 5 * power else 2 if value >= 2 * power else 1)


class Framing:
    """The box that holds nearly all the bodies, in all the frames, and ground within `plane_reach` radii."""

    def __init__(
        self,
        frames: Iterable[np.ndarray],
        radii: np.ndarray,
        planes: np.ndarray,
        scenery: Scenery,
        magnify: float | None,
        plane_reach: float = 10,
    ) -> None:
        sample = [positions[:: len(positions) // _SAMPLE + 1].astype(float) for positions in frames]
        points = np.concatenate([np.empty((0, 3)), *sample])
        points = points[(np.abs(points) < 1e100).all(axis=1)]
        boxes = [piece._bounds for piece in scenery]
        if is_empty := not len(points):
            points = np.concatenate(boxes or [np.zeros((1, 3))])
        low, high = np.quantile(points, (0.01, 0.99), axis=0)
        slack = (high - low).max() / 2  # a few strays must not shrink the rest to nothing
        near = points[((points >= low - slack) & (points <= high + slack)).all(axis=1)]
        low, high = np.vstack((near, low)).min(axis=0), np.vstack((near, high)).max(axis=0)

        largest = float(radii.max()) if len(radii) else 1.0
        reach = np.linalg.norm(high - low) / 2 + largest
        for normal, point in planes:
            foot = foot_on_plane((low + high) / 2, normal, point)
            if np.linalg.norm(foot - (low + high) / 2) < plane_reach * reach:
                low, high = np.minimum(low, foot), np.maximum(high, foot)
        self._terrains = [piece for piece in scenery if isinstance(piece, Terrain)]
        self.watched = near[: 0 if is_empty else None : len(near) // _SIGHTLINES + 1]  # some places of bodies
        for corner in _near_scenery(boxes, self._terrains, low, high, largest, plane_reach):
            low, high = np.minimum(low, corner), np.maximum(high, corner)
        spread = float(np.linalg.norm(high - low)) / 2
        if magnify is None:
            magnify = round_down(_ENLARGED * spread / largest) if largest < _TOO_SMALL * spread else 1.0
        self.magnify = magnify
        self.centre = (low + high) / 2
        self.radius = max(spread + largest * magnify, 1.6 * largest * magnify)
        self.scale = RADIUS / self.radius
        self._half_sides = (high - low) / 2 + largest * magnify

    def drawn(self, points: np.ndarray) -> np.ndarray:
        """Return points of the world as they are drawn."""
        with np.errstate(over="ignore", invalid="ignore"):
            return (points - self.centre) * self.scale

    def camera(self, other: "Framing") -> tuple[np.ndarray, np.ndarray]:
        """Return the position and the target, as drawn, of a camera that takes in all of `other`."""
        return self.drawn(other.best_eye()), self.drawn(other.centre)

    def best_eye(self) -> np.ndarray:
        """Return a place in the world from which all the box is seen, with little terrain in the way."""
        eyes = [self._eye(back) for back in _BACKS]
        hidden = np.array([self._hidden_from(eye) for eye in eyes])
        return eyes[np.argmax(hidden <= hidden.min() + _HIDDEN)]

    def _eye(self, back: np.ndarray) -> np.ndarray:
        corners = self._half_sides * list(itertools.product((-1, 1), repeat=3))
        right = np.array((-back[1], back[0], 0)) / math.hypot(*back[:2])
        off_axis = np.maximum(np.abs(corners @ right) / _ASPECT, np.abs(corners @ np.cross(back, right)))
        return self.centre + back * (corners @ back + off_axis / math.tan(FIELD_OF_VIEW / 2)).max()

    def _hidden_from(self, eye: np.ndarray) -> float:
        """Return the share of the bodies whose line of sight passes through terrain."""
        hidden = np.zeros(len(self.watched), bool)
        for terrain in self._terrains:
            lines = np.linspace(self.watched, eye, _SIGHTLINE_STEPS)
            gaps = lines[..., 2] - terrain.height(lines)
            hidden |= (gaps > 0).any(axis=0) & (gaps[1:] < 0).any(axis=0)
        return hidden.sum() / max(len(hidden), 1)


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
