"""A world's terrains and obstacles: checking and adding them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import quaternion as quaternions
from .._geometry.grid_checks import MOST_ENTRIES
from .._geometry.obstacle import Obstacle, obstacle_of
from .._geometry.obstacle_sources import read_surface
from .._geometry.terrain import Terrain
from .._support import checks
from .._support.interrupts import in_full
from . import planes
from .options import require_fixed_steps
from .simulation import Simulation

Scenery = tuple[Terrain | Obstacle, ...]  # the terrains first

# A triangle takes nine entries of the table of creases, and up to as many of the tree. The rest is spare.
_MOST_TRIANGLES = MOST_ENTRIES // 32
_COARSEST = 5e-3  # m between the positions that a body can have; float32 is coarser from 65,536 m on
_COARSEST_SHARE = 0.01  # the same, of a terrain's cell or an obstacle's width


def scenery_of(simulation: Simulation) -> Scenery:
    """Return a world's terrains and obstacles."""
    return (*simulation.terrains, *simulation.obstacles)


def checked_obstacle(
    source: Any, position: ArrayLike, quaternion: ArrayLike, scale: ArrayLike | None, **coefficients: float
) -> Obstacle:
    """Return an obstacle, or say what is wrong with it."""
    place, turn = (
        checks.vector("position", position),
        checks.unit_quaternions("quaternion", quaternion, float),
    )
    if turn.shape != (4,):
        raise ValueError(f"quaternion must have shape (4,); got {turn.shape}")
    factors = None if scale is None else _checked_scale("scale", scale)
    label, vertices, faces, unit = read_surface(source)
    with np.errstate(all="ignore"):
        scaled = vertices * (_checked_scale("the file's unit", unit) if factors is None else factors)
    checks.require_finite(f"the scaled vertices of {label}", scaled, 1)
    # Not a product of matrices, which may round two copies of a vertex differently, and so open a seam.
    placed = np.add(quaternions.rotate(turn, scaled), place, order="C")
    return obstacle_of(label, placed, faces, **coefficients)


def _checked_scale(name: str, scale: ArrayLike) -> np.ndarray:
    factors = checks.real_array(name, scale)
    if factors.shape not in ((), (3,)):
        raise ValueError(f"{name} must be one number, or have shape (3,); got {factors.shape}")
    checks.require_all(
        name, np.isfinite(factors) & (factors > 0), factors, "positive and finite", factors.ndim
    )
    return factors


def _require_room(terrains: Sequence[Terrain], obstacles: Sequence[Obstacle]) -> None:
    totals = {
        "heights": (sum(x.heights.size for x in terrains), MOST_ENTRIES),
        "entries of friction and restitution": (
            sum(np.size(x.friction) + np.size(x.restitution) for x in terrains),
            MOST_ENTRIES,
        ),
        "vertices of obstacles": (sum(len(x.vertices) for x in obstacles), MOST_ENTRIES // 3),
        "triangles of obstacles": (sum(len(x.faces) for x in obstacles), _MOST_TRIANGLES),
    }
    for things, (total, most) in totals.items():
        if total > most:
            raise ValueError(f"a world can have {most:,} {things} in all; this would make {total:,}")


def _require_within_reach(piece: Terrain | Obstacle, dtype: np.dtype) -> None:
    """Judge by its nearest part. Bodies that go on to where it is too far bring a `RoundingWarning`."""
    low, high = piece._bounds
    distance = float(np.maximum(np.maximum(low, -high), 0).max())
    argument, size = (
        ("origin", min(piece.spacing)) if isinstance(piece, Terrain) else ("position", (high - low).max())
    )
    if (step := float(np.spacing(dtype.type(distance)))) > min(_COARSEST, _COARSEST_SHARE * size):
        wider = 'Use dtype="float64", or shift' if dtype == np.float32 else "Shift"
        raise ValueError(
            f"{dtype} cannot place bodies on this {type(piece).__name__.lower()}: it is {distance:,.0f} m "
            f"from the world's origin, where positions are {step:.2g} m apart. {wider} its {argument} "
            "and the bodies nearer to zero"
        )


def add(simulation: Simulation, *pieces: Terrain | Obstacle) -> None:
    """Add terrains and obstacles."""
    require_fixed_steps(simulation.method, "terrain or obstacles")
    terrains = [*simulation.terrains, *(x for x in pieces if isinstance(x, Terrain))]
    obstacles = [*simulation.obstacles, *(x for x in pieces if isinstance(x, Obstacle))]
    _require_room(terrains, obstacles)
    for piece in pieces:
        _require_within_reach(piece, simulation.bodies.dtype)
    make_room = planes.making_room(
        simulation, len(simulation.planes), has_triangles=bool(terrains or obstacles)
    )

    def write() -> None:
        make_room()
        simulation.terrains, simulation.obstacles = terrains, obstacles
        simulation.wake(simulation.bodies.everyone)
        simulation.changed()

    in_full(write)
