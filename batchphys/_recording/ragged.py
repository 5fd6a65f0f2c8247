"""The fields that have any number of entries in a frame. Their tables hold one frame after another."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._storage.touches import SCENERY, UNRECORDED
from .fields import CONTACT_POINTS, CONTACTS

Entries: TypeAlias = tuple[np.ndarray, ...]  # of one frame, in the order of the field's tables

_INDEX, _SCALAR, _VECTOR = (np.int64, ()), (np.float64, ()), (np.float64, (3,))


class Ragged(NamedTuple):
    """How such a field is read, renumbered and stored."""

    counts: str  # the table of the number of entries in each frame
    tables: dict[str, tuple[Any, tuple[int, ...]]]  # the type, and the shape of one entry
    read: Callable[[Any], Entries]  # from a world
    renumbered: Callable[[Entries, np.ndarray, np.ndarray], Entries]  # for the bodies `old`, now called `new`

    def joined(self, frames: Sequence[Entries]) -> dict[str, np.ndarray]:
        """Return the tables of these frames."""
        tables = {self.counts: np.array([len(frame[0]) for frame in frames], np.int64)}
        for index, (name, (dtype, item)) in enumerate(self.tables.items()):
            tables[name] = np.concatenate([np.empty((0, *item), dtype), *(frame[index] for frame in frames)])
        return tables


def renamed(bodies: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Call the bodies in `old` by the matching entries of `new`, and the others UNRECORDED."""
    result, known = np.where(bodies < 0, bodies, UNRECORDED), np.isin(bodies, old)
    order = np.argsort(old, kind="stable")
    result[known] = new[order[old.searchsorted(bodies[known], sorter=order)]]
    return result


def _renumbered_points(entries: Entries, old: np.ndarray, new: np.ndarray) -> Entries:
    owners = renamed(entries[0], old, new)
    return owners[owners >= 0], entries[1][owners >= 0]


def _renumbered_contacts(entries: Entries, old: np.ndarray, new: np.ndarray) -> Entries:
    """Keep the contacts of the chosen bodies, turned round where need be so that `first` is one of them."""
    first, second = (renamed(bodies, old, new) for bodies in entries[:2])
    turned = (second > SCENERY) & ((first == UNRECORDED) | (second < first))
    first, second = np.where(turned, second, first), np.where(turned, first, second)
    kept = np.flatnonzero(first >= 0)
    kept = kept[np.lexsort((second[kept], first[kept]))]
    points, normals, depths, forces = (values[kept] for values in entries[2:])
    for vectors in (normals, forces):
        np.negative(vectors, out=vectors, where=turned[kept, None])
    return first[kept], second[kept], points, normals, depths, forces


_OF_A_CONTACT = {
    "first": _INDEX,
    "second": _INDEX,
    "points": _VECTOR,
    "normals": _VECTOR,
    "depths": _SCALAR,
    "forces": _VECTOR,
}


def _read_contacts(world: Any) -> Entries:
    contacts = world.contacts()
    return tuple(getattr(contacts, name) for name in _OF_A_CONTACT)


RAGGED = {
    CONTACT_POINTS: Ragged(
        "contacts/counts",
        {"contacts/columns": _INDEX, "contacts/points": _VECTOR},
        lambda world: world.contact_points(),
        _renumbered_points,
    ),
    CONTACTS: Ragged(
        "contact_list/counts",
        {f"contact_list/{name}": entry for name, entry in _OF_A_CONTACT.items()},
        _read_contacts,
        _renumbered_contacts,
    ),
}
