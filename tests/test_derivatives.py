"""`vjp` and `jacobian`, against central differences of `step` and against closed forms."""

import copy
import functools
import pickle

import numpy as np
import pytest
from differentiable_world import EVERY, STEPS, TURNS, busy_world, changed, slope, value_of
from helpers import NO_GRAVITY, STATE, assert_close, refused, state_of, tumbling
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

G = 9.81
SEEN = (*STATE, "thrust", "throttle")


def flat(arrays):
    return np.concatenate([np.reshape(x, (*np.shape(x)[:2], -1)) for x in arrays], axis=2)


def frames(world, inputs):
    found = [[value_of(world, name) for name in SEEN]]
    for turn in inputs["commands"]:
        world.step(EVERY, inputs={"commands": turn[None]})
        found.append([value_of(world, name) for name in SEEN])
    return flat(zip(*found, strict=True))


@functools.cache
def differences(method, at_rest):
    """For each cause: (frames, bodies, components of all that is seen, its own shape)."""
    world, inputs = busy_world(functools.partial(bp.World, backend="numpy"), method, at_rest)
    shapes = {name: value_of(world, name).shape[1:] for name in (*STATE, *world.state, "masses")}
    shapes |= {"attitudes": (3,), "linear_damping": (), "angular_damping": (), "gravity_scale": ()}
    del shapes["commands"]

    def of(name):
        return lambda change: frames(changed(world, name, change), inputs)

    found = {name: slope(of(name), x, one_sided=name.endswith("damping")) for name, x in shapes.items()}
    found["commands"] = slope(
        lambda x: frames(copy.deepcopy(world), {"commands": inputs["commands"] + x[:, None]}), (TURNS, 2)
    )
    found["inertias"] = slope(of("inertias"), (3,))[:, :1]  # `set` would part the other's from its shape
    return found


@pytest.mark.slow
@pytest.mark.parametrize("at_rest", [False, True], ids=["moving", "at rest"])
def test_both_modes_match_central_differences(make_world, method, at_rest):
    (world, inputs), expected = busy_world(make_world, method, at_rest), differences(method, at_rest)
    path, pull = world.vjp(STEPS, EVERY, inputs)
    weights = {name: np.random.default_rng(1).normal(size=path[name].shape) for name in SEEN}
    gradients = pull(weights)
    blocks = world.jacobian(
        STEPS, SEEN, [name for name in expected if name != "commands"], inputs, every=EVERY
    )
    assert gradients.keys() == expected.keys()
    gradients["commands"] = gradients["commands"].swapaxes(0, 1)
    for name, slopes in expected.items():
        bodies, shape = slopes.shape[1], slopes.shape[3:]
        total = np.einsum("fnc,fnc...->n...", flat(weights.values())[:, :bodies], slopes)
        assert_close(gradients[name][:bodies], total, 1e-5)
        if name != "commands":
            found = np.concatenate([blocks[x][name].reshape(3, 2, -1, *shape) for x in SEEN], axis=2)
            assert_close(found[:, :bodies], slopes, 2e-6)
    assert_array_equal(flat(path[name] for name in SEEN), frames(world, inputs))
    assert_close(path.times, (0, 0.15, 0.3))


def falling(make_world, count=2, **options):
    world = make_world(**options)
    world.add_state("push", np.zeros(3))
    world.add(count=count, masses=2)
    world.add_force_model(bp.jit(lambda state, loads: loads.add_force(state.push)))
    return world


