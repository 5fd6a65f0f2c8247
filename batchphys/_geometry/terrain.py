"""Ground that is a grid of heights."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.array import TracedArray, all_traced, first_traced
from .._arrays.products import on_components
from .._formulas.ground import Slope, slope_at
from .._support import checks
from .._trace.operations import TAKE, WIDE
from .._trace.ops import Real, apply, converted, sqrt
from . import grid_checks
from .piece import Piece

_BLOCK = 2**14  # points; the temporary arrays then stay in the cache
_ROUNDINGS = 8  # of float64, between a node's coordinate as a user works it out and its place in cells
_MOST_SLACK = 1e-3  # cells; however coarse the points' type is, the ground reaches no further past its edge

_Reading = Callable[[Slope, tuple[Real, Real]], tuple[Real, ...]]  # of a triangle, given the spacing


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Terrain(Piece):
    """A static sheet of ground, from `World.add_terrain`. Its arrays are read-only.

    Each cell is two flat triangles, which share the diagonal from node (i, j) to node (i + 1, j + 1). A
    triangle with a NaN at a corner is a hole. One that you make yourself is in no world, and stops nothing:
    it serves to read heights, as for an event under `Adaptive`. The arguments become its attributes.

    Parameters
    ----------
    heights : array_like, shape (I, J)
        In metres above `origin`. Node (i, j) is ``i * spacing[0]`` along x from there, and
        ``j * spacing[1]`` along y. It is copied, to float64, and what is masked becomes NaN.
    spacing : float or array_like, shape (2,)
        Between nodes along x and along y, in metres. It is kept as a tuple of both.
    origin : array_like, shape (3,)
        In metres, world axes.
    friction, restitution : float or array_like, shape (I, J) or (I - 1, J - 1)
        One value, or one for each node or cell. A node's holds wherever that node is the nearest. A map may
        have NaN in holes, which is replaced by a neighbour's value, or else by 0.
    rolling_friction, spinning_friction : float
        In metres.

    Examples
    --------
    >>> ramp = bp.Terrain([[0, 0], [3, 3]], spacing=4)
    >>> print(ramp.height([(2, 1), (5, 1)]), ramp.normal((2, 1)))
    [1.5 nan] [-0.6  0.   0.8]
    """

    heights: np.ndarray
    spacing: tuple[float, float]
    origin: tuple[float, float, float]
    friction: float | np.ndarray
    restitution: float | np.ndarray
    rolling_friction: float
    spinning_friction: float

    def __init__(
        self,
        heights: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike = (0, 0, 0),
        friction: ArrayLike = 0.5,
        restitution: ArrayLike = 0.0,
        *,
        rolling_friction: float = 0.0,
        spinning_friction: float = 0.0,
    ) -> None:
        maps = {
            name: value if np.isscalar(value) else grid_checks.own_grid(name, value)
            for name, value in (("friction", friction), ("restitution", restitution))
        }
        self._adopt(
            grid_checks.own_grid("heights", heights),
            spacing,
            origin,
            rolling_friction=rolling_friction,
            spinning_friction=spinning_friction,
            **maps,
        )

    @classmethod
    def _of_own_arrays(cls, **attributes: Any) -> Self:
        """Make one without a copy, of C-contiguous float64 arrays that nothing else holds."""
        terrain = cls.__new__(cls)
        terrain._adopt(**attributes)
        return terrain

    def _adopt(
        self,
        heights: np.ndarray,
        spacing: Any,
        origin: Any,
        friction: Any,
        restitution: Any,
        rolling_friction: float,
        spinning_friction: float,
    ) -> None:
        lowest, highest = grid_checks.height_range(heights)
        steps, corner = grid_checks.checked_spacing(spacing), checks.vector("origin", origin)
        sides = [(nodes - 1) * step for nodes, step in zip(heights.shape, steps, strict=True)]
        if max(*sides, *np.abs(corner)) > grid_checks.FARTHEST:
            raise ValueError(
                f"origin and spacing must keep the grid within {grid_checks.FARTHEST:g} m; got "
                f"{corner.tolist()} and {list(steps)}"
            )
        self.__setstate__(
            {
                "heights": heights,
                "spacing": steps,
                "origin": tuple(corner.tolist()),
                "friction": grid_checks.checked_map("friction", friction, heights),
                "restitution": grid_checks.checked_map("restitution", restitution, heights, most=1),
                "rolling_friction": checks.number("rolling_friction", rolling_friction, least=0),
                "spinning_friction": checks.number("spinning_friction", spinning_friction, least=0),
                "_bounds": corner + np.array([(0, 0, lowest), (*sides, highest)]),
            }
        )

    def __repr__(self) -> str:
        return f"<Terrain: {self.heights.shape[0]:,} x {self.heights.shape[1]:,} nodes; {self._extent()} m>"

    def height(self, points: ArrayLike) -> np.ndarray:
        """Return the z of the ground under or over some points. It works inside marked functions too.

        Parameters
        ----------
        points : array_like, shape (..., 2) or (..., 3)
            In metres, world axes. Their z is ignored. float32 stays float32.

        Returns
        -------
        ndarray, shape (...)
            In metres, world axes. It is NaN outside the grid and in holes, but not on their rims.
        """
        return self._read(points, _height, ())

    def normal(self, points: ArrayLike) -> np.ndarray:
        """Return the upward normals of the triangles that `height` reads, or NaN where there are none.

        Parameters
        ----------
        points : array_like, shape (..., 2) or (..., 3)
            As for `height`. On an edge, the result is that of one of the triangles that meet there.

        Returns
        -------
        ndarray, shape (..., 3)
            Unit vectors in world axes.
        """
        return self._read(points, _normal, (3,))

    def _read(self, points: Any, reading: _Reading, item: tuple[int, ...]) -> Any:
        if first_traced(points) is not None:
            return self._read_traced(all_traced([points])[0], reading, item)
        array = checks.real_array("points", points, None)
        _require_points(array.shape, array.shape)
        flat = array.reshape(-1, array.shape[-1])
        results = np.empty((len(flat), *(item or (1,))), array.dtype)
        formula = functools.partial(_read_at, reading, self._numbers(array.dtype), self.heights.ravel())
        with np.errstate(all="ignore"):
            for first in range(0, len(flat), _BLOCK):
                results[first : first + _BLOCK] = np.stack(formula(flat[first : first + _BLOCK].T), -1)
        return results.reshape(array.shape[:-1] + item)[()]

    def _read_traced(self, points: TracedArray, reading: _Reading, item: tuple[int, ...]) -> Any:
        _require_points(points.stand_in_shape, points)
        scribe = points.scribe
        numbers = [scribe.number(x, WIDE) for x in scribe.capture(self._numbers(points.precision))]
        formula = functools.partial(_read_at, reading, numbers, scribe.shared_table(self.heights))
        return on_components(formula, [points], [1], item)

    def _numbers(self, dtype: np.dtype) -> np.ndarray:
        """Return what `_read_at` needs for points of this type, which may miss an edge by their rounding."""
        rounding = float(np.finfo(dtype).eps) + _ROUNDINGS * float(np.finfo(WIDE).eps)
        slack = min(rounding * (np.abs(self._bounds[:, :2]) / self.spacing).max(), _MOST_SLACK)
        return np.array([*self.origin, *self.spacing, *np.subtract(self.heights.shape, 1), slack])


def _require_points(shape: tuple[int, ...], got: Any) -> None:
    if shape[-1:] not in ((2,), (3,)):
        raise ValueError(f"points must have shape (..., 2) or (..., 3); got {got!r}")


def _read_at(reading: _Reading, numbers: Any, heights: Any, point: Any) -> tuple[Real, ...]:
    """All is in float64, since float32 can neither count the nodes of a large grid nor hold its origin."""
    x, y, z, step_x, step_y, cells_x, cells_y, slack = numbers
    place = (converted(point[0], WIDE) - x) / step_x, (converted(point[1], WIDE) - y) / step_y
    slope = slope_at(place, (cells_x, cells_y), slack, lambda node: apply(TAKE, node, heights))
    return reading(slope._replace(height=slope.height + z), (step_x, step_y))


def _height(slope: Slope, _: tuple[Real, Real]) -> tuple[Real, ...]:
    return (slope.height,)


def _normal(slope: Slope, spacing: tuple[Real, Real]) -> tuple[Real, ...]:
    x, y = (0.0 - rise / step for rise, step in zip(slope[1:], spacing, strict=True))
    z = 1.0 / sqrt(x * x + y * y + 1.0)
    return x * z, y * z, z
