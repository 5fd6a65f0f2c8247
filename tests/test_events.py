"""Zero crossings inside a step."""

import numpy as np
import pytest
from helpers import (
    NO_GRAVITY,
    ORDERS,
    STATE,
    assert_close,
    assert_same_attitude,
    each_contact_step_in_each_dtype,
    refused,
    state_of,
    turn,
)
from numpy.testing import assert_array_equal

import batchphys as bp


def height(state):
    return state.positions[:, 2]


@pytest.fixture(autouse=True, params=["in Python", "in the kernel"])
def where_events_run(request, monkeypatch):
    """Run every test again with its event functions marked."""
    if request.param == "in the kernel":
        add = bp.World.add_event
        monkeypatch.setattr(bp.World, "add_event", lambda self, f, **options: add(self, bp.jit(f), **options))


only_unmarked = pytest.mark.parametrize("where_events_run", ["in Python"])


@pytest.fixture
def sinkers(make_world, method):
    """Three bodies that sink at 1 m/s, and reach z = 0 after 0.3, 1.1 and 50 s."""
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, method=method)
    world.add(positions=np.outer((0.3, 1.1, 50), (0, 0, 1)), linear_velocities=(0, 0, -1))
    return world


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 1e-4)])
def test_a_thrown_body_lands_where_the_closed_form_says(make_world, precision, tolerance):
    world = make_world(method="rk4", dtype=precision)
    world.add(positions=(0, 0, 10), linear_velocities=(20, 0, 0), angular_velocities=(0, 1, 0))
    hit = world.add_event(height, terminal=True, name="ground")
    assert world.run_until_stopped(10) is True
    time = np.sqrt(20 / 9.81)
    assert hit is world.events["ground"]
    assert_close(hit.times, time, tolerance)
    assert_close(
        state_of(world), (20 * time, 0, 0, *turn(0, time, 0), 20, 0, -9.81 * time, 0, 1, 0), tolerance
    )
    assert_array_equal(np.hstack([getattr(hit, name) for name in STATE]), state_of(world))
    assert world.steps == 86


def test_the_crossing_has_the_methods_order(make_world, method):
    """Oscillators x = cos(t) cross many levels, so that every part of a step is sampled."""
    levels = np.linspace(-0.7, 0.7, 200)

    def errors_at(rate):
        world = make_world(fixed_dt=1 / rate, gravity=NO_GRAVITY, method=method)
        world.add_state("level")
        world.add(level=levels, positions=(1, 0, 0))
        world.add_force_model(bp.AnchorSpring((0, 0, 0), stiffness=1))
        hit = world.add_event(lambda state: state.positions[:, 0] - state.level)
        world.step(3 * rate)
        errors = hit.times - np.arccos(levels), hit.linear_velocities[:, 0] + np.sqrt(1 - levels**2)
        return abs(np.array(errors)).max(axis=1)

    assert (np.log2(errors_at(10) / errors_at(20)) > ORDERS[method] - 0.25).all()


@pytest.mark.parametrize(("direction", "time"), [(0, 1), (1, 1), (0.5, 1), (-1, 3)])
def test_direction(make_world, direction, time):
    world = make_world(fixed_dt=0.3, gravity=(0, 0, -2), method="verlet")
    world.add(positions=(0, 0, -3), linear_velocities=(0, 0, 4))
    hit = world.add_event(height, direction=direction)
    world.step(15)
    assert_close(hit.times, time)
    assert_close(world.positions[0, 2], -(4.5 - 1) * (4.5 - 3))


def test_a_launch_from_the_ground_is_not_a_landing(make_world):
    world = make_world(fixed_dt=0.3, gravity=(0, 0, -2), method="rk4")
    world.add(linear_velocities=np.outer((1, 0.1), (0, 0, 1)))  # the second is back within the first step
    events = [world.add_event(height, direction=direction) for direction in (0, -1)]
    world.step(5)
    for hit in events:
        assert_close(hit.times, (1, 0.1))


def test_a_flat_start_from_zero_is_not_a_crossing(make_world):
    world = make_world(gravity=NO_GRAVITY, method="rk4")
    world.add()
    world.add_force_model(lambda state, loads: loads.forces.fill(state.time**2))
    hit = world.add_event(height)
    world.step(3)
    assert not hit.occurred.any()


