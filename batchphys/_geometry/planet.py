"""A flattened, turning planet, and geodetic coordinates on it.

It is written in the NumPy that can be traced, so the same lines serve plain arrays and marked functions.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.array import TracedArray, all_traced, first_traced
from .._support import checks

_MOST_FLATTENING = 0.5  # far beyond any planet, and it catches an inverse flattening
# Up to each flattening, the rounds of Bowring's iteration that leave under 1e-12 rad of latitude.
_ROUNDS = ((0.0, 0), (0.01, 2), (_MOST_FLATTENING, 5))
_OFF_AXIS = 1e-18  # m; a point on the axis is moved this far, to have a longitude. float32 holds its square


class _Place(NamedTuple):
    height: Any
    cos_latitude: Any
    sin_latitude: Any
    cos_meridian: Any  # of the angle from world X, which is the longitude at time zero
    sin_meridian: Any

    def axes(self) -> Any:
        _, cos, sin, cos_meridian, sin_meridian = self
        east = (-sin_meridian, cos_meridian, np.zeros_like(cos))
        north = (-sin * cos_meridian, -sin * sin_meridian, cos)
        up = (cos * cos_meridian, cos * sin_meridian, sin)
        return np.stack([np.stack(axis, -1) for axis in (east, north, up)], -1)


@dataclass(frozen=True)
class Planet:
    """An ellipsoid at the origin, which turns about world Z. Longitude zero is along world X at time zero.

    The world's axes do not turn with it. It has no gravity and no solid surface: add `CentralGravity`, and an
    event on its `height`. The methods broadcast over leading axes, keep float32, give NaN for NaN, and work
    inside marked functions. `WGS84` is the Earth.

    Parameters
    ----------
    radius : float
        At the equator, in metres.
    flattening : float
        One minus the polar radius over `radius`, from 0 to 0.5.
    spin : float
        In rad/s. If it is positive, the ground moves east.

    Examples
    --------
    >>> pad = bp.WGS84.position(0.5, -1.4, 100.0)
    >>> print(bp.WGS84.height(pad).round(6), bp.WGS84.latitude(pad).round(6))
    100.0 0.5
    """

    radius: float
    flattening: float = 0.0
    spin: float = 0.0

    def __post_init__(self) -> None:
        checked = {
            "radius": checks.positive_number("radius", self.radius),
            "flattening": checks.number("flattening", self.flattening, least=0, most=_MOST_FLATTENING),
            "spin": checks.number("spin", self.spin),
        }
        vars(self).update(checked)

    def height(self, positions: ArrayLike) -> np.ndarray:
        """Return the heights above the ellipsoid, along its normal.

        Parameters
        ----------
        positions : array_like, shape (..., 3)
            In metres, world axes.

        Returns
        -------
        ndarray, shape (...)
            In metres.
        """
        return self._place(positions).height

    def latitude(self, positions: ArrayLike) -> np.ndarray:
        """Return the geodetic latitudes: the angles from the equator to the ellipsoid's normal.

        Parameters
        ----------
        positions : array_like, shape (..., 3)
            In metres, world axes.

        Returns
        -------
        ndarray, shape (...)
            In radians, north positive.
        """
        place = self._place(positions)
        return np.arctan2(place.sin_latitude, place.cos_latitude)

    def longitude(self, positions: ArrayLike, time: ArrayLike) -> np.ndarray:
        """Return the longitudes of the ground under some points.

        Parameters
        ----------
        positions : array_like, shape (..., 3)
            In metres, world axes.
        time : float or array_like, shape (...)
            When they were there, in seconds on the world's clock.

        Returns
        -------
        ndarray, shape (...)
            In radians, east positive, from -pi to pi.
        """
        place, turn = self._place(positions), self._turn(time)
        _require_broadcast(positions=place.height, time=turn)
        return _wrapped(np.arctan2(place.sin_meridian, place.cos_meridian) - turn)

    def position(
        self, latitudes: ArrayLike, longitudes: ArrayLike, heights: ArrayLike = 0.0, time: ArrayLike = 0.0
    ) -> np.ndarray:
        """Return the points that have these geodetic coordinates.

        Parameters
        ----------
        latitudes, longitudes : float or array_like, shape (...)
            In radians. A latitude beyond a pole is refused, or in a marked function gives NaN.
        heights : float or array_like, shape (...)
            In metres.
        time : float or array_like, shape (...)
            In seconds on the world's clock.

        Returns
        -------
        ndarray, shape (..., 3)
            In metres, world axes.
        """
        given = {"latitudes": latitudes, "longitudes": longitudes, "heights": heights}
        values = {name: _numbers(name, value) for name, value in given.items()} | {"time": self._turn(time)}
        _require_broadcast(**values)
        latitude, longitude, height, turn = _in_one_type(*values.values())
        beyond = abs(latitude) > math.pi / 2
        if not isinstance(latitude, TracedArray):
            checks.require_all("latitudes", ~beyond, latitude, "radians, from -pi/2 to pi/2")
        with np.errstate(all="ignore"):
            latitude = np.where(beyond, math.nan, latitude)
            sin, meridian = np.sin(latitude), longitude + turn
            to_axis = self.radius / np.sqrt(1 - self._eccentricity_squared * sin**2)  # along the normal
            across = (to_axis + height) * np.cos(latitude)
            x, y = across * np.cos(meridian), across * np.sin(meridian)
            z = (to_axis * (1 - self._eccentricity_squared) + height) * sin
        return np.stack([x, y, np.zeros_like(x) + z], -1)

    def ground_velocity(self, positions: ArrayLike) -> np.ndarray:
        """Return the velocities of points that turn with the planet, as the ground and still air do.

        Parameters
        ----------
        positions : array_like, shape (..., 3)
            In metres, world axes.

        Returns
        -------
        ndarray, shape (..., 3)
            In m/s, world axes.
        """
        x, y, z = _components(positions)
        return np.stack([-self.spin * y, self.spin * x, np.zeros_like(z)], -1)

    def local_axes(self, positions: ArrayLike) -> np.ndarray:
        """Return the directions east, north and up. Over a pole, they are those of the meridian of world X.

        Parameters
        ----------
        positions : array_like, shape (..., 3)
            In metres, world axes.

        Returns
        -------
        ndarray, shape (..., 3, 3)
            They are the columns, so ``axes @ (east, north, up)`` is in world axes.
        """
        return self._place(positions).axes()

    def _surroundings(self, positions: Any) -> tuple[Any, Any, Any]:
        """Return the height, the ground's velocity and the local axes, with their shared work done once."""
        place = self._place(positions)
        return place.height, self.ground_velocity(positions), place.axes()

    @property
    def _eccentricity_squared(self) -> float:
        return self.flattening * (2 - self.flattening)

    def _place(self, positions: Any) -> _Place:
        """Find the normal through a point, by Bowring's iteration (1976) on sines and cosines."""
        x, y, z = _components(positions)
        squash, squared = 1 - self.flattening, self._eccentricity_squared
        with np.errstate(all="ignore"):
            x = np.where(abs(x) < _OFF_AXIS, _OFF_AXIS, x)
            across = np.sqrt(x * x + y * y)
            outward, upward = across * squash**2, z  # the normal, if the point were on the surface
            for _ in range(next(rounds for most, rounds in _ROUNDS if self.flattening <= most)):
                cos, sin = _unit(outward, upward * squash)  # of the reduced latitude
                # From the centre of curvature there to the point. Near the origin it could cross the axis.
                outward = np.maximum(across - self.radius * squared * cos**3, _OFF_AXIS)
                upward = z + self.radius * squared / squash * sin**3
            cos, sin = _unit(outward, upward)
            surface = self.radius * np.sqrt(1 - squared * sin**2) if self.flattening else self.radius
            return _Place(across * cos + z * sin - surface, cos, sin, x / across, y / across)

    def _turn(self, time: Any) -> Any:
        """Whole turns are taken off in the time's own type, which float32 positions would spoil."""
        turn = _wrapped(self.spin * _numbers("time", time))
        return turn if isinstance(turn, TracedArray) or turn.ndim else float(turn)


