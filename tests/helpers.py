from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

DATA = Path(__file__).parent / "data"
STATE = ("positions", "quaternions", "linear_velocities", "angular_velocities")
NO_GRAVITY = (0, 0, 0)


def tumbling(rng, count):
    """Arguments of `add` for bodies with random poses, velocities, masses and moments."""
    return {
        "positions": rng.normal(size=(count, 3)),
        "quaternions": rng.normal(size=(count, 4)),
        "linear_velocities": rng.normal(size=(count, 3)),
        "angular_velocities": rng.normal(scale=3, size=(count, 3)),
        "masses": rng.uniform(1, 3, count),
        "inertias": rng.uniform(1, 2, (count, 3)),
    }


def state_of(world):
    """A copy of the poses and velocities, shape (N, 13)."""
    return np.hstack([getattr(world, name) for name in STATE])


def angle_between(first, second):
    """The angle between two sets of quaternions in radians, by SciPy."""
    return (Rotation.from_quat(np.array(first)) * Rotation.from_quat(np.array(second)).inv()).magnitude()


def assert_same_attitude(actual, expected, atol):
    """Compare components, up to sign, so that a wrong length shows too."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    sign = np.sign(np.sum(actual * expected, axis=-1, keepdims=True))
    np.testing.assert_allclose(actual * sign, np.broadcast_to(expected, actual.shape), rtol=0, atol=atol)
