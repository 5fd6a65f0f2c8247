"""Actions, mass models and error control together, with everything that keeps or divides a world."""

import copy
import json
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from helpers import DATA, state_of
from numpy.testing import assert_allclose, assert_equal

import batchphys as bp


def burning(state):
    return {"masses": state.masses + state.fuel, "inertias": state.inertias * (1 + state.fuel[:, None])}


@bp.jit
def flow(state):
    return -state.throttle


@bp.jit
def engine(state, loads):
    loads.body_forces[:, 2] += 80 * state.throttle


@bp.jit
def empty(state):
    return state.fuel


@bp.jit
def swaying(state):
    return state.angular_velocities[:, 0]


def cut_off(state):
    return {"throttle": 0.0, "area": 0.05}


def puff(state):
    return {"angular_velocities": state.angular_velocities * 0.9}


FUNCTIONS = {
    "force_models": {"engine": engine},
    "derivatives": {"fuel": flow},
    "events": {"empty": empty, "swaying": swaying},
    "actions": {"empty": cut_off, "swaying": puff},
    "mass_models": {"burning": burning},
}
METHODS = ["rk4", bp.Adaptive(1e-6, 1e-6)]


def mission(order=slice(None), count=6, **options):
    """In mid-run, with actions waiting and one body failed."""
    rng, world = np.random.default_rng(11), bp.World(fixed_dt=0.25, **options)
    world.add_state("throttle", 1.0)
    world.add_state("fuel", 1.0, flow)
    world.add_state("area", 0.01)
    world.add_state("wait")
    fields = {
        "fuel": rng.uniform(0.3, 1.2, count),
        "wait": np.where(np.arange(count) == 1, -1, rng.uniform(0.3, 0.6, count)),
        "angular_velocities": rng.normal(size=(count, 3)) * (0.2, 0.2, 0) + (0, 0, 3),
    }
    world.add(inertias=(1, 1.2, 2), **{name: values[order] for name, values in fields.items()})
    world.add_mass_model(burning)
    world.add_force_model(engine)
    world.add_force_model(bp.Drag("area", atmosphere=bp.atmosphere.us1976))
    world.add_event(empty, action=cut_off, delay=0.1)
    world.add_event(swaying, action=puff, delay="wait", repeat=True)
    world.step(4)
    return world


def results(world, order=slice(None)):
    events = [getattr(event, name) for event in world.events.values() for name in ("times", "counts")]
    numbers = np.column_stack([state_of(world), world.masses, *world.state.values(), *events, world.substeps])
    return numbers[order], world.failures[order]


def through_a_file(world, path):
    world.save(path)
    return bp.World.load(path, **FUNCTIONS)


pytestmark = pytest.mark.filterwarnings("ignore::batchphys.FailureWarning")


@pytest.mark.parametrize("method", METHODS, ids=["rk4", "adaptive"])
def test_the_bits_are_kept_through_files_copies_splits_and_any_row_order(backend, method, tmp_path):
    world, order = mission(backend=backend, method=method), [3, 1, 5, 0, 2, 4]
    others = [
        through_a_file(world, tmp_path / "world.npz"),
        pickle.loads(pickle.dumps(world)),
        copy.deepcopy(world),
    ]
    parts, shuffled = world.split([1, 4]), mission(order, backend=backend, method=method)
    before = results(world)
    for each in (world, *others, *parts, shuffled):
        each.step(3)
    for other in (*others, bp.World.merge(parts)):
        assert_equal(results(other), results(world))
    assert_equal(results(shuffled), results(world, order))
    assert world.failures.tolist() == ["", "delay", "", "", "", ""]
    assert not world.state["throttle"][[0, 2, 3, 4, 5]].any() and (before[0] != results(world)[0]).any()


@pytest.mark.parametrize("method", METHODS, ids=["rk4", "adaptive"])
def test_the_bits_are_kept_on_threads_and_as_bodies_come_and_go(method):
    pytest.importorskip("numba")
    one, two = (mission(count=3001, backend="numba", method=method, threads=threads) for threads in (1, 2))
    two.remove([0, 7])
    two.add(count=5)
    for world in (one, two):
        world.step(4)
    assert_equal(results(two, slice(2999)), results(one, np.delete(np.arange(3001), [0, 7])))


@pytest.mark.parametrize("workers", ["processes", "dask"])
def test_parts_run_on_workers_and_the_caller_hears_of_failures(backend, workers):
    world = mission(backend=backend, method=METHODS[1])
    if workers == "dask":
        executor = pytest.importorskip("distributed").Client(processes=False, dashboard_address=None)
    else:
        executor = ProcessPoolExecutor(1)
    with executor, pytest.warns(bp.FailureWarning, match="1 of 6"):
        stepped = bp.run_parts(world, 2, parts=2, executor=executor, progress=False)
    world.step(2)
    assert_equal(results(stepped), results(world))


def test_the_sample_of_format_2_opens_whole_and_runs_on(backend):
    loaded = bp.World.load(DATA / "world-v2-mission.npz", backend=backend, **FUNCTIONS)
    fresh = mission(backend=backend, method=METHODS[1])
    for world in (loaded, fresh):
        world.step(3)
    assert loaded.method == METHODS[1] and loaded.failures[1] == "delay"
    assert_allclose(results(loaded)[0][:, :-1], results(fresh)[0][:, :-1], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "use",
    [
        lambda: bp.World(method="adaptive"),
        lambda: (world := bp.World(), world.add_mass_model(lambda state: {"masses": 2}))[0],
        lambda: (world := bp.World(), world.add_event(swaying, action=puff))[0],
        lambda: (world := bp.World(), world.add_event(swaying, repeat=True))[0],
    ],
)
def test_what_the_first_release_would_misread_is_saved_as_version_2(use, tmp_path):
    use().save(tmp_path / "world.npz")
    assert json.loads(np.load(tmp_path / "world.npz")["header"].tobytes())["version"] == 2


def test_load_asks_for_actions_and_mass_models_and_needs_the_rest_marked(tmp_path):
    path = DATA / "world-v2-mission.npz"
    with pytest.raises(ValueError, match=r"pass actions=\{'empty': ..., 'swaying': ...\}; pass mass_models="):
        bp.World.load(path, **FUNCTIONS | {"actions": None, "mass_models": None})
    with pytest.raises(ValueError, match="force model 'engine' is not"):
        bp.World.load(path, **FUNCTIONS | {"force_models": {"engine": engine.__wrapped__}})
    without = {"actions": {"empty": None, "swaying": None}, "mass_models": {"burning": None}}
    world = bp.World.load(path, backend="numpy", **FUNCTIONS | without)
    throttles = world.state["throttle"].copy()
    world.step(2)
    assert_equal((world.masses, world.state["throttle"]), (np.ones(6), throttles))
    world.save(tmp_path / "again.npz")
    again = bp.World.load(tmp_path / "again.npz", **FUNCTIONS | {"actions": {}, "mass_models": {}})
    assert_equal(results(again), results(world))