@pytest.mark.parametrize("shared", [False, True])
def test_inputs_over_many_segments_from_a_later_start(make_world, shared, dtype):
    world, steps, turns = falling(make_world, dtype=dtype), 150, 3
    world.step(7)
    world.fixed_dt = h = 0.01
    inputs = {"push": np.ones((turns, 3) if shared else (turns, 2, 3))}
    path, pull = world.vjp(steps, 75, inputs, wrt=["push", "linear_velocities"])
    inputs["push"][...] = np.nan  # neither this nor what the world does next matters
    world.set(masses=5)
    weights = np.zeros_like(path.positions)
    weights[1:, :, 0] = 1
    # Euler's position after n steps has the force of step k, from 0, with the weight (n - k) h^2 / m.
    each = (
        sum(np.maximum(n - np.arange(steps), 0) for n in (75, 150)).reshape(turns, -1).sum(axis=1) * h * h / 2
    )
    for _ in range(2):
        gradients = pull(positions=weights)
        assert gradients["push"].shape == inputs["push"].shape and gradients["push"].dtype == dtype
        assert_allclose(gradients["push"][..., 0].T, each * 2 if shared else [each] * 2, rtol=1e-5)
        assert_allclose(gradients["linear_velocities"], [(2.25, 0, 0)] * 2, rtol=1e-5)
    assert_close(path.times, 7 / 60 + np.array([0, 0.75, 1.5]))


def test_the_jacobian_of_inputs_and_of_things_that_never_change(make_world):
    world = falling(make_world, fixed_dt=1)
    blocks = world.jacobian(2, "linear_velocities", ["push", "masses"], {"push": np.full((2, 3), 4)}, every=1)
    assert_close(blocks["linear_velocities"]["masses"][:, 0, 0], (0, -1, -2))
    expected = np.einsum("ft,ij->fitj", [(0, 0), (0.5, 0), (0.5, 0.5)], np.eye(3))
    assert_close(blocks["linear_velocities"]["push"], expected[:, None])
    last = world.jacobian(2, "linear_velocities", "push", {"push": np.ones((2, 3))})
    assert_close(last["linear_velocities"]["push"], expected[-1])
    assert_close(world.jacobian(0, "push", "push")["push"]["push"], np.eye(3))


def test_nothing_changes_the_world_and_pending_loads_act(make_world):
    world = falling(make_world)
    world.apply_force((0, 6, 0))
    before = pickle.dumps(state_of(world)), world.time
    assert_close(
        world.jacobian(60, "linear_velocities", "masses")["linear_velocities"]["masses"], (0, -1.5, 0)
    )
    path, _ = world.vjp(60, 60)
    assert (pickle.dumps(state_of(world)), world.time) == before
    world.step(60)
    assert_array_equal(path.positions[-1], world.positions)


def test_bodies_that_are_held_or_locked_or_lost(make_world, method):
    world = make_world(method=method, fixed_dt=0.5)
    world.add(
        masses=(0, 1, 1, 1), kinematic=(False, True, False, False), inertias=[(0, 0, 0)] + [(1, 2, 3)] * 3
    )
    world.set(2, linear_locks=(True, False, False))
    world.add_force_model(
        bp.jit(lambda state, loads: loads.add_force(1 / state.masses[:, None] * np.ones(3)))
    )
    world.linear_velocities[3] = np.nan
    world.angular_velocities[3] = np.nan
    path, pull = world.vjp(2, 2)
    with pytest.warns(bp.DerivativeWarning, match="1 of the bodies, the first in row 3"):
        gradients = pull(positions=np.ones_like(path.positions), quaternions=np.ones_like(path.quaternions))
    assert_close(gradients["linear_velocities"][:3], [(0, 0, 0), (1, 1, 1), (0, 1, 1)])
    assert_close(gradients["positions"][:3], 2)
    assert not gradients["masses"][:2].any()


def kepler(state, time):
    """Lagrange's f and g for mu = 1. It takes complex numbers, for exact derivatives."""
    position, velocity = state[:3], state[3:]
    radius = np.sqrt(position @ position)
    axis = 1 / (2 / radius - velocity @ velocity)
    sine, cosine, swept = position @ velocity / np.sqrt(axis), 1 - radius / axis, time / axis**1.5
    mean = swept
    for _ in range(30):
        distance = 1 - cosine * np.cos(swept) + sine * np.sin(swept)
        swept = swept - (swept - cosine * np.sin(swept) + sine * (1 - np.cos(swept)) - mean) / distance
    f, g = 1 - axis / radius * (1 - np.cos(swept)), time - axis**1.5 * (swept - np.sin(swept))
    f_rate, g_rate = -np.sin(swept) / (np.sqrt(axis) * distance * radius), 1 - (1 - np.cos(swept)) / distance
    return np.concatenate((f * position + g * velocity, f_rate * position + g_rate * velocity))