@pytest.mark.parametrize("direction", [0, -1])
def test_rounding_does_not_decide_whether_a_restarted_body_goes_on(make_world, method, direction):
    world = make_world(method=method)
    world.add(positions=np.outer(np.linspace(0.1, 0.5, 30), (0, 0, 1)))
    world.add_event(height, terminal=True, direction=direction)
    assert world.run_until_stopped(1)
    world.set(world.stopped)
    world.step()
    assert not world.stopped.any()


def test_a_zero_on_the_end_of_a_step_and_a_function_of_time(sinkers):
    sinkers.set(0, positions=(0, 0, 0.5))
    ground, timer = sinkers.add_event(height), sinkers.add_event(lambda state: np.cos(state.time))
    sinkers.step(7)
    assert ground.times[0] == 0.5
    assert_close(timer.times, np.pi / 2, 1e-10)


def test_a_terminal_event_freezes_only_its_body_until_set(sinkers):
    hit = sinkers.add_event(height, terminal=True)
    sinkers.step(2)
    sinkers.apply_force((1, 0, 0), 0)
    sinkers.apply_impulse((1, 0, 0), 0)
    sinkers.step_simulation(0.35)
    assert sinkers.stopped.tolist() == hit.occurred.tolist() == [True, False, False]
    assert np.isnan(hit.times[1:]).all()
    assert np.isnan(hit.quaternions[1:]).all()
    assert_close(sinkers.positions, np.outer((0, 0.35, 49.25), (0, 0, 1)))
    assert_close(sinkers.motion_states()[0][:, 2], (0, 0.25, 49.15))

    sinkers.set(0, positions=(0, 0, 0.6))
    assert not (sinkers.stopped | hit.occurred).any()
    sinkers.step(4)
    assert_close(hit.times[:2], (1.35, 1.1))


@pytest.mark.parametrize("direction", [0, -1])
@pytest.mark.parametrize("hop", [4.0, 0.05])  # the small one lands within a step
def test_a_bounce_by_set_lands_again(make_world, direction, hop, dtype):
    world = make_world(method="rk4", dtype=dtype)
    world.add(positions=np.outer(np.linspace(0.1, 0.5, 30), (0, 0, 1)))
    hit = world.add_event(height, terminal=True, direction=direction)
    assert world.run_until_stopped(1)
    world.set(world.stopped, linear_velocities=(0, 0, hop))
    start = world.time
    assert world.run_until_stopped(1)
    assert_close(hit.times - start, 2 * hop / 9.81, 1e-5)


def test_a_teleport_across_zero_is_not_a_crossing(sinkers):
    hit = sinkers.add_event(height)
    sinkers.step()
    sinkers.positions[:, 2] = -1
    sinkers.step()
    assert not hit.occurred.any()


def test_the_earliest_terminal_event_in_a_step_wins(sinkers):
    levels = {"late": (-0.1, True), "after": (-0.05, False), "stop": (0, True), "before": (0.02, False)}
    for name, (level, terminal) in levels.items():
        sinkers.add_event(lambda state, level=level: height(state) - level, terminal=terminal, name=name)
    sinkers.step(3)
    times = [event.times[0] for event in sinkers.events.values()]
    np.testing.assert_allclose(times, (np.nan, np.nan, 0.3, 0.28))
    assert_close(sinkers.positions[0], 0)


def test_results_follow_added_and_removed_bodies(sinkers):
    hit = sinkers.add_event(height, terminal=True)
    sinkers.step(5)
    sinkers.remove(0)
    sinkers.add(count=100, positions=(0, 0, 0.1), linear_velocities=(0, 0, -1))
    assert hit.occurred.nonzero()[0].tolist() == [0]
    sinkers.step()
    np.testing.assert_allclose(hit.times, (1.1, np.nan, *[1.35] * 100))


def test_run_until_stopped_keeps_to_its_limit_and_ignores_static_bodies(sinkers):
    sinkers.add_event(height, terminal=True)
    assert (sinkers.run_until_stopped(0.9), sinkers.time) == (False, 1)
    sinkers.set(2, masses=0)
    for _ in range(2):
        assert (sinkers.run_until_stopped(100), sinkers.time) == (True, 1.25)


