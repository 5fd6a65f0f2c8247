"""Compiling with Numba's disk cache, and the few machine operations that Numba does not offer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

_WORD = ir.IntType(64)

intrinsic: Any = extending.intrinsic  # its stubs keep the first parameter, which callers do not pass


def compile_cached(compiler: Callable[..., Any], signature: str, function: Any, **options: Any) -> Any:
    """Compile `function` now, through the disk cache unless there is nowhere to write one."""
    try:
        return compiler(signature, cache=True, error_model="numpy", **options)(function)
    except (RuntimeError, OSError):
        return compiler(signature, error_model="numpy", **options)(function)


def _atomic(emit: Callable[..., Any], operands: int) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return emit(builder, builder.inttoptr(arguments[0], _WORD.as_pointer()), *arguments[1:])

    return types.int64(*[types.int64] * operands), generate


@intrinsic
def load(typing: Any, address: Any) -> Any:
    """Read the int64 at an address, atomically."""
    return _atomic(lambda builder, word: builder.load_atomic(word, "seq_cst", 8), 1)


@intrinsic
def exchange(typing: Any, address: Any, value: Any) -> Any:
    """Replace the int64 at an address atomically, and return the old one."""
    return _atomic(lambda builder, word, new: builder.atomic_rmw("xchg", word, new, "seq_cst"), 2)


@intrinsic
def fetch_add(typing: Any, address: Any, value: Any) -> Any:
    """Add to the int64 at an address atomically, and return the old one."""
    return _atomic(lambda builder, word, term: builder.atomic_rmw("add", word, term, "seq_cst"), 2)


@intrinsic
def call(typing: Any, function: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Call the C function at an address with four words. One that takes fewer ignores the rest."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pointer = ir.FunctionType(ir.VoidType(), [_WORD] * 4).as_pointer()
        builder.call(builder.inttoptr(arguments[0], pointer), arguments[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate
