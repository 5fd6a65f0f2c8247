"""Files, copies and pickles of worlds."""

import copy
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from helpers import DATA, run_python, state_of, tumbling
from numpy.testing import assert_array_equal
from rich_world import FUNCTIONS, assert_same_world, contents, rich_world

import batchphys as bp


def through_a_file(world, **options):
    file = io.BytesIO()
    world.save(file)
    return bp.World.load(file, **FUNCTIONS | options)


def rewritten(path, change):
    """Apply `change(header, arrays)` to a saved file."""
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "world.npz"
    path.write_bytes((DATA / "world-v1.npz").read_bytes())
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "dtype"), [("euler", "float64"), ("verlet", "float32"), ("rk4", "float64")]
)
def test_a_restarted_run_equals_an_unbroken_one(backend, method, dtype):
    unbroken, world = (rich_world(backend=backend, method=method, dtype=dtype) for _ in range(2))
    ways = [
        through_a_file,
        bp.World.copy,
        lambda world: pickle.loads(pickle.dumps(world)),
        copy.deepcopy,
        copy.copy,
    ]
    for restart in ways:
        original, world = world, restart(world)
        assert_same_world(world, unbroken)
        original.positions += 1  # the two share nothing
        for each in (world, unbroken):
            each.step_simulation(0.047, max_substeps=None)
    assert_same_world(world, unbroken)
    assert world.backend == backend
    assert (
        world.asleep.any()
        and world.stopped.any()
        and world.touching.any()
        and world.events["wall/é"].occurred.any()
    )


def test_options_and_odd_worlds_survive(make_world, tmp_path):
    world = make_world(method=bp.Euler("explicit", None, "derivative"), gravity=(1, 2, 3), threads=3)
    for _ in range(2):  # empty, then with a NaN
        world.save(tmp_path / "no suffix")
        loaded = bp.World.load(tmp_path / "no suffix")
        assert_same_world(loaded, world)
        assert loaded.threads == 3
        world.add()
        world.positions[0] = np.nan


def test_whatever_was_saved_can_be_loaded(make_world, tmp_path):
    world = make_world(dtype="float32")
    with pytest.raises(ValueError, match="positive in float32"):
        world.add(shape=bp.Sphere(1e-50), inertias=1)
    world.add()
    world.quaternions[0] = 0
    world.save(tmp_path / "world.npz")
    assert_array_equal(state_of(bp.World.load(tmp_path / "world.npz")), state_of(world))


def test_the_sample_of_format_1_opens_whole(backend):
    loaded = bp.World.load(DATA / "world-v1.npz", backend=backend, **FUNCTIONS)
    shown = contents(loaded)
    saved = dict(np.load(DATA / "world-v1-contents.npz"))  # what it showed when it was saved
    saved["motion states"][12, 0] = 2  # a kinematic body is drawn at its target
    for name, expected in saved.items():
        np.testing.assert_allclose(shown[name], expected, rtol=0, atol=1e-12, err_msg=name)
    assert len(loaded.force_models) == 7 and loaded.planes[0].rolling_friction == 0.01


def test_a_file_from_one_back_end_runs_on_in_the_other(backend):
    original = rich_world(backend=backend)
    other = "numba" if backend == "numpy" else "numpy"
    loaded = through_a_file(original, backend=other)
    assert loaded.backend == other
    for world in (loaded, original):
        world.step(5)
    assert_same_world(loaded, original, atol=1e-6)


def test_a_file_from_numba_opens_without_it(tmp_path, rng):
    world = bp.World(backend="numba")
    world.add(**tumbling(rng, 3))
    world.save(tmp_path / "world.npz")
    code = f"""
        import sys
        sys.modules["numba"] = None
        import batchphys as bp
        print(bp.World.load({str(tmp_path / "world.npz")!r}).backend)
    """
    assert run_python(code).strip() == "numpy"


def test_missing_functions_are_all_named(saved):
    with pytest.raises(
        ValueError, match=r"force_models=\{'thrust'.*'thin'.*derivatives=\{'rotors'.*events=\{'ceiling'"
    ):
        bp.World.load(saved)
    with pytest.raises(ValueError, match="thrsut"):
        bp.World.load(saved, **FUNCTIONS | {"force_models": {**FUNCTIONS["force_models"], "thrsut": print}})
    with pytest.raises(TypeError, match="events"):
        bp.World.load(saved, **FUNCTIONS | {"events": [print]})


def test_functions_can_be_left_out_on_purpose(saved):
    world = bp.World.load(saved, **{name: dict.fromkeys(functions) for name, functions in FUNCTIONS.items()})
    assert {"thrust", "thin"}.isdisjoint(world.force_models) and "spring" in world.force_models
    rotors, times = world.state["rotors"].copy(), world.events["ceiling"].times
    world.step(20)
    assert_array_equal(world.state["rotors"], rotors)
    assert_array_equal(world.events["ceiling"].times, times)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        bp.World().save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_file_holds_no_pickle(saved):
    assert {array.dtype.kind for array in np.load(saved, allow_pickle=False).values()} <= set("fiub")


