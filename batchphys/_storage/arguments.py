"""Check the arguments of `add` and `set`, and turn them into values of fields. Nothing is written here."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._formulas import solids
from .._formulas.algebra import Vector
from .._formulas.body import decay_rate, gyroscopic_ratios
from .._geometry.meshes import MeshData
from .._geometry.shapes import Shape, mesh_of
from .._support import checks
from . import filters, inertia
from .bodies import Bodies, Rows
from .fields import FILTERS

USER_STATE = "state:"  # the prefix of the fields that users declare


def _floats(*item: int) -> Callable[..., np.ndarray]:
    return lambda name, value, count, dtype: checks.per_body(name, value, item, count, dtype)


def _filled(name: str, value: Any, item: tuple[int, ...], count: int | None, dtype: Any) -> np.ndarray:
    """Like `per_body`, but one number fills the whole item."""
    array = checks.real_array(name, value, dtype)
    return checks.per_body(name, array if array.ndim else np.full(item, array), item, count, dtype)


def _masks(*item: int) -> Callable[..., np.ndarray]:
    def convert(name: str, value: Any, count: int | None, _: Any) -> np.ndarray:
        array = _filled(name, value, item, count, np.float32)
        checks.require_all(name, (array == 0) | (array == 1), array, "True or False", len(item))
        return array.astype(bool)

    return convert


def _quaternions(name: str, value: Any, count: int | None, dtype: Any) -> np.ndarray:
    unit = checks.unit_quaternions(name, value, np.float64)
    return checks.require_one_or_many(name, unit, (4,), count).astype(dtype, copy=False)


def _fractions(name: str, value: Any, count: int | None, dtype: Any) -> np.ndarray:
    return checks.per_body_in_range(name, value, count, dtype, most=1)


def _masses(name: str, value: Any, count: int | None, dtype: Any) -> np.ndarray:
    """Refuse a mass that would round to zero, and so turn static, or whose inverse would overflow."""
    wide, least = checks.per_body_in_range(name, value, count), float(np.finfo(dtype).tiny)
    checks.require_all(name, (wide >= least) | (wide == 0), wide, f"zero or at least {least:.2g} in {dtype}")
    return checks.per_body(name, wide, (), count, dtype)


def _shape_sizes(name: str, value: Any, count: int | None, dtype: Any) -> np.ndarray:
    if not isinstance(value, Shape):
        raise TypeError(
            f"{name} must be a Sphere, Box, Capsule, Cylinder, Cone, Mesh or Compound; got {value!r}"
        )
    if value._sizes.ndim == 2 and count is not None and len(value._sizes) not in (1, count):
        raise ValueError(f"{name} must have one size, or {count} for one per body; got {len(value._sizes)}")
    sizes = checks.per_body(name, value._sizes, (3,), count, dtype)
    checks.require_all(name, sizes > 0, value._sizes, f"of a size that is positive in {dtype}", 1)
    return sizes


# For each argument: its converter, and the number of axes of one body's value.
ARGUMENTS: dict[str, tuple[Callable[..., np.ndarray], int]] = {
    "positions": (_floats(3), 1),
    "quaternions": (_quaternions, 1),
    "linear_velocities": (_floats(3), 1),
    "angular_velocities": (_floats(3), 1),
    "masses": (_masses, 0),
    "densities": (checks.per_body_in_range, 0),
    "inertias": (lambda name, value, count, dtype: _filled(name, value, (3,), count, dtype), 1),
    "inertia_tensors": (lambda name, value, count, _: checks.per_body(name, value, (3, 3), count), 2),
    "shape": (_shape_sizes, 1),
    "linear_damping": (_fractions, 0),
    "angular_damping": (_fractions, 0),
    "gravity_scale": (_floats(), 0),
    "linear_locks": (_masks(3), 1),
    "angular_locks": (_masks(3), 1),
    "kinematic": (_masks(), 0),
    "friction": (checks.per_body_in_range, 0),
    "restitution": (_fractions, 0),
    "rolling_friction": (checks.per_body_in_range, 0),
    "environments": (filters.environments, 0),
    "layers": (filters.bit_masks, 0),
    "collides_with": (filters.bit_masks, 0),
}
_OF_MASS = frozenset({"masses", "densities", "inertias", "inertia_tensors", "shape", "kinematic"})


def convert(bodies: Bodies, given: Mapping[str, Any], count: int | None) -> tuple[dict[str, np.ndarray], int]:
    """Check each argument by itself. Return them as arrays, and the number of bodies that they describe."""
    values = {}
    inferred = count is None
    for name, value in given.items():
        if value is None and (name in ARGUMENTS or USER_STATE + name in bodies.fields):
            continue
        if name in ARGUMENTS and not (name in FILTERS and USER_STATE + name in bodies.fields):
            converter, item_axes = ARGUMENTS[name]
            array = values[name] = converter(name, value, count, bodies.dtype)
        elif USER_STATE + name in bodies.fields:
            item = bodies.fields[USER_STATE + name].shape
            array = values[USER_STATE + name] = _filled(name, value, item, count, bodies.dtype)
            item_axes = len(item)
        else:
            known = [
                *ARGUMENTS,
                *(key.removeprefix(USER_STATE) for key in bodies.fields if USER_STATE in key),
            ]
            hint = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"{name!r} is not a field of a body.{hint} The fields are: {', '.join(known)}")
        if inferred and array.ndim > item_axes and len(array) != 1:
            count = len(array)
    return values, 1 if count is None else count


def complete(
    bodies: Bodies,
    rows: Rows | None,
    values: dict[str, Any],
    shape: Shape | None,
    meshes: list[MeshData],
    under: Mapping[str, Any],
) -> None:
    """Check the arguments against each other and the bodies, and add what follows from them.

    The bodies are new if `rows` is None, and are first given the values `under`.
    A new mesh is appended to `meshes`.
    """

    def merged(name: str) -> np.ndarray:
        if name in values or name in under:
            return np.asarray(values[name] if name in values else under[name])
        field = bodies.fields[name]
        return np.array(field.default).reshape(field.shape) if rows is None else bodies.read(name, rows)

    for first, second in (("masses", "densities"), ("inertias", "inertia_tensors")):
        if first in values and second in values:
            raise ValueError(f"give {first} or {second}, not both")
    if not _OF_MASS.isdisjoint(values):
        if shape is not None:
            values.update(shape_sizes=values.pop("shape"), shape_kinds=shape._kind, inertia_from_shape=True)
            mesh = mesh_of(shape)
            values["shape_meshes"] = 0 if mesh is None else mesh_index(meshes, mesh)
        _complete_mass(values, merged, meshes, bodies.dtype)
    values.update(derived(values, merged, bodies.dtype))


def mesh_index(meshes: list[MeshData], mesh: MeshData) -> int:
    """Return the place of a mesh in a world's list, appending it if it is new."""
    digests = [known.digest for known in meshes]
    if mesh.digest in digests:
        return digests.index(mesh.digest)
    meshes.append(mesh)
    return len(digests)


