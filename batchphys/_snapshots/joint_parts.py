"""Share a world's joints among its parts, and put them together again."""

from collections.abc import Sequence

import numpy as np

from .._storage.parts import NO_ROW
from .dealing import SHARED
from .joints import SavedBatch


def ties_of(batches: Sequence[SavedBatch]) -> np.ndarray:
    """Return the rows, (2, M), of the joints between two bodies. Broken ones count, as `set` mends them."""
    rows = np.hstack([np.zeros((2, 0), np.int64), *(batch.rows for batch in batches)])
    return rows[:, rows[1] != NO_ROW]


def owners_of(batch: SavedBatch, body_owners: np.ndarray) -> np.ndarray:
    """Return the part of each joint, or raise if one has its ends in two."""
    first, second = np.append(body_owners, SHARED)[batch.rows]  # every part has the world
    if (across := (first != second) & (first != SHARED) & (second != SHARED)).any():
        raise ValueError(
            f"cannot split here: the joints {batch.name!r} have one between rows "
            f"{batch.rows[:, across.argmax()].tolist()}, and parts are stepped apart, so it could not hold. "
            "Give `parts` as a number, which keeps jointed bodies together wherever their rows are, or "
            "remove the joint first; a broken one counts, since `set` can mend it"
        )
    return np.maximum(first, second).clip(0)  # one with no end of a part's own goes to the first


def share(batch: SavedBatch, chosen: np.ndarray, rows: np.ndarray) -> SavedBatch:
    """Return the joints in a mask, for the part that holds these rising rows."""
    part = _taken(_with_places(batch), np.flatnonzero(chosen))
    return part._replace(
        rows=np.where(part.rows == NO_ROW, NO_ROW, rows.searchsorted(part.rows)).astype("i8")
    )


def joined(
    of_parts: Sequence[Sequence[SavedBatch]], new_rows: Sequence[np.ndarray], of_one_split: bool
) -> list[SavedBatch]:
    """Return one batch for each name. `new_rows` says where each part's bodies go."""
    by_name: dict[str, list[SavedBatch]] = {}
    for batches, rows in zip(of_parts, new_rows, strict=True):
        moved = np.append(rows, NO_ROW).astype(np.int64)
        for batch in batches:
            by_name.setdefault(batch.name, []).append(batch._replace(rows=moved[batch.rows]))
    return [_joined_batch(shares, of_one_split) for shares in by_name.values()]


def _joined_batch(shares: Sequence[SavedBatch], of_one_split: bool) -> SavedBatch:
    name, kind = shares[0][:2]
    if other := next((x.kind for x in shares if x.kind != kind), None):
        raise ValueError(f"parts must agree in the kind of the joints {name!r}; they have {kind} and {other}")
    rows, *others = zip(*(_with_places(x)[2:] for x in shares), strict=True)
    batch = SavedBatch(name, kind, np.hstack(rows), *map(np.concatenate, others))
    places, order = np.unique(batch.whole_places, return_index=True)  # type: ignore[call-overload]
    # Places repeat if each part was given its own joints of this name.
    if of_one_split and len(places) == len(batch.collide):
        return _taken(batch, order)
    return batch._replace(whole_places=None)


def _with_places(batch: SavedBatch) -> SavedBatch:
    if batch.whole_places is not None:
        return batch
    return batch._replace(whole_places=np.arange(len(batch.collide), dtype=np.int64))


def _taken(batch: SavedBatch, places: np.ndarray) -> SavedBatch:
    return SavedBatch(*batch[:2], batch.rows[:, places], *(x[places] for x in batch[3:]))  # type: ignore[index]
