"""How the solver's turn changes a body's attitude."""

from ..._trace.ops import Mask, any_of, maximum, not_, sqrt, when
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body
from ..flight import EXACTLY
from ..spinning import middle_moment
from ..transform import turned


def long_axis(body: Body, quaternion: Vector, wanted: Mask) -> Vector:
    """Return the axis of the least moment. Its square is 1 for a line, and 0 if there are two such axes."""
    middle = middle_moment(body.moments)
    wanted = wanted & any_of(x < middle for x in body.moments) & not_(any_of(body.angular_locks))

    def axis() -> Vector:
        return body.axes(quaternion) @ Vector(sqrt(maximum(1.0 - x / middle, 0.0)) for x in body.moments)

    return when(wanted, axis, ZERO)


def rolled_and_swung(quaternion: Vector, axis: Vector, turn: Vector) -> Vector:
    """Return the attitude after a turn. A slender body rolls about its `long_axis` first, as in flight.

    As one turn, a fast roll would bend the swing that the contacts gave it, and its end would sink.
    """

    def rolled() -> tuple[Vector, Vector]:
        roll = axis * axis.dot(turn)
        return rotation.multiply(rotation.exp(roll), quaternion), turn - roll

    return turned(*when(axis.is_nonzero(), rolled, (quaternion, turn)), 1.0, EXACTLY)[0]
