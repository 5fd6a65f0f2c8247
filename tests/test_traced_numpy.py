"""The NumPy that can be traced, against the same function on plain arrays; and what is refused."""

import argparse
import collections
import dataclasses
import enum
import functools
import math
import types
import typing
from unittest import mock

import numpy as np
import pytest
import scipy.special
from helpers import refused, tilted_tensors, tumbling
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

import batchphys as bp
from batchphys import quaternion as Q

COUNT = 37
RNG = np.random.default_rng(0)
MATRIX, TABLE, CURVE = (
    RNG.normal(size=(4, 3)),
    RNG.normal(size=(9, 7)),
    np.sort(RNG.normal(size=(40, 2)), axis=0),
)
GRID = (np.linspace(-4, 4, 9), np.geomspace(1, 9, 7) - 5)
SURFACE = RegularGridInterpolator(GRID, TABLE)
FIELD = RegularGridInterpolator(
    (GRID[0] / 4, GRID[1][::-1]), RNG.normal(size=(9, 7, 3)), bounds_error=False, fill_value=2
)
PER_BODY = RNG.normal(size=COUNT)


def build(backend="numpy", dtype="float64"):
    rng = np.random.default_rng(1)
    world = bp.World(backend=backend, dtype=dtype, fixed_dt=0.3, gravity=(0, 0, 0))
    world.add_state("grid", np.zeros((2, 3)))
    world.add(count=COUNT)
    world.step()
    bodies = tumbling(rng, COUNT) | {"inertias": None, "inertia_tensors": tilted_tensors(rng, COUNT)}
    world.set(**bodies, grid=rng.normal(size=(COUNT, 2, 3)))
    return world


def on_plain_arrays(world, function):
    seen, world = [], world.copy()
    world.add_force_model(lambda state, loads: seen.append([np.array(part) for part in function(state)]))
    world.step()
    return seen[0]


