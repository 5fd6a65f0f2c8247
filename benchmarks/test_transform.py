"""integrate_transform against the same update in other libraries, per body."""

import functools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import batchphys as bp

from .peer import check_poses
from .scenes import BACKEND_NAMES, DT, STATE_FIELDS, tumbling_boxes


# Each peer keeps its rotations in its own type, so that no conversion is timed.
def scipy_rotation(quaternions, spins):
    start = Rotation.from_quat(quaternions)
    return lambda: Rotation.from_rotvec(spins * DT) * start, Rotation.as_quat


def numpy_quaternion(quaternions, spins):
    quaternion = pytest.importorskip("quaternion")
    start = quaternion.as_quat_array(np.roll(quaternions, 1, axis=1))
    pure = quaternion.from_vector_part(spins)
    return lambda: np.exp(pure * (DT / 2)) * start, lambda end: np.roll(quaternion.as_float_array(end), -1, 1)


PEERS = {"SciPy Rotation": scipy_rotation, "numpy-quaternion": numpy_quaternion}


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("name", PEERS)
def test_integrate_transform(race, report, sized, name, backend):
    pytest.importorskip(backend)
    label = BACKEND_NAMES[backend]
    count = sized(10_000)
    bodies = tumbling_boxes(count)
    positions, quaternions, velocities, spins = state = [bodies[field] for field in STATE_FIELDS]
    turn, to_array = PEERS[name](quaternions, spins)
    run_ours = functools.partial(bp.integrate_transform, *state, DT, backend=backend)

    def run_theirs():
        return positions + velocities * DT, turn()

    moved, turned = run_theirs()
    report.note(f"{name} {check_poses((moved, to_array(turned)), run_ours(), 1e-12)} with {label}")
    ours, theirs = race.medians(run_ours, run_theirs)
    report.speed(f"{count:,}, {label}", ours / count, name, theirs / count)
