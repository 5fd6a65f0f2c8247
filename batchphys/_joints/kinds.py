"""The kinds of joint, as descriptions that `World.add_joint` takes."""

import math
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from .._storage.selection import Where
from .._support import checks
from .arguments import BREAKING, OF_LENGTH, OF_MOTOR, checked

_CENTRE = (0.0, 0.0, 0.0)
_WINCH_SPEED = 1.0  # m/s; a load that is hauled up so fast hops only 5 cm when the winch stops


class Joint:
    """What `Cable`, `Rod`, `BallJoint`, `Hinge`, `Slider` and `Weld` share. Each describes n joints.

    Every parameter but `collide` is one value, or one for each joint. `World.add_joint` takes the bodies as
    they then stand, so one description can serve many worlds.

    Parameters
    ----------
    first : index or Group
        The bodies at one end. Rows may repeat, and one body pairs with all of the other end.
    second : index, Group or None
        Those at the other end. None is the world.
    first_offsets, second_offsets : array_like, shape (3,) or (n, 3)
        The anchors: from the centre of mass, in metres, body axes. With the world as `second`,
        `second_offsets` are points in it. Except for a cable or a rod, an anchor that is left out is put
        where the other one is, and with neither both are at the first body's centre of mass.
    break_force, break_torque : float or array_like, shape (n,)
        The joint breaks when its mean force or torque over one step passes this, in N or N m.
    collide : bool
        Whether the two bodies still collide with each other, in a world with collisions.
    """

    _kind: ClassVar[str]  # files hold it
    _settable: ClassVar[tuple[str, ...]] = BREAKING

    def __init__(self, first: Where, second: Where, collide: bool, **arguments: Any) -> None:
        if type(self) is Joint:
            raise TypeError("Joint is only the base of Cable, Rod, BallJoint, Hinge, Slider and Weld")
        self._ends, self._collide = (first, second), checks.flag("collide", collide)
        self._arguments = checked(self._kind, arguments)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} to {'the world' if self._ends[1] is None else 'other bodies'}>"


class _OfLength(Joint):
    _settable = (*OF_LENGTH, "break_force")

    def __init__(
        self,
        first: Where,
        second: Where = None,
        length: ArrayLike | None = None,
        *,
        first_offsets: ArrayLike = _CENTRE,
        second_offsets: ArrayLike = _CENTRE,
        max_speed: ArrayLike = _WINCH_SPEED,
        break_force: ArrayLike = math.inf,
        collide: bool = False,
    ) -> None:
        offsets = {"first_offsets": first_offsets, "second_offsets": second_offsets}
        super().__init__(
            first, second, collide, length=length, max_speed=max_speed, break_force=break_force, **offsets
        )


class Cable(_OfLength):
    """Massless cables that do not stretch. One only pulls, and does not bounce when it comes taut.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, collide
        As for every `Joint`.
    length : float or array_like, shape (n,), optional
        In metres. By default the distance between the anchors when it is added.
    max_speed : float or array_like, shape (n,)
        How fast it is wound in or out to a new length from `Joints.set`, in m/s. It may be infinite.

    Examples
    --------
    >>> import batchphys as bp
    >>> world = bp.World()
    >>> load = world.add(positions=(0, 0, -2), masses=3)
    >>> ropes = world.add_joint(bp.Cable(load, None, length=2))
    >>> world.step(10)
    >>> ropes.forces[:, 2].round(2)
    array([29.43])
    """

    _kind = "cable"


class Rod(_OfLength):
    """Massless rods with a ball joint at each end. One keeps its anchors a fixed distance apart.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, collide
        As for every `Joint`.
    length : float or array_like, shape (n,), optional
        In metres, and positive. By default the distance between the anchors when it is added.
    max_speed : float or array_like, shape (n,)
        How fast it goes to a new length from `Joints.set`, in m/s. It may be infinite.
    """

    _kind = "rod"


