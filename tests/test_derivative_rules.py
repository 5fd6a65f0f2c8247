"""The derivative of every operation, and of the NumPy that users may call, against central differences."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close
from numpy.testing import assert_allclose

import batchphys as bp
from batchphys._trace import operations as op
from batchphys._trace.function import Function, constants
from batchphys._trace.memory import Memory
from batchphys._trace.rules import RULES
from batchphys._trace.symbols import Trace

KNOTS, VALUES = np.array([0.0, 0.3, 0.55, 0.8]), np.array([1.0, -2.0, 4.0, 3.0])
NUMERIC = [x for x in op.OPERATIONS.values() if "n" in x.takes or x is op.WHERE]


def test_every_operation_has_a_rule_for_each_operand():
    assert {x: len(x.takes) for x in op.OPERATIONS.values()} == {x: len(rule) for x, rule in RULES.items()}


def test_every_operation_has_a_form_in_jax():
    pytest.importorskip("jax")
    from batchphys._derivatives.jax_replay import FORMS

    assert FORMS.keys() == set(op.OPERATIONS.values())


def operands_of(operation, numbers, tables):
    numbers, tables = iter(numbers), iter(tables)
    kinds = {"t": lambda: next(tables), "m": lambda: next(numbers) > 0.5}
    return [kinds.get(letter, lambda: next(numbers))() for letter in operation.takes]


@pytest.mark.parametrize("operation", [x for x in NUMERIC if x is not op.ROOT], ids=str)
@np.errstate(all="ignore")
def test_a_rule_in_both_modes_and_in_jax(operation, rng):
    x = rng.uniform(0.05, 0.95, (3, 40)) + (operation.name == "arccosh")
    if operation in (op.ABSOLUTE, op.COPYSIGN, op.ELEMENTARY[np.arctan2], op.ELEMENTARY[np.remainder]):
        x *= rng.choice((-3, 1), x.shape)
    trace = Trace(op.WIDE)
    tables = Memory(trace).table("knots", 0, 4), Memory(trace).table("values", 0, 4)
    result = trace.apply(operation, *operands_of(operation, [trace.argument(op.WIDE) for _ in x], tables))
    function = Function(trace, [result])

    def source(node):
        return (
            constants(node)
            if type(node.detail) is str
            else {"knots": KNOTS, "values": VALUES}[node.detail.name]
        )

    def plain(x):
        return np.asarray(operation.numpy(*operands_of(operation, x, (KNOTS, VALUES))), float)

    step = 1e-3 if operation.gives == op.NARROW else 1e-7
    expected = np.array(
        [(plain(x + step * e) - plain(x - step * e)) / (2 * step) for e in np.eye(3)[..., None]]
    )
    tolerance = {"rtol": 1e-4 if operation.gives == op.NARROW else 1e-6, "atol": 1e-8}
    backwards = function.pull_back(source, x, [np.ones(40)], [0.0] * 3)
    for index in range(3):
        _, (forwards,) = function.push_forward(
            source, x, [np.ones(40) if i == index else 0.0 for i in range(3)]
        )
        assert_allclose(forwards + 0 * x[0], expected[index], **tolerance)
        assert_allclose(backwards[index] + 0 * x[0], expected[index], **tolerance)

    jax = pytest.importorskip("jax")
    from batchphys._derivatives.jax_replay import FORMS

    with jax.enable_x64():
        in_jax, pull = jax.vjp(
            lambda x: FORMS[operation](*operands_of(operation, x, (KNOTS, VALUES))) * 1.0, x
        )
        assert_allclose(in_jax, plain(x), rtol=1e-13)
        assert_allclose(pull(jax.numpy.ones_like(in_jax))[0], expected, **tolerance)


def at_special_values(state):
    """Each is smooth at zero or has a plain corner there, however it is put together inside."""
    x, v, q = state.x, state.linear_velocities, state.quaternions
    speed = np.linalg.norm(v, axis=1)
    return np.column_stack(
        [
            *(np.logaddexp(x, 0), np.logaddexp(x, 2 * x), np.fmod(x, 2), np.hypot(x, 0) * x, abs(x) + x),
            *(
                np.maximum(x, 0),
                np.clip(x, -1, 0),
                np.sign(x) * x * x + x,
                (1 + x) ** 2.5,
                2**x,
                abs(x) ** 1.5 * x,
            ),
            np.interp(x, [-1, 1], [3, 5]),
            np.where(x > 1, np.log(x) / x + np.sqrt(x - 1), 3 * x),
            np.where(speed > 1, v[:, 0] / speed, x),
            speed[:, None] * v + np.sqrt((v**2).sum(axis=1))[:, None],
            bp.quaternion.log(q),
            bp.quaternion.exp(v),
            bp.quaternion.slerp(q, bp.quaternion.exp(v), 0.3),
        ]
    )


def world_with(make_world, function, width):
    world = make_world(gravity=NO_GRAVITY, fixed_dt=1.0)
    world.add_state("x")
    world.add_state("y", np.zeros(width))
    world.add(count=1)
    world.add_controller(lambda state: {"y": function(state)})
    return world


def test_slopes_at_zero_and_beside_an_untaken_nan(make_world):
    world = world_with(make_world, at_special_values, 28)
    blocks = world.jacobian(1, "y", ["x", "linear_velocities", "attitudes"])["y"]
    weights = np.random.default_rng(0).normal(size=(2, 1, 28))
    gradients = world.vjp(1)[1](y=weights)
    for name, block in blocks.items():
        expected = []
        for unit in np.eye(block[0, 0].size) * 1e-8:
            ends = []
            for change in (unit, -unit):
                world.set(x=0, linear_velocities=0, quaternions=(0, 0, 0, 1))
                world.set(
                    **({"quaternions": bp.quaternion.exp(change)} if name == "attitudes" else {name: change})
                )
                ends.append(world.evaluate(at_special_values)[0])
            expected.append((ends[0] - ends[1]) / 2e-8)
        assert_close(block[0].reshape(28, -1), np.transpose(expected), 1e-7)
        assert_close(gradients[name].ravel(), expected @ weights[1, 0], 1e-6)


@pytest.mark.slow
def test_the_same_in_jax():
    jax = pytest.importorskip("jax")
    world = world_with(lambda **options: bp.World(backend="numpy", **options), at_special_values, 28)
    names = ["x", "linear_velocities"]
    with jax.enable_x64():
        state, step = world.to_jax()
        found = jax.jacrev(lambda start: step(state | start)["y"][0])({name: state[name] for name in names})
    for name, block in world.jacobian(1, "y", names)["y"].items():
        assert_close(found[name][:, 0], block[0])


def test_a_step_has_no_slope_and_a_root_of_zero_is_not_passed_off_as_flat(make_world):
    world = world_with(make_world, lambda state: np.column_stack([np.sign(state.x), np.sqrt(state.x)]), 2)
    with pytest.warns(bp.DerivativeWarning, match="row 0, have derivatives that are not finite"):
        assert world.jacobian(1, "y", "x")["y"]["x"].tolist() == [[0, np.inf]]
    _, pull = world.vjp(1, wrt="x")
    assert pull(y=[[[0, 0]], [[1, 0]]])["x"] == 0
    with pytest.warns(bp.DerivativeWarning):
        assert pull(y=[[[0, 0]], [[0, 1]]])["x"] == np.inf


def beside_steep_points(state):
    x = state.x
    flat = np.sqrt(np.maximum(x - 1, 0)), np.sqrt(2 * x * x) * x, np.arccos(np.clip(x + 2, -1, 1))
    corners = x**0 + x**20, np.copysign(x, 1), np.interp(x, [-1, 0], [3, 5])
    return np.column_stack([*(x + y for y in (*flat, *corners)), np.where(x >= 0, np.sqrt(x), 0)])


@pytest.mark.parametrize("mode", ["jacfwd", "jacrev"])
def test_in_jax_a_steep_point_shows_only_where_it_counts(mode):
    jax = pytest.importorskip("jax")
    world = world_with(lambda **options: bp.World(backend="numpy", **options), beside_steep_points, 7)
    with jax.enable_x64():
        state, step = world.to_jax()
        found = jax.jit(getattr(jax, mode)(lambda x: step(state | {"x": x})["y"]))(state["x"])
    assert found.ravel().tolist() == [1] * 6 + [np.inf]
