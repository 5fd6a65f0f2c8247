"""Damped springs."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.columns import Columns
from .._storage.selection import Where
from .._trace.ops import select, where
from .builtin import BuiltinModel, Wrench

_CENTRE = (0.0, 0.0, 0.0)


class AnchorSpring(BuiltinModel):
    """Damped springs from bodies to fixed points.

    The tension is ``stiffness * (length - rest_length) + damping * d(length)/dt``. Each parameter is one
    value, one for each spring, or the name of state from `World.add_state`.

    Parameters
    ----------
    anchors : array_like, shape (3,) or (n, 3)
        The fixed ends, in metres, world axes.
    stiffness : float or array_like, shape (n,)
        In N/m.
    damping : float or array_like, shape (n,)
        In N s/m, along the spring.
    rest_length : float or array_like, shape (n,)
        In metres.
    offsets : array_like, shape (3,) or (n, 3)
        Where the springs hold the bodies: from the centre of mass, in metres, body axes.
    where : index or Group, optional
        A row that repeats gets several springs. By default all bodies, and later ones too unless a
        parameter is an array with one value per body.
    """

    _name, _vectors = "anchor_spring", ("anchors", "offsets")

    def __init__(
        self,
        anchors: ArrayLike | str,
        *,
        stiffness: ArrayLike | str,
        damping: ArrayLike | str = 0.0,
        rest_length: ArrayLike | str = 0.0,
        offsets: ArrayLike | str = _CENTRE,
        where: Where = None,
    ) -> None:
        super().__init__(
            where,
            anchors=anchors,
            stiffness=stiffness,
            damping=damping,
            rest_length=rest_length,
            offsets=offsets,
        )

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        end = _End.of(ends[0], parameters["offsets"])
        return [end.pulled(_tension(parameters["anchors"] - end.point, -end.velocity, parameters))]


class Spring(BuiltinModel):
    """Damped springs between pairs of bodies. A spring goes when either of its bodies is removed.

    The tension is ``stiffness * (length - rest_length) + damping * d(length)/dt``. Each parameter is one
    value, one for each spring, or the name of state from `World.add_state`, read on the first body.

    Parameters
    ----------
    first, second : index or Group
        The n bodies at each end. Rows may repeat, and one body pairs with all of the other end.
    stiffness : float or array_like, shape (n,)
        In N/m.
    damping : float or array_like, shape (n,)
        In N s/m, along the spring.
    rest_length : float or array_like, shape (n,)
        In metres.
    first_offsets, second_offsets : array_like, shape (3,) or (n, 3)
        Where the springs hold the bodies: from the centre of mass, in metres, body axes.
    """

    _name, _ends, _vectors = "spring", ("first", "second"), ("first_offsets", "second_offsets")

    def __init__(
        self,
        first: Where,
        second: Where,
        *,
        stiffness: ArrayLike | str,
        damping: ArrayLike | str = 0.0,
        rest_length: ArrayLike | str = 0.0,
        first_offsets: ArrayLike | str = _CENTRE,
        second_offsets: ArrayLike | str = _CENTRE,
    ) -> None:
        offsets = {"first_offsets": first_offsets, "second_offsets": second_offsets}
        super().__init__(
            first, second, stiffness=stiffness, damping=damping, rest_length=rest_length, **offsets
        )

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        first = _End.of(ends[0], parameters["first_offsets"])
        second = _End.of(ends[1], parameters["second_offsets"])
        force = _tension(second.point - first.point, second.velocity - first.velocity, parameters)
        return [first.pulled(force), second.pulled(-force)]


class _End(NamedTuple):
    arm: Vector
    point: Vector
    velocity: Vector

    @classmethod
    def of(cls, body: Columns, offset: Vector) -> "_End":
        position, quaternion, velocity, spin, _ = body.motion()
        arm = rotation.matrix(quaternion) @ offset
        return cls(arm, position + arm, velocity + spin.cross(arm))

    def pulled(self, force: Vector) -> Wrench:
        return force, self.arm.cross(force)


def _tension(span: Vector, span_rate: Vector, parameters: dict[str, Any]) -> Vector:
    """Return the force on the end that `span` starts from."""
    length = span.length()
    along = span * where(length > 0, 1 / length, 0.0)
    stretch = length - parameters["rest_length"]
    force = along * (parameters["stiffness"] * stretch + parameters["damping"] * along.dot(span_rate))
    # With no length the force is zero. So is this, but it has the slopes of a small motion along any line.
    damping = where(span_rate.is_nonzero(), 0.0, parameters["damping"])
    return select(length == 0, span * parameters["stiffness"] + span_rate * damping, force)
