"""`step` and `step_simulation`: the remainder, the cap, the clock and motion states."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, ORDERS, assert_close, assert_same_attitude, state_of, tumbling, turn
from numpy.testing import assert_array_equal

import batchphys as bp

pytestmark = pytest.mark.filterwarnings("ignore::batchphys.DroppedTimeWarning")


@pytest.fixture
def glider(make_world, method):
    """A world with one body whose x and whose yaw both equal the time."""

    def make(**options):
        world = make_world(fixed_dt=0.1, gravity=NO_GRAVITY, method=method, **options)
        world.add(linear_velocities=(1, 0, 0), angular_velocities=(0, 0, 1))
        return world

    return make


def assert_drawn_at(world, time):
    positions, quaternions = world.motion_states()
    assert_close(positions, (time, 0, 0))
    assert_same_attitude(quaternions, turn(0, 0, time), atol=1e-12)


def test_defaults():
    world = bp.World()
    assert (world.fixed_dt, world.interpolation, world.dtype) == (1 / 60, "extrapolate", "float64")
    assert (world.method, world.sleeping) == (bp.Euler("implicit", np.pi / 4, "exp"), False)
    assert world.gravity.tolist() == [0, 0, -9.81]
    assert (len(world), world.time, world.steps, world.dropped_time) == (0, 0, 0, 0)


@pytest.mark.parametrize(("interpolation", "lag"), [("extrapolate", 0), ("latency", 0.1)])
def test_fixed_mode(glider, interpolation, lag):
    world = glider(interpolation=interpolation)
    frames = [  # dt, cap, then: returned, steps, remainder, dropped
        (0.04, 1, 0, 0, 0.04, 0),
        (0.07, 1, 1, 1, 0.01, 0),
        (0.0, 1, 0, 1, 0.01, 0),
        (0.52, 2, 5, 3, 0.03, 0.3),
        (0.99, None, 10, 13, 0.02, 0.3),
    ]
    for dt, cap, returned, steps, remainder, dropped in frames:
        result = world.step_simulation(dt, cap)
        assert (type(result), result, world.steps) == (int, returned, steps)
        assert_close((world.time, world.remainder, world.dropped_time), (steps / 10, remainder, dropped))
        assert_close(world.positions, (world.time, 0, 0))
        assert_drawn_at(world, world.time + remainder - lag)


@pytest.mark.parametrize(("interpolation", "ahead"), [("extrapolate", 0.25), ("latency", 0)])
def test_variable_mode(glider, interpolation, ahead):
    world = glider(interpolation=interpolation)
    assert world.step_simulation(0.25, max_substeps=0) == 1
    assert_close((world.time, world.remainder, world.positions[0, 0]), (0.25, ahead, 0.25))
    assert_drawn_at(world, 0.25 + ahead)
    assert world.step_simulation(0, max_substeps=0) == 0
    assert (world.time, world.steps) == (0.25, 1)
    assert_drawn_at(world, 0.25)


def test_a_step_length_for_one_call_and_step_leaves_the_remainder(glider):
    world = glider()
    assert world.step_simulation(0.07, None, fixed_dt=0.02) == 3
    world.step(2)
    assert_close(
        (world.time, world.positions[0, 0], world.remainder, world.fixed_dt), (0.26, 0.26, 0.01, 0.1)
    )


def test_damping_follows_the_length_of_the_step(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(linear_velocities=(1, 0, 0), linear_damping=0.5)
    for dt in (0.1, 0.3, 0.3, 0.1, 0.1):
        if dt > 0.2:
            world.apply_torque((0, 0, 1))  # another variant of the step
        world.step_simulation(dt, 0)
        assert_close(world.linear_velocities[0, 0], 0.5**world.time)


def test_motion_states_are_copies_and_change_nothing(glider):
    world = glider()
    world.step_simulation(0.15)
    before, first = state_of(world), world.motion_states()
    world.motion_states()[0][...] = 7
    assert_close(first[0], (0.15, 0, 0))
    assert_array_equal(state_of(world), before)


def test_an_empty_world_keeps_time(make_world, method):
    world = make_world(method=method, sleeping=True)
    world.step(3)
    world.add_force_model(bp.Drag(1))
    world.add_event(lambda state: state.positions[:, 2], terminal=True)
    world.apply_force((1, 0, 0))
    world.apply_impulse((1, 0, 0))
    assert world.step_simulation(0.05, None) == 3
    assert world.time == pytest.approx(0.1)
    assert [poses.shape for poses in world.motion_states()] == [(0, 3), (0, 4)]
    assert world.specific_forces.shape == world.angular_momenta.shape == world.body_rates.shape == (0, 3)
    assert world.kinetic_energies.shape == world.nonfinite.shape == world.asleep.shape == (0,)


def test_static_bodies_ignore_everything(make_world, method, rng):
    world = make_world(method=method)
    world.add(**tumbling(rng, 2) | {"masses": (0, 1), "inertias": [(0, 0, 0), (1, 2, 3)]})
    before = state_of(world)[0]
    world.apply_force((1, 2, 3), offsets=(1, 0, 0))
    world.apply_impulse((1, 2, 3), offsets=(1, 0, 0))
    world.step_simulation(0.06, None)
    assert_array_equal(state_of(world)[0], before)
    assert_array_equal(np.hstack(world.motion_states())[0], before[:7])


def test_kinematic_bodies_jump_when_a_step_runs(make_world, method):
    world = make_world(fixed_dt=0.1, method=method)
    world.add()
    lift = world.add(kinematic=True)
    world.move_kinematic((1, 0, 0), where=lift)
    world.move_kinematic(quaternions=turn(0, 0.4, 0), where=lift)
    world.step_simulation(0.05)
    assert_close(world.positions[lift], 0)
    world.apply_force((5, 5, 5))
    world.step_simulation(0.5, max_substeps=2)
    assert_close(state_of(world)[lift], (1, 0, 0, *turn(0, 0.4, 0), 5, 0, 0, 0, 2, 0))
    world.step()
    assert_close(state_of(world)[lift], (1, 0, 0, *turn(0, 0.4, 0), 0, 0, 0, 0, 0, 0))


def test_targets_follow_removals_and_a_teleport_cancels_them(make_world):
    world = make_world(fixed_dt=0.5)
    world.add(count=3, kinematic=True, positions=(0, 0, 1))
    world.move_kinematic([(1, 0, 0), (0, 0, 0), (3, 0, 0)])
    world.set(2, positions=(9, 9, 9))
    world.remove(0)
    world.step(4)
    assert_close(world.positions, [(0, 0, 0), (9, 9, 9)])
    assert_close(world.linear_velocities, [(0, 0, -0.5), (0, 0, 0)])


def test_a_kinematic_body_is_thrown_when_it_is_made_dynamic(make_world):
    world = make_world(fixed_dt=0.5, gravity=NO_GRAVITY)
    world.add(kinematic=True)
    world.move_kinematic((1, 0, 0))
    world.step()
    world.set(kinematic=False)
    world.step()
    assert_close(world.positions, (2, 0, 0))


def test_the_profiler(make_world):
    world = make_world()
    world.add()
    world.add_force_model(bp.Drag(1))
    world.step()
    assert (world.profiler.calls, world.profiler.seconds) == (0, {})
    assert "off" in str(world.profiler)
    with world.profiler as profiler:
        world.step(3)
        world.step_simulation(0.001)
    world.step()
    assert (profiler.calls, profiler.substeps) == (2, 3)
    assert min(profiler.seconds["integrate"], profiler.seconds["force model drag"]) > 0
    assert str(profiler).startswith("2 calls, 3 substeps\nstage")
    assert all(stage in str(profiler) for stage in profiler.seconds)
    profiler.reset()
    assert (profiler.calls, profiler.seconds) == (0, {})


def test_motion_states_keep_to_locks(make_world):
    world = make_world()
    world.add(linear_velocities=(1, 1, 1), linear_locks=(True, False, True))
    world.step_simulation(0.01)
    assert_close(world.motion_states()[0], (0, 0.01, 0))


def test_run_until_stopped_lets_a_model_wake_a_sleeper(make_world):
    world = make_world(sleeping=bp.Sleep(0.01, 0.05, 0.2))
    world.add_plane()
    world.add(shape=bp.Box(0.2), positions=(0, 0, 0.1))
    world.add_force_model(bp.Drag(1))
    assert world.run_until_stopped(1)
    asleep_at = world.steps
    assert world.run_until_stopped(1)
    assert world.steps == asleep_at + 1
    world.add_force_model(bp.Drag(1, wind=(20, 0, 0)))
    assert not world.run_until_stopped(1)
    assert world.positions[0, 0] > 0.5


def test_fixed_dt_can_change_between_steps(make_world, method):
    world = make_world(fixed_dt=0.02, method=method, gravity=(0, 0, 0))
    world.add(linear_velocities=(1, 0, 0), linear_damping=(0, 0.5))
    for h, pushed in ((0.02, False), (0.005, True), (0.01, False), (0.02, True)):
        time = world.time
        world.fixed_dt = h
        assert (world.fixed_dt, world.time) == (h, time)
        if pushed:  # such a step has a plan of its own, which must follow too
            world.apply_torque((0, 0, 0))
        world.step(round(1 / h))
    assert (world.steps, world.time) == (400, 4)
    assert_close(world.positions[0], (4, 0, 0))
    # The others integrate the damping, at their order.
    assert_close(
        world.linear_velocities[1], (0.5**4, 0, 0), 1e-12 if method == "euler" else 0.01 ** ORDERS[method]
    )


def test_a_new_fixed_dt_is_saved_and_keeps_the_remainder(make_world, tmp_path):
    world = make_world(fixed_dt=0.5)
    world.add()
    world.step_simulation(0.625)
    world.fixed_dt = 0.25
    world.save(tmp_path / "world.npz")
    for each in (world, bp.World.load(tmp_path / "world.npz")):
        assert (each.fixed_dt, each.time, each.remainder) == (0.25, 0.5, 0.125)
        assert each.step_simulation(0.125) == 1
        assert each.time == 0.75
        assert_close(each.linear_velocities, (0, 0, -9.81 * 0.75))


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, None, "0.1", (0.1, 0.2)])
def test_a_bad_fixed_dt_is_refused(value):
    world = bp.World(fixed_dt=0.5)
    with pytest.raises((ValueError, TypeError), match="fixed_dt"):
        world.fixed_dt = value
    assert world.fixed_dt == 0.5
