"""When a value crosses zero inside a step. Kernels and Python both find events with these."""

import math
from collections.abc import Sequence

import numpy as np

from .._trace.ops import Mask, Real, where
from . import rotation
from .algebra import Vector
from .interpolation import first_root, hops
from .transform import Motion


def snapped(start: Real, end: Real, dtype: np.dtype) -> Real:
    """Put a body that is restarted where it stopped exactly on zero, whichever side rounding left it."""
    return where(abs(start) <= abs(end) * float(np.sqrt(np.finfo(dtype).eps)), 0.0, start)


def changes_sign(start: Real, end: Real, direction: int) -> Mask:
    """Say whether a value reaches, leaves or passes zero in the direction asked for."""
    rising = direction >= 0 and (start <= 0) & (end >= 0) & (start < end)
    falling = direction <= 0 and (start >= 0) & (end <= 0) & (start > end)
    return rising | falling


def crossing(samples: Sequence[Real], direction: int) -> Real:
    """Return the fraction of the step at which a value sampled at the nodes crosses, or else infinity."""
    falls = samples[0] > samples[-1]
    values = [where(falls, sample, -sample) for sample in samples]
    # With no direction, leaving zero is not a crossing. Coming back through it in the same step is.
    return where((values[0] != 0) | hops(values) | bool(direction), first_root(values), math.inf)


def known_slopes(motion: Motion, rates: Vector) -> tuple[Real, ...]:
    """Return the derivatives of a state's first components: its pose, then the `rates` of a method."""
    return (*motion.velocity, *rotation.rate_of_change(motion.quaternion, motion.spin), *rates)
