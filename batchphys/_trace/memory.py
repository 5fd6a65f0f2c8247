"""How a formula reads and writes named arrays."""

from typing import NamedTuple

from .graph import Symbol, Trace
from .ops import Real


class Place(NamedTuple):
    """A row of a per-body array, or an entry of a shared table."""

    name: str
    offset: int
    interleave: int = 0  # for an array laid out body by body: the number of values that each has


class Memory:
    """The arrays of a program: per-body ones of shape (rows, N), and flat tables that all bodies share."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def round_like_numpy(self) -> None:
        """Fuse nothing from here on, so that the program and a direct call on arrays give the same bits."""
        self._trace.fuses = False

    def read(self, name: str, row: int = 0, *, base: Real = None, is_mask: bool = False) -> Real:
        """Read row `base + row` of a per-body array. `base` must be the same for all bodies."""
        operands = () if base is None else (self._trace.symbol(base),)
        return self._trace.append(Symbol(self._trace, "read", operands, Place(name, row), is_mask=is_mask))

    def read_rows(
        self, name: str, count: int, *, base: Real = None, is_mask: bool = False
    ) -> tuple[Real, ...]:
        """Read `count` consecutive rows."""
        return tuple(self.read(name, row, base=base, is_mask=is_mask) for row in range(count))

    def read_interleaved(self, name: str, count: int) -> tuple[Real, ...]:
        """Read the columns of a C-contiguous (N, count) array, which is how users hold their data."""
        trace = self._trace
        return tuple(trace.append(Symbol(trace, "read", (), Place(name, i, count))) for i in range(count))

    def write(self, name: str, values: tuple[Real, ...], *, base: Real = None) -> None:
        """Write consecutive rows of a per-body array, from row `base` or the first."""
        for row, value in enumerate(values):
            operands = tuple(map(self._trace.symbol, (value,) if base is None else (value, base)))
            self._trace.append(Symbol(self._trace, "write", operands, Place(name, row)))

    def lookup(self, name: str, count: int, *, base: Real = None) -> tuple[Real, ...]:
        """Read consecutive entries of a table, from `base`, which may differ between bodies."""
        operands = () if base is None else (self._trace.symbol(base),)
        uniform = all(operand.uniform for operand in operands)
        return tuple(
            self._trace.pure("lookup", operands, Place(name, i), False, uniform) for i in range(count)
        )

    def pause(self, fraction: float, changes: tuple[str, ...]) -> None:
        """Hand control back to Python, `fraction` of the way through a step, to fill the arrays `changes`."""
        self._trace.append(Symbol(self._trace, "pause", (), (fraction, changes)))