def test_run_until_stopped_clears_loads_even_if_no_step_runs(sinkers):
    sinkers.add_event(height, terminal=True)
    sinkers.remove(2)
    assert sinkers.run_until_stopped(2)
    sinkers.apply_force((1, 0, 0))
    assert sinkers.run_until_stopped(2)
    sinkers.set(positions=(0, 0, 9))
    sinkers.step()
    assert_close(sinkers.linear_velocities, (0, 0, -1))


def test_a_nan_body_never_crosses(sinkers):
    hit = sinkers.add_event(height, terminal=True)
    sinkers.linear_velocities[0] = np.nan
    sinkers.step(5)
    assert hit.occurred.tolist() == [False, True, False]


def test_attitude_at_a_crossing(make_world, method):
    world = make_world(method=method)
    world.add(angular_velocities=(0, 0, 3))
    hit = world.add_event(lambda state: state.quaternions[:, 3] - np.cos(0.51))
    world.step(30)
    assert_same_attitude(hit.quaternions, turn(0, 0, 1.02), atol=1e-10)
    assert_close(hit.times, 0.34, 1e-6)


@only_unmarked
@pytest.mark.parametrize(
    "fails", [lambda time: time > 0.4, lambda time: 0.3 < time < 0.5], ids=["end", "inside"]
)
def test_a_failing_event_undoes_its_step(sinkers, fails):
    hit = sinkers.add_event(lambda state: np.ones(7) if fails(state.time) else height(state), name="ground")
    sinkers.step()
    with refused(sinkers, ValueError, r"\(7,\).*event 'ground'"):
        sinkers.step(3)
    assert not hit.occurred.any()


@only_unmarked
def test_a_condition_in_place_of_a_signed_value_is_refused(sinkers):
    sinkers.add_event(lambda state: height(state) < 0, name="ground")
    with refused(sinkers, TypeError, "(?s)change sign.*event 'ground'"):
        sinkers.step()


def test_removing_an_event(sinkers):
    hit = sinkers.add_event(height, terminal=True)
    sinkers.step(2)
    sinkers.remove_event(hit)
    sinkers.step(6)
    assert_close(sinkers.positions[:, 2], (0, -0.9, 48))
    with refused(sinkers, ValueError, "event must be one of"):
        sinkers.remove_event("height")
    assert sinkers.add_event(height) is not hit
    with pytest.raises(ValueError, match="removed"):
        _ = hit.times


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "restitution"), [("euler", 0), ("euler", 0.6), ("verlet", 0), ("rk4", 0.6)]
)
def test_an_event_at_or_near_a_plane_has_the_state_of_arrival(make_world, method, restitution):
    heights, levels = np.linspace(1, 3, 100), (0, 1e-3, 0.05)
    world = make_world(method=method)
    world.add_plane(restitution=restitution)
    world.add(shape=bp.Sphere(0.1), positions=np.outer(heights + 0.1, (0, 0, 1)), linear_velocities=(3, 0, 0))
    events = [
        world.add_event(lambda state, z=z: height(state) - 0.1 - z, direction=-1) for z in (*levels, -1e-4)
    ]
    world.step(55)
    assert not events[-1].occurred.any()
    for event, level in zip(events, levels, strict=False):
        speeds, tolerance = np.sqrt(2 * 9.81 * (heights - level)), 0.01 if method == "euler" else 1e-9
        assert_close(event.linear_velocities[:, 2], -speeds, 9.81 * tolerance)
        assert_close(event.times, speeds / 9.81, tolerance)
        assert_close(event.linear_velocities[:, 0], 3)
        assert_close(event.angular_velocities, 0)


@pytest.mark.slow
def test_a_bounce_is_still_a_crossing_of_the_velocity(make_world, method):
    world = make_world(method=method)
    world.add_plane(restitution=0.6)
    world.add(positions=(0, 0, 1))
    rebound = world.add_event(lambda state: state.linear_velocities[:, 2], direction=1)
    world.step(40)
    assert_close(rebound.times, np.sqrt(2 / 9.81), world.fixed_dt)


