"""Joints as plain data, and back from data that may be damaged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formulas.collision.records import Record
from .._formulas.joints.records import DISTANCE, HINGE, PARAMETERS, SLIDER, STATES, Drive
from .._joints.arguments import checked
from .._storage import joint_changes
from .._storage.joints import FORM_OF, RESTORED, Batch, JointStore, JointTable
from .._storage.options import require_fixed_steps
from .._storage.parts import NO_ROW
from .._storage.simulation import Simulation
from .._support import checks
from .._support.archives import expect_array
from .._trace.ops import leaves

JOINTS = "joints"  # the key in the header, and the folder of the arrays
# Files leave out the padding of a record.
_PARAMETER_COUNT, _STATE_COUNT = (len(leaves(record.columns)) for record in (PARAMETERS, STATES))


class SavedBatch(NamedTuple):
    """A batch of n joints. The header has its first two fields."""

    name: str
    kind: str
    rows: np.ndarray  # (2, n), int64
    collide: np.ndarray
    parameters: np.ndarray
    states: np.ndarray
    whole_places: np.ndarray | None = None  # as in `Batch`


_ARRAYS = SavedBatch._fields[2:]


def saved_batches(joints: JointStore) -> list[SavedBatch]:
    """Return those of a world. Their arrays may be views."""
    table, states, saved, start = joints.table, joints.states, [], 0
    for name, batch in table.batches.items():
        span = slice(start, start := start + batch.size)
        records = table.parameters[span, :_PARAMETER_COUNT], states[span, :_STATE_COUNT]
        rows = table.rows[:, span].astype(np.int64)
        saved.append(SavedBatch(name, batch.kind, rows, table.collide[span], *records, batch.whole_places))
    return saved


def put_batches(header: dict[str, Any], arrays: dict[str, np.ndarray], batches: Sequence[SavedBatch]) -> None:
    """Make these the joints of a snapshot, in place of any that it has."""
    header.pop(JOINTS, None)
    for key in [key for key in arrays if key.startswith(f"{JOINTS}/")]:
        del arrays[key]
    for index, batch in enumerate(batches):
        header.setdefault(JOINTS, []).append({"name": batch.name, "kind": batch.kind})
        named = zip(_ARRAYS, batch[2:], strict=True)
        arrays.update({f"{JOINTS}/{index}/{key}": array for key, array in named if array is not None})


def batches_in(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> list[SavedBatch]:
    """Undo `put_batches`, for a snapshot that is known to be sound."""
    return [
        SavedBatch(**entry, **{key: arrays.get(f"{JOINTS}/{index}/{key}") for key in _ARRAYS})  # type: ignore[arg-type]
        for index, entry in enumerate(header.get(JOINTS, ()))
    ]


def restore_joints(simulation: Simulation, header: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Give a world that has its bodies their joints, and take those out of `arrays`."""
    saved: dict[str, SavedBatch] = {}
    for index, entry in enumerate(header.get(JOINTS, ())):
        name = checks.label("the name of joints", entry["name"], saved)
        try:
            saved[name] = _take_batch(simulation, name, entry["kind"], arrays, f"{JOINTS}/{index}")
            _check_parameters(saved[name])
        except ValueError as error:
            raise ValueError(f"the joints {name!r} are not sound: {error}") from None
    if not saved:
        return
    require_fixed_steps(simulation.method, "joints")
    batches = saved.values()
    table = JointTable(
        {x.name: Batch(x.kind, len(x.collide), RESTORED, x.whole_places) for x in batches},
        np.ascontiguousarray(np.hstack([x.rows for x in batches]), np.int32),
        np.concatenate([x.collide for x in batches]),
        _padded(PARAMETERS, [x.parameters for x in batches]),
    )
    states = _padded(STATES, [x.states for x in batches])
    joint_changes.installing(simulation, table, states, simulation.bodies.count)()


def _padded(record: Record[Any], blocks: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(blocks)
    padded = np.zeros((len(values), record.name.width), values.dtype)
    padded[:, : values.shape[1]] = values
    return padded


def _take_batch(
    simulation: Simulation, name: str, kind: Any, arrays: dict[str, np.ndarray], folder: str
) -> SavedBatch:
    def take(key: str, dtype: Any, *shape: int | None) -> np.ndarray:
        expect_array(arrays, f"{folder}/{key}", dtype, shape)
        return arrays.pop(f"{folder}/{key}")

    bodies, rows = simulation.bodies, take("rows", np.int64, 2, None)
    count, (first, second) = rows.shape[1], rows
    known = (first >= 0) & (second >= NO_ROW) & (rows < bodies.count).all(axis=0)
    checks.require_all("rows", known, rows.T, f"among {bodies.count} bodies, or -1 for the second", 1)
    checks.require_all("rows", first != second, rows.T, "different bodies", 1)
    # The rest of a state may hold NaN, as it could in the saved world.
    states = take("states", bodies.dtype, count, _STATE_COUNT)
    for flag in ("has_run", "broken"):
        values = states[:, getattr(STATES.columns, flag)]
        checks.require_all(flag, (values == 0) | (values == 1), values, "0 or 1")
    places = None
    if simulation.splits and f"{folder}/whole_places" in arrays:
        places = take("whole_places", np.int64, count)
        checks.require_all("whole_places", np.diff(places, prepend=-1) > 0, places, "rising, from 0 or more")
    collide, parameters = (
        take("collide", bool, count),
        take("parameters", bodies.dtype, count, _PARAMETER_COUNT),
    )
    return SavedBatch(name, checks.one_of("kind", kind, FORM_OF), rows, collide, parameters, states, places)


def _check_parameters(batch: SavedBatch) -> None:
    """Hold them to what `add_joint` takes."""
    joint, form = PARAMETERS.of_array(batch.parameters), FORM_OF[batch.kind]
    limits = np.column_stack((joint.lower, joint.upper))
    given = {
        name: getattr(joint, name) for name in ("break_force", "break_torque", "max_effort", "max_speed")
    }
    given |= {"first_offsets": joint.offsets[0].to_array(), "second_offsets": joint.offsets[1].to_array()}
    given |= {"length": joint.upper} if form == DISTANCE else {"limits": limits}
    checked(batch.kind, given)
    checks.require_finite("target", joint.target)
    for frame in (x.to_array() for x in joint.frames):
        is_unit = np.abs(np.hypot.reduce(frame, axis=1) - 1) < 1e-5
        checks.require_all("frames", is_unit, frame, "of unit length", 1)
    has_motor, of_kind = form in (HINGE, SLIDER), f"possible for a {batch.kind}"
    drives = [Drive.NOTHING, Drive.SPEED, Drive.POSITION] if has_motor else [Drive.NOTHING]
    checks.require_all("drive", np.isin(joint.drive, drives), joint.drive, of_kind)
    if not has_motor:
        fits = joint.lower == (joint.upper if batch.kind == "rod" else -np.inf)
        checks.require_all(
            "limits", fits & ((joint.upper == np.inf) | (form == DISTANCE)), limits, of_kind, 1
        )