def matrix_of(blocks):
    return np.block([[block[0] for block in row.values()] for row in blocks.values()])


def test_a_keplerian_transition_matrix(make_world):
    world, start = (
        make_world(method="rk4", gravity=NO_GRAVITY, fixed_dt=0.025),
        np.array([1, 0.2, 0.1, 0.1, 1.1, 0.3]),
    )
    world.add(positions=start[:3], linear_velocities=start[3:])
    world.add_force_model(bp.CentralGravity(1.0))
    names = ["positions", "linear_velocities"]
    expected = np.transpose([kepler(start + 1e-30j * unit, 3.0).imag * 1e30 for unit in np.eye(6)])
    assert_close(matrix_of(world.jacobian(120, names, names)), expected, 1e-6)


def test_a_free_tops_transition_matrix_has_twelve_rows(make_world):
    world, (across, axial) = make_world(method="rk4", fixed_dt=0.01), (2.0, 0.5)
    attitude, rates, time = Rotation.from_rotvec((0.3, -1, 0.5)), np.array([1.0, -0.5, 3.0]), 0.6
    world.add(
        quaternions=attitude, angular_velocities=attitude.apply(rates), inertias=(across, across, axial)
    )

    def top(change):
        start, own = attitude * Rotation.from_rotvec(change[:3]), rates + change[3:]
        roll = Rotation.from_rotvec((0, 0, own[2] * (1 - axial / across) * time))
        return start * Rotation.from_rotvec(own * (1, 1, axial / across) * time) * roll, roll.inv().apply(own)

    def errors(change):
        end, own = top(change)
        return np.concatenate(((top(np.zeros(6))[0].inv() * end).as_rotvec(), own))

    expected = np.eye(12)
    expected[:3, 3:6], expected[6:, 6:] = time * np.eye(3), slope(errors, (6,))
    names = ["positions", "linear_velocities", "attitudes", "body_rates"]
    assert_close(matrix_of(world.jacobian(60, names, names)), expected, 1e-7)

    path, pull = world.vjp(60, 60, of=names, wrt=names)
    weights = np.random.default_rng(0).normal(size=(4, 1, 1, 3))
    gradients = pull({name: np.concatenate((0 * x, x)) for name, x in zip(names, weights, strict=True)})
    assert_close(np.hstack(list(gradients.values()))[0], weights.ravel() @ expected, 1e-6)
    assert_close(path.body_rates[-1], top(np.zeros(6))[1], 1e-7)


def test_a_quaternion_that_was_scaled_in_place():
    world = bp.World(backend="numpy")
    world.add(count=1)
    world.quaternions[:] = 0, 0, 0, 2
    blocks = world.jacobian(1, "attitudes", ["attitudes", "quaternions"])["attitudes"]
    assert_close(blocks["attitudes"][0], np.eye(3))
    assert_close(blocks["quaternions"][0], np.eye(3, 4))  # (x, 0, 0, 2) is a turn by x


def test_how_a_landing_moves_with_the_start(make_world, method):
    world = make_world(method=method, fixed_dt=0.05)
    world.add(positions=[(0, 0, 2), (0, 0, 99)], linear_velocities=(3, 0, 1))
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), terminal=True, name="landing")
    names = ["landing.times", "landing.positions", "positions"]
    blocks = world.jacobian(20, names, ["positions", "gravity_scale"])
    speed = np.sqrt(1 + 2 * G * 2)
    time, tolerance = (1 + speed) / G, 0.03 if method == "euler" else 1e-9
    assert_close(blocks["landing.times"]["positions"][0], (0, 0, 1 / speed), tolerance)
    assert_close(blocks["landing.times"]["gravity_scale"][0], -G * time**2 / 2 / speed, tolerance)
    assert_close(
        blocks["landing.positions"]["positions"][0], [(1, 0, 3 / speed), (0, 1, 0), (0, 0, 0)], tolerance
    )
    assert_close(blocks["positions"]["positions"], [blocks["landing.positions"]["positions"][0], np.eye(3)])
    assert np.isnan(blocks["landing.times"]["positions"][1]).all()


