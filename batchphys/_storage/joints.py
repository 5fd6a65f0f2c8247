"""The one table of a world's joints, and what their last step left."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._formulas.joints.records import BALL, DISTANCE, HINGE, PARAMETERS, SLIDER, STATES, WELD
from .clock import Clock
from .parts import NO_ROW

# By the name of a kind, which files hold.
FORM_OF = {
    "cable": DISTANCE,
    "rod": DISTANCE,
    "ball_joint": BALL,
    "hinge": HINGE,
    "slider": SLIDER,
    "weld": WELD,
}
RESTORED = object()  # the identity of every batch that came with its world, from a file or a copy


class Batch(NamedTuple):
    """The joints of one call of `add_joint`."""

    kind: str
    size: int
    identity: object  # tells it from a later one of the same name
    whole_places: np.ndarray | None = None  # in a part: each joint's place in the batch that was split

    def only(self, kept: np.ndarray) -> "Batch":
        """Return one with the joints in a mask."""
        places = None if self.whole_places is None else self.whole_places[kept]
        return self._replace(size=int(np.count_nonzero(kept)), whole_places=places)


class JointTable(NamedTuple):
    """The batches, one after another. Only `parameters` is ever changed in place."""

    batches: Mapping[str, Batch]
    rows: np.ndarray  # (2, J), int32; `NO_ROW` as the second is the world
    collide: np.ndarray  # (J,): whether its two bodies still meet
    parameters: np.ndarray  # (J, width)

    @classmethod
    def empty(cls, dtype: np.dtype) -> "JointTable":
        """Return one with no joints."""
        parameters = np.zeros((0, PARAMETERS.name.width), dtype)
        return cls(MappingProxyType({}), np.zeros((2, 0), np.int32), np.zeros(0, bool), parameters)

    @property
    def size(self) -> int:
        """How many joints there are."""
        return len(self.collide)

    @property
    def forms(self) -> np.ndarray:
        """That of each joint."""
        batches = self.batches.values()
        return np.repeat(np.array([FORM_OF[x.kind] for x in batches], np.intp), [x.size for x in batches])

    def span(self, name: str) -> slice:
        """Return the places of a batch's joints."""
        start = 0
        for other, batch in self.batches.items():
            if other == name:
                return slice(start, start + batch.size)
            start += batch.size
        raise KeyError(name)

    def only(self, kept: np.ndarray) -> "JointTable":
        """Return one with the joints in a mask. A batch stays even if it has none left."""
        batches, start = {}, 0
        for name, batch in self.batches.items():
            batches[name] = batch.only(kept[start : start + batch.size])
            start += batch.size
        return JointTable(batches, self.rows[:, kept], self.collide[kept], self.parameters[kept])

    def followed_by(self, other: "JointTable") -> "JointTable":
        """Return one with the batches of both, whose names must differ."""
        return JointTable(
            {**self.batches, **other.batches},
            np.hstack((self.rows, other.rows)),
            np.concatenate((self.collide, other.collide)),
            np.concatenate((self.parameters, other.parameters)),
        )

    def jointed(self, count: int) -> np.ndarray:
        """Return which of so many bodies have a joint, even a broken one."""
        found = np.zeros(count + 1, bool)  # the last is for the world
        found[self.rows] = True
        return found[:-1]


class JointStore:
    """A step proposes new states. As a `Ledger`'s books do, they hold once the clock has counted it."""

    def __init__(self, clock: Clock, dtype: np.dtype) -> None:
        self._clock = clock
        self.replace(JointTable.empty(dtype), np.zeros((0, STATES.name.width), dtype))

    def __bool__(self) -> bool:
        return self.table.size > 0

    @property
    def states(self) -> np.ndarray:
        """Those of the last step, (J, width). Edits may write to them, and the step after next will."""
        states, step, proposed = self._entries
        return proposed if step == self._clock.steps else states

    def replace(self, table: JointTable, states: np.ndarray) -> None:
        """Have these from now on."""
        self.table, self._entries = table, (states, -1, states)

    def propose(self, states: np.ndarray) -> None:
        """Have these after the step that is being taken."""
        self._entries = self.states, self._clock.steps + 1, states

    def broken(self) -> np.ndarray:
        """Return which joints have broken."""
        return STATES.of_array(self.states).broken > 0

    def ties(self) -> np.ndarray:
        """Return the rows, (2, M), of the joints between two bodies that have not broken."""
        rows = self.table.rows
        return rows[:, (rows[1] != NO_ROW) & ~self.broken()]