WGS84 = Planet(6378137.0, 1 / 298.257223563, 7.292115e-5)
vars(WGS84)["__doc__"] = "The Earth of the World Geodetic System 1984, as a `Planet`."  # for help()


def _unit(x: Any, y: Any) -> tuple[Any, Any]:
    scale = 1 / np.sqrt(x * x + y * y)
    return x * scale, y * scale


def _wrapped(angle: Any) -> Any:
    with np.errstate(all="ignore"):
        return angle - math.tau * np.rint(angle / math.tau)


def _numbers(name: str, value: Any) -> Any:
    return checks.real_array(name, value, None) if first_traced(value) is None else all_traced([value])[0]


def _components(positions: Any) -> list[Any]:
    array = _numbers("positions", positions)
    if _shape(array)[-1:] != (3,):
        got = repr(array) if isinstance(array, TracedArray) else array.shape
        raise ValueError(f"positions must have shape (..., 3); got {got}")
    return [array[..., axis] for axis in range(3)]


def _shape(value: Any) -> tuple[int, ...]:
    return value.stand_in_shape if isinstance(value, TracedArray) else np.shape(value)


def _require_broadcast(**values: Any) -> None:
    if first_traced(tuple(values.values())) is None:  # traced arrays have their own refusals
        checks.common_shape(**{name: np.shape(value) for name, value in values.items()})


def _in_one_type(*values: Any) -> list[Any]:
    """Make plain values arrays. One number does not widen float32 arrays."""
    if first_traced(values) is not None:
        return list(values)
    dtype = np.result_type(*[value for value in values if np.ndim(value)] or values)
    return [np.asarray(value, dtype) for value in values]