@pytest.mark.slow
@each_contact_step_in_each_dtype
def test_the_noise_of_rest_is_no_crossing(make_world, method, dtype, rng):
    world = make_world(method=method, dtype=dtype)
    world.add_plane(point=(0, 0, 3))
    headings = np.outer(rng.uniform(0, 6, 30), (0, 0, 1))
    world.add(shape=bp.Box((0.4, 0.6, 0.5)), positions=(1, 2, 3.25), quaternions=bp.quaternion.exp(headings))
    functions = (
        lambda state: height(state) - 3.25,
        lambda state: state.linear_velocities[:, 2],
        lambda state: state.body_rates[:, 0],
        lambda state: state.matrices[:, 2, 0],
    )
    events = [
        world.add_event(function, direction=direction)
        for function, direction in zip(functions, (-1, 0, 0, 1), strict=True)
    ]
    timer = world.add_event(lambda state: state.time - 0.51)
    world.step(40)
    assert [event.occurred.sum() for event in events] == [0] * 4
    assert_close(timer.times, 0.51, 1e-6)


def test_a_body_restarted_at_its_apex_falls(make_world, method, dtype):
    world = make_world(method=method, dtype=dtype)
    world.add(positions=(0, 0, 100), linear_velocities=np.outer(np.linspace(9, 10, 30), (0, 0, 1)))
    world.add_event(lambda state: state.linear_velocities[:, 2], terminal=True, direction=-1)
    assert world.run_until_stopped(3)
    world.set(world.stopped)
    world.step(60)
    assert_close(world.linear_velocities[:, 2], -9.81, 1e-4)


@pytest.mark.parametrize("direction", [0, -1])
def test_a_slow_body_restarted_far_from_the_origin_goes_on(make_world, direction):
    world = make_world(method="rk4", dtype="float32", gravity=NO_GRAVITY)
    world.add(positions=np.outer(np.linspace(100.1, 100.2, 50), (0, 0, 1)), linear_velocities=(0, 0, -0.3))
    world.add_event(lambda state: height(state) ** 2 - 10_001, terminal=True, direction=direction)
    assert world.run_until_stopped(1)
    world.set(world.stopped)
    world.step(3)
    assert not world.stopped.any()


@pytest.mark.slow
@pytest.mark.parametrize("direction", [0, -1])
def test_a_ball_bounced_by_an_event_stays_above_the_floor(make_world, method, direction):
    world = make_world(method=method)
    world.add(positions=(0, 0, 1))
    landing = world.add_event(height, terminal=True, direction=direction)
    for bounce in range(15):
        assert world.run_until_stopped(time_limit=1)
        assert_close(world.positions, 0, 1e-12)
        if method != "euler":
            np.testing.assert_allclose(landing.linear_velocities[0, 2], -np.sqrt(2 * 9.81) / 2**bounce, 1e-6)
        world.set(0, linear_velocities=landing.linear_velocities * -0.5)


def test_run_until_stopped_counts_a_body_that_blows_up_as_done(make_world):
    world = make_world(method="rk4", fixed_dt=0.2)
    world.add(masses=(16, 1e4), positions=(0, 0, 500), linear_velocities=(0, 0, -60))
    world.add_force_model(bp.Drag(10))
    landing = world.add_event(lambda state: state.time - 1e5 / state.masses, terminal=True)
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning, match="1 of 2 .*world.nonfinite") as caught:
        assert world.run_until_stopped(600)
    assert len(caught) == 1
    assert_close([world.time, landing.times[1]], 10, 0.21)


@pytest.mark.slow
def test_slow_rolling_is_not_taken_for_noise(make_world, dtype):
    world = make_world(dtype=dtype)
    world.add_plane()
    world.add(
        shape=bp.Sphere(0.1),
        positions=(0, 500, 0.1),
        linear_velocities=(1e-4, 0, 0),
        angular_velocities=(0, 1e-3, 0),
    )
    gate = world.add_event(lambda state: state.positions[:, 0] - 2.1e-5)
    world.step(20)
    assert_close(gate.times, 0.21, 1e-4)
