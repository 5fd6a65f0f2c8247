"""When results are the same to the last bit."""

import numpy as np
import pytest
from helpers import assert_close, state_of, tumbling
from numpy.testing import assert_array_equal

import batchphys as bp


def mixed(rng, count):
    """Bodies of every kind, some of which spin beyond the clamp and the series."""
    bodies = tumbling(rng, count)
    bodies["angular_velocities"][::7] *= 10
    bodies["masses"][::5] = 0
    return bodies | {"linear_damping": rng.uniform(size=count), "angular_damping": rng.uniform(size=count)}


def run(world, bodies, calls=(8,)):
    world.add(**bodies)
    for steps in calls:
        world.step(steps)
    return np.hstack([state_of(world), *world.motion_states()])


def test_threads_row_order_and_the_split_of_steps_change_nothing(make_world, method, rng, dtype):
    bodies, order = mixed(rng, 11_003), rng.permutation(11_003)  # several blocks, and a partial vector

    def result(bodies, threads, calls=(8,)):
        return run(make_world(method=method, dtype=dtype, threads=threads), bodies, calls)

    expected = result(bodies, 1)
    assert np.isfinite(expected).all()
    assert_array_equal(result(bodies, 3), expected)
    assert_array_equal(result(bodies, 2, [1] * 8), expected)
    for rows in (order, order[:1]):
        assert_array_equal(result({name: values[rows] for name, values in bodies.items()}, 1), expected[rows])


def test_the_split_of_steps_changes_nothing_with_models_events_and_sleep(make_world, method, rng):
    bodies = mixed(rng, 50)

    def result(calls):
        world = make_world(method=method, gravity=(0, 0, -1), sleeping=bp.Sleep(1, 5, 0.1))
        world.add_force_model(bp.Drag(0.1))
        hit = world.add_event(lambda state: state.positions[:, 2], terminal=True)
        state = run(world, bodies, calls)
        assert world.stopped.any()
        assert world.asleep.any()
        return state, hit.times, world.asleep, world.time

    np.testing.assert_equal(result([30]), result([1] * 30))


FEATURES = {
    "damping": lambda world: world.set(0, linear_damping=0.5, angular_damping=0.5),
    "forces": lambda world: world.apply_force((1, 2, 3), 0, offsets=(1, 0, 0)),
    "tensors": lambda world: world.set(0, inertia_tensors=np.eye(3) + 0.1),
    "locks and scale": lambda world: world.set(0, linear_locks=True, angular_locks=True, gravity_scale=2),
    "static and kinematic": lambda world: world.set([0, 1], masses=0, kinematic=(True, False)),
    "models and events": lambda world: (
        world.add_force_model(bp.Drag(1, where=0)),
        world.add_event(lambda state: state.positions[:, 2] + 100, terminal=True),
    ),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_body_does_not_notice_the_features_that_others_use(make_world, method, rng, feature):
    bodies = tumbling(rng, 40)
    bodies["angular_velocities"][::7] *= 10
    plain, world = make_world(method=method), make_world(method=method)
    for each in (plain, world):
        each.add(**bodies)
        each.step(2)
    FEATURES[feature](world)
    for each in (plain, world):
        each.step(8)
    assert (state_of(world)[0] != state_of(plain)[0]).any()
    assert_array_equal(state_of(world)[2:], state_of(plain)[2:])


def test_nor_does_it_notice_all_of_them_at_once_in_float32(make_world, method, rng):
    bodies, results = tumbling(rng, 40), []
    for features in ((), FEATURES.values()):
        world = make_world(method=method, dtype="float32")
        world.add(**bodies)
        for feature in features:
            feature(world)
        world.apply_force((1, 2, 3), slice(20, None), offsets=(3, 1, 2), frame="body")
        world.apply_impulse((1, 2, 3), slice(10, 30), offsets=(3, 1, 2))
        world.step(8)
        results.append(state_of(world)[2:])
    assert_array_equal(*results)


def test_loads_on_all_rows_equal_loads_on_listed_rows(make_world, rng, dtype):
    bodies, (forces, offsets), results = tumbling(rng, 21), rng.normal(size=(2, 21, 3)), []
    for where in (None, np.arange(21)):
        world = make_world(dtype=dtype)
        world.add(**bodies)
        for _ in range(2):
            world.apply_force(forces, where, offsets, "body")
        world.step()
        results.append(state_of(world))
    assert_array_equal(*results)


def test_the_back_ends_agree_to_rounding(method, rng, dtype):
    pytest.importorskip("numba")
    bodies = mixed(rng, 200)
    first, second = (
        run(bp.World(method=method, dtype=dtype, backend=name), bodies) for name in ("numpy", "numba")
    )
    assert_close(first, second, 100 * np.finfo(dtype).eps * abs(first).max())
