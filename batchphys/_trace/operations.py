"""Every elementwise operation, declared once with its NumPy form and its vector form.

Both forms have NumPy's meaning, also for NaN and infinity. Only the sign of a zero may differ, and the
last few bits of an operation that rounds more than once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import elementary, tables

MASK, NARROW, WIDE = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
INDEX = np.dtype(np.int32)  # says which record to gather or scatter, and takes no part in arithmetic
COSTLY = 20  # above this, an operation is compiled once for all its uses, and is never done twice
OPERATIONS: dict[str, "Operation"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """One thing that can be done to each body's values."""

    name: str
    takes: str  # for each operand: "n" a number, "m" a mask, "e" either, or "t" a table of numbers
    numpy: Callable[..., Any]  # (*operands, out=None), as a ufunc
    vector: Callable[..., Any]  # takes and gives `Lanes`
    gives: np.dtype | None = None  # by default, the type of the operands that are not masks
    cost: int = 1  # in additions, roughly
    # If it adds a product: (apply, a, b, c) does the same in two steps, which is faster in NumPy.
    unfused: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def result_type(self, types: Sequence[np.dtype]) -> np.dtype:
        """Return the type of the result, or raise if it cannot take operands of these types."""
        shared = None
        fits = len(types) == len(self.takes)
        for letter, dtype in zip(self.takes, types, strict=False):
            if letter != "m":
                shared = dtype if shared is None else shared
                fits = fits and dtype == shared
            fits = fits and dtype != INDEX and (letter == "e" or (letter == "m") == (dtype == MASK))
        if not fits:
            raise TypeError(f"{self.name} cannot take operands of the types {', '.join(map(str, types))}")
        return self.gives if self.gives is not None else MASK if shared is None else shared


def _named(name: str) -> Operation:
    return OPERATIONS[name]


def _with_out(function: Callable[..., Any], operands: int) -> Callable[..., Any]:
    """Give a plain function a ufunc's last argument."""

    def form(*values: Any) -> Any:
        if len(values) == operands:
            return function(*values)
        values[operands][...] = function(*values[:operands])

    return form


def _choose(mask: Any, chosen: Any, otherwise: Any, out: Any = None) -> Any:
    if out is not None:  # a kernel's, whose operands are all arrays
        out[...] = np.where(mask, chosen, otherwise) if mask.ndim else chosen if mask else otherwise
        return out
    return np.where(mask, chosen, otherwise) if np.ndim(mask) else chosen if mask else otherwise


def _search(values: Any, table: np.ndarray) -> Any:
    return table.searchsorted(values, "right").astype(table.dtype)


def _take(indices: Any, table: np.ndarray) -> Any:
    return table.take(np.fmin(np.fmax(indices, 0), len(table) - 1).astype(np.intp))


def _fused(name: str, unfused: Callable[..., Any], vector: Callable[..., Any]) -> Operation:
    def direct(a: Any, b: Any, c: Any) -> Any:
        return unfused(lambda operation, x, y: operation.numpy(x, y), a, b, c)

    return Operation(name, "nnn", _with_out(direct, 3), vector, unfused=unfused)


def _conversion(dtype: np.dtype) -> Operation:
    return Operation(
        f"to_{dtype}", "n", _with_out(lambda x: np.asarray(x, dtype)[()], 1), lambda x: x.to(dtype), dtype
    )


ADD = Operation("add", "nn", np.add, lambda a, b: a + b)
SUBTRACT = Operation("subtract", "nn", np.subtract, lambda a, b: a - b)
MULTIPLY = Operation("multiply", "nn", np.multiply, lambda a, b: a * b)
DIVIDE = Operation("divide", "nn", np.divide, lambda a, b: a / b)
NEGATIVE = Operation("negative", "n", np.negative, lambda x: -x)
ABSOLUTE = Operation("absolute", "n", np.absolute, abs)
SQRT = Operation("sqrt", "n", np.sqrt, lambda x: x.call("sqrt"))
# Processors give the second operand if either is NaN, so only the first needs a test of its own.
MINIMUM = Operation(
    "minimum",
    "nn",
    lambda a, b, out=None: np.minimum(a, b, out=out),
    lambda a, b: a.is_nan().where(a, (a < b).where(a, b)),
)
MAXIMUM = Operation(
    "maximum",
    "nn",
    lambda a, b, out=None: np.maximum(a, b, out=out),
    lambda a, b: a.is_nan().where(a, (a > b).where(a, b)),
)
CONVERSIONS = {dtype: _conversion(dtype) for dtype in (NARROW, WIDE, INDEX)}

# Only these may round once for two steps. Formulas ask for them by name and the compiler fuses nothing
# else, so every variant of a kernel gives the same bits.
MULTIPLY_ADD = _fused(
    "multiply_add", lambda apply, a, b, c: apply(ADD, apply(MULTIPLY, a, b), c), lambda a, b, c: a.fused(b, c)
)
MULTIPLY_SUBTRACT = _fused(
    "multiply_subtract",
    lambda apply, a, b, c: apply(SUBTRACT, apply(MULTIPLY, a, b), c),
    lambda a, b, c: a.fused(b, -c),
)
SUBTRACT_PRODUCT = _fused(
    "subtract_product",
    lambda apply, a, b, c: apply(SUBTRACT, c, apply(MULTIPLY, a, b)),
    lambda a, b, c: (-a).fused(b, c),
)

LESS = Operation("less", "nn", np.less, lambda a, b: a < b, MASK)
LESS_EQUAL = Operation("less_equal", "nn", np.less_equal, lambda a, b: a <= b, MASK)
EQUAL = Operation("equal", "nn", np.equal, lambda a, b: a.equals(b), MASK)
AND = Operation("and", "mm", np.logical_and, lambda a, b: a & b)
OR = Operation("or", "mm", np.logical_or, lambda a, b: a | b)
NOT = Operation("not", "m", np.logical_not, lambda x: ~x)
WHERE = Operation("where", "mee", _choose, lambda mask, a, b: mask.where(a, b))

FLOOR = Operation("floor", "n", np.floor, lambda x: x.call("floor"))
RINT = Operation("rint", "n", np.rint, lambda x: x.call("rint"))
TRUNC = Operation("trunc", "n", np.trunc, lambda x: x.call("trunc"))
COPYSIGN = Operation("copysign", "nn", np.copysign, lambda a, b: a.call("copysign", b))
# (x, residual, slope) is x. It says that x is a root, so that its derivative is that of the equation.
ROOT = Operation("root", "nnn", _with_out(lambda x, *_: x, 3), lambda x, *_: x)

# By their ufuncs. Each has its vector form under the same name.
ELEMENTARY: dict[np.ufunc, Operation] = {
    ufunc: Operation(ufunc.__name__, "n" * ufunc.nin, ufunc, getattr(elementary, ufunc.__name__), cost=cost)
    for cost, ufuncs in (
        (15, (np.hypot, np.remainder)),
        (30, (np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sinh, np.cosh, np.tanh)),
        (40, (np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2)),
        (60, (np.arcsinh, np.arccosh, np.arctanh, np.cbrt)),
        (100, (np.power,)),
    )
    for ufunc in ufuncs
}

INTERP = Operation("interp", "ntt", _with_out(np.interp, 3), tables.interp, cost=60)
SEARCH = Operation("search", "nt", _with_out(_search, 2), tables.search, cost=40)
TAKE = Operation("take", "nt", _with_out(_take, 2), lambda index, table: table.take(index), cost=10)

COMMUTATIVE = frozenset({ADD, MULTIPLY, MINIMUM, MAXIMUM, EQUAL, AND, OR})
