"""How joints go with the rest of a step: back ends, scenery, collisions, sleep, events and failures."""

import copy

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, state_of, tumbling
from numpy.testing import assert_allclose, assert_array_equal
from test_joint_physics import G, X, Y, Z, add_bars, every_kind, gaps, track

import batchphys as bp

QUICK_SLEEP = bp.Sleep(linear=0.02, angular=0.02, time=0.05)


@pytest.fixture
def compiled():
    pytest.importorskip("numba")
    return lambda **options: bp.World(backend="numba", **options)


def tangle(world, rng):
    """Every kind of joint in one loop, with motors, locks, damping and torques."""
    rows = world.add(**tumbling(rng, 6), angular_damping=0.2, linear_locks=np.eye(6, 3, dtype=bool)).rows
    batches = every_kind(world, rows, np.roll(rows, 1), rng)
    batches[4].set(target_position=0.4, max_effort=30)
    batches[5].set(target_speed=-1, max_effort=20)
    world.apply_torque((1, 2, 3), rows)
    return batches


def test_the_back_ends_agree_on_every_kind(compiled):
    results = []
    for world in (compiled(), bp.World(backend="numpy")):
        batches = tangle(world, np.random.default_rng(1))
        world.step(2)
        batches[1].set(length=1)
        world.step(4)
        results.append([state_of(world), *(np.hstack((x.forces, x.torques)) / 1e3 for x in batches)])
    for first, second in zip(*results, strict=True):
        assert_close(first, second, 1e-9)


def test_threads_and_other_bodies_change_no_bit(compiled):
    def chains(count, threads):
        world = compiled(threads=threads)
        ends = np.outer(np.arange(4), (0.5, 0, 0.1))
        rows = add_bars(world, np.tile(ends[:-1], (count, 1)), np.tile(ends[1:], (count, 1))).rows.reshape(
            -1, 3
        )
        world.add_joint(bp.BallJoint(rows[:, 0], second_offsets=0))
        world.add_joint(bp.BallJoint(rows[:, :-1].ravel(), rows[:, 1:].ravel(), first_offsets=X / 4))
        world.step(30)
        return state_of(world).reshape(count, 3, -1)

    assert (chains(3001, 2) == chains(1, 1)).all()


def swirl(state, loads):
    loads.forces += np.cross(state.positions, Z) - 0.1 * state.linear_velocities
    loads.body_torques += 0.3 * state.body_velocities


def height(state):
    return state.positions[:, 2] - 0.52


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "mark", "ground", "options"),
    [
        ("euler", False, True, {"sleeping": bp.Sleep(linear=3, angular=9, time=0.05)}),
        ("rk4", False, False, {}),
        ("verlet", True, False, {}),
        ("euler", True, True, {"collisions": True}),
    ],
)
def test_bodies_without_joints_keep_their_bits(make_world, method, mark, ground, options):
    def run(joined):
        world = make_world(method=method, **options)
        bodies = tumbling(np.random.default_rng(5), 6)
        bodies["positions"] = np.outer(np.arange(6), 1.2 * X) + 0.55 * Z
        world.add(shape=bp.Sphere(0.5), environments=[0, 0, 0, 0, 1, 1], **bodies)
        if ground:
            world.add_plane(restitution=0.3)
        world.add_force_model(bp.jit(swirl) if mark else swirl)
        event = world.add_event(bp.jit(height) if mark else height)
        if joined:
            world.add_joint(bp.Rod(4, 5))
        world.step(10)
        return state_of(world), event.times, event.linear_velocities, world.contact_forces, world.asleep

    joined, free = run(True), run(False)
    assert not np.isnan(free[1][:4]).all()
    assert (joined[0][4] != free[0][4]).all()
    for first, second in zip(joined, free, strict=True):
        assert_array_equal(first[:4], second[:4])


@pytest.mark.parametrize("collisions", [False, True])
def test_the_ground_bears_what_hangs_from_a_body(make_world, collisions):
    world = make_world(collisions=collisions)
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=[0.5 * Z, 2 * Z, (5, 0, 0.5)], masses=(2, 3, 4))
    rod = world.add_joint(bp.Rod(1, 0))
    world.step(12)
    assert_close(world.contact_forces, np.outer((5, 0, 4), G * Z), 0.05)
    assert_close(rod.forces, 3 * G * Z, 0.05)
    assert_close(world.specific_forces, G * Z, 0.02)
    assert world.touching.tolist() == [True, False, True]
    contacts = world.contacts()
    assert contacts.first.tolist() == world.contact_points()[0].tolist() == [0, 2]
    assert_close(contacts.forces, world.contact_forces[::2], 1e-9)
    world.remove_joint(rod)
    world.step(2)
    assert_close(world.contact_forces[0], 2 * G * Z, 0.05)


