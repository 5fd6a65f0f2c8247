"""A gathered branch gives the bits of a plain one, and does everything once."""

import numpy as np
import pytest
from helpers import STATE
from numpy.testing import assert_array_equal

import batchphys as bp
from batchphys._backends import kernel_type, numpy_blocks
from batchphys._backends.numpy_kernel import NumpyKernel
from batchphys._backends.rows import allocate_rows
from batchphys._trace import ops
from batchphys._trace.nodes import Scratch
from batchphys._trace.operations import MASK, WIDE
from batchphys._trace.program import trace_formula

pytest.importorskip("numba")
from batchphys._backends import numba_kernel
from batchphys._backends.gathering import plan_gathering

COUNT = 1203  # not a whole number of vectors


def count(memory, row, amount=1.0):
    memory.write("out", (memory.read("out", row) + amount,), base=row)


def busy(memory, label):
    """Each body loops, and takes the branch in some passes. All values are whole numbers."""
    x, needs, passes = memory.read_rows("x", 3)
    stale, wide = memory.read("out", 6), memory.read("wide", dtype=WIDE)
    count(memory, 6, x)

    def one_pass(state):
        total, done = state
        count(memory, 0)
        seen, odd, tripled = memory.read("out", 1), x > 600, x * 3 + 1

        def branch():
            spare = Scratch("spare", 1)
            memory.write(spare, (tripled,))
            count(memory, 1)
            count(memory, 1, x)
            ops.count_up(memory.lookup("table", 1)[0], lambda i, _: count_from(i) or (), ())
            ops.only_when(odd, lambda: memory.write("flag", (~memory.read("flag", dtype=MASK),), dtype=MASK))
            entry = memory.lookup("table", 2, base=x)[1]
            return total + memory.read(spare) + seen + stale + entry, wide + 2.0**40, ~odd

        def count_from(index):
            memory.write("out", (memory.read("out", base=index + 2) + x + index,), base=index + 2)

        def inner():
            return ops.when(needs > done, branch, (total, wide, odd), gathered=True)

        later, far, flipped = ops.when(x > 5, inner, (-total, wide, False))
        count(memory, 4, ops.where(flipped, seen, label))
        memory.write("wide", (memory.read("wide", dtype=WIDE) + far,), dtype=WIDE)
        return (later + total, done + 1), done + 1 < passes

    count(memory, 5, ops.repeat(passes > 0, one_pass, (x, 0.0))[0] + stale)


def run(program, backend, x):
    size, dtype = x.shape[1], program.dtype
    kinds = {"x": (3, dtype), "out": (7, dtype), "wide": (1, WIDE), "flag": (1, MASK)}
    arrays = {name: allocate_rows(rows, size, kind) for name, (rows, kind) in kinds.items()}
    arrays["x"][:, :size], arrays["wide"][0, :size] = x, x[0]
    table = (np.arange(COUNT + 1) % 11 + 2).astype(dtype)
    kernel_type(backend)(program, 1).bind_all(arrays | {"table": table}).run(size, steps=2)
    return np.vstack([arrays[name][:, :size] for name in ("out", "wide", "flag")])


@pytest.mark.parametrize(("dtype", "parts"), [("float64", 1), ("float64", 2), ("float32", 1), ("float32", 2)])
def test_a_gathered_branch_in_a_loop_does_what_numpy_does(monkeypatch, rng, dtype, parts):
    monkeypatch.setattr(numba_kernel, "_branch_parts", lambda *_: parts)
    (program,) = trace_formula(busy, np.dtype(dtype), 10.0 + parts).programs  # each has its own cached code
    assert plan_gathering(program)
    rows = np.arange(COUNT)
    patterns = [
        rows % 16 == 3,
        rows % 16 < 9,
        rows == 700,
        rows >= COUNT - 2,
        rng.random(COUNT) < rows / COUNT,
    ]
    for takes in (*patterns, *(rng.random(COUNT) < share for share in (0, 0.03, 0.3, 0.7, 1))):
        x = np.array([rows, takes * rng.integers(1, 4, COUNT), rng.integers(0, 4, COUNT)])
        for part in (x, x[:, 690:701], x[:, 690:730]):
            assert_array_equal(run(program, "numba", part), run(program, "numpy", part))


def test_numpy_gives_the_same_whatever_its_blocks_grow_to(monkeypatch, rng):
    (program,) = trace_formula(busy, WIDE, 0.0).programs
    rows = np.arange(COUNT)
    x = np.array([rows, 2 * ((rows % 16 == 0) | (rows % 600 > 300)), rng.integers(0, 4, COUNT)])
    expected = run(program, "numpy", x)
    monkeypatch.setattr(numpy_blocks, "_BLOCK_BYTES", 20 * WIDE.itemsize)
    assert_array_equal(run(program, "numpy", x), expected)


