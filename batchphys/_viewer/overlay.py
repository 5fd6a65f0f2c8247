"""The debug overlay: which parts it has, and the lines that it draws."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import quaternion
from .._recording.fields import CONTACT_POINTS, CONTACTS, is_ragged
from .._support import checks
from .colours import ASLEEP, noise_at_rest
from .framing import round_down

# The field that each part needs, and the bytes that it adds to a frame for each body.
PARTS = {
    "axes": ("quaternions", 72),
    "velocities": ("linear_velocities", 24),
    "spins": ("angular_velocities", 24),
    "asleep": ("asleep", 0),
    "contacts": (CONTACTS, 0),
}
COLOURS = {
    "x": (225, 30, 30),
    "y": (20, 160, 20),
    "z": (30, 60, 235),
    "velocities": (20, 20, 20),
    "spins": (215, 40, 200),
    "asleep": ASLEEP,
    "contacts": (255, 110, 0),
    "forces": (190, 0, 40),
}
_AXIS_LENGTH, _VECTOR_LENGTH = 1.4, 4.0  # in radii of a body


def field_of(part: str, header: Mapping[str, Any]) -> str | None:
    """Return the field in a header that a part is drawn from, if it has one."""
    field = PARTS[part][0]
    if part == "contacts" and not is_ragged(header, field):
        field = CONTACT_POINTS
    return field if field in header["fields"] else None


def chosen_parts(debug: Any, header: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the parts that `debug` asks for. True is all that can be drawn from the fields in a header."""
    possible = [part for part in PARTS if field_of(part, header)]
    if isinstance(debug, bool | np.bool_):
        return tuple(possible) if debug else ()
    if not isinstance(debug, Iterable):
        raise TypeError(f"debug must be True, False or some of {', '.join(PARTS)}; got {debug!r}")
    parts = [checks.one_of("debug", part, PARTS) for part in ([debug] if isinstance(debug, str) else debug)]
    for part in parts:
        if part not in possible:
            needed = repr(PARTS[part][0])
            if part == "contacts":
                needed = f"{CONTACT_POINTS!r}, or {CONTACTS!r} to draw the forces too"
            raise ValueError(f"debug {part!r} needs the field {needed}; name it in fields= when recording")
    return tuple(dict.fromkeys(parts))


def axis_lines(attitudes: np.ndarray, radii: np.ndarray) -> dict[str, np.ndarray]:
    """Return each body's X, Y and Z, long enough to stick out of it."""
    axes = quaternion.to_matrix(attitudes) * (_AXIS_LENGTH * radii)[:, None, None]
    return {name: axes[:, :, index] for index, name in enumerate("xyz")}


def moving_lengths(vectors: np.ndarray) -> np.ndarray:
    """Return the lengths of the velocities or spins that are finite, and more than rounding noise."""
    lengths = np.hypot.reduce(vectors.astype(float), axis=1)
    return lengths[np.isfinite(lengths) & (lengths > noise_at_rest(vectors.dtype))]


def line_scale(frames: Iterable[np.ndarray], radii: np.ndarray) -> float | None:
    """Return the metres of line per unit of a vector that make fast bodies' lines a few radii long."""
    fast = 0.0
    for vectors in frames:
        moving = moving_lengths(vectors)
        fast = max(fast, float(np.quantile(moving, 0.9)) if len(moving) else 0.0)
    return round_down(_VECTOR_LENGTH * float(np.median(radii)) / fast * 1.5) if fast else None
