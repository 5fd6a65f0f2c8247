"""Boxes that fall on a plane, tumble and settle (240 Hz, 4 s), per body and step."""

import functools

import numpy as np
import pytest

import batchphys as bp

from .bullet import BulletWorldWithoutBroadphase
from .scenes import BOX_SIZE, STATE_FIELDS, box_inertias, describe, make_world, tumbling_boxes

CONTACT_DT, FRICTION = 1 / 240, 0.5
ROUNDS, STEPS_PER_ROUND = 40, 24


def floor_world(bodies, backend):
    fields = {name: bodies[name] for name in (*STATE_FIELDS, "masses")}
    world = make_world(fields | {"shape": bp.Box(size=BOX_SIZE)}, backend, CONTACT_DT, threads=1)
    world.add_plane(friction=FRICTION, restitution=0.0)
    return world


def one_round(engine):
    for _ in range(STEPS_PER_ROUND):
        engine.step()


def resting_faces(positions):
    """For each side of the box, the share of boxes whose centre is half that side up, to 1 mm."""
    return np.mean(np.abs(positions[:, 2:] - np.divide(BOX_SIZE, 2)) < 1e-3, axis=0)


def test_falling_boxes_against_bullet(race, report, sized):
    count = sized(10_000)
    bodies = tumbling_boxes(count)
    bodies["inertias"] = box_inertias(bodies["masses"], BOX_SIZE)
    bullet = BulletWorldWithoutBroadphase(bodies, CONTACT_DT)
    bullet.add_floor(FRICTION)
    targets = {"numba": 10, "numpy": None}
    floor_world(bodies, "numba").step()  # compiles
    worlds = [floor_world(bodies, backend) for backend in targets]

    runs = [functools.partial(one_round, engine) for engine in (*worlds, bullet)]
    *ours, theirs = np.divide(race.totals(*runs, rounds=ROUNDS), count * ROUNDS * STEPS_PER_ROUND)

    # Tumbling is chaotic, so compare how the crowd ends, not each box.
    expected = resting_faces(bullet.poses()[0])
    for (backend, target), world, seconds in zip(targets.items(), worlds, ours, strict=True):
        faces = resting_faces(world.positions)
        assert faces.sum() > 0.98
        assert faces == pytest.approx(expected, abs=0.02 + count**-0.5)
        report.speed(describe(count, backend, 1), seconds, bullet.name, theirs, target)
    report.note("The cost changes as the boxes land, so these are totals over interleaved tenths of a second")
    report.note(
        f"Shares that end flat on each pair of faces: {faces.round(3)}; in Bullet {expected.round(3)}"
    )
