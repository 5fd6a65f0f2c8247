"""The quaternion helpers against SciPy."""

import numpy as np
import pytest
from helpers import assert_close, assert_same_attitude, turn
from scipy.spatial.transform import Rotation, Slerp

from batchphys import quaternion as quat

RAW = np.random.default_rng(1).normal(size=(2, 20, 4))
VECTORS = np.random.default_rng(2).normal(size=(20, 3))
A, B = map(Rotation.from_quat, RAW)
HALFWAY = Rotation.concatenate([Slerp([0, 1], Rotation.from_quat(pair))(0.3) for pair in RAW.swapaxes(0, 1)])

CASES = {
    "multiply": (lambda a, b, v, **k: quat.multiply(a, b, **k), A * B),
    "conjugate": (lambda a, b, v, **k: quat.conjugate(a, **k), A.inv()),
    "rotate": (lambda a, b, v, **k: quat.rotate(a, v, **k), A.apply(VECTORS)),
    "rotate back": (lambda a, b, v, **k: quat.rotate(a, v, inverse=True, **k), A.inv().apply(VECTORS)),
    "exp": (lambda a, b, v, **k: quat.exp(v, **k), Rotation.from_rotvec(VECTORS)),
    "log": (lambda a, b, v, **k: quat.log(a, **k), A.as_rotvec()),
    "slerp": (lambda a, b, v, **k: quat.slerp(a, b, 0.3, **k), HALFWAY),
    "to_matrix": (lambda a, b, v, **k: quat.to_matrix(a, **k), A.as_matrix()),
    "from_matrix": (lambda a, b, v, **k: quat.from_matrix(A.as_matrix().astype(v.dtype), **k), A),
}


@pytest.mark.parametrize("scalar_first", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_against_scipy(name, scalar_first, dtype):
    function, expected = CASES[name]
    first, second = np.roll(RAW, int(scalar_first), axis=-1).astype(dtype)
    result = function(first, second, VECTORS.astype(dtype), scalar_first=scalar_first)
    tolerance = 20 * np.finfo(dtype).eps
    assert result.dtype == dtype
    if isinstance(expected, Rotation):
        assert_same_attitude(result, np.roll(expected.as_quat(), int(scalar_first), axis=-1), tolerance)
    else:
        assert_close(result, expected, tolerance)


@pytest.mark.parametrize("name", [name for name in CASES if name != "from_matrix"])
@pytest.mark.parametrize("leading", [(), (0,), (2, 5)])
def test_leading_axes_and_types_are_kept(name, leading, dtype):
    function, expected = CASES[name]
    result = function(np.ones((*leading, 4), dtype), np.ones(4, dtype), np.ones((*leading, 3), dtype))
    assert result.shape == leading + ((4,) if isinstance(expected, Rotation) else expected.shape[1:])
    assert result.dtype == dtype


@pytest.mark.parametrize("scalar_first", [False, True])
def test_to_and_from_scipy(scalar_first):
    quaternions = quat.from_scipy(A, scalar_first=scalar_first)
    assert_close(quaternions, np.roll(A.as_quat(), int(scalar_first), axis=-1))
    assert_close(quat.to_scipy(quaternions, scalar_first=scalar_first).as_matrix(), A.as_matrix())
    assert_close(quat.rotate(A, VECTORS, scalar_first=scalar_first), A.apply(VECTORS))


@pytest.mark.parametrize("angle", [0, 1e-200, 1e-12, np.pi / 4, np.pi - 1e-9])
def test_log_undoes_exp_for_either_sign(angle, dtype):
    vector = np.array([0.6, 0, 0.8], dtype) * np.dtype(dtype).type(
        min(angle, np.pi - 10 * np.finfo(dtype).eps)
    )
    for sign in (1, -1):
        np.testing.assert_allclose(quat.log(sign * quat.exp(vector)), vector, rtol=4 * np.finfo(dtype).eps)


def test_slerp_takes_the_shortest_arc_and_extrapolates():
    fractions = np.array([0, 0.5, 1, 2])
    expected = [turn(0, 0, 3 + fraction * (2 * np.pi - 6)) for fraction in fractions]
    assert_same_attitude(quat.slerp(turn(0, 0, 3), turn(0, 0, -3), fractions), expected, atol=1e-15)
    assert_same_attitude(quat.slerp(turn(1, 0, 0), -turn(1, 0, 0), 0.5), turn(1, 0, 0), atol=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quat.multiply(RAW[0], (0, 0, 0, 0)), "right must be non-zero"),
        (lambda: quat.multiply(RAW[0], RAW[1, :3]), "broadcast"),
        (lambda: quat.rotate(RAW[0], RAW[1]), r"vectors must have shape \(\.\.\., 3\)"),
        (lambda: quat.rotate(RAW[0], VECTORS, inverse="no"), "inverse must be True or False"),
        (lambda: quat.from_matrix(np.diag([1, 1, -1])), "matrices must be rotations"),
        (lambda: quat.from_matrix([np.eye(3), 2 * np.eye(3)]), "row 1"),
        (lambda: quat.from_scipy(RAW[0]), "must be a SciPy Rotation"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
