"""Check the arguments of `raycast` and `scan`, aim their rays, and collect the results."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.rays.ray import NOTHING, Ray
from .._storage import filters
from .._storage.bodies import listed
from .._storage.selection import Where, select_rows
from .._storage.simulation import Simulation
from .._support import checks
from .caster import Caster, Fans
from .hits import Hits


def raycast(
    simulation: Simulation,
    caster: Caster,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    environments: ArrayLike,
    layers: ArrayLike,
) -> Hits:
    """Return what rays in world axes hit."""
    starts, ways = checks.stacked("origins", origins, (3,), np.float64), _unit_directions(directions)
    ranges = _ranges(max_distance)
    places = _integers(filters.environments, "environments", environments)
    masks = _integers(filters.bit_masks, "layers", layers)
    shape = checks.common_shape(
        origins=starts.shape[:-1],
        directions=ways.shape[:-1],
        max_distance=ranges.shape,
        environments=places.shape,
        layers=masks.shape,
    )
    count, dtype = math.prod(shape), simulation.bodies.dtype
    starts, ways = (np.broadcast_to(x, (*shape, 3)).reshape(count, 1, 3) for x in (starts, ways))
    places, masks = (x.ravel() if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in (places, masks))

    def aim(groups: slice, rays: np.ndarray) -> None:
        rays[:3], rays[3:] = (np.moveaxis(x[groups], 2, 0) for x in (starts, ways))

    distances, rows = np.empty(count, dtype), np.empty(count, np.intp)
    normals, points = np.empty((count, 3), dtype), np.empty((count, 3), dtype)
    fans = Fans(count, 1, aim, np.broadcast_to(ranges, shape).reshape(count, 1), places, masks, None)
    with caster.lock, np.errstate(all="ignore"):
        for groups, rays, hits in caster.cast(fans):
            ray, (distance, row, *normal) = Ray(Vector(rays[:3, :, 0]), Vector(rays[3:, :, 0])), hits[..., 0]
            missed = row == NOTHING
            distances[groups], rows[groups] = np.where(missed, np.inf, distance), row
            points[groups] = ray.at(np.where(missed, np.nan, distance)).to_array()
            normals[groups] = _scaled_to_unit(Vector(np.where(missed, np.nan, normal))).to_array()
    return Hits(
        distances.reshape(shape), rows.reshape(shape), *(x.reshape(*shape, 3) for x in (normals, points))
    )


def scan(
    simulation: Simulation,
    caster: Caster,
    directions: ArrayLike,
    where: Where,
    max_distance: ArrayLike,
    offsets: ArrayLike,
    layers: ArrayLike | None,
) -> np.ndarray:
    """Return how far bodies see along their own axes."""
    bodies = simulation.bodies
    rows = select_rows(bodies, where)
    own_rows, ways, ranges = listed(rows), _unit_directions(directions), _ranges(max_distance)
    count = len(own_rows)
    if ways.ndim > 3 or (ways.ndim == 3 and len(ways) not in (1, count)):
        raise ValueError(
            f"directions must have shape (3,), (K, 3), or ({count}, K, 3) for a set each; got {ways.shape}"
        )
    shape = (count, *ways.shape[-2:-1])
    width = math.prod(shape[1:])
    try:
        ranges = np.broadcast_to(ranges, shape).reshape(count, width)
    except ValueError:
        raise ValueError(
            f"max_distance must broadcast to the result's shape {shape}; got {ranges.shape}"
        ) from None
    arms = checks.per_body("offsets", offsets, (3,), count)
    masks = (
        bodies.read("collides_with", rows)
        if layers is None
        else filters.bit_masks("layers", layers, count, None)
    )
    positions, quaternions = (bodies.read(name, rows).astype(float) for name in ("positions", "quaternions"))
    with np.errstate(all="ignore"):
        turn = rotation.matrix(Vector.of_columns(quaternions))
        starts = np.array(turn.add_product(Vector.of_columns(positions), Vector.of_columns(arms)))
    lost = ~np.isfinite(starts).all(axis=0)  # a NaN in the turn gets here, whatever the offset
    if lost.any():
        ranges = np.where(lost[:, None], -1.0, ranges)
    turns = np.array(turn)[..., None]
    ways = np.moveaxis(np.array(ways, ndmin=3), 2, 0).copy()
    along = np.broadcast_to(ways, (3, count, width))

    def aim(groups: slice, rays: np.ndarray) -> None:
        rays[:3] = starts[:, groups, None]
        for row, out in zip(turns[:, :, groups], rays[3:], strict=True):
            out[...] = Vector(row).dot(tuple(along[:, groups]))

    distances = np.empty((count, width), bodies.dtype)
    fans = Fans(count, width, aim, ranges, bodies.read("environments", rows), masks.ravel(), own_rows)
    with caster.lock, np.errstate(all="ignore"):
        for groups, _, hits in caster.cast(fans):
            distances[groups] = np.where(hits[1] == NOTHING, np.inf, hits[0])
    distances[lost] = np.nan
    return distances.reshape(shape)


def _unit_directions(directions: ArrayLike) -> np.ndarray:
    given = checks.stacked("directions", directions, (3,), np.float64)
    with np.errstate(all="ignore"):
        unit = _scaled_to_unit(Vector.of_columns(given))
    checks.require_all("directions", np.isfinite(unit[0]), given, "non-zero", 1)
    return unit.to_array()


def _scaled_to_unit(vector: Vector) -> Vector:
    """Its squares may underflow or overflow, so it is first divided by its largest component."""
    x, y, z = map(np.abs, vector)
    return rotation.normalised(vector.over(Vector((np.maximum(np.maximum(x, y), z),) * 3)))


def _ranges(max_distance: ArrayLike) -> np.ndarray:
    ranges = checks.real_array("max_distance", max_distance)
    checks.require_all("max_distance", ranges >= 0, ranges, "zero or positive, or infinity")
    return ranges


def _integers(convert: Any, name: str, value: Any) -> np.ndarray:
    """Apply the check of a body's field to an array of any shape."""
    array = np.asanyarray(value, None if hasattr(value, "__array__") else object)
    return convert(name, array.ravel() if array.ndim else array, None, None).reshape(array.shape)
