"""`to_jax`, against the world's own step and its own derivatives."""

import functools

import numpy as np
import pytest
from differentiable_world import EVERY, STEPS, busy_world, value_of
from helpers import STATE, assert_close, run_python, tumbling

import batchphys as bp

jax = pytest.importorskip("jax")
make_world = functools.partial(bp.World, backend="numpy")
# These are run once, so it is the compiling that counts.
jit = functools.partial(
    jax.jit, compiler_options={"xla_disable_hlo_passes": "fusion", "xla_backend_optimization_level": 0}
)


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64():
        yield


def after(step, state, steps):
    return jax.lax.scan(lambda state, _: (step(state), None), state, length=steps)[0]


def assert_follows(world, steps, atol, names=STATE):
    state, step = world.to_jax()
    state = jit(lambda state: after(step, state, steps))(state)
    world.step(steps)
    for name in names:
        assert state[name].dtype == getattr(world, name).dtype
        assert_close(np.asarray(state[name], float), getattr(world, name), atol)
    return state


@pytest.mark.slow
def test_its_gradient_is_that_of_vjp_moving_and_at_rest(method):
    world, inputs = busy_world(make_world, method)
    world.set(inertias=world.inertias)  # in JAX they do not follow the masses
    state, step = world.to_jax()
    weights = {x: np.random.default_rng(1).normal(size=state[x].shape) for x in (*STATE, "thrust")}

    def loss(start):
        first = state | start | {"commands": state["commands"]}
        first["quaternions"] /= jax.numpy.linalg.norm(first["quaternions"], axis=1, keepdims=True)
        commands = start["commands"].repeat(EVERY, axis=0)
        end, _ = jax.lax.scan(lambda now, x: (step(now | {"commands": x}), None), first, commands)
        return sum((end[name] * x).sum() for name, x in weights.items())

    differentiate = jit(jax.value_and_grad(loss))
    for _ in range(2):
        path, pull = world.vjp(STEPS, STEPS, inputs)
        expected = pull({name: [0 * x, x] for name, x in weights.items()})
        del expected["attitudes"]
        value, found = differentiate({name: value_of(world, name) for name in expected} | inputs)
        assert value == pytest.approx(sum((path[x][-1] * y).sum() for x, y in weights.items()), abs=1e-12)
        for name, gradient in expected.items():
            assert_close(found[name], gradient, 1e-10)
        world.set(
            positions=(-0.1, -0.2, 0), quaternions=(0, 0, 0, 1), linear_velocities=0, angular_velocities=0
        )
        world.set(masses=1, wind=0, linear_damping=0, angular_damping=0, gravity_scale=1)


@pytest.mark.slow
def test_events_have_the_same_derivatives_under_vmap():
    world = make_world(fixed_dt=0.1)
    world.add_state("wind", (2.0, -1.0, 0.0))
    world.add(positions=[(0, 0, 2), (0, 0, 99)], linear_velocities=(9, 0, 5))
    world.add_force_model(bp.Drag(0.1, wind="wind"))
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), terminal=True, name="landing")
    state, step = world.to_jax()

    def loss(start):
        end = after(step, state | start, 15)
        return end["landing.times"][0] + end["positions"][:, 0].sum()

    names = ["wind", "masses", "positions"]
    found = jit(jax.vmap(jax.grad(loss)))({name: jax.numpy.stack([state[name]] * 2) for name in names})
    path, pull = world.vjp(15, 15, wrt=names)
    weights = np.zeros_like(path.positions)
    weights[-1, :, 0] = 1
    for name, gradient in pull({"landing.times": [1, 0]}, positions=weights).items():
        assert_close(found[name], gradient, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "shape"), [("euler", bp.Box((0.3, 0.4, 0.5))), ("verlet", bp.Sphere(0.2))]
)
def test_bodies_land_on_planes(method, shape, rng):
    world = make_world(method=method, sleeping=method == "euler")
    world.add_plane(restitution=0.3)
    world.add_plane((1, 0, 1), (-0.4, 0, 0))
    world.add(
        shape=shape, positions=(0, 0, 0.4), quaternions=rng.normal(size=(5, 4)), linear_velocities=(-1, 0, -1)
    )
    state = assert_follows(world, 15, 1e-7, (*STATE, "touching"))
    assert state["has_touched"].all()


def test_a_static_body_spoils_no_gradient():
    world = make_world(fixed_dt=1, gravity=(0, 0, 0))
    world.add(positions=[(0, 0, 0), (2, 0, 0)], masses=(0, 1), inertias=[(0, 0, 0), (1, 1, 1)])
    world.add_force_model(bp.CentralGravity(8.0))
    state, step = world.to_jax()
    names = ["positions", "inertias"]
    found = jit(jax.grad(lambda x: step(state | x)["positions"][:, 0].sum()))({x: state[x] for x in names})
    assert_close(found["positions"], [(1, 0, 0), (1 + 2 * 8 / 2**3, 0, 0)])
    assert_close(found["inertias"], 0)


@pytest.mark.slow
def test_actions_and_error_control(rng):
    world = make_world(method=bp.Adaptive(1e-6, 1e-6), fixed_dt=0.5)
    world.add(**tumbling(rng, 3) | {"positions": (0, 0, 1)})
    bounce = lambda state: {"linear_velocities": state.linear_velocities * (1, 1, -0.8)}  # noqa: E731
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), action=bounce, repeat=True, name="hop")
    state = assert_follows(world, 3, 1e-8)
    assert state["hop.counts"].tolist() == world.events["hop"].counts.tolist() != [0] * 3


def test_float32_needs_no_flag_and_float64_says_that_it_does(rng):
    with jax.enable_x64(False):
        world = make_world(dtype="float32", method="rk4")
        world.add(**tumbling(rng, 3))
        world.add_force_model(
            bp.jit(lambda state, loads: loads.add_force(state.positions * np.sin(state.time)))
        )
        world.step(20)
        world.apply_torque((1, 2, 3))
        assert assert_follows(world, 10, 1e-5)["steps"] == 30
        with pytest.raises(ValueError, match="jax_enable_x64"):
            make_world().to_jax()


def test_a_state_that_does_not_fit_is_refused():
    world = make_world()
    world.add(count=2)
    state, step = world.to_jax()
    with pytest.raises(ValueError, match=r"'masses' of shape \(2,\); got \(3,\)"):
        step(state | {"masses": np.ones(3)})
    with pytest.raises(ValueError, match=r"would ignore \['position'\]"):
        step(state | {"position": np.ones(3)})


def test_jax_is_an_extra():
    code = """
        import sys
        import batchphys as bp
        world = bp.World(backend="numpy")
        world.add(count=1)
        world.jacobian(1, "positions", "masses")
        print("jax" in sys.modules)
        sys.modules["jax"] = None
        try:
            world.to_jax()
        except ImportError as error:
            print(error)
    """
    assert run_python(code).startswith("False\nto_jax needs jax, from the extra 'jax'")
