"""LLVM vectors with Python's operators, in which the vector forms of operations are written."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .._trace.operations import INDEX, MASK, NARROW, WIDE

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
SCALARS = {MASK: I1, NARROW: ir.FloatType(), WIDE: ir.DoubleType(), INDEX: I32}
_SELDOM = [1, 1000]  # the weights of a rare branch


def call_intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def shuffle(builder: ir.IRBuilder, first: Any, order: Iterable[int], second: Any = None) -> Any:
    """Return the listed elements of one vector, or of two laid end to end."""
    indices = list(order)
    mask = ir.Constant(ir.VectorType(I32, len(indices)), indices if any(indices) else None)
    return builder.shuffle_vector(first, first if second is None else second, mask)


def joined(builder: ir.IRBuilder, parts: list[Any]) -> Any:
    """Return vectors laid end to end. Their number is a power of two."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, a, range(2 * a.type.count), b) for a, b in pairs]
    return parts[0]


def splat(builder: ir.IRBuilder, scalar: Any, count: int) -> Any:
    """Return a vector that holds one value in every lane."""
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, I32(0))
    return single if count == 1 else shuffle(builder, single, [0] * count)


def _instruction(name: str, *, reflected: bool = False) -> Any:
    def method(self: Lanes, other: Any) -> Lanes:
        operands = (self.value, self.like(other).value)
        return self.wrap(getattr(self.builder, name)(*operands[:: -1 if reflected else 1]))

    return method


def _comparison(sign: str) -> Any:
    return lambda self, other: self.wrap(self.builder.fcmp_ordered(sign, self.value, self.like(other).value))