def test_how_far_the_wind_moves_a_landing_and_an_apex(make_world):
    world = make_world(method="rk4", fixed_dt=0.1)
    world.add_state("wind", (2.0, -1.0, 0.0))
    world.add(positions=[(0, 0, 2), (0, 0, 99)], linear_velocities=(9, 0, 5))
    world.add_force_model(bp.Drag(0.1, wind="wind"))
    world.add_event(
        bp.jit(lambda state: state.positions[:, 2] - 0.1 * state.time), terminal=True, name="landing"
    )
    world.add_event(bp.jit(lambda state: state.linear_velocities[:, 2]), name="apex", repeat=True)
    names = ["landing.times", "landing.positions", "landing.linear_velocities", "apex.times"]

    def results(change):
        moved = changed(world, "wind", change)
        moved.step(15)
        return np.hstack(
            [getattr(moved.events[event], x)[0] for event, x in (name.split(".") for name in names)]
        )

    expected, blocks = slope(results, (3,)), world.jacobian(15, names, "wind")
    assert_close(np.vstack([blocks[name]["wind"][0] for name in names]), expected, 1e-7)
    path, pull = world.vjp(15, 15)
    gradient = pull({name: 2 * path[name] for name in names})["wind"]  # NaN for the one that has not landed
    assert_close(gradient[0], 2 * results(np.zeros(3)) @ expected, 1e-5)
    assert np.isfinite(gradient).all()


def test_a_crossing_just_at_the_end_of_a_step(make_world):
    """The search then starts on its root, and has the slope of a chord."""
    world, speeds = make_world(method="verlet", gravity=(0, 0, -4), fixed_dt=0.5), np.arange(16.0)
    world.add(positions=np.outer(2 + speeds, (0, 0, 1)), linear_velocities=np.outer(speeds, (0, 0, -1)))
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), name="landing")
    found = world.jacobian(2, "landing.times", "positions")["landing.times"]["positions"]
    assert_close(found[:, 2], 1 / (speeds + 4))


@pytest.mark.parametrize("dt", [3, 30])
def test_a_hop_from_an_events_zero_within_one_step(make_world, dt):
    world = make_world(method="rk4", fixed_dt=dt)
    world.add(linear_velocities=(3, 0, 10))
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), terminal=True, name="landing")
    blocks = world.jacobian(1, "landing.times", ["positions", "linear_velocities"])["landing.times"]
    assert_close(blocks["positions"], [(0, 0, 1 / 10)], 1e-10)
    assert_close(blocks["linear_velocities"], [(0, 0, 2 / 9.81)], 1e-10)


def test_a_spring_at_rest_on_its_anchor_keeps_its_damping(make_world):
    world = make_world(method="rk4", fixed_dt=0.05, gravity=(0, 0, 0))
    world.add()
    world.add_force_model(bp.AnchorSpring((0, 0, 0), stiffness=3, damping=2))
    blocks = world.jacobian(40, "positions", ["positions", "linear_velocities"])["positions"]
    cosine, sine = np.exp(-2) * np.cos(2 * 2**0.5), np.exp(-2) * np.sin(2 * 2**0.5) / 2**0.5
    assert_close(blocks["positions"][0], (cosine + sine) * np.eye(3), 1e-5)
    assert_close(blocks["linear_velocities"][0], sine * np.eye(3), 1e-5)


def test_threads_change_no_bit():
    pytest.importorskip("numba")
    found = []
    for threads in (1, 2):
        world = falling(functools.partial(bp.World, backend="numba", threads=threads), 5001)
        world.set(**tumbling(np.random.default_rng(0), 5001))
        path, pull = world.vjp(70, 70, wrt="inertias")
        found.append(pull(quaternions=path.quaternions**2)["inertias"])
    assert_array_equal(*found)


