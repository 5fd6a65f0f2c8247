"""Keep only the meshes that a world's bodies have. Those that are left get new numbers, in the same order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._formulas.solids import MESH
from .._geometry.meshes import MeshData
from .bodies import Rows
from .simulation import Simulation

_FIELDS = ("shape_kinds", "shape_meshes")


def keeping(simulation: Simulation, kept: Rows) -> Callable[[], None]:
    """Return the write that frees meshes once only the bodies `kept` are left."""
    if not simulation.meshes:
        return _nothing
    return _write_for(simulation, simulation.meshes, *(simulation.bodies.read(x, kept) for x in _FIELDS))


def reshaping(
    simulation: Simulation, rows: Rows, values: Mapping[str, Any], meshes: list[MeshData]
) -> Callable[[], None]:
    """Return the write that follows those of `values`, whose mesh numbers are places in `meshes`."""
    read = simulation.bodies.read
    written = [name for name in _FIELDS if name in values] if meshes else []
    if all((read(name, rows) == values[name]).all() for name in written):
        return _nothing  # so a reset to the same shapes never looks at the other bodies
    after = {name: np.array(read(name)) for name in _FIELDS}
    for name in written:
        after[name][rows] = values[name]
    return _write_for(simulation, meshes, *after.values())


def _write_for(
    simulation: Simulation, meshes: list[MeshData], kinds: np.ndarray, numbers: np.ndarray
) -> Callable[[], None]:
    has_mesh = kinds == MESH
    old = numbers[has_mesh].astype(np.intp)
    used = np.bincount(old, minlength=len(meshes)) > 0
    if used.all() and len(meshes) == len(simulation.meshes):
        return _nothing
    left = [meshes[index] for index in used.nonzero()[0]]
    new = np.zeros(len(kinds))
    new[has_mesh] = (used.cumsum() - 1)[old]

    def write() -> None:
        simulation.bodies.write("shape_meshes", simulation.bodies.everyone, new)
        simulation.meshes = left
        simulation.changed()  # a plan holds the table of hulls

    return write


def _nothing() -> None:
    pass
