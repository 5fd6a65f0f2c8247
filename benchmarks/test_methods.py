"""One step of the higher-order methods, per body."""

import pytest

from .scenes import describe, make_world, tumbling_boxes


@pytest.mark.parametrize(
    ("backend", "method", "target"),
    [("numba", "verlet", 2.5), ("numba", "rk4", 3.5), ("numpy", "verlet", None), ("numpy", "rk4", None)],
)
def test_method_against_euler(race, report, sized, backend, method, target):
    count = sized(10_000)
    bodies = tumbling_boxes(count)
    worlds = [make_world(bodies, backend, threads=1, method=name) for name in (method, "euler")]
    ours, euler = race.medians(*(world.step for world in worlds))
    report.cost(f"{describe(count, backend, 1)}, {method}", ours / count, "euler", euler / count, target)
