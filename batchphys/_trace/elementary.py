"""The vector forms of the elementary functions, good to a few units in the last place.

Each takes and gives `Lanes`. It reduces its argument to a small range, and sums a Taylor series there.
"""

import decimal
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Lanes: TypeAlias = Any

_WIDE = np.dtype(np.float64)
_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459") / 2
_LN2 = Fraction(decimal.Decimal(2).ln(decimal.Context(prec=60)))
_LARGEST_REDUCED_ANGLE = 1e6  # below 2^20 quarter turns, whose products with 33 bits are exact
_HUGE = 2.0**28  # above this, x^2 + 1 is x^2
_SATURATED = 20.0  # above this, exp(-2 x) is lost beside 1
# atan is summed about 0, 1/2 or 1. Changing over at these keeps its argument below 0.24.
_ATAN_CENTRES = ((0.236, 0.5), (0.72, 1.0))


def _pieces(value: Fraction, bits: int, count: int) -> list[float]:
    """Return floats that add up to `value`. All but the last are short, so that whole multiples are exact."""
    pieces = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - bits)
        pieces.append(round(value / unit) * unit)
        value -= pieces[-1]
    return [*map(float, pieces), float(value)]


def _by_precision(x: Lanes, wide: Any, narrow: Any) -> Any:
    return wide if x.dtype == _WIDE else narrow


def _ln2(x: Lanes) -> list[float]:
    return _pieces(_LN2, _by_precision(x, 41, 15), 2)  # leaves room for the bits of any exponent


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Sum even and odd powers apart, which halves the chain of operations that wait on each other."""
    squared, halves = x * x, []
    for *rest, last in (coefficients[::2], coefficients[1::2]):
        total = x.like(last)
        for coefficient in reversed(rest):
            total = total.fused(squared, coefficient)
        halves.append(total)
    return halves[1].fused(x, halves[0])


def _clamped(x: Lanes, low: float, high: float) -> Lanes:
    x = (x > high).where(high, x)  # in this form a NaN gets through
    return (x < low).where(low, x)


def _small_expm1(r: Lanes) -> Lanes:
    """For |r| up to ln(2) / 2."""
    terms = [1 / math.factorial(n) for n in range(2, _by_precision(r, 14, 8))]
    return (r * r).fused(_polynomial(r, terms), r)


def _in_doublings(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return a whole k and a small r, with x = k ln(2) + r."""
    k, (high, low) = (x * math.log2(math.e)).call("rint"), _ln2(x)
    return k, k.fused(-low, k.fused(-high, x))


def _exponent_range(x: Lanes) -> tuple[int, int]:
    """Return powers of two that round to zero and to infinity."""
    limits = np.finfo(x.dtype)
    return limits.minexp - limits.nmant - 2, limits.maxexp + 1


def _doubled(value: Lanes, k: Lanes) -> Lanes:
    half = (k * 0.5).call("floor")  # two factors reach past the normal numbers at both ends
    return value * half.power_of_two() * (k - half).power_of_two()


def exp(x: Lanes, tail: Lanes = None) -> Lanes:
    """Return e to the power of `x + tail`."""
    k, r = _in_doublings(_clamped(x, *(end * math.log(2) for end in _exponent_range(x))))
    return _doubled(_small_expm1(r if tail is None else r + tail) + 1.0, k)


def exp2(x: Lanes) -> Lanes:
    """Return 2 to the power of `x`."""
    x = _clamped(x, *_exponent_range(x))
    k = x.call("rint")
    return _doubled(_small_expm1((x - k) * math.log(2)) + 1.0, k)


def expm1(x: Lanes) -> Lanes:
    """Return exp(x) - 1."""
    k, r = _in_doublings(_clamped(x, -2 * _SATURATED, (np.finfo(x.dtype).maxexp + 0.25) * math.log(2)))
    small, half = _small_expm1(r), (k - 1.0).power_of_two()
    return k.equals(0).where(small, half.fused(small, half - 0.5) * 2.0)


