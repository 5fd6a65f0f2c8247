"""Atmospheres, as functions of height. They take plain arrays, and work inside marked functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays.array import all_traced as _all_traced
from ._arrays.array import first_traced as _first_traced
from ._arrays.products import on_components as _on_components
from ._formulas import standard_atmosphere as _standard
from ._support import checks as _checks

__all__ = ["Air", "us1976"]


@dataclass(frozen=True, eq=False)
class Air:
    """The air at some heights. Each array has their shape.

    Attributes
    ----------
    density : ndarray
        In kg/m^3.
    temperature : ndarray
        In kelvin.
    pressure : ndarray
        In pascals.
    speed_of_sound : ndarray
        In m/s.
    """

    density: np.ndarray
    temperature: np.ndarray
    pressure: np.ndarray
    speed_of_sound: np.ndarray


def us1976(heights: ArrayLike) -> Air:
    """Return the air of the U.S. Standard Atmosphere, 1976.

    It follows the standard's formulas from -5 km to 86 km, and its table, to 0.1%, on to 1,000 km. Below that
    range the air is that at -5 km. Above it, the air goes on thinning by a factor of e in every 240 km.

    Parameters
    ----------
    heights : array_like, any shape
        Geometric heights above sea level, in metres. float32 stays float32, and NaN gives NaN.

    Returns
    -------
    Air

    Examples
    --------
    >>> bp.atmosphere.us1976([0, 10_000]).density.round(4)
    array([1.225 , 0.4135])
    """
    if _first_traced(heights) is not None:
        return _traced_us1976(*_all_traced([heights]))
    array = _checks.real_array("heights", heights, None)
    with np.errstate(all="ignore"):  # each branch is worked out for the other's heights too
        values = _standard.us1976(array, lambda numbers: numbers.astype(array.dtype))
    return Air(*(np.full(array.shape, value, array.dtype)[()] for value in values))


def _traced_us1976(heights: Any) -> Air:
    def formula(height: tuple[Any, ...]) -> tuple[Any, ...]:
        return _standard.us1976(height[0], lambda numbers: heights.scribe.table(numbers, heights.precision))

    return Air(*np.moveaxis(_on_components(formula, [heights], [0], (4,)), -1, 0))
