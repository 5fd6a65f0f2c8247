"""What every other engine offers to the benchmarks, and the check that it computes the same motion."""

import abc
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

import batchphys as bp

from .scenes import make_world

CHECKED_STEPS = 30
STEPS_PER_RESET = 200  # too few for an explicit integrator to overflow
FLOAT32_TOLERANCE = 2e-3  # each step rounds by 3e-5 m at the far end of the grid


class Peer(abc.ABC):
    """Another engine, built from `(bodies, dt)`. Building it skips the benchmark if it is missing."""

    name: str
    dtype = "float64"
    method = "euler"  # the batchphys method that it is timed against
    euler_options: ClassVar = {}  # those that turn "euler" into this engine's integrator
    largest = 10_000  # larger worlds take too long to build
    tolerance = 1e-9  # metres and radians from that method, after CHECKED_STEPS

    @abc.abstractmethod
    def step(self):
        """Take one step, and return when it is done."""

    @abc.abstractmethod
    def poses(self):
        """Positions (N, 3) and quaternions (N, 4), scalar last."""

    def reset(self):  # noqa: B027
        """Go back to the start. Only explicit integrators need to: they gain energy until they overflow."""


def angles_between(quaternions, others):
    return (Rotation.from_quat(quaternions).inv() * Rotation.from_quat(others)).magnitude()


def check_poses(poses, expected, tolerance):
    """Assert that all bodies agree, and say how closely."""
    distance = np.linalg.norm(poses[0] - expected[0], axis=1).max()
    angle = angles_between(poses[1], expected[1]).max()
    assert distance < tolerance and angle < tolerance
    return f"agrees to {distance:.0e} m and {angle:.0e} rad"


def check_motion(peer, bodies, world=None):
    """Step a fresh peer beside a fresh world, by default one with the same integrator, and compare them."""
    if world is None:
        method = bp.Euler(**peer.euler_options) if peer.euler_options else peer.method
        world = make_world(bodies, "numpy", method=method)
    for _ in range(CHECKED_STEPS):
        peer.step()
        world.step()
    rounded = "float32" in (peer.dtype, world.positions.dtype.name)
    tolerance = FLOAT32_TOLERANCE if rounded else peer.tolerance
    return check_poses(peer.poses(), (world.positions, world.quaternions), tolerance)