def _significand(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return f and a whole e, with x = (1 + f) 2^e and 1 + f within a factor of sqrt(2) of 1."""
    limits = np.finfo(x.dtype)
    subnormal = x < float(limits.tiny)
    significand, exponent = subnormal.where(x * 2.0**limits.nmant, x).split_exponent()
    return significand - 1.0, subnormal.where(exponent - limits.nmant, exponent)


def _atanh_terms(first: int, stop: int) -> list[float]:
    return [2 / (2 * n + 1) for n in range(first, stop)]


def _small_log1p(f: Lanes) -> Lanes:
    """It is 2 atanh(s), with s = f / (2 + f). Writing 2 s as f - s f keeps the leading term exact."""
    s = f / (f + 2.0)
    squared = s * s
    return s.fused(squared.fused(_polynomial(squared, _atanh_terms(1, _by_precision(f, 11, 5))), -f), f)


def _or_log_limit(x: Lanes, logarithm: Lanes) -> Lanes:
    limit = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(logarithm, limit)


def log(x: Lanes) -> Lanes:
    """Return the natural logarithm."""
    (f, e), (high, low) = _significand(x), _ln2(x)
    return _or_log_limit(x, e.fused(high, e.fused(low, _small_log1p(f))))


def log2(x: Lanes) -> Lanes:
    """Return the logarithm to base 2."""
    f, e = _significand(x)
    return _or_log_limit(x, _small_log1p(f).fused(math.log2(math.e), e))


def log10(x: Lanes) -> Lanes:
    """Return the logarithm to base 10."""
    return log(x) * math.log10(math.e)


def log1p(x: Lanes) -> Lanes:
    """Return log(1 + x)."""
    rounded = x + 1.0
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + lost.is_nan().where(0.0, lost)


def _long_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the logarithm of a float64 as a sum of two. A power multiplies its error by up to 700."""

    def product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
        rounded = a * b
        return rounded, a.call("fma", b, -rounded)

    def total(larger: Lanes, smaller: Lanes) -> tuple[Lanes, Lanes]:
        rounded = larger + smaller
        return rounded, (larger - rounded) + smaller

    (f, e), (ln2, ln2_error) = _significand(x), _ln2(x)
    divisor, divisor_error = total(f.like(2.0), f)
    s = f / divisor
    s_error = ((-s).call("fma", divisor, f) - s * divisor_error) / divisor
    square, square_error = product(s, s)
    cube, cube_error = product(square, s)
    cube_error = cube_error + square_error * s + square * s_error * 3.0
    cubic, cubic_error = product(cube, cube.like(2 / 3))
    cubic_error = cubic_error + cube_error * (2 / 3) + cube * float(Fraction(2, 3) - Fraction(2 / 3))
    linear, first_error = total(e * ln2, s * 2.0)
    high, second_error = total(linear, cubic)
    rest = cube * square * _polynomial(square, _atanh_terms(2, 13))
    return total(high, (first_error + second_error + s_error * 2.0 + cubic_error + e * ln2_error) + rest)


def _positive_power(x: Lanes, y: Lanes) -> Lanes:
    if x.dtype != _WIDE:
        return exp(y.to(_WIDE) * log(x.to(_WIDE))).to(x.dtype)
    high, low = _long_log(x)
    high = _or_log_limit(x, high)
    exponent = y * high
    tail = y.fused(low, y.call("fma", high, -exponent))
    return exp(exponent, (abs(exponent) < np.finfo(_WIDE).maxexp).where(tail, 0.0))


def power(x: Lanes, y: Lanes) -> Lanes:
    """Return `x` to the power of `y`. Squares and square roots are quick."""

    def general() -> list[Lanes]:
        size = (abs(x).equals(1) & ~y.is_nan()).where(1.0, _positive_power(abs(x), y))
        whole = y.call("floor").equals(y)
        odd = whole & ~(y * 0.5).call("floor").equals(y * 0.5)
        signed = ((x < 0) & (x > -math.inf) & ~whole).where(
            math.nan, odd.where(size.call("copysign", x), size)
        )
        return [(y.equals(0) | x.equals(1)).where(1.0, signed)]

    root = y.equals(0.5)
    quick = root.branch(lambda: [x.call("sqrt")], [x * x], rare=False)
    return (~(root | y.equals(2))).branch(general, quick, rare=False)[0]


def cbrt(x: Lanes) -> Lanes:
    """Return the cube root."""
    guess = exp(log(abs(x)) * (1 / 3))
    improved = guess - (guess - abs(x) / (guess * guess)) * (1 / 3)
    return improved.is_nan().where(guess, improved).call("copysign", x)


def _sine_and_cosine(x: Lanes) -> list[Lanes]:
    wide = x.to(_WIDE)
    quarters = (wide * (2 / math.pi)).call("rint")
    for piece in _pieces(_HALF_PI, 33, _by_precision(x, 4, 2)):
        wide = quarters.fused(-piece, wide)
    r, quarters = wide.to(x.dtype), quarters.to(x.dtype)
    squared, terms = r * r, range(1, _by_precision(x, 9, 6))
    sine, cosine = (
        _polynomial(squared, [(-1) ** n / math.factorial(2 * n + i) for n in terms]) for i in (1, 0)
    )
    sine, cosine = (r * squared).fused(sine, r), squared.fused(cosine, 1.0)
    quadrant = (quarters * 0.25).call("floor").fused(-4.0, quarters)
    odd, behind = abs(quadrant - 2.0).equals(1), quadrant >= 2
    sine, cosine = odd.where(cosine, sine), odd.where(-sine, cosine)
    return [behind.where(-sine, sine), behind.where(-cosine, cosine)]


def _or_library(x: Lanes, names: Sequence[str], values: list[Lanes]) -> list[Lanes]:
    """Leave huge angles to the C library, which reduces them exactly, one at a time."""
    return (abs(x) > _LARGEST_REDUCED_ANGLE).branch(
        lambda: [x.call(name) for name in names], values, rare=True
    )


def sin(x: Lanes) -> Lanes:
    """Return the sine."""
    return _or_library(x, ["sin"], _sine_and_cosine(x)[:1])[0]


def cos(x: Lanes) -> Lanes:
    """Return the cosine."""
    return _or_library(x, ["cos"], _sine_and_cosine(x)[1:])[0]


def tan(x: Lanes) -> Lanes:
    """Return the tangent."""
    sine, cosine = _or_library(x, ["sin", "cos"], _sine_and_cosine(x))
    return sine / cosine


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    """Return the angle of the point (x, y)."""
    steep = abs(y) > abs(x)
    near, far = steep.where(abs(x), abs(y)), steep.where(abs(y), abs(x))
    slope = near.equals(far).where(far.equals(0).where(far, 1.0), near / far)
    centre = angle = x.like(0.0)
    for start, value in _ATAN_CENTRES:
        centre, angle = (slope > start).where(value, centre), (slope > start).where(math.atan(value), angle)
    t = (slope - centre) / slope.fused(centre, 1.0)
    terms = [(-1) ** n / (2 * n + 1) for n in range(1, _by_precision(x, 13, 6))]
    angle = angle + (t * t * t).fused(_polynomial(t * t, terms), t)
    angle = steep.where(math.pi / 2 - angle, angle)
    return (x.like(1.0).call("copysign", x) < 0).where(math.pi - angle, angle).call("copysign", y)


def arctan(x: Lanes) -> Lanes:
    """Return the inverse tangent."""
    return arctan2(x, x.like(1.0))


def _other_side(x: Lanes) -> Lanes:
    return ((1.0 - x) * (1.0 + x)).call("sqrt")


def arcsin(x: Lanes) -> Lanes:
    """Return the inverse sine."""
    return arctan2(x, _other_side(x))


def arccos(x: Lanes) -> Lanes:
    """Return the inverse cosine."""
    return arctan2(_other_side(x), x)


def sinh(x: Lanes) -> Lanes:
    """Return the hyperbolic sine."""
    large = abs(x) > _SATURATED  # exp(x) overflows before the result does
    e = expm1(large.where(abs(x) * 0.5, abs(x)))
    return large.where((e + 1.0) * 0.5 * (e + 1.0), (e + e / (e + 1.0)) * 0.5).call("copysign", x)


def cosh(x: Lanes) -> Lanes:
    """Return the hyperbolic cosine."""
    large = abs(x) > _SATURATED
    e = exp(large.where(abs(x) * 0.5, abs(x)))
    return large.where(e * 0.5 * e, (e + 1.0 / e) * 0.5)


def tanh(x: Lanes) -> Lanes:
    """Return the hyperbolic tangent."""
    e = expm1(_clamped(abs(x), 0.0, _SATURATED) * 2.0)
    return (e / (e + 2.0)).call("copysign", x)


def _log1p_or_log_of_twice(x: Lanes, argument: Lanes) -> Lanes:
    return log1p((x > _HUGE).where(x, argument)) + (x > _HUGE).where(x.like(math.log(2)), 0.0)


def arcsinh(x: Lanes) -> Lanes:
    """Return the inverse hyperbolic sine."""
    size = abs(x)
    argument = size + size * size / (size.fused(size, 1.0).call("sqrt") + 1.0)
    return _log1p_or_log_of_twice((size > _HUGE).where(size - 1.0, size), argument).call("copysign", x)


def arccosh(x: Lanes) -> Lanes:
    """Return the inverse hyperbolic cosine."""
    above = (x < 1).where(math.nan, x - 1.0)
    return _log1p_or_log_of_twice(above, above + (above * (above + 2.0)).call("sqrt"))


def arctanh(x: Lanes) -> Lanes:
    """Return the inverse hyperbolic tangent."""
    return (log1p(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5).call("copysign", x)


def hypot(x: Lanes, y: Lanes) -> Lanes:
    """Return the length of (x, y), also where the squares would overflow or vanish."""
    top = np.finfo(x.dtype).maxexp
    size, limit, shift = abs(x) + abs(y), 2.0 ** (top * 0.375), 2.0 ** (top * 0.75)

    def by_size(large: float, small: float) -> Lanes:
        return (size > limit).where(large, (size < 1 / limit).where(small, x.like(1.0)))

    a, b = (side * by_size(1 / shift, shift) for side in (x, y))
    length = a.fused(a, b * b).call("sqrt") * by_size(shift, 1 / shift)
    return (abs(x).equals(math.inf) | abs(y).equals(math.inf)).where(math.inf, length)


def remainder(x: Lanes, y: Lanes) -> Lanes:
    """Return `x % y`, which has the sign of `y`."""
    quotient = (x / y).call("trunc")
    countable = (abs(quotient) < 2.0 ** (np.finfo(x.dtype).nmant - 1)) & (abs(y) < math.inf)
    (rest,) = (~countable).branch(lambda: [x % y], [(-quotient).call("fma", y, x)], rare=True)
    return (((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))).where(rest + y, rest)
