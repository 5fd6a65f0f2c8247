"""Recording in memory, and what a recording can do."""

import copy
import pickle
import sys

import numpy as np
import pytest
from helpers import (
    NO_GRAVITY,
    STATE,
    assert_close,
    assert_same_attitude,
    matrices_of,
    refused,
    state_of,
    tumbling,
)
from scipy.spatial.transform import Rotation

import batchphys as bp
from batchphys._recording import memory
from batchphys._recording.fields import QUANTITIES
from batchphys._support import progress as _progress


@pytest.fixture
def world(make_world, rng):
    world = make_world()
    world.add(**tumbling(rng, 5))
    return world


def test_frames_are_copies_of_the_start_and_of_every_nth_step(make_world, rng, dtype):
    bodies = tumbling(rng, 4)
    world, twin = make_world(dtype=dtype), make_world(dtype=dtype)
    world.add(**bodies)
    twin.add(**bodies)
    path = world.record(10, every=3)
    assert (len(path), world.steps, path.fields) == (4, 10, STATE)
    world.step(5)
    for frame in range(4):
        assert path.times[frame] == twin.time
        for name in STATE:
            np.testing.assert_array_equal(path[name][frame], getattr(twin, name), strict=True)
        twin.step(3)


def test_it_leaves_the_world_exactly_as_step_would(make_world, rng, method):
    bodies = tumbling(rng, 3)
    worlds = make_world(method=method), make_world(method=method)
    for world in worlds:
        world.add(**bodies)
        platform = world.add(kinematic=True)
        world.step_simulation(0.02)
        world.apply_force((1, 2, 3), [0, 1], offsets=(0, 0, 1))
        world.move_kinematic((1, 0, 0), where=platform)
    worlds[0].step(7)
    worlds[1].record(7, every=2, fields=list(QUANTITIES))
    for _ in range(2):  # the second time shows that the loads were cleared
        np.testing.assert_array_equal(*map(state_of, worlds))
        assert len({(world.time, world.steps, world.remainder) for world in worlds}) == 1
        for world in worlds:
            world.step()


def test_no_steps_and_no_bodies(world, make_world):
    assert world.record(0).positions.shape == (1, 5, 3)
    assert world.record(2, where=[]).quaternions.shape == (3, 0, 4)
    assert make_world().record(2).matrices([0.01]).shape == (1, 0, 4, 4)


@pytest.mark.parametrize("name", QUANTITIES)
def test_each_field_is_the_worlds_own(world, name):
    path = world.record(2, fields=name, where=[3, 1, 1])
    assert path.fields == (name,)
    np.testing.assert_array_equal(getattr(path, name)[-1], getattr(world, name)[[3, 1, 1]], strict=True)


def test_user_state_and_sleep_are_recorded_by_default(make_world):
    world = make_world(gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.1))
    world.add_state("fuel", (5.0, 2.0))
    world.add(linear_velocities=[(0, 0, 0), (9, 0, 0)])
    path = world.record(30, every=30)
    assert_close(path.fuel, (5, 2))
    assert path.asleep.tolist() == [[False, False], [True, False]]


def test_contact_points_belong_to_columns(make_world):
    world = make_world()
    world.add_plane()
    world.add(shape=bp.Sphere(1), positions=[(0, 0, 1), (5, 0, 9), (7, 2, 1)])
    path = world.record(4, every=2, fields="contact_points", where=[1, 2])
    assert len(path.contact_points(0)[0]) == 0
    columns, points = path.contact_points(-1)
    assert columns.tolist() == [1]
    assert_close(points, (7, 2, 0), 1e-6)
    assert path.select(frames=[2], where=[1]).contact_points(0)[0].tolist() == [0]


