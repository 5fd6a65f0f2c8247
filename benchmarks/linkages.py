"""Chains of bars that hang from the world by ball joints, in ours and in Rapier, with no damping or sleep.

Each engine is built from `Chains`, and has `step(steps)` and `state()`. Building one that is missing skips.
"""

import time
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import ellipk

import batchphys as bp

from .pile_engines import rapier_state
from .scenes import GRAVITY, STATE_FIELDS, box_inertias, make_world

MASS = 1.0  # of a link
THICKNESS = 0.1  # of a link, in its lengths
ALONG = np.array((1.0, 0.0, 0.0))  # a link's axis
ROUND_STEPS = 30  # engines take turns this often


class Chains(NamedTuple):
    """Straight chains, side by side along Y, that start from rest at an angle to the vertical."""

    count: int
    links: int
    length: float  # of a link
    angle: float
    dt: float

    @property
    def pivots(self):
        return np.outer(np.arange(self.count) * self.length, (0.0, 1.0, 0.0))

    @property
    def half(self):
        """From a link's centre to its lower end, in its own axes."""
        return ALONG * self.length / 2

    @property
    def inertias(self):
        return box_inertias(np.array([MASS]), self.length * np.array([(1, THICKNESS, THICKNESS)]))[0]

    @property
    def quaternion(self):
        dip = np.pi / 2 - self.angle
        return np.array((0, np.sin(dip / 2), 0, np.cos(dip / 2)))

    @property
    def positions(self):
        """One chain after another, each from its top."""
        down = np.outer(2 * np.arange(self.links) + 1, bp.quaternion.rotate(self.quaternion, self.half))
        return (self.pivots[:, None] + down).reshape(-1, 3)

    def largest_gap(self, state):
        """The farthest that a joint's two anchors are apart."""
        centres = state[0].reshape(self.count, self.links, 3)
        halves = bp.quaternion.rotate(state[1], self.half).reshape(centres.shape)
        above = np.concatenate((self.pivots[:, None], (centres + halves)[:, :-1]), axis=1)
        return np.linalg.norm(centres - halves - above, axis=-1).max()

    def energy(self, state):
        """Over that of hanging straight and still."""
        positions, quaternions, velocities, spins = state
        rates = bp.quaternion.rotate(quaternions * (-1, -1, -1, 1), spins)
        kinetic = (MASS * np.square(velocities).sum() + (self.inertias * np.square(rates)).sum()) / 2
        heights = positions[:, 2] + self.links * self.length / 2
        return kinetic - MASS * GRAVITY[2] * heights.sum()

    def energy_lost(self, path):
        """As a share of what its first state has."""
        return 1 - self.energy(path[-1]) / self.energy(path[0])

    def exact_period(self):
        """Of a chain of one link."""
        arm = self.length / 2
        rate = np.sqrt(-MASS * GRAVITY[2] * arm / (self.inertias[1] + MASS * arm**2))
        return 4 * ellipk(np.sin(self.angle / 2) ** 2) / rate


def level_chains(count):
    return Chains(count, links=5, length=0.5, angle=np.pi / 2, dt=1 / 60)


def bar(length):
    return Chains(count=1, links=1, length=length, angle=1.0, dt=1 / 240)


def chain_world(chains, **options):
    bodies = {"positions": chains.positions, "quaternions": chains.quaternion}
    world = make_world(bodies | {"masses": MASS, "inertias": chains.inertias}, dt=chains.dt, **options)
    rows, top = np.arange(len(world)).reshape(chains.count, chains.links), {"first_offsets": -chains.half}
    world.add_joint(bp.BallJoint(rows[:, 0], second_offsets=chains.pivots, **top))
    if chains.links > 1:
        lower, upper = rows[:, 1:].ravel(), rows[:, :-1].ravel()
        world.add_joint(bp.BallJoint(lower, upper, second_offsets=chains.half, **top))
    return world


class Ours:
    def __init__(self, chains, dtype="float64", backend="numba", substeps=None):
        options = {"backend": backend, "dtype": dtype, "threads": 1, "joint_substeps": substeps}
        chain_world(chains, **options).step(2)  # compiles
        self._world = chain_world(chains, **options)

    def step(self, steps):
        self._world.step(steps)

    def state(self):
        return [np.array(getattr(self._world, field), np.float64) for field in STATE_FIELDS]


class Rapier:
    """Impulse joints, with no colliders. `options` are of its `IntegrationParameters`."""

    def __init__(self, chains, **options):
        rapier = pytest.importorskip("rapier3d", minversion="0.36")
        world = self._world = rapier.PhysicsWorld(gravity=GRAVITY)
        world.set_num_threads(1)
        world.auto_update_query = False
        for name, value in {"dt": chains.dt, "max_ccd_substeps": 0, **options}.items():
            setattr(world.integration_parameters, name, value)
        x, y, z, w = chains.quaternion
        # The links swing in a plane, about a principal axis, so there is no gyroscopic torque to work out.
        link = rapier.RigidBody.dynamic().can_sleep(False).gyroscopic_forces(False)
        link = link.additional_mass_properties(rapier.MassProperties(None, MASS, chains.inertias))
        turn = rapier.Rotation3.from_quaternion(w, x, y, z)
        self._handles = [world.add_body(link.position(rapier.Isometry3(at, turn))) for at in chains.positions]
        ceiling = world.add_body(rapier.RigidBody.fixed())
        joint = rapier.SphericalJoint.builder().local_anchor2(-chains.half)
        for row, handle in enumerate(self._handles):
            chain, place = divmod(row, chains.links)
            above, anchor = (
                (self._handles[row - 1], chains.half) if place else (ceiling, chains.pivots[chain])
            )
            world.impulse_joints.insert(above, handle, joint.local_anchor1(anchor).build())

    def step(self, steps):
        for _ in range(steps):
            self._world.step()

    def state(self):
        return rapier_state(self._world, self._handles)


def seconds_per_step(engines, rounds):
    """Step fresh engines in turns. The first step, in which each builds its structures, is not timed."""
    seconds = np.zeros(len(engines))
    for engine in engines:
        engine.step(1)
    for _ in range(rounds):
        for index, engine in enumerate(engines):
            start = time.perf_counter()
            engine.step(ROUND_STEPS)
            seconds[index] += time.perf_counter() - start
    return seconds / (rounds * ROUND_STEPS)


def states(engine, steps):
    """Yield the state now, and after each step."""
    yield engine.state()
    for _ in range(steps):
        engine.step(1)
        yield engine.state()


class Swing(NamedTuple):
    period_error: float  # of the first period, as a share of the exact one
    energy_lost: float  # as a share of the swing's


def swing(bar, engine, periods):
    """Follow a fresh bar for so many of its exact periods."""
    period = bar.exact_period()
    path = list(states(engine, round(periods * period / bar.dt)))
    sideways = np.array([state[0][0, 0] for state in path])
    before = np.flatnonzero((sideways[:-1] > 0) & (sideways[1:] <= 0))
    assert len(before) > 1, "the bar does not swing"
    crossings = bar.dt * (before + sideways[before] / (sideways[before] - sideways[before + 1]))
    return Swing((crossings[1] - crossings[0]) / period - 1, bar.energy_lost(path))
