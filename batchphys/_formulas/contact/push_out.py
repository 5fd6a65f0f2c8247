"""Move a body out of the planes. That gives it no speed, so it is never launched."""

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, repeat, select, when
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body
from ..transform import Motion
from .plane import PlaneView, over_planes, plane_count
from .points import Solid

_MOST_ROUNDS = 256.0  # in a narrow wedge, leaving one plane enters the other


def pushed_out(memory: Memory, body: Body, solid: Solid, motion: Motion) -> Vector:
    """Return a position at which no part of the body is inside a plane."""
    axes, planes = rotation.matrix(motion.quaternion), plane_count(memory)

    def visit(plane: PlaneView, state: tuple[Vector, Mask]) -> tuple[Vector, Mask]:
        position, moved = state
        height = plane.height(position)

        def push() -> tuple[Vector, Mask]:
            depth = -(height + solid.patch(plane.axes.times(axes), ZERO).lowest)
            way = plane.normal.zeroed(body.linear_locks)
            freedom = way.dot(way)
            inside = (depth > plane.rounding(position, solid.reach)) & (freedom > 1e-9)
            return select(inside, position.plus_scaled(way, depth / freedom), position), moved | inside

        return when(height < solid.reach, push, state)

    def one_round(state: tuple[Vector, Real]) -> tuple[tuple[Vector, Real], Mask]:
        (position, moved), rounds = over_planes(memory, visit, (state[0], False)), state[1]
        return (position, rounds + 1.0), moved & (planes > 1) & (rounds < _MOST_ROUNDS)

    return repeat(planes > 0, one_round, (motion.position, 1.0))[0]
