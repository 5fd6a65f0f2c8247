"""Which bodies of a world with collisions can be stepped apart, and which can be put together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._formulas import solids
from .._storage.fields import EVERY_ENVIRONMENT
from .dealing import SHARED
from .snapshot import Snapshot


class Roles(NamedTuple):
    """What decides whom each body may meet. All have shape (N,)."""

    environments: np.ndarray
    layers: np.ndarray
    collides_with: np.ndarray
    anchored: np.ndarray  # static or kinematic, so no contact moves it
    solid: np.ndarray  # it has a shape, and its masks let it meet something

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Roles":
        """Read them from a snapshot."""
        read = snapshot.body_field
        layers, collides_with = read("layers"), read("collides_with")
        anchored = (read("masses") == 0) | read("kinematic")
        solid = (read("shape_kinds") != solids.POINT) & (layers != 0) & (collides_with != 0)
        return cls(read("environments"), layers, collides_with, anchored, solid)

    @property
    def everywhere(self) -> np.ndarray:
        """Who is in every environment."""
        return self.environments == EVERY_ENVIRONMENT

    @property
    def shared(self) -> np.ndarray:
        """Who moves the same in every part, and so can be copied."""
        return self.everywhere & self.anchored


def units_of(roles: Roles) -> np.ndarray:
    """Return a number for each body, which is the same for those that may meet and are not shared."""
    _require_divisible(roles)
    # What is left of environment -1 meets nothing, so each such body stands alone.
    units = np.where(roles.everywhere, -1 - np.arange(len(roles.solid)), roles.environments)
    numbers = np.unique(units[~roles.shared])
    if len(numbers) == 1 and numbers[0] >= 0:
        raise ValueError(
            "cannot split: a world with collisions is cut between environments, and this has only one, "
            f"number {numbers[0]}"
        )
    return units


def cut_at(roles: Roles, starts: Sequence[int]) -> np.ndarray:
    """Return each body's part, for the rows that the parts start at."""
    _require_divisible(roles)
    owners = np.searchsorted(starts, np.arange(len(roles.solid)), side="right") - 1
    if rows := _in_two_parts(roles.environments, owners):
        raise ValueError(
            f"cannot split here: rows {rows[0]} and {rows[1]} are both in environment "
            f"{roles.environments[rows[0]]}, and parts are stepped apart, so they would not collide. Cut "
            "between environments, or give `parts` as a number, which does so wherever their rows are"
        )
    return np.where(roles.shared, SHARED, owners)


def require_own_environments(parts: Sequence[Snapshot]) -> None:
    """Raise if two parts use the same number."""
    numbers = [np.unique(part.body_field("environments")) for part in parts]
    environments, owners = np.concatenate(numbers), np.repeat(np.arange(len(parts)), list(map(len, numbers)))
    if clash := _in_two_parts(environments, owners):
        raise ValueError(
            f"parts {owners[clash[0]]} and {owners[clash[1]]} both have environment "
            f"{environments[clash[0]]}, so their bodies would start to collide. Give them different numbers "
            "first, with set(environments=...)"
        )


def require_no_new_pairs(roles: Roles, places: Sequence[np.ndarray]) -> None:
    """Raise if a body in every environment could meet those of a part that did not have it.

    `roles` are those of the merged world, and `places` are each part's rows in it.
    """
    everywhere = np.flatnonzero(roles.everywhere & roles.solid)
    if not len(everywhere):
        return
    dynamic, in_all = ~roles.anchored, np.bincount(np.concatenate(places)) == len(places)
    for rows in places:
        strangers, own = np.setdiff1d(everywhere, rows), rows[roles.solid[rows] & ~in_all[rows]]
        for first, second in ((strangers, own[dynamic[own]]), (strangers[dynamic[strangers]], own)):
            layers, met = (np.bitwise_or.reduce(mask[second]) for mask in (roles.layers, roles.collides_with))
            if (((roles.layers[first] & met) != 0) & ((roles.collides_with[first] & layers) != 0)).any():
                raise ValueError(
                    "cannot merge: one part has a body with a shape in environment -1, which meets all, so "
                    "it would start to collide with the bodies of another. Give it an environment first, "
                    "with set(environments=...); after the merge you may set that back"
                )


def _require_divisible(roles: Roles) -> None:
    if (binding := roles.everywhere & roles.solid & ~roles.anchored).any():
        raise ValueError(
            f"cannot split: row {binding.argmax()} is a dynamic body with a shape in environment -1, so it "
            "may collide with any other. A world with collisions is cut between its `environments`"
        )


def _in_two_parts(environments: np.ndarray, owners: np.ndarray) -> list[int]:
    """Return two places that have the same environment and different owners, if there are any."""
    _, first, which = np.unique(environments, return_index=True, return_inverse=True)
    astray = np.flatnonzero((owners != owners[first][which]) & (environments != EVERY_ENVIRONMENT))
    return [int(first[which[astray[0]]]), int(astray[0])] if len(astray) else []
