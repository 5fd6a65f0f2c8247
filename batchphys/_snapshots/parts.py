"""Cut a snapshot into parts that can be stepped apart."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._models.catalogue import BUILTIN_MODELS
from .._storage.bodies import Rows, count_of, listed
from .._storage.lineage import Split, whole_rows
from .._support import checks
from . import environments, joint_parts
from .dealing import SHARED, dealt
from .joints import batches_in, put_batches
from .snapshot import CONTACT_ENDS, CONTACT_VALUES, Snapshot

OF_ROWS = ("groups", "handles")  # for each name, ranges of rows
_ABSENT = -1


def split(whole: Snapshot, parts: int | Sequence[int]) -> Iterator[tuple[Rows, Snapshot]]:
    """Yield each part and its rows, for a number of parts or for the rows to cut before."""
    bounds = _bounds_of(parts, whole.header["count"])
    earlier, batches = whole.header.get("splits", []), batches_in(whole.header, whole.arrays)
    if not (whole.has_collisions or batches or earlier):
        yield from ((rows, _cut(whole, rows)) for rows in itertools.starmap(slice, bounds))
        return
    starts = [start for start, _ in bounds]
    owners = _owners(whole, starts, joint_parts.ties_of(batches), may_deal=np.ndim(parts) == 0)
    joint_owners = [joint_parts.owners_of(batch, owners) for batch in batches]
    name = hashlib.sha256(b"".join(whole.body_field(x).tobytes() for x in ("environments", "positions")))
    for index in range(len(bounds)):
        rows = np.flatnonzero((owners == index) | (owners == SHARED))
        part = _cut(whole, rows, owners[rows] == index)
        part.header["splits"] = [*earlier, Split(name.hexdigest(), len(bounds), [index])._asdict()]
        part.arrays[f"bodies/{whole_rows(len(earlier))}"] = rows.astype(np.int64)
        shares = zip(batches, joint_owners, strict=True)
        put_batches(part.header, part.arrays, [joint_parts.share(x, own == index, rows) for x, own in shares])
        yield rows, part


def _owners(whole: Snapshot, starts: list[int], ties: np.ndarray, may_deal: bool) -> np.ndarray:
    """Return each body's part: from the rows that the parts start at, or only from how many those are."""
    rows = np.arange(whole.header["count"])
    if len(starts) == 1:
        return np.zeros_like(rows)
    if whole.has_collisions:
        roles = environments.Roles.of(whole)
        if may_deal:
            return dealt(environments.units_of(roles), roles.shared, ties, len(starts))
        return environments.cut_at(roles, starts)
    if may_deal:
        return dealt(rows, np.zeros(len(rows), bool), ties, len(starts))
    return np.searchsorted(starts, rows, side="right") - 1


def model_parameters(snapshot: Snapshot, index: int) -> dict[str, int]:
    """Return the key of each array parameter of a force model, and the number of axes of one value."""
    prefix, builtin = f"force_models/{index}/parameters/", snapshot.header["force_models"][index]["builtin"]
    keys = [key for key in snapshot.arrays if key.startswith(prefix)]
    return {key: len(BUILTIN_MODELS[builtin]._item(key.removeprefix(prefix))) for key in keys}


def contact_rows(ends: np.ndarray) -> np.ndarray:
    """Return the bodies of contacts, (2, M). One that is with a plane has its body twice."""
    return np.array([ends[:, 0], np.where(ends[:, 2] < 0, ends[:, 0], ends[:, 2])])


def with_contact_rows(ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Undo `contact_rows`, with other rows."""
    return np.column_stack((rows[0], ends[:, 1], np.where(ends[:, 2] < 0, ends[:, 2], rows[1]), ends[:, 3]))


def _bounds_of(parts: int | Sequence[int], count: int) -> list[tuple[int, int]]:
    if np.ndim(parts) == 0:
        number = checks.whole_number("parts", parts, least=1)
        return list(itertools.pairwise(index * count // number for index in range(number + 1)))
    cuts = [0, *(checks.whole_number("parts", cut) for cut in parts), count]  # type: ignore[union-attr]
    if cuts != sorted(cuts):
        raise ValueError(
            f"parts must be a number, or rising rows up to {count} to cut before; got {cuts[1:-1]}"
        )
    return list(itertools.pairwise(cuts))


def _cut(whole: Snapshot, rows: Rows, own: np.ndarray | None = None) -> Snapshot:
    """Return the part that holds these rising rows. Those that are not its `own` are in other parts too."""
    header, chosen = whole.header, listed(rows)
    arrays = {key: array[rows] if key.startswith("bodies/") else array for key, array in whole.arrays.items()}
    # One entry more, which is where the absent look.
    is_own = np.append(np.ones(len(chosen), bool) if own is None else own, False)

    @functools.cache  # it is as long as the whole, so it is made only if need be
    def places() -> np.ndarray:
        table = np.full(header["count"], _ABSENT, np.int64)
        table[rows] = np.arange(len(chosen))
        return table

    for index, model in enumerate(header["force_models"]):
        members = arrays.get(f"force_models/{index}/rows")
        if members is None:
            continue
        here = places()[members]
        inside = (here != _ABSENT).all(axis=0)
        if (across := is_own[here].any(axis=0) & ~inside).any():
            raise ValueError(
                f"cannot split here: force model {model['name']!r} has a spring between rows "
                f"{members[:, across.argmax()].tolist()}, and parts are stepped apart, so neither end would "
                "see the other. Give `parts` as the rows to cut before, with no spring across them"
                + (", or put both ends in one environment" if whole.has_collisions else "")
            )
        arrays[f"force_models/{index}/rows"] = here[:, inside]
        for key, item_axes in model_parameters(whole, index).items():
            if arrays[key].ndim > item_axes:
                arrays[key] = arrays[key][inside]
    if CONTACT_ENDS in arrays:
        here = places()[contact_rows(arrays[CONTACT_ENDS])]
        inside = (here != _ABSENT).all(axis=0)
        arrays[CONTACT_ENDS] = with_contact_rows(arrays[CONTACT_ENDS][inside], here[:, inside])
        arrays[CONTACT_VALUES] = arrays[CONTACT_VALUES][inside]
        if not inside.any():  # a part with neither collisions nor joints could not hold the arrays
            del arrays[CONTACT_ENDS], arrays[CONTACT_VALUES]
    shares: dict[str, Any] = {
        key: {name: _share(ranges, chosen) for name, ranges in header[key].items()}
        for key in OF_ROWS
        if key in header
    }
    return whole._replace(header={**header, "count": count_of(rows), **shares}, arrays=arrays)


def _share(ranges: list[list[int]], rows: np.ndarray) -> list[list[int]]:
    return [[low, high] for low, high in rows.searchsorted(ranges).tolist() if low < high]
