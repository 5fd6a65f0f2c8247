"""The list of contacts that users read."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import DTypeLike

SCENERY = -1  # in place of the second row, for what is not a body
UNRECORDED = -2  # and in a recording, for a body that has no column


@dataclass(frozen=True, eq=False, repr=False)
class Contacts:
    """The points that pushed in one step, sorted by `first` and then by `second`. `len` counts them.

    `World.contacts` and `Recording.contacts` return it. The arrays are copies, and vectors are in world axes.

    Attributes
    ----------
    first, second : ndarray of int, shape (M,)
        The rows of the two bodies. `second` is -1 for scenery, such as a plane, and otherwise the greater.
        From a recording they are columns, and `second` is -2 for a body that has none.
    points : ndarray, shape (M, 3)
        In metres.
    normals : ndarray, shape (M, 3)
        Unit vectors from `second` towards `first`: the way that `first` is pushed.
    depths : ndarray, shape (M,)
        In metres, and positive where the two overlap.
    forces : ndarray, shape (M, 3)
        The mean force on `first` over the step, friction included, in N. `second` gets the opposite.
    """

    first: np.ndarray
    second: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    depths: np.ndarray
    forces: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def __repr__(self) -> str:
        if not len(self):
            return "<Contacts: none>"
        scenery = np.count_nonzero(self.second == SCENERY)
        return (
            f"<Contacts: {len(self) - scenery:,} between bodies and {scenery:,} with scenery; "
            f"largest force {np.linalg.norm(self.forces, axis=1).max():.4g} N, "
            f"largest depth {self.depths.max():.3g} m>"
        )


def merged(*lists: Contacts) -> Contacts:
    """Return the points of several lists, in order."""
    columns = [np.concatenate([getattr(x, field.name) for x in lists]) for field in fields(Contacts)]
    order = np.lexsort(columns[1::-1])
    return Contacts(*(column[order] for column in columns))


def no_contacts(dtype: DTypeLike) -> Contacts:
    """Return an empty list."""
    first, second = (np.zeros(0, np.intp) for _ in range(2))
    points, normals, forces = (np.zeros((0, 3), dtype) for _ in range(3))
    return Contacts(first, second, points, normals, np.zeros(0, dtype), forces)
