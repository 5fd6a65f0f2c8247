"""`integrate_transform` against SciPy and closed forms."""

import functools

import numpy as np
import pytest
from helpers import STATE, assert_close, assert_same_attitude, tumbling, turn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

ORIGIN, IDENTITY = (0, 0, 0), (0, 0, 0, 1)
CLAMP = np.pi / 4  # also where the series gives way to trigonometry


def directions(size):
    vectors = st.tuples(*[st.floats(-1, 1)] * size).filter(lambda v: np.linalg.norm(v) > 0.01)
    return vectors.map(lambda v: np.divide(v, np.linalg.norm(v)))


def around(angle):
    return st.builds(
        lambda side, digits: angle * (1 + side * 10.0**-digits), st.integers(-1, 1), st.integers(1, 16)
    )


# Bullet's own Taylor branch ends at a spin of 0.001 rad/s.
ANGLES = around(CLAMP) | around(1e-3) | st.floats(-30, 0).map(lambda power: 10**power) | st.floats(0, 10)
STEPS = st.sampled_from([1.0, 1 / 60, -1 / 60, 1e-6])


@pytest.fixture(scope="module")
def integrate(backend):
    return functools.partial(bp.integrate_transform, backend=backend)


@pytest.mark.parametrize("clamp", [CLAMP, None])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
@given(start=directions(4), axis=directions(3), angle=ANGLES, dt=STEPS)
def test_turn_matches_scipy(integrate, precision, clamp, start, axis, angle, dt):
    state = [np.array(part, precision) for part in (ORIGIN, start, ORIGIN, axis * angle / dt)]
    _, quaternion = integrate(*state, dt, max_angular_step=clamp)
    if clamp and angle > clamp:
        angle = 2 * np.arctan(angle / clamp * np.tan(clamp / 2))
    expected = Rotation.from_rotvec(axis * angle) * Rotation.from_quat(start)
    assert quaternion.dtype == precision
    assert_same_attitude(quaternion, expected.as_quat(), atol=4 * np.finfo(precision).eps * (1 + angle))


@pytest.mark.parametrize("angle", [1e-300, 1e-20, 1e-9, 1e-3])
def test_tiny_turns_keep_their_relative_accuracy(integrate, angle):
    _, quaternion = integrate(ORIGIN, IDENTITY, ORIGIN, (angle, 0, 0), 1)
    assert quaternion[0] == pytest.approx(np.sin(angle / 2), rel=1e-15, abs=0)


@pytest.mark.parametrize(("clamp", "degrees"), [(CLAMP, 79.28), (None, 90), (2.0, 90), (1.0, 81.27)])
def test_a_quarter_turn_under_each_clamp(integrate, clamp, degrees):
    _, quaternion = integrate(ORIGIN, IDENTITY, ORIGIN, (0, 0, np.pi / 2), 1, max_angular_step=clamp)
    assert np.degrees(Rotation.from_quat(quaternion).magnitude()) == pytest.approx(degrees, abs=0.005)


def test_the_derivative_branch_has_no_clamp(integrate):
    _, quaternion = integrate(ORIGIN, turn(0.3, 0, 0), ORIGIN, (0, 30, 0), 0.1, rotation="derivative")
    expected = Rotation.from_rotvec((0, 2 * np.arctan(1.5), 0)) * Rotation.from_rotvec((0.3, 0, 0))
    assert_same_attitude(quaternion, expected.as_quat(), atol=1e-15)


def test_leading_axes_broadcast(integrate, rng):
    positions, spins, dt = rng.normal(size=(2, 1, 3)), rng.normal(size=(5, 3)), rng.uniform(0, 0.1, (2, 5))
    moved, turned = integrate(positions, IDENTITY, (1, 2, 3), spins, dt)
    assert (moved.shape, turned.shape) == ((2, 5, 3), (2, 5, 4))
    assert_close(moved, positions + dt[..., None] * (1, 2, 3))
    assert_close(
        turned.reshape(-1, 4), Rotation.from_rotvec((spins * dt[..., None]).reshape(-1, 3)).as_quat()
    )


def test_no_poses(integrate):
    moved, turned = integrate(np.empty((0, 3)), IDENTITY, ORIGIN, ORIGIN, 1)
    assert (moved.shape, turned.shape) == ((0, 3), (0, 4))


def test_any_layout_gives_the_same_bits_and_inputs_are_left_alone(integrate, rng):
    bodies = tumbling(rng, 37)
    state = [bodies[name] for name in STATE]
    before = np.hstack(state)
    expected = np.hstack(integrate(*state, 0.1))
    for relaid in (
        np.asfortranarray,
        np.ndarray.tolist,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a.astype(">f8"),
    ):
        assert_array_equal(np.hstack(integrate(*map(relaid, state), 0.1)), expected)
    assert_array_equal(np.hstack(state), before)


def test_scalar_first_and_rotations(integrate):
    start = Rotation.from_rotvec((0.1, 0.2, 0.3))
    expected = (Rotation.from_rotvec((0, 0, 0.5)) * start).as_quat()
    for quaternion in (np.roll(start.as_quat(), 1), start):
        _, turned = integrate(ORIGIN, quaternion, ORIGIN, (0, 0, 1), 0.5, scalar_first=True)
        assert_close(turned, np.roll(expected, 1))


@pytest.mark.parametrize("length", [1e-200, 3, 1e200])
def test_quaternions_of_any_length_are_normalised(integrate, length):
    assert_close(integrate(ORIGIN, turn(1, 2, 0) * length, ORIGIN, ORIGIN, 1)[1], turn(1, 2, 0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions": (1, 2)}, r"positions .*\(\.\.\., 3\).*\(2,\)"),
        ({"quaternions": [IDENTITY, (0, 0, 0, 0)]}, "quaternions must be non-zero; row 1"),
        ({"angular_velocities": [ORIGIN, (0, np.nan, 0)]}, "angular_velocities must be finite.*row 1"),
        ({"dt": np.inf}, "dt must be finite"),
        ({"dt": [1, 2, 3], "positions": [ORIGIN] * 2}, r"broadcast.*positions \(2,\).*dt \(3,\)"),
        ({"rotation": "euler"}, "rotation must be one of 'exp', 'derivative'"),
        ({"max_angular_step": 0}, "max_angular_step must be positive"),
    ],
)
def test_bad_input(change, message):
    good = dict(zip(STATE, (ORIGIN, IDENTITY, ORIGIN, ORIGIN), strict=True), dt=1)
    with pytest.raises(ValueError, match=message):
        bp.integrate_transform(**good | change)
