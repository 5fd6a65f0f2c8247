"""Splitting, merging, and running parts on executors and on Dask."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import trimesh
from helpers import assert_close, run_python, state_of
from numpy.testing import assert_array_equal
from rich_world import assert_same_world, rich_world

import batchphys as bp


def stepped(world, steps):
    world = world.copy()
    world.step(steps)
    return world


@pytest.mark.slow
@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_parts_stepped_apart_equal_the_whole(backend, method):
    whole = rich_world(backend=backend, method=method)
    assert_same_world(bp.World.merge(whole.split(7)), whole)
    parts = whole.split([0, 3, 15])
    assert [len(part) for part in parts] == [0, 3, 12, 6]
    assert [len(part.groups["boxes"]) for part in parts] == [0, 3, 3, 0]
    for world in (whole, *parts):
        world.step(4)
    merged = bp.World.merge(parts)
    assert_same_world(merged, whole)
    assert_same_world(stepped(merged, 2), stepped(whole, 2))


def test_a_spring_across_parts_is_refused():
    with pytest.raises(ValueError, match=r"'spring' has a spring between rows \[3, 4\]"):
        rich_world().split([4])


@pytest.mark.slow
def test_worlds_built_apart_merge_with_their_own_meshes_loads_and_parameters(make_world):
    worlds = [make_world() for _ in range(3)]
    for size, world in enumerate(worlds, start=1):
        world.add_plane()
        world.add(shape=bp.Mesh(trimesh.creation.box([size] * 3)), linear_velocities=(1, 0, 0), name="all")
        world.add_force_model(bp.Drag(size))
        world.apply_force((0, size, 0))
        world.step()
    worlds[1].apply_force((0, 0, 50))
    worlds[2].add(linear_damping=0.5, linear_velocities=(0, 0, 9))
    merged = stepped(bp.World.merge(worlds), 3)
    assert_array_equal(state_of(merged), np.vstack([state_of(stepped(world, 3)) for world in worlds]))
    assert_array_equal(merged.groups["all"], [0, 1, 2])


def test_bad_parts_are_refused():
    world = bp.World()
    world.add(count=4)
    for parts, error in ((0, ValueError), (1.5, TypeError), ([3, 2], ValueError), ([5], ValueError)):
        with pytest.raises(error, match="parts"):
            world.split(parts)
    for parts, message in (
        ([], "at least one"),
        ([world, stepped(world, 1)], "clock"),
        ([world, bp.World(fixed_dt=1)], "options"),
    ):
        with pytest.raises(ValueError, match=message):
            bp.World.merge(parts)


def build(rng, index, backend="numpy"):
    world = bp.World(backend=backend, method="verlet")
    world.add(positions=np.outer(rng.uniform(1, 2, 5), (0, 0, 1)), linear_velocities=(index, 0, 0))
    world.add_event(lambda state: state.positions[:, 2], terminal=True, name="ground")
    return world


def landing(world):
    return world.events["ground"].positions[:, 0]


def assert_is_the_study(results):
    for index, (result, seed) in enumerate(zip(results, np.random.SeedSequence(7).spawn(4), strict=True)):
        assert_close(result, index * np.sqrt(2 * np.random.default_rng(seed).uniform(1, 2, 5) / 9.81))


def study(executor, build=build):
    return bp.run_study(build, landing, executor, parts=4, seed=7, time_limit=1)


def fail_in_part_two(rng, index):
    if index == 2:
        raise ZeroDivisionError("no luck")
    return build(rng, index)


def die_once(marker, state, loads):
    if state.time > 0.05 and not marker.exists():
        marker.touch()
        os._exit(1)


@pytest.fixture(scope="module", params=["here", "threads", "processes", "dask"])
def executor(request):
    if request.param == "here":
        yield None
    elif request.param == "dask":
        yield request.getfixturevalue("client")
    else:
        spawning = functools.partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
        with (ThreadPoolExecutor if request.param == "threads" else spawning)(2) as pool:
            yield pool


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.slow
def test_run_parts_equals_the_unsplit_run(backend, executor):
    world = rich_world(backend=backend)
    assert_same_world(bp.run_parts(world, 4, executor, parts=[6, 12]), stepped(world, 4))
    assert_same_world(world, rich_world(backend=backend))


def test_a_study_does_not_depend_on_its_workers(backend, executor):
    builder = functools.partial(build, backend=backend)
    results = study(executor, builder)
    assert_is_the_study(results)
    assert_array_equal(results, study(None, builder))


def test_an_error_names_its_part(executor):
    with pytest.raises(ZeroDivisionError, match=r"no luck.*part 2"):
        study(executor, fail_in_part_two)


def test_a_dask_worker_may_die_mid_run(backend, client, tmp_path):
    world = bp.World(backend=backend)
    world.add(angular_velocities=np.arange(30).reshape(10, 3), inertias=(1, 2, 3))
    world.add_force_model(functools.partial(die_once, tmp_path / "died"))
    result = bp.run_parts(world, 10, client, parts=4)
    assert (tmp_path / "died").exists()
    assert_same_world(result, stepped(world, 10))


def test_parts_start_no_more_threads_than_asked():
    code = """
        import threading
        import batchphys as bp

        def build(rng, index):
            world = bp.World(backend="numba", threads=4)
            world.add(count=50_000)
            world.step()
            return world

        for threads in (1, 2):
            count = lambda world: threading.active_count()
            print(*bp.run_study(build, count, parts=1, seed=0, steps=2, threads=threads))
    """
    assert run_python(code).split() == ["1", "2"]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"parts": 0}, ValueError),
        ({"seed": None}, TypeError),
        ({"steps": None}, ValueError),
        ({"executor": 3}, TypeError),
        ({"build": lambda *_: None}, TypeError),
    ],
)
def test_a_bad_study_is_refused(change, error):
    with pytest.raises(error, match=next(iter(change))):
        bp.run_study(**{"build": build, "reduce": len, "parts": 2, "seed": 0, "steps": 1} | change)
