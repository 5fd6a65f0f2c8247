"""Join snapshots into one: the parts of a split in their old order, and others one after another."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._formulas import solids
from .._geometry.meshes import MeshData
from .._storage.arguments import mesh_index
from .._storage.lineage import NOT_IN_WHOLE, whole_rows
from .._storage.simulation import LOADS
from . import environments, joint_parts
from .joints import batches_in, put_batches
from .meshes import mesh_arrays, take_meshes
from .parts import OF_ROWS, contact_rows, model_parameters, with_contact_rows
from .snapshot import CONTACT_ENDS, CONTACT_VALUES, Snapshot

_MUST_AGREE = ("options", "clock", "planes", "state", "events", "force_models", "controllers", "mass_models")


class _Placing:
    """Where the parts' bodies go. `labels` has a number for each, in the order wanted; copies share one."""

    def __init__(self, parts: Sequence[Snapshot], labels: np.ndarray | None) -> None:
        starts = [0, *itertools.accumulate(part.header["count"] for part in parts)]
        self.reorders = labels is not None
        # Among all the parts' bodies, one after another: the first copy of each row, and the row of each.
        self.sources = self.rows = np.arange(starts[-1])
        if labels is not None:
            _, self.sources, self.rows = np.unique(labels, return_index=True, return_inverse=True)
        is_first = self.sources[self.rows] == np.arange(starts[-1])
        self.copies = np.flatnonzero(~is_first)
        self.places, self._is_first = np.split(self.rows, starts[1:-1]), np.split(is_first, starts[1:-1])

    def links(self, of_parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Join the rows of springs or contacts, (ends, n), and list those that are not mere copies."""
        rows = [places[own] for places, own in zip(self.places, of_parts, strict=True)]
        kept = [is_first[own].any(axis=0) for is_first, own in zip(self._is_first, of_parts, strict=True)]
        return np.concatenate(rows, axis=1, dtype=np.int64), np.flatnonzero(np.concatenate(kept))


def join(parts: Sequence[Snapshot]) -> Snapshot:
    """Return one snapshot with the bodies of all the parts, and the first part's functions."""
    _require_agreement(parts)
    if parts[0].has_collisions:
        environments.require_own_environments(parts)
    pieces = list(parts)
    while deepest := max(map(_wholes, pieces), key=len):
        kin = [index for index, piece in enumerate(pieces) if _wholes(piece) == deepest]
        alone = len(kin) == len(pieces)
        pieces[kin[0]] = _reunited([pieces[index] for index in kin], may_stay_a_part=alone)
        if alone:
            return pieces[0]
        pieces = [piece for index, piece in enumerate(pieces) if index not in kin[1:]]
    return _joined(pieces, _Placing(pieces, None))


def _require_agreement(parts: Sequence[Snapshot]) -> None:
    first = parts[0].header
    for index, part in enumerate(parts):
        if (steps := part.header["clock"]["steps"]) != first["clock"]["steps"]:
            raise ValueError(
                f"parts must agree in their clock; part 0 has run {first['clock']['steps']} steps and part "
                f"{index} has run {steps}. Step the earlier ones on until they match"
            )
        for key in _MUST_AGREE:
            if part.header.get(key) != first.get(key):
                raise ValueError(
                    f"parts must agree in their {key}; part 0 has {first.get(key)} "
                    f"and part {index} has {part.header.get(key)}"
                )
        for ours, theirs in itertools.zip_longest(parts[0].scenery, part.scenery):
            if ours is None or theirs is None or not ours._equals(theirs):
                raise ValueError(
                    "parts must agree in their terrains and obstacles, coefficients included; "
                    f"where part 0 has {ours}, part {index} has {theirs}"
                )


def _wholes(part: Snapshot) -> list[tuple[str, int]]:
    """Return what is the same in all the parts of one split."""
    return [(split["whole"], split["parts"]) for split in part.header.get("splits", ())]


def _reunited(parts: Sequence[Snapshot], may_stay_a_part: bool) -> Snapshot:
    """Join parts of one split. Bodies that were added to them come last."""
    *earlier, last = parts[0].header["splits"]
    has = sorted(index for part in parts for index in part.header["splits"][-1]["has"])
    if twice := [first for first, second in itertools.pairwise(has) if first == second]:
        raise ValueError(f"parts must hold each part of a split once; got number {twice[0]} twice")
    key = f"bodies/{whole_rows(len(earlier))}"
    labels = np.concatenate([part.arrays[key] for part in parts])
    added = np.flatnonzero(labels == NOT_IN_WHOLE)
    labels[added] = labels.max(initial=0) + 1 + added
    joined = _joined(parts, _Placing(parts, labels))
    del joined.header["splits"]
    if may_stay_a_part and len(has) < last["parts"]:
        earlier.append({**last, "has": has})
    else:
        del joined.arrays[key]
    if earlier:
        joined.header["splits"] = earlier
    else:
        batches = batches_in(joined.header, joined.arrays)
        put_batches(joined.header, joined.arrays, [x._replace(whole_places=None) for x in batches])
    return joined


def _joined(parts: Sequence[Snapshot], placing: _Placing) -> Snapshot:
    first = parts[0].header
    pending = sorted({name for part in parts for name in part.header["pending"]})
    meshes: list[MeshData] = []
    columns = [_body_arrays(part, pending, meshes) for part in parts]
    arrays = {}
    for key in {key: None for own in columns for key in own.arrays}:
        name = key.removeprefix("bodies/")
        values = np.concatenate([own.body_field(name) for own in columns])
        if name not in LOADS:  # which move no body that has copies
            _require_equal_copies(name, values, placing)
        arrays[key] = values[placing.sources] if placing.reorders else values
    arrays.update(mesh_arrays(meshes))
    for index in range(len(first["force_models"])):
        arrays.update(_join_model(parts, placing, index))
    arrays.update(_join_contacts(parts, placing))
    header = {**first, "count": len(placing.sources), "pending": pending, "meshes": len(meshes)}
    header.update({key: _join_ranges(parts, placing, key) for key in OF_ROWS if key in first})
    batches = [batches_in(part.header, part.arrays) for part in parts]
    put_batches(header, arrays, joint_parts.joined(batches, placing.places, of_one_split=placing.reorders))
    joined = parts[0]._replace(header=header, arrays=arrays)
    if joined.has_collisions:
        roles = environments.Roles.of(joined)
        if not (shared := roles.shared[copied := placing.rows[placing.copies]]).all():
            raise ValueError(
                f"cannot merge: each part has a copy of the body for row {copied[shared.argmin()]}, so it "
                "must stay static or kinematic, and in environment -1"
            )
        environments.require_no_new_pairs(roles, placing.places)
    return joined


def _require_equal_copies(name: str, values: np.ndarray, placing: _Placing) -> None:
    rows = placing.rows[placing.copies]
    copies, originals = values[placing.copies], values[placing.sources[rows]]
    differing = np.nonzero((copies != originals) & ((copies == copies) | (originals == originals)))[0]
    if len(differing):
        raise ValueError(
            f"cannot merge: each part has a copy of the body for row {rows[differing[0]]}, which is in "
            f"environment -1, and the copies now differ in their {name}. Change it alike in every part"
        )


def _join_ranges(parts: Sequence[Snapshot], placing: _Placing, key: str) -> dict[str, list[list[int]]]:
    members: dict[str, list[np.ndarray]] = {}
    for places, part in zip(placing.places, parts, strict=True):
        for name, ranges in part.header.get(key, {}).items():
            members.setdefault(name, [places[:0]]).extend(places[low:high] for low, high in ranges)
    return {name: _ranges_of(np.sort(np.concatenate(rows), kind="stable")) for name, rows in members.items()}


def _ranges_of(rows: np.ndarray) -> list[list[int]]:
    """Return the runs in rows that are sorted, and may repeat."""
    if not len(rows):
        return []
    gaps = np.flatnonzero(np.diff(rows) > 1)
    return np.column_stack((rows[np.append(0, gaps + 1)], rows[np.append(gaps, -1)] + 1)).tolist()


def _body_arrays(part: Snapshot, pending: list[str], meshes: list[MeshData]) -> Snapshot:
    """Return only a part's bodies, with its meshes numbered as in `meshes`, which gains the new ones."""
    arrays = {key: array for key, array in part.arrays.items() if key.startswith("bodies/")}
    for name in LOADS.intersection(pending).difference(part.header["pending"]):
        arrays.pop(f"bodies/{name}", None)  # loads that have acted must not act again
    numbers = np.array(
        [mesh_index(meshes, mesh) for mesh in take_meshes(dict(part.arrays), part.header["meshes"])]
    )
    if (numbers != np.arange(len(numbers))).any():
        kinds, old = part.body_field("shape_kinds"), part.body_field("shape_meshes").astype(np.intp)
        arrays["bodies/shape_meshes"] = np.where(kinds == solids.MESH, numbers[old], 0).astype(kinds.dtype)
    return part._replace(arrays=arrays)


def _join_model(parts: Sequence[Snapshot], placing: _Placing, index: int) -> dict[str, Any]:
    rows_key, parameters = f"force_models/{index}/rows", model_parameters(parts[0], index)
    if any(model_parameters(part, index) != parameters for part in parts):
        name = parts[0].header["force_models"][index]["name"]
        raise ValueError(f"parts must agree in which parameters the force model {name!r} has")
    members = [part.arrays.get(rows_key, np.arange(part.header["count"])[None]) for part in parts]
    rows, kept = placing.links(members)
    if placing.reorders and len(rows) == 1:  # sorting by one of two ends would reorder the sums at the other
        kept = kept[np.argsort(rows[0, kept], kind="stable")]
    arrays, listed = {}, any(rows_key in part.arrays for part in parts)
    for key, item_axes in parameters.items():
        values = [part.arrays[key] for part in parts]
        if all(value.ndim == item_axes and np.array_equal(value, values[0]) for value in values):
            arrays[key] = values[0]
        else:
            item, listed = (3,) * item_axes, True
            pairs = zip(values, members, strict=True)
            arrays[key] = np.concatenate([np.broadcast_to(x, (own.shape[1], *item)) for x, own in pairs])[
                kept
            ]
    if listed:
        arrays[rows_key] = rows[:, kept]
    return arrays


def _join_contacts(parts: Sequence[Snapshot], placing: _Placing) -> dict[str, np.ndarray]:
    values = [part.arrays[CONTACT_VALUES] for part in parts if CONTACT_VALUES in part.arrays]
    if not values:
        return {}
    ends = [part.arrays.get(CONTACT_ENDS, np.empty((0, 4), np.int64)) for part in parts]
    rows, kept = placing.links(list(map(contact_rows, ends)))
    return {
        CONTACT_ENDS: with_contact_rows(np.concatenate(ends), rows)[kept],
        CONTACT_VALUES: np.concatenate(values)[kept],
    }
