"""Terrain and obstacles in saved worlds, copies, parts and recordings."""

import copy
import dataclasses
import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from helpers import DATA, assert_close, state_of
from numpy.testing import assert_array_equal, assert_equal

import batchphys as bp

HEIGHTS = np.array([[0, 0.1, 0.2, np.nan], [0.3, 0.4, 0.5, 0.6], [0.6, 0.7, 0.8, 0.9]])
FRICTION, RESTITUTION = np.arange(12).reshape(3, 4) / 10, np.arange(6).reshape(2, 3) / 10
WALL = np.array([(0, 0, 0), (0, 6, 0), (0, 0, 2.0)]), np.array([(0, 1, 2)])


def landscape(**options):
    """The world of the samples in tests/data."""
    world = bp.World(**{"backend": "numpy", **options})
    world.add_terrain(HEIGHTS, (1, 2), (10, 20, 1), FRICTION, RESTITUTION, rolling_friction=0.01)
    world.add_obstacle(WALL, (10, 20, 1), friction=0.2, restitution=0.3, spinning_friction=0.02)
    world.add_terrain(np.zeros((2, 2)), 50)
    world.add(shape=bp.Sphere(0.1), positions=[(10.12, 21, 1.19), (11, 22, 1.504), (11.5, 23, 3)])
    return world


def stills(world, **options):
    recorder = bp.Recorder(world, **options)
    for _ in range(2):
        recorder.capture()
    recorder.close()
    return recorder.recording()


def scenery_of(holder):
    return [list(map(dataclasses.asdict, pieces)) for pieces in (holder.terrains, holder.obstacles)]


def contents(file):
    if file.suffix == ".h5":
        arrays = {}
        with h5py.File(file) as opened:
            opened.visititems(lambda name, x: arrays.update({name: x[...]} if hasattr(x, "shape") else {}))
            return json.loads(opened.attrs["header"]), arrays
    with np.load(file) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def through_a_file(world):
    file = io.BytesIO()
    world.save(file)
    return bp.World.load(file)


def through_a_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("collisions", [False, True])
def test_a_world_in_contact_runs_on_with_the_same_bits(collisions):
    world = landscape(collisions=collisions)
    world.set(environments=[0, 1, 2])
    world.step(3)
    assert world.touching.tolist() == [True, True, False]
    others = [through_a_file(world), through_a_pickle(world), world.copy()]
    others.append(bp.World.merge(map(through_a_file, world.split(2))))
    for other in others:
        other.step(2)
    with ThreadPoolExecutor(1) as executor:
        others.append(bp.run_parts(world, 2, executor, parts=2))
    world.step(2)
    for other in others:
        assert_array_equal(state_of(other), state_of(world))
        assert_equal(scenery_of(other), scenery_of(world))


def test_copies_parts_and_recordings_share_the_scenery():
    world = landscape()
    parts = world.split(2)
    in_parts = bp.run_parts(world, 0, parts=2)
    for other in (copy.deepcopy(world), *parts, bp.World.merge(parts), in_parts, stills(world).select([0])):
        assert (other.terrains, other.obstacles) == (world.terrains, world.obstacles)
    parts[0].add_obstacle(WALL)
    assert len(parts[1].obstacles) == len(world.obstacles) == 1
    again, terrain = through_a_pickle((world, world.terrains[0]))
    assert again.terrains[0] is terrain


def test_a_pickle_holds_a_grid_once_however_many_functions_read_it():
    world = bp.World()
    terrain = world.add_terrain(np.zeros((300, 300)), 1)
    for _ in range(2):
        world.add_event(bp.jit(lambda state: terrain.height(state.positions)))
    assert len(pickle.dumps(world)) < 1.2 * terrain.heights.nbytes


@pytest.mark.parametrize("other", [{"heights": HEIGHTS[:, [1, 0, 2, 3]]}, {"friction": FRICTION}, None])
def test_parts_with_other_scenery_do_not_merge(other):
    worlds = bp.World(), bp.World()
    worlds[0].add_terrain(HEIGHTS, 1)
    if other:
        worlds[1].add_terrain(**{"heights": HEIGHTS, "spacing": 1, **other})
    for parts in (worlds, worlds[::-1]):
        with pytest.raises(ValueError, match="must agree in their terrains and obstacles"):
            bp.World.merge(parts)


def test_only_scenery_needs_the_new_versions(tmp_path):
    def versions(world):
        world.save(tmp_path / "world.npz")
        stills(world, file=tmp_path / "run.h5").save(tmp_path / "run.npz")
        files = [contents(tmp_path / name)[0]["version"] for name in ("world.npz", "run.npz", "run.h5")]
        return [*files, world.__getstate__()["version"]]

    world = bp.World()
    assert versions(world) == [1, 1, 1, 2]
    world.add_obstacle(WALL)
    assert versions(world) == [4, 3, 3, 4]


@pytest.mark.parametrize(
    ("load", "name", "version"),
    [
        (bp.World.load, "world-v4.npz", 4),
        (bp.Recording.load, "recording-v3.npz", 3),
        (bp.Recording.load, "recording-v3.h5", 3),
    ],
)
def test_the_samples_still_load(load, name, version):
    loaded = load(DATA / name)
    assert contents(DATA / name)[0]["version"] == version
    assert_equal(scenery_of(loaded), scenery_of(landscape()))
    assert_array_equal(loaded.terrains[0].heights, HEIGHTS)
    assert_array_equal(loaded.obstacles[0].vertices, np.add(WALL[0], (10, 20, 1)))
    assert_close(loaded.positions, landscape().positions, 0)
    assert not loaded.terrains[0].heights.flags.writeable