def operators(s):
    x, m = s.positions, s.masses
    yield from (
        x + 1,
        2 - x,
        x * m[:, None],
        3 / x,
        -x,
        +x,
        abs(x),
        x // 0.3,
        x % -0.7,
        x * (1, 2, 3),
        MATRIX[0] - x,
    )
    yield from (x**2, x**-3, m**0.5, m**2.0, m**1.7, 2**x, m**m, x**0, np.float64(2) * x, x**9)
    yield from (x > 0, x <= x[:, ::-1], x == x[:, :1], x != 0, (x > 0) & (x < 1), (x > 0) | True, ~(x > 0))
    yield from ((x > 0) ^ (x > 1), (x > 0) * x, (x > 0) + (x > 1), 1 - (x > 0), np.logical_and(x, x > 0))
    yield from ((3 * x).astype(int), (3 * x).astype(int) // 2, (x > 0).astype(float), x.astype(bool))


def functions(s):
    x, m = s.positions, s.masses
    yield from (
        f(x) for f in (np.sign, np.floor, np.ceil, np.rint, np.trunc, np.square, np.exp, np.expm1, np.sinc)
    )
    yield from (f(x) for f in (np.sin, np.cos, np.arctan, np.tanh, np.sinh, np.arcsinh, np.cbrt, np.radians))
    yield from (
        f(m) for f in (np.sqrt, np.log, np.log2, np.log10, np.log1p, np.arccosh, np.isfinite, np.isnan)
    )
    yield from (f(m / 4) for f in (np.arcsin, np.arccos, np.arctanh, np.tan, np.reciprocal, np.degrees))
    pairs = (
        np.hypot,
        np.arctan2,
        np.minimum,
        np.maximum,
        np.fmin,
        np.fmax,
        np.copysign,
        np.fmod,
        np.logaddexp,
    )
    yield from (f(x, s.linear_velocities) for f in pairs)
    yield from (np.where(x > 0, x, 0), np.where(m > 2, 1, -1), np.clip(x, -1, m[:, None]), x.clip(max=0.2))
    yield from (
        np.select([m > 2.5, m > 1.5], [m, 7]),
        np.round(x, 1),
        np.polyval([1, 2, 3], m),
        np.heaviside(x, 1),
    )
    yield np.nan_to_num(np.where(x > 0, np.nan, x), nan=4)
    yield np.divide(1, x, out=np.zeros_like(x), where=x > 0)


def layouts(s):
    x, g = s.positions, s.grid
    yield from (
        x[:, 2],
        x[..., -1],
        x[:, 1:],
        x[:, [2, 0]],
        x[:, None, :],
        x[:, [True, False, True]],
        g[:, 1, ::2],
    )
    yield from (
        g.reshape(-1, 6),
        g.reshape(len(g), 3, 2),
        g.reshape((g.shape[0], -1)),
        g.transpose(0, 2, 1),
        g.mT,
    )
    yield from (
        x.T[1],
        x.T[:2].T,
        np.moveaxis(g, 0, -1)[1].T,
        np.roll(x, 1, axis=1),
        np.flip(x, -1),
        x[:, :1].squeeze(),
    )
    yield from (
        np.tile(x, 2),
        np.repeat(x, 2, axis=1),
        np.expand_dims(x, 1),
        np.take(x, [1, 1], axis=1),
        x[:, :1].ravel(),
    )
    a, b, c = x.T
    yield from (
        np.stack([c, a], 1),
        np.stack([a, b]).T,
        np.column_stack([a, x]),
        np.concatenate([x, x], axis=-1),
    )
    yield from (
        np.hstack([x, g[:, 0]]),
        np.vstack([a, b]).T,
        *np.split(x, 3, axis=1),
        np.broadcast_to(MATRIX[0], x.shape) * x,
    )
    yield from (
        np.zeros_like(x),
        np.ones_like(a, bool),
        np.full_like(g, 2.5),
        np.column_stack([a, np.ones(len(s))]),
    )


def assignments(s):
    y = np.empty_like(s.grid)
    y[:, 0], y[:, 1, :2], y[..., 1, 2] = s.positions, (1, 2), s.masses
    view = y[:, 0]
    view *= 2
    first, _, _ = view.T
    first += 1
    y.reshape(-1, 6)[:, 4] = s.time
    yield y.copy()
    y[y < 0] = 0
    y[s.masses > 2] = s.grid[s.masses > 2] * 3
    y[s.positions[:, 0] > 0, 1, 0] -= 5
    whole = np.zeros_like(s.masses, int)
    whole[:] = s.masses
    yield from (y, whole)


def products(s):
    x, v, g, r = s.positions, s.linear_velocities, s.grid, s.matrices
    yield from (
        x @ MATRIX.T,
        x @ MATRIX[0],
        (MATRIX @ x.T).T,
        r @ r,
        (r @ x[..., None])[..., 0],
        g @ r,
        MATRIX @ r,
    )
    yield from (
        np.dot(x, MATRIX.T),
        x.dot(MATRIX[1]),
        np.vecdot(x, v),
        np.cross(x, v),
        np.cross((0, 0, 1), x),
    )
    yield from (np.einsum("ij,ij->i", x, v), np.einsum("nji,nj->ni", r, x), np.einsum("...i,...j", x, v))
    yield from (
        np.einsum("nii->n", r),
        np.einsum("ni,nij,nj->n", x, s.inertia_tensors, v),
        np.outer(s.masses, (1, 2)),
    )
    yield from (np.linalg.norm(x, axis=1), np.linalg.norm(x, 1, -1, True), np.linalg.norm(x, np.inf, 1))
    yield from (np.linalg.norm(g, axis=(1, 2)), np.cross(x.T, v.T, axis=0).T, np.trace(r, axis1=1, axis2=2))


def reductions(s):
    x, g = s.positions, s.grid
    yield from (
        x.sum(1),
        np.sum(g, axis=(1, 2)),
        g.min(1),
        np.max(g, -1, keepdims=True),
        x.T.prod(0),
        x.mean(-1),
    )
    yield from (
        (x > 0).any(1),
        np.all(x > -1, axis=1),
        (x > 0).sum(1),
        np.add.reduce(g, 1),
        np.cumsum(g, axis=2),
    )


def tables(s):
    x, y, _ = s.positions.T
    yield from (
        np.interp(x, *CURVE.T),
        np.interp(s.positions, [0, 1], [2, 5], left=-1, right=9),
        np.interp(x, [1], [4]),
    )
    yield from (
        np.interp(x, [3, 1, 2], [4, 5, 7], period=4),
        np.searchsorted(CURVE[:, 0], x),
        x * np.interp(s.time, *CURVE.T),
    )
    i, j = np.floor(x).astype(int), np.clip(y + 3, 0, 6).astype(int)
    yield from (
        TABLE[i, j],
        TABLE[i],
        TABLE.T[j, 2],
        np.take(CURVE[:, 1], j),
        (TABLE > 0)[i, j],
        np.array([1, 5])[j % 2],
    )
    yield from (SURFACE((x, y)), SURFACE(s.positions[:, :2]), FIELD(np.stack([x, y], -1)))


def plain_makers(s):
    x, y, z = s.positions.T
    forces = np.zeros((len(s), 3))
    forces[:, 2] = x
    forces += np.array([np.cos(s.time), np.sin(s.time), 0])
    yield from (forces, np.array([x, y * z]).T, np.asarray(s.masses), np.full(len(s), s.time))


class Side(enum.IntEnum):
    LEFT, RIGHT = 0, 1


class Rig(typing.NamedTuple):
    table: np.ndarray
    side: Side


@dataclasses.dataclass(frozen=True)
class Switch:
    table: np.ndarray

    def __bool__(self):
        return False

    def __getitem__(self, key):
        return self.table[key]

    def doubled(self, x):
        return np.array([x, 2 * x]).T


RIG, SWITCH = Rig(TABLE[0], Side.RIGHT), Switch(TABLE[1])


def options_beside_plain_makers(s):
    x = s.masses
    index, turn, wind = x.astype(int), np.eye(3), np.array([0, 0, 1.0])
    turn[0, 0] = np.cos(s.time)
    wind[1] = math.sqrt(np.ones(4).sum()) if np.diag(wind)[2, 2] > 0 else 9
    wind *= s.time
    yield from (s.positions @ turn + wind, s.positions[:, RIG.side], s.positions[:, np.array([2, 0])])
    yield from (RIG.table[index], SWITCH[index], SWITCH.doubled(x), np.max([x, 4 - x], axis=0))
    yield x * (RIG.side is Side.RIGHT) + isinstance(SWITCH, Switch) + (5 if SWITCH else 0)


def copies_and_views(s):
    x, time = s.positions.copy(), s.time + 1
    phase = time
    phase %= 0.25
    for copy in (x[:, 2].flatten(), np.clip(x, None, None), x.astype(float)):
        copy += 1
    view = x.astype(x.dtype, copy=False)
    view *= 2
    yield from (x + time + phase + round(time), np.sum(x, 1, int), np.reshape(s.grid, (-1, 6), order="F"))
    yield from (
        x.argmax(1),
        np.argmin(s.grid, 1),
        np.diff(x),
        np.isclose(x, x[:, :1]),
        np.count_nonzero(x > 0, 1),
    )


def quaternions(s):
    q, x, fixed = s.quaternions * 2, s.positions, Rotation.from_rotvec((1, 2, 3))
    yield from (
        Q.rotate(q, x),
        Q.rotate(q, (0, 0, 1), inverse=True),
        Q.rotate(fixed, x),
        Q.conjugate(q),
        Q.log(q),
    )
    yield from (
        Q.multiply(q, fixed),
        Q.multiply((1, 2, 3, 4), q, scalar_first=True),
        Q.exp(x),
        Q.exp(x / 9),
        Q.to_matrix(q),
    )
    yield from (Q.slerp(q, Q.exp(x), s.masses / 3), Q.from_matrix(s.matrices), Q.rotate(q[:, None], s.grid))
    yield from (Q.rotate(Q.exp((0, 0, s.time)), x), s.body_rates, s.body_velocities, s.inertias, s.stopped)


@pytest.mark.parametrize(
    "cases",
    [
        operators,
        functions,
        layouts,
        assignments,
        products,
        reductions,
        tables,
        plain_makers,
        options_beside_plain_makers,
        copies_and_views,
        quaternions,
    ],
)
def test_it_gives_what_numpy_gives(backend, dtype, cases):
    world = build(backend, dtype)
    found = world.evaluate(lambda state: tuple(cases(state)))
    for index, (ours, theirs) in enumerate(zip(found, on_plain_arrays(world, cases), strict=True)):
        assert (ours.shape, ours.dtype.kind, ours.flags.c_contiguous) == (
            theirs.shape,
            theirs.dtype.kind,
            True,
        ), index
        tolerance = 30 * np.finfo(dtype).eps
        assert_allclose(
            ours.astype(float), theirs.astype(float), tolerance, tolerance, False, f"case {index}"
        )


def test_a_nan_is_not_lost(backend):
    def cases(s):
        x = s.grid[:, 0, 0]
        sums = x * 0, 0 / x, x * np.zeros_like(x), s.grid[:, 0] @ (0, 1, 0), x - x
        return (
            *sums,
            np.maximum(x, 0),
            np.clip(x, 0, 1),
            np.sign(x),
            s.grid.max((1, 2)),
            np.interp(x, *CURVE.T),
        )

    world = build(backend)
    world.state["grid"][0, 0, 0] = np.nan
    assert [np.isnan(result).nonzero()[0].tolist() for result in world.evaluate(cases)] == [[0]] * 10


def test_what_would_raise_outside_a_table_is_nan(backend):
    world = build(backend)
    world.positions[0] = 100
    for result in world.evaluate(
        lambda s: (TABLE[s.positions[:, 0].astype(int), 0], SURFACE(s.positions[:, :2]))
    ):
        assert np.isnan(result).nonzero()[0].tolist() == [0]
    assert np.isnan(world.evaluate(lambda s: Q.from_matrix(2 * s.matrices))).all()
    with pytest.raises(ValueError, match="whole numbers; row 0"):
        world.evaluate(lambda s: np.arange(9)[s.positions[:, 0].astype(int)])


def test_time_keeps_float64_in_a_float32_world(backend):
    world = bp.World(backend=backend, dtype="float32", fixed_dt=1e7 + 0.001)
    world.add()
    world.step()
    phase = world.evaluate(lambda s: np.sin(100 * s.time) * s.masses)
    assert_allclose(phase, math.sin(100 * world.time), atol=1e-6)


class Wing:
    __slots__ = ("table",)
    scale = 2.0

    def __init__(self):
        self.table = TABLE[0].copy()

    def lift(self, angles):
        return self.scale * self.table[(angles > 0).astype(int)]

    def __call__(self, state):
        return self.lift(state.positions[:, 0])


def test_evaluate_follows_what_a_function_captures(backend, monkeypatch):
    world, wing, settings, goal, gains = (
        build(backend),
        Wing(),
        types.SimpleNamespace(gain=1),
        np.zeros(3),
        {"p": 1},
    )

    def function(state):
        return (
            (state.positions - goal)[:, 0] * settings.gain * gains["p"]
            + wing(state)
            + MATRIX[0, 0]
            + world.time
        )

    changes = [
        lambda: None,
        lambda: goal.fill(3),
        lambda: setattr(settings, "gain", 0),
        lambda: setattr(settings, "gain", 2),
        lambda: gains.update(p=5),
        lambda: wing.table.fill(7),
        lambda: monkeypatch.setattr(Wing, "scale", 3.0),
        lambda: monkeypatch.setitem(globals(), "MATRIX", 2 * MATRIX),
        world.step,
        lambda: world.add(count=100),
        lambda: world.remove(None),
    ]
    for change in changes:
        change()
        for each in (function, wing, functools.partial(lambda state, k: state.masses * k, k=gains["p"])):
            assert_allclose(world.evaluate(each), each(world), 1e-14, 1e-14)


def test_evaluate_traces_once_and_gives_new_arrays(backend):
    world = build(backend)
    first = world.evaluate(observe := lambda s: {"x": s.positions, "m": s.masses})
    with mock.patch("batchphys._stepping.evaluation.trace_function", None):
        second = world.evaluate(observe)
    assert list(first) == ["x", "m"]
    assert_array_equal(second["x"], world.positions)
    assert not np.shares_memory(first["m"], second["m"])


def test_evaluate_sees_into_other_worlds_and_objects():
    world, other, rng = build(), build(), np.random.default_rng(0)
    arguments, queue, switch = argparse.Namespace(k=1), collections.deque([1]), Switch(np.ones(1))
    cases = [
        (lambda s: s.masses * other.positions[0, 0], other.step),
        (lambda s: s.masses * world.masses[0], lambda: world.set(0, masses=9)),
        (lambda s: s.masses * arguments.k, lambda: setattr(arguments, "k", 2)),
        (lambda s: s.masses * queue[-1], lambda: queue.append(3)),
        (lambda s: s.masses * switch[0], lambda: switch.table.fill(4)),
        (lambda s: s.masses * dataclasses.astuple(switch)[0], lambda: switch.table.fill(5)),
    ]
    for function, change in cases:
        world.evaluate(function)
        change()
        assert_array_equal(world.evaluate(function), function(world))
    assert len({world.evaluate(lambda s: s.masses + rng.normal())[0] for _ in range(3)}) == 3


def test_the_worlds_own_array_is_refused_with_one_body_too():
    world = bp.World()
    world.add()
    with refused(world, TypeError, "Read them from `state`"):
        world.add_force_model(bp.jit(lambda state, loads: loads.add_force(world.linear_velocities)))
    with refused(world, AttributeError, "no attribute 'position'"):
        world.add_state("height", derivative=bp.jit(lambda state: state.position[:, 2]))


def branch(s, loads):
    if s.positions[:, 2] > 0:
        loads.forces += 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (branch, r"line \d+, `if s.positions\[:, 2\] > 0:`.*np\.where"),
        (lambda s, f: max(s.time, 1), "np.maximum"),
        (lambda s, f: math.sin(s.time), "not those of `math`"),
        (lambda s, f: s.positions.sum(), "mixes rows"),
        (lambda s, f: s.positions.mean(axis=0), "mixes rows"),
        (lambda s, f: (s.masses > 0).any(), "mixes rows"),
        (lambda s, f: np.linalg.norm(s.positions), "axis=-1"),
        (lambda s, f: s.positions[0], "mixes rows"),
        (lambda s, f: s.positions[::-1], "mixes rows"),
        (lambda s, f: s.positions[:1000], "handle"),
        (lambda s, f: f.forces[[0, 1]], "handle"),
        (lambda s, f: f.forces[PER_BODY > 0], "add_state"),
        (lambda s, f: np.roll(s.masses, 1), "mixes rows"),
        (lambda s, f: np.flip(s.positions), "mixes rows"),
        (lambda s, f: s.positions.reshape(3, -1), "mixes rows"),
        (lambda s, f: np.concatenate([s.masses, s.masses]), "mixes rows"),
        (lambda s, f: np.stack([s.matrices[:, 0], s.positions], 0)[:, 0], "mixes rows"),
        (lambda s, f: s.masses[:, None] - s.masses, "mixes rows"),
        (lambda s, f: s.positions @ s.positions.T, "mixes rows"),
        (lambda s, f: np.einsum("ij->j", s.positions), "mixes rows"),
        (lambda s, f: np.cumsum(s.masses), "mixes rows"),
        (lambda s, f: list(s.positions), "mixes rows"),
        (lambda s, f: np.where(s.masses > 2), "mixes rows"),
        (lambda s, f: s.masses[s.masses > 2] + s.masses[s.masses > 1], "different bodies"),
        (lambda s, f: f.forces.fill(1 / len(s)), "number of bodies"),
        (lambda s, f: f.forces.fill(len(s) > 1000), "number of bodies"),
        (lambda s, f: s.masses * np.arange(len(s)), "add_state"),
        (lambda s, f: s.masses * PER_BODY, "add_state"),
        (lambda s, f: f.forces.__iadd__(PER_BODY[:, None] * s.time), "add_state"),
        (lambda s, f: f.add_force(np.zeros((COUNT, 3))), "add_state"),
        (lambda s, f: np.column_stack([s.masses, PER_BODY]), "add_state"),
        (lambda s, f: np.sort(s.positions), "numpy.sort is not among"),
        (lambda s, f: s.positions.std(1), "std is not among"),
        (lambda s, f: s.positions.max(1, initial=0), "np.max with initial is not among"),
        (lambda s, f: s.positions.astype(np.int8), "int8 is not among"),
        (lambda s, f: np.einsum("nii->ni", s.matrices).fill(0), "read-only"),
        (lambda s, f: f.forces.fill(1 / min(len(s), 10)), "number of bodies"),
        (lambda s, f: scipy.special.erf(s.masses), "erf is not among"),
        (lambda s, f: Rotation.from_quat(s.quaternions), "leave the function unmarked"),
        (lambda s, f: np.interp(0.5, [0, 1], s.masses), "captured table"),
        (lambda s, f: np.interp(s.masses, [1, 0], [0, 1]), "rising"),
        (lambda s, f: TABLE[s.masses], "whole numbers"),
        (lambda s, f: s.positions @ MATRIX, "do not fit"),
        (lambda s, f: s.positions.fill(0), "read-only"),
        (lambda s, f: s.velocities, "no attribute 'velocities'"),
        (lambda s, f: setattr(f, "forces", s.masses), r"loads\.forces must have shape"),
        (lambda s, f: f.add_force(s.positions, frame="local"), "frame must be"),
        (lambda s, f: -s.positions, "must add to `loads` and return None"),
        (lambda s: None, "positional argument"),
    ],
)
def test_what_cannot_be_traced_is_refused_when_it_is_added(model, message):
    world = build()
    place = r"force model 'wing', at .*test_traced_numpy.py, line \d+"
    with refused(
        world, (TypeError, ValueError, AttributeError, IndexError), f"(?s)(?=.*{place})(?=.*{message})"
    ):
        world.add_force_model(bp.jit(model), name="wing")
