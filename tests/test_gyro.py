"""`integrate_gyro` is plain NumPy, whatever the back end."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, angle_between, assert_same_attitude, tumbling
from scipy.spatial.transform import Rotation

import batchphys as bp

HALF_ANGLE, FREQUENCY = np.radians(10), 2 * np.pi * 2
AXIS = np.array([2, -1, 2]) / 3


@pytest.fixture(params=["rates", "increments"])
def kind(request):
    return request.param


def cone(times):
    """The closed forms of classical coning: attitudes, and samples of both kinds."""
    phase, tilt, sag = FREQUENCY * times, np.sin(HALF_ANGLE), 1 - np.cos(HALF_ANGLE)
    cos, sin, one = np.cos(phase), np.sin(phase), np.ones_like(times)
    totals = np.column_stack([tilt * cos, tilt * sin, -sag * phase])
    return Rotation.from_rotvec(HALF_ANGLE * np.column_stack([cos, sin, 0 * one])).as_quat(), {
        "rates": FREQUENCY * np.column_stack([-tilt * sin, tilt * cos, -sag * one]),
        "increments": np.diff(totals, axis=0, prepend=totals[:1]),
    }


def cone_error(times, kind, stamps=None):
    truth, samples = cone(times)
    found = bp.integrate_gyro(times if stamps is None else stamps, initial=truth[0], **{kind: samples[kind]})
    return angle_between(found, truth).max()


def uneven(count, rate, rng):
    return (np.arange(count) + rng.uniform(-0.3, 0.3, count)) / rate


@pytest.mark.parametrize("jitter", [False, True])
def test_a_cone_drifts_100_times_less_than_with_one_exponential_per_sample(kind, jitter, rng):
    times = uneven(6001, 100, rng) if jitter else np.arange(6001) / 100
    truth, samples = cone(times)
    # Of the ways to spend one exponential on rates, the last sample's drifts least here.
    turns = samples[kind][1:] * (np.diff(times)[:, None] if kind == "rates" else 1)
    plain = Rotation.from_quat(truth[0]).as_matrix()
    for turn in Rotation.from_rotvec(turns).as_matrix():
        plain = plain @ turn
    assert cone_error(times, kind) < angle_between(Rotation.from_matrix(plain).as_quat(), truth[-1]) / 100


def test_the_order_is_four_on_uneven_stamps(kind, rng):
    coarse, fine = (cone_error(uneven(10 * rate, rate, rng), kind) for rate in (100, 400))
    assert np.log(coarse / fine) / np.log(4) == pytest.approx(4, abs=0.2)


def test_it_recovers_the_attitudes_of_tumbling_bodies(make_world, rng):
    world = make_world(method="rk4", fixed_dt=1e-3, gravity=NO_GRAVITY)
    world.add(**tumbling(rng, 5))
    log = []
    for steps in rng.integers(2, 6, 100):
        world.step(steps)
        log.append((world.time, world.body_rates, world.quaternions.copy()))
    times, rates, truth = map(np.array, zip(*log, strict=True))
    assert_same_attitude(bp.integrate_gyro(times, rates=rates, initial=truth[0]), truth, atol=1e-8)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 7, 8, 9, 33])
def test_polynomial_rates_about_one_axis_are_exact_in_logs_of_any_length(kind, count, rng):
    times = uneven(count, count, rng)
    rate = np.polynomial.Polynomial([0.7, -2, 3, 5][:count])
    angles = rate.integ(lbnd=times[0])(times)
    samples = rate(times) if kind == "rates" else np.diff(angles, prepend=0)
    found = bp.integrate_gyro(times, **{kind: np.outer(samples, AXIS)})
    assert_same_attitude(found, Rotation.from_rotvec(np.outer(angles, AXIS)).as_quat(), atol=1e-14)


def test_an_increment_ends_at_its_own_stamp_and_the_first_may_be_left_out():
    increments = np.outer([9.0, 0.1, 0.2, 0.4], AXIS)
    expected = Rotation.from_rotvec(np.outer([0, 0.1, 0.3, 0.7], AXIS)).as_quat()
    for given in (increments, increments[1:]):
        assert_same_attitude(bp.integrate_gyro([0, 1, 2, 3], increments=given), expected, atol=1e-15)


def test_a_long_log_keeps_its_accuracy():
    times = np.arange(200_001) / 128
    found = bp.integrate_gyro(times, rates=np.broadcast_to(3 * AXIS, (len(times), 3)))
    assert_same_attitude(found, Rotation.from_rotvec(np.outer(3 * times, AXIS)).as_quat(), atol=1e-11)


def test_unix_times_and_dates_lose_nothing(kind, rng):
    ticks = np.cumsum(rng.integers(3, 8, 500))
    times = ticks / 512  # exact in float64 beside a Unix time, and a whole number of nanoseconds
    elapsed = (ticks * 1_953_125).astype("timedelta64[ns]")
    for stamps in (times + 1.8e9, elapsed, np.datetime64("2026-01-01") + elapsed):
        assert cone_error(times, kind, stamps) == pytest.approx(cone_error(times, kind), rel=1e-6)


def test_a_pandas_log_with_a_time_zone():
    pandas = pytest.importorskip("pandas")
    stamps = pandas.date_range("2026-01-01", periods=5, freq="250ms", tz="Europe/Oslo")
    log = pandas.DataFrame({"x": 0, "y": 0, "z": 1}, index=stamps)
    for times in (log.index, log.index.to_series()):
        assert_same_attitude(bp.integrate_gyro(times, rates=log)[-1], (0, 0, np.sin(0.5), np.cos(0.5)), 1e-15)


def test_samples_that_arrive_in_bursts_do_not_magnify_noise(rng):
    times = (np.arange(100)[:, None] / 100 + [0, 1e-7]).ravel()
    noise = 0.01
    found = bp.integrate_gyro(times, rates=rng.normal(scale=noise, size=(200, 3)))
    random_walk = noise * 0.01 * np.sqrt(3 * 100)
    assert Rotation.from_quat(found).magnitude().max() < 3 * random_walk


def test_a_batch_equals_its_gyros_one_by_one(kind, rng):
    times, samples, initial = uneven(20, 10, rng), rng.normal(size=(20, 4, 3)), rng.normal(size=(4, 4))
    together = bp.integrate_gyro(times, initial=initial, **{kind: samples})
    for gyro in range(4):
        alone = bp.integrate_gyro(times, initial=initial[gyro], **{kind: samples[:, gyro]})
        np.testing.assert_array_equal(together[:, gyro], alone)
    assert bp.integrate_gyro(times, **{kind: samples[:, :0]}).shape == (20, 0, 4)


def test_initial_attitudes_and_scalar_first(rng):
    times, rates, start = uneven(6, 10, rng), rng.normal(size=(6, 3)), Rotation.from_rotvec((1, 2, -0.5))
    relative = bp.integrate_gyro(times, rates=rates)
    expected = np.roll((start * Rotation.from_quat(relative)).as_quat(), 1, axis=1)
    for initial in (start, 3 * np.roll(start.as_quat(), 1)):
        found = bp.integrate_gyro(times, rates=rates, initial=initial, scalar_first=True)
        assert_same_attitude(found, expected, atol=1e-15)
    assert bp.integrate_gyro(times, rates=rates, scalar_first=True)[0].tolist() == [1, 0, 0, 0]


def test_inputs_are_left_alone_and_float32_is_widened(kind, rng):
    samples = rng.normal(size=(9, 3)).astype(np.float32)
    wide = np.asfortranarray(samples, np.float64)
    found = bp.integrate_gyro(range(9), **{kind: wide})
    np.testing.assert_array_equal(wide, samples)
    np.testing.assert_array_equal(bp.integrate_gyro(range(9), **{kind: samples}), found)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 1, 1, 2], "times must be strictly increasing; row 2 is 1.0"),
        ([0, 1, 2, 1.5], "times must be strictly increasing; row 3 is 1.5"),
        ([0, np.nan, 2, 3], "times must be finite.*row 1"),
        (np.array([0, 1, "NaT", 3], "timedelta64[s]"), "times must be finite.*row 2"),
        ([[0, 1, 2, 3]], r"times must have shape \(T,\).*\(1, 4\)"),
        ([], "at least one stamp"),
        (range(6), r"must have shape \(6, 3\).*got \(4, 3\)"),
    ],
)
def test_bad_times_are_refused(kind, times, message):
    with pytest.raises(ValueError, match=message):
        bp.integrate_gyro(times, **{kind: np.zeros((4, 3))})


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_samples_are_refused_with_their_index(kind, bad):
    samples = np.zeros((9, 2, 3))
    samples[7, 1, 2] = bad
    with pytest.raises(ValueError, match=rf"{kind} must be finite.*row \(7, 1\)"):
        bp.integrate_gyro(range(9), **{kind: samples})
    with pytest.raises(ValueError, match=f"{kind} must be finite.*row 7 "):
        bp.integrate_gyro(range(9), **{kind: samples[:, 1]})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "got neither"),
        ({"rates": np.zeros((3, 3)), "increments": np.zeros((3, 3))}, TypeError, "got both"),
        ({"rates": np.zeros((2, 3))}, ValueError, r"rates must have shape \(3, 3\) or \(3, N, 3\)"),
        ({"rates": np.zeros(3)}, ValueError, "rates must have shape"),
        ({"rates": np.zeros((3, 4))}, ValueError, "rates must have shape"),
        ({"rates": np.full((3, 3), 1e200)}, ValueError, "rates must give finite turns"),
        ({"rates": np.zeros((3, 3)), "initial": (0, 0, 0, 0)}, ValueError, "initial must be non-zero"),
        ({"rates": np.zeros((3, 2, 3)), "initial": np.ones((3, 4))}, ValueError, "initial must have shape"),
        ({"rates": np.zeros((3, 3)), "scalar_first": "yes"}, TypeError, "scalar_first"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        bp.integrate_gyro([0, 1, 2], **arguments)


def steady(count, rate):
    return np.tile(rate * AXIS, (count, 1))


def assert_turned_by(attitudes, angles):
    assert_same_attitude(attitudes, Rotation.from_rotvec(np.outer(angles, AXIS)).as_quat(), atol=1e-13)


@pytest.mark.parametrize(("unit", "per_second"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
@pytest.mark.parametrize("form", [np.array, np.uint64, list, lambda stamps: np.array(stamps, object)])
def test_large_integer_stamps_lose_nothing_in_any_unit(unit, per_second, form, rng):
    ticks = np.cumsum(rng.integers(1, 9, 50))
    stamps = [1_400_000_000 * per_second + int(tick) for tick in ticks]
    found = bp.integrate_gyro(form(stamps), rates=steady(50, 0.01 * per_second), time_unit=unit)
    assert_turned_by(found, 0.01 * (ticks - ticks[0]))


def test_float_stamps_take_a_unit_and_dates_keep_their_own():
    ticks = 5 * np.arange(20)
    for stamps in (1.4e12 + ticks, ticks.astype("m8[ms]").astype("m8[us]")):
        assert_turned_by(bp.integrate_gyro(stamps, rates=steady(20, 3), time_unit="ms"), 0.003 * ticks)


@pytest.mark.parametrize(
    ("stamps", "rate", "unit"),
    [
        (1_400_000_000_000_000_000 + 5_000_000 * np.arange(201), 0.5, None),
        (1_400_000_000_000_000_000 + 5_000_000 * np.arange(201), 0.5, "s"),
        (1_400_000_000_000 + 5 * np.arange(201), 1e-3, None),
        (5_000_000 * np.arange(201), 0.5, "ms"),
        (5_000_000.0 * np.arange(3), 0.5, None),
        (5_000 * np.arange(201), 0.01, None),
        (10 * np.arange(201), 1, None),
    ],
)
def test_stamps_in_a_shorter_unit_are_refused(stamps, rate, unit):
    with pytest.raises(ValueError, match=r"absurd.*time_unit"):
        bp.integrate_gyro(stamps, rates=steady(len(stamps), rate), time_unit=unit)


def test_stamps_that_may_be_milliseconds_are_warned_of():
    with pytest.warns(UserWarning, match="2.5 rad per sample.*time_unit"):
        bp.integrate_gyro(5 * np.arange(201), rates=steady(201, 0.5))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("times", "rate", "unit"),
    [
        (np.array([0, 10, 30]), 2, None),
        (np.arange(20) / 64, 500, None),
        (np.append(np.arange(20) / 64, 50), 2, None),
        (10 * np.arange(20), 0.01, None),
        (10 * np.arange(20), 1, "s"),
    ],
)
def test_long_turns_fast_spins_and_gaps_are_taken(times, rate, unit):
    assert_turned_by(bp.integrate_gyro(times, rates=steady(len(times), rate), time_unit=unit), rate * times)


def test_increments_need_no_unit():
    found = bp.integrate_gyro(1_400_000_000_000_000_000 + np.arange(20), increments=steady(19, 0.1))
    assert_turned_by(found, 0.1 * np.arange(20))


def test_a_counter_that_rolls_over_and_an_unknown_unit_are_refused():
    with pytest.raises(ValueError, match="strictly increasing; row 2"):
        bp.integrate_gyro(np.uint16([65530, 65535, 4]), rates=steady(3, 1), time_unit="ms")
    with pytest.raises(ValueError, match=r"time_unit.*'min'"):
        bp.integrate_gyro([0, 1], rates=steady(2, 1), time_unit="min")
