"""What the tracer refuses, and that random programs mean the same on both back ends."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from batchphys._backends import kernel_type
from batchphys._backends.rows import allocate_rows
from batchphys._trace import ops
from batchphys._trace.memory import Memory
from batchphys._trace.nodes import Scratch
from batchphys._trace.operations import CONVERSIONS, COPYSIGN, MASK, OPERATIONS, WIDE
from batchphys._trace.pauses import carried_name
from batchphys._trace.program import finish, trace_formula
from batchphys._trace.symbols import Trace

AWKWARD = [np.nan, np.inf, -np.inf, 0, 1, -1, 2, 0.5, -3, 7.25]
# Those that round once, so that any difference between the back ends is a fault.
EXACT = [
    op
    for op in OPERATIONS.values()
    if op.cost == 1 and not op.unfused and op not in (COPYSIGN, *CONVERSIONS.values())
]


def run(formula, backend, dtype, x, outputs):
    """Return the rows of "out", given those of "x"."""
    trace, count = Trace(np.dtype(dtype)), len(x[0])
    formula(Memory(trace))
    traced = finish(trace)
    arrays = {carried_name(kind): allocate_rows(n, count, kind) for kind, n in traced.carried_rows.items()}
    arrays |= {"x": allocate_rows(len(x), count, dtype), "out": allocate_rows(outputs, count, dtype)}
    arrays["x"][:, :count] = x
    for program in traced.programs:
        kernel_type(backend)(program).bind_all(arrays).run(count)
    return arrays["out"][:, :count]


def random_formula(seed, numbers, pause):
    """Combine `numbers` at random. They may be symbols, or NumPy rows, which give the expected values."""
    rng, dtype = np.random.default_rng(seed), numbers[0].dtype
    pools = {"n": list(numbers), "m": [numbers[0] < numbers[1]]}

    def pick(letter, pools):
        return pools[letter][rng.integers(len(pools[letter]))]

    def grow(pools, size, depth):
        for _ in range(size):
            roll = rng.random()
            if roll < 0.1 and depth < 2:
                inner = {letter: list(pool) for letter, pool in pools.items()}
                mask, otherwise, rare = pick("m", pools), pick("n", pools), bool(rng.integers(2))
                if isinstance(mask, np.ndarray):
                    value = np.where(mask, grow(inner, 4, depth + 1), otherwise)
                else:
                    value = ops.when(mask, lambda i=inner: grow(i, 4, depth + 1), otherwise, rare=rare)
            elif roll < 0.13 and not depth:
                pause()
                continue
            elif roll < 0.2:
                value = pick("m", pools) * pick("n", pools)
            else:
                operation = EXACT[rng.integers(len(EXACT))]
                operands = [pick("m" if letter == "m" else "n", pools) for letter in operation.takes]
                if operation.takes == "nn" and rng.random() < 0.3:
                    operands[rng.integers(2)] = float(rng.choice(AWKWARD))
                value = ops.apply(operation, *operands)
            pools["m" if value.dtype == MASK else "n"].append(value)
        return pools["n"][-1]

    grow(pools, 120, 0)
    return (*pools["n"][-30:], *(ops.converted(mask * 1.0, dtype) for mask in pools["m"][-5:]))


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_have_numpys_meaning(backend, dtype, seed):
    x = np.stack(np.meshgrid(AWKWARD, AWKWARD, AWKWARD)).reshape(3, -1).astype(dtype)
    with np.errstate(all="ignore"):
        expected = np.array(random_formula(seed, tuple(x), lambda: None))
        mirrored = np.array(random_formula(seed, tuple(np.where(x == 0, -x, x)), lambda: None))

    def formula(memory):
        with memory.trace.setting(zero_is_absent=False):
            memory.write("out", random_formula(seed, memory.read_rows("x", 3), lambda: memory.pause(0, ())))

    found = run(formula, backend, dtype, x, len(expected))
    # A zero may have either sign, which shows where it is divided by.
    sure = ~np.isinf(expected) & ((expected == mirrored) | (np.isnan(expected) & np.isnan(mirrored)))
    assert 0.05 < np.isnan(expected[sure]).mean() < 0.8
    assert_array_equal(found[sure], expected[sure])
    assert_array_equal(np.isinf(found), np.isinf(expected))


def test_comparisons_masks_and_nan_are_as_in_numpy(backend, dtype):
    def expressions(x, y):
        extremes = ops.maximum(x, 0), ops.maximum(0, x), ops.minimum(x, y), ops.maximum(x, y)
        return (x == 0) * 1.0, (x != y) * 1.0, (x > 0) * y, y - ~(x > 0), x * 0, 0 / x, *extremes

    def formula(memory):
        with memory.trace.setting(zero_is_absent=False):
            memory.write("out", expressions(*memory.read_rows("x", 2)))

    x = np.stack(np.meshgrid(AWKWARD, AWKWARD)).reshape(2, -1).astype(dtype)
    with np.errstate(all="ignore"):
        assert_array_equal(run(formula, backend, dtype, x, 10), expressions(*x))


@pytest.mark.parametrize("later", ["a pause", "a rare branch"])
def test_a_value_that_was_read_outlives_a_write(backend, later):
    def formula(memory):
        before = memory.read("x")
        memory.write("x", (before + 10,))
        if later == "a pause":
            memory.pause(0, ())
        spare = memory.read("x", 1)
        memory.write("x", (spare, 0.0))
        ops.only_when(memory.read("x") > 0, lambda: memory.write("out", (before * 2, spare)), rare=True)

    assert run(formula, backend, float, [[1, 2], [3, 4]], 2).tolist() == [[2, 4], [3, 4]]


def test_float64_values_in_a_float32_program(backend):
    def formula(memory):
        wide = ops.converted(memory.read("x"), WIDE) + 1e9
        memory.write("x", (0.0,))
        memory.pause(0, ())
        memory.write("out", (ops.converted(wide - 1e9, memory.trace.dtype),))

    assert run(formula, backend, "float32", [[0.25, 3]], 1).tolist() == [[0.25, 3]]


def escaping(memory, x):
    kept = []
    ops.only_when(x > 0, lambda: kept.append(x + 1))
    return kept[0]


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (lambda memory, x: memory.read("x", base=x), "base of 'x' differs between bodies"),
        (lambda memory, x: memory.write("y", (x,), base=x) or x, "base of 'y' differs between bodies"),
        (lambda memory, x: x & (x > 0), "and cannot take"),
        (lambda memory, x: (x > 0) + (x > 1), "add cannot take"),
        (lambda memory, x: ops.where(x, 1.0, 2.0), "where cannot take"),
        (lambda memory, x: x + memory.step_index(), "add cannot take"),
        (lambda memory, x: ops.when(x, lambda: x + 1, x), "condition must be a mask"),
        (lambda memory, x: ops.when(x > 0, lambda: x > 1, x), "changes the type"),
        (lambda memory, x: ops.count_up(x, lambda i, y: y + i, x), "one number for all bodies"),
        (lambda memory, x: ops.only_when(x > 0, lambda: memory.pause(0, ())) or x, "pause is inside"),
        (lambda memory, x: memory.lookup("x", 1)[0] + x, "'x' is used as"),
        (lambda memory, x: (memory.lookup("t", 1)[0], memory.pause(0, ("t",)))[0], "must not change"),
        (lambda memory, x: x + Memory(Trace(x.dtype)).read("x"), "another trace"),
        (lambda memory, x: x if x == 0 else -x, "cannot branch"),
        (escaping, "outside the branch"),
    ],
)
def test_an_unsound_program_is_refused(faulty, message):
    with pytest.raises(TypeError, match=message):
        trace_formula(lambda memory: memory.write("out", (faulty(memory, memory.read("x")),)), np.dtype("f4"))


def shift(memory):
    memory.write(
        "x", (memory.read("x", 1) + memory.lookup("table", 2)[1] + memory.read_interleaved("u", 3)[0],)
    )


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("x", allocate_rows(2, 100, "float32")),
        ("x", allocate_rows(1, 100, "float64")),
        ("x", allocate_rows(4, 100, "float64")[::2]),
        ("x", read_only(allocate_rows(2, 100, "float64"))),
        ("x", np.zeros((2, 100))),
        ("table", np.zeros(1)),
        ("table", np.zeros(4)[::2]),
        ("u", np.zeros((99, 3))),
        ("u", np.zeros((100, 4))),
        ("u", np.zeros((3, 100)).T),
        ("u", None),
    ],
)
def test_a_kernel_refuses_an_array_that_it_would_misread(backend, name, array):
    (program,) = trace_formula(shift, np.dtype(float)).programs
    good = {"x": allocate_rows(2, 100, float), "table": np.arange(2.0), "u": np.ones((100, 3))}
    kernel = kernel_type(backend)(program).bind_all(good)
    kernel.run(100)
    assert_array_equal(good["x"][0, :100], 2)
    with pytest.raises(ValueError, match=repr(name)):
        kernel.unbind(name) if array is None else kernel.bind(name, array)
        kernel.run(100)


def test_scratch_rows_belong_to_each_body_in_every_block_and_branch(backend, dtype):
    powers = Scratch("powers", 4)

    def formula(memory):
        x = memory.read("x")

        def keep(index, power):
            memory.write(powers, (power,), base=index)
            return power * x

        ops.count_up(4, keep, x)
        ops.only_when(x > 2, lambda: memory.write(powers, (-memory.read(powers, 3),)))
        memory.write("out", memory.read_rows(powers, 4))

    x = np.arange(25_003) % 7.0
    expected = [np.where(x > 2, -(x**4), x), x**2, x**3, x**4]
    assert_array_equal(run(formula, backend, dtype, [x], 4), expected)


def test_scratch_rows_are_refused_past_their_end_and_across_a_pause():
    def past_the_end(memory):
        memory.write(Scratch("few", 1), memory.read_rows("x", 2))

    def across_a_pause(memory):
        memory.write(Scratch("few", 1), memory.read_rows("x", 1))
        memory.pause(None, ())
        memory.write("out", memory.read_rows(Scratch("few", 1), 1))

    for formula, fault in ((past_the_end, "has 1 rows"), (across_a_pause, "through a pause")):
        with pytest.raises(TypeError, match=fault):
            trace_formula(formula, WIDE)
