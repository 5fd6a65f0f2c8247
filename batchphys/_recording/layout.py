"""The named arrays that make a recording. They are the same in memory, in `.npz` and in HDF5."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas.solids import MESH
from .._geometry.planet import Planet
from .._snapshots.scenery import OBSTACLES, TERRAINS
from .._support.archives import expect_array
from .fields import BUILT_IN, CONTACTS, Quantity, is_ragged, quantity_of
from .joints import JOINT_TABLES, KINDS, SWITCHES, WORLD, KeptJoints
from .ragged import RAGGED, Ragged

KIND, VERSION = "recording", 4
FIELD, BODY = "fields/", "bodies/"
ALL_STOPPED = "all_stopped"  # in the header of a finished run with `until_stopped`
MASSES_VARY = "masses_vary"  # in the header if the world had a mass model
COLLIDES = "collisions"  # in the header if the world had them
PLANET = "planet"  # in the header if the force models had one: its radius, flattening and spin
JOINTS = "joints"  # in the header if the recorded bodies had any

# Each is the type, and the shape of one entry.
BODY_TABLES: dict[str, tuple[Any, tuple[int, ...]]] = {
    "ids": (np.int64, ()),
    "shape_kinds": (np.int64, ()),
    "shape_sizes": (np.float64, (3,)),
    "shape_meshes": (np.int64, ()),
    "masses": (np.float64, ()),
    "inertias": (np.float64, (3,)),
    "principal_axes": (np.float64, (4,)),
    "weights": (np.float64, (3,)),
}
SCENE_TABLES: dict[str, tuple[Any, tuple[int, ...]]] = {
    "meshes/counts": (np.int64, (2,)),
    "meshes/vertices": (np.float64, (3,)),
    "meshes/faces": (np.int64, (3,)),
    "planes": (np.float64, (2, 3)),
}
_RAGGED_ENTRIES = frozenset(name for field in RAGGED.values() for name in field.tables)


def version_of(header: Mapping[str, Any]) -> int:
    """Return the oldest format that holds a recording. Before 2, "contacts" could only be state."""
    if header.get(JOINTS):
        return 4
    if TERRAINS in header or OBSTACLES in header:
        return 3
    return 2 if is_ragged(header, CONTACTS) else 1


def is_framed(name: str) -> bool:
    """Say whether a table's first axes are frames and bodies."""
    return name == "present" or name.startswith(FIELD)


def is_bulky(name: str) -> bool:
    """Say whether a table may be too large to read whole."""
    return is_framed(name) or name in _RAGGED_ENTRIES


def meshes_of(tables: Mapping[str, Any]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the vertices and the faces of each mesh."""
    ends = tables["meshes/counts"].cumsum(axis=0)
    vertices, faces = (
        np.split(tables["meshes/vertices"], ends[:, 0]),
        np.split(tables["meshes/faces"], ends[:, 1]),
    )
    return list(zip(vertices[:-1], faces[:-1], strict=True))


def check_layout(header: Mapping[str, Any], tables: Mapping[str, Any]) -> None:
    """Raise unless what came from a file is a consistent recording. It reads no bulky table."""
    times = expect_array(tables, "times", np.float64, (None,))
    _require(
        np.isfinite(times).all() and (np.diff(times) >= 0).all(), "its times are not finite and in order"
    )
    frames, count = len(times), len(expect_array(tables, BODY + "ids", np.int64, (None,)))
    expect_array(tables, "present", bool, (frames, count))
    for name, (dtype, item) in BODY_TABLES.items():
        _require(
            np.isfinite(expect_array(tables, BODY + name, dtype, (count, *item))).all(), f"{name} has NaN"
        )
    for name, (dtype, item) in SCENE_TABLES.items():
        _require(np.isfinite(expect_array(tables, name, dtype, (None, *item))).all(), f"{name} has NaN")
    _require(isinstance(header["fields"], list), "its fields are not a list")
    _require(isinstance(header.get(ALL_STOPPED, False), bool), f"{ALL_STOPPED} is not true or false")
    built_in = header.get(BUILT_IN, [])
    _require(
        isinstance(built_in, list) and set(built_in) <= set(header["fields"]),
        f"{BUILT_IN} is not a list of its fields",
    )
    for name in header["fields"]:
        if is_ragged(header, name):
            _check_ragged(tables, RAGGED[name], frames)
        else:
            _check_field(tables, name, quantity_of(header, name), frames, count)
    for name, ranges in header["groups"].items():
        _require(all(list(map(type, pair)) == [int, int] for pair in ranges), f"group {name!r} has bad ids")
    _check_scene(tables)
    if PLANET in header:
        _check_planet(header[PLANET])
    if header.get(JOINTS):
        _check_joints(tables, frames)


def _check_field(
    tables: Mapping[str, Any], name: str, known: Quantity | None, frames: int, count: int
) -> None:
    table = tables[FIELD + name]
    dtype = bool if known and not known.units else np.float32 if table.dtype == np.float32 else np.float64
    expect_array(tables, FIELD + name, dtype, (frames, count, *(known.shape if known else table.shape[2:])))


def _check_ragged(tables: Mapping[str, Any], field: Ragged, frames: int) -> None:
    counts = expect_array(tables, field.counts, np.int64, (frames,))
    _require((counts >= 0).all(), f"{field.counts} is negative")
    total = sum(counts.tolist())
    for name, (dtype, item) in field.tables.items():
        expect_array(tables, name, dtype, (total, *item))


def _check_scene(tables: Mapping[str, Any]) -> None:
    counts, kinds = tables["meshes/counts"], tables[BODY + "shape_kinds"]
    totals = [len(tables["meshes/vertices"]), len(tables["meshes/faces"])]
    _require((counts > 0).all() and counts.sum(axis=0).tolist() == totals, "meshes/counts does not add up")
    for vertices, faces in meshes_of(tables):
        _require(((faces >= 0) & (faces < len(vertices))).all(), "a mesh has faces without vertices")
    _require(((kinds >= 0) & (kinds <= MESH)).all(), "it has an unknown kind of shape")
    used = tables[BODY + "shape_meshes"][kinds == MESH]
    _require(((used >= 0) & (used < len(counts))).all(), "a body's mesh is missing")
    _require(tables[BODY + "principal_axes"].any(axis=1).all(), "principal_axes has a zero quaternion")
    _require(tables["planes"][:, 0].any(axis=1).all(), "a plane has no normal")


def _check_planet(numbers: Any) -> None:
    is_triple = isinstance(numbers, list) and [type(x) in (int, float) for x in numbers] == [True] * 3
    _require(is_triple, f"{PLANET} is not three numbers")
    Planet(*numbers)


def _check_joints(tables: Mapping[str, Any], frames: int) -> None:
    count = len(expect_array(tables, "joints/kinds", np.int64, (None,)))
    for name, (dtype, item) in JOINT_TABLES.items():
        expect_array(tables, name, dtype, (count, *item))
    kinds, bodies, offsets = KeptJoints.of_tables(tables)
    _require(((kinds >= 0) & (kinds < len(KINDS))).all(), "it has an unknown kind of joint")
    _require((bodies >= (0, WORLD)).all(), "joints/bodies has a negative id")
    _require(np.isfinite(offsets).all(), "joints/offsets has NaN")
    switches = expect_array(tables, SWITCHES, np.int64, (None, 2))
    # A frame that Ctrl-C cut short may have left its switches.
    _require(((switches >= 0) & (switches < (frames + 1, count))).all(), f"{SWITCHES} is out of range")


def _require(good: Any, fault: str) -> None:
    if not good:
        raise ValueError(fault)
