"""Why a part of the overlay has nothing to show."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._storage.scenery import scenery_of
from . import contacts, overlay


class Setting(NamedTuple):
    """What a world allows. None is not known."""

    has_ground: bool  # planes, terrain or obstacles
    collides: bool
    sleeps: bool | None = None
    has_stepped: bool | None = None

    @classmethod
    def of_world(cls, world: Any) -> "Setting":
        """Return that of a world as it is now."""
        has_ground = bool(world._simulation.planes or scenery_of(world._simulation))
        return cls(has_ground, bool(world.collisions), bool(world.sleeping), world.steps > 0)


def reasons(
    parts: Collection[str], frames: Iterable[Mapping[str, np.ndarray]], setting: Setting
) -> dict[str, str]:
    """Return a reason for each of the parts that is blank in all the frames."""
    blank = [part for part in parts if part != "axes"]
    for frame in frames if blank else ():
        if not (blank := [part for part in blank if not _shows(part, frame)]):
            break
    return {part: _reason(part, setting) for part in blank}


def _shows(part: str, frame: Mapping[str, np.ndarray]) -> bool:
    if part == "contacts":
        return len(frame[contacts.POINTS]) > 0
    values = frame[overlay.PARTS[part][0]]
    return bool(values.any() if part == "asleep" else len(overlay.moving_lengths(values)))


def _reason(part: str, setting: Setting) -> str:
    if part == "asleep":
        return "sleeping is off" if setting.sleeps is False else "no body sleeps"
    if part != "contacts":
        return "no body moves" if part == "velocities" else "no body spins"
    if not (setting.has_ground or setting.collides):
        return "collisions are off, and there is no plane or scenery"
    if setting.has_stepped is False:
        return "the world has not been stepped"
    return (
        "nothing is pushed" if setting.collides else "nothing is pushed by the ground, and collisions are off"
    )
