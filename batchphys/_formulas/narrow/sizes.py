"""How large a part is."""

from ..._trace.memory import Memory
from ..._trace.ops import Real, minimum, sqrt, where
from .. import solids
from ..algebra import ZERO, Vector
from ..contact.hull import Hull
from .pair import Part, greater, lesser

MARGIN = 0.02  # of its thickness, for each part: those that are nearer than this are handed to the solver
# A part slides over a ledge of this share of its thickness, plus a few times what its own weight sinks it.
_LEDGE, _SAG_OF_FALL, _HIGHEST_LEDGE = 0.005, 0.4, 0.2


def swing_of(kind: Real, reach: Real, lever: Vector, turn: Real) -> Real:
    """Return how far a turn of its body, in radians, can move a part's surface."""
    return minimum(turn, 2.0) * (where(kind > solids.SPHERE, reach, 0.0) + lever.length())


def ledge_of(thickness: Real, leeway: Real) -> Real:
    """Return the highest edge of something fixed that a part slides over. It falls by `leeway` in a step."""
    return minimum(thickness * _LEDGE + leeway * _SAG_OF_FALL, thickness * _HIGHEST_LEDGE)


def extents(memory: Memory, part: Part, kinds: tuple[int, ...]) -> tuple[Vector, Vector]:
    """Return the low and high corners of a box in world axes, from the centre. Only a hull's is loose."""
    radius, _, length = part.sizes

    def of_box(half: Vector) -> Vector:
        return Vector(Vector(map(abs, row)).dot(half) for row in part.axes)

    def of_kind(kind: int) -> tuple[Vector, Vector]:
        axis = part.axes.T[2]
        if kind == solids.MESH:
            middle, half = Hull(memory, part.mesh).bounds()
            middle, half = part.axes @ (middle * radius), of_box(half * radius)
            return middle - half, middle + half
        if kind == solids.BOX:
            half = of_box(part.sizes * 0.5)
        elif kind in (solids.POINT, solids.SPHERE):
            half = Vector((radius,) * 3)
        elif kind == solids.CAPSULE:
            half = Vector(abs(x) * (length * 0.5) + radius for x in axis)
        else:
            rim = Vector(sqrt(x * x + y * y) * radius for x, y, _ in part.axes)
            (base, _), (top, _) = solids.ends(kind, part.sizes)
            if kind == solids.CONE:
                centre, tip = axis * base, axis * top
                return Vector(map(lesser, centre - rim, tip)), Vector(map(greater, centre + rim, tip))
            half = rim.plus_scaled(Vector(map(abs, axis)), top)
        return -half, half

    return solids.by_kind(part.kind, kinds, of_kind, (ZERO, ZERO))


def reach(memory: Memory, part: Part, kinds: tuple[int, ...]) -> Real:
    """Return the largest distance of a point of the part from its centre."""
    radius, _, length = part.sizes

    def of_kind(kind: int) -> Real:
        if kind == solids.MESH:
            return Hull(memory, part.mesh).reach() * radius
        if kind == solids.CAPSULE:
            return radius + length * 0.5
        if kind in (solids.CYLINDER, solids.CONE):
            (base, _), (top, _) = solids.ends(kind, part.sizes)
            return greater(top, sqrt(base * base + radius * radius))
        return solids.reach(kind, part.sizes)

    return solids.by_kind(part.kind, kinds, of_kind, 0.0)


def inner_radius(memory: Memory, part: Part, kinds: tuple[int, ...]) -> Real:
    """Return the radius of the largest ball about the centre that is inside the part."""
    radius, width, length = part.sizes

    def of_kind(kind: int) -> Real:
        if kind == solids.MESH:
            return Hull(memory, part.mesh).inner_radius() * radius
        if kind == solids.BOX:
            return lesser(lesser(radius, width), length) * 0.5
        if kind == solids.CYLINDER:
            return lesser(radius, length * 0.5)
        if kind == solids.CONE:
            (base, _), (tip, _) = solids.ends(kind, part.sizes)
            return lesser(-base, tip * radius / sqrt(radius * radius + length * length))
        return radius

    return solids.by_kind(part.kind, kinds, of_kind, 0.0)
