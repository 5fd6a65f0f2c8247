"""Turn what users pass into clean values, or say exactly what is wrong with it."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._formulas.algebra import Vector
from .._formulas.rotation import is_ordinary


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """Return `value` if it is an integer of at least `least`."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}; got {value}")
    return int(value)


def number(name: str, value: Any, *, least: float = -math.inf, most: float = math.inf) -> float:
    """Return `value` if it is one finite number in the closed range."""
    if type(value) is not float:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be one number; got {value!r}")
        try:
            value = float(value)
        except OverflowError:
            value = -math.inf if value < 0 else math.inf
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value}")
    if not least <= value <= most:
        expected = f"at least {least:g}" if most == math.inf else f"in [{least:g}, {most:g}]"
        raise ValueError(f"{name} must be {expected}; got {value}")
    return value


def positive_number(name: str, value: Any) -> float:
    """Return `value` if it is one finite number above zero."""
    result = number(name, value)
    if result <= 0:
        raise ValueError(f"{name} must be positive; got {result}")
    return result


def label(name: str, value: Any, taken: Collection[str]) -> str:
    """Return `value` if it is a string that is not yet taken."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string; got {value!r}")
    if not value or value in taken:
        raise ValueError(f"{name} must be new and not empty; got {value!r}, and {list(taken)} are in use")
    return value


def float_dtype(value: DTypeLike) -> np.dtype:
    """Return `value` as float32 or float64."""
    for option in (np.dtype(np.float64), np.dtype(np.float32)):
        try:
            if value is not None and option == value:
                return option
        except TypeError:
            break
    raise ValueError(f"dtype must be 'float64' or 'float32'; got {value!r}")


def require_all(name: str, good: Any, values: np.ndarray, expected: str, item_axes: int = 0) -> None:
    """Raise for the first row of `values` that is not `good`. One row is the last `item_axes` axes."""
    if np.count_nonzero(good) == good.size:
        return
    index = tuple(int(i) for i in np.unravel_index(np.argmin(good), good.shape)[: values.ndim - item_axes])
    place = "got" if not index else f"row {index[0] if len(index) == 1 else index} is"
    raise ValueError(f"{name} must be {expected}; {place} {values[index].tolist()}")


def require_finite(name: str, array: np.ndarray, item_axes: int = 0) -> np.ndarray:
    """Return `array` if it holds no NaN or infinity."""
    good = np.isfinite(array)
    if np.count_nonzero(good) != good.size:
        require_all(name, good, array, f"finite in {array.dtype}", item_axes)
    return array


def real_array(name: str, value: Any, dtype: DTypeLike | None = np.float64) -> np.ndarray:
    """Convert to floats, with no copy if possible. With no `dtype`, all but float32 becomes float64."""
    if type(value) is np.ndarray and dtype is not None and value.dtype == dtype:
        return value
    if dtype is np.float64 and (type(value) is float or (type(value) is int and abs(value) < 2**63)):
        return np.array(value, dtype)
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = ValueError if isinstance(value, list | tuple) else TypeError
        raise kind(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub" or value is None:
        raise TypeError(f"{name} must hold real numbers; got {type(value).__name__} of dtype {array.dtype}")
    if dtype is None:
        dtype = np.float32 if array.dtype == np.float32 else np.float64
    with np.errstate(over="ignore"):  # what overflows is reported as not finite
        return array.astype(dtype, copy=False)


def stacked(name: str, value: Any, item: tuple[int, ...], dtype: DTypeLike | None = None) -> np.ndarray:
    """Return finite floats of shape (..., *item)."""
    return require_finite(name, shaped(name, value, item, dtype), len(item))


def shaped(name: str, value: Any, item: tuple[int, ...], dtype: DTypeLike | None = None) -> np.ndarray:
    """Return floats of shape (..., *item)."""
    array = real_array(name, value, dtype)
    if array.shape[array.ndim - len(item) :] != item:
        raise ValueError(f"{name} must have shape {_shape_text(('...', *item))}; got {array.shape}")
    return array


def vector(name: str, value: Any) -> np.ndarray:
    """Return a copy of one finite 3-vector."""
    array = real_array(name, value)
    if array.shape != (3,):
        raise ValueError(f"{name} must have shape (3,); got {array.shape}")
    return require_finite(name, array, 1).copy()


def require_one_or_many(
    name: str, array: np.ndarray, item: tuple[int, ...], count: int | None, each: str = "body"
) -> np.ndarray:
    """Return `array` if it is one item or `count` of them. Any number will do if `count` is None."""
    shape = array.shape
    if shape == item or (shape[1:] == item and shape and (count is None or shape[0] in (count, 1))):
        return array
    if shape == (0,) and not count:
        return array.reshape(0, *item)
    many = _shape_text(("N" if count is None else count, *item))
    raise ValueError(f"{name} must have shape {item}, or {many} for one per {each}; got {shape}")


def per_body(
    name: str, value: Any, item: tuple[int, ...], count: int | None, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Return finite floats: one item, or one per body. A bare 0 stands for a zero item."""
    array = real_array(name, value, dtype)
    if item and array.ndim == 0 and array == 0:
        return np.zeros(item, dtype)
    return require_finite(name, require_one_or_many(name, array, item, count), len(item))


def per_body_in_range(
    name: str, value: Any, count: int | None, dtype: DTypeLike = np.float64, *, most: float = math.inf
) -> np.ndarray:
    """Return one number or one per body, each from 0 to `most`."""
    array = per_body(name, value, (), count, dtype)
    expected = "zero or positive" if most == math.inf else f"in [0, {most:g}]"
    require_all(name, (array >= 0) & (array <= most), array, expected)
    return array


def unit_quaternions(
    name: str, value: Any, dtype: DTypeLike | None = None, *, scalar_first: bool = False
) -> np.ndarray:
    """Return new, normalised (..., 4) quaternions, scalar last, from an array or a SciPy `Rotation`."""
    array = scalar_last(name, value, dtype, scalar_first)
    squares = _squared_lengths(array)
    ordinary = is_ordinary(squares)
    if np.count_nonzero(ordinary) != ordinary.size:
        largest = np.abs(require_finite(name, array, 1)).max(axis=-1)
        require_all(name, largest > 0, array, "non-zero", 1)
        array = array / np.where(ordinary, 1, largest)[..., None]  # their squares may under- or overflow
        squares = _squared_lengths(array)
    return array / np.sqrt(squares)[..., None]


def scalar_last(name: str, value: Any, dtype: DTypeLike | None, scalar_first: bool) -> np.ndarray:
    """Return floats of shape (..., 4) in the order (x, y, z, w), whatever their values."""
    if hasattr(value, "as_quat"):
        value, scalar_first = value.as_quat(), False
    array = real_array(name, value, dtype)
    array = shaped(name, array.reshape(0, 4) if array.shape == (0,) else array, (4,), array.dtype)
    return np.roll(array, -1, axis=-1) if scalar_first else array


def _squared_lengths(array: np.ndarray) -> Any:
    # Summed in a fixed order: that of sum() and einsum() depends on the layout and the processor.
    with np.errstate(over="ignore"):
        return sum(part * part for part in Vector.of_columns(array))


def common_shape(**leading: tuple[int, ...]) -> tuple[int, ...]:
    """Broadcast the leading axes of named arguments."""
    try:
        return np.broadcast_shapes(*leading.values())
    except ValueError:
        shapes = ", ".join(f"{name} {shape}" for name, shape in leading.items())
        raise ValueError(f"the leading axes must broadcast together; got {shapes}") from None


def _shape_text(shape: tuple[Any, ...]) -> str:
    return str(shape).replace("'", "")
