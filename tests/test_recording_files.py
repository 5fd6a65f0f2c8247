"""Recordings in .npz and HDF5 files."""

import gc
import io
import json
import os
import signal
import tracemalloc
import zipfile

import numpy as np
import pytest
from helpers import DATA, NO_GRAVITY, STATE, assert_close, run_python

import batchphys as bp
from batchphys._recording import tape
from batchphys._recording.transaction import Transaction

h5py = pytest.importorskip("h5py")
trimesh = pytest.importorskip("trimesh")


def feed_sample(world, file=None):
    """The run in data/recording-v1.*: a ball rests, a box falls, and a mesh comes as the box goes."""
    world.add_plane()
    world.add_state("fuel", (1.0, 2.0))
    world.add(shape=bp.Sphere(0.5), positions=(0, 0, 0.5))
    box = world.add(shape=bp.Box((1, 2, 3)), positions=(4, 0, 10), name="box")
    with bp.Recorder(world, fields=[*STATE, "touching", "contact_points", "fuel"], file=file) as recorder:
        for frame in range(4):
            if frame == 3:
                world.remove(box)
                world.add(shape=bp.Mesh(trimesh.creation.icosahedron()), positions=(0, 5, 5), name="rock")
            recorder.capture()
            world.step(6)
    return recorder.recording()


def assert_same_recording(actual, expected):
    assert actual._header == expected._header
    assert actual._tables.keys() == expected._tables.keys()
    for name in expected._tables:
        np.testing.assert_array_equal(actual._whole(name), expected._whole(name), name, strict=True)


def drifting(make_world, count):
    """A world in which body n is at x = n + time."""
    world = make_world(gravity=NO_GRAVITY)
    world.add(positions=np.arange(count)[:, None] * (1, 0, 0), linear_velocities=(1, 0, 0))
    return world


def assert_whole(path):
    """Check a recording of `drifting`."""
    assert_close(path.times, np.arange(len(path)) / 60)
    assert_close(path.positions[..., 0], path.times[:, None] + path.ids, 1e-9)
    assert_close(path.linear_velocities, (1, 0, 0))
    assert path.present.all()


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(tape, "_BATCH_BYTES", 400)


def test_both_formats_keep_everything(make_world, dtype, tmp_path, small_batches):
    expected = feed_sample(make_world(dtype=dtype))
    streamed = feed_sample(make_world(dtype=dtype), tmp_path / "run.h5")
    assert "in run.h5" in repr(streamed)
    assert_same_recording(streamed.select([1, 1, 3], [2, 0]), expected.select([1, 1, 3], [2, 0]))
    streamed.save(tmp_path / "run")
    buffer = io.BytesIO()
    expected.save(buffer)
    for file in (tmp_path / "run.h5", tmp_path / "run", buffer):
        assert_same_recording(bp.Recording.load(file), expected)
    with np.load(tmp_path / "run", allow_pickle=False) as plain, h5py.File(tmp_path / "run.h5") as other:
        np.testing.assert_array_equal(plain["fields/positions"], other["fields/positions"])
        assert other["fields/positions"].attrs["units"] == "m"


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_version_1_still_loads(suffix):
    path = bp.Recording.load(DATA / f"recording-v1.{suffix}")
    assert_close(path.times, (0, 0.1, 0.2, 0.3))
    assert_close(path.linear_velocities[:3, path.columns("box")[0], 2], -9.81 * path.times[:3])
    assert path.present.tolist() == [[True, True, False]] * 3 + [[True, False, True]]
    assert_close(path.contact_points(2)[1], (0, 0, 0), 1e-6)
    assert_close(path.fuel[path.present], (1, 2))
    assert path._tables["bodies/shape_kinds"].tolist() == [1, 2, 6]
    assert path._tables["meshes/counts"].tolist() == [[12, 20]]
    assert path._tables["planes"].tolist() == [[[0, 0, 1], [0, 0, 0]]]


def test_a_stream_of_many_short_lives_equals_the_one_in_memory(make_world, tmp_path, rng, small_batches):
    world = make_world()
    recorders = bp.Recorder(world), bp.Recorder(world, file=tmp_path / "run.h5")
    for frame in range(12):
        if frame:
            world.add(positions=rng.normal(size=(300, 3)))
        world.remove((rng.random(len(world)) < 0.9) & (np.arange(len(world)) % 299 > 0))
        world.step()
        for recorder in recorders:
            recorder.capture()
    assert_same_recording(recorders[1].recording(), recorders[0].recording())


