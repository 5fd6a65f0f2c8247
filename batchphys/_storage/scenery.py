"""A world's terrains and obstacles: checking and adding them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import quaternion as quaternions
from .._geometry.obstacle import Obstacle
from .._geometry.terrain import Terrain
from .._support.interrupts import in_full
from . import planes
from .options import require_fixed_steps
from .simulation import Simulation


def checked_terrain(
    heights: ArrayLike,
    spacing: ArrayLike,
    origin: ArrayLike,
    friction: ArrayLike,
    restitution: ArrayLike,
    rolling_friction: float,
    spinning_friction: float,
) -> Terrain:
    """Return a terrain, or say what is wrong with it."""
    rough, bouncy = (np.array(x, float)[()] for x in (friction, restitution))
    return Terrain(
        np.array(heights, float, order="C"),
        tuple(np.broadcast_to(spacing, 2).astype(float).tolist()),
        tuple(np.array(origin, float).tolist()),
        rough,
        bouncy,
        rolling_friction,
        spinning_friction,
    )


def checked_obstacle(
    source: Any, position: ArrayLike, quaternion: ArrayLike, scale: ArrayLike, *coefficients: float
) -> Obstacle:
    """Return an obstacle, or say what is wrong with it."""
    vertices, faces = source if isinstance(source, tuple) else (source.vertices, source.faces)
    vertices = quaternions.rotate(quaternion, np.array(vertices, float) * scale) + position
    return Obstacle(np.ascontiguousarray(vertices), np.array(faces, np.int64), *coefficients)


def add(simulation: Simulation, *pieces: Terrain | Obstacle) -> None:
    """Add terrains and obstacles."""
    require_fixed_steps(simulation.method, "terrain or obstacles")
    terrains = [*simulation.terrains, *(x for x in pieces if isinstance(x, Terrain))]
    obstacles = [*simulation.obstacles, *(x for x in pieces if isinstance(x, Obstacle))]
    make_room = planes.making_room(
        simulation, len(simulation.planes), has_triangles=bool(terrains or obstacles)
    )

    def write() -> None:
        make_room()
        simulation.terrains, simulation.obstacles = terrains, obstacles
        simulation.wake(simulation.bodies.everyone)
        simulation.changed()

    in_full(write)
