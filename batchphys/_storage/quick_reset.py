"""The short cut for a masked `set` on the Numba back end. It gives the bits of the general path."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backends import compiled_edits
from .._formulas.transform import MOTION_FIELDS
from .._support import checks
from .arguments import USER_STATE
from .bodies import Bodies
from .fields import FIELDS

_OF_MASS = ("masses", "inertias")
_LIMITS = {np.dtype(kind): (float(np.finfo(kind).tiny), float(np.finfo(kind).max)) for kind in ("f4", "f8")}


def quick_write(bodies: Bodies, rows: np.ndarray, given: Mapping[str, Any]) -> Callable[[], None] | None:
    """Return the write of motion, the user's state, masses and moments, if all are plainly right."""
    arrays, edits, (tiny, largest) = bodies.arrays, compiled_edits(bodies.dtype), _LIMITS[bodies.dtype]
    accepted = {}
    for name, value in given.items():
        field = name if name in MOTION_FIELDS or name in _OF_MASS else USER_STATE + name
        if field not in arrays or value is None or hasattr(value, "as_quat"):
            return None
        array, item = checks.real_array(name, value), bodies.fields[field].shape
        one_number = not array.ndim and (name not in MOTION_FIELDS or value == 0)
        if not (one_number or array.shape == item or array.shape == (len(rows), *item)) or not array.size:
            return None
        # A copy, since an argument may be a view of an array that is about to be overwritten.
        array = accepted[field] = array.reshape(len(rows) if array.ndim > len(item) else 1, -1).copy()
        if not edits.within(array, tiny if name in _OF_MASS else -largest, largest):
            return None
        if name == "quaternions" and (one_number or not edits.normalise(array)):
            return None
    if "masses" in accepted and (
        "anchored" in arrays or ("inertia_from_shape" in arrays and "inertias" not in given)
    ):
        return None  # more follows from the mass than is written here

    def write() -> None:
        for field, array in accepted.items():
            edits.scatter(arrays[field], rows, array)
        if "inertias" in accepted:
            edits.renew_ratios(arrays["gyroscopic_ratios"], rows, arrays["inertias"])
            for field in arrays.keys() & {"principal_axes", "inertia_from_shape"}:
                bodies.write(field, rows, FIELDS[field].default)

    return write
