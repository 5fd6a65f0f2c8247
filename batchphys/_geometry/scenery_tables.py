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
        **_items(tables.TRIANGLES, obstacles, [welded(x.vertices, x.faces) for x in obstacles], 3),
    }


@kept
def crease_tables(obstacles: Sequence[Obstacle]) -> Tables:
    """Return that of their creases, which only contact needs."""
    known = obstacle_tables(obstacles)
    faces = known[tables.TRIANGLES][:-1].reshape(-1, 4)[:, :3].astype(np.int64) // 3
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
    empty = dict.fromkeys(flat, np.zeros(1)) | dict.fromkeys(
        tables.TREE_OF.values(), box_tree(no_boxes, no_boxes, 0)[0]
    )
    return empty | terrain_tables(terrains) | obstacle_tables(obstacles) | crease_tables(obstacles)


def _coating(*coefficients: float) -> list[float]:
    return [min(float(x), LARGEST_FRICTION) for x in coefficients]


def _items(name: str, obstacles: Sequence[Obstacle], items: list[np.ndarray], corners: int) -> Tables:
    """Each item is some vertices of its obstacle. Its box is round the first few."""
    rows, points, first = [], [], 0
    for index, (obstacle, own) in enumerate(zip(obstacles, items, strict=True)):
        rows.append(np.column_stack(((own + first) * 3, np.full(len(own), index * tables.COATING_SIZE))))
        points.append(obstacle.vertices[own[:, :corners].T])
        first += len(obstacle.vertices)
    placed = np.concatenate(points, axis=1)
    tree, order = box_tree(placed.min(axis=0), placed.max(axis=0), tables.ITEM_SIZE[name])
    # The spare entry is for a table with no items, whose start idle lanes still read.
    return {name: np.append(np.concatenate(rows)[order], 0.0), tables.TREE_OF[name]: tree}
