"""One step of tumbling boxes against Bullet in float64, per body."""

import pytest

from .bullet import BulletLoop, BulletWorld, BulletWorldWithoutBroadphase
from .peer import check_motion
from .scenes import describe, make_world, tumbling_boxes


@pytest.mark.parametrize(
    ("count", "backend", "threads", "dtype", "engine", "target"),
    [
        (10_000, "numpy", None, "float64", BulletLoop, 2.5),
        (10_000, "numba", 1, "float64", BulletLoop, 22),
        (10_000, "numba", 2, "float64", BulletLoop, 38),
        (10_000, "numba", 2, "float32", BulletLoop, 65),
        (1_000, "numba", None, "float64", BulletLoop, 12),
        (100, "numba", None, "float64", BulletLoop, 3),
        (10_000, "numba", 1, "float64", BulletWorld, None),
        (10_000, "numba", 1, "float64", BulletWorldWithoutBroadphase, None),
    ],
)
def test_step_against_bullet(race, report, sized, count, backend, threads, dtype, engine, target):
    count = sized(count)
    bodies = tumbling_boxes(count)
    bullet = engine(bodies)
    world = make_world(bodies, backend, threads=threads, dtype=dtype)
    check_motion(bullet, bodies, world)
    ours, theirs = race.medians(world.step, bullet.step)
    report.speed(describe(count, backend, threads, dtype), ours / count, bullet.name, theirs / count, target)
