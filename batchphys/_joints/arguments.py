"""Check the parameters of joints, and say which columns of the table they fill."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._formulas.joints.records import PARAMETERS, Drive
from .._support import checks

BREAKING = ("break_force", "break_torque")
OF_LENGTH = ("length", "max_speed")
OF_MOTOR = ("limits", "target_speed", "target_position", "max_effort", "max_speed")
ITEMS = {"first_offsets": (3,), "second_offsets": (3,), "axis": (3,), "limits": (2,)}  # the rest are numbers
_MAY_BE_LEFT_OUT = ("length", "target_speed", "target_position", "first_offsets", "second_offsets")
_DRIVES = {"target_speed": Drive.SPEED, "target_position": Drive.POSITION}


def checked(
    kind: str, given: Mapping[str, Any], count: int | None = None, dtype: DTypeLike = np.float64
) -> dict[str, np.ndarray]:
    """Return copies of those that are given: each one item, or one for each of `count` joints."""
    given = {name: x for name, x in given.items() if x is not None or name not in _MAY_BE_LEFT_OUT}
    if _DRIVES.keys() <= given.keys():
        raise ValueError(
            "target_speed and target_position cannot both be given; max_speed limits the speed on the way"
        )
    return {name: _checked(kind, name, value, count, dtype).copy() for name, value in given.items()}


def _checked(kind: str, name: str, value: Any, count: int | None, dtype: DTypeLike) -> np.ndarray:
    item = ITEMS.get(name, ())
    array = checks.real_array(name, value, np.float64 if name == "axis" else dtype)
    if name.endswith("offsets") and array.ndim == 0 and array == 0:
        array = np.zeros(item, dtype)
    checks.require_one_or_many(name, array, item, count, "joint")
    if name == "limits":
        lower, upper = array[..., 0], array[..., 1]
        ordered = (lower <= upper) & (lower < math.inf) & (upper > -math.inf)
        checks.require_all(name, ordered, array, "the least and then the greatest", 1)
    elif name in BREAKING or name == "max_speed":
        checks.require_all(name, array > 0, array, "positive")
    elif name == "max_effort":
        checks.require_all(name, array >= 0, array, "zero or positive")
    else:
        checks.require_finite(name, array, len(item))
    if name == "axis":
        checks.require_all(name, array.any(axis=-1), array, "non-zero", 1)
    elif name == "length" and kind == "rod":
        checks.require_all(name, array > 0, array, "positive (a BallJoint keeps two anchors together)")
    elif name == "length":
        checks.require_all(name, array >= 0, array, "zero or positive")
    return array


def columns_of(kind: str, values: Mapping[str, np.ndarray]) -> dict[int, Any]:
    """Return what some of the settable parameters put in each column."""
    place = PARAMETERS.columns
    found: dict[int, Any] = {}
    for name, value in values.items():
        if name == "length":
            found |= dict.fromkeys((place.lower, place.upper) if kind == "rod" else (place.upper,), value)
        elif name == "limits":
            found |= {place.lower: value[..., 0], place.upper: value[..., 1]}
        elif name in _DRIVES:
            found |= {place.drive: _DRIVES[name], place.target: value}
        else:
            found[getattr(place, name)] = value
    return found
