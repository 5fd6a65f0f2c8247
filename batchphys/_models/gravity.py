"""The gravity of a planet at the origin."""

from typing import Any

from numpy.typing import ArrayLike

from .._formulas.algebra import Vector
from .._formulas.body import Body
from .._formulas.columns import Columns
from .._storage.selection import Where
from .._trace.ops import Real, sqrt
from .builtin import BuiltinModel, Wrench

EARTH_MU = 3.986004418e14  # m^3/s^2, WGS 84
_EARTH_RADIUS = 6378137.0  # m, WGS 84


class CentralGravity(BuiltinModel):
    """The pull of an oblate planet at the origin, whose pole is world Z.

    It adds to the world's uniform gravity, so pass ``gravity=(0, 0, 0)`` to `World`. Each parameter is
    one value, one for each body in `where`, or the name of state from `World.add_state`.

    Parameters
    ----------
    mu : float or array_like, shape (n,)
        G times the planet's mass, in m^3/s^2. The default is the Earth's.
    j2 : float or array_like, shape (n,)
        The second zonal harmonic. The Earth's is 1.08263e-3.
    radius : float or array_like, shape (n,)
        The equatorial radius that `j2` refers to, in metres. The default is the Earth's.
    where : index or Group, optional
        By default all bodies, and later ones too unless a parameter is an array with one value per body.
    """

    _name, _signed, _gravitational = "central_gravity", ("j2",), True

    def __init__(
        self,
        mu: ArrayLike | str = EARTH_MU,
        *,
        j2: ArrayLike | str = 0.0,
        radius: ArrayLike | str = _EARTH_RADIUS,
        where: Where = None,
    ) -> None:
        super().__init__(where, mu=mu, j2=j2, radius=radius)

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        # Minus the gradient of -mu / r (1 - J2 (R / r)^2 (3 sin^2(latitude) - 1) / 2).
        (x, y, z), squared = _direction(ends[0])
        oblateness = 1.5 * parameters["j2"] * (parameters["radius"] * parameters["radius"]) / squared
        across = 1 + oblateness * (1 - 5 * z * z)
        pull = Vector((x * across, y * across, z * (across + 2 * oblateness)))
        return [(pull * (-parameters["mu"] / squared * ends[0].scalar("masses")), None)]


class GravityGradient(BuiltinModel):
    """The torque ``3 mu / r^3 (u x I u)`` of a planet at the origin, where u points away from it.

    Parameters
    ----------
    mu : float, array_like of shape (n,), or the name of state from `World.add_state`
        G times the planet's mass, in m^3/s^2. The default is the Earth's.
    where : index or Group, optional
        By default all bodies, and later ones too unless `mu` is an array with one value per body.
    """

    _name, _gravitational = "gravity_gradient", True

    def __init__(self, mu: ArrayLike | str = EARTH_MU, *, where: Where = None) -> None:
        super().__init__(where, mu=mu)

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        outward, squared = _direction(ends[0])
        torque = outward.cross(Body(ends[0]).inertia_times(ends[0].vector("quaternions"), outward))
        return [(None, torque * (3 * parameters["mu"] / squared / sqrt(squared)))]


def _direction(body: Columns) -> tuple[Vector, Real]:
    """Return the unit vector from the origin, and the squared distance."""
    position = body.vector("positions")
    squared = position.dot(position)
    return position * (1 / sqrt(squared)), squared
