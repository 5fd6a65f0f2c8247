"""Terrain and obstacles."""

from typing import Any

from numpy.typing import ArrayLike

from .._geometry.obstacle import Obstacle
from .._geometry.terrain import Terrain
from .._storage import scenery
from .base import WorldBase, edit


class WorldScenery(WorldBase):
    """The part of `World` that gives it a landscape."""

    __slots__ = ()

    @edit("add terrain")
    def add_terrain(
        self,
        heights: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike = (0, 0, 0),
        friction: ArrayLike = 0.5,
        restitution: ArrayLike = 0.0,
        *,
        rolling_friction: float = 0.0,
        spinning_friction: float = 0.0,
    ) -> Terrain:
        """Add static ground from a grid of heights, and wake all bodies.

        It is a sheet: past its edge, and through a hole, bodies fall. Each body's own factors multiply the
        coefficients.

        Parameters
        ----------
        heights : array_like, shape (I, J)
            In metres. ``heights[i, j]`` is at x = i spacing, y = j spacing from `origin`. A NaN, or a masked
            value, makes a hole of the triangles that meet there. It is copied.
        spacing : float or array_like, shape (2,)
            Between nodes, in metres: one value, or one along x and one along y.
        origin : array_like, shape (3,)
            Where node (0, 0) would be at a height of 0, in metres, world axes.
        friction, restitution : float or array_like, shape (I, J) or (I - 1, J - 1)
            As for `add_plane`: one value, or a map with one for each node or for each cell. A map may have
            NaN in holes.
        rolling_friction, spinning_friction : float
            As for `add_plane`, in metres.

        Returns
        -------
        Terrain
        """
        terrain = Terrain(
            heights,
            spacing,
            origin,
            friction,
            restitution,
            rolling_friction=rolling_friction,
            spinning_friction=spinning_friction,
        )
        scenery.add(self._simulation, terrain)
        return terrain

    @edit("add an obstacle")
    def add_obstacle(
        self,
        source: Any,
        position: ArrayLike = (0, 0, 0),
        quaternion: ArrayLike = (0, 0, 0, 1),
        scale: ArrayLike | None = None,
        friction: float = 0.5,
        restitution: float = 0.0,
        *,
        rolling_friction: float = 0.0,
        spinning_friction: float = 0.0,
    ) -> Obstacle:
        """Add a static surface of triangles, which may be open or concave, and wake all bodies.

        Parameters
        ----------
        source : path, trimesh.Trimesh, Shape, or tuple of two arrays
            A file as for `Mesh`, a mesh, or its vertices (V, 3) and faces (F, 3). It is copied. A shape has
            its centre of mass as its origin, and if it is round it gets 20 flat sides.
        position : array_like, shape (3,)
            Where the origin of the source goes, in metres, world axes.
        quaternion : array_like, shape (4,)
            (x, y, z, w), from the axes of the source to the world's.
        scale : float or array_like, shape (3,), optional
            Metres per unit of the source, along its own axes. By default it is 1, or the unit that a COLLADA
            file declares.
        friction, restitution, rolling_friction, spinning_friction : float
            As for `add_plane`.

        Returns
        -------
        Obstacle
        """
        obstacle = scenery.checked_obstacle(
            source,
            position,
            quaternion,
            scale,
            friction=friction,
            restitution=restitution,
            rolling_friction=rolling_friction,
            spinning_friction=spinning_friction,
        )
        scenery.add(self._simulation, obstacle)
        return obstacle

    @property
    def terrains(self) -> tuple[Terrain, ...]:
        """The terrains, in the order that they were added."""
        return tuple(self._simulation.terrains)

    @property
    def obstacles(self) -> tuple[Obstacle, ...]:
        """The obstacles, in the order that they were added."""
        return tuple(self._simulation.obstacles)
