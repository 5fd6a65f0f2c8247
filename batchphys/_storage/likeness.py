"""Read whole bodies from one world, as the values of fields for another."""

from typing import Any

import numpy as np

from .._formulas import solids
from .._formulas.contact.facets import FACETS
from .._formulas.contact.plane import MEMORY
from .._formulas.transform import MOTION_FIELDS
from .._geometry.meshes import MeshData
from .._support import checks
from . import arguments
from .arguments import USER_STATE
from .bodies import Rows, count_of
from .fields import FIELDS
from .simulation import Simulation

_OF_A_BODY = [
    name
    for name, field in FIELDS.items()
    # A reset from a template must not move bodies into the template's environment.
    if (field.settled or (field.always and not field.resets)) and name != "environments"
]
_OF_CONTACT = ("touching", "has_touched", "contact_wrench", "contact_step", "contact_accelerations", MEMORY)


def bodies_like(
    target: Simulation, count: int, source: Simulation, rows: Rows, meshes: list[MeshData]
) -> dict[str, np.ndarray]:
    """Return copies of the fields of `rows`, for `count` bodies. A new mesh is appended to `meshes`."""
    ours, theirs = target.bodies, source.bodies
    if count_of(rows) not in (1, count):
        raise ValueError(f"like must choose one body, or {count} for one each; got {count_of(rows)}")
    for name in source.user_state:
        shape, own = theirs.fields[USER_STATE + name].shape, ours.fields.get(USER_STATE + name)
        if own is None or own.shape != shape:
            raise ValueError(f"like has the state {name!r} of shape {shape}, so this world must have it too")
    state = [*MOTION_FIELDS, *(USER_STATE + name for name in source.user_state)]
    names = [name for name in _OF_A_BODY if name in theirs.arrays or name in ours.arrays] + state[4:]
    names += {"target_velocities"}.intersection([*theirs.arrays, *ours.arrays])
    values: dict[str, Any] = {name: np.array(theirs.read(name, rows)) for name in names}
    for name in target.user_state.keys() - source.user_state.keys():
        field = ours.fields[USER_STATE + name]
        values[USER_STATE + name] = np.reshape(field.default, field.shape)

    if ours.dtype != theirs.dtype:
        given = {name: value for name, value in values.items() if name in ("masses", "inertias")}
        values = {
            name: x if x.dtype.kind != "f" else checks.real_array(name, x, ours.dtype)
            for name, x in values.items()
        }
        values.update(arguments.convert(ours, given, None)[0])

        def merged(name: str) -> np.ndarray:
            return values[name] if name in values else theirs.read(name, rows)

        arguments.check_inertia("inertias", merged("inertias"), merged("masses"), merged("kinematic"))
        values.update(arguments.derived(values, merged, ours.dtype))
    for name in state:
        checks.require_finite(
            f"the {name.removeprefix(USER_STATE)} of like", values[name], values[name].ndim - 1
        )
    if (
        source.meshes
        and source is not target
        and (is_mesh := theirs.read("shape_kinds", rows) == solids.MESH).any()
    ):
        used, places = np.unique(theirs.read("shape_meshes", rows)[is_mesh], return_inverse=True)
        values["shape_meshes"] = np.zeros(len(is_mesh))
        values["shape_meshes"][is_mesh] = np.array(
            [arguments.mesh_index(meshes, source.meshes[int(i)]) for i in used]
        )[places]
    return values


def contact_like(target: Simulation, source: Simulation, rows: Rows) -> dict[str, np.ndarray]:
    """Return what the bodies remember of the scenery, if both worlds have the same planes and kinds of it."""
    same = source.planes == target.planes and source.has_triangles == target.has_triangles
    if not (same and source.has_scenery) or source.couples_bodies or target.couples_bodies:
        return {}
    names = (*_OF_CONTACT, FACETS) if source.has_triangles else _OF_CONTACT
    return {name: np.array(source.bodies.read(name, rows)) for name in names}
