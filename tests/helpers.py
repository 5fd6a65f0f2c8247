import contextlib
import io
import json
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

DATA = Path(__file__).parent / "data"
STATE = ("positions", "quaternions", "linear_velocities", "angular_velocities")
NO_GRAVITY = (0, 0, 0)
ORDERS = {"euler": 1, "verlet": 2, "rk4": 4}
# Each mix is a kernel to compile. Verlet and RK4 meet planes in the same way, so they share the two types.
each_contact_step_in_each_dtype = pytest.mark.parametrize(
    ("method", "dtype"),
    [("euler", "float64"), ("euler", "float32"), ("verlet", "float32"), ("rk4", "float64")],
)


def archive_of(world):
    """The header and the arrays of its file."""
    file = io.BytesIO()
    world.save(file)
    file.seek(0)
    arrays = dict(np.load(file))
    return json.loads(arrays.pop("header").tobytes()), arrays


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


def prepared(make_world, **options):
    """A world for tests of contact, where each mix of shapes and fields takes seconds to compile.

    In float64 they share Numba's general step, with the same bits. NumPy and float32 run each mix's own.
    """
    world = make_world(**options)
    if world.backend == "numba" and world.dtype == np.float64:
        world.prepare()
    return world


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


def assert_close(actual, expected, atol=1e-12):
    """Compare absolutely. `expected` may be one row for all, and NaN equals nothing."""
    expected = np.broadcast_to(expected, np.shape(actual))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


def turn(*rotation_vector):
    """The quaternion of a rotation vector, by SciPy."""
    return Rotation.from_rotvec(rotation_vector).as_quat()


def matrices_of(quaternions):
    return Rotation.from_quat(np.array(quaternions)).as_matrix()


def tilted_tensors(rng, count):
    """Inertia tensors whose principal axes are not the body's."""
    axes = matrices_of(rng.normal(size=(count, 4)))
    return axes * rng.uniform(1, 2, (count, 1, 3)) @ axes.swapaxes(1, 2)


def solve(slope, start, duration):
    """The end of y' = slope(t, y), by SciPy's DOP853."""
    return solve_ivp(slope, (0, duration), start, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]


@contextlib.contextmanager
def refused(world, error, match):
    """Expect an error that leaves the world as it was."""

    def contents():
        parameters = (world.masses, world.inertia_tensors, world.linear_damping, world.kinematic)
        names = (*world.groups, *world.force_models, *world.events, *world.state)
        return state_of(world), *map(np.array, parameters), world.time, world.remainder, names

    before = contents()
    with pytest.raises(error, match=match):
        yield
    np.testing.assert_equal(contents(), before)


def run_python(code):
    """Run code in a new interpreter, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parent)
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextlib.contextmanager
def compiling(expected):
    """Check whether the block has Numba compile anything, or fetch it from the disk."""
    pytest.importorskip("numba")
    from batchphys._backends.disk_cache import DiskCache

    with mock.patch.object(
        DiskCache, "load_overload", autospec=True, side_effect=DiskCache.load_overload
    ) as load:
        yield
    assert load.called == expected
