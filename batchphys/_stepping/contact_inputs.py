"""What the contact stage of a kernel is built from and fed with."""

import numpy as np

from .._formulas import solids
from .._formulas.contact.manifold import ContactOptions
from .._formulas.contact.plane import LARGEST_FRICTION
from .._formulas.contact.scenery import COMPOUNDS, PART_SIZE
from .._geometry.compounds import part_row
from .._geometry.hull_tables import hull_table
from .._geometry.meshes import MeshData
from .._geometry.scenery_tables import contact_tables
from .._storage.simulation import Simulation


def contact_options(simulation: Simulation) -> ContactOptions | None:
    """Return the contact stage that the world needs, if any."""
    if not simulation.has_scenery or simulation.collisions:
        return None
    present = set(np.bincount(simulation.bodies.read("shape_kinds").astype(np.intp)).nonzero()[0].tolist())
    parts = {part.kind for mesh in simulation.meshes for part in mesh.parts if simulation.has_triangles}
    return ContactOptions(
        kinds=tuple(sorted(present | parts)) or (solids.POINT,),
        bounces=any(np.any(surface.restitution) for surface in simulation.surfaces),
        resists_rolling=any(x.rolling_friction or x.spinning_friction for x in simulation.surfaces),
        integrator=simulation.integrator,
        scenery=simulation.has_triangles,
        compounds=bool(parts),
    )


def tables(simulation: Simulation) -> dict[str, np.ndarray]:
    """Return the tables that the contact stage reads."""
    if not simulation.has_scenery or simulation.collisions:
        return {}
    dtype, meshes = simulation.bodies.dtype, simulation.meshes
    found = {"planes": plane_table(simulation).astype(dtype)}
    if simulation.has_triangles:
        meshes, parts = compound_table(meshes)
        found |= {COMPOUNDS: parts.astype(dtype), **contact_tables(simulation.terrains, simulation.obstacles)}
    return found | {"hulls": hull_table(meshes, dtype)}


def compound_table(meshes: list[MeshData]) -> tuple[list[MeshData], np.ndarray]:
    """Return the meshes followed by those of their parts, and the table "compounds", which numbers those."""
    hulls = {x.digest: x for x in (*meshes, *(part.mesh for mesh in meshes for part in mesh.parts)) if x}
    numbers = {digest: index for index, digest in enumerate(hulls)}
    stops = np.cumsum([2 * len(meshes), *(PART_SIZE * len(mesh.parts) for mesh in meshes)])
    rows = [(part.kind, *part_row(part, numbers)) for mesh in meshes for part in mesh.parts]
    return list(hulls.values()), np.concatenate((np.repeat(stops, 2)[1:-1], np.ravel(rows), [0.0]))


def plane_table(simulation: Simulation) -> np.ndarray:
    """Return the table "planes", in float64."""
    entries: list[float] = [len(simulation.planes)]
    for plane in simulation.planes:
        normal = np.array(plane.normal)
        second = np.cross(normal, np.eye(3)[np.argmin(np.abs(normal))])
        second /= np.linalg.norm(second)
        entries += [*np.cross(second, normal), *second, *normal, (normal * plane.point).sum()]
        coefficients = plane.friction, plane.restitution, plane.rolling_friction, plane.spinning_friction
        entries += [min(coefficient, LARGEST_FRICTION) for coefficient in coefficients]
    return np.array(entries, np.float64)