def test_damaged_files_are_refused_or_unharmed(saved, rng):
    whole, original = saved.read_bytes(), bp.World.load(saved, **FUNCTIONS)
    for length in (0, 3, 100, len(whole) // 2, len(whole) - 1):
        with pytest.raises(ValueError, match="truncated"):
            bp.World.load(io.BytesIO(whole[:length]), **FUNCTIONS)
    refusals = 0
    for place in rng.integers(len(whole), size=150):
        damaged = bytearray(whole)
        damaged[place] ^= 0x55
        try:
            assert_array_equal(state_of(bp.World.load(io.BytesIO(damaged), **FUNCTIONS)), state_of(original))
        except ValueError as error:
            assert "cannot load" in str(error)
            refusals += 1
    assert refusals > 75


def test_foreign_files_are_refused(tmp_path):
    path = tmp_path / "file.npz"
    np.savez(path, x=np.zeros(3))
    with pytest.raises(ValueError, match="no batchphys header"):
        bp.World.load(path)
    np.savez(path, header=np.array([{}], object))
    with pytest.raises(ValueError, match="not plain numbers"):
        bp.World.load(path)
    bp.World().record(1).save(path)
    with pytest.raises(ValueError, match=r"batchphys\.recording"):
        bp.World.load(path)
    with pytest.raises(FileNotFoundError):
        bp.World.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=6), "newer"),
        (lambda header, _: header.update(count=10**15), "positions must be"),
        (lambda header, _: header.update(meshes=10**15), "lacks"),
        (lambda header, _: header.pop("clock"), "lacks 'clock'"),
        (lambda header, _: header["options"].update(fixed_dt=-1), "fixed_dt"),
        (lambda header, _: header["clock"].update(steps=10**30), "cannot load"),
        (lambda header, _: header["groups"].update(boxes=[[0, 99]]), "boxes"),
        (lambda header, _: header["planes"].clear(), "contact_memory"),
        (lambda header, _: header["force_models"].pop(), "force_models/6"),
        (lambda _, arrays: arrays.pop("bodies/angular_damping"), "disagree"),
        (lambda _, arrays: arrays.update({"bodies/masses": np.ones(20)}), "masses"),
        (lambda _, arrays: arrays["bodies/masses"].fill(-1), "masses"),
        (lambda _, arrays: arrays["bodies/inertias"].fill(0), "positive definite"),
        (lambda _, arrays: arrays["bodies/shape_kinds"].fill(9), "shape_kinds"),
        (lambda _, arrays: arrays["meshes/0/faces"].fill(99), "mesh 0"),
        (lambda _, arrays: arrays["force_models/6/rows"].fill(99), "rows of a world"),
    ],
)
def test_inconsistent_files_are_refused(saved, change, message):
    rewritten(saved, change)
    with pytest.raises(ValueError, match=message):
        bp.World.load(saved, **FUNCTIONS)


def test_an_array_of_absurd_size_is_refused_before_it_is_allocated(saved):
    with zipfile.ZipFile(saved, "a") as archive, archive.open("bodies/huge.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**14, 3)}
        )
    with pytest.raises(ValueError, match="more than the file holds"):
        bp.World.load(saved, **FUNCTIONS)


class Environment:
    """Holds a world and its handles, one of which the world's own force model uses."""

    def __init__(self, world):
        self.world, first = world, world.add(count=2)
        self.lifted = world.add(count=3)
        self.rising = world.add_event(ceiling_speed, name="rising")
        world.remove(first)
        world.add()
        world.add_force_model(self.lift)

    def lift(self, state, loads):
        loads.forces[self.lifted, 2] += 100


def ceiling_speed(state):
    return state.linear_velocities[:, 2] - 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_handles_travel_with_their_world(make_world, clone):
    original = Environment(make_world())
    _, copied = clone((original.world, original))
    copied.world.remove(0)
    copied.world.set(copied.lifted, masses=2)
    copied.world.step(3)
    assert_array_equal(copied.lifted, [0, 1])
    assert_array_equal(copied.rising.occurred, [True, True, False])
    assert len(original.lifted) == 3 and not original.rising.occurred.any()


def test_objects_pickled_by_the_first_release_open():
    kept = pickle.loads((DATA / "objects-0.1.0.pickle").read_bytes())
    world = kept["world"]
    assert world.positions[kept["group"]].tolist() == [[0, 0, 1]]
    assert kept["event"].occurred.tolist() == [False]
    assert (kept["plane"],) == world.planes
    assert (kept["method"], kept["sleep"]) == (bp.Euler("none"), bp.Sleep(time=3))
    assert repr(kept["shape"]) == repr(bp.Box(0.5))
