"""Move a body out of the planes. That gives it no speed, so it is never launched."""

from ..._trace.ops import Mask, Real, repeat, select, when, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body
from ..transform import Motion
from .plane import Planes, PlaneView
from .points import Solid

_MOST_ROUNDS = 256.0  # in a narrow funnel, leaving one plane enters another
_SLOP = 3.0  # times the rounding of a gap; landing aims one of them inside, and must not be undone
_OPPOSITE_PLANES = 1e-6  # the squared sine below which two planes leave no way along one and out of the other
_LOCKED = 1e-9  # the squared part of the normal below which locks leave no way out
# A facet ends near the body, so the mouth of a narrow wedge of them is no way out. These hold beside one.
_OPPOSITE_FACETS, _MOST_ROUNDS_OF_FACETS = 0.1, 8.0
_State = tuple[Vector, Vector, Mask]


def pushed_out(planes: Planes, body: Body, solid: Solid, motion: Motion) -> Vector:
    """Return a position at which no part of the body is inside a plane."""
    axes = rotation.matrix(motion.quaternion)
    opposite, most_rounds = select(
        planes.any_is_local(), (_OPPOSITE_FACETS, _MOST_ROUNDS_OF_FACETS), (_OPPOSITE_PLANES, _MOST_ROUNDS)
    )

    # The state is the position, the way of the last push, and whether this round has pushed.
    def visit(plane: PlaneView, state: _State) -> _State:
        position, last, _ = state
        height = plane.height(position)

        def push() -> _State:
            depth = -(height + plane.patch(solid, position, axes, ZERO).lowest)
            outward = plane.normal.zeroed(body.linear_locks)
            # In a wedge, going straight out would enter the last plane again, so go along that one.
            opposed = outward.dot(last)
            along = outward.plus_scaled(last, where(opposed < 0, -opposed / last.dot(last), 0.0))
            way = select(along.dot(outward) > opposite, along, outward)
            freedom = way.dot(outward)
            inside = (depth > plane.rounding(position, solid.reach) * _SLOP) & (freedom > _LOCKED)
            return select(inside, (position.plus_scaled(way, depth / freedom), outward, True), state)

        return when(plane.is_within(position, solid.reach), push, state)

    def one_round(state: tuple[Vector, Vector, Real]) -> tuple[tuple[Vector, Vector, Real], Mask]:
        position, last, rounds = state
        position, last, pushed = planes.over(visit, (position, last, False))
        return (position, last, rounds + 1.0), pushed & (planes.count > 1) & (rounds < most_rounds)

    return repeat(planes.count > 0, one_round, (motion.position, ZERO, 1.0))[0]