@pytest.mark.parametrize("ground", ["plane", "terrain"])
def test_a_driven_cart_climbs_a_slope_at_the_speed_of_its_wheels(compiled, ground):
    world, slope = compiled(fixed_dt=1 / 120), 0.2
    along, up = np.array([(np.cos(slope), 0, np.sin(slope)), (-np.sin(slope), 0, np.cos(slope))])
    if ground == "plane":
        world.add_plane(up, friction=1)
    else:
        world.add_terrain(np.tile(np.arange(-8, 9)[:, None] * np.tan(slope), 17), 1, (-8, -8, 0), friction=1)
    body = world.add(positions=0.2 * up, masses=10)
    corners = [x * along + y * Y + 0.2 * up for x in (-0.5, 0.5) for y in (-0.4, 0.4)]
    wheels = world.add(shape=bp.Sphere(0.2), positions=corners)
    axles = world.add_joint(bp.Hinge(wheels, body, axis=Y, target_speed=5, max_effort=4))
    world.step(240)
    assert_close(world.linear_velocities, along, 5e-3)
    assert axles.torques[:, 1].sum() == pytest.approx(14 * G * np.sin(slope) * 0.2, rel=0.01)


def test_a_whipped_ball_does_not_pass_through_a_wall(compiled):
    world = compiled(gravity=NO_GRAVITY, collisions=True)
    world.add(shape=bp.Box((0.01, 4, 4)), positions=0.3 * X, masses=0)
    ball = world.add(shape=bp.Sphere(0.05))
    world.add_joint(bp.Slider(ball, axis=X, target_speed=60, max_effort=1e4))
    world.step(3)
    assert world.positions[1, 0] == pytest.approx(0.245, abs=0.01)


def test_joined_bodies_collide_only_if_asked_or_once_the_joint_breaks(make_world):
    world = make_world(gravity=NO_GRAVITY, collisions=True)
    places = [(x, y, 0) for y in (0, 3, 6) for x in (0, 1.03)]
    world.add(shape=bp.Sphere(0.5), positions=places, linear_velocities=np.outer((1, 0) * 3, X))
    world.add_joint(bp.Cable(0, 1, 2))
    world.add_joint(bp.Cable(3, 2, 2, collide=True))
    world.add_joint(bp.Rod(5, 4, break_force=1e-6))
    world.step(4)
    assert_close(world.linear_velocities[:, 0], (1, 0, 0.5, 0.5, 0.5, 0.5), 1e-3)


def test_a_hanging_tray_bears_more_balls_than_there_are_colours(compiled):
    world = compiled(collisions=True)
    tray = world.add(shape=bp.Box((2, 2, 0.1)), masses=20)
    corners = np.array([(x, y, 0) for x in (-1, 1) for y in (-1, 1)])
    ropes = world.add_joint(bp.Cable(tray, first_offsets=corners, second_offsets=corners + 2 * Z))
    grid = np.linspace(-0.8, 0.8, 7)
    world.add(shape=bp.Sphere(0.1), positions=[(x, y, 0.15) for x in grid for y in grid], masses=0.5)
    world.step(90)
    assert ropes.forces[:, 2].sum() == pytest.approx((20 + 24.5) * G, rel=0.01)
    assert_close(world.positions[1:, 2], 0.15, 2e-3)


