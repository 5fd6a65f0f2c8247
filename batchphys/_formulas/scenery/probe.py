"""A convex part on its way through one step, as the scenery sees it."""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, Tree, converted, mapped, precision, select, where
from .. import narrow, solids
from ..algebra import ZERO, Vector
from ..narrow.pair import Pair, Part, lesser
from ..narrow.sizes import MARGIN, ledge_of, swing_of
from .corners import CoreAtHand
from .walk import Sweep, wide

# A body with no shape is a tiny ball, so that its centre stays clearly on one side. Its radius is so many
# roundings of its position, and so many metres for those of large triangles.
_POINT_ROUNDINGS, _LEAST_POINT = 48.0, 2e-9
# Of the thickness. Nothing comes this near from below, so a centre so little under a terrain was put there.
_SUNK = 0.5
_SLAP = 0.7  # when one end of a rod lands, the other speeds up by about half
_MOST_FOLLOWED = 0.25  # radians; a hit may well stop a faster turn before it is made


class Probe(NamedTuple):
    """Vectors are in world axes."""

    memory: Memory
    kinds: tuple[int, ...]  # that the part may be of
    pair: Pair  # of which the part is the first, and the scenery, which comes towards it, the second
    position: Vector
    lever: Vector  # from the body's centre of mass
    is_point: Mask
    turn: Vector  # of its body in the step, in radians
    near: Real  # a gap that counts as a touch. The pair's margin also has room for the turn
    core: CoreAtHand | None = None  # only once it is near something

    @classmethod
    def of(
        cls,
        memory: Memory,
        part: Part,
        kinds: tuple[int, ...],
        position: Vector,
        lever: Vector,
        travel: Vector,
        turn: Vector,
        leeway: Real,
    ) -> "Probe":
        """The body would move by `travel` and turn by `turn`. Contact may add `leeway`."""
        kind: Real = memory.trace.symbol(part.kind)
        is_point = solids.is_kind(kind, kinds, solids.POINT)
        radius = sum(map(abs, position)) * (_POINT_ROUNDINGS * float(precision(kind).eps)) + _LEAST_POINT
        kind = where(is_point, float(solids.SPHERE), kind)
        sizes = select(is_point, Vector((radius,) * 3), part.sizes)
        part = part._replace(kind=kind, sizes=sizes)
        kinds = tuple(sorted({max(each, solids.SPHERE) for each in kinds}))
        thickness, reach = narrow.inner_radius(memory, part, kinds), narrow.reach(memory, part, kinds)
        near = thickness * MARGIN + leeway
        margin = near + swing_of(kind, reach, lever, turn.length())
        pair = Pair(part, part, ZERO, -travel, margin, thickness, (reach, 0.0), ledge_of(thickness, leeway))
        return cls(memory, kinds, pair, position, lever, is_point, turn, near)

    def with_core(self) -> "Probe":
        """Return the same, ready to be asked for its lowest points."""
        return self._replace(core=CoreAtHand(self.memory, self.pair.first, self.kinds))

    @property
    def travel(self) -> Vector:
        """How far it would go in the step."""
        return -self.pair.travel

    @property
    def reach(self) -> Real:
        """The largest distance of a point of it from its centre."""
        return self.pair.reaches[0]

    @property
    def has_corners(self) -> Mask:
        """Whether it is a box or a hull, whose points of contact turn with it."""
        return solids.is_kind(self.pair.first.kind, self.kinds, *solids.WITH_CORNERS)

    @property
    def is_slow(self) -> Mask:
        """Whether it is at rest, or nearly."""
        return self.travel.length() < self.near

    def midway(self, arm: Vector) -> Vector:
        """Return where a point of it is at the middle of the step, from the body's centre of mass.

        A rolling stone that struck with its corners where they were at the start would lose far too much.
        """
        share = lesser(_MOST_FOLLOWED / self.turn.length(), 0.5)
        return (arm + self.lever).plus_scaled(
            self.turn.cross(self.lever + select(self.has_corners, arm, ZERO)), share
        )

    def travelling(self, travel: Vector) -> "Probe":
        """Return the same on another course."""
        return self._replace(pair=self.pair._replace(travel=-travel))

    def sweep(self, *, of_centre: bool = False) -> Sweep:
        """Return the box that holds it and its margin, or just its centre."""
        pair = self.pair
        low, high = (ZERO, ZERO) if of_centre else narrow.extents(self.memory, pair.first, self.kinds)
        if self.core and not of_centre:
            low, high = self.core.extents((low, high))
        spare = Vector((pair.thickness * _SUNK if of_centre else pair.margin,) * 3)
        # A point rests just inside a terrain, as on a plane, so that an event at the ground sees it arrive.
        drop = where(self.is_point, pair.thickness * 2.0, 0.0)
        sweep = Sweep(self.position, self.travel, low - spare, high + spare, drop, pair.thickness * _SUNK)
        return wide(self.memory, sweep)

    def may_reach(self, up: Vector, gap: Real) -> Mask:
        """Say whether a gap above a plane comes within the margin during the step."""
        return self.pair.may_touch(-up, gap)

    def rise(self, up: Vector) -> Real:
        """Return how far its centre moves up in the step. A fall counts for more, the more slender it is."""
        rise = up.dot(self.travel + self.turn.cross(self.lever))
        return rise + lesser(rise, 0.0) * (1.0 - self.pair.thickness / self.reach) * _SLAP

    def may_reach_plane(self, up: Vector, height: Real) -> Mask:
        """Say whether it comes near a plane that its centre is so high above, as its points now move."""
        assert self.core
        tilted, rise = up.cross(self.turn), self.rise(up)
        first, last = (0.0, 0.0) if self.kinds == (solids.SPHERE,) else self.core.depths(up, up + tilted)
        return height - self.core.radius + lesser(-first, rise - last) <= self.near

    def may_land(self, up: Vector, arm: Vector, gap: Real) -> Mask:
        """The same for one point."""
        return gap + lesser(up.cross(self.turn).dot(arm, self.rise(up)), 0.0) <= self.near

    def narrowed(self, tree: Tree) -> Tree:
        """Return numbers in the world's type."""
        return mapped(lambda x: converted(x, self.memory.trace.dtype), tree)