def test_streams_of_nothing_load(make_world, tmp_path):
    world = make_world()
    assert world.record(2, file=tmp_path / "a.h5").positions.shape == (3, 0, 3)
    world.add()
    assert bp.Recorder(world, file=tmp_path / "b.h5").recording().positions.shape == (0, 1, 3)


def test_streaming_and_reading_a_part_take_constant_memory(make_world, tmp_path):
    world = drifting(make_world, 2000)
    world.record(1, file=tmp_path / "run.h5")
    tracemalloc.start()
    try:
        path = world.record(600, file=tmp_path / "run.h5")
        part = path.select(where=[0, 1999])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < os.path.getsize(tmp_path / "run.h5") / 4
    assert_close(part.positions[..., 0], part.times[:, None] + (0, 1999), 1e-9)


def test_a_recorder_that_is_never_closed_still_writes_its_frames(make_world, tmp_path):
    recorder = bp.Recorder(drifting(make_world, 2), file=tmp_path / "run.h5")
    recorder.capture()
    del recorder
    gc.collect()
    assert len(bp.Recording.load(tmp_path / "run.h5")) == 1


def test_ctrl_c_keeps_every_frame_taken(make_world, tmp_path):
    world = drifting(make_world, 3)
    world.add_force_model(
        lambda state, loads: (state.time > 0.49 and signal.raise_signal(signal.SIGINT)) or None
    )
    with pytest.raises(KeyboardInterrupt):
        world.record(1000, file=tmp_path / "run.h5")
    path = bp.Recording.load(tmp_path / "run.h5")
    assert len(path) == world.steps + 1 == 31
    assert_whole(path)


def test_ctrl_c_in_the_middle_of_a_write_waits_for_it(make_world, tmp_path, monkeypatch, small_batches):
    store = Transaction._store

    def interrupted(*arguments):
        store(*arguments)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Transaction, "_store", interrupted)
    with pytest.raises(KeyboardInterrupt):
        drifting(make_world, 3).record(1000, file=tmp_path / "run.h5")
    path = bp.Recording.load(tmp_path / "run.h5")
    assert len(path) > 0
    assert_whole(path)


def test_a_full_disk_keeps_the_frames_already_written(backend, tmp_path):
    pytest.importorskip("resource")
    limits = (7_000_000, 10_000_001, 15_555_555)
    said = run_python(f"""
        import functools, resource
        import batchphys as bp
        from test_recording_files import drifting
        make_world = functools.partial(bp.World, backend={backend!r})
        drifting(make_world, 1).step()
        for limit in {limits}:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
            try:
                drifting(make_world, 1000).record(10**9, file={str(tmp_path)!r} + f"/{{limit}}.h5")
            except OSError as error:
                print(error)
    """).splitlines()
    for limit, message in zip(limits, said, strict=True):
        path = bp.Recording.load(tmp_path / f"{limit}.h5")
        assert len(path) > 0
        assert f"The {len(path)} frames already written" in message
        assert_whole(path)


def test_a_failed_save_leaves_the_old_file_whole(make_world, tmp_path, monkeypatch):
    world = drifting(make_world, 2)
    world.record(2).save(tmp_path / "run.npz")

    def fail(stream, **_):
        stream.write(b"half")
        raise OSError("no space")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="no space"):
        world.record(5).save(tmp_path / "run.npz")
    assert len(bp.Recording.load(tmp_path / "run.npz")) == 3
    assert os.listdir(tmp_path) == ["run.npz"]


def test_two_runs_never_mix_in_one_file(make_world, tmp_path):
    world, file = drifting(make_world, 2), tmp_path / "run.h5"
    old = world.record(2, file=file)
    recorder = bp.Recorder(world, file=file)
    recorder.capture()
    world.record(2, file=file)
    with pytest.raises(ValueError, match="replaced by another"):
        _ = old.positions
    with pytest.raises(OSError, match="replaced while"):
        recorder.close()


def test_save_does_not_give_an_archive_the_name_of_hdf5(tmp_path):
    with pytest.raises(ValueError, match="record with file="):
        bp.Recording.load(DATA / "recording-v1.npz").save(tmp_path / "run.h5")