def test_a_kinematic_body_tows_and_a_stopped_one_holds(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(positions=[X, 0 * X], kinematic=(True, False))
    world.add(positions=[Y, 2 * Y], linear_velocities=Y)
    world.add_joint(bp.Cable([1, 3], [0, 2]))
    world.add_event(bp.jit(lambda state: state.positions[:, 1] - 1.04), terminal=True)
    world.move_kinematic(1.2 * X, where=0)
    world.step(6)
    assert_close(world.positions[:2], [1.2 * X, 0.2 * X], 1e-9)
    assert_close(world.linear_velocities[1], 2 * X, 1e-9)
    assert_close(world.positions[2:, 1], (1.04, 2.04), 1e-4)
    assert_close(world.linear_velocities[3], 0, 1e-9)


@pytest.mark.parametrize("mark", [bp.jit, lambda function: function], ids=["marked", "in Python"])
def test_events_follow_the_swing_and_not_the_free_fall(compiled, mark):
    world, period = compiled(method="rk4", fixed_dt=1 / 240), 2 * np.pi / np.sqrt(G) * (1 + 0.1**2 / 16)
    world.add(positions=[(np.sin(0.1), 0, -np.cos(0.1)), -Z])
    world.add_joint(bp.Rod(None))
    bottom = world.add_event(mark(lambda state: state.positions[:, 0]))
    rising = world.add_event(mark(lambda state: state.linear_velocities[:, 2]), direction=1)
    world.step(240)
    assert bottom.times[0] == pytest.approx(period / 4, abs=1e-5)
    assert_close(bottom.linear_velocities[0], -np.sqrt(2 * G * (1 - np.cos(0.1))) * X, 1e-4)
    assert rising.occurred.tolist() == [True, False]  # the other only trembles


def test_an_action_kicks_a_jointed_body(compiled):
    world = compiled(gravity=NO_GRAVITY)
    world.add(linear_velocities=X)
    world.add_joint(bp.Slider(0, axis=X))
    turn_back = lambda state: {"linear_velocities": -state.linear_velocities + Y}  # noqa: E731
    world.add_event(bp.jit(lambda state: state.positions[:, 0] - 0.11), action=turn_back)
    world.step(14)
    assert_close(state_of(world)[0, [0, 1, 7, 8]], (0, 0, -1, 0), 1e-9)  # at the end of the seventh step


def test_a_rocket_on_a_rail_follows_its_mass(compiled, method):
    world = compiled(method=method, fixed_dt=1 / 240)
    world.add(masses=(10, 10, 30), angular_velocities=0)
    rail = world.add_joint(bp.Slider([0, 1], axis=(0.6, 0, 0.8)))
    world.add_joint(bp.Slider(2, 1, axis=(0.6, 0, 0.8), limits=(0, 0)))  # a heavier stage, welded on
    world.add_mass_model(lambda state: {"masses": state.masses - 4 * state.time})
    world.add_force_model(bp.jit(lambda state, loads: loads.body_forces.__iadd__((300, 0, 400))))
    world.step(240)
    assert rail.rates[0] == pytest.approx(500 / 4 * np.log(10 / 6) - 0.8 * G, rel=1e-5)
    assert rail.rates[1] == pytest.approx(1000 / 8 * np.log(40 / 32) - 0.8 * G, rel=1e-5)


def test_jointed_bodies_sleep_and_wake_together(make_world):
    world = make_world(sleeping=QUICK_SLEEP, gravity=NO_GRAVITY)
    world.add(positions=np.outer(range(6), X))
    ropes = world.add_joint(bp.Cable([0, 1, 3], [1, 2, 4], 9))
    world.set(2, angular_velocities=Z)
    motor = world.add_joint(bp.Hinge(5, axis=Z, target_speed=1e-3))
    world.step(6)
    assert world.asleep.tolist() == [False, False, False, True, True, False]
    world.set(2, angular_velocities=0)
    motor.set(target_speed=0)
    world.step(6)
    assert world.asleep.all()
    world.linear_velocities[0] = Y
    ropes.set(2, length=9)
    world.step()
    assert world.asleep.tolist() == [False, False, False, True, True, True]
    world.positions[3] -= 20 * X
    world.step()
    assert ropes.lengths[2] < 20


def test_a_sleeper_keeps_its_load_and_wakes_when_its_hook_moves(make_world):
    world = make_world(sleeping=QUICK_SLEEP)
    world.add(positions=np.outer(range(3), -Z), kinematic=(True, False, False))
    ropes = world.add_joint(bp.Rod([1, 2], [0, 1]))
    world.step(8)
    assert world.asleep[1:].all()
    assert_allclose(ropes.forces[:, 2], (2 * G, G), rtol=1e-4)
    world.move_kinematic(0.1 * Z, where=0)
    world.step(4)
    assert_close(world.positions[:, 2], 0.1 - np.arange(3), 1e-3)


def test_a_lost_body_does_not_take_its_partner_along(make_world):
    world = make_world()
    world.add(positions=[0 * X, X, 2 * X])
    world.add_joint(bp.Weld([0, 1], [1, 2]))
    world.positions[0] = np.nan
    world.step(2)
    assert world.nonfinite.tolist() == [True, False, False]


def test_a_failing_function_leaves_the_joints_at_their_last_step(make_world):
    def build():
        world = make_world()
        world.add(positions=X)
        return world, world.add_joint(bp.Rod(0))

    (world, rod), (twin, other), calls = build(), build(), []

    def failing(state):
        calls.append(0)
        return state.masses / (len(calls) != 5 or int("no"))

    world.add_event(failing)
    with pytest.raises(ValueError, match="invalid literal"):
        world.step(5)
    twin.step(world.steps)
    assert_array_equal(rod.forces, other.forces)
    for each in (world, twin):
        each.step(2)
    assert_array_equal(state_of(world), state_of(twin))


def wrecking_ball(world, mass):
    ends = np.outer(np.arange(11), (0.09, 0.01, -0.03))
    rows = add_bars(world, ends[:-1], ends[1:], thinness=0.01).rows
    world.add(positions=ends[-1] * 1.1, masses=mass, shape=bp.Sphere(0.1))
    links = bp.BallJoint(rows, rows + 1, first_offsets=X * np.linalg.norm(ends[1]) / 2)
    world.add_joint(bp.BallJoint(0, second_offsets=0))
    world.add_joint(links)


def test_a_taut_chain_does_not_flutter_apart_and_more_substeps_stiffen_it(compiled):
    largest = []
    for substeps in (None, 16):
        world = compiled(joint_substeps=substeps)
        wrecking_ball(world, 100)
        world = copy.deepcopy(world)
        largest.append(track(world, 180, lambda w=world: gaps(*w.joints.values()), 3).max())
    assert largest[0] < 0.03
    assert largest[1] < largest[0] / 10


def test_a_joint_that_gives_way_warns_once(make_world):
    world = make_world()
    world.add(positions=[0 * X, X], masses=(1, 1e7), inertias=(1e-3,) * 3)
    world.add_joint(bp.BallJoint(0))
    world.add_joint(bp.Weld(1, 0, second_offsets=0))
    world.set(1, linear_velocities=50 * X)
    with pytest.warns(bp.JointWarning, match="joint 0 of '.*' is not holding") as caught:
        world.step(2)
        world.step(2)
    assert len(caught) == 1


def test_a_wheel_may_spin_at_any_speed_but_a_whirling_anchor_warns(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(angular_velocities=2000 * Z, inertias=(1, 1, 2))
    axle = world.add_joint(bp.Hinge(0, axis=Z, first_offsets=0.1 * Z))
    world.step(3)
    assert_close(axle.rates, 2000, 1e-6)
    assert_close(axle.angles, 2000 * world.time, 1e-6)  # more than a turn in each substep
    world.remove_joint(axle)
    world.add_joint(bp.Hinge(0, axis=Z, first_offsets=0.1 * X))
    with pytest.warns(bp.JointWarning, match="joint 0 of 'hinge'"):
        world.step()


@pytest.mark.parametrize(
    ("carrier", "moments", "rate"),
    [(1, (1, 1, 2), 120), (5000, (1, 1.3, 2), 120), (5000, (1, 1, 2), 600)],
    ids=["heavy", "uneven", "too fast"],
)
def test_a_fast_wheel_warns_only_if_it_tilts_and_cannot_be_followed(make_world, carrier, moments, rate):
    world = make_world(gravity=NO_GRAVITY)
    spins = [(0, 0, 0), (1, 0, 0), (1, 0, 0)]
    carriers = world.add(inertias=np.outer((carrier, 5000, carrier), (1, 1, 2)), angular_velocities=spins)
    rates = np.outer((rate, 360, rate), Z)
    wheels = world.add(inertias=[moments, (1, 1, 2), moments], angular_velocities=spins + rates)
    world.add_joint(bp.Hinge(wheels, carriers, axis=Z))
    with pytest.warns(bp.JointWarning, match="joint 2 of 'hinge'"):
        world.step()


def test_the_number_of_substeps_is_checked(make_world):
    world = make_world()
    world.joint_substeps = 2
    assert (world.joint_substeps, make_world().joint_substeps) == (2, 4)
    with pytest.raises(ValueError, match="joint_substeps must be at least 1"):
        world.joint_substeps = 0
    with pytest.raises(ValueError, match=r"use Collisions\(substeps"):
        make_world(collisions=True, joint_substeps=2)
