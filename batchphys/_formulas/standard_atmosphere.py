"""The formulas and tables of the U.S. Standard Atmosphere, 1976 (NOAA, NASA and USAF; NOAA-S/T 76-1562)."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._trace import operations as op
from .._trace.ops import Real, apply, exp, maximum, minimum, multiply_add, sqrt, when, where
from .spline import spline_pieces, spline_value

AsTable = Callable[[np.ndarray], Any]  # makes numbers into a table of the heights' own type

_GRAVITY = 9.80665  # m/s^2, which defines geopotential height
_RADIUS = 6356766.0  # m, for gravity's fall with height
_GAS_CONSTANT = 8314.32 / 28.9644  # J/(kg K), of the air at sea level
_HEAT_RATIO = 1.4
_SEA_TEMPERATURE, _SEA_PRESSURE = 288.15, 101325.0  # K, Pa
_BOTTOM, _TOP_OF_LAYERS = -5e3, 86e3  # m, geometric
_VACUUM = 1e9  # m; the density has rounded to zero, and an infinite height must not give NaN

# Where each layer starts, in geopotential metres, and how its temperature rises, in K/m.
_LAYERS = (
    (0.0, -6.5e-3),
    (11e3, 0.0),
    (20e3, 1e-3),
    (32e3, 2.8e-3),
    (47e3, 0.0),
    (51e3, -2.8e-3),
    (71e3, -2e-3),
)

# Rows of Table I: km, Pa and kg/m^3. There are enough to meet the other rows to 0.1%, and no more, since each
# is a knot that error control can feel. They crowd at 110 km, where the temperature bends sharply.
_UPPER_ROWS = (
    (90, 1.8359e-1, 3.416e-6),
    (93, 1.0801e-1, 2.000e-6),
    (95, 7.5966e-2, 1.393e-6),
    (98, 4.5057e-2, 8.071e-7),
    (100, 3.2011e-2, 5.604e-7),
    (102, 2.3144e-2, 3.935e-7),
    (105, 1.4477e-2, 2.325e-7),
    (108, 9.3188e-3, 1.381e-7),
    (109, 8.1142e-3, 1.161e-7),
    (110, 7.1042e-3, 9.708e-8),
    (111, 6.2614e-3, 8.111e-8),
    (112, 5.5547e-3, 6.838e-8),
    (115, 4.0096e-3, 4.289e-8),
    (120, 2.5382e-3, 2.222e-8),
    (125, 1.7354e-3, 1.291e-8),
    (130, 1.2505e-3, 8.152e-9),
    (140, 7.2028e-4, 3.831e-9),
    (150, 4.5422e-4, 2.076e-9),
    (170, 2.1210e-4, 7.815e-10),
    (200, 8.4736e-5, 2.541e-10),
    (220, 5.0149e-5, 1.367e-10),
    (250, 2.4767e-5, 6.073e-11),
    (300, 8.7704e-6, 1.916e-11),
    (350, 3.4498e-6, 7.014e-12),
    (400, 1.4518e-6, 2.803e-12),
    (500, 3.0236e-7, 5.215e-13),
    (550, 1.5137e-7, 2.384e-13),
    (600, 8.2130e-8, 1.137e-13),
    (650, 4.8865e-8, 5.712e-14),
    (700, 3.1908e-8, 3.070e-14),
    (750, 2.2599e-8, 1.788e-14),
    (800, 1.7036e-8, 1.136e-14),
    (850, 1.3415e-8, 7.824e-15),
    (900, 1.0873e-8, 5.759e-15),
    (950, 8.9816e-9, 4.453e-15),
    (1000, 7.5138e-9, 3.561e-15),
)

_log = functools.partial(apply, op.ELEMENTARY[np.log])


class _Gas(NamedTuple):
    log_density: Real
    temperature: Real
    pressure_per_density: Real


class _Layer(NamedTuple):
    """The density is a power of the temperature, or where that is constant, an exponential of the height."""

    start: Real
    temperature: Real
    log_density: Real
    warming: Real  # as a share of its temperature, per metre
    exponent: Real
    decay: Real

    def at(self, geopotential: Real) -> _Gas:
        rise = geopotential - self.start
        ratio = multiply_add(self.warming, rise, 1.0)
        log_density = multiply_add(self.exponent, _log(ratio), self.log_density - self.decay * rise)
        return _Gas(log_density, self.temperature * ratio, _GAS_CONSTANT * self.temperature * ratio)


def us1976(height: Real, as_table: AsTable) -> tuple[Real, Real, Real, Real]:
    """Return the density, the temperature, the pressure and the speed of sound at a geometric height."""
    gas = _Gas(math.nan, math.nan, math.nan)
    gas = when(height < _TOP_OF_LAYERS, lambda: _in_layers(maximum(height, _BOTTOM), as_table), gas)
    gas = when(height >= _TOP_OF_LAYERS, lambda: _above_layers(minimum(height, _VACUUM), as_table), gas)
    density = exp(gas.log_density)
    return (
        density,
        gas.temperature,
        density * gas.pressure_per_density,
        sqrt(_HEAT_RATIO * gas.pressure_per_density),
    )


def _geopotential(height: Real) -> Real:
    return height * _RADIUS / (height + _RADIUS)


def _in_layers(height: Real, as_table: AsTable) -> _Gas:
    layers, geopotential = _layers(), _geopotential(height)

    def looked_up() -> _Layer:
        return _Layer(*_row_at(geopotential, np.array(layers[1:]).T, as_table))

    # Most flights stay in the lowest layer, and then look nothing up.
    return when(geopotential >= layers[1].start, looked_up, layers[0]).at(geopotential)


def _above_layers(height: Real, as_table: AsTable) -> _Gas:
    knot, *pieces = _row_at(height, _upper_splines(), as_table)
    log_density, pressure_per_density = (spline_value(x, height - knot) for x in (pieces[:4], pieces[4:]))
    return _Gas(log_density, _upper_temperature(height), pressure_per_density)


def _upper_temperature(height: Real) -> Real:
    """It is constant to 91 km, an ellipse to 110 km and a line to 120 km, and then nears 1,000 K."""
    along = (minimum(maximum(height, 91e3), 110e3) - 91e3) / 19942.9
    ellipse = 263.1905 - 76.3232 * sqrt(1.0 - along * along)
    line = 240.0 + 12e-3 * (height - 110e3)
    rise = (height - 120e3) * (_RADIUS + 120e3) / (_RADIUS + height)
    return where(height < 110e3, ellipse, where(height < 120e3, line, 1000.0 - 640.0 * exp(-1.875e-5 * rise)))


def _row_at(height: Real, columns: np.ndarray, as_table: AsTable) -> list[Real]:
    """Return the last row that starts at or below a height. The first column holds the starts."""
    index = apply(op.SEARCH, height, as_table(columns[0, 1:]))
    return [apply(op.TAKE, index, as_table(column)) for column in columns]


@functools.cache
def _layers() -> tuple[_Layer, ...]:
    """Return the layers, each starting from the air at the top of the one below."""
    layers: list[_Layer] = []
    log_density, temperature = math.log(_SEA_PRESSURE / (_GAS_CONSTANT * _SEA_TEMPERATURE)), _SEA_TEMPERATURE
    for start, gradient in _LAYERS:
        if layers:
            log_density, temperature, _ = map(float, layers[-1].at(start))
        exponent = -1 - _GRAVITY / (_GAS_CONSTANT * gradient) if gradient else 0.0
        decay = 0.0 if gradient else _GRAVITY / (_GAS_CONSTANT * temperature)
        layers.append(_Layer(start, temperature, log_density, gradient / temperature, exponent, decay))
    return tuple(layers)


@functools.cache
def _upper_splines() -> np.ndarray:
    """Return the knots, the pieces of the log of the density, and those of pressure over density."""
    kilometres, pressures, densities = np.array(_UPPER_ROWS).T
    joint = _layers()[-1].at(
        _geopotential(_TOP_OF_LAYERS)
    )  # not the table's rounded row, so there is no jump
    knots = np.append(_TOP_OF_LAYERS, 1e3 * kilometres)
    logs = spline_pieces(knots, np.append(joint.log_density, np.log(densities)))
    ratios = spline_pieces(knots, np.append(joint.pressure_per_density, pressures / densities))
    ratios[1, -1] = 0  # past the table, the gas keeps its temperature and its make-up
    return np.vstack([knots, logs, ratios])
