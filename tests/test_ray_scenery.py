"""Rays against planes, terrain and obstacles, held to closed forms and to trying every triangle."""

import numpy as np
import pytest
import trimesh
from helpers import assert_close
from test_ray_shapes import assert_distances, unit

MAP = np.array([2_600_000.3, 5_200_000.7, 1500.1])
DOWN = (0, 0, -1)


def mesh_of(heights, spacing):
    """A grid's vertices, and its triangles that are not holes."""
    i, j = np.indices(heights.shape)
    vertices = np.stack([i * spacing[0], j * spacing[1], heights], axis=-1).reshape(-1, 3)
    first, across = (i * heights.shape[1] + j)[:-1, :-1].reshape(-1, 1), heights.shape[1]
    faces = np.vstack([first + np.array([0, across, across + 1]), first + np.array([0, across + 1, 1])])
    return np.nan_to_num(vertices), faces[np.isfinite(vertices[faces]).all(axis=(1, 2))]


def by_every_triangle(vertices, faces, origins, directions):
    """Distances and normals, from origin + t direction = a + u (b - a) + v (c - a) and Cramer's rule."""
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    closing = directions @ normals.T
    moments = np.cross(origins, directions)
    u, v = ((moments @ e.T + directions @ np.cross(a, e).T) / closing for e in (a - c, b - a))
    t = ((a * normals).sum(axis=1) - origins @ normals.T) / closing
    t[(u < 0) | (v < 0) | (u + v > 1) | (t < 0)] = np.inf
    first = t.argmin(axis=1)
    sides = -np.sign(closing[np.arange(len(t)), first])
    return t.min(axis=1), unit(normals[first]) * sides[:, None]


def add_sheet(world, kind, heights, spacing, origin=(0, 0, 0)):
    if kind == "terrain":
        return world.add_terrain(heights, spacing, origin)
    return world.add_obstacle(mesh_of(heights, spacing), origin)


def hills(rng, shape, roughness):
    i, j = np.indices(shape)
    return 3 * np.sin(i / 7) * np.cos(j / 5) + 0.3 * i - 0.2 * j + rng.normal(size=shape) * roughness


either_sheet = pytest.mark.parametrize("kind", ["terrain", "obstacle"])


def test_planes(make_world):
    world = make_world()
    world.add_plane((0, 3, 4), MAP)
    world.add_plane((-1, 0, 0), MAP + np.array([2, 0, 0]))
    hits = world.raycast(MAP + np.array([0, 0, 10]), [DOWN, (0, -1, 0), (1, 0, 0), (0, 0, 1), (0, 4, -2.999)])
    assert_distances(hits.distances, [10, 40 / 3, 2, np.inf, np.inf], 1e-12)
    assert_close(hits.normals[:3], [(0, 0.6, 0.8), (0, 0.6, 0.8), (-1, 0, 0)])
    assert hits.rows[:3].tolist() == [-1] * 3
    under = world.raycast(MAP - np.array([0, 0, 1]), [DOWN, (0, 0, 1)], max_distance=0)
    assert under.distances.tolist() == [0, 0] and under.normals[:, 2].tolist() == [1, -1]
    assert world.raycast(MAP, [DOWN, (0, 0, 1), (-1, 0, 0)]).distances.tolist() == [0, np.inf, np.inf]


@either_sheet
@pytest.mark.parametrize(
    ("shape", "roughness", "origin"),
    [((70, 37), 0.02, (0, 0, 0)), ((18, 65), 1, MAP), ((2, 2), 1, (1, 2, 3)), ((3, 300), 0.1, (0, 0, 0))],
)
def test_a_sheet_with_holes_from_both_sides(make_world, rng, kind, shape, roughness, origin):
    heights, spacing = hills(rng, shape, roughness), (0.7, 0.3)
    if heights.size > 4:
        heights[rng.random(shape) < 0.03] = heights[15:34, 15:34] = np.nan
    vertices, faces = mesh_of(heights, spacing)
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    origins = (rng.uniform(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, (600, 3)) + origin) - origin
    directions = unit(rng.uniform(low, high, (600, 3)) - origins)
    expected, normals = by_every_triangle(vertices, faces, origins, directions)
    met = np.isfinite(expected)
    assert min((normals[met, 2] > 0).sum(), (normals[met, 2] < 0).sum(), (~met).sum()) > 30

    world = make_world()
    add_sheet(world, kind, heights, spacing, origin)
    hits = world.raycast(origins + origin, directions)
    tolerance = 1e-7 if kind == "obstacle" and origin is MAP else 1e-9  # its vertices are rounded there
    assert_distances(hits.distances, expected, tolerance)
    assert_close(hits.normals[met], normals[met], tolerance)
    assert (hits.rows[met] == -1).all()
    ranges = expected[met] * [[0.999], [1.001]]
    limited = world.raycast((origins + origin)[met], directions[met], ranges).distances
    assert np.isinf(limited[0]).all() and (limited[1] == hits.distances[met]).all()


@either_sheet
@pytest.mark.parametrize("origin", [(0, 0, 0), MAP], ids=["near", "on a map"])
@pytest.mark.parametrize("slope", [0, 0.3])
def test_nothing_slips_through_nodes_or_edges(make_world, rng, kind, origin, slope):
    heights, spacing = rng.uniform(-0.1, 0.1, (35, 35)) * slope, (0.7, 0.3)
    world = make_world()
    add_sheet(world, kind, heights, spacing, origin)
    nodes = mesh_of(heights, spacing)[0].reshape(35, 35, 3)
    ends = nodes[1:-1, 1:-1], nodes[2:, 1:-1], nodes[1:-1, 2:], nodes[2:, 2:]
    aims = np.concatenate([(0.7 * ends[0] + 0.3 * end).reshape(-1, 3) for end in ends]) + origin
    # Each is steeper than any triangle, so it can cross the sheet only where it is aimed.
    descent = 1 if slope else 1e-4
    level = [(0, 0), (1, 0), (0, -1), (0.7, 0.3), (-0.7, 0.3), (0.31, -0.57)]
    for way in unit(np.array([(*xy, (-1) ** index * descent) for index, xy in enumerate(level)])):
        assert_close(world.raycast(aims - 5 * way, way).distances, 5, 1e-8 / descent)


