"""Geodetic coordinates, against the geometry of an ellipse."""

import numpy as np
import pytest
from helpers import assert_close
from numpy.testing import assert_allclose

import batchphys as bp

EARTH = bp.WGS84
POLAR_RADIUS, SIDEREAL_DAY = 6356752.314245, 2 * np.pi / 7.292115e-5


def sample(planet, rng, count=2000):
    """Points on the normals of the ellipse (a cos t, b sin t), with their coordinates at time zero."""
    a, b = planet.radius, planet.radius * (1 - planet.flattening)
    angles = np.r_[0, np.pi / 2, -np.pi / 2, 1e-9, np.pi / 2 - 1e-9, rng.uniform(-1.57, 1.57, count - 5)]
    latitudes, longitudes = np.arctan2(a * np.sin(angles), b * np.cos(angles)), rng.uniform(-3.1, 3.1, count)
    depths, heights = rng.uniform(0, 0.48, count) * b * b / a, a * 10 ** rng.uniform(-7, 3, count)
    heights = np.where(rng.random(count) < 0.3, -depths, heights)
    across = a * np.cos(angles) + heights * np.cos(latitudes)
    z = b * np.sin(angles) + heights * np.sin(latitudes)
    return np.c_[across * np.cos(longitudes), across * np.sin(longitudes), z], latitudes, longitudes, heights


@pytest.mark.parametrize(
    "planet", [EARTH, bp.Planet(1737e3), bp.Planet(3e6, 0.01), bp.Planet(6e7, 0.1), bp.Planet(2, 0.5)]
)
def test_coordinates_both_ways(planet, rng):
    points, latitudes, longitudes, heights = sample(planet, rng)
    sizes = planet.radius + abs(heights)
    assert_close((planet.height(points) - heights) / sizes, 0, 1e-15)
    assert_close(planet.latitude(points), latitudes, 1e-15 if planet is EARTH else 1e-12)
    assert_close(planet.longitude(points, 0)[3:], longitudes[3:], 1e-15)
    assert_close((planet.position(latitudes, longitudes, heights) - points) / sizes[:, None], 0, 2e-15)


def test_the_axis_and_the_centre(dtype):
    points = np.array([(0, 0, 7e6), (0, 0, -6e6), (0, 0, 1), (0, 0, 0), (1e4, 0, 0), (1e4, 0, 1)], dtype)
    assert_allclose(EARTH.height(points)[:3], np.array([7e6, 6e6, 1]) - POLAR_RADIUS, rtol=1e-6)
    assert_allclose(EARTH.latitude(points)[:3], np.pi / 2 * np.array([1, -1, 1]), rtol=1e-7)
    assert (abs(EARTH.latitude(points)) <= np.pi / 2).all() and (EARTH.height(points)[3:] < -6.3e6).all()
    axes = EARTH.local_axes(points)
    assert_close(axes @ axes.swapaxes(1, 2), np.eye(3), 1e-6)
    assert_close(axes[0].T, [(0, 1, 0), (-1, 0, 0), (0, 0, 1)], 1e-6)
    assert_close(EARTH.longitude(points, 0), 0)
    assert axes.dtype == EARTH.longitude(points, 5).dtype == EARTH.position(points[:, 1], 0, 3).dtype == dtype


def test_near_the_centre_latitudes_stay_between_the_poles(rng):
    assert (abs(bp.Planet(1, 0.1).latitude(rng.normal(0, 0.05, (2000, 3)))) <= np.pi / 2).all()


def test_the_ground_turns_east(dtype):
    point, late = np.array((6378137, 0, 0), dtype), 1000.25 * SIDEREAL_DAY
    assert_close(EARTH.longitude(point, late), -np.pi / 2, 1e-6)
    assert_close(EARTH.longitude(point, np.array([0.25, 0.75]) * SIDEREAL_DAY), (-np.pi / 2, np.pi / 2))
    assert_close(EARTH.position(0, 0, time=[0, late]), [(6378137, 0, 0), (0, 6378137, 0)], 1e-4)
    assert_close(EARTH.ground_velocity(point), (0, 465.101, 0), 1e-3)


def test_axes_and_velocity_are_the_derivatives_of_position():
    place = np.array([0.7, -2.0, 3e4, 500.0])  # latitude, longitude, height, time
    north, east, up, velocity = (
        (EARTH.position(*place + step) - EARTH.position(*place - step)) / (2 * step.sum())
        for step in np.diag([1e-5, 1e-5, 1e3, 0.1])
    )
    point = EARTH.position(*place)
    assert_close(EARTH.local_axes(point).T, [axis / np.linalg.norm(axis) for axis in (east, north, up)], 1e-9)
    assert_close(EARTH.ground_velocity(point), velocity, 1e-6)


def test_in_a_marked_function(make_world, rng, dtype):
    def observe(points, time):
        height, latitude = EARTH.height(points), EARTH.latitude(points)
        longitude, sizes = EARTH.longitude(points, time), np.linalg.norm(points, axis=1, keepdims=True) + 6e6
        return (
            height / sizes[:, 0],
            latitude,
            longitude,
            EARTH.position(latitude, longitude, height, time) / sizes,
            (points - EARTH.position(0.5, 1, time=time)) / sizes,
            EARTH.ground_velocity(points) / sizes / EARTH.spin,
            EARTH.local_axes(points),
        )

    world = make_world(dtype=dtype, fixed_dt=1e7)
    world.step()
    world.add(positions=np.vstack([sample(EARTH, rng, 50)[0], (0, 0, 7e6), (0, 0, 0)]))
    *results, beyond = world.evaluate(
        lambda state: (*observe(state.positions, state.time), EARTH.position(2 * state.masses, 0))
    )
    for result, expected in zip(results, observe(world.positions.astype(float), 1e7), strict=True):
        assert_close(result, expected, 10 * np.finfo(dtype).eps)
    assert np.isnan(beyond).all()


def test_a_body_that_never_landed_has_no_place():
    nowhere = np.full((2, 1, 3), np.nan)
    for values in (EARTH.height(nowhere), EARTH.latitude(nowhere), EARTH.longitude(nowhere, np.nan)):
        assert values.shape == (2, 1) and np.isnan(values).all()
    assert np.isnan(EARTH.position(np.nan, np.nan)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bp.Planet(0), "radius must be positive"),
        (lambda: bp.Planet(1, 298.257), r"flattening must be in \[0, 0.5\]"),
        (lambda: bp.Planet(1, spin=np.nan), "spin must be finite"),
        (lambda: EARTH.height([1, 2]), r"positions must have shape \(..., 3\)"),
        (lambda: EARTH.position([0, 28.5], 0), "latitudes must be radians.*row 1 is 28.5"),
        (lambda: EARTH.position([0, 1], [0, 1, 2]), r"latitudes \(2,\), longitudes \(3,\)"),
        (lambda: EARTH.longitude(np.eye(3), [0, 1]), r"positions \(3,\), time \(2,\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
