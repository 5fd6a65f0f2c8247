"""What terrains and obstacles have in common."""

from typing import Any, Self

import numpy as np


class Piece:
    """A piece of scenery. It never changes, so worlds, their copies and their recordings share it."""

    _bounds: np.ndarray  # (2, 3): the low and the high corner of its box, in world axes

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take these attributes, once, and make the arrays among them read-only."""
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def _equals(self, other: "Piece") -> bool:
        ours, theirs = vars(self), vars(other)
        return self is other or (
            ours.keys() == theirs.keys()
            and all(np.array_equal(value, theirs[name], equal_nan=True) for name, value in ours.items())
        )

    def _extent(self) -> str:
        return ", ".join(
            f"{axis} {low:.8g} to {high:.8g}" for axis, (low, high) in zip("xyz", self._bounds.T, strict=True)
        )
