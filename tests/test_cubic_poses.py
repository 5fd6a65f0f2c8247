"""Cubic interpolation between the frames of a recording."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, STATE, angle_between, assert_close, assert_same_attitude, tumbling
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import batchphys as bp
from batchphys._recording import hdf5, poses

GRAVITY = np.array((0, 0, -9.81))
AXIS = np.array((2, -1, 2)) / 3
TILTED = Rotation.from_rotvec((0.3, 1.1, -0.7))
SECOND = np.linspace(0, 1, 41)


def recording_of(times, fields=STATE, **frames):
    """A recording of one body, with the values given for each frame."""
    world = bp.World(backend="numpy")
    world.add()
    path = world.record(0, fields=fields).select(frames=[0] * len(times))
    path.times[:] = times
    for name, values in frames.items():
        path[name][:, 0] = values
    return path


def cubic(path, times):
    """The poses of the first body."""
    return (values[:, 0] for values in path.poses_at(times, method="cubic"))


def turned(angles):
    return (Rotation.from_rotvec(np.outer(angles, AXIS)) * TILTED).as_quat()


@pytest.mark.parametrize("spin", ["angular_velocities", "body_rates"])
def test_a_spinning_throw_is_exact(make_world, dtype, spin):
    world = make_world(method="rk4", fixed_dt=0.05, dtype=dtype)
    speeds = np.array([0, 1, -9, 4 * np.pi, 30])  # up to 2.4 revolutions a frame
    world.add(quaternions=TILTED, linear_velocities=(3, 0, 6), angular_velocities=np.outer(speeds, AXIS))
    path = world.record(20, every=10, fields=[*STATE[:3], spin])
    path.quaternions[1] *= -1  # the same attitude
    positions, quaternions = path.poses_at(SECOND, method="cubic")
    tolerance = 200 * np.finfo(dtype).eps
    assert positions.dtype == quaternions.dtype == dtype
    assert_close(
        positions, (np.outer(SECOND, (3, 0, 6)) + np.outer(SECOND**2 / 2, GRAVITY))[:, None], tolerance
    )
    for column, speed in enumerate(speeds):
        assert_same_attitude(quaternions[:, column], turned(speed * SECOND), tolerance)
    np.testing.assert_equal(path.poses_at(path.times, method="cubic"), (path.positions, path.quaternions))
    assert_close(path.matrices(SECOND, method="cubic")[..., :3, 3], positions)


def test_a_cubic_angle_about_one_axis_is_exact():
    angle, times = np.polynomial.Polynomial((0, -4, 15, 3)), np.array([0, 0.4, 1])
    spins = np.outer(angle.deriv()(times), AXIS)
    _, quaternions = cubic(
        recording_of(times, quaternions=turned(angle(times)), angular_velocities=spins), SECOND
    )
    assert_same_attitude(quaternions, turned(angle(SECOND)), 1e-13)


def test_tumbling_on_a_spring_is_of_fourth_order():
    moments, times = np.array((1.0, 2.0, 2.8)), np.linspace(0, 2, 241)

    def slope(_, state):
        axis, scalar, rates = state[:3], state[3], state[4:]
        turning = (*(scalar * rates + np.cross(axis, rates)) / 2, -axis @ rates / 2)
        return (*turning, *np.cross(moments * rates, rates) / moments)

    exact = solve_ivp(
        slope, (0, 2), (*TILTED.as_quat(), 2, 5, -3), "DOP853", times, rtol=1e-12, atol=1e-12
    ).y.T
    phases = np.outer(times, (3, 3, 3)) + np.array((0, 0.1, 0.3))
    path = recording_of(
        times,
        positions=np.sin(phases),
        linear_velocities=3 * np.cos(phases),
        quaternions=exact[:, :4],
        angular_velocities=Rotation.from_quat(exact[:, :4]).apply(exact[:, 4:]),
    )
    errors = []
    for every in (12, 6):
        positions, quaternions = cubic(path.select(slice(None, None, every)), times)
        errors.append(
            (np.abs(positions - np.sin(phases)).max(), angle_between(quaternions, exact[:, :4]).max())
        )
    assert_close(np.log2(np.divide(*errors)), 4, 0.15)
    assert errors[0][0] <= (3 * 0.1) ** 4 / 384  # the remainder of Hermite's formula


def test_a_rolling_top_is_followed_over_several_revolutions_a_frame():
    # A slender symmetric body rolls about its axis, which goes slowly round the angular momentum.
    precession, roll = np.array((0.3, 0, 0.6)), np.array((0, 0, 29.4))
    coning = Rotation.from_rotvec(np.outer(SECOND, precession))
    exact = (coning * Rotation.from_rotvec(np.outer(SECOND, roll))).as_quat()
    path = recording_of(SECOND, quaternions=exact, angular_velocities=precession + coning.apply(roll))
    _, quaternions = cubic(path.select([0, 20, 40]), SECOND)
    assert angle_between(quaternions, exact).max() < 0.3 * 0.5 / 4  # a quarter of the axis's own move


def test_a_throw_that_returns_to_the_same_place_is_not_taken_for_rest():
    positions, _ = cubic(recording_of([0, 1], linear_velocities=[(0, 0, 5), (0, 0, -5)]), SECOND)
    assert_close(positions[:, 2], 5 * SECOND * (1 - SECOND))


def test_whole_revolutions_are_not_taken_for_a_stop_if_stopped_is_recorded():
    path = recording_of(
        [0, 1], [*STATE, "stopped"], quaternions=turned([0]), angular_velocities=4 * np.pi * AXIS
    )
    assert_same_attitude(path.poses_at(SECOND, method="cubic")[1][:, 0], turned(4 * np.pi * SECOND), 1e-13)


@pytest.fixture
def landings(make_world):
    """A recording of spinning throws that land all through an interval, and the times of landing."""
    world, ends = make_world(method="rk4", fixed_dt=0.05), np.linspace(0.51, 0.99, 13)
    starts = -np.outer(ends, (0, 0, 2)) - np.outer(ends**2 / 2, GRAVITY)
    world.add(positions=starts, quaternions=TILTED, linear_velocities=(40, 0, 2), angular_velocities=AXIS)
    world.add_event(lambda state: state.positions[:, 2], terminal=True)
    return world.record(30, every=10, fields=[*STATE, "stopped"]), ends


@pytest.mark.parametrize(("frames", "fields"), [(None, None), (None, STATE), ([0, 1, 2], None)])
def test_a_stopped_body_arrives_on_time_and_stays(landings, frames, fields):
    path, ends = landings[0].select(frames, fields=fields), landings[1]
    times = SECOND * path.times[-1]
    positions, quaternions = path.poses_at(times, method="cubic")
    flown = np.minimum(times[:, None], ends)[..., None]
    assert_close(positions, path.positions[0] + flown * (40, 0, 2) + flown**2 / 2 * GRAVITY, 1e-11)
    # The event's own attitude is a cubic through one step.
    assert_same_attitude(quaternions.reshape(-1, 4), turned(flown.ravel()), 0.05**4 / 384)


def test_a_stop_that_no_frame_shows_does_not_overshoot(landings):
    positions, _ = landings[0].select([1, 2], fields=STATE).poses_at(0.5 + SECOND / 2, method="cubic")
    assert (np.diff(positions[..., 0], axis=0) > -1e-12).all()
    assert (np.diff(positions[..., 2], axis=0) < 1e-12).all()


def test_a_body_that_only_turns_is_stopped_on_time():
    path = recording_of([0, 1, 2], quaternions=turned([0, 4, 4]), angular_velocities=10 * AXIS)
    path.quaternions[2] *= -1
    assert_same_attitude(
        path.poses_at(2 * SECOND, method="cubic")[1][:, 0], turned(np.minimum(20 * SECOND, 4)), 1e-13
    )


@pytest.mark.parametrize("fields", [STATE, [*STATE, "stopped"]])
def test_a_body_that_is_given_new_velocities_at_a_frame_stands_still_until_then(fields):
    velocities = np.outer((-8, 5), AXIS)
    path = recording_of([0, 1], fields, linear_velocities=velocities, angular_velocities=velocities)
    assert_close(np.hstack([*cubic(path, SECOND)]), (0, 0, 0, 0, 0, 0, 1))


def test_a_restarted_body_does_not_set_off_at_its_old_velocity():
    frames = {"positions": [(0, 0, 0), (0, 0, 1)], "linear_velocities": [(0, 0, -9), (0, 0, -4)]}
    positions, _ = cubic(recording_of([0, 1], [*STATE, "stopped"], stopped=[True, False], **frames), SECOND)
    assert_close(positions[:, 2], SECOND)


@pytest.mark.parametrize("restitution", [0, 0.5, 1])
@pytest.mark.parametrize("moment", [0.02, 0.2, 0.5, 0.8, 0.98])
def test_a_bounce_with_no_plane_stays_above_the_ground(moment, restitution):
    tilt = TILTED.apply
    path = recording_of(
        [0, 1],
        positions=tilt([(0, 0, moment), (20, 0, restitution * (1 - moment))]),
        linear_velocities=tilt([(20, 0, -1), (20, 0, restitution)]),
    )
    positions = tilt(path.poses_at(SECOND, method="cubic")[0][:, 0], inverse=True)
    assert_close(positions[:, 0], 20 * SECOND)
    assert positions[:, 2].min() > -1e-12


def test_bodies_that_skid_on_a_plane_do_not_sink_into_it(make_world):
    world = make_world()
    world.add_plane(point=(0, 0, 1), friction=0.8)
    world.add(shape=bp.Sphere(0.25), positions=np.outer(np.linspace(1.3, 3, 9), (0, 0, 1)))
    world.linear_velocities = (9, 0, -4)
    positions, _ = world.record(60, every=30).poses_at(SECOND, method="cubic")
    assert_close(positions[..., 2].min(axis=0), 1.25, 1e-6)


def test_a_plane_holds_back_only_bodies_in_front_of_it_and_within_their_reach():
    trimesh = pytest.importorskip("trimesh")
    world = bp.World(backend="numpy")
    world.add_plane()
    for shape in (
        None,
        bp.Box((2, 4, 4)),
        bp.Mesh(trimesh.creation.box((1, 2, 2)), scale=0.5),
        None,
        bp.Box(2),
    ):
        world.add(shape=shape, linear_velocities=(0, 0, -16))
    path = world.record(0).select(frames=[0, 0])
    path.times[1], path.linear_velocities[1], path.positions[..., 2] = 1, (0, 0, 16), (4.5, 4.5, 4.5, -1, 1)
    assert_close(path.poses_at(0.5, method="cubic")[0][:, 2], (0.5, 3, 0.75, -5, 1))


def test_kinematic_and_sleeping_bodies_keep_to_their_lines(make_world, dtype):
    world = make_world(gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.5 - 1e-3), dtype=dtype)
    paddle = world.add(kinematic=True, quaternions=TILTED)
    world.add(linear_velocities=(0.5, 0, 0))
    recorder = bp.Recorder(world)
    for target in (1, 3, None, 2):
        recorder.capture()
        if target:
            world.move_kinematic((target, 0, 0), turned([target]), paddle)
        world.step(30)
    recorder.capture()
    positions, quaternions = recorder.recording().poses_at(2 * SECOND, method="cubic")
    expected, tolerance = np.interp(4 * SECOND, range(5), (0, 1, 3, 3, 2)), 100 * np.finfo(dtype).eps
    assert_close(positions[:, 0, 0], expected, tolerance)
    assert_same_attitude(quaternions[:, 0], turned(expected), tolerance)
    assert_close(positions[:, 1, 0], np.minimum(SECOND, 0.25), tolerance)


def test_a_body_that_is_set_back_stays_between_its_two_places():
    path = recording_of([0, 1], positions=[(9, 0, 0), (0, 0, 0)], linear_velocities=[(3, 1, 0), (3, -1, 0)])
    positions, _ = cubic(path, SECOND)
    assert (np.diff(positions[:, 0]) < 0).all()
    assert_close(positions[:, 1:], 0)


def test_a_velocity_that_is_set_just_before_a_frame_does_not_bend_the_line():
    path = recording_of([0, 1], positions=[(0, 0, 0), (1, 0, 0)], linear_velocities=[(1, 0, 0), (1, 7, 0)])
    assert_close(next(cubic(path, SECOND)), np.outer(SECOND, (1, 0, 0)))


@pytest.mark.parametrize("last", [0, 0.05])
def test_a_sudden_braking_keeps_the_steepest_slope_that_does_not_overshoot(last):
    path = recording_of(
        [0, 1], positions=[(0, 0, 0), (1, 0, 0)], linear_velocities=[(12, 0, 0), (last, 0, 0)]
    )
    assert_close(next(cubic(path, SECOND))[:, 0], 1 - (1 - SECOND) ** 3, 1e-12 + last / 10)


def test_a_smooth_turning_point_keeps_its_slopes():
    place = np.polynomial.Polynomial((0, 1, -1.14, 0.16))
    ends = {"positions": place(np.arange(2)), "linear_velocities": place.deriv()(np.arange(2))}
    path = recording_of([0, 1], **{name: np.outer(values, AXIS) for name, values in ends.items()})
    assert_close(next(cubic(path, SECOND)), np.outer(place(SECOND), AXIS))


def test_what_is_missing_or_not_finite_is_as_with_linear(make_world, rng):
    world = make_world()
    world.add(**tumbling(rng, 3))
    recorder = bp.Recorder(world)
    recorder.capture()
    world.remove(0)
    world.add()
    world.step(9)
    world.linear_velocities[0], world.quaternions[1] = np.inf, 0
    recorder.capture()
    path, times = recorder.recording(), (0, 0.05, world.time)
    np.testing.assert_equal(path.poses_at(times, method="cubic"), path.poses_at(times))
    assert path.select(where=[]).poses_at(times, method="cubic")[1].shape == (3, 0, 4)


def test_of_a_file_only_the_frames_around_the_times_are_read(make_world, rng, tmp_path, monkeypatch):
    pytest.importorskip("h5py")
    world = make_world()
    world.add(**tumbling(rng, 3))
    path, times = world.record(60, every=6, file=tmp_path / "run.h5"), [[0.75, 0.2], [0.11, 0.15]]
    expected, read, take = path.select().poses_at(times, method="cubic"), set(), hdf5.StoredTable.take
    monkeypatch.setattr(hdf5.StoredTable, "take", lambda *given: read.update(given[1]) or take(*given))
    monkeypatch.setattr(poses, "_CUBIC_BATCH", 6)
    np.testing.assert_equal(path.poses_at(times, method="cubic"), expected)
    assert read == {1, 2, 3, 7, 8, 9}


@pytest.mark.parametrize(
    ("fields", "method", "match"),
    [
        (STATE, "spline", "method must be one of 'linear', 'cubic'"),
        (STATE[:2], "cubic", "Add 'linear_velocities' and 'angular_velocities' to fields="),
        (STATE[:3], "cubic", "Add 'angular_velocities' to fields="),
        ((*STATE[:2], "body_rates"), "cubic", "Add 'linear_velocities' to fields="),
    ],
)
def test_misuse_is_explained(fields, method, match):
    with pytest.raises(ValueError, match=match):
        recording_of([0, 1], fields).poses_at(0.5, method=method)
