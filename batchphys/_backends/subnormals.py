"""Have the processor round results below the least normal number to zero, for the length of one call.

Intel's takes over a hundred cycles for each such result. Others hardly slow down.
"""

import contextlib
from collections.abc import Iterator

from llvmlite import binding, ir
from numba.core import cgutils

from .lanes import I8, I32, call_intrinsic

_FLUSH_TO_ZERO = 1 << 15  # of x86's MXCSR register, which each thread has for itself


@contextlib.contextmanager
def flushed(builder: ir.IRBuilder, wanted: bool) -> Iterator[None]:
    """Emit the context in that mode, and then restore the caller's."""
    if not (wanted and binding.get_process_triple().startswith("x86_64")):
        yield
        return
    word = cgutils.alloca_once(builder, I32)
    address = builder.bitcast(word, I8.as_pointer())

    def set_mode(mode: ir.Value) -> None:
        builder.store(mode, word)
        call_intrinsic(builder, "x86.sse.ldmxcsr", ir.VoidType(), address)

    call_intrinsic(builder, "x86.sse.stmxcsr", ir.VoidType(), address)
    callers = builder.load(word)
    set_mode(builder.or_(callers, I32(_FLUSH_TO_ZERO)))
    yield
    set_mode(callers)
