"""Read bodies' shapes back, as the objects that users give."""

import numpy as np

from .._formulas.solids import MESH, POINT
from .._geometry.shapes import Shape, restored
from .bodies import Rows, listed
from .simulation import Simulation


def of_each(simulation: Simulation, rows: Rows) -> list[Shape | None]:
    """Return one shape for each row."""
    described = np.column_stack((_families(simulation, rows), simulation.bodies.read("shape_sizes", rows)))
    distinct, places = np.unique(described, axis=0, return_inverse=True)
    shapes = [_shape(simulation, int(row[0]), row[1:]) for row in distinct]
    return [shapes[place] for place in places.ravel().tolist()]


def grouped(simulation: Simulation, rows: Rows) -> list[tuple[Shape | None, np.ndarray]]:
    """Return a shape of many sizes for each kind or mesh, with its rows."""
    families, sizes = _families(simulation, rows), simulation.bodies.read("shape_sizes", rows)
    order, every = np.argsort(families, kind="stable"), listed(rows)
    distinct, starts = np.unique(families[order], return_index=True)
    members = zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)
    return [(_shape(simulation, family, sizes[places]), every[places]) for family, places in members]


def _families(simulation: Simulation, rows: Rows) -> np.ndarray:
    """Return each body's kind. Meshes are the last kind, so theirs can count on from there."""
    kinds, numbers = (
        simulation.bodies.read(x, rows).astype(np.intp) for x in ("shape_kinds", "shape_meshes")
    )
    return np.where(kinds == MESH, MESH + numbers, kinds)


def _shape(simulation: Simulation, family: int, sizes: np.ndarray) -> Shape | None:
    mesh = simulation.meshes[family - MESH] if family >= MESH else None
    return None if family == POINT else restored(min(family, MESH), sizes, mesh)
