"""One step with a force model, which runs in Python at each stage, per body."""

import pytest

import batchphys as bp

from .scenes import describe, make_world, tumbling_boxes


@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_drag_against_bare_step(race, report, sized, method):
    count = sized(10_000)
    dragged, bare = (make_world(tumbling_boxes(count), method=method, threads=1) for _ in range(2))
    dragged.add_force_model(bp.Drag(0.01))
    ours, theirs = race.medians(dragged.step, bare.step)
    report.cost(f"{describe(count, threads=1)}, {method}, drag", ours / count, "no model", theirs / count)
