"""Boxes that fall on a plane, tumble and settle (240 Hz, 4 s), or that lie on it, per body and step."""

import functools

import numpy as np
import pytest

import batchphys as bp

from .bullet import BulletWorldWithoutBroadphase
from .peer import check_poses
from .scenes import BOX_SIZE, STATE_FIELDS, box_inertias, describe, make_world, tumbling_boxes

SECONDS, ROUNDS, FRICTION = 4, 40, 0.5


def floor_world(bodies, backend, dt):
    fields = {name: bodies[name] for name in (*STATE_FIELDS, "masses")}
    world = make_world(fields | {"shape": bp.Box(size=BOX_SIZE)}, backend, dt, threads=1)
    world.add_plane(friction=FRICTION, restitution=0.0)
    return world


def one_round(engine, steps):
    for _ in range(steps):
        engine.step()


def resting_faces(positions):
    """For each side of the box, the share of boxes whose centre is half that side up, to 1 mm."""
    return np.mean(np.abs(positions[:, 2:] - np.divide(BOX_SIZE, 2)) < 1e-3, axis=0)


def floor_bullet(bodies, dt):
    bullet = BulletWorldWithoutBroadphase(bodies, dt)
    bullet.add_floor(FRICTION)
    return bullet


def test_falling_boxes_against_bullet(race, report, sized, quick):
    count, rate = sized(10_000), 60 if quick else 240
    dt, steps = 1 / rate, rate * SECONDS
    bodies = tumbling_boxes(count)
    bodies["inertias"] = box_inertias(bodies["masses"], BOX_SIZE)

    # A first pair checks the flight, and keeps compiling out of the timed run.
    bullet, world = floor_bullet(bodies, dt), floor_world(bodies, "numba", dt)
    for engine in (bullet, world):
        one_round(engine, rate // 5)
    agreement = check_poses(bullet.poses(), (world.positions, world.quaternions), bullet.tolerance)

    targets = {"numba": 10, "numpy": None}
    bullet, worlds = floor_bullet(bodies, dt), [floor_world(bodies, backend, dt) for backend in targets]
    runs = [functools.partial(one_round, engine, steps // ROUNDS) for engine in (*worlds, bullet)]
    *ours, theirs = np.divide(race.totals(*runs, rounds=ROUNDS), count * steps)

    for (backend, target), world, seconds in zip(targets.items(), worlds, ours, strict=True):
        assert resting_faces(world.positions).sum() > 0.98
        report.speed(describe(count, backend, 1), seconds, bullet.name, theirs, target)
    report.note("The cost changes as the boxes land, so these are totals over interleaved tenths of a second")
    report.note(f"Bullet {agreement} after 0.2 s, before any box lands")
    # These are not compared: Bullet's friction acts along one direction a step, and ours on a disc.
    shares = [resting_faces(positions).round(2) for positions in (worlds[0].positions, bullet.poses()[0])]
    report.note(f"Shares that end flat on the small, middle and large faces: {shares[0]}; Bullet {shares[1]}")


def resting_world(count, every, backend, dtype):
    """Every so many boxes lie on the floor, which is the cheapest contact. The others spin above it."""
    world = bp.World(fixed_dt=1 / 240, backend=backend, dtype=dtype, threads=1)
    world.add_plane(friction=FRICTION)
    aloft = np.arange(count) % every > 0
    world.add(
        shape=bp.Box(size=BOX_SIZE),
        positions=np.outer(np.where(aloft, 5, BOX_SIZE[2] / 2), (0, 0, 1)),
        angular_velocities=np.outer(aloft, (1, 2, 3)),
        gravity_scale=np.where(aloft, 0, 1),
    )
    world.step(20)
    np.testing.assert_array_equal(world.touching, ~aloft)
    return world


@pytest.mark.parametrize(
    ("backend", "dtype", "count"),
    [("numba", "float64", 4096), ("numba", "float32", 4096), ("numpy", "float64", 100_000)],
)
def test_one_box_in_16_on_the_floor_against_all(race, report, sized, backend, dtype, count):
    pytest.importorskip(backend)
    count, steps = sized(count), 10
    runs = (functools.partial(resting_world(count, every, backend, dtype).step, steps) for every in (16, 1))
    few, every = np.divide(race.medians(*runs, rounds=5 if backend == "numpy" else None), count * steps)
    report.speed(f"{describe(count, backend, 1, dtype)}, 1 in 16 on the floor", few, "all on it", every, 4)
