"""The traced forms of sums, extremes and norms over trailing axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._formulas.algebra import Vector
from .array import FORMS, TracedArray, form_of
from .products import on_components
from .refusals import mixes_rows, unknown


def _gathered(a: TracedArray, axis: Any, what: str) -> tuple[TracedArray, tuple[int, ...]]:
    """Return the array with the axes to reduce made into one, at the end; and those axes."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    if a.axis in axes:
        raise mixes_rows(
            f"{what} over {'all axes' if axis is None else 'the bodies'} (does it need axis=-1?)"
        )
    kept = [i for i in range(a.ndim) if i not in axes]
    items = a.items.transpose([*kept, *axes])
    items = items.reshape(*items.shape[: len(kept)], -1)
    return a.with_items(items, None if a.axis is None else kept.index(a.axis)), axes


def _reduce(
    name: str,
    fold: Callable[..., Any],
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    gathered, axes = _gathered(a if dtype is None else a.astype(dtype), axis, name)
    result = fold(gathered).copy()
    result = np.expand_dims(result, axes) if keepdims else result
    return result if dtype is None else result.astype(dtype)


def _folding(ufunc: np.ufunc) -> Callable[[TracedArray], Any]:
    def fold(a: Any) -> Any:
        if ufunc in (np.logical_and, np.logical_or):
            a = a.astype(bool)
        elif a.kind == "b" and ufunc in (np.add, np.multiply):
            a = a.astype(int)
        return functools.reduce(ufunc, np.moveaxis(a, -1, 0))

    return fold


for _ufunc, _functions in (
    (np.add, [np.sum]),
    (np.multiply, [np.prod]),
    (np.minimum, [np.min, np.amin]),
    (np.maximum, [np.max, np.amax]),
    (np.logical_and, [np.all]),
    (np.logical_or, [np.any]),
):
    _form = functools.partial(_reduce, f"np.{_functions[0].__name__}", _folding(_ufunc))
    FORMS.update(dict.fromkeys(_functions, _form))
    FORMS[_ufunc.reduce] = lambda a, axis=0, _form=_form, **options: _form(a, axis, **options)
FORMS[np.mean] = functools.partial(_reduce, "np.mean", lambda a: a.sum(-1) / a.items.shape[-1])
FORMS[np.count_nonzero] = lambda a, axis=None, *, keepdims=False: a.astype(bool).sum(axis, keepdims=keepdims)


def _place_of_extreme(extreme: Callable[..., Any], a: Any) -> Any:
    found = (a == extreme(a, -1, keepdims=True)) | np.isnan(a)
    return np.select(list(np.moveaxis(found, -1, 0)), list(range(a.items.shape[-1])))


for _function, _extreme in ((np.argmin, np.min), (np.argmax, np.max)):
    _fold = functools.partial(_place_of_extreme, _extreme)
    FORMS[_function] = functools.partial(_reduce, f"np.{_function.__name__}", _fold)


@form_of(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    folds = {
        2: lambda a: on_components(lambda vector: Vector(vector).length(), [a], [1], ()),
        1: lambda a: abs(a).sum(-1),
        math.inf: lambda a: abs(a).max(-1),
    }
    of_vectors = np.size(range(x.ndim) if axis is None else axis) == 1
    if ord is not None and not (ord in folds if of_vectors else ord == "fro"):
        raise unknown(f"np.linalg.norm with ord={ord!r}")
    return _reduce("np.linalg.norm", folds.get(ord, folds[2]), x.astype(float), axis, keepdims=keepdims)


@form_of(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@form_of(np.cumsum)
def _cumsum(a: Any, axis: Any = None) -> Any:
    gathered, (axis,) = _gathered(a.ravel() if axis is None else a, axis or 0, "np.cumsum")
    return np.stack([gathered[..., : stop + 1].sum(-1) for stop in range(gathered.items.shape[-1])], axis)
