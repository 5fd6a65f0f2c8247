"""The description of a plane that users get."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plane:
    """A static, infinite plane, from `World.add_plane`. Bodies stay on the side that `normal` points to.

    Attributes
    ----------
    normal : tuple of 3 floats
        A unit vector in world axes.
    point : tuple of 3 floats
        A point on the plane, in metres.
    friction, restitution : float
    rolling_friction, spinning_friction : float
        In metres.
    """

    normal: tuple[float, float, float]
    point: tuple[float, float, float]
    friction: float
    restitution: float
    rolling_friction: float
    spinning_friction: float
