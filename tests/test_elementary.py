"""The kernels' elementary functions and tables, against NumPy's own in higher precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_tracer import run

from batchphys._backends import kernel_type
from batchphys._backends.rows import allocate_rows
from batchphys._trace import operations, ops
from batchphys._trace.program import trace_formula

MOST_ULPS = 4


def arguments(rng, dtype, count):
    """Every size that the type holds, the ranges in daily use, and the places where formulas change."""
    limits = np.finfo(dtype)
    sizes = 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1e-3, count)
    near_one = 1 + rng.normal(size=count) * 10 ** rng.uniform(-8, 0, count)
    quarter_turns = rng.integers(1, 10 ** rng.integers(1, 7, count)) * (np.pi / 2)
    ordinary = [rng.uniform(0, top, count) for top in (1, 4, 30, 1.01 * np.log(float(limits.max)))]
    values = np.concatenate([sizes, near_one, quarter_turns, *ordinary, rng.integers(0, 9, count) / 2])
    return rng.permutation(values * rng.choice([-1, 1], len(values))).astype(dtype)


@pytest.mark.parametrize("ufunc", operations.ELEMENTARY, ids=lambda ufunc: ufunc.__name__)
def test_each_is_good_to_a_few_units_in_the_last_place(backend, dtype, rng, ufunc):
    limits = np.finfo(dtype)
    special = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2, -3, 0.5, limits.max, limits.smallest_subnormal]
    grid = np.array(np.meshgrid(special, special), dtype).reshape(2, -1)
    x = np.hstack([[arguments(rng, dtype, 5000) for _ in range(2)], grid])[: ufunc.nin]
    if ufunc is np.power:  # its error is largest where the result is about to overflow
        bases = rng.uniform(0.6, 1.5, 5000)
        x = np.hstack([x, np.array([bases, 0.9 * np.log(float(limits.max)) / np.log(bases)], dtype)])
        x = x[:, (x[0] != -np.inf) | (x[1] != 0.5)]  # NumPy's answer depends on the arguments' shapes

    def formula(memory):
        memory.write("out", (ops.apply(operations.ELEMENTARY[ufunc], *memory.read_rows("x", ufunc.nin)),))

    (found,) = run(formula, backend, dtype, x, 1)
    with np.errstate(all="ignore"):
        exact = ufunc(*x.astype(np.longdouble))
        finite = np.isfinite(exact.astype(dtype))
        assert_array_equal(found[~finite], exact[~finite].astype(dtype))
        unit = np.spacing(np.minimum(abs(exact[finite]), limits.max / 2).astype(dtype)).astype(np.longdouble)
        assert (abs(found[finite] - exact[finite]) / unit).max() <= MOST_ULPS


@pytest.mark.parametrize("size", [2, 5, 12, 13, 32, 1000])
def test_tables(backend, dtype, rng, size):
    table = np.concatenate([np.sort(rng.normal(size=size)), rng.normal(size=size)]).astype(dtype)
    knots, values = table[:size], table[size:]
    knots[size // 2 + 1 : size // 2 + 2] = knots[size // 2]  # a jump
    x = np.concatenate([rng.normal(size=300) * 2, knots, [np.nan, np.inf, -np.inf]]).astype(dtype)

    def formula(memory):
        x, stretches = memory.read("x"), [memory.table("table", first, size) for first in (0, size)]
        below = ops.apply(operations.SEARCH, x, stretches[0])
        taken = ops.apply(operations.TAKE, below - 1, stretches[1])
        memory.write("out", (ops.apply(operations.INTERP, x, *stretches), below, taken))

    arrays = {"table": table, "x": allocate_rows(1, len(x), dtype), "out": allocate_rows(3, len(x), dtype)}
    arrays["x"][0, : len(x)] = x
    kernel_type(backend)(*trace_formula(formula, np.dtype(dtype)).programs).bind_all(arrays).run(len(x))
    lines, below, taken = arrays["out"][:, : len(x)]
    assert_allclose(lines, np.interp(x, knots, values), rtol=0, atol=16 * np.finfo(dtype).eps)
    assert_array_equal(below, np.searchsorted(knots, x, "right"))
    assert_array_equal(taken, values[np.maximum(below.astype(int) - 1, 0)])
