"""The 1976 standard atmosphere, against rows of its Table I."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

import batchphys as bp
from batchphys._formulas.spline import spline_pieces, spline_value
from batchphys.atmosphere import us1976


def table(text, columns):
    kilometres, *values = np.array(text.split(), float).reshape(-1, columns).T
    return 1e3 * kilometres, *values


# km, K, Pa, kg/m^3
LOWER = """
      -5 320.676 1.7776e5 1.9311        0 288.150 1.01325e5 1.2250      1 281.651 8.9876e4 1.1117
       5 255.676 5.4048e4 7.3643e-1    10 223.252 2.6499e4 4.1351e-1   11 216.774 2.2699e4 3.6480e-1
      15 216.650 1.2111e4 1.9476e-1    20 216.650 5.5293e3 8.8910e-2   25 221.552 2.5492e3 4.0084e-2
      32 228.490 8.8906e2 1.3555e-2    36 239.282 4.9852e2 7.2579e-3   45 264.164 1.4910e2 1.9663e-3
    47.4 270.650 1.1022e2 1.4187e-3    50 270.650 7.9779e1 1.0269e-3   55 260.771 4.2525e1 5.6810e-4
      70 219.585 5.2209 8.2829e-5      75 208.399 2.3881 3.9921e-5     85 188.893 4.4568e-1 8.2196e-6
"""
# km, Pa, kg/m^3. Most of these rows lie between the knots.
UPPER = """
      86 3.7338e-01 6.958e-06     87 3.1259e-01 5.824e-06     88 2.6173e-01 4.875e-06
      90 1.8359e-01 3.416e-06     92 1.2887e-01 2.393e-06     94 9.0560e-02 1.670e-06
      96 6.3765e-02 1.162e-06     97 5.3571e-02 9.685e-07     99 3.7948e-02 6.725e-07
     100 3.2011e-02 5.604e-07    101 2.7192e-02 4.695e-07    103 1.9742e-02 3.300e-07
     104 1.6882e-02 2.769e-07    106 1.2454e-02 1.954e-07    107 1.0751e-02 1.643e-07
     110 7.1042e-03 9.708e-08    113 4.9570e-03 5.811e-08    114 4.4473e-03 4.975e-08
     117 3.3022e-03 3.246e-08    118 3.0144e-03 2.847e-08    122 2.1635e-03 1.767e-08
     124 1.8635e-03 1.428e-08    128 1.4183e-03 9.717e-09    135 9.3568e-04 5.465e-09
     145 5.6691e-04 2.781e-09    155 3.6930e-04 1.585e-09    160 3.0395e-04 1.233e-09
     180 1.5271e-04 5.194e-10    190 1.1266e-04 3.581e-10    200 8.4736e-05 2.541e-10
     210 6.4756e-05 1.846e-10    230 3.9276e-05 1.029e-10    240 3.1059e-05 7.858e-11
     270 1.6083e-05 3.738e-11    280 1.3076e-05 2.971e-11    320 5.9796e-06 1.264e-11
     340 4.1320e-06 8.503e-12    380 2.0384e-06 4.013e-12    420 1.0427e-06 1.975e-12
     450 6.4468e-07 1.184e-12    480 4.0642e-07 7.208e-13    500 3.0236e-07 5.215e-13
     525 2.1200e-07 3.509e-13    575 1.1028e-07 1.637e-13    625 6.2601e-08 7.998e-14
     675 3.9048e-08 4.148e-14    725 2.6611e-08 2.318e-14    775 1.9493e-08 1.410e-14
     825 1.5051e-08 9.339e-15    875 1.2043e-08 6.664e-15    925 9.8635e-09 5.038e-15
     975 8.2043e-09 3.968e-15   1000 7.5138e-09 3.561e-15
"""
# km, K
UPPER_TEMPERATURES = """
    86 186.87   90 186.87   95 188.42   100 195.08   105 208.84   110 240.00   115 300.00   120 360.00
    130 469.27   160 696.29   200 854.56   300 976.01   500 999.24   1000 1000.00