def shares_scratch(memory, branch):
    memory.write(Scratch("spare", 1), (memory.read("x"),))
    return branch(lambda: memory.read(Scratch("spare", 1)))


def keeps_too_much(memory, branch):
    rows = memory.read_rows("y", 1000)
    return sum(rows, branch(lambda: rows[0] * 2))


@pytest.mark.parametrize(
    "formula",
    [
        shares_scratch,
        keeps_too_much,
        lambda memory, branch: branch(lambda: memory.read_interleaved("u", 2)[1]),
        lambda memory, branch: ops.count_up(
            memory.lookup("t", 1)[0], lambda i, x: branch(lambda: x + i), 0.0
        ),
    ],
)
def test_a_branch_that_cannot_be_moved_stays_where_it_is(formula):
    def whole(memory):
        def branch(compute):
            return ops.when(memory.read("x") > 0, compute, 0.0, gathered=True)

        memory.write("out", (formula(memory, branch),))

    assert plan_gathering(trace_formula(whole, WIDE).programs[0]) is None


def push(state, loads):
    loads.forces += state.commands * state.gain[:, None]


def pilot(state):
    return {"gain": state.gain + 0.01 * state.positions[:, 2]}


def slows(state):
    return state.linear_velocities[:, 0] - 0.9


def kick(state):
    return {"linear_velocities": state.linear_velocities * 0.5, "kicks": state.kicks + 1}


def flown(method, dtype, shape, marked, acts):
    """A few bodies rest, slide or land, among many that fly."""
    rng = np.random.default_rng(5)
    world = bp.World(
        fixed_dt=0.01, method=method, dtype=dtype, backend="numba", sleeping=bp.Sleep(0.1, 0.1, 0.05)
    )
    for name, default in (("commands", np.zeros(3)), ("gain", 0.0), ("kicks", 0.0)):
        world.add_state(name, default)
    low, lively = rng.random(COUNT) < np.linspace(0, 0.9, COUNT) ** 2, rng.random((COUNT, 1)) < 0.8
    heights = np.where(low, 0.1 + lively[:, 0] * rng.uniform(0, 0.1, COUNT), 5)
    velocities = lively * rng.normal((1, 0, 0), 0.1, (COUNT, 3))
    world.add(shape=shape, positions=np.outer(heights, (0, 0, 1)), linear_velocities=velocities)
    world.add_plane(friction=0.4)
    world.add_force_model(bp.jit(push) if marked else push)
    world.add_controller(pilot, every=3)
    event = world.add_event(bp.jit(slows), **({"action": kick, "delay": 0.013} if acts else {}))
    world.step(30, inputs={"commands": lively * rng.normal(size=(3, COUNT, 3))})
    assert 0.1 < world.touching.mean() < 0.4 and world.asleep.any() and event.counts.any()
    assert world.state["kicks"].any() == acts
    names = (*STATE, "touching", "asleep", "contact_forces", "impact_speeds")
    return [*(np.array(getattr(world, name)) for name in names), *world.state.values(), event.times]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        ("euler", "float32", bp.Box(size=(0.2, 0.2, 0.2)), True, True),
        ("verlet", "float64", bp.Sphere(0.1), True, False),
        ("rk4", "float32", bp.Sphere(0.1), False, False),
    ],
    ids=lambda options: options[0],
)
def test_contact_has_the_same_bits_without_gathering(monkeypatch, options):
    compile_program, plans = numba_kernel._compile, []

    def gathering(program):
        plans.append(plan_gathering(program))
        return compile_program(program)

    def plain(program):
        with monkeypatch.context() as patch:
            for node in program.block.walk():
                if node.block:
                    patch.setattr(node.block, "gathered", False)
            return compile_program.__wrapped__(program)

    results = []
    for compiler in (gathering, plain):
        monkeypatch.setattr(numba_kernel, "_compile", compiler)
        results.append(flown(*options))
    assert any(plans)
    for gathered, expected in zip(*results, strict=True):
        assert gathered.tobytes() == expected.tobytes()


def test_contact_with_terrain_and_an_action_can_be_gathered(monkeypatch):
    """Falling back changes no result, so nothing else would notice it."""
    programs = []
    monkeypatch.setattr(NumpyKernel, "run", lambda kernel, *_: programs.append(kernel.program))
    world = bp.World(method="rk4", backend="numpy", sleeping=True)
    world.add_state("kicks", 0.0)
    world.add(shape=bp.Box(size=(1, 2, 3)), positions=(0.5, 0.5, 5))
    world.add_terrain(np.zeros((2, 2)), 1.0)
    world.add_event(bp.jit(slows), action=kick)
    world.step()
    assert any(map(plan_gathering, programs))
