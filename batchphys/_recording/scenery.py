"""What a recording keeps once rather than in every frame: shapes, inertias and planes."""

import numpy as np

from .._formulas.solids import MESH
from .._models.masses import state_at
from .._storage.bodies import Rows
from .._storage.simulation import Simulation
from .layout import BODY, BODY_TABLES


def describe_bodies(
    simulation: Simulation, rows: Rows, known_meshes: dict[bytes, int]
) -> dict[str, np.ndarray]:
    """Return new entries of the body tables, and of the mesh tables for what this adds to `known_meshes`."""
    bodies = simulation.bodies
    state = state_at(simulation)
    derived = {"ids": bodies.ids[rows], "masses": state.masses[rows], "inertias": state.inertias[rows]}
    pulled = derived["masses"] * bodies.read("gravity_scale", rows) * ~bodies.read("anchored", rows)
    derived["weights"] = pulled[:, None] * simulation.gravity
    tables = {
        BODY + name: np.array(derived[name] if name in derived else bodies.read(name, rows), dtype, order="C")
        for name, (dtype, _) in BODY_TABLES.items()
    }
    has_mesh, indices = tables[BODY + "shape_kinds"] == MESH, tables[BODY + "shape_meshes"]
    used, which = np.unique(indices[has_mesh], return_inverse=True)
    meshes = [simulation.meshes[index] for index in used]
    new = list({mesh.digest: mesh for mesh in meshes if mesh.digest not in known_meshes}.values())
    for mesh in new:
        known_meshes[mesh.digest] = len(known_meshes)
    indices[has_mesh] = np.array([known_meshes[mesh.digest] for mesh in meshes], np.int64)[which]
    return tables | {
        "meshes/counts": np.array([(len(m.vertices), len(m.faces)) for m in new], np.int64).reshape(-1, 2),
        "meshes/vertices": np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in new)]),
        "meshes/faces": np.concatenate([np.empty((0, 3), np.int64), *(mesh.faces for mesh in new)]),
    }


def describe_planes(simulation: Simulation) -> np.ndarray:
    """Return each plane's normal and point, (P, 2, 3)."""
    return np.array([(plane.normal, plane.point) for plane in simulation.planes], np.float64).reshape(
        -1, 2, 3
    )
