"""A convex part on its way through one step, as the scenery sees it."""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, Tree, converted, mapped, precision, select, where
from .. import narrow, solids
from ..algebra import ZERO, Vector
from ..narrow.cores import Core
from ..narrow.pair import Pair, Part
from ..narrow.sizes import MARGIN, ledge_of, swing_of
from .walk import Sweep, wide

# A body with no shape is a tiny ball, so that its centre stays clearly on one side. Its radius is so many
# roundings of its position, and so many metres for those of large triangles.
_POINT_ROUNDINGS, _LEAST_POINT = 48.0, 2e-9
# Of the thickness. Nothing comes this near from below, so a centre so little under a terrain was put there.
_SUNK = 0.5


class Probe(NamedTuple):
    """Vectors are in world axes."""

    memory: Memory
    kinds: tuple[int, ...]  # that the part may be of
    pair: Pair  # of which the part is the first, and the scenery, which comes towards it, the second
    position: Vector
    lever: Vector  # from the body's centre of mass
    is_point: Mask

    @classmethod
    def of(
        cls,
        memory: Memory,
        part: Part,
        kinds: tuple[int, ...],
        position: Vector,
        lever: Vector,
        travel: Vector,
        turn: Real,
        leeway: Real,
    ) -> "Probe":
        """The body would move by `travel` and turn by `turn` radians. Contact may add `leeway`."""
        kind: Real = memory.trace.symbol(part.kind)
        is_point = solids.is_kind(kind, kinds, solids.POINT)
        radius = sum(map(abs, position)) * (_POINT_ROUNDINGS * float(precision(kind).eps)) + _LEAST_POINT
        kind = where(is_point, float(solids.SPHERE), kind)
        sizes = select(is_point, Vector((radius,) * 3), part.sizes)
        part = part._replace(kind=kind, sizes=sizes)
        kinds = tuple(sorted({max(each, solids.SPHERE) for each in kinds}))
        thickness, reach = narrow.inner_radius(memory, part, kinds), narrow.reach(memory, part, kinds)
        margin = thickness * MARGIN + swing_of(kind, reach, lever, turn) + leeway
        pair = Pair(part, part, ZERO, -travel, margin, thickness, (reach, 0.0), ledge_of(thickness, leeway))
        return cls(memory, kinds, pair, position, lever, is_point)

    @property
    def travel(self) -> Vector:
        """How far it would go in the step."""
        return -self.pair.travel

    @property
    def reach(self) -> Real:
        """The largest distance of a point of it from its centre."""
        return self.pair.reaches[0]

    def travelling(self, travel: Vector) -> "Probe":
        """Return the same on another course."""
        return self._replace(pair=self.pair._replace(travel=-travel))

    def sweep(self, *, of_centre: bool = False) -> Sweep:
        """Return the box that holds it and its margin, or just its centre."""
        pair = self.pair
        low, high = (ZERO, ZERO) if of_centre else narrow.extents(self.memory, pair.first, self.kinds)
        spare = Vector((pair.thickness * MARGIN if of_centre else pair.margin,) * 3)
        # A point rests just inside a terrain, as on a plane, so that an event at the ground sees it arrive.
        drop = where(self.is_point, pair.thickness * 2.0, 0.0)
        sweep = Sweep(self.position, self.travel, low - spare, high + spare, drop, pair.thickness * _SUNK)
        return wide(self.memory, sweep)

    def lowest(self, up: Vector) -> Vector:
        """Return its lowest point, from its centre."""
        if self.kinds == (solids.SPHERE,):
            return up * -self.reach
        core = Core(self.memory, self.pair.first, self.kinds)
        return core.support(-up).plus_scaled(up, -core.radius)

    def may_reach(self, up: Vector, gap: Real) -> Mask:
        """Say whether a gap above a plane comes within the margin during the step."""
        return self.pair.may_touch(-up, gap)

    def may_reach_plane(self, up: Vector, height: Real) -> Mask:
        """The same for its lowest point, if its centre is so high."""
        return self.may_reach(up, up.dot(self.lowest(up), height))

    def narrowed(self, tree: Tree) -> Tree:
        """Return numbers in the world's type."""
        return mapped(lambda x: converted(x, self.memory.trace.dtype), tree)