class Lanes:
    """A number or a truth value for each of a few bodies. An operand may also be a Python number."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        self.builder, self.value = builder, value

    @property
    def count(self) -> int:
        """The number of lanes."""
        return self.value.type.count

    @property
    def dtype(self) -> np.dtype:
        """The type of each."""
        return next(dtype for dtype, scalar in SCALARS.items() if scalar == self.value.type.element)

    def wrap(self, value: Any) -> Lanes:
        """Return another LLVM vector of the same function."""
        return Lanes(self.builder, value)

    def like(self, other: Any) -> Lanes:
        """Return a Python number in the same type and lanes."""
        if isinstance(other, Lanes):
            return other
        return self.wrap(splat(self.builder, self.value.type.element(other), self.count))

    __add__ = __radd__ = _instruction("fadd")
    __mul__ = __rmul__ = _instruction("fmul")
    __sub__, __rsub__ = _instruction("fsub"), _instruction("fsub", reflected=True)
    __truediv__, __rtruediv__ = _instruction("fdiv"), _instruction("fdiv", reflected=True)
    __mod__ = _instruction("frem")  # C's, with the sign of the dividend
    __and__, __or__, __xor__ = _instruction("and_"), _instruction("or_"), _instruction("xor")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __neg__(self) -> Lanes:
        return self.wrap(self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    def __invert__(self) -> Lanes:
        return self ^ 1

    def is_nan(self) -> Lanes:
        """Return a mask."""
        return self.wrap(self.builder.fcmp_unordered("uno", self.value, self.value))

    def call(self, name: str, *others: Any) -> Lanes:
        """Call an intrinsic whose operands and result are all of this type."""
        suffix = f"v{self.count}f{8 * self.dtype.itemsize}"
        operands = (self.like(other).value for other in (self, *others))
        return self.wrap(call_intrinsic(self.builder, f"{name}.{suffix}", self.value.type, *operands))

    def fused(self, factor: Any, term: Any) -> Lanes:
        """Return `self * factor + term`, rounded once if the processor can."""
        return self.call("fmuladd", factor, term)

    def to(self, dtype: np.dtype) -> Lanes:
        """Convert to float32, to float64, or from a whole number to an index."""
        if dtype == self.dtype:
            return self
        convert = {WIDE: self.builder.fpext, NARROW: self.builder.fptrunc, INDEX: self.builder.fptosi}[dtype]
        return self.wrap(convert(self.value, ir.VectorType(SCALARS[dtype], self.count)))

    def power_of_two(self) -> Lanes:
        """Return 2 to the power of whole numbers, which must give normal ones."""
        limits = np.finfo(self.dtype)
        # The sum's last bits are the biased exponent.
        biased = (self + (2.0**limits.nmant + limits.maxexp - 1))._bits()
        return self._from_bits(self.builder.shl(biased.value, biased.like(limits.nmant).value))

    def split_exponent(self) -> tuple[Lanes, Lanes]:
        """Return m in [sqrt(1/2), sqrt(2)) and a whole e, such that a positive normal number is m 2^e."""
        builder, limits = self.builder, np.finfo(self.dtype)
        least, one, carrier = (self.like(x)._bits().value for x in (0.5**0.5, 1.0, 2.0**limits.nmant))
        shifted = self.wrap(builder.add(self._bits().value, builder.sub(one, least)))
        significand = builder.add((shifted & (2**limits.nmant - 1)).value, least)
        biased = builder.or_(builder.lshr(shifted.value, shifted.like(limits.nmant).value), carrier)
        return self._from_bits(significand), self._from_bits(biased) - (2.0**limits.nmant + limits.maxexp - 1)

    def _bits(self) -> Lanes:
        whole = ir.VectorType(ir.IntType(8 * self.dtype.itemsize), self.count)
        return self.wrap(self.builder.bitcast(self.value, whole))

    def _from_bits(self, bits: Any) -> Lanes:
        return self.wrap(self.builder.bitcast(bits, self.value.type))

    def where(self, chosen: Any, otherwise: Any) -> Lanes:
        """Choose by this mask. At least one of the two must be `Lanes`."""
        model = chosen if isinstance(chosen, Lanes) else otherwise
        return self.wrap(
            self.builder.select(self.value, model.like(chosen).value, model.like(otherwise).value)
        )

    def bits(self) -> Any:
        """Return this mask as an LLVM word, with the first lane in the lowest bit."""
        return self.builder.zext(self.builder.bitcast(self.value, ir.IntType(self.count)), I64)

    def any(self) -> Any:
        """Return one LLVM bit: whether any lane of this mask is set."""
        bits = ir.IntType(self.count)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(self.value, bits), bits(0))

    def branch(self, compute: Callable[[], list[Lanes]], otherwise: list[Lanes], rare: bool) -> list[Lanes]:
        """Choose by this mask, and skip `compute` if no lane is set."""
        builder = self.builder
        before, inside, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        jump = builder.cbranch(self.any(), inside, after)
        if rare:
            jump.set_weights(_SELDOM)
        builder.position_at_end(inside)
        chosen = [self.where(*pair) for pair in zip(compute(), otherwise, strict=True)]
        inside = builder.block
        builder.branch(after)
        builder.position_at_end(after)
        merged = phis(builder, [lanes.value for lanes in otherwise], before)
        add_incoming(merged, [lanes.value for lanes in chosen], inside)
        return [self.wrap(phi) for phi in merged]


def opaque(builder: ir.IRBuilder, pointer: Any) -> Any:
    """Return the same pointer, through which to read what a store will blend with.

    If LLVM saw that this reads the place that is written, it would make a masked store, which on AMD's
    processors takes as long as a dozen plain ones.
    """
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)


def either(
    builder: ir.IRBuilder, bit: Any, first: Callable[[], list[Lanes]], second: Callable[[], list[Lanes]]
) -> list[Lanes]:
    """Return what `first` emits if an LLVM bit is set, as is likely, or else what `second` does."""
    ends = []
    with builder.if_else(bit, likely=True) as arms:
        for arm, emit in zip(arms, (first, second), strict=True):
            with arm:
                ends.append(([lanes.value for lanes in emit()], builder.block))
    merged = phis(builder, *ends[0])
    add_incoming(merged, *ends[1])
    return [Lanes(builder, phi) for phi in merged]


@contextlib.contextmanager
def each_lane(builder: ir.IRBuilder, bits: Any) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over the set bits of a word. The context gets a bit's place, and whether it is the last."""
    before, inside, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("!=", bits, I64(0)), inside, after)
    builder.position_at_end(inside)
    (left,) = phis(builder, [bits], before)
    later = builder.and_(left, builder.sub(left, I64(1)))
    is_last = builder.icmp_unsigned("==", later, I64(0))
    yield builder.cttz(left, cgutils.true_bit), is_last
    left.add_incoming(later, builder.block)
    builder.cbranch(is_last, after, inside)
    builder.position_at_end(after)


def phis(builder: ir.IRBuilder, values: list[Any], source: ir.Block) -> list[Any]:
    """Return values that are these when control comes from `source`."""
    merged = [builder.phi(value.type) for value in values]
    add_incoming(merged, values, source)
    return merged


def add_incoming(merged: list[Any], values: list[Any], source: ir.Block) -> None:
    """Say what they are when control comes from another block."""
    for phi, value in zip(merged, values, strict=True):
        phi.add_incoming(value, source)
