"""A part as a core with a radius round it, and the core's farthest point in any direction."""

from ..._trace.memory import Memory
from ..._trace.ops import copysign, multiply_add, select, sqrt, when, where
from .. import solids
from ..algebra import Vector
from ..contact.hull import Hull
from .pair import TINY, Part


class Core:
    """A ball's is a point, a capsule's is a line, and any other part is its own.

    All but a hull are two discs on one axis, swept over a rectangle, where some of the sizes are zero.
    """

    def __init__(self, memory: Memory, part: Part, kinds: tuple[int, ...]) -> None:
        self.part, self.hull = part, Hull(memory, part.mesh) if solids.MESH in kinds else None
        self.is_ball, self.is_box, is_capsule, is_cylinder, is_cone, self.is_hull = (
            solids.is_kind(part.kind, kinds, kind) for kind in range(solids.SPHERE, solids.MESH + 1)
        )
        self.radius = where(self.is_ball | is_capsule, part.sizes[0], 0.0)
        self._rectangle = [where(self.is_box, size * 0.5, 0.0) for size in part.sizes[:2]]
        cone, cylinder = (solids.ends(kind, part.sizes) for kind in (solids.CONE, solids.CYLINDER))
        half = where(self.is_ball, 0.0, cylinder[1][0])
        self.ends = select(is_cone, cone, select(is_cylinder, cylinder, ((-half, 0.0), (half, 0.0))))

    def support(self, towards: Vector) -> Vector:
        """Return the farthest point. Both vectors are in world axes, from the part's centre."""
        x, y, z = local = self.part.axes.T @ towards
        bottom, top = self.ends
        sine = sqrt(multiply_add(x, x, multiply_add(y, y, TINY)))
        height, rim = select(z * (top[0] - bottom[0]) > sine * (bottom[1] - top[1]), top, bottom)
        pairs = zip((x, y), self._rectangle, strict=True)
        point = Vector((*(multiply_add(a, rim / sine, copysign(half, a)) for a, half in pairs), height))
        if hull := self.hull:
            point = when(self.is_hull, lambda: hull.lowest_point(-local) * self.part.sizes[0], point)
        return self.part.axes @ point
