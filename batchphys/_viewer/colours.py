"""Colours for bodies, from the `color` argument."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas.solids import POINT
from .._recording.fields import IMPACT_SPEEDS, Quantity, is_ragged, quantity_of
from .._support import checks

# Five samples of viridis, by Nathaniel Smith, Stefan van der Walt and Eric Firing (CC0).
RAMP = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
NO_VALUE, ASLEEP = (230, 60, 200), (130, 130, 130)
# viser takes the colours of each copy or vertex as linear light, and ours are sRGB.
LINEAR = np.round(255 * np.linspace(0, 1, 256) ** 2.2).astype(np.uint8)
_BY_KIND = np.array(
    [
        (70, 130, 190),
        (225, 95, 70),
        (70, 130, 190),
        (80, 165, 110),
        (235, 170, 50),
        (145, 105, 185),
        (60, 170, 175),
    ],
    np.uint8,
)
_ALIASES = {"speed": "linear_velocities", "spin": "angular_velocities", "height": "positions"}
_KIND_NAMES = "bodies with no shape", "spheres", "boxes", "capsules", "cylinders", "cones", "meshes"
# Contact leaves noise in these even where they should be 0. Other values may be tiny and still mean much.
_MOTION = {*_ALIASES.values(), IMPACT_SPEEDS}
_ROUNDINGS = 16  # values that differ by fewer units in the last place count as equal
_NOISE_AT_REST = 1e-5, 1e-8  # in float32 and in float64; resting boxes show up to 1e-7 and 3e-10
_DIGITS = 3  # of a scale's labels, unless its ends are close


def noise_at_rest(dtype: Any) -> float:
    """Return the speed, spin or height, in SI units, that rounding can give to a body at rest."""
    return _NOISE_AT_REST[np.dtype(dtype).itemsize > 4]


class Colouring:
    """Turns `color` into red, green and blue, frame by frame."""

    def __init__(self, color: Any, color_range: Any) -> None:
        self.name = color if isinstance(color, str) else None
        self.field = _ALIASES.get(color, color) if self.name is not None else None
        self.limits: tuple[float, float] | None = None
        self._fixed = color_range is not None
        if self._fixed:
            limits = checks.stacked("color_range", color_range, ())
            if limits.shape != (2,) or not limits[0] < limits[1]:
                raise ValueError(f"color_range must be (low, high), with low < high; got {color_range!r}")
            self.limits = (float(limits[0]), float(limits[1]))
        self.has_scale = False
        self._quantity: Quantity | None = None
        self._dtype: np.dtype = np.dtype(float)  # of the field
        self._kinds = np.empty(0, int)  # of the bodies that were last given their default colours

    def require_among(self, header: Mapping[str, Any]) -> None:
        """Raise unless a `color` that is a name can be had from the fields in a header."""
        known = [name for name in header["fields"] if not is_ragged(header, name)]
        self._quantity = quantity_of(header, self.field or "")
        if self.field is not None and self.field not in known:
            aliases = [alias for alias, name in _ALIASES.items() if name in known]
            raise ValueError(
                f"color must be values, RGB, or one of {', '.join(aliases + known)}; got {self.name!r}"
            )

    def measure(self, field: np.ndarray) -> np.ndarray:
        """Return one number per body from the named field: a vector gives its length."""
        if field.dtype.kind == "f":
            self._dtype = field.dtype
        if self.name == "height":
            return field[:, 2].astype(float)
        with np.errstate(over="ignore"):
            squares = np.square(field, dtype=float).sum(axis=tuple(range(1, field.ndim)))
        return np.sqrt(squares) if field.ndim > 1 else field.astype(float)

    def widen(self, values: np.ndarray) -> None:
        """Make the scale cover `values`, unless it was given or they are colours already."""
        if values.ndim > 1:
            return
        self.has_scale = True
        finite = values[np.isfinite(values)]
        if len(finite) and not self._fixed:
            low, high = self.limits or (np.inf, -np.inf)
            self.limits = (min(low, float(finite.min())), max(high, float(finite.max())))

    def paint(self, values: np.ndarray | None, kinds: np.ndarray) -> np.ndarray:
        """Return bytes (n, 3) for values (n,), for RGB (n, 3), or with neither for the kinds of shape."""
        if values is None:
            self._kinds = kinds
            return _BY_KIND[kinds]
        if values.ndim > 1:
            colours = values * 255
        else:
            low, high = self.limits or (0, 1)
            flat = self._is_flat(low, high)
            shares = np.where(np.isfinite(values), 0.5, np.nan) if flat else (values - low) / (high - low)
            colours = np.stack(
                [np.interp(shares, np.linspace(0, 1, len(RAMP)), part) for part in RAMP.T], axis=1
            )
        return np.where(np.isnan(colours), NO_VALUE, colours).round().astype(np.uint8)

    def key(self) -> dict[str, tuple[int, ...]]:
        """Return the default colours that are in use, by the name of the shape."""
        names: dict[tuple[int, ...], list[str]] = {}
        for kind in sorted(np.unique(self._kinds), key=lambda kind: kind == POINT):
            names.setdefault(tuple(_BY_KIND[kind].tolist()), []).append(_KIND_NAMES[kind])
        return {" and ".join(shapes): colour for colour, shapes in names.items()}

    def end_labels(self) -> list[str]:
        """Return the two ends of the scale, in digits that tell them apart, or the value that all have."""
        if not (self.has_scale and self.limits):
            return []
        low, high = self.limits
        noise = 0 if self._fixed else self._noise(low, high)
        ends = [0.0 if abs(end) <= noise else end for end in self.limits]
        if self._is_flat(low, high):
            return [f"{min(ends, key=abs):.{_DIGITS}g}"]
        shared = math.floor(math.log10(max(abs(low), abs(high)) / min(high - low, np.finfo(float).max)))
        if ends[0] == ends[1]:
            ends = [low, high]
        return [f"{end:.{_DIGITS + max(shared, 0)}g}" for end in ends]

    def _is_flat(self, low: float, high: float) -> bool:
        return not self._fixed and high - low <= self._noise(low, high)

    def _noise(self, low: float, high: float) -> float:
        rounding = _ROUNDINGS * float(np.finfo(self._dtype).eps) * max(abs(low), abs(high))
        return max(rounding, noise_at_rest(self._dtype)) if self.field in _MOTION else rounding

    @property
    def title(self) -> str:
        """What the scale shows, with its units."""
        known = self._quantity
        return f"{self.name} ({known.units})" if known and known.units else self.name or "value"


def warn_if_ambiguous(color: Any, color_range: Any, count: int, shown: int) -> None:
    """Warn the caller's caller if three numbers could be meant as a colour or as values of three bodies."""
    if color is None or isinstance(color, str) or callable(color) or 3 not in (count, shown):
        return
    values = checks.real_array("color", color)
    if values.shape != (3,):
        return
    as_colour = f"repeat it for each body, in shape ({count}, 3)"
    if count != 3:
        warnings.warn(
            f"color is taken as one RGB colour, not as values of the 3 bodies that are drawn. Give values "
            f"for all {count:,} bodies, whatever where= chooses. If a colour is meant, {as_colour}.",
            stacklevel=3,
        )
        return
    # Colours are written out by hand, and values are mostly computed.
    top = 255 if isinstance(color, tuple) and np.asarray(color).dtype.kind in "iu" else 1
    if color_range is None and isinstance(color, tuple | list) and ((values >= 0) & (values <= top)).all():
        warnings.warn(
            f"color is taken as values of the 3 bodies, not as one RGB colour. If a colour is meant, "
            f"{as_colour}. If values are, pass a NumPy array or give color_range.",
            stacklevel=3,
        )


def given_values(color: Any, count: int, frames: int | None = None) -> np.ndarray:
    """Return `color` with frames first: values (1 or T, N), or RGB (1, N, 3) from 0 to 1."""
    values = checks.real_array("color", color)
    if values.shape in ((count,), (frames, count)):
        return values.reshape(-1 if values.size else 1, count)
    if values.shape not in ((3,), (count, 3)):
        timed = "" if frames is None else f" or ({frames}, {count})"
        raise ValueError(
            f"color must be values of shape ({count},){timed}, or RGB of shape (3,) or ({count}, 3); "
            f"got {values.shape}"
        )
    top = 255 if np.asarray(color).dtype.kind in "iu" and values.max(initial=0) > 1 else 1
    checks.require_all("color", (values >= 0) & (values <= top), values, f"RGB in [0, {top}]", 1)
    return np.broadcast_to(values / top, (1, count, 3))
