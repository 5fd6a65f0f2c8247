"""Lay out terrain and obstacles for `_formulas.scenery.tables`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from .._formulas.contact.plane import LARGEST_FRICTION
from .._formulas.scenery import tables
from .box_trees import box_tree
from .creases import creases_of, welded
from .obstacle import Obstacle
from .terrain import Terrain

Tables = dict[str, np.ndarray]


def kept(lay_out: Callable[[Sequence[Any]], Tables]) -> Callable[[Sequence[Any]], Tables]:
    """Keep the tables for as long as the first piece lives. Worlds may share them, so none may write."""
    last: WeakKeyDictionary[Any, tuple[list[ref[Any]], Tables]] = WeakKeyDictionary()

    @functools.wraps(lay_out)
    def keeping(pieces: Sequence[Any]) -> Tables:
        if not pieces:
            return {}
        wanted = [ref(piece) for piece in pieces]
        known, result = last.get(pieces[0], ([], {}))
        if list(map(id, known)) != list(map(id, wanted)):  # a live object has one plain reference
            result = lay_out(pieces)
            last[pieces[0]] = wanted, result
        return result

    return keeping


@kept
def terrain_tables(terrains: Sequence[Terrain]) -> Tables:
    """Return the tables of a world's terrains."""
    entries: list[float] = [len(terrains)]
    heights: list[np.ndarray] = []
    maps: list[np.ndarray] = []
    for terrain in terrains:
        grid, level = terrain.heights, terrain.origin[2]
        entries += [*terrain.origin, *terrain.spacing, *grid.shape, sum(map(len, heights))]
        entries += [np.fmin.reduce(grid, axis=None) + level, np.fmax.reduce(grid, axis=None) + level]
        entries += _coating(terrain.rolling_friction, terrain.spinning_friction)
        heights.append(grid.ravel())
        for values in map(np.atleast_2d, (terrain.friction, terrain.restitution)):
            entries += [sum(map(len, maps)), 0.5 * (values.shape == grid.shape), *values.shape]
            maps.append(np.fmin(values, LARGEST_FRICTION).ravel())
    return {
        tables.TERRAINS: np.array(entries),
        tables.HEIGHTS: np.concatenate(heights) if len(heights) > 1 else heights[0],
        tables.MAPS: np.concatenate(maps),
    }


@kept
def obstacle_tables(obstacles: Sequence[Obstacle]) -> Tables:
    """Return the tables of the triangles of a world's obstacles, which share one tree."""
    coatings = [
        _coating(x.friction, x.restitution, x.rolling_friction, x.spinning_friction) for x in obstacles
    ]
    vertices = np.concatenate([x.vertices for x in obstacles])
    return {
        tables.VERTICES: vertices.ravel(),
        tables.COATINGS: np.ravel(coatings),
        **_triangles(obstacles),
    }


@kept
def crease_tables(obstacles: Sequence[Obstacle]) -> Tables:
    """Return that of their creases, which only contact needs."""
    known = obstacle_tables(obstacles)
    faces = known[tables.TRIANGLES][:-1].reshape(-1, tables.TRIANGLE_SIZE)[:, :3].astype(np.int64) // 3
    creases = creases_of(known[tables.VERTICES].reshape(-1, 3), faces)
    return {tables.CREASES: np.append(creases * 3.0, 0.0)}


def contact_tables(terrains: Sequence[Terrain], obstacles: Sequence[Obstacle]) -> Tables:
    """Return all that contact reads, with empty ones for what the world lacks."""
    flat = (
        tables.TERRAINS,
        tables.HEIGHTS,
        tables.MAPS,
        tables.VERTICES,
        tables.COATINGS,
        tables.TRIANGLES,
        tables.CREASES,
    )
    no_boxes = np.zeros((0, 3))
    empty = dict.fromkeys(flat, np.zeros(1)) | {tables.TREE: box_tree(no_boxes, no_boxes, 0)[0]}
    return empty | terrain_tables(terrains) | obstacle_tables(obstacles) | crease_tables(obstacles)


def _coating(*coefficients: float) -> list[float]:
    return [min(float(x), LARGEST_FRICTION) for x in coefficients]


def _triangles(obstacles: Sequence[Obstacle]) -> Tables:
    rows, points, first = [], [], 0
    for index, obstacle in enumerate(obstacles):
        faces = welded(obstacle.vertices, obstacle.faces)
        rows.append(np.column_stack(((faces + first) * 3, np.full(len(faces), index * tables.COATING_SIZE))))
        points.append(obstacle.vertices[faces.T])
        first += len(obstacle.vertices)
    corners = np.concatenate(points, axis=1)
    tree, order = box_tree(corners.min(axis=0), corners.max(axis=0), tables.TRIANGLE_SIZE)
    # The spare entry is for a table with no triangles, whose start idle lanes still read.
    return {tables.TRIANGLES: np.append(np.concatenate(rows)[order], 0.0), tables.TREE: tree}
