"""A world's parts as the broad phase sees them, and the rows from which a kernel places them."""

import math

import numpy as np

from .. import quaternion
from .._backends.rows import allocate_rows
from .._formulas import solids
from .._formulas.algebra import Vector
from .._formulas.collision import bounds
from .._formulas.collision.records import PARTS, Mover, Placed, Role
from .._formulas.contact.plane import LARGEST_FRICTION
from .._formulas.frames import frame_about
from .._formulas.narrow import PLANE
from .._geometry.compounds import part_row
from .._geometry.meshes import MeshData
from .._geometry.plane import Plane
from .._storage.contacts import parts_of
from .._storage.fields import EVERY_ENVIRONMENT
from .._storage.parts import compound_numbers
from .._storage.simulation import Simulation
from .._trace.operations import INDEX
from .colours import turns_of
from .tree import FIRST_ENVIRONMENT, LAST_ENVIRONMENT, LOW, NUMBERS


class Scene:
    """Owners, roles and marks of moving go on through the planes and the cores, as `Parts` do."""

    def __init__(self, simulation: Simulation) -> None:
        bodies, dtype = simulation.bodies, simulation.bodies.dtype
        parts = self.parts = parts_of(simulation)
        count, every, rows = parts.of_bodies, len(parts.rows), parts.rows[: parts.of_bodies]
        planes = slice(count, parts.first_core)
        self.box_rows = allocate_rows(NUMBERS, count, float)
        self.arrays: dict[str, np.ndarray] = {
            bounds.OWNERS: allocate_rows(1, every, INDEX),
            bounds.SHAPES: allocate_rows(bounds.SHAPE_ROWS, count, dtype),
            bounds.IN_COMPOUND: allocate_rows(1, count, bool),
            bounds.LOOSE_BOXES: self.box_rows[LOW:],
            bounds.LAST_ROLES: allocate_rows(1, count, dtype),
            bounds.ROLES: allocate_rows(1, every, INDEX),
            bounds.MOVED: allocate_rows(1, every, bool),
            **PARTS.arrays(PARTS.zeros(every, dtype)),
        }
        self.owners, self.roles, self.moved = (
            self.arrays[x][0, :every] for x in (bounds.OWNERS, bounds.ROLES, bounds.MOVED)
        )
        self.boxes = self.box_rows[:, :count]
        self.owners[:] = parts.rows
        self.owners[planes] = bodies.count + parts.numbers[planes]
        self.meshes = self._describe_shapes(simulation)

        self.has_core = np.zeros(every, bool)  # a ball is its own, unless it is in a compound
        self.has_core[:count] = (parts.kinds[:count] > solids.SPHERE) | self.arrays[bounds.IN_COMPOUND][
            0, :count
        ]
        self.turns = np.zeros(every, np.int8)
        self.turns[:count], self.turns[planes] = turns_of(bodies.read("environments"))[rows], 1
        environments = bodies.read("environments")[rows]
        anywhere = environments == EVERY_ENVIRONMENT
        self.boxes[FIRST_ENVIRONMENT] = np.where(anywhere, -np.inf, environments)
        self.boxes[LAST_ENVIRONMENT] = np.where(anywhere, np.inf, environments)
        self.filters = np.array([bodies.read(name)[rows] for name in ("layers", "collides_with")])
        self.filters[:, (parts.kinds[:count] == solids.POINT) | (not simulation.collisions)] = 0
        order = np.lexsort((*self.filters, environments))
        self.groups = np.zeros(count)
        self.groups[order[1:]] = (
            np.diff(np.vstack((self.filters, environments))[:, order]).any(axis=0).cumsum()
        )

        self.planes = np.zeros((parts.planes, 4))  # every box reaches one of zeros, as a facet's is
        self.plane_movers = [Mover(copies=-1.0)] * parts.planes
        for index, plane in enumerate(simulation.planes):
            self.planes[index] = *plane.normal, np.dot(plane.normal, plane.point)
            self.plane_movers[index] = _mover(plane)
            PARTS.put(self.arrays[PARTS.name], count + index, _placed(plane))
        self._plane_roles = Role.PRESENT + Role.ROUND * (parts.kinds[planes] == PLANE)

    def forget(self) -> None:
        """Have every part count as moved when it is next placed."""
        self.arrays[bounds.LAST_ROLES][...] = -1

    def mend_planes(self) -> None:
        """Undo what the kernel's last vector has written past the bodies' parts."""
        planes = slice(self.parts.of_bodies, self.parts.first_core)
        self.roles[planes], self.moved[planes] = self._plane_roles, False

    def _describe_shapes(self, simulation: Simulation) -> list[MeshData]:
        """Fill in the rows of shapes. Return the meshes whose hulls they number."""
        bodies, parts, count = simulation.bodies, self.parts, self.parts.of_bodies
        every = (part.mesh for mesh in simulation.meshes for part in mesh.parts if part.mesh)
        hulls = {mesh.digest: mesh for mesh in (*simulation.meshes, *every) if not mesh.parts}
        numbers = {digest: index for index, digest in enumerate(hulls)}
        shapes, rows = self.arrays[bounds.SHAPES][:, :count], parts.rows[:count]
        renumbered = np.array([*(numbers.get(mesh.digest, 0) for mesh in simulation.meshes), 0])
        shapes[0] = parts.kinds[:count]
        shapes[1] = renumbered[
            np.where(shapes[0] == solids.MESH, bodies.read("shape_meshes")[rows], -1).astype(np.intp)
        ]
        compound = compound_numbers(bodies, simulation.meshes)[rows]
        self.arrays[bounds.IN_COMPOUND][0, :count] = compound >= 0
        self.has_compounds = bool((compound >= 0).any())
        for index in np.unique(compound[compound >= 0]):
            table = [part_row(part, numbers) for part in simulation.meshes[index].parts]
            shapes[1:, compound == index] = np.array(table)[parts.numbers[:count][compound == index]].T
        return list(hulls.values())


def _placed(plane: Plane) -> Placed:
    axes = np.array(frame_about(Vector(plane.normal)), float)
    return Placed(
        low=Vector((-math.inf,) * 3),
        thickness=math.inf,
        high=Vector((math.inf,) * 3),
        position=Vector(np.multiply(plane.normal, np.dot(plane.normal, plane.point))),
        kind=PLANE,
        quaternion=Vector(quaternion.from_matrix(axes.T)),
    )


def _mover(plane: Plane) -> Mover:
    coefficients = plane.friction, plane.restitution, plane.rolling_friction, plane.spinning_friction
    friction, restitution, rolling, spinning = (min(x, LARGEST_FRICTION) for x in coefficients)
    return Mover(friction=friction, restitution=restitution, rolling=rolling, spinning=spinning, copies=0.0)