"""
EVERYWHERE = np.r_[np.arange(-6e3, 130e3, 1e3), np.arange(130e3, 1.2e6, 1e4), np.nan, np.inf, -np.inf]


def columns(air):
    return np.stack([air.density, air.temperature, air.pressure, air.speed_of_sound], -1)


def test_the_layers(dtype):
    heights, *published = table(LOWER, 4)
    air = us1976(heights.astype(dtype))
    assert columns(air).dtype == dtype
    assert_allclose(air.temperature, published[0], rtol=0, atol=6e-4)
    assert_allclose([air.pressure, air.density], published[1:], rtol=1e-4)  # five digits, some cut short
    assert_allclose(us1976([0, 15e3, 50e3]).speed_of_sound, (340.29, 295.07, 329.80), rtol=0, atol=5e-3)


def test_the_table_above_the_layers(dtype):
    heights, *published = table(UPPER, 3)
    air = us1976(heights.astype(dtype))
    assert_allclose([air.pressure, air.density], published, rtol=1e-3)
    assert_allclose(air.speed_of_sound, np.sqrt(1.4 * published[0] / published[1]), rtol=1e-3)
    heights, temperatures = table(UPPER_TEMPERATURES, 2)
    assert_allclose(us1976(heights.astype(dtype)).temperature, temperatures, rtol=0, atol=6e-3)


def test_it_thins_with_no_jump():
    heights = np.arange(-5e3, 1.1e6, 10.0)
    assert (np.diff(columns(us1976(heights))[:, [0, 2]], axis=0) < 0).all()
    bases = np.array([11e3, 20e3, 32e3, 47e3, 51e3, 71e3])
    joints = np.r_[bases / (1 - bases / 6356766), 86e3, 1e6]
    below, above = (columns(us1976(joints + side))[:, [0, 2, 3]] for side in (-1e-7, 1e-7))
    assert_allclose(below, above, rtol=1e-10)


def test_the_splines_are_scipys(rng):
    knots, values = np.cumsum(rng.uniform(1, 3, 8)), rng.normal(size=8)
    pieces = spline_pieces(knots, values)
    reference = CubicSpline(knots, values, bc_type=((1, pieces[1, 0]), (1, pieces[1, -1])))
    assert_allclose(spline_value(list(pieces[:, :-1]), 0.7), reference(knots[:-1] + 0.7), rtol=0, atol=1e-13)
    assert_allclose(pieces[3, [0, -2]], 0, atol=1e-14)


def test_outside_the_standard():
    assert_array_equal(columns(us1976([-6e3, -7e6, -np.inf])), columns(us1976([-5e3] * 3)))
    air = us1976([1e6, 1.24e6, np.inf])
    assert_allclose(air.density, 3.561e-15 * np.exp([0, -1, -np.inf]), rtol=5e-3)
    assert_allclose(air.pressure, 7.5138e-9 * np.exp([0, -1, -np.inf]), rtol=5e-3)
    assert_allclose(air.temperature, 1000, rtol=1e-6)
    assert np.isnan(columns(us1976(np.nan))).all()


def test_any_shape_and_any_company(dtype):
    heights = EVERYWHERE.astype(dtype)
    together = columns(us1976(heights))
    assert_allclose([columns(us1976(height)) for height in heights], together, rtol=1e-6)
    assert isinstance(us1976(heights[0]).density, np.dtype(dtype).type)
    assert_array_equal(columns(us1976(heights[:240].reshape(2, 3, 40))).reshape(-1, 4), together[:240])
    assert us1976(np.zeros((0, 2))).pressure.shape == (0, 2)
    with pytest.raises(TypeError, match="heights must hold real numbers"):
        us1976("high")


def test_in_a_marked_function(make_world, dtype):
    world = make_world(dtype=dtype)
    world.add(count=len(EVERYWHERE))
    world.positions[:, 2] = EVERYWHERE
    of_bodies, of_time = world.evaluate(
        lambda state: (
            columns(us1976(state.positions[:, 1:])),
            us1976(state.time + 2e5).density * state.masses,
        )
    )
    expected = columns(us1976(world.positions[:, 1:].astype(float)))
    assert_allclose(of_bodies, expected, rtol=100 * np.finfo(dtype).eps)
    assert_allclose(of_time, 2.541e-10, rtol=1e-6)


def test_what_is_not_read_is_not_worked_out():
    def costly_operations(name):
        def model(state, loads):
            loads.forces[:, 0] += getattr(us1976(state.positions[:, 2]), name)

        world = bp.World()
        world.add_force_model(bp.jit(model))
        recipe = repr(world._simulation.models["model"].function.formula.recipe)
        return [recipe.count(f"op={operation},") for operation in ("exp", "log", "sqrt")]

    assert costly_operations("density") == [1, 1, 0]
    assert costly_operations("speed_of_sound") == [0, 0, 1]
