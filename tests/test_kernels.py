"""Traced formulas against the same logic in plain Python."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batchphys as bp
from batchphys._backends import kernel_type
from batchphys._backends.rows import allocate_rows
from batchphys._trace import ops
from batchphys._trace.nodes import Scratch
from batchphys._trace.pauses import carried_name
from batchphys._trace.program import trace_formula

NUMBERS = np.arange(1, 38)  # not a whole number of vectors


@pytest.fixture
def run(backend, dtype):
    """Run a formula on "x", and return "out". A pause calls `paused(fraction, arrays)`."""

    def run(formula, outputs, values=NUMBERS, paused=None, **tables):
        traced = trace_formula(formula, np.dtype(dtype))
        arrays = {name: np.array(table, dtype) for name, table in tables.items()}
        for name, rows in {"x": 1, "reply": 1, "out": outputs}.items():
            arrays[name] = allocate_rows(rows, len(values), dtype)
        for kind, rows in traced.carried_rows.items():
            arrays[carried_name(kind)] = allocate_rows(rows, len(values), kind)
        arrays["x"][0, : len(values)] = values
        for program, fraction in zip(traced.programs, (*traced.requests, None), strict=True):
            kernel_type(backend)(program).bind_all(arrays).run(len(values))
            if fraction is not None:
                paused(fraction, arrays)
        return arrays["out"][:, : len(values)].T

    return run


def test_arithmetic(run, dtype):
    def expressions(x, sqrt, sin, minimum, maximum, fused):
        y = x - 20
        neutral = (0 + y * 1 - 0) / 1 + 0 * x - (0 - y) * -1 + -x
        fusions = fused(-x, y, 3), fused(x, y, -x), fused(-x, -y, -y), fused(x, -1, y)
        return neutral, 2 / sqrt(x), sin(x), minimum(abs(y), 5), maximum(3, y), *fusions

    def formula(memory):
        memory.write(
            "out",
            expressions(memory.read("x"), ops.sqrt, ops.sin, ops.minimum, ops.maximum, ops.multiply_add),
        )

    expected = [expressions(x, math.sqrt, math.sin, min, max, lambda a, b, c: a * b + c) for x in NUMBERS]
    assert_allclose(run(formula, 9), expected, 4 * np.finfo(dtype).eps)


def test_nested_branches_mask_their_writes(run):
    def formula(memory):
        x = memory.read("x")

        def marked():
            memory.write("out", (x,), base=1)
            return x * 2

        def outer():
            return ops.when((x < 10) | ops.equal(x, 30), marked, -x)

        memory.write("out", (ops.when(x > 4, outer, 0.5) + ops.when(x > 99, marked, x * 2),))

    def plain(x):
        marked = x > 4 and (x < 10 or x == 30)
        return (2 * x if marked else -x if x > 4 else 0.5) + 2 * x, x * marked

    assert_array_equal(run(formula, 2), list(map(plain, NUMBERS)))


def test_each_body_loops_for_as_long_as_it_needs(run):
    def formula(memory):
        x = memory.read("x")

        def advance(state):
            low, high, passes = state
            return (high, low + high, passes + 1), low + high < x

        memory.write("out", ops.when(x < 35, lambda: ops.repeat(x > 2, advance, (1.0, 1.0, 0.0)), (x, x, x)))

    def plain(x):
        low, high, passes = 1, 1, 0
        while x > 2 and high < x:
            low, high, passes = high, low + high, passes + 1
        return (low, high, passes) if x < 35 else (x, x, x)

    assert_array_equal(run(formula, 3), list(map(plain, NUMBERS)))


@pytest.mark.parametrize("terms", [0, 3])
def test_counted_loops_and_lookups(run, terms):
    def formula(memory):
        x, (stop,) = memory.read("x"), memory.lookup("size", 1)

        def advance(index, total):
            memory.write("out", (total,), base=index + 2)
            return total * x + memory.lookup("table", 1, base=index)[0]

        memory.write("out", (ops.count_up(stop, advance, 0.0), memory.lookup("table", 2, base=x)[1]))

    table = np.arange(40) ** 2 + 1
    horner = [np.polyval(table[:count], NUMBERS) * (count < terms) for count in range(3)]
    expected = np.transpose([np.polyval(table[:terms], NUMBERS), table[NUMBERS + 1], *horner])
    assert_array_equal(run(formula, 5, size=[terms], table=table), expected)


def test_a_wild_lookup_stays_inside_its_table(run):
    def formula(memory):
        memory.write("out", memory.lookup("table", 1, base=memory.read("x")))

    assert set(run(formula, 1, [np.nan, np.inf, -1e30, 1e30, 7], table=[4, 5, 6]).flat) <= {4, 5, 6}


@pytest.mark.parametrize("size", [1, 5, 30])
def test_a_stretch_that_passes_the_end_of_its_table_repeats_the_last_entry(run, dtype, size):
    def formula(memory):
        x = memory.read("x")
        inner = ops.when(x > 2, lambda: memory.lookup("table", 2, first=7, base=x), (0.0, 0.0))
        memory.write("out", memory.lookup("table", 6, first=1, base=x) + inner)

    table = np.arange(size) ** 2 + 1
    places = NUMBERS[:, None] - 1 + np.arange(1, 9)
    expected = table.take(places, mode="clip") * ((places[:, :1] > 3) | (np.arange(8) < 6))
    assert_array_equal(run(formula, 8, NUMBERS - 1, table=table), expected)


def test_each_program_may_have_scratch_of_its_own(run):
    def formula(memory):
        first, second = Scratch("first", 1), Scratch("second", 1)
        memory.write(first, (memory.read("x") + 1,))
        kept = memory.read(first)
        memory.pause(0.5, ())
        memory.write(second, (kept * 2,))
        memory.write("out", (kept, memory.read(second)))

    assert_array_equal(run(formula, 2, paused=lambda *_: None), np.transpose([NUMBERS + 1, 2 * NUMBERS + 2]))


def test_a_value_keeps_what_was_read_before_a_write(run):
    def formula(memory):
        before = memory.read("x")
        memory.write("x", (before + 1,))
        memory.write("out", (before, memory.read("x")))

    assert_array_equal(run(formula, 2), np.transpose([NUMBERS, NUMBERS + 1]))


def test_numbers_and_masks_are_carried_across_pauses(run):
    def formula(memory):
        x = memory.read("x")
        square, large, replies = x * x, x > 20, []
        for fraction in (0.5, 1.0):
            memory.write("out", (square + sum(replies),))
            memory.pause(fraction, ("reply",))
            replies.append(memory.read("reply"))
        memory.write("out", (ops.when(large, lambda: replies[0] + x, square), replies[1]))

    def paused(fraction, arrays):
        arrays["reply"][0] = arrays["out"][0] * fraction

    expected = [(x * x / 2 + x if x > 20 else x * x, 1.5 * x * x) for x in NUMBERS]
    assert_array_equal(run(formula, 2, paused=paused), expected)


def test_a_python_branch_on_a_symbol_is_refused():
    with pytest.raises(TypeError, match="cannot branch"):
        trace_formula(lambda memory: memory.read("x") > 0 and None, np.dtype(float))


def test_the_compiled_euler_step_uses_vector_instructions(dtype):
    numba = pytest.importorskip("numba")
    world = bp.World(backend="numba", dtype=dtype)
    world.add()
    world.step()
    ((kernel,),) = (plan._kernels for plan in world._stepper._plans.values())
    # Code from the disk cache cannot be inspected, so compile it again.
    function = numba.cfunc("void(int64, int64, int64, int64)", error_model="numpy")(kernel._function._pyfunc)
    assembly = function._library.get_asm_str()
    x86 = re.findall(r"\bv?(?:add|sub|mul|div|sqrt|fn?m(?:add|sub)\d+)([ps][sd])\b", assembly)
    arm = re.findall(r"\bf(?:add|sub|mul|div|sqrt|ml[as])(?:\.|\s+v\d+\.)(2d|4s)", assembly)
    if not x86 and not arm:
        pytest.skip("only x86-64 and AArch64 assembly is understood here")
    own = ("pd", "2d") if dtype == "float64" else ("ps", "4s")
    assert sum(kind in own for kind in x86 + arm) > max(100, 0.95 * len(x86 + arm))
