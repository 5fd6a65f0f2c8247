"""Rays and range sensors."""

import numpy as np
from numpy.typing import ArrayLike

from .._rays import queries
from .._rays.hits import Hits
from .._storage.claims import READING, Use, with_claim
from .._storage.selection import Where
from .base import WorldBase

_CAST = Use("cast rays", READING)


class WorldRays(WorldBase):
    """The part of `World` that looks along rays."""

    __slots__ = ()

    def raycast(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: ArrayLike = np.inf,
        environments: ArrayLike = -1,
        *,
        layers: ArrayLike = -1,
    ) -> Hits:
        """Return what each ray meets first: a plane, terrain, an obstacle, or a body that has a shape.

        The leading axes of all the arguments broadcast together. A mesh body is seen as its convex hull. A
        ray that starts inside a body or under a plane hits it at a distance of 0.

        Parameters
        ----------
        origins : array_like, shape (..., 3)
            In metres, world axes.
        directions : array_like, shape (..., 3)
            In world axes, of any length but zero.
        max_distance : float or array_like, shape (...)
            In metres. Anything further is missed.
        environments : int or array_like of int, shape (...)
            A ray sees the bodies of its environment and those of -1. With -1 it sees all.
        layers : int or array_like of int, shape (...)
            Masks of 64 bits. A ray sees the bodies whose `layers` share a bit with its own. Scenery is
            always seen.

        Returns
        -------
        Hits

        Examples
        --------
        >>> world = bp.World()
        >>> ball = world.add(shape=bp.Sphere(1), positions=(5, 0, 0))
        >>> world.raycast((0, 0, 0), [(1, 0, 0), (0, 1, 0)]).distances
        array([ 4., inf])
        """
        simulation = self._simulation
        given = simulation, self._caster, origins, directions, max_distance, environments, layers
        return with_claim(simulation.claims, _CAST, queries.raycast, given, {})

    def scan(
        self,
        directions: ArrayLike,
        where: Where = None,
        max_distance: ArrayLike = np.inf,
        *,
        offsets: ArrayLike = (0, 0, 0),
        layers: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return how far each body sees along rays that are fixed to it, as a range sensor does.

        The rays are those of `raycast`, in the body's own environment. They pass through the body itself.

        Parameters
        ----------
        directions : array_like, shape (K, 3), (n, K, 3) or (3,)
            In body axes, of any length but zero: one set for all, a set for each body, or one ray.
        where : index or Group, optional
            A mask, a slice, rows or a handle. By default, all bodies.
        max_distance : float or array_like
            In metres. It broadcasts to the result's shape. Anything further is missed.
        offsets : array_like, shape (3,) or (n, 3)
            Where the rays start, from the centre of mass, in metres, body axes.
        layers : int or array_like of int, shape (n,), optional
            Masks of the layers that are seen. By default, each body's `collides_with`.

        Returns
        -------
        ndarray, shape (n, K), or (n,) for one ray
            In metres. A miss is infinity, and a body whose pose is not finite has NaN.
        """
        simulation = self._simulation
        given = simulation, self._caster, directions, where, max_distance, offsets, layers
        return with_claim(simulation.claims, _CAST, queries.scan, given, {})
