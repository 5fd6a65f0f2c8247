"""Events that act, wait and repeat. Balls under gravity have closed forms, which RK4 meets to rounding."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, ORDERS, assert_close, assert_same_attitude, refused, state_of, turn
from numpy.testing import assert_allclose, assert_array_equal

import batchphys as bp

G = 9.81
ADAPTIVE = bp.Adaptive()


@bp.jit
def floor(state):
    return state.positions[:, 2] - state.level


@bp.jit
def twin_floor(state):
    return np.arcsinh(state.positions[:, 2] - state.level) * 3


@bp.jit
def apex(state):
    return state.linear_velocities[:, 2]


@bp.jit
def alarm(state):
    return state.time - state.level


def bounce(state):
    velocities = state.linear_velocities.copy()
    velocities[:, 2] *= -state.bounciness
    return {"linear_velocities": velocities}


def balls(make_world, heights, bounciness, level=0.0, **options):
    world = make_world(**{"method": "rk4", "fixed_dt": 0.1} | options)
    world.add_state("level", level)
    world.add_state("bounciness")
    world.add(positions=np.outer(np.add(heights, level), (0, 0, 1)), bounciness=bounciness)
    world.add_event(floor, direction=-1, action=bounce, repeat=True)
    world.add_event(twin_floor, direction=-1, repeat=True)
    world.add_event(apex, direction=-1)
    return world


def bouncing(height, bounciness, time):
    """The number of bounces by this time, that of the last, and the height."""
    count, last, speed = 1, np.sqrt(2 * height / G), np.sqrt(2 * G * height) * bounciness
    while last + 2 * speed / G < time:
        count, last, speed = count + 1, last + 2 * speed / G, speed * bounciness
    return count, last, speed * (time - last) - G / 2 * (time - last) ** 2


@pytest.mark.parametrize(
    ("method", "dt", "dtype", "tolerance"),
    [
        ("rk4", 0.1, "float64", 1e-11),
        ("rk4", 3.0, "float64", 1e-11),
        ("verlet", 0.1, "float64", 1e-11),
        (ADAPTIVE, 3.0, "float64", 1e-11),
        ("rk4", 0.1, "float32", 3e-4),
    ],
)
def test_a_ball_bounces_as_its_closed_form_however_many_times_in_a_step(
    make_world, method, dt, dtype, tolerance
):
    heights, bounciness = [1, 2, 0.02, 1.3], [0.8, 0.7, 1, 1]
    world = balls(make_world, heights, bounciness, method=method, fixed_dt=dt, dtype=dtype)
    world.step(round(3 / dt))
    counts, times, ends = np.transpose([bouncing(*ball, 3) for ball in zip(heights, bounciness, strict=True)])
    for event in (world.events["floor"], world.events["twin_floor"]):
        assert_array_equal(event.counts, counts)
        assert_close(event.times, times, tolerance)
        assert (event.linear_velocities[:, 2] < 0).all()  # from before the action
    assert_close(world.positions[:, 2], ends, tolerance)
    assert_array_equal(world.events["apex"].counts, 1)
    assert_array_equal(world.events["apex"].times, 0)  # no action has cleared it


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "dtype", "level"),
    [
        ("euler", "float64", 0),
        ("rk4", "float64", 0),
        ("rk4", "float64", 1000),
        ("rk4", "float32", 10),
        (ADAPTIVE, "float64", 1000),
    ],
)
def test_a_ball_that_comes_to_rest_is_marked_and_never_falls_through(make_world, method, dtype, level):
    at_rest, bounciness = np.linspace(0.91, 0.94, 12), np.linspace(0, 0.5, 12)
    heights = G / 2 * (at_rest * (1 - bounciness) / (1 + bounciness)) ** 2
    world = balls(
        make_world, [*heights, 1e4], [*bounciness, 1], level, method=method, dtype=dtype, fixed_dt=0.05
    )
    with pytest.warns(
        bp.FailureWarning, match="12 of 13 bodies .* row 0: it had more than 100 actions"
    ) as caught:
        world.step(20)
        world.step(2)
    assert len(caught) == 1
    assert world.failures.tolist() == ["chatter"] * 12 + [""]
    assert_array_equal(world.stopped, world.failed)
    assert_close(world.positions[:12, 2], level, 1e-4 if dtype == "float32" else 1e-10)
    if method != "euler":
        assert_close(world.events["floor"].times[:12], at_rest, 0.02 if dtype == "float32" else 1e-4)
    world.set(world.failed, positions=(0, 0, level + 1))
    assert not world.failed.any() and not world.events["floor"].counts.any()


@pytest.mark.filterwarnings("ignore::batchphys.FailureWarning", "ignore::batchphys.RoundingWarning")
def test_a_ball_does_not_sink_where_rounding_is_as_large_as_a_step_of_its_fall(make_world):
    world = balls(make_world, [0.02] * 4, np.linspace(0.1, 0.3, 4), 1000, dtype="float32", fixed_dt=0.005)
    assert world.run_until_stopped(1)
    assert_close(world.positions[:, 2], 1000, 2e-3)


NORMAL = np.array([0.6, 0, 0.8])


def table(state):
    """The height and the speed of a sloping table that shakes."""
    return 0.05 * np.sin(10 * state.time), 0.5 * np.cos(10 * state.time)


def off_the_table(state):
    approach = state.linear_velocities @ NORMAL - table(state)[1]
    return {"linear_velocities": state.linear_velocities - 1.5 * approach[:, None] * NORMAL}


@pytest.mark.filterwarnings("ignore::batchphys.FailureWarning")
def test_no_ball_falls_through_a_slope_that_shakes(make_world, backend):
    world = make_world(method="rk4", fixed_dt=0.05)
    world.add(positions=np.outer(np.linspace(0.05, 0.1, 200 if backend == "numba" else 3), NORMAL))
    gap = bp.jit(lambda state: state.positions @ NORMAL - table(state)[0])
    event = world.add_event(gap, direction=-1, action=off_the_table, repeat=True)
    assert world.run_until_stopped(2) and (world.failures == "chatter").all()
    assert_close(world.positions @ NORMAL, 0.05 * np.sin(10 * event.times))


@pytest.mark.filterwarnings("ignore::batchphys.FailureWarning")
def test_nor_one_that_starts_at_rest_or_is_restarted_there(make_world):
    world = balls(make_world, [0, 1e-3], 0.5)
    for _ in range(2):
        world.step(2)
        assert world.failures.tolist() == ["chatter"] * 2
        assert_close(world.positions, 0)
        world.set(world.failed)


def test_a_tank_that_an_action_shuts_off_is_never_drawn_below_empty(make_world):
    world = make_world(method="rk4", fixed_dt=0.1)
    world.add_state("flow", 1.0)
    world.add_state("fuel", 0.25, bp.jit(lambda state: -state.flow))
    world.add()
    empty = world.add_event(bp.jit(lambda state: state.fuel), action=lambda state: {"flow": 0}, repeat=True)
    world.step(5)
    world.set(flow=1)
    world.step(5)
    assert empty.counts.tolist() == [2] and not world.state["flow"].any()
    assert_close(world.state["fuel"], 0)


def test_a_crossing_is_not_hidden_by_a_path_that_an_action_cuts_off(make_world):
    world = make_world(method="rk4", fixed_dt=1)
    world.add_state("level", 0.5)
    world.add(linear_velocities=(0, 0, 5))
    world.add_event(alarm, action=lambda state: {"linear_velocities": (0, 0, 50)})
    gate = world.add_event(bp.jit(lambda state: state.positions[:, 2] - 1), direction=1)
    world.step()
    assert_close(gate.times, (5 - np.sqrt(25 - 2 * G)) / G)
    assert_close(world.positions[:, 2], 2.5 - G / 8 + 25 - G / 8)


@bp.jit
def spring(state, loads):
    loads.forces -= state.stiffness[:, None] * state.positions


@bp.jit
def work(state):
    return state.stiffness * state.positions[:, 0]


@bp.jit
def half_way(state):
    return state.positions[:, 0] - 0.5


def stiffen(state):
    return {"stiffness": 9.0, "impulse": state.impulse * 2}


def test_the_method_keeps_its_order_through_an_action(make_world, method):
    delays = np.linspace(0, 0.3, 16)

    def error(steps):
        world = make_world(method=method, gravity=NO_GRAVITY, fixed_dt=2 / steps)
        world.add_state("stiffness", 1.0)
        world.add_state("wait")
        world.add_state("impulse", 0.0, work)
        world.add(positions=(1, 0, 0), wait=delays)
        world.add_force_model(spring)
        world.add_event(half_way, action=stiffen, delay="wait")
        world.step(steps)
        then = np.pi / 3 + delays
        x, v, phase = np.cos(then), -np.sin(then), 3 * (2 - then)
        position, velocity = (
            x * np.cos(phase) + v / 3 * np.sin(phase),
            v * np.cos(phase) - 3 * x * np.sin(phase),
        )
        found = world.positions[:, 0] - position, world.state["impulse"] - (-v - velocity)
        return np.abs(found).mean()

    assert np.log2(error(40) / error(160)) / 2 == pytest.approx(ORDERS[method], abs=0.25)


@bp.jit
def tick(state):
    return np.sin(np.pi * state.time / state.period)


def stamp(state):
    return {"stamps": np.column_stack([state.stamps[:, 0] + 1, state.stamps[:, 1] + state.time])}


def clocks(make_world, periods, delays, **options):
    world = make_world(method="rk4", fixed_dt=0.1, **options)
    world.add_state("period")
    world.add_state("wait")
    world.add_state("stamps", (0.0, 0.0))
    world.add(period=periods, wait=delays)
    return world, world.add_event(tick, action=stamp, delay="wait", repeat=True)


def test_every_delayed_action_comes_once_and_on_time_even_on_the_ends_of_steps(make_world):
    periods, delays = np.array([0.2, 0.2, 0.3, 0.17, 0.13, 0.2]), np.array([0, 0.3, 1.0, 0.02, 0.9, 0.2])
    world, event = clocks(make_world, periods, delays)
    world.step(20)
    world.fixed_dt = 0.05
    world.step()
    acted = np.floor((2.05 - delays) / periods)
    assert_array_equal(event.counts, np.floor(2.05 / periods))
    assert_array_equal(world.state["stamps"][:, 0], acted)
    assert_close(world.state["stamps"][:, 1], acted * delays + periods * acted * (acted + 1) / 2)
    assert_close(world.positions[:, 2], -G / 2 * 2.05**2)


def test_an_action_that_is_due_at_the_end_of_a_step_shows_in_that_step(make_world):
    waits = np.arange(1, 8)
    world, _ = clocks(make_world, [0.35] * 7, 0.1 * waits - 0.05)
    for step in range(1, 11):
        world.step()
        assert_array_equal(world.state["stamps"][:, 0] > 0, step >= 3 + waits)


def test_a_delay_that_cannot_be_kept_marks_its_body(make_world):
    world, event = clocks(make_world, [0.2] * 5, [-1, 0, 0, 5, 0])
    world.state["wait"][1:3] = np.nan, np.inf
    with pytest.warns(bp.FailureWarning, match="negative or NaN, or more than 8 were waiting"):
        world.step(21)
    assert world.failures.tolist() == ["delay", "delay", "", "delay", ""]
    assert event.counts.tolist() == [1, 1, 10, 9, 10]
    assert world.state["stamps"][:, 0].tolist() == [0, 0, 0, 0, 10]
    assert_close(world.positions[:, 2], -G / 2 * np.square([0.2, 0.2, 2.1, 1.8, 2.1]))


def test_a_restart_drops_the_actions_that_wait(make_world):
    world, _ = clocks(make_world, [1, 1], 0.5)
    world.step(12)
    world.set(0, positions=(0, 0, 0))
    world.step(6)
    assert world.state["stamps"][:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("mark", [bp.jit, lambda function: function], ids=["in the kernel", "in Python"])
def test_an_event_repeats_without_an_action_and_changes_no_bit(make_world, mark):
    plain, world = (make_world(method="rk4", gravity=NO_GRAVITY, fixed_dt=0.125) for _ in range(2))
    for each in (plain, world):
        each.add(positions=(0.5, 0, 0), linear_velocities=[(1, 0, 0), (0.7, 0, 0), (0, 0, 0)])
    sawtooth = mark(lambda state: np.abs(state.positions[:, 0] % 2 - 1) - 0.75)  # zero on the ends of steps
    both, falling = (world.add_event(sawtooth, repeat=True, direction=sign) for sign in (0, -1))
    for each in (plain, world):
        each.step(40)
    assert both.counts.tolist() == [4, 3, 0] and falling.counts.tolist() == [2, 1, 0]
    assert_close(both.times[:2], [3.75, 3.25 / 0.7], 1e-9)
    assert_array_equal(state_of(world), state_of(plain))


def launch(state):
    return {"linear_velocities": (0, 0, 3), "quaternions": (0, 0, 2, 2), "level": -1.0}


def test_an_action_wakes_a_sleeper_and_leaves_the_motion_of_anchored_bodies(make_world):
    world = make_world(method="rk4", gravity=NO_GRAVITY, fixed_dt=0.1, sleeping=bp.Sleep(0.1, 0.1, 0.2))
    world.add_state("level", 0.05)
    world.add(
        masses=[1, 0, 1], kinematic=[False, False, True], linear_velocities=[(0, 0, 0), (0, 0, 0), (1, 0, 0)]
    )
    world.add_event(alarm, action=launch, delay=1.0)
    assert not world.run_until_stopped(2)  # it slept from 0.3 s, with the action waiting
    assert_close(world.positions, [(0, 0, 3 * 0.95), (0, 0, 0), (2, 0, 0)])
    assert_same_attitude(world.quaternions, [turn(0, 0, np.pi / 2), turn(0, 0, 0), turn(0, 0, 0)], 1e-15)
    assert_array_equal(world.state["level"], -1)


def test_a_sleeper_that_an_action_moves_is_awake_for_a_whole_new_wait(make_world):
    world = make_world(method="rk4", fixed_dt=0.1, sleeping=bp.Sleep(100, 1, 0.27))
    world.add_state("level", 0.95)
    world.add()
    world.add_event(alarm, action=lambda state: {"positions": (0, 0, 0)})
    asleep = [(world.step(), world.asleep[0])[1] for _ in range(14)]
    assert asleep[8:] == [True, False, False, False, False, True]


def test_a_terminal_event_acts_and_then_freezes(make_world):
    world = make_world(method="rk4", fixed_dt=0.1)
    world.add_state("level", -1.0)
    world.add_state("bounciness", 0.5)
    world.add()
    world.add_event(floor, terminal=True, action=bounce)
    assert world.run_until_stopped(2) and world.steps == 5 and not world.failed.any()
    assert_close(state_of(world)[0, [2, 9]], (-1, np.sqrt(2 * G) / 2))


def note(state):
    return {"noted": state.noted + 1}


@bp.jit
def sphere(state):
    return np.linalg.norm(state.positions, axis=1) - state.level


@bp.jit
def twin_sphere(state):
    return (state.positions**2).sum(axis=1) - state.level**2


def test_rounding_neither_hides_a_crossing_nor_doubles_it(make_world, rng):
    directions = rng.normal(size=(2000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    times = 0.2 - np.geomspace(1e-9, 0.05, 2000)  # so what is left of a step may be all rounding
    world = make_world(method="rk4", fixed_dt=0.1, gravity=NO_GRAVITY)
    world.add_state("level", 7e6)
    world.add_state("noted")
    world.add(positions=directions * (7e6 + 0.1 * times[:, None]), linear_velocities=directions * -0.1)
    acting, twin = (
        world.add_event(sphere, action=note, repeat=True),
        world.add_event(twin_sphere, repeat=True),
    )
    world.step(3)
    for event in (acting, twin):
        assert_array_equal(event.counts, 1)
        assert_close(event.times, times, 1e-7)


def test_damping_under_euler_lasts_only_as_long_as_each_part_of_a_step(make_world):
    world = make_world(gravity=NO_GRAVITY, fixed_dt=0.1)
    world.add_state("level")
    world.add_state("noted")
    world.add(linear_velocities=(1, 0, 0), linear_damping=0.5, level=[0.1, 0.2])
    world.add_event(alarm, action=note, delay=0.33)
    world.step(10)
    assert_close(world.linear_velocities[:, 0], 0.5)
    assert_array_equal(world.state["noted"], 1)


@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_an_action_in_the_step_of_an_impact_takes_nothing_from_the_bounce(make_world, method):
    arrival = np.sqrt(2 / G)
    world = make_world(method=method, fixed_dt=0.01)
    world.add_plane(restitution=0.8)
    world.add_state("level")
    world.add_state("noted")
    alarms = [9, 0.45, 0.45 + 1e-13, 0.46 - 1e-13, arrival, *np.linspace(0.44, 0.47, 31)]
    world.add(positions=(0, 0, 1), level=alarms)
    world.add_event(alarm, action=note)
    world.step(50)
    assert world.state["noted"].tolist() == [0] + [1] * 35
    energies = world.kinetic_energies + G * world.positions[:, 2]
    assert_allclose(energies, 0.64 * G, rtol=0.03 if method == "euler" else 0.002)
    assert_allclose(world.impact_speeds, G * arrival, rtol=0.02)


def test_an_action_just_before_the_end_of_a_step_leaves_a_true_contact_force(make_world):
    world = make_world(method="rk4", fixed_dt=0.01)
    world.add_plane(point=(0, 0, 0.1), restitution=0.8)
    world.add_state("level")
    world.add_state("noted")
    world.add(
        positions=(0, 0, 0.1 + 1e-16), linear_velocities=(1, 0, 0), level=0.05 - np.geomspace(1e-16, 5e-3, 30)
    )
    world.add_event(alarm, action=note)
    world.step(5)
    assert_close(world.contact_forces, (-0.5 * G, 0, G), 1e-3)


def test_a_wall_that_is_reached_just_after_an_impact_acts_on_time_and_once(make_world):
    world = make_world(method="rk4", fixed_dt=0.01)
    world.add_plane(friction=0, restitution=0.8)
    times = np.linspace(0.45, 0.46, 23)  # the ball lands at 0.4515 s
    world.add(positions=np.column_stack((-times, 0 * times, 1 + 0 * times)), linear_velocities=(1, 0, 0))
    wall = world.add_event(
        bp.jit(lambda state: state.positions[:, 0]),
        action=lambda state: {"linear_velocities": state.linear_velocities * (-1, 1, 1)},
        repeat=True,
    )
    world.step(50)
    assert_array_equal(wall.counts, 1)
    assert_close(world.positions[:, 0], times - 0.5, 1e-7)
    assert_allclose(world.kinetic_energies - 0.5 + G * world.positions[:, 2], 0.64 * G, rtol=0.002)


def test_a_body_that_an_action_turns_back_never_touches_the_plane(make_world):
    world = make_world(method="rk4", fixed_dt=0.01)
    world.add_plane(restitution=0.8)
    world.add_state("level", 1e-3)
    world.add_state("bounciness", 0.01)
    world.add(positions=(0, 0, 1))
    world.add_event(floor, action=bounce)
    world.step(46)
    assert world.events["floor"].occurred.all() and not world.touching.any() and not world.impact_speeds.any()


def test_bodies_whose_events_do_not_fire_keep_their_bits(make_world):
    plain, world = make_world(method="rk4", fixed_dt=0.1), balls(make_world, [100, 1], 0.5)
    plain.add(positions=(0, 0, 100))
    for each in (plain, world):
        each.set(0, linear_velocities=(1, 2, -1), angular_velocities=(1, 2, 3), inertias=(2, 3, 4))
        each.step(10)
    assert_array_equal(state_of(world)[:1], state_of(plain))


def test_state_named_counts_still_hides_the_count(make_world):
    world = make_world()
    world.add_state("counts", 7.0)
    world.add(positions=(0, 0, 1e-3))
    event = world.add_event(lambda state: state.positions[:, 2])
    world.step()
    assert event.counts.tolist() == [7]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"delay": 1}, ValueError, "delay needs an action"),
        ({"delay": -1, "action": bounce}, ValueError, "delay must be"),
        ({"delay": "fuse", "action": bounce}, ValueError, "delay must be .* got 'fuse'"),
        ({"delay": 1, "action": bounce, "terminal": True}, ValueError, "delay cannot go with terminal"),
        ({"repeat": True, "terminal": True}, ValueError, "repeat cannot go with terminal"),
        ({"repeat": "yes"}, TypeError, "repeat must be"),
        ({"action": 3}, TypeError, "action must be"),
        ({"action": lambda state: None}, TypeError, "must return a dict.*action of event 'floor_2'"),
        ({"action": lambda state: {"masses": 2}}, ValueError, "got 'masses'.*mass model"),
        ({"action": lambda state: {"positions": state.masses}}, ValueError, "positions must have shape"),
    ],
)
def test_bad_options_are_refused(make_world, options, error, message):
    world = balls(make_world, [1], 1)
    with refused(world, error, message):
        world.add_event(floor, **options)


UNMARKED = {
    "force model 'slow' is not. Mark it": lambda w: w.add_force_model(lambda state, loads: None, name="slow"),
    "the derivative of 'heat' is not": lambda w: w.add_state("heat", 0.0, lambda state: 1.0),
    "event 'slow' is not": lambda w: w.add_event(lambda state: state.masses, name="slow"),
    "force model 'spring' is not. A Spring cannot be": lambda w: w.add_force_model(
        bp.Spring(0, 1, stiffness=1)
    ),
    "force model 'drag' is not. Mark the function": lambda w: w.add_force_model(
        bp.Drag(1, density=lambda z: z)
    ),
}


@pytest.mark.parametrize("message", UNMARKED)
def test_a_function_that_is_not_marked_is_named_whichever_comes_first(make_world, message):
    acting, adaptive, plain = balls(make_world, [1, 2], 1), make_world(method="adaptive"), make_world()
    for world in (adaptive, plain):
        world.add(count=2)
    with refused(acting, ValueError, f"the action of event 'floor' needs every function .* {message}"):
        UNMARKED[message](acting)
    with refused(adaptive, ValueError, f"the method Adaptive needs every function .* {message}"):
        UNMARKED[message](adaptive)
    UNMARKED[message](plain)
    with refused(plain, ValueError, message):
        plain.add_event(apex, action=lambda state: {"positions": (0, 0, 0)})
