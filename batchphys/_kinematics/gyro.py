"""`integrate_gyro`: attitude from a log of gyro samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import quaternion
from .._formulas import coning, rotation
from .._formulas.algebra import Vector
from .._support import checks


def integrate_gyro(
    times: ArrayLike,
    *,
    rates: ArrayLike | None = None,
    increments: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    scalar_first: bool = False,
) -> np.ndarray:
    """Return the attitude at each time stamp of a gyro log, with coning correction.

    Give `rates` or `increments`. The result is of fourth order in the sampling interval, which may vary. Each
    interval also uses a sample on either side of it, so this is for whole logs, not for a live filter.

    Parameters
    ----------
    times : array_like, shape (T,)
        Strictly increasing, in seconds from any origin, or as datetime64 or timedelta64.
    rates : array_like, shape (T, 3) or (T, N, 3)
        The angular velocity at each stamp, in rad/s, body axes. N gyros share the stamps.
    increments : array_like, shape (T, 3) or (T, N, 3)
        The integral of the rates, in radians, body axes. Row k covers ``times[k - 1]`` to ``times[k]``.
        Row 0 lies before the log starts: it is not used, and may be left out to give T - 1 rows.
    initial : array_like of shape (4,) or (N, 4), or Rotation, optional
        The attitude at ``times[0]``, body to world. By default the body's axes are the world's.
    scalar_first : bool
        Take and return quaternions as (w, x, y, z), not (x, y, z, w).

    Returns
    -------
    ndarray, shape (T, 4) or (T, N, 4)
        Unit quaternions, body to world, float64.

    Examples
    --------
    >>> attitudes = integrate_gyro([0.0, 0.4, 1.0], rates=[(0, 0, 0.5)] * 3)
    >>> quaternion.log(attitudes)[:, 2].round(6)
    array([0. , 0.2, 0.5])
    """
    if (rates is None) == (increments is None):
        raise TypeError(f"give either rates or increments; got {'neither' if rates is None else 'both'}")
    scalar_first = checks.flag("scalar_first", scalar_first)
    seconds = _seconds(times)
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

    factors = np.empty((4, len(seconds), logs.shape[1]))
    factors[:, 0], factors[:, 1:] = start.reshape(-1, 4).T, turns
    _accumulate(factors)
    attitudes = quaternion._written(rotation.normalised(Vector(factors)), scalar_first)
    return attitudes if samples.ndim == 3 else attitudes[:, 0]


def _seconds(times: Any) -> np.ndarray:
    if getattr(getattr(times, "dtype", None), "kind", None) in ("m", "M"):
        # Subtracting first keeps the nanoseconds, which float64 cannot hold beside a date.
        stamps = np.asarray(times, f"{times.dtype.kind}8[ns]")
        times = (stamps - stamps.flat[:1]) / np.timedelta64(1, "s")
    seconds = checks.real_array("times", times)
    if seconds.ndim != 1 or not len(seconds):
        raise ValueError(f"times must have shape (T,), with at least one stamp; got {seconds.shape}")
    checks.require_finite("times", seconds)
    checks.require_all("times", np.diff(seconds, prepend=-np.inf) > 0, seconds, "strictly increasing")
    return seconds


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
