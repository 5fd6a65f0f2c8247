"""Compiled short cuts for the edits that a control loop makes in every step.

In NumPy, resetting a few bodies is a hundred small calls, which together take longer than a step of
thousands. These only ever accept input. Whatever they decline takes the general path, which words the errors.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from .._formulas.body import gyroscopic_ratio
from .._formulas.rotation import is_ordinary
from .fingerprints import COMPILER_AND_FORMULAS
from .native import compile_function

register_jitable(is_ordinary)
register_jitable(gyroscopic_ratio)


def _all_finite(values: Any) -> bool:
    flat, finite = values.reshape(-1), 0
    for index in range(len(flat)):  # counting, by index, is the form that vectorises
        finite += abs(flat[index]) < np.inf
    return finite == len(flat)


def _within(values: Any, least: float, most: float) -> bool:
    inside = 0
    for value in values.ravel():
        inside += least <= value <= most
    return inside == values.size


def _normalise(quaternions: Any) -> bool:
    for quaternion in quaternions:
        squared = 0.0
        for part in quaternion:
            squared += part * part
        if not is_ordinary(squared):
            return False
        for part in range(4):
            quaternion[part] /= np.sqrt(squared)
    return True


def _scatter(target: Any, rows: Any, values: Any) -> None:
    last_row, last_part = values.shape[0] - 1, values.shape[1] - 1
    for part in range(len(target)):
        for i in range(len(rows)):
            target[part, rows[i]] = values[min(i, last_row), min(part, last_part)]


def _renew_ratios(ratios: Any, rows: Any, moments: Any) -> None:
    for row in rows:
        for axis in range(3):
            own, second, third = (
                moments[axis, row],
                moments[(axis + 1) % 3, row],
                moments[(axis + 2) % 3, row],
            )
            ratios[axis, row] = gyroscopic_ratio(own, second, third)


class Edits(NamedTuple):
    """The short cuts for one dtype. `values` have two axes, and are C-contiguous."""

    all_finite: Any  # (values in that dtype)
    within: Any  # (values, least, most)
    normalise: Any  # (values), in place; says whether it could
    scatter: Any  # (a field's array, rows, values), of which an axis of length 1 is repeated
    renew_ratios: Any  # (the array of gyroscopic ratios, rows, that of the inertias)


def edits(dtype: np.dtype) -> Edits:
    """Compile them."""
    field, values = f"{dtype}[:, ::1]", "float64[:, ::1]"
    compiled = functools.partial(compile_function, made_from=COMPILER_AND_FORMULAS)
    return Edits(
        compiled(f"boolean(Array({dtype}, 2, 'C', readonly=True))", _all_finite),
        compiled(f"boolean({values}, float64, float64)", _within),
        compiled(f"boolean({values})", _normalise),
        compiled(f"void({field}, intp[::1], {values})", _scatter),
        compiled(f"void({field}, intp[::1], {field})", _renew_ratios),
    )
