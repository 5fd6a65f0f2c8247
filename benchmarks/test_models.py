"""What built-in models, marked events and stopped bodies cost inside step(50), per body and step."""

import functools

import numpy as np
import pytest

import batchphys as bp

from .scenes import describe, make_world, tumbling_boxes

STEPS = 50


@bp.jit
def far_below(state):
    return state.positions[:, 2] + 1e30


@pytest.fixture
def compare(race, report, sized):
    def compare(case, change, base, target, count=4096, prepare=lambda world: None, steps=STEPS, **options):
        count = sized(count)
        worlds = [make_world(tumbling_boxes(count), threads=1, **options) for _ in range(2)]
        for world in worlds:
            prepare(world)
        change(worlds[0])
        medians = race.medians(*(functools.partial(world.step, steps) for world in worlds))
        ours, theirs = (seconds / steps / count for seconds in medians)
        label = describe(count, threads=1, dtype=worlds[0].dtype.name)
        report.cost(f"{label}, {options['method']}, {case}", ours, base, theirs, target)

    return compare


def add_drag(world):
    world.add_force_model(bp.Drag(0.01))


@pytest.mark.parametrize(("method", "target"), [("euler", 1.25), ("rk4", 1.6)])
def test_drag(compare, method, target):
    compare("drag", add_drag, "no model", target, method=method)


def test_drag_on_one_body(compare):
    compare("drag", add_drag, "no model", 2, count=1, steps=1000, method="rk4")


@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_an_event_that_does_not_fire(compare, method):
    compare("event", lambda world: world.add_event(far_below, terminal=True), "no event", 1.3, method=method)


@pytest.mark.parametrize(
    ("method", "dtype"), [("euler", "float64"), ("rk4", "float64"), ("euler", "float32")]
)
def test_stopped_bodies(compare, method, dtype):
    def add_fuse(world):
        world.add_state("fuse", 1e30)
        world.add_event(bp.jit(lambda state: state.fuse - state.time), terminal=True)
        add_drag(world)

    def stop_most(world):
        most = np.random.default_rng(0).permutation(len(world))[len(world) // 100 :]
        world.set(most, fuse=world.fixed_dt / 2)
        world.step()
        assert world.stopped.sum() == len(most)

    compare("99% stopped", stop_most, "all moving", 0.2, prepare=add_fuse, method=method, dtype=dtype)