def _complete_mass(
    values: dict[str, Any], merged: Callable[[str], np.ndarray], meshes: Sequence[MeshData], dtype: np.dtype
) -> None:
    tensors = values.pop("inertia_tensors", None)
    if tensors is not None:
        values["inertias"], values["principal_axes"] = inertia.principal(tensors)
    if "inertias" in values:
        values.setdefault("principal_axes", inertia.ALIGNED)
        values["inertia_from_shape"] = False

    follows = merged("inertia_from_shape")
    if "densities" in values or follows.any():
        kinds, indices, sizes = np.broadcast_arrays(
            merged("shape_kinds").reshape(-1, 1), merged("shape_meshes").reshape(-1, 1), merged("shape_sizes")
        )
        volumes, moments, axes = inertia.of_shapes(
            kinds[:, 0], sizes.astype(np.float64), indices[:, 0], meshes
        )
        if "densities" in values:
            if (kinds == solids.POINT).any():
                row = np.argmax(kinds[:, 0] == solids.POINT)
                raise ValueError(f"densities needs bodies that have a shape; row {row} has none")
            values["masses"] = _masses(
                "densities times volume", values.pop("densities") * volumes, None, dtype
            )
        if follows.any():
            follows = follows[..., None]
            values["inertias"] = np.where(follows, moments * merged("masses")[..., None], merged("inertias"))
            values["principal_axes"] = np.where(follows, axes, merged("principal_axes"))

    name = "inertias" if tensors is None else "inertia_tensors"
    moments = checks.stacked(name, merged("inertias"), (3,), dtype)
    if "inertias" in values:
        values["inertias"] = moments
    check_inertia(name, moments, merged("masses"), merged("kinematic"), tensors)


def check_inertia(
    name: str,
    moments: np.ndarray,
    masses: np.ndarray,
    kinematic: np.ndarray,
    tensors: np.ndarray | None = None,
) -> None:
    """Raise unless every dynamic body's inertia is positive definite."""
    good = (moments >= np.finfo(moments.dtype).tiny).all(axis=-1) | (masses == 0) | kinematic
    if not good.all():
        shown, item = (moments, (3,)) if tensors is None else (tensors, (3, 3))
        shown = np.broadcast_to(shown, good.shape + item)
        checks.require_all(name, good, shown, "positive definite for a dynamic body", len(item))


def derived(
    changed: Mapping[str, Any], merged: Callable[[str], np.ndarray], dtype: np.dtype
) -> dict[str, Any]:
    """Return the fields that are worked out from those in `changed`."""
    result = {}
    if "inertias" in changed:
        with np.errstate(all="ignore"):  # a static body may have no inertia
            result["gyroscopic_ratios"] = gyroscopic_ratios(Vector.of_columns(merged("inertias"))).to_array()
    if "masses" in changed or "kinematic" in changed:
        massless, kinematic = merged("masses") == 0, merged("kinematic")
        result.update(static=massless & ~kinematic, anchored=massless | kinematic)
    if "linear_damping" in changed or "angular_damping" in changed:
        damping = Vector((merged("linear_damping"), merged("angular_damping"))).to_array().astype(np.float64)
        with np.errstate(divide="ignore"):  # damping of 1 is a rate of minus infinity
            result["decay_rates"] = decay_rate(damping).astype(dtype)
    return result
