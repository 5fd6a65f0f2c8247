"""`integrate_gyro`: attitude from a log of gyro samples."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import quaternion
from .._formulas import coning, rotation
from .._formulas.algebra import Vector
from .._support import checks

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NAME_THE_UNIT = 'Give the unit of times as time_unit="s", "ms", "us" or "ns"'

# Stamps that are read in too long a unit lie a second or more apart, unless the gyro is very fast. So only
# such logs are doubted, by their turn in radians over a usual interval.
_SLOW_INTERVAL = 1.0
_ABSURD_TURN = 1000.0  # in any log
_WHOLE_TURN, _DOUBTFUL_TURN = 2 * np.pi, 1.0  # refused, and warned of, in a real log with no unit given
_REAL_LOG = 10  # samples; fewer may be the ends of long, steady turns, which are integrated exactly
_ABSURD_SECONDS = 1e12  # 30,000 years; Unix time in milliseconds passed it in 2001


def integrate_gyro(
    times: ArrayLike,
    *,
    rates: ArrayLike | None = None,
    increments: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    scalar_first: bool = False,
    time_unit: str | None = None,
) -> np.ndarray:
    """Return the attitude at each time stamp of a gyro log, with coning correction.

    Give `rates` or `increments`. The result is of fourth order in the sampling interval, which may vary. Each
    interval also uses a sample on either side of it, so this is for whole logs, not for a live filter.

    Parameters
    ----------
    times : array_like, shape (T,)
        Strictly increasing, in `time_unit` from any origin, or as datetime64 or timedelta64.
    rates : array_like, shape (T, 3) or (T, N, 3)
        The angular velocity at each stamp, in rad/s, body axes. N gyros share the stamps.
    increments : array_like, shape (T, 3) or (T, N, 3)
        The integral of the rates, in radians, body axes. Row k covers ``times[k - 1]`` to ``times[k]``.
        Row 0 lies before the log starts: it is not used, and may be left out to give T - 1 rows.
    initial : array_like of shape (4,) or (N, 4), or Rotation, optional
        The attitude at ``times[0]``, body to world. By default the body's axes are the world's.
    scalar_first : bool
        Take and return quaternions as (w, x, y, z), not (x, y, z, w).
    time_unit : {"s", "ms", "us", "ns"}, optional
        The unit of `times`, unless they carry their own. Integers lose no precision, however large. By
        default it is seconds, and stamps that look like another unit are refused; "s" vouches for them.

    Returns
    -------
    ndarray, shape (T, 4) or (T, N, 4)
        Unit quaternions, body to world, float64.

    Raises
    ------
    ValueError
        If the stamps imply an absurd date or turn per sample, as they do when read in the wrong unit.

    Examples
    --------
    >>> attitudes = integrate_gyro([0.0, 0.4, 1.0], rates=[(0, 0, 0.5)] * 3)
    >>> quaternion.log(attitudes)[:, 2].round(6)
    array([0. , 0.2, 0.5])
    """
    if (rates is None) == (increments is None):
        raise TypeError(f"give either rates or increments; got {'neither' if rates is None else 'both'}")
    scalar_first = checks.flag("scalar_first", scalar_first)
    if time_unit is not None:
        checks.one_of("time_unit", time_unit, _PER_SECOND)
    is_dated = getattr(getattr(times, "dtype", None), "kind", None) in ("m", "M")
    seconds, origin = (
        _seconds(_elapsed(times), 1) if is_dated else _seconds(times, _PER_SECOND[time_unit or "s"])
    )
    if increments is None:
        name, find_turns = "rates", coning.turns_from_rates
        samples = _samples(name, rates, [len(seconds)])
    else:
        name, find_turns = "increments", coning.turns_from_increments
        samples = _samples(name, increments, [len(seconds), len(seconds) - 1])
        samples = samples[len(samples) - (len(seconds) - 1) :]
    start = _start(initial, samples.shape[1:-1], scalar_first)

    logs = samples if samples.ndim == 3 else samples[:, None]
    with np.errstate(all="ignore"):  # the series overflows where trigonometry takes over
        turns = rotation.exp(find_turns(seconds, Vector(np.ascontiguousarray(np.moveaxis(logs, -1, 0)))))
    overflowed = ~np.isfinite(turns[3]).all(axis=1)
    if overflowed.any():
        raise ValueError(f"{name} must give finite turns; they overflow near row {overflowed.argmax()}")
    if increments is None and not is_dated:  # increments give the same turns in any unit
        _check_unit(seconds, origin, samples, time_unit)

    factors = np.empty((4, len(seconds), logs.shape[1]))
    factors[:, 0], factors[:, 1:] = start.reshape(-1, 4).T, turns
    _accumulate(factors)
    attitudes = quaternion._written(rotation.normalised(Vector(factors)), scalar_first)
    return attitudes if samples.ndim == 3 else attitudes[:, 0]


def _elapsed(dates: Any) -> np.ndarray:
    # Subtracting first keeps the nanoseconds, which float64 cannot hold beside a date.
    stamps = np.asarray(dates, f"{dates.dtype.kind}8[ns]")
    return (stamps - stamps.flat[:1]) / np.timedelta64(1, "s")


def _seconds(times: Any, per_second: int) -> tuple[np.ndarray, float]:
    """Return the stamps in seconds from some origin, and the first one in seconds from its own."""
    stamps = checks.real_array("times", times)
    if stamps.ndim != 1 or not len(stamps):
        raise ValueError(f"times must have shape (T,), with at least one stamp; got {stamps.shape}")
    checks.require_finite("times", stamps)
    exact = np.asarray(times)
    if exact.dtype == object:
        exact = np.array(exact.tolist())
    if exact.dtype.kind not in "iu":
        exact = stamps
    checks.require_all("times", np.append(True, exact[1:] > exact[:-1]), stamps, "strictly increasing")
    if exact is not stamps:
        ticks = exact.astype(np.uint64)  # in which the difference cannot overflow
        return (ticks - ticks[0]) / per_second, stamps[0] / per_second
    return stamps if per_second == 1 else (stamps - stamps[0]) / per_second, stamps[0] / per_second


def _check_unit(seconds: np.ndarray, origin: float, rates: np.ndarray, time_unit: str | None) -> None:
    """Refuse, or warn of, stamps that seem to be in a shorter unit than they were read in."""
    if len(seconds) < 2 or not rates.size:
        return
    reading = f"times, read in {time_unit or 's'},"
    if abs(origin) >= _ABSURD_SECONDS:
        raise ValueError(f"{reading} start at {origin:.3g} s, which is absurd. {_NAME_THE_UNIT}")
    interval = np.quantile(np.diff(seconds), 0.5, method="lower")  # gaps do not count
    if interval < _SLOW_INTERVAL or time_unit == "s":
        return
    turn = interval * np.linalg.norm(rates, axis=-1).max()
    finding = f"{reading} are {interval:.3g} s apart, so rates turn by up to {turn:.3g} rad per sample"
    is_doubted = time_unit is None and len(seconds) >= _REAL_LOG
    if turn > (_WHOLE_TURN if is_doubted else _ABSURD_TURN):
        raise ValueError(f"{finding}, which is absurd. {_NAME_THE_UNIT}")
    if is_doubted and turn > _DOUBTFUL_TURN:
        warnings.warn(f"{finding}. {_NAME_THE_UNIT}", stacklevel=3)


def _samples(name: str, value: ArrayLike | None, lengths: list[int]) -> np.ndarray:
    samples = checks.real_array(name, value)
    if samples.ndim not in (2, 3) or samples.shape[-1] != 3 or len(samples) not in lengths:
        expected = ", or ".join(f"({length}, 3) or ({length}, N, 3)" for length in lengths)
        raise ValueError(f"{name} must have shape {expected}, for {lengths[0]} times; got {samples.shape}")
    return checks.require_finite(name, samples, 1)


def _start(initial: ArrayLike | None, gyros: tuple[int, ...], scalar_first: bool) -> np.ndarray:
    if initial is None:
        return np.array([0.0, 0.0, 0.0, 1.0])
    start = checks.unit_quaternions("initial", initial, np.float64, scalar_first=scalar_first)
    return checks.require_one_or_many("initial", start, (4,), gyros[0] if gyros else 1)


def _accumulate(factors: np.ndarray) -> None:
    """Replace quaternions (4, T, N) with their running products, in 2 log2(T) array passes."""
    if factors.shape[1] < 2:
        return
    # Each odd place takes its pair's product. Running those up finishes the odd places, and each even
    # place is then one factor past an odd one.
    odd, even = factors[:, 1::2], factors[:, 2::2]
    odd[...] = rotation.multiply(Vector(factors[:, :-1:2]), Vector(odd))
    _accumulate(odd)
    even[...] = rotation.multiply(Vector(factors[:, 1:-1:2]), Vector(even))
