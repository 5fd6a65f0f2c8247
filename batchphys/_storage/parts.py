"""Number the convex parts of a world's bodies, and name each pair of them by one integer.

The bodies' parts come first, in the order of the rows, and then the planes. With terrain or obstacles, the
last few of those stand for each part's facets. After them comes a *core* for each of the bodies' parts: the
ball inside it, which stands in for it where it could pass a wall.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formulas import solids
from .._formulas.collision.meetings import PAIRINGS
from .._formulas.narrow import FACET, PLANE
from .._geometry.meshes import MeshData
from .bodies import Bodies

# A key is the pairing, the first part and the second, so that sorting keys groups the pairings.
PART_BITS = 29
LAST_PART = 2**PART_BITS - 1
NO_ROW = -1  # that of a plane

# By the lesser kind and the greater.
PAIRING_OF = np.full((FACET + 1, FACET + 1), -1, np.int64)
for _index, (_first, _second) in reversed(list(enumerate(PAIRINGS))):
    PAIRING_OF[np.ix_(_first, _second)] = _index


def pair_key(a: Any, b: Any, kind_a: Any, kind_b: Any, pairings: Any) -> Any:
    """Return the key of two parts, or of arrays of them. `pairings` is `PAIRING_OF`, flattened."""
    swap = (kind_b < kind_a) | ((kind_b == kind_a) & (b < a))
    first, lesser = a + (b - a) * swap, kind_a + (kind_b - kind_a) * swap
    pairing = pairings[lesser * (FACET + 1) + (kind_a + kind_b - lesser)]
    return (((pairing << PART_BITS) | first) << PART_BITS) | (a + b - first)


def parts_of_key(key: Any) -> tuple[Any, Any]:
    """Return the first part and the second."""
    return (key >> PART_BITS) & LAST_PART, key & LAST_PART


class Parts(NamedTuple):
    """Arrays with an entry for each part, plane and core."""

    rows: np.ndarray  # int32
    numbers: (
        np.ndarray
    )  # int32: within the body, or among the planes. A core has the complement of its part's
    kinds: np.ndarray  # int8
    starts: np.ndarray  # (N + 1,): each body's first part
    first_core: int

    @classmethod
    def of(cls, bodies: Bodies, meshes: Sequence[MeshData], planes: int, facets: int) -> "Parts":
        """Return those of a world."""
        fixed = np.repeat((PLANE, FACET), (planes, facets))
        kinds, compound = bodies.read("shape_kinds").astype(np.int8), compound_numbers(bodies, meshes)
        sizes = np.array([*(max(len(mesh.parts), 1) for mesh in meshes), 1])
        starts = np.concatenate(([0], sizes[compound].cumsum()))
        if 2 * starts[-1] + len(fixed) > LAST_PART:
            raise ValueError(f"a world with collisions can have at most {LAST_PART // 2:,} shapes")
        rows = np.repeat(np.arange(bodies.count), sizes[compound])
        numbers, kinds = np.arange(len(rows)) - starts[rows], kinds[rows]
        for index in np.unique(compound[compound >= 0]):
            chosen = compound[rows] == index
            kinds[chosen] = np.array([part.kind for part in meshes[index].parts])[numbers[chosen]]
        return cls(
            np.concatenate((rows, np.full(len(fixed), NO_ROW), rows), dtype=np.int32),
            np.concatenate((numbers, np.arange(len(fixed)), ~numbers), dtype=np.int32),
            np.concatenate((kinds, fixed, np.full(len(rows), solids.SPHERE)), dtype=np.int8),
            starts,
            len(rows) + len(fixed),
        )

    @property
    def of_bodies(self) -> int:
        """How many parts the bodies have."""
        return len(self.rows) - self.first_core

    @property
    def planes(self) -> int:
        """How many planes there are, with those that stand for facets."""
        return self.first_core - self.of_bodies

    def keys(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the keys of pairs of parts."""
        wide = (x.astype(np.int64) for x in (a, b, self.kinds[a], self.kinds[b]))
        return pair_key(*wide, PAIRING_OF.ravel())  # type: ignore[call-arg]

    def find(self, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the parts that have these rows and numbers."""
        own = self.starts[rows] + np.where(numbers < 0, ~numbers + self.first_core, numbers)
        return np.where(rows == NO_ROW, self.of_bodies + numbers, own)


def compound_numbers(bodies: Bodies, meshes: Sequence[MeshData]) -> np.ndarray:
    """Return each body's place in `meshes` if it is a compound, or else -1."""
    numbers = np.array([*(index if mesh.parts else -1 for index, mesh in enumerate(meshes)), -1])
    is_mesh = bodies.read("shape_kinds") == solids.MESH
    return numbers[np.where(is_mesh, bodies.read("shape_meshes"), -1).astype(np.intp)]