@pytest.mark.parametrize(
    ("level", "lift", "relief", "back"), [(0.3, 1500.1, 0, 5), (1500.1, 0.3, 1e-4, 5), (0, 0, 0.01, 1e6)]
)
def test_nothing_slips_through_high_terrain_or_from_far_away(make_world, rng, level, lift, relief, back):
    heights = level + rng.uniform(-relief, relief, (40, 40))
    world = make_world()
    world.add_terrain(heights, 0.7, (0, 0, lift))
    aims = mesh_of(heights, (0.7, 0.7))[0].reshape(40, 40, 3)[1:-1, 1:-1] + (0, 0, lift)
    directions = unit(rng.normal(size=(4, *aims.shape)) * (1, 1, 0)) - (0, 0, 5 * relief or 1)
    found = world.raycast(aims - back * unit(directions), directions).distances
    assert_close(found, back, 1e-7)


def test_terrain_holds_to_its_very_rim_and_that_of_its_holes(make_world, rng):
    heights = rng.normal(size=(33, 21))
    heights[rng.random(heights.shape) < 0.1] = heights[5:16, 5:12] = np.nan
    world = make_world()
    world.add_terrain(heights, (0.1, 0.3))
    vertices, faces = mesh_of(heights, (0.1, 0.3))
    hits = world.raycast(vertices * (1, 1, 0) + (0, 0, 10), DOWN)
    is_used = np.isin(np.arange(len(vertices)), faces)
    assert_distances(hits.distances, np.where(is_used, 10 - vertices[:, 2], np.inf), 1e-9)
    beyond = world.raycast([(-1e-9, 1, 9), (3.2 + 1e-9, 1, 9), (1, -1e-9, 9), (1, 6 + 1e-9, 9)], DOWN)
    assert np.isinf(beyond.distances).all()


def test_a_spike_is_not_skipped_wherever_it_is(make_world):
    heights = np.add.outer(np.zeros(70), np.arange(70) * 0.5)
    diagonal = np.arange(1, 69)
    heights[diagonal, diagonal] += 10
    world = make_world()
    world.add_terrain(heights, 1)
    origins = np.column_stack([np.full(68, -5), diagonal, diagonal * 0.5 + 9.99])
    assert_close(world.raycast(origins, (1, 0, 0)).distances, diagonal + 4.999, 1e-9)
    assert np.isinf(world.raycast(origins + np.array([0, 0, 0.02]), (1, 0, 0)).distances).all()


def test_long_rays_over_a_large_bowl(make_world, rng):
    side, spacing, curvature = 1500, 2.0, 1e-4
    squares = (np.arange(side) * spacing - 1500) ** 2
    world = make_world()
    world.add_terrain(curvature * np.add.outer(squares, squares), spacing, MAP - (1500, 1500, 0))
    angles, climbs = rng.uniform(0, 2 * np.pi, 200), rng.uniform(-0.1, 0.1, 200)
    hits = world.raycast(
        MAP + np.array([0, 0, 50]), np.column_stack([np.cos(angles), np.sin(angles), climbs])
    )
    reach = (climbs + np.sqrt(climbs**2 + 200 * curvature)) / (2 * curvature)
    # Triangles are up to curvature spacing^2 / 2 above the paraboloid, and rays close on it at 0.14 or more.
    early = reach * np.hypot(1, climbs) - hits.distances
    assert (early > 0).all() and (early < curvature * spacing**2 / 2 / 0.14).all() and reach.max() > 1300


def test_the_nearest_of_everything_is_hit(make_world, dtype):
    world = make_world(dtype=dtype)
    world.add_plane()
    for level, width in ((2, 4), (1, 5), (5, 1)):
        world.add_terrain(np.zeros((2 + level, 7)), (width / (1 + level), 0.2), (0, 0, level))
    for level, width in ((4, 2), (3, 3)):
        add_sheet(world, "obstacle", np.zeros((2, 2)), (width, 1), (0, 0, level))
    hits = world.raycast([(x + 0.5, 0.5, 6) for x in range(6)], DOWN)
    assert_close(hits.distances, [1, 2, 3, 4, 5, 6])
    assert hits.distances.dtype == dtype


def test_no_ray_leaves_a_closed_obstacle(make_world):
    ball = trimesh.creation.icosphere(4)
    world = make_world()
    vertices = world.add_obstacle(ball, MAP, (1, 2, 3, 4), (3, 2, 1)).vertices
    aims = np.vstack([vertices, vertices[ball.edges_unique].mean(axis=1)])
    origin = MAP + np.array([0.1, 0.2, 0.3])
    assert_close(world.raycast(origin, aims - origin).points, aims, 1e-8)


def test_a_ray_in_the_plane_of_a_triangle_misses_it_if_it_passes_by(make_world, rng):
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
    world = make_world()
    world.add_obstacle((np.array([(0, 0), (4, 0), (0, 0.5)]) @ axes, [(0, 1, 2)]))
    origins = np.column_stack([np.full(3000, -1), rng.uniform(0.6, 1, 3000)]) @ axes
    assert np.isinf(world.raycast(origins, axes[0]).distances).all()
