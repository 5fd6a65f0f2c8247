"""Every elementwise operation, declared once with its NumPy form and its vector form.

Both forms have NumPy's meaning, also for NaN and infinity. Only the sign of a zero may differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MASK, NARROW, WIDE = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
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
            fits = fits and (letter == "e" or (letter == "m") == (dtype == MASK))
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


def _choose(mask: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(mask, chosen, otherwise) if np.ndim(mask) else chosen if mask else otherwise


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
CONVERSIONS = {dtype: _conversion(dtype) for dtype in (NARROW, WIDE)}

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
WHERE = Operation("where", "mee", _with_out(_choose, 3), lambda mask, a, b: mask.where(a, b))

SIN = Operation("sin", "n", np.sin, lambda x: x.call("sin"), cost=100)
COS = Operation("cos", "n", np.cos, lambda x: x.call("cos"), cost=100)

COMMUTATIVE = frozenset({ADD, MULTIPLY, MINIMUM, MAXIMUM, EQUAL, AND, OR})
