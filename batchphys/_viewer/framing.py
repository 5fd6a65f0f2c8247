"""Fit a scene of any size, anywhere, into the few units around the origin that the renderer suits."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

RADIUS = 3.0  # of the scene as it is drawn
FIELD_OF_VIEW = math.radians(35)  # from top to bottom
_RIGHT, _BACK = np.array((0.8, 0.6, 0)), np.array((0.6 * 12, -0.8 * 12, 5)) / 13  # the camera's axes
_ASPECT = 1.3  # the narrowest window that the scene is to fit in
_TOO_SMALL, _ENLARGED = 1 / 1000, 1 / 100  # the radius of the largest body, over that of the scene
_SAMPLE = 5000  # bodies per frame


def round_down(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten that is not larger."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * (5 if value >= 5 * power else 2 if value >= 2 * power else 1)


class Framing:
    """The box that holds nearly all the bodies, in all the frames, and planes within `plane_reach` radii."""

    def __init__(
        self,
        frames: Iterable[np.ndarray],
        radii: np.ndarray,
        planes: np.ndarray,
        magnify: float | None,
        plane_reach: float = 10,
    ) -> None:
        sample = [positions[:: len(positions) // _SAMPLE + 1].astype(float) for positions in frames]
        points = np.concatenate([np.empty((0, 3)), *sample])
        points = points[(np.abs(points) < 1e100).all(axis=1)]
        if not len(points):
            points = np.zeros((1, 3))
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
        corners = other._half_sides * list(itertools.product((-1, 1), repeat=3))
        off_axis = np.maximum(np.abs(corners @ _RIGHT) / _ASPECT, np.abs(corners @ np.cross(_BACK, _RIGHT)))
        distance = (corners @ _BACK + off_axis / math.tan(FIELD_OF_VIEW / 2)).max()
        return self.drawn(other.centre + _BACK * distance), self.drawn(other.centre)


def foot_on_plane(place: np.ndarray, normal: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the point of a plane that is nearest to `place`."""
    return place - normal * np.dot(place - point, normal)