def test_a_body_that_fails_is_reported(make_world):
    world = falling(make_world)
    world.add_mass_model(lambda state: {"masses": state.masses - 100 * state.time})
    with pytest.warns(
        bp.DerivativeWarning, match="2 of the bodies, the first in row 0, have failed"
    ) as caught:
        world.vjp(5)
    assert caught[0].filename == __file__


def kinematic_target(world):
    world.set(0, kinematic=True)
    world.move_kinematic((1, 0, 0), where=0)


@pytest.mark.parametrize(
    ("options", "change", "cause", "in_jax"),
    [
        (
            {},
            lambda w: w.add_force_model(lambda s, loads: None, name="own"),
            "unmarked .* force model 'own'",
            False,
        ),
        (
            {},
            lambda w: w.add_state("a", derivative=lambda s: s.masses),
            "unmarked .* derivative of 'a'",
            False,
        ),
        ({}, lambda w: w.add_event(lambda s: s.masses, name="e"), "unmarked .* event 'e'", False),
        ({}, lambda w: w.add_force_model(bp.Spring(0, 1, stiffness=1)), "springs between bodies", False),
        ({}, lambda w: w.add_joint(bp.Weld(0, 1)), "joints", False),
        ({}, lambda w: w.add_terrain(np.zeros((2, 2)), 1), "terrain or obstacles", False),
        ({}, kinematic_target, "targets of kinematic bodies", False),
        ({"collisions": True}, len, "collisions", False),
        ({}, lambda w: w.add_plane(), "contact with planes", True),
        ({"sleeping": True}, len, "sleep", True),
        ({"method": "adaptive"}, len, "Adaptive", True),
        (
            {},
            lambda w: w.add_event(bp.jit(lambda s: s.masses), action=lambda s: {"push": s.positions}),
            "actions",
            True,
        ),
    ],
)
def test_what_is_not_covered_is_refused_by_name(options, change, cause, in_jax):
    world = falling(bp.World, backend="numpy", **options)
    change(world)
    with refused(world, ValueError, f"vjp does not work with .*{cause}"):
        world.vjp(1)
    with refused(world, ValueError, f"jacobian does not work with .*{cause}"):
        world.jacobian(1, "positions", "masses")
    jax = pytest.importorskip("jax")
    with (
        jax.enable_x64(),
        pytest.raises(ValueError, match=f"{'derivatives' if in_jax else 'to_jax'}.*{cause}"),
    ):
        state, step = world.to_jax()
        jax.grad(lambda x: step(state | {"masses": x})["positions"].sum())(state["masses"])


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda w: w.vjp(-1), ValueError, "steps must be at least 0"),
        (lambda w: w.vjp(5, 2), ValueError, "every must divide the 5 steps"),
        (lambda w: w.vjp(4, inputs={"push": np.ones((3, 3))}), ValueError, "divides the 4 steps"),
        (lambda w: w.vjp(1, wrt="drag_areas"), ValueError, "wrt must be among .* name of state"),
        (lambda w: w.vjp(1, wrt=[]), ValueError, "wrt must be among"),
        (lambda w: w.jacobian(1, "masses", "masses"), ValueError, "of must be among .*'masses'.* in wrt"),
        (lambda w: w.jacobian(1, None, "masses"), TypeError, "of must be a name"),
        (lambda w: w.jacobian(1, "positions", 3), TypeError, "wrt must be a name"),
        (lambda w: w.vjp(1, wrt=["body_rates", "angular_velocities"]), ValueError, "must not have both"),
        (lambda w: w.vjp(1)[1](positions=np.ones((2, 3))), ValueError, r"path's shape, \(2, 2, 3\)"),
        (lambda w: w.vjp(1, of="positions")[1](quaternions=0), ValueError, "got 'quaternions'.* `of`"),
        (lambda w: w.vjp(1)[1](np.ones((2, 2, 3))), TypeError, "by name"),
    ],
)
def test_bad_arguments(call, error, match):
    world = falling(bp.World, backend="numpy")
    with refused(world, error, match):
        call(world)
