"""Terrain and obstacles as the header and the arrays of a file, and back. Worlds and recordings are alike."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._geometry.obstacle import Obstacle, obstacle_of
from .._geometry.terrain import Terrain
from .._storage.scenery import Scenery
from .._support.archives import expect_array

TERRAINS, OBSTACLES = "terrains", "obstacles"
_KINDS = {TERRAINS: Terrain, OBSTACLES: Obstacle}
_GRID = np.float64, (None, None)
_ARRAYS: dict[str, dict[str, tuple[Any, tuple[int | None, ...]]]] = {
    TERRAINS: {"heights": _GRID, "friction": _GRID, "restitution": _GRID},
    OBSTACLES: {"vertices": (np.float64, (None, 3)), "faces": (np.int64, (None, 3))},
}
_MAY_BE_NUMBERS = ("friction", "restitution")


def scenery_as_data(scenery: Scenery) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return entries for a header, and arrays. Each attribute of a piece is in one or the other."""
    header: dict[str, list[dict[str, Any]]] = {}
    arrays = {}
    for kind, cls in _KINDS.items():
        for index, piece in enumerate(x for x in scenery if isinstance(x, cls)):
            values = {field.name: getattr(piece, field.name) for field in dataclasses.fields(piece)}
            own = [name for name, value in values.items() if isinstance(value, np.ndarray)]
            arrays.update({f"{kind}/{index}/{name}": values.pop(name) for name in own})
            header.setdefault(kind, []).append(values)
    return header, arrays


def take_scenery(header: Mapping[str, Any], arrays: dict[str, Any]) -> Scenery:
    """Check the scenery, which may come from a damaged file, and take its arrays out of `arrays`."""
    scenery = []
    for kind in _KINDS:
        for index, numbers in enumerate(header.get(kind, ())):
            try:
                scenery.append(_piece(kind, f"{kind}/{index}", numbers, arrays))
            except (ValueError, TypeError) as error:
                raise ValueError(f"{kind}/{index} is not sound: {error}") from None
    if strays := sorted(key for key in arrays if key.partition("/")[0] in _KINDS):
        raise ValueError(f"it holds scenery that its header does not account for: {strays[:5]}")
    return tuple(scenery)


def _piece(kind: str, here: str, numbers: Any, arrays: dict[str, Any]) -> Terrain | Obstacle:
    values = dict(numbers)
    for name, (dtype, shape) in _ARRAYS[kind].items():
        if not (name in _MAY_BE_NUMBERS and name in values):
            values[name] = np.ascontiguousarray(expect_array(arrays, f"{here}/{name}", dtype, shape))
            del arrays[f"{here}/{name}"]
    if differing := values.keys() ^ {field.name for field in dataclasses.fields(_KINDS[kind])}:
        raise ValueError(f"it lacks, or should not have, {sorted(differing)}")
    return Terrain._of_own_arrays(**values) if kind == TERRAINS else obstacle_of("it", **values)
