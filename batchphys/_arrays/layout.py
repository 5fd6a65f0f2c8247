"""The traced forms of indexing, and of the functions that only move or make items."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._trace.ops import where
from . import lookups
from .array import (
    FORMS,
    VIEWS,
    TracedArray,
    all_traced,
    broadcast,
    common_kind,
    common_selection,
    filled,
    first_traced,
    form_of,
    objects,
    traced,
)
from .refusals import USE_STATE, UntraceableError, mixes_rows, unknown

_EVERY = slice(None)


def _moved(what: str, move: Callable[..., Any], arrays: Sequence[TracedArray]) -> Any:
    """Run `move` on labels that say which item of which body each entry is, and see where they go."""
    count, labels, first = arrays[0].scribe.count, [], 0
    for array in arrays:
        rows = [count if i == array.axis else 1 for i in range(array.ndim)]
        row = np.arange(count).reshape(rows) if array.axis is not None else count  # past the last: shared
        numbers = np.arange(first, first + array.items.size).reshape(array.items.shape)
        labels.append(np.asarray(numbers * (count + 1) + row))
        first += array.items.size
    pool = np.concatenate([array.items.ravel() for array in arrays])
    kind, selection = common_kind(arrays), common_selection(arrays)

    def followed(moved: Any) -> TracedArray:
        numbers, rows = map(np.asarray, np.divmod(moved, count + 1))
        for axis in (axis for axis, length in enumerate(rows.shape) if length == count):
            along = np.moveaxis(rows, axis, -1)
            if ((along == np.arange(count)) | (along == count)).all() and not np.diff(
                numbers, axis=axis
            ).any():
                return TracedArray(arrays[0].scribe, pool[numbers.take([0], axis)], axis, kind, selection)
        if (rows != count).any():
            raise mixes_rows(what)
        return TracedArray(arrays[0].scribe, pool[numbers.ravel()].reshape(numbers.shape), None, kind)

    result = move(*labels)
    return type(result)(map(followed, result)) if isinstance(result, list | tuple) else followed(result)


def _of_one(function: Callable[..., Any], array: TracedArray, *arguments: Any, **options: Any) -> Any:
    result = _moved(
        f"np.{function.__name__}", lambda labels: function(labels, *arguments, **options), [array]
    )
    if function in _VIEWS:  # writing to the result must write to the array
        result.items = function(array.items, *arguments, **options)
    elif function in _RESHAPES:
        order: Any = next((x for x in (*arguments, options.get("order")) if isinstance(x, str)), "C")
        if order not in "CF":
            raise unknown(f"order={order!r}")
        result.items = array.items.reshape(result.items.shape, order=order)
    elif function in _SPLITS:
        for part, items in zip(result, function(array.items, *arguments, **options), strict=True):
            part.items = np.asarray(items)
    return result


def _of_many(
    function: Callable[..., Any], parts: Any, *arguments: Any, dtype: Any = None, **options: Any
) -> Any:
    arrays = all_traced(list(parts))
    try:
        joined = _moved(f"np.{function.__name__}", lambda *x: function(x, *arguments, **options), arrays)
    except ValueError:
        hint = f" {USE_STATE}" if any(array.axis is None and array.ndim for array in arrays) else ""
        raise ValueError(
            f"np.{function.__name__} cannot join {', '.join(map(repr, arrays))}.{hint}"
        ) from None
    return joined if dtype is None else joined.astype(dtype)


_VIEWS: Any = (
    np.transpose,
    np.swapaxes,
    np.moveaxis,
    np.matrix_transpose,
    np.expand_dims,
    np.flip,
    np.fliplr,
)
_RESHAPES: Any = (np.reshape, np.squeeze, np.ravel, np.atleast_1d, np.atleast_2d)
_SPLITS: Any = (np.split, np.array_split, np.hsplit, *([np.unstack] if hasattr(np, "unstack") else []))
_COPIES: Any = (np.roll, np.tile, np.repeat, np.take, np.diagonal, np.broadcast_to)
_JOINS = (np.stack, np.concatenate, np.column_stack, np.hstack, np.vstack, np.dstack)
FORMS.update({f: functools.partial(_of_one, f) for f in (*_VIEWS, *_RESHAPES, *_SPLITS, *_COPIES)})
VIEWS.update(_VIEWS, _RESHAPES)
FORMS.update({f: functools.partial(_of_many, f) for f in _JOINS})
FORMS.update({np.shape: lambda a: a.shape, np.ndim: lambda a: a.ndim})


@form_of(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate(all_traced([arr, values]), axis)


@form_of(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.moveaxis(a, axis, -1)
    for _ in range(n):
        a = a[..., 1:] != a[..., :-1] if a.kind == "b" else a[..., 1:] - a[..., :-1]
    return np.moveaxis(a, -1, axis)


@form_of(np.copy)
def _copy(a: TracedArray, order: str = "K", subok: bool = False) -> TracedArray:
    return a.with_items(a.items.copy(), a.axis)


@form_of(np.broadcast_arrays)
def _broadcast_arrays(*values: Any) -> tuple[TracedArray, ...]:
    arrays = all_traced(values)
    whole = broadcast(arrays)
    shape, axis, selection = whole.items.shape, whole.axis, whole.selection
    return tuple(
        TracedArray(x.scribe, np.broadcast_to(x.items, shape), axis, x.kind, selection) for x in arrays
    )


@form_of(np.full_like)
def _full_like(
    a: TracedArray, fill_value: Any, dtype: Any = None, order: str = "K", shape: Any = None
) -> Any:
    result = _made_like(0.0, a, dtype, order, shape)
    result[...] = fill_value
    return result


def _made_like(value: float, a: TracedArray, dtype: Any = None, order: str = "K", shape: Any = None) -> Any:
    model = a if shape is None else traced(a.scribe, np.zeros(shape))
    kind = a.kind if dtype is None else np.dtype(dtype).kind
    item = a.scribe.literal(bool(value) if kind == "b" else value)
    items = objects([item] * model.items.size, model.items.shape)
    return TracedArray(a.scribe, items, model.axis, kind, None if model.axis is None else a.selection)


for _maker, _value in ((np.zeros_like, 0.0), (np.empty_like, 0.0), (np.ones_like, 1.0)):
    FORMS[_maker] = functools.partial(_made_like, _value)


class _Index:
    """A key into a traced array, parted into its choice of bodies and its choice of items."""

    def __init__(self, array: TracedArray, key: Any) -> None:
        entries = list(key) if isinstance(key, tuple) else [key]
        entries = [np.asarray(x) if isinstance(x, TracedArray) and x.is_known else x for x in entries]
        self.mask = None
        place = None if array.axis is None else _entry_for_axis(entries, array.axis, array.ndim)
        others = [entry for position, entry in enumerate(entries) if position != place]
        if first_traced(others) is not None:
            raise UntraceableError(
                "a traced value can only index the bodies, as a mask, or a captured table. Use np.where"
            )
        self._for_labels, self.for_items = list(entries), list(entries)
        if place is not None and not (isinstance(entries[place], slice) and entries[place] == _EVERY):
            self.mask = _mask_of(array, entries[place])
            if any(np.ndim(entry) for entry in others):
                raise mixes_rows("pairing bodies with a list of indices")
            self._for_labels[place], self.for_items[place] = np.arange(array.scribe.count), np.zeros(1, int)
        if not any(entry is Ellipsis for entry in entries):
            self.for_items.append(...)  # so that one item still comes as an array
        self.chosen = _moved("this index", lambda labels: labels[tuple(self._for_labels)], [array])
        self.chosen.items = array.items[tuple(self.for_items)]
        if self.mask is not None:
            self.chosen.selection = self.mask if array.selection is None else array.selection & self.mask


def _entry_for_axis(entries: list[Any], axis: int, ndim: int) -> int | None:
    """Return which entry of a key indexes an axis, if any but an ellipsis does."""

    def width(entry: Any) -> int:
        if entry is None or entry is Ellipsis:
            return 0
        array = np.asarray(entry) if isinstance(entry, list) and first_traced(entry) is None else entry
        return array.ndim if getattr(array, "dtype", None) == np.dtype(bool) else 1

    reached = 0
    for position, entry in enumerate(entries):
        reached += ndim - sum(map(width, entries)) if entry is Ellipsis else width(entry)
        if reached > axis:
            return None if entry is Ellipsis else position
    return None


def _mask_of(array: TracedArray, entry: Any) -> Any:
    """Return the bodies that a handle or a traced mask stands for."""
    scribe = array.scribe
    if isinstance(entry, TracedArray) and entry.kind == "b":
        if (entry.ndim, entry.axis) != (1, 0):
            raise UntraceableError("a mask must have one value for each body. For any other, use np.where")
        common_selection([array, entry])
        return entry.truths()[0]
    mask = scribe.members(entry) if array.selection is None else None
    if mask is None:
        raise UntraceableError(
            "choosing bodies by their rows mixes rows, which change when bodies are removed or split off. "
            "Index with a handle from world.add or a mask made from `state`, or keep a flag with "
            "world.add_state"
        )
    return mask


@form_of("getitem")
def _getitem(array: TracedArray, key: Any) -> TracedArray:
    if array.axis is None and first_traced(key) is not None:
        return lookups.look_up(np.asarray(array), key) if array.is_known else lookups.choose_items(array, key)
    return _Index(array, key).chosen


@form_of("setitem")
def _setitem(array: TracedArray, key: Any, value: Any) -> None:
    source: Any = traced(array.scribe, value)
    if (
        isinstance(key, TracedArray)
        and not key.is_known
        and key.kind == "b"
        and key.ndim == array.ndim > 1
        and not source.ndim
    ):
        key, source = ..., np.where(key, source, array)
    index = _Index(array, key)
    target, source = index.chosen, source if source.kind == array.kind else source.astype(array.dtype)
    while source.ndim > target.ndim and source.stand_in_shape[0] == 1:
        source = source[0]
    result = broadcast([target, source])
    if (result.items.shape, result.axis) != (target.items.shape, target.axis):
        raise ValueError(f"cannot assign {source!r} to {target!r}")
    if index.mask is None:
        items = source.items
    else:
        pair = (x.truths() if array.kind == "b" else x.numbers(array.precision) for x in (source, target))
        items = filled(result, functools.partial(where, index.mask), *pair).items
    array.items[tuple(index.for_items)] = items