def test_bodies_keep_their_columns_as_they_come_and_go(make_world):
    world = make_world(gravity=NO_GRAVITY)
    first = world.add(positions=[(0, 0, 0), (1, 0, 0)], name="first")
    everyone, chosen = bp.Recorder(world), bp.Recorder(world, where=[1, 0])
    changes = (
        lambda: None,
        lambda: world.add(positions=(2, 0, 0), name="late"),
        lambda: world.remove(0),
        lambda: world.remove(None),
        lambda: world.add(positions=(3, 0, 0)),
    )
    for change in changes:
        change()
        everyone.capture()
        chosen.capture()
        world.step()
    path, gone = everyone.recording(), np.nan
    expected = np.array(
        [[0, 1, gone, gone], [0, 1, 2, gone], [gone, 1, 2, gone], [gone] * 4, [gone] * 3 + [3]]
    )
    np.testing.assert_array_equal(path.positions[..., 0], expected)
    np.testing.assert_array_equal(path.present, ~np.isnan(expected))
    np.testing.assert_array_equal(chosen.recording().positions[..., 0], expected[:, [1, 0]])
    assert path.columns([first, "late"]).tolist() == [0, 1, 2]
    assert chosen.recording().ids.tolist() == [1, 0]

    positions, quaternions = path.poses_at([1 / 60, 1.5 / 60])
    np.testing.assert_array_equal(positions[..., 0], [[0, 1, 2, gone], [gone, 1, 2, gone]])
    np.testing.assert_array_equal(np.isnan(quaternions[..., 3]), np.isnan(positions[..., 0]))
    np.testing.assert_array_equal(np.isnan(path.matrices()).all(axis=(2, 3)), ~path.present)


def test_a_recorder_goes_on_after_giving_a_recording(world):
    with bp.Recorder(world, fields="positions") as recorder:
        assert len(recorder.recording()) == 0
        recorder.capture()
        recorder.recording().positions[:] = 99
        expected = [world.positions.copy()]
        for _ in range(30):
            world.step()
            recorder.capture()
            expected.append(world.positions.copy())
    np.testing.assert_array_equal(recorder.recording().positions, expected)
    with pytest.raises(ValueError, match="closed"):
        recorder.capture()


def test_poses_between_frames_are_exact_for_steady_motion(make_world, rng):
    world = make_world(gravity=NO_GRAVITY)
    velocities, spins, start = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), Rotation.random(3, 1)
    world.add(quaternions=start, linear_velocities=velocities, angular_velocities=spins)
    path = world.record(60, every=12)
    path.quaternions[2] *= -1  # the same attitude
    times = np.array([0, 0.03, 0.2, 0.31, 0.47, 1])
    for time, positions, quaternions in zip(times, *path.poses_at(times), strict=True):
        assert_close(positions, velocities * time)
        assert_same_attitude(quaternions, (Rotation.from_rotvec(spins * time) * start).as_quat(), 1e-12)
    np.testing.assert_equal(path.poses_at(path.times), (path.positions, path.quaternions))
    assert path.poses_at(0.5)[0].shape == (3, 3)


def test_of_frames_at_one_time_the_last_gives_the_pose(world):
    recorder = bp.Recorder(world)
    recorder.capture()
    world.positions = (1, 2, 3)
    recorder.capture()
    assert_close(recorder.recording().poses_at(0)[0], (1, 2, 3))


def test_matrices_take_body_points_to_the_world(world):
    path = world.record(3)
    matrices = path.matrices()
    assert matrices.shape == (4, 5, 4, 4)
    assert_close(matrices[-1, :, :3, :3], matrices_of(world.quaternions))
    assert_close(matrices[-1] @ (0, 0, 0, 1), np.c_[world.positions, np.ones(5)])
    assert_close(matrices[..., 3, :], (0, 0, 0, 1))
    assert_close(path.matrices(path.times[2]), matrices[2])


def test_select_copies_a_part(world):
    path = world.record(6)
    part = path.select(slice(1, None, 2), [4, 0], "positions")
    np.testing.assert_array_equal(part.positions, path.positions[1::2][:, [4, 0]])
    np.testing.assert_array_equal(part.times, path.times[1::2])
    assert (part.fields, part.ids.tolist()) == (("positions",), [4, 0])
    assert not np.shares_memory(path.select().positions, path.positions)


