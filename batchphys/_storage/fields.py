"""The one table of body fields, which drives add, set, remove and save."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Field:
    """One per-body quantity. It holds truth values, or int64, if its default does."""

    default: tuple[Any, ...]
    shape: tuple[int, ...]
    always: bool = False  # or else it takes memory and time only once a body departs from the default
    settled: bool = False  # changes only through `Bodies.write`, so a kernel may assume its default
    saved: bool = True  # or else it is worked out from the others
    resets: bool = False  # goes back to its default when `set` restarts a body
    wide: bool = False  # float64 in every world

    @property
    def is_mask(self) -> bool:
        """Whether it holds truth values."""
        return isinstance(self.default[0], bool)

    @property
    def is_integer(self) -> bool:
        """Whether it holds integers, which no kernel reads."""
        return type(self.default[0]) is int

    def departs(self, components: np.ndarray) -> bool:
        """Say whether any column of (components, n) differs from the default."""
        return bool(np.not_equal(components.T, self.default).any())

    def dtype(self, world_dtype: np.dtype) -> np.dtype:
        """Return the type that it is stored in."""
        if self.is_integer:
            return np.dtype(np.int64)
        return np.dtype(bool) if self.is_mask else np.dtype(np.float64) if self.wide else world_dtype


def field(default: Any, **options: bool) -> Field:
    """Return a field with the shape and the value of `default`."""
    array = np.asarray(default)
    return Field(tuple(array.ravel().tolist()), array.shape, **options)


_ZERO, _IDENTITY, _FREE = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (False, False, False)

EVERY_ENVIRONMENT = -1
# They say who may collide with whom. They are newer than `add_state`, so state of the same name hides them.
FILTERS = frozenset({"environments", "layers", "collides_with"})

FIELDS: dict[str, Field] = {
    # State
    "positions": field(_ZERO, always=True),
    "quaternions": field(_IDENTITY, always=True),
    "linear_velocities": field(_ZERO, always=True),
    "angular_velocities": field(_ZERO, always=True),
    # Parameters
    "masses": field(1.0, always=True),
    "inertias": field((1.0, 1.0, 1.0), always=True),
    "principal_axes": field(_IDENTITY, settled=True),
    "linear_damping": field(0.0, settled=True),
    "angular_damping": field(0.0, settled=True),
    "gravity_scale": field(1.0, settled=True),
    "linear_locks": field(_FREE, settled=True),
    "angular_locks": field(_FREE, settled=True),
    "kinematic": field(False, settled=True),
    "shape_kinds": field(0.0, settled=True),
    "shape_sizes": field(_ZERO, settled=True),
    "shape_meshes": field(0.0, settled=True),
    "inertia_from_shape": field(False, settled=True),
    "friction": field(1.0, settled=True),
    "restitution": field(1.0, settled=True),
    "rolling_friction": field(1.0, settled=True),
    "environments": field(EVERY_ENVIRONMENT, settled=True),
    "layers": field(1, settled=True),
    "collides_with": field(-1, settled=True),
    # What waits for the next step
    "forces": field(_ZERO),
    "torques": field(_ZERO),
    "has_target": field(False),
    "target_positions": field(_ZERO),
    "target_quaternions": field(_IDENTITY),
    # What steps leave behind
    "target_velocities": field(_ZERO + _ZERO),  # those of a kinematic body that end with its call
    "clamped": field(False, always=True, resets=True),
    "asleep": field(False),
    "sleep_timers": field(0.0),
    "stopped": field(False, resets=True),
    "failures": field(0.0, resets=True),
    "stop_times": field(np.inf, resets=True, wide=True),  # kept only for mass models
    "substep_sizes": field(0.0, resets=True, wide=True),  # zero until the first has been tried
    "substep_counts": field(0.0, resets=True, wide=True),
    "restarted": field(False),
    "touching": field(False, resets=True),
    "has_touched": field(False, resets=True),
    "contact_wrench": field(_ZERO + _ZERO, resets=True),
    "contact_step": field(1.0),  # the length of the step that the remembered impulses belong to
    "contact_accelerations": field(_ZERO + _ZERO, resets=True),  # in the last step, if that had no impact
    "impact_speeds": field(0.0, resets=True),
    "restrained": field(False, resets=True),  # whether a jointed body was pushed in its last step
    "restrained_accelerations": field(_ZERO + _ZERO, resets=True),
    # With sleep, and collisions or joints, so that a body that the user has moved is seen.
    "last_poses": field((0.0,) * 7),
    # Worked out from the parameters
    "gyroscopic_ratios": field(_ZERO, always=True, saved=False),
    "static": field(False, saved=False, settled=True),
    "anchored": field(False, saved=False, settled=True),  # static or kinematic
    "jointed": field(False, saved=False),  # from the table of joints
    "decay_rates": field((0.0, 0.0), saved=False, settled=True),
    "retention": field((1.0, 1.0), saved=False),
}
