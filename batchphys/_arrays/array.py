"""The array that a marked function is given."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._trace.operations import MASK, WIDE
from .._trace.symbols import Symbol
from .refusals import USE_STATE, PlainArrayError, UntraceableError, mixes_rows, unknown
from .scribe import Constant, Scribe

FORMS: dict[Any, Callable[..., Any]] = {}  # the traced form of each of NumPy's functions and ufuncs
VIEWS: set[Any] = set()  # those whose result must write through to its argument
WHOLE = np.dtype(np.int64)
MOST_CAPTURED = 1024  # numbers in one operand; each becomes an instruction


def form_of(*functions: Any) -> Callable[[Any], Any]:
    """Declare the traced form of some of NumPy's functions."""

    def declare(form: Any) -> Any:
        FORMS.update(dict.fromkeys(functions, form))
        return form

    return declare


def _method(function: Any) -> Any:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


def _in_place(ufunc: np.ufunc) -> Any:
    # What comes from the time is a plain number to the user, and is replaced.
    return lambda self, other: ufunc(self, other, out=(self,)) if self.ndim else ufunc(self, other)


class TracedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array with a row for each body, of which one row is kept, as symbols.

    `items` is an object array in which the bodies' `axis` has length 1. With no such axis, the array is the
    same for all bodies, as the time is, and is worked out in float64. With a `selection`, it stands for the
    rows of the bodies in that mask.
    """

    __slots__ = ("axis", "items", "kind", "scribe", "selection")

    def __init__(
        self, scribe: Scribe, items: np.ndarray, axis: int | None, kind: str = "f", selection: Any = None
    ) -> None:
        self.scribe, self.items, self.axis, self.selection = scribe, items, axis, selection
        self.kind = kind  # "b", "i" or "f". Whole numbers are held as floats

    @classmethod
    def of_components(cls, scribe: Scribe, components: Iterable[Any], item: tuple[int, ...]) -> TracedArray:
        """Return an array of shape (N, *item)."""
        symbols = [x if isinstance(x, Symbol) else scribe.literal(x) for x in components]
        return cls(scribe, objects(symbols, (1, *item)), 0, "b" if symbols[0].dtype == MASK else "f")

    @property
    def precision(self) -> np.dtype:
        """The type that its numbers are worked out in."""
        return WIDE if self.axis is None else self.scribe.dtype

    @property
    def stand_in_shape(self) -> tuple[int, ...]:
        """Its shape, with the stand-in for the number of bodies."""
        return tuple(self.scribe.count if i == self.axis else n for i, n in enumerate(self.items.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        """The same, for the user. A result that depends on the stand-in is found out, and refused."""
        self.scribe.count_was_asked |= self.axis is not None
        return self.stand_in_shape

    @property
    def dtype(self) -> np.dtype:
        """As in NumPy."""
        return {"b": MASK, "i": WHOLE, "f": self.precision}[self.kind]

    @property
    def is_known(self) -> bool:
        """Whether it holds only captured numbers, as does one that a function has just made."""
        return self.axis is None and all(type(item) is Constant for item in self.items.flat)

    ndim = property(lambda self: self.items.ndim)
    size = property(lambda self: math.prod(self.shape))
    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))
    sum, prod, mean, min, max, any, all = map(
        _method, (np.sum, np.prod, np.mean, np.min, np.max, np.any, np.all)
    )
    clip, round, dot, trace, diagonal = map(_method, (np.clip, np.round, np.dot, np.trace, np.diagonal))
    swapaxes, squeeze, repeat, take, ravel = map(
        _method, (np.swapaxes, np.squeeze, np.repeat, np.take, np.ravel)
    )
    copy, cumsum, argmin, argmax = map(_method, (np.copy, np.cumsum, np.argmin, np.argmax))
    __ifloordiv__, __imod__, __ipow__ = map(_in_place, (np.floor_divide, np.remainder, np.power))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, (np.add, np.subtract, np.multiply, np.divide))

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        """As in NumPy."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def flatten(self, order: Any = "C") -> Any:
        """As in NumPy."""
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Any:
        """As in NumPy."""
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> TracedArray:
        """As in NumPy, but all floats have the world's precision."""
        return FORMS["astype"](self, dtype, copy=copy)

    def fill(self, value: Any) -> None:
        """As in NumPy."""
        self[...] = value

    def with_items(self, items: np.ndarray, axis: int | None) -> TracedArray:
        """Return an array of the same kind, for the same bodies."""
        return TracedArray(self.scribe, items, axis, self.kind, self.selection)

    def numbers(self, dtype: np.dtype) -> np.ndarray:
        """Return its items as numbers of one type."""
        return objects([self.scribe.number(item, dtype) for item in self.items.flat], self.items.shape)

    def truths(self) -> np.ndarray:
        """Return its items as masks."""
        return objects([self.scribe.truth(item) for item in self.items.flat], self.items.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" not in options and first_traced(inputs) is None:
            return self._on_known(getattr(ufunc, method), inputs, options)
        form = FORMS.get(ufunc if method == "__call__" else getattr(ufunc, method))
        if form is None:
            raise unknown(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")
        (out,) = options.pop("out", (None,))
        chosen = options.pop("where", True)
        if out is None and chosen is not True:
            raise UntraceableError("`where` needs `out` too, or leaves the other values undefined")
        return _stored(_called(ufunc.__name__, form, inputs, options), out, chosen)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if (
            function not in VIEWS
            and "out" not in options
            and first_traced((arguments, *options.values())) is None
        ):
            return self._on_known(function, arguments, options)
        if function not in FORMS:
            raise unknown(f"{function.__module__}.{function.__name__}")
        out = options.pop("out", None)
        return _stored(_called(function.__name__, FORMS[function], arguments, options), out, True)

    def _on_known(self, function: Any, arguments: Any, options: Any) -> Any:
        result = function(*_as_plain(arguments), **{name: _as_plain(x) for name, x in options.items()})
        fits = type(result) is np.ndarray and result.dtype.kind in "bif" and result.size <= MOST_CAPTURED
        return traced(self.scribe, result) if fits else result

    def __getitem__(self, key: Any) -> Any:
        return FORMS["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FORMS["setitem"](self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0] if self.axis == 0 else len(self.items)

    def __iter__(self) -> Iterator[TracedArray]:
        if self.axis == 0:
            raise mixes_rows("a loop over the bodies (to unpack components, write `x, y, z = array.T`)")
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        if self.is_known:
            return bool(self.__array__())
        raise UntraceableError(
            "`if`, `while`, `and`, `or`, `not`, min() and max() need one answer, and this value differs "
            "between bodies or steps. Use np.where, `&`, `|`, `~`, np.minimum and np.maximum"
        )

    def __float__(self) -> float:
        if self.is_known:
            return float(self.__array__())
        raise self._refused(
            "a value that differs between bodies or steps cannot become a Python number. Use NumPy's "
            "functions, not those of `math`, and assign it only to arrays that the function makes"
        )

    def __int__(self) -> int:
        return int(float(self))

    def __index__(self) -> int:
        return self.__array__().__index__()

    def __round__(self, digits: int = 0) -> Any:
        return self.round(digits)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.is_known:
            values = [self.scribe.constants[item.slot] for item in self.items.flat]
            return np.array(values).astype(self.dtype).reshape(self.items.shape).astype(dtype or self.dtype)
        raise self._refused(
            "a traced value cannot go into a plain array, or into a function that needs one. Build arrays "
            "with np.stack, np.column_stack or np.zeros_like; or leave the function unmarked"
        )

    def _refused(self, reason: str) -> PlainArrayError:
        self.scribe.refusal = PlainArrayError(reason)
        return self.scribe.refusal

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            if self.is_known and name not in ("sort", "put", "resize", "partition", "flat"):  # which write
                return getattr(self.__array__(), name)
            raise unknown(f"ndarray.{name}")
        raise AttributeError(f"an array has no attribute {name!r}", name=name, obj=self)

    def __repr__(self) -> str:
        shape = ", ".join("N" if i == self.axis else str(n) for i, n in enumerate(self.items.shape))
        return f"<traced array of shape ({shape})>"


def _called(name: str, form: Callable[..., Any], arguments: Any, options: Any) -> Any:
    try:
        inspect.signature(form).bind(*arguments, **options)
    except TypeError:
        raise unknown(f"np.{name} with {' and '.join(options) or 'these arguments'}") from None
    return form(*arguments, **options)


def _as_plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_as_plain, value))
    return value.__array__() if isinstance(value, TracedArray) else value


def _stored(result: Any, out: Any, chosen: Any) -> Any:
    if out is None:
        return result
    if not isinstance(out, TracedArray):
        result.__array__()
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot store a result of {result.dtype} in an array of {out.dtype}")
    out[...] = result if chosen is True else np.where(chosen, result, out)
    return out


def objects(items: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Return an object array, without NumPy looking inside the items."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def first_traced(value: Any) -> TracedArray | None:
    """Return a traced array whose values are not known, from among nested tuples and lists, if any."""
    if isinstance(value, tuple | list) and len(value) <= MOST_CAPTURED:
        for part in value:
            if type(part) is not float and (found := first_traced(part)) is not None:
                return found
    return value if isinstance(value, TracedArray) and not value.is_known else None


def plain(value: Any) -> np.ndarray:
    """Return a captured value as an array of real numbers."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected real numbers; got {type(value).__name__} of dtype {array.dtype}")
    return array


def traced(scribe: Scribe, value: Any) -> TracedArray:
    """Return an operand as a traced array."""
    if isinstance(value, TracedArray):
        if value.scribe is not scribe:
            raise UntraceableError(
                "this array was kept from another call. A marked function must keep nothing"
            )
        return value
    if first_traced(value) is not None:
        return np.stack([traced(scribe, part) for part in value])  # type: ignore[return-value]
    array, axis = plain(value), None
    if scribe.is_per_body(array):
        raise UntraceableError("the world's own arrays would be read only once. Read them from `state`")
    scribe.lengths.update(array.shape)
    if scribe.count_was_asked and scribe.count in array.shape:  # as from np.ones(len(state))
        axis = array.shape.index(scribe.count)
        array, whole = array.take([0], axis), array
        if not np.array_equal(np.broadcast_to(array, whole.shape), whole, equal_nan=True):
            raise UntraceableError(USE_STATE)
    if array.size > MOST_CAPTURED:
        raise UntraceableError(f"an array of shape {array.shape} is too large to be an operand. {USE_STATE}")
    return TracedArray(scribe, scribe.capture(array), axis, array.dtype.kind.replace("u", "i"))


def all_traced(values: Sequence[Any]) -> list[Any]:
    """Return operands, of which at least one is traced, as traced arrays."""
    model = first_traced(values)
    if model is None:
        model = next(value for value in values if isinstance(value, TracedArray))
    return [traced(model.scribe, value) for value in values]


def common_selection(arrays: Sequence[TracedArray]) -> Any:
    """Return the mask of the bodies that all these arrays stand for."""
    first, *others = [array.selection for array in arrays if array.axis is not None] or [None]
    for other in others:
        if (first is None) != (other is None) or (
            first is not None and not arrays[0].scribe.same(first, other)
        ):
            raise mixes_rows("combining arrays of different bodies")
    return first


def common_kind(arrays: Sequence[TracedArray]) -> str:
    """Return the kind that can hold them all."""
    return max((array.kind for array in arrays), key="bif".index)


def broadcast(arrays: Sequence[TracedArray], cores: Sequence[int] = ()) -> TracedArray:
    """Return an empty array of the shape that they broadcast to, less the last `cores` axes of each."""
    pairs = list(zip(arrays, cores or [0] * len(arrays), strict=True))
    shapes = [array.items.shape[: array.ndim - core] for array, core in pairs]
    ends = {array.axis - array.ndim + core for array, core in pairs if array.axis is not None}
    if len(ends) > 1 or any(end >= 0 for end in ends):
        raise mixes_rows(f"combining {' and '.join(map(repr, arrays))} (does one need [:, None]?)")
    shape, axis = np.broadcast_shapes(*shapes), None
    for end in ends:
        axis = len(shape) + end
        if shape[axis] != 1:
            raise UntraceableError(f"an axis of length {shape[axis]} lies along the bodies. {USE_STATE}")
    items = np.empty(shape, object)
    return TracedArray(arrays[0].scribe, items, axis, common_kind(arrays), common_selection(arrays))


def filled(result: TracedArray, formula: Callable[..., Any], *operands: np.ndarray) -> TracedArray:
    """Fill an array from `broadcast` with a formula of the items of object arrays."""
    columns = (np.broadcast_to(operand, result.items.shape).flat for operand in operands)
    values = [formula(*items) for items in zip(*columns, strict=True)]
    scribe, dtype = result.scribe, result.precision
    symbols = [value if isinstance(value, Symbol) else scribe.literal(value, dtype) for value in values]
    result.items = objects(symbols, result.items.shape)
    return result