@pytest.mark.parametrize("streamed", [False, True])
def test_a_recording_gives_back_scenery_that_came_late(tmp_path, streamed):
    world = bp.World(backend="numpy")
    world.add()
    recorder = bp.Recorder(world, file=tmp_path / "run.h5" if streamed else None)
    for add in (list, lambda: world.add_obstacle(WALL), lambda: world.add_terrain(HEIGHTS, 1, (0, 0, 9))) * 2:
        add()
        recorder.capture()
        assert_equal(scenery_of(recorder.recording()), scenery_of(world))
    recorder.recording().select([0]).save(tmp_path / "run.npz")
    for again in (bp.Recording.load(tmp_path / "run.npz"), through_a_pickle(recorder.recording())):
        assert_equal(scenery_of(again), scenery_of(world))


def test_state_of_the_same_name_still_hides_it():
    world = landscape()
    world.add_state("obstacles", 7.0)
    path = stills(world)
    assert_close(path.obstacles, 7)
    assert path.terrains == world.terrains


@pytest.mark.parametrize("name", ["world-v4.npz", "recording-v3.npz", "recording-v3.h5"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, a: a.pop("terrains/0/friction"), "lacks 'terrains/0/friction'"),
        (
            lambda h, a: a["terrains/1/heights"].fill(np.inf),
            "terrains/1 is not sound: heights must be finite",
        ),
        (lambda h, a: a["terrains/0/restitution"].fill(2), "restitution must be in"),
        (lambda h, a: a.update({"terrains/0/heights": np.zeros((9, 9))}), "friction must be one number, or"),
        (lambda h, a: a.update({"terrains/0/heights": np.zeros(9)}), "heights must be float64 of shape"),
        (lambda h, a: a["obstacles/0/faces"].fill(3), "obstacles/0 .* vertices that it does not have"),
        (lambda h, a: a["obstacles/0/vertices"].fill(np.nan), "finite vertices"),
        (lambda h, a: h["terrains"][0].update(spacing=[1, 0]), "spacing must be positive"),
        (lambda h, a: h["terrains"][0].update(friction=1), "does not account for.*terrains/0/friction"),
        (lambda h, a: h["obstacles"][0].pop("friction"), "lacks, or should not have, .'friction'"),
        (lambda h, a: h["obstacles"][0].update(friction="high"), "friction must be one number"),
        (lambda h, a: h.pop("obstacles"), "does not account for"),
        (lambda h, a: h.update(terrains=[3]), "terrains/0 is not sound"),
    ],
)
def test_corrupt_scenery_is_refused(tmp_path, name, change, cause):
    header, arrays = contents(DATA / name)
    change(header, arrays)
    if name.endswith(".h5"):
        with h5py.File(tmp_path / name, "w") as file:
            file.attrs["header"] = json.dumps(header)
            file.update(arrays)
    else:
        text = json.dumps(header | {"arrays": sorted(arrays)})
        np.savez(tmp_path / name, header=np.frombuffer(text.encode(), np.uint8), **arrays)
    with pytest.raises(ValueError, match=f"cannot load .*{cause}"):
        (bp.World if name.startswith("world") else bp.Recording).load(tmp_path / name)


def cubic_path(ends, velocities, add_ground):
    """The cubic of a ball of radius 0.5 between two frames, a second apart."""
    world = bp.World(backend="numpy", gravity=(0, 0, 0), fixed_dt=1)
    world.add(shape=bp.Sphere(0.5), positions=ends[0], linear_velocities=velocities[0])
    recorder = bp.Recorder(world)
    recorder.capture()
    world.step()
    world.set(positions=ends[1], linear_velocities=velocities[1])
    add_ground(world)
    recorder.capture()
    return recorder.recording().poses_at(np.linspace(0, 1, 41), method="cubic")[0][:, 0]


def test_cubic_poses_stay_out_of_terrain_as_out_of_a_plane():
    bounce = [(1, 1, 0.7), (3, 1, 0.6)], [(2, 0, -6), (2, 0, 6)]
    free = cubic_path(*bounce, lambda world: None)
    assert free[:, 2].min() < -0.5
    on_plane = cubic_path(*bounce, lambda world: world.add_plane())
    assert_close(cubic_path(*bounce, lambda world: world.add_terrain(np.zeros((5, 5)), 1)), on_plane)
    for origin in ((0, 0, 2), (9, 0, 0)):  # a roof, and ground that is elsewhere
        assert_array_equal(
            cubic_path(*bounce, lambda w, at=origin: w.add_terrain(np.zeros((5, 5)), 1, at)), free
        )

    slope = np.outer(np.arange(5) * -0.5, np.ones(5))
    downhill = [(1, 1, 0.2), (3, 1, -0.9)], [(2, 0, -7), (2, 0, 5)]
    x, _, z = cubic_path(*downhill, lambda world: world.add_terrain(slope, 1)).T
    assert (z + 0.5 * x).min() == pytest.approx(0.5)


def test_a_ball_that_clears_a_sharp_ridge_keeps_its_cubic():
    ridge = np.outer([-9, -4.5, 0, -4.5, -9], np.ones(5))
    throw = [(0, 1, -0.49), (4, 1, -0.49)], [(4, 0, 4), (4, 0, -4)]
    free = cubic_path(*throw, lambda world: None)
    assert_array_equal(cubic_path(*throw, lambda world: world.add_terrain(ridge, 1)), free)
