"""Boxes that fall on a plane, tumble and settle (240 Hz, 4 s), per body and step."""

import functools

import numpy as np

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