class BallJoint(Joint):
    """Joints that keep two anchors together, and let the bodies turn freely.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, collide
        As for every `Joint`.
    """

    _kind, _settable = "ball_joint", ("break_force",)

    def __init__(
        self,
        first: Where,
        second: Where = None,
        *,
        first_offsets: ArrayLike | None = None,
        second_offsets: ArrayLike | None = None,
        break_force: ArrayLike = math.inf,
        collide: bool = False,
    ) -> None:
        offsets = {"first_offsets": first_offsets, "second_offsets": second_offsets}
        super().__init__(first, second, collide, break_force=break_force, **offsets)


class Weld(Joint):
    """Joints that keep two anchors together, and the bodies in the relative attitude that they start in.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, break_torque, collide
        As for every `Joint`.
    """

    _kind = "weld"

    def __init__(
        self,
        first: Where,
        second: Where = None,
        *,
        first_offsets: ArrayLike | None = None,
        second_offsets: ArrayLike | None = None,
        break_force: ArrayLike = math.inf,
        break_torque: ArrayLike = math.inf,
        collide: bool = False,
    ) -> None:
        offsets = {"first_offsets": first_offsets, "second_offsets": second_offsets}
        super().__init__(
            first, second, collide, break_force=break_force, break_torque=break_torque, **offsets
        )


class _OnAxis(Joint):
    _settable = (*OF_MOTOR, *BREAKING)

    def __init__(
        self,
        first: Where,
        second: Where = None,
        *,
        axis: ArrayLike,
        first_offsets: ArrayLike | None = None,
        second_offsets: ArrayLike | None = None,
        limits: ArrayLike = (-math.inf, math.inf),
        target_speed: ArrayLike | None = None,
        target_position: ArrayLike | None = None,
        max_effort: ArrayLike = math.inf,
        max_speed: ArrayLike = math.inf,
        break_force: ArrayLike = math.inf,
        break_torque: ArrayLike = math.inf,
        collide: bool = False,
    ) -> None:
        super().__init__(
            first,
            second,
            collide,
            axis=axis,
            first_offsets=first_offsets,
            second_offsets=second_offsets,
            limits=limits,
            target_speed=target_speed,
            target_position=target_position,
            max_effort=max_effort,
            max_speed=max_speed,
            break_force=break_force,
            break_torque=break_torque,
        )


class Hinge(_OnAxis):
    """Joints that keep two anchors together, and let the first body turn only about one axis.

    The angle is that of the first body relative to the second, right-handed about the axis. It is zero as the
    bodies stand when the hinge is added, and counts whole turns.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, break_torque, collide
        As for every `Joint`.
    axis : array_like, shape (3,) or (n, 3)
        In the first body's axes. It is normalised.
    limits : array_like, shape (2,) or (n, 2)
        The least angle and the greatest, in radians. Either may be infinite. A limit does not bounce.
    target_speed : float or array_like, shape (n,), optional
        Gives it a motor that drives to this rate, in rad/s. With 0 and a `max_effort`, that is dry friction.
    target_position : float or array_like, shape (n,), optional
        Or one that drives to this angle, in radians, and holds it.
    max_effort : float or array_like, shape (n,)
        The motor's largest torque, in N m.
    max_speed : float or array_like, shape (n,)
        The fastest that it drives to a position, in rad/s.
    """

    _kind = "hinge"


class Slider(_OnAxis):
    """Joints that let the first body only slide along one axis, without turning relative to the second.

    The travel is that of the first anchor from the second, along the axis.

    Parameters
    ----------
    first, second, first_offsets, second_offsets, break_force, break_torque, collide
        As for every `Joint`.
    axis : array_like, shape (3,) or (n, 3)
        In the first body's axes. It is normalised.
    limits : array_like, shape (2,) or (n, 2)
        The least travel and the greatest, in metres. Either may be infinite. A limit does not bounce.
    target_speed : float or array_like, shape (n,), optional
        Gives it a motor that drives to this rate, in m/s. With 0 and a `max_effort`, that is dry friction.
    target_position : float or array_like, shape (n,), optional
        Or one that drives to this travel, in metres, and holds it.
    max_effort : float or array_like, shape (n,)
        The motor's largest force, in N.
    max_speed : float or array_like, shape (n,)
        The fastest that it drives to a position, in m/s.
    """

    _kind = "slider"


KINDS: dict[str, type[Joint]] = {x._kind: x for x in (Cable, Rod, BallJoint, Hinge, Slider, Weld)}
