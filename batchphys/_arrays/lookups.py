"""The traced forms of interpolation, and of indexing a captured table."""

import functools
import itertools
from typing import Any

import numpy as np

from .._trace import operations as op
from .._trace.ops import apply
from .array import TracedArray, all_traced, broadcast, filled, first_traced, form_of, plain
from .refusals import UntraceableError, unknown


def _on_tables(operation: op.Operation, x: Any, *tables: np.ndarray) -> TracedArray:
    result = broadcast([x])
    result.kind = "f"
    stretches = [x.scribe.table(table, x.precision) for table in tables]
    return filled(result, lambda item: apply(operation, item, *stretches), x.numbers(x.precision))


def _captured(name: str, values: Any, *, rising: bool = False) -> np.ndarray:
    if first_traced(values) is not None:
        raise UntraceableError(f"{name} must be a captured table, the same for all bodies and steps")
    table = plain(values).astype(float)
    if (
        table.ndim != 1
        or not len(table)
        or not np.isfinite(table).all()
        or (rising and (np.diff(table) < 0).any())
    ):
        raise ValueError(f"{name} must be a flat, finite{', rising' * rising} table; got {values!r}")
    return table


@form_of(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    knots, values = _captured("xp", xp, rising=period is None), _captured("fp", fp)
    if len(knots) != len(values):
        raise ValueError(f"xp and fp must have the same length; got {len(knots)} and {len(values)}")
    (x,) = all_traced([x])
    if period is not None:
        period = abs(period)
        order = np.argsort(knots % period)
        knots, values = (knots % period)[order], np.pad(values[order], 1, "wrap")
        return _interp(x % period, [knots[-1] - period, *knots, knots[0] + period], values)
    result: Any = _on_tables(
        op.INTERP, x, *(np.resize(table, max(len(table), 2)) for table in (knots, values))
    )
    result = result if left is None else np.where(x < knots[0], left, result)
    return result if right is None else np.where(x > knots[-1], right, result)


@form_of(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, (v,) = _captured("a", a, rising=True), all_traced([v])
    if side == "right":
        return _on_tables(op.SEARCH, v, table).astype(int)
    above = _on_tables(op.SEARCH, -v.astype(float), -table[::-1])
    return np.where(np.isnan(v), len(table), len(table) - above).astype(int)


def _flat_index(shape: tuple[int, ...], key: Any) -> tuple[Any, int]:
    """Return the place in the flattened leading axes, which is NaN if out of range; and how many axes."""
    entries = list(key) if isinstance(key, tuple) else [key]
    while entries[-1] is Ellipsis or (isinstance(entries[-1], slice) and entries[-1] == slice(None)):
        entries.pop()
    if any(entry is None or entry is Ellipsis or isinstance(entry, slice) for entry in entries):
        raise UntraceableError("traced indices must come first in a key. Take the slice on its own")
    if len(entries) > len(shape):
        raise IndexError(f"too many indices for a table of shape {shape}")
    flat: Any = 0
    for index, length in zip(all_traced(entries), shape, strict=False):
        if index.kind != "i":
            raise IndexError("a table's indices must be whole numbers; use .astype(int)")
        inside = (index >= -length) & (index < length)
        flat = flat * length + np.where(inside, np.where(index < 0, index + length, index), np.nan)
    return flat, len(entries)


def look_up(table: np.ndarray, key: Any) -> Any:
    """Return `table[key]` for traced indices. A kernel cannot raise, so an index out of range gives NaN."""
    flat, axes = _flat_index(table.shape, key)
    columns = table.reshape(-1, *table.shape[axes:])
    parts = [_on_tables(op.TAKE, flat, column) for column in columns.reshape(len(columns), -1).T]
    stacked = np.where(np.isnan(flat)[..., None], np.nan, np.stack(parts, -1))
    result = stacked.reshape(flat.stand_in_shape + table.shape[axes:])
    return result if table.dtype.kind == "f" else result.astype(bool if table.dtype == bool else int)


def choose_items(table: TracedArray, key: Any) -> Any:
    """The same for a small table that is itself traced."""
    flat, axes = _flat_index(table.items.shape, key)
    rows = table.reshape(-1, *table.items.shape[axes:])
    flat = flat[(..., *[None] * (rows.ndim - 1))]
    return np.select([flat == index for index in range(len(rows))], list(rows), np.nan).astype(table.dtype)


def interpolate_grid(grid: Any, points: Any, method: str | None = None) -> Any:
    """Do what a SciPy `RegularGridInterpolator` does. Where that would raise, the result is NaN."""
    if (method or grid.method) != "linear":
        raise unknown(f"a RegularGridInterpolator with method={method or grid.method!r}")
    axes, values = grid.grid, plain(grid.values).astype(float)
    if not isinstance(points, tuple):
        (points,) = all_traced([points])
        points = np.moveaxis(points.reshape(-1, len(axes)) if points.ndim == 1 else points, -1, 0)
    coordinates = all_traced(list(points))
    if len(coordinates) != len(axes):
        raise ValueError(f"the points must have {len(axes)} coordinates; got {len(coordinates)}")
    trailing = (..., *[None] * (values.ndim - len(axes)))
    corners, outside = [], []
    for x, knots in zip(coordinates, axes, strict=True):
        cell = np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
        share = (x - _on_tables(op.TAKE, cell, knots)) / _on_tables(op.TAKE, cell, np.diff(knots))
        corners.append([(cell, 1 - share), (cell + 1, share)])
        outside.append((x < knots[0]) | (x > knots[-1]))
    result = 0
    for corner in itertools.product(*corners):
        cells, shares = zip(*corner, strict=True)
        result = result + look_up(values, cells) * functools.reduce(np.multiply, shares)[trailing]
    fill = np.nan if grid.bounds_error else grid.fill_value
    return (
        result if fill is None else np.where(functools.reduce(np.logical_or, outside)[trailing], fill, result)
    )