def test_xarray_has_named_axes_and_units(world):
    pytest.importorskip("xarray")
    world.add_state("rotors", np.zeros(4))
    data = world.record(3, where=[2, 4], fields=[*STATE, "rotors", "body_rates", "asleep"]).to_xarray()
    assert data.positions.dims == ("time", "body", "axis")
    assert data.positions.sel(body=4, axis="z")[-1] == world.positions[4, 2]
    assert data.quaternions.sel(body=2, component="w")[-1] == world.quaternions[2, 3]
    assert (data.time.units, data.positions.units, data.linear_velocities.units) == ("s", "m", "m/s")
    assert (data.body_rates.frame, data.rotors.shape, data.asleep.dtype) == ("body", (4, 2, 4), bool)


def test_a_recording_that_cannot_fit_is_refused_before_the_first_step(world):
    with refused(world, MemoryError, r"would take 533 TB.*every=.*fields=.*where=.*file="):
        world.record(10**12 - 1)  # 5 bodies of 105 bytes, and the time


def test_a_limit_on_the_container_counts(world, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("30000000\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", (tmp_path / "limit",))
    with refused(world, MemoryError, "53.3 MB, and 30 MB"):
        world.record(99_999)


@pytest.mark.parametrize(
    ("arguments", "error", "match"),
    [
        ({"steps": -1}, ValueError, "steps"),
        ({"steps": 1.5}, TypeError, "steps"),
        ({"every": 0}, ValueError, "every"),
        ({"fields": ["position"]}, ValueError, "among positions.*'position'"),
        ({"fields": []}, ValueError, "fields"),
        ({"fields": 3}, TypeError, "fields"),
        ({"where": [5]}, IndexError, "where"),
        ({"file": 3}, TypeError, "file"),
        ({"file": "run.npz"}, ValueError, "call save"),
        ({"file": "no such folder/run.h5"}, FileNotFoundError, "folder"),
        ({"progress": "yes"}, TypeError, "progress"),
    ],
)
def test_bad_arguments_change_nothing(world, arguments, error, match):
    with refused(world, error, match):
        world.record(**{"steps": 2, **arguments})


@pytest.mark.parametrize(
    ("use", "error", "match"),
    [
        (lambda path: path.quaternions, AttributeError, "only positions; name it in fields="),
        (lambda path: path["nothing"], KeyError, "only positions"),
        (lambda path: path[0], TypeError, "select"),
        (lambda path: setattr(path, "positions", 0), AttributeError, "cannot be replaced"),
        (lambda path: path.matrices(), ValueError, "needs the field 'quaternions'"),
        (lambda path: path.contact_points(0), ValueError, "needs the field 'contact_points'"),
        (lambda path: path.select(frames=[3]), IndexError, "among the 3 frames"),
        (lambda path: path.select(frames=[1, 0]), ValueError, "order"),
        (lambda path: path.columns("dice"), ValueError, "groups"),
        (lambda path: bp.Recorder(path), TypeError, "World"),
    ],
)
def test_misuse_is_explained(world, use, error, match):
    with pytest.raises(error, match=match):
        use(world.record(2, fields="positions"))


@pytest.mark.parametrize("time", [-0.01, 0.06, np.nan])
def test_times_outside_the_recording_are_refused(world, time):
    with pytest.raises(ValueError, match="times must be"):
        world.record(3).poses_at(time)


def test_repr_copy_and_pickle(world):
    path = world.record(60, every=30, fields="positions")
    assert repr(path).startswith("<Recording: 3 frames of 5 bodies, 0 to 1 s; positions; ")
    for twin in (copy.deepcopy(path), pickle.loads(pickle.dumps(path))):
        np.testing.assert_array_equal(twin.positions, path.positions)


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_run_shows_a_bar_in_a_terminal(world, monkeypatch, capsys, progress):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(_progress, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    world.record(40, progress=progress)
    assert ("/40" in capsys.readouterr().err) == progress


def test_missing_extras_are_named(world, monkeypatch, tmp_path):
    for module in ("h5py", "xarray"):
        monkeypatch.setitem(sys.modules, module, None)
    with refused(world, ImportError, r"batchphys\[hdf5\]"):
        world.record(1, file=tmp_path / "run.h5")
    with pytest.raises(ImportError, match=r"batchphys\[xarray\]"):
        world.record(1).to_xarray()
