"""Turn a description into a batch of joints between bodies as they now stand."""

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.joints.records import DISTANCE, PARAMETERS, Parameters
from .._formulas.rotation import IDENTITY
from .._storage.bodies import Bodies, listed
from .._storage.joints import FORM_OF, Batch, JointTable
from .._storage.parts import NO_ROW
from .._storage.selection import select_rows
from .._support import checks
from .._trace.ops import leaves, select
from .arguments import ITEMS, checked, columns_of
from .kinds import Joint
from .readings import ends_of


def build(bodies: Bodies, joint: Joint, name: str) -> JointTable:
    """Return a table of one batch, or say what is wrong with it."""
    kind, rows = joint._kind, _rows(bodies, joint)
    count = rows.shape[1]
    values = checked(kind, joint._arguments, count, bodies.dtype)
    first, second = ends_of(bodies, rows)
    between, axes = first.position - second.position, [rotation.matrix(x.quaternion) for x in (first, second)]
    with np.errstate(all="ignore"):
        own, other = (values.pop(key, None) for key in ("first_offsets", "second_offsets"))
        if own is None and other is not None:
            own = (axes[0].T @ (axes[1] @ Vector.of_columns(other) - between)).to_array()
        offset = Vector.of_columns(np.zeros(3) if own is None else own)
        anchor = between + axes[0] @ offset  # from the second's centre
        offsets = offset, axes[1].T @ anchor if other is None else Vector.of_columns(other)
        frame = _frame_along(values.pop("axis")) if "axis" in values else IDENTITY
        relative = rotation.multiply(rotation.conjugate(second.quaternion), first.quaternion)
        frames = frame, rotation.normalised(rotation.multiply(relative, frame))
        parameters = np.zeros((count, PARAMETERS.name.width), bodies.dtype)
        for column, value in enumerate(leaves(Parameters(offsets, frames=frames))):
            parameters[:, column] = value
        placed = parameters[:, leaves((PARAMETERS.columns.offsets, PARAMETERS.columns.frames))]
        sound = np.isfinite(np.column_stack((placed, *between)))
        checks.require_all("first and second", sound.all(axis=1), rows.T, "bodies whose poses are finite", 1)
        if FORM_OF[kind] == DISTANCE and "length" not in values:
            length = (anchor - axes[1] @ offsets[1]).length()
            values |= checked(kind, {"length": length}, count, bodies.dtype)
    for column, value in columns_of(kind, values).items():
        parameters[:, column] = value
    return JointTable({name: Batch(kind, count, object())}, rows, np.full(count, joint._collide), parameters)


def _rows(bodies: Bodies, joint: Joint) -> np.ndarray:
    """Return the two ends of each joint, (2, n)."""
    first, second = joint._ends
    ends = {"first": listed(select_rows(bodies, first, "first"))}
    ends["second"] = np.array(NO_ROW) if second is None else listed(select_rows(bodies, second, "second"))
    shapes = {
        key: x.shape[: x.ndim - len(ITEMS.get(key, ()))] for key, x in (ends | joint._arguments).items()
    }
    shape = checks.common_shape(**{key: shape for key, shape in shapes.items() if shape})
    rows = np.array([np.broadcast_to(end, shape) for end in ends.values()], np.int32)
    checks.require_all("first and second", rows[0] != rows[1], rows.T, "different bodies", 1)
    return rows


def _frame_along(axis: np.ndarray) -> Vector:
    """Return a quaternion that turns Z onto an axis."""
    x, y, z = rotation.normalised(Vector.of_columns(axis / np.abs(axis).max(axis=-1, keepdims=True)))
    # The shortest arc from Z; or, where that is ill defined, half a turn about X and then that from -Z.
    return rotation.normalised(select(z >= 0, Vector((-y, x, 0.0, 1 + z)), Vector((1 - z, 0.0, x, -y))))
