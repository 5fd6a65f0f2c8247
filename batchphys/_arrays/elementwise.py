"""The traced forms of NumPy's elementwise functions."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._trace import operations as op
from .._trace.ops import apply, copysign, floor, maximum, minimum, sqrt, where
from .array import FORMS, TracedArray, all_traced, broadcast, common_kind, filled, form_of
from .refusals import mixes_rows, unknown

_LARGEST_UNROLLED_POWER = 8  # each multiplication adds half a unit in the last place
_remainder, _power, _log1p, _exp = (
    functools.partial(apply, op.ELEMENTARY[ufunc]) for ufunc in (np.remainder, np.power, np.log1p, np.exp)
)


def _floor_divide(a: Any, b: Any) -> Any:
    return where(b == 0, a / b, apply(op.RINT, (a - _remainder(a, b)) / b))


def _logaddexp(a: Any, b: Any) -> Any:
    return maximum(a, b) + where(a == b, math.log(2), _log1p(_exp(-abs(a - b))))


_ON_NUMBERS: dict[np.ufunc, Callable[..., Any]] = {
    **{ufunc: functools.partial(apply, operation) for ufunc, operation in op.ELEMENTARY.items()},
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.absolute: abs,
    np.fabs: abs,
    np.sqrt: sqrt,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1.0 / x,
    np.float_power: _power,
    np.minimum: minimum,
    np.maximum: maximum,
    np.fmin: lambda a, b: where((a < b) | (b != b), a, b),
    np.fmax: lambda a, b: where((a > b) | (b != b), a, b),
    np.floor: floor,
    np.ceil: lambda x: -floor(-x),
    np.rint: functools.partial(apply, op.RINT),
    np.trunc: functools.partial(apply, op.TRUNC),
    np.floor_divide: _floor_divide,
    np.fmod: lambda a, b: where(a < 0, -_remainder(-a, abs(b)), _remainder(a, abs(b))),
    np.copysign: copysign,
    np.sign: lambda x: where(x > 0, 1.0, where(x < 0, -1.0, floor(x))),  # a zero, or NaN
    np.heaviside: lambda x, at_zero: where(x > 0, 1.0, where(x < 0, 0.0, where(x == 0, at_zero, x))),
    np.logaddexp: _logaddexp,
    **dict.fromkeys((np.radians, np.deg2rad), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), lambda x: x * (180 / math.pi)),
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
}
_ON_TRUTHS: dict[np.ufunc, Callable[..., Any]] = {
    **dict.fromkeys((np.logical_and, np.bitwise_and, np.multiply, np.minimum, np.fmin), operator.and_),
    **dict.fromkeys((np.logical_or, np.bitwise_or, np.add, np.maximum, np.fmax), operator.or_),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), lambda a, b: (a | b) & ~(a & b)),
    **dict.fromkeys((np.logical_not, np.invert), operator.invert),
}


def _call(ufunc: np.ufunc, *values: Any, dtype: Any = None) -> TracedArray:
    if ufunc is np.power and _is_small_integer(values[1]) and getattr(values[0], "kind", "") == "f":
        return _unrolled_power(values[0], int(values[1]))
    arrays = all_traced(values)
    result: Any = broadcast(arrays)
    result.kind = ufunc.resolve_dtypes((*(array.dtype for array in arrays), None))[-1].kind
    if result.kind == "b" and ufunc in _ON_TRUTHS:
        filled(result, _ON_TRUTHS[ufunc], *(array.truths() for array in arrays))
    elif ufunc in _ON_NUMBERS and (ufunc, result.kind) != (np.reciprocal, "i"):
        filled(result, _ON_NUMBERS[ufunc], *(array.numbers(result.precision) for array in arrays))
    else:
        raise unknown(f"{ufunc.__name__} of whole numbers")
    if ufunc is np.power and result.kind == "i":
        result = np.rint(result).astype(int)
    return result if dtype is None else result.astype(dtype)


FORMS.update({ufunc: functools.partial(_call, ufunc) for ufunc in (*_ON_NUMBERS, *_ON_TRUTHS)})


def _is_small_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and 0 < abs(int(value)) <= _LARGEST_UNROLLED_POWER


def _unrolled_power(base: TracedArray, exponent: int) -> TracedArray:
    def power(x: Any, n: int) -> Any:
        return x if n == 1 else power(x, n // 2) * power(x, n - n // 2)

    def formula(x: Any) -> Any:
        return power(x if exponent > 0 else 1.0 / x, abs(exponent))

    return filled(broadcast([base]), formula, base.numbers(base.precision))


@form_of("astype", np.astype)
def _astype(array: TracedArray, dtype: Any, copy: bool = True) -> TracedArray:
    result, kind = broadcast([array]), np.dtype(dtype).kind
    if not copy and kind == array.kind:
        return array
    if kind not in "bif" or (kind != "b" and np.dtype(dtype).itemsize < 4):  # those wrap, or round coarsely
        raise unknown(f"a conversion to {np.dtype(dtype)}")
    result.kind = kind
    result.items = array.truths() if kind == "b" != array.kind else array.items.copy()
    if (array.kind, kind) == ("f", "i"):
        filled(result, _ON_NUMBERS[np.trunc], array.numbers(array.precision))
    return result


@form_of(np.where)
def _where(condition: Any, *choices: Any) -> TracedArray:
    if len(choices) != 2:
        raise mixes_rows("np.where with one argument")
    mask, *arrays = all_traced([condition, *choices])
    result = broadcast([mask, *arrays])
    result.kind = common_kind(arrays)
    operands = (x.truths() if result.kind == "b" else x.numbers(result.precision) for x in arrays)
    return filled(result, where, mask.truths(), *operands)


@form_of(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@form_of(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, bound in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        a = a if bound is None else limit(a, bound)
    return a.copy()


@form_of(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@form_of(np.round, np.around)
def _round(a: TracedArray, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a).astype(a.dtype)


@form_of(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = float(np.finfo(x.precision).max)
    ends = [largest if posinf is None else posinf, -largest if neginf is None else neginf]
    result = np.select([np.isnan(x), x == np.inf, x == -np.inf], [nan, *ends], x)
    if not copy:
        x[...] = result
    return result


@form_of(np.sinc)
def _sinc(x: TracedArray) -> Any:
    return np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


@form_of(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, p, np.zeros_like(x, float))