@pytest.mark.parametrize("suffix", ["npz", "h5"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_truncated_files_are_refused(tmp_path, suffix, share):
    data = (DATA / f"recording-v1.{suffix}").read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match=r"cannot load .*cut.* truncated"):
        bp.Recording.load(tmp_path / "cut")


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", times=np.zeros(3))
    h5py.File(tmp_path / "other.h5", "w").close()
    for name in ("other.npz", "other.h5"):
        with pytest.raises(ValueError, match="no batchphys header"):
            bp.Recording.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        bp.Recording.load(tmp_path / "none.npz")


def rewritten(file, changes):
    """The sample, with other entries in its header or other tables. None removes a table."""
    with np.load(DATA / "recording-v1.npz") as archive:
        tables = dict(archive)
    header = json.loads(tables.pop("header").tobytes()) | {"run": "test"}
    for name, value in changes.items():
        (header if name in header else tables)[name] = value
    tables = {name: np.asarray(table) for name, table in tables.items() if table is not None}
    if file.suffix == ".npz":
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **tables)
    else:
        with h5py.File(file, "w") as out:
            out.attrs["header"] = json.dumps(header)
            out.update(tables)
    return file


@pytest.mark.parametrize("suffix", ["npz", "h5"])
@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"version": 5}, "version 5 is newer"),
        ({"format": "batchphys.world"}, "its format is 'batchphys.world'"),
        ({"fields": ["masses"]}, "lacks 'fields/masses'"),
        ({"groups": {"box": [["a", 1]]}}, "bad ids"),
        ({"times": [0.0, 2, 1, 3]}, "in order"),
        ({"times": None}, "lacks 'times'"),
        ({"fields/positions": np.zeros((4, 2, 3))}, r"positions must be float64 of shape \(4, 3, 3\)"),
        ({"fields/touching": np.zeros((4, 3))}, "touching must be bool"),
        ({"bodies/shape_kinds": [1, 2, 9]}, "unknown kind"),
        ({"bodies/shape_meshes": [0, 0, 1]}, "mesh is missing"),
        ({"meshes/faces": np.full((20, 3), 12)}, "faces without vertices"),
        ({"meshes/counts": [[10**15, 20]]}, "does not add up"),
        ({"contacts/counts": [2**62] * 4}, "contacts/columns must be"),
        ({"planes": np.zeros((1, 2, 3))}, "no normal"),
        ({"times": np.array([b"a"] * 4)}, "not plain numbers"),
    ],
)
def test_inconsistent_files_are_refused(tmp_path, suffix, changes, match):
    with pytest.raises(ValueError, match=f"cannot load.*{match}"):
        bp.Recording.load(rewritten(tmp_path / f"run.{suffix}", changes))


def test_absurd_sizes_are_refused(tmp_path):
    with zipfile.ZipFile(rewritten(tmp_path / "run.npz", {"times": None}), "a") as archive:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
        with archive.open("times.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header)
    with h5py.File(rewritten(tmp_path / "run.h5", {"times": None}), "r+") as file:
        file.create_dataset("times", (10**13,), "f8", chunks=(16,))
    with h5py.File(rewritten(tmp_path / "wide.h5", {"fields/fuel": None}), "r+") as file:
        file.create_dataset("fields/fuel", (4, 3, 10**13), "f8", chunks=(1, 1, 16))
    for name in ("run.npz", "run.h5", "wide.h5"):
        with pytest.raises(ValueError, match="more than the file holds"):
            bp.Recording.load(tmp_path / name)


@pytest.mark.parametrize("kept_in", ["memory", "npz", "h5"])
def test_state_of_any_name_reaches_files_and_xarray_whole(tmp_path, kept_in):
    pytest.importorskip("xarray")
    renamed = {"present": "present__", "body": "body_", "axis": "axis_", "component": "component_"}
    renamed["rotors_axis_0"] = "rotors_axis_0_"
    names = [*renamed, "present_", "rotors", "Rotors", "ids", "fields", "header", "file", "save", "\u03c9"]
    world = bp.World(backend="numpy")
    for value, name in enumerate(names):
        world.add_state(name, np.full(2, value) if name in ("rotors", "axis") else value)
    world.add(count=2)
    path = world.record(1, file=tmp_path / "run.h5" if kept_in == "h5" else None)
    if kept_in == "npz":
        path.save(tmp_path / "run.npz")
    if kept_in != "memory":
        path = bp.Recording.load(tmp_path / f"run.{kept_in}")
    data = path.select().to_xarray()
    for name in names:
        np.testing.assert_array_equal(path[name][-1], world.state[name])
        np.testing.assert_array_equal(data.data_vars[renamed.get(name, name)], path[name])
    assert data["present"].dtype == bool and data["present"].all()
    assert data["body"].values.tolist() == path.ids.tolist() == [0, 1]
    assert data["positions"].sel(axis="z").shape == data["quaternions"].sel(component="w").shape == (2, 2)
