"""Compiled short cuts for the edits that a control loop makes in every step.

In NumPy, resetting a few bodies is thirty small calls, which together take longer than a step of thousands.
These only ever accept input. Whatever they decline takes the general path, which also words the errors.
"""

import functools
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .._formulas.rotation import is_ordinary
from .native import compile_cached

register_jitable(is_ordinary)
_GIVEN = "Array(float64, 2, 'A', readonly=True)"


def _all_finite(values: Any) -> bool:
    flat, finite = values.reshape(-1), 0
    for index in range(len(flat)):  # counting, by index, is the form that vectorises
        finite += abs(flat[index]) < np.inf
    return finite == len(flat)


def _set_motion(rows: Any, limit: float, x: Any, q: Any, v: Any, w: Any, targets: Any) -> bool:
    copies = (x.copy(), q.copy(), v.copy(), w.copy())  # an argument may be a view of another's target
    for values in copies:
        for value in values.ravel():
            if not abs(value) <= limit:
                return False
    for quaternion in copies[1]:
        squared = 0.0
        for part in quaternion:
            squared += part * part
        if not is_ordinary(squared):
            return False
        for part in range(4):
            quaternion[part] /= np.sqrt(squared)
    for field in range(4):
        values, target = copies[field], targets[field]
        for i in range(len(rows) if len(values) else 0):
            for part in range(values.shape[1]):
                target[part, rows[i]] = values[min(i, len(values) - 1), part]
    return True


@functools.cache
def all_finite(dtype: np.dtype) -> Any:
    """Return `check(values)`, for a C-contiguous array with two axes."""
    return compile_cached(njit, f"boolean(Array({dtype}, 2, 'C', readonly=True))", _all_finite)


@functools.cache
def set_motion(dtype: np.dtype) -> Any:
    """Return `write(rows, limit, *given, targets)`, which says whether it wrote.

    For each of the four state fields, `given` has no rows, one, or one for each of `rows`.
    """
    signature = f"boolean(intp[:], float64, {', '.join([_GIVEN] * 4)}, UniTuple({dtype}[:, ::1], 4))"
    return compile_cached(njit, signature, _set_motion)
