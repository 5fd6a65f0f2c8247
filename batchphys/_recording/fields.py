"""What can be recorded."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._formulas.transform import MOTION_FIELDS


class Quantity(NamedTuple):
    """A per-body attribute of `World`."""

    shape: tuple[int, ...]
    units: str | None  # None for a mask
    in_body_axes: bool = False


QUANTITIES = {
    "positions": Quantity((3,), "m"),
    "quaternions": Quantity((4,), "1"),
    "linear_velocities": Quantity((3,), "m/s"),
    "angular_velocities": Quantity((3,), "rad/s"),
    "body_rates": Quantity((3,), "rad/s", in_body_axes=True),
    "specific_forces": Quantity((3,), "m/s^2", in_body_axes=True),
    "kinetic_energies": Quantity((), "J"),
    "linear_momenta": Quantity((3,), "kg m/s"),
    "angular_momenta": Quantity((3,), "kg m^2/s"),
    "masses": Quantity((), "kg"),
    "contact_forces": Quantity((3,), "N"),
    "contact_torques": Quantity((3,), "N m"),
    "touching": Quantity((), None),
    "asleep": Quantity((), None),
    "stopped": Quantity((), None),
    "clamped": Quantity((), None),
}
CONTACT_POINTS = "contact_points"  # the one field with any number of entries for a body


def chosen_fields(fields: str | Iterable[str], options: Iterable[str]) -> tuple[str, ...]:
    """Return the names in `fields`, each once, if all are among `options`."""
    if not isinstance(fields, Iterable):
        raise TypeError(f"fields must be a name or a list of names; got {fields!r}")
    names, known = [fields] if isinstance(fields, str) else list(fields), list(options)
    if not names:
        raise ValueError("fields must name at least one field")
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise ValueError(f"fields must be among {', '.join(known)}; got {name!r}")
    return tuple(dict.fromkeys(names))


def default_fields(world: Any) -> tuple[str, ...]:
    """Return the state, the user's included, and who sleeps."""
    return (*MOTION_FIELDS, *world._simulation.user_state, *(["asleep"] if world.sleeping else []))


def fields_of_world(world: Any, fields: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the fields to record."""
    own = list(world._simulation.user_state)
    names = chosen_fields(
        default_fields(world) if fields is None else fields, (*QUANTITIES, CONTACT_POINTS, *own)
    )
    for name in set(names) & set(own) & {*QUANTITIES, CONTACT_POINTS}:
        raise ValueError(f"fields must not hold {name!r}, which is both a built-in field and your own state")
    return names


def read_field(world: Any, name: str) -> np.ndarray:
    """Return a field of all bodies, which may be a view."""
    return getattr(world, name) if name in QUANTITIES else world.state[name]


def item_of(world: Any, name: str) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and the type of one body's value."""
    if name not in QUANTITIES:
        return world.state[name].shape[1:], world.dtype
    return QUANTITIES[name].shape, world.dtype if QUANTITIES[name].units else np.dtype(bool)


def missing_value(dtype: np.dtype) -> Any:
    """Return what stands for a body that is not there."""
    return False if dtype.kind == "b" else np.nan
