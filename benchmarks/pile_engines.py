"""Ours, Rapier and Bullet on a pile, with friction 0.5, and no bounce, damping or sleep; and their timed run.

Each is built from a `Pile`, and has `step(steps)` and `state()`. Building one that is missing skips.
"""

import time
from typing import NamedTuple

import numpy as np
import pytest

import batchphys as bp

from . import bullet, pile_quality
from .scenes import DT, GRAVITY, STATE_FIELDS, make_world

FRICTION = 0.5
STEPS = 300
ROUND_STEPS = 30  # engines take turns this often, and a pour's drift is over its last round
SLAB_MARGIN = 10.0  # metres of floor and wall beyond the farthest body, for those that roll or bounce


def pile_world(pile, backend="numba", fields=None, **options):
    """The pile in a world of ours. `fields` are further arguments of `World.add`."""
    shape = bp.Sphere(0.5) if pile.shape == "ball" else bp.Box(1.0)
    bodies = {"shape": shape, "positions": pile.positions, "quaternions": pile.quaternions, "masses": 1.0}
    collisions = bp.Collisions(friction=FRICTION, restitution=0.0)
    world = make_world(bodies | (fields or {}), backend, collisions=collisions, **options)
    for normal, point in pile.planes():
        world.add_plane(normal, point, friction=FRICTION, restitution=0.0)
    return world


def _slabs(pile):
    """Static cubes that each have a face in one of the pile's planes, as centres and half sizes.

    Both peers are faster with these than with half spaces, which their broad phases pair with every body.
    """
    half_size = np.abs(pile.positions).max() + SLAB_MARGIN
    return [(point - half_size * normal, half_size) for normal, point in pile.planes()]


class Ours:
    name = "batchphys"

    def __init__(self, pile, dtype="float64", threads=1, backend="numba"):
        options = {"backend": backend, "dtype": dtype, "threads": threads}
        pile_world(pile, **options).step(ROUND_STEPS)  # bodies meet by then, so this compiles all it needs
        self.dtype, self._world = dtype, pile_world(pile, **options)

    def step(self, steps):
        self._world.step(steps)

    def state(self):
        return [np.array(getattr(self._world, field), np.float64) for field in STATE_FIELDS]


class Rapier:
    """Its default solver. It takes the mean of two frictions."""

    name, dtype = "Rapier", "float32"

    def __init__(self, pile, threads=1):
        rapier = pytest.importorskip("rapier3d", minversion="0.36")
        self._world = rapier.PhysicsWorld(gravity=GRAVITY)
        self._world.set_num_threads(threads)
        self._world.integration_parameters.dt = DT
        for centre, half_size in _slabs(pile):
            slab = rapier.Collider.cuboid(half_size, half_size, half_size).translation(centre)
            self._world.add_collider(slab.friction(FRICTION).restitution(0.0))
        solid = rapier.Collider.ball(0.5) if pile.shape == "ball" else rapier.Collider.cuboid(0.5, 0.5, 0.5)
        solid = solid.mass(1.0).friction(FRICTION).restitution(0.0)
        # Balls and cubes have no gyroscopic torque, so it need not work that out.
        body = rapier.RigidBody.dynamic().can_sleep(False).gyroscopic_forces(False)
        poses = (
            rapier.Isometry3(position, rapier.Rotation3.from_quaternion(w, x, y, z))
            for position, (x, y, z, w) in zip(pile.positions, pile.quaternions, strict=True)
        )
        self._handles = [self._world.add_body(body.position(pose), colliders=[solid]) for pose in poses]

    def step(self, steps):
        for _ in range(steps):
            self._world.step()

    def state(self):
        return rapier_state(self._world, self._handles)


def rapier_state(world, handles):
    rows = []
    for handle in handles:
        body = world.rigid_bodies[handle]
        turn = body.rotation
        rows.append((*body.translation, turn.i, turn.j, turn.k, turn.w, *body.linvel, *body.angvel))
    return np.hsplit(np.array(rows), (3, 7, 10))


class Bullet(bullet.BulletPile):
    """Its default solver and broad phase."""

    name, dtype = "Bullet", "float64"

    def __init__(self, pile):
        super().__init__(pile.shape == "ball", pile.positions, pile.quaternions, FRICTION)
        for centre, half_size in _slabs(pile):
            self.add_slab(centre, half_size)


ENGINES = {"ours": Ours, "rapier": Rapier, "bullet": Bullet}


class Result(NamedTuple):
    seconds: float  # a step, by the clock
    cpu_seconds: float  # a step, of all threads
    state: dict  # the final poses and velocities, by the names of `World`
    quality: pile_quality.Quality

    def __str__(self):
        overlap, per_body, drift, height = self.quality
        return (
            f"{1e3 * self.seconds:.3f} ms a step ({1e3 * self.cpu_seconds:.3f} CPU), "
            f"overlap {1e3 * overlap:.4g} mm ({1e3 * per_body:.4g} a body), "
            f"drift {1e3 * drift:.4g} mm, height {height:.3f} m"
        )


def _timed(engine, steps):
    start = np.array([time.perf_counter(), time.process_time()])
    engine.step(steps)
    return (time.perf_counter(), time.process_time()) - start


def run(pile, engines, steps=STEPS):
    """Step fresh engines in turns, and return a `Result` for each.

    The first step, in which each builds its structures, is not timed. Drift is from the start for a pile that
    should stand still, and over the last round for a pour.
    """
    for engine in engines:
        engine.step(1)
    references, seconds = [pile.positions] * len(engines), np.zeros((len(engines), 2))
    for left in reversed(range(0, steps - 1, ROUND_STEPS)):  # after this round
        if left == 0 and pile.bin_width:
            references = [engine.state()[0] for engine in engines]
        seconds += [_timed(engine, min(ROUND_STEPS, steps - 1 - left)) for engine in engines]
    results = []
    for engine, reference, times in zip(engines, references, seconds / (steps - 1), strict=True):
        state = dict(zip(STATE_FIELDS, engine.state(), strict=True))
        quality = pile_quality.measure(pile, state["positions"], state["quaternions"], reference)
        results.append(Result(*times, state, quality))
    return results
