"""Keep interpolated bodies out of planes and terrain, which they may have bounced on between two frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas import solids
from .._formulas.algebra import Vector
from .._geometry.terrain import Terrain
from .layout import BODY, meshes_of


def reaches_of(tables: Mapping[str, Any]) -> np.ndarray:
    """Return the radius of a ball around each body's centre of mass that holds its shape, (N,)."""
    kinds, sizes = tables[BODY + "shape_kinds"], tables[BODY + "shape_sizes"]
    reaches = np.zeros(len(kinds))
    for kind in np.unique(kinds):
        reaches[kinds == kind] = solids.reach(kind, Vector.of_columns(sizes[kinds == kind]))
    of_meshes = np.array([np.linalg.norm(vertices, axis=1).max() for vertices, _ in meshes_of(tables)])
    has_mesh = kinds == solids.MESH
    reaches[has_mesh] *= of_meshes[tables[BODY + "shape_meshes"][has_mesh]]
    return reaches


def clear_of_planes(
    position: Vector, start: Vector, end: Vector, reaches: np.ndarray, planes: np.ndarray
) -> Vector:
    """Lift bodies that are within reach of a plane, and nearer to it than at both `start` and `end`."""
    for normal, point in (map(Vector, plane) for plane in planes):
        height, first, last = ((place - point).dot(normal) for place in (position, start, end))
        lift = np.minimum(np.minimum(first, last), reaches) - height
        in_front = np.maximum(first, last) >= 0  # or else the plane was not there yet
        position = position.plus_scaled(normal, np.where(in_front & (lift > 0), lift, 0.0))
    return position


def clear_of_terrain(
    position: Vector, start: Vector, end: Vector, reaches: np.ndarray, terrain: Terrain
) -> Vector:
    """The same, by the height over the ground, for bodies that are over it all three times.

    The distance to a triangle's plane would also lift a ball that only passes close over a ridge.
    """
    gap, first, last = (place[2] - terrain.height(place.to_array()) for place in (position, start, end))
    least = np.minimum(np.minimum(first, last), reaches)
    too_low = (least >= 0) & (gap < least)
    normals = np.zeros((*gap.shape, 3))
    normals[too_low] = terrain.normal(position.to_array()[too_low])
    # Along the normal, or a body that dips into a cliff would jump to its top.
    return position.plus_scaled(
        Vector.of_columns(normals), np.where(too_low, least - gap, 0.0) * normals[..., 2]
    )
