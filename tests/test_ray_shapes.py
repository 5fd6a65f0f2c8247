"""Rays against each kind of body, held to signed distances that are worked out here."""

import itertools

import numpy as np
import pytest
import trimesh
from helpers import assert_close, matrices_of
from scipy.spatial import ConvexHull

import batchphys as bp

CORNERS = np.random.default_rng(3).normal(size=(40, 3)) * (1, 0.5, 0.3)
ROCK = bp.Mesh(trimesh.Trimesh(CORNERS), 0.7, convex_hull=True)
ROUND = (bp.Capsule, bp.Cylinder, bp.Cone)
PLAIN = [bp.Sphere(0.7), bp.Box((0.5, 1, 2)), *(kind(0.6, 1.5) for kind in ROUND), ROCK]
AWKWARD = [
    bp.Box((1e-4, 1, 30)),
    *(kind(*sizes) for kind in ROUND for sizes in ((1e-3, 20), (5, 1e-3), (1e-7, 3e-7))),
    bp.Sphere(1e-7),
    bp.Mesh(trimesh.creation.icosphere(3), 1e-5),
]


def outside(shape, points):
    """A convex function that is zero on a shape's surface, with a slope of one on its faces."""
    across, z = np.hypot(points[..., 0], points[..., 1]), points[..., 2]
    if isinstance(shape, bp.Mesh):
        planes = ConvexHull(shape.vertices).equations
        return (points @ planes[:, :3].T + planes[:, 3] * shape.scale).max(axis=-1)
    if isinstance(shape, bp.Box):
        return (np.abs(points) - shape.size / 2).max(axis=-1)
    radius, length = shape.radius, getattr(shape, "length", 0)
    if isinstance(shape, bp.Cylinder):
        return np.maximum(across - radius, np.abs(z) - length / 2)
    if isinstance(shape, bp.Cone):
        side = (across * length - (0.75 * length - z) * radius) / np.hypot(radius, length)
        return np.maximum(side, -length / 4 - z)
    return np.hypot(across, np.maximum(np.abs(z) - length / 2, 0)) - radius


def extents(shape):
    if isinstance(shape, bp.Mesh):
        return np.ptp(shape.vertices, axis=0) * shape.scale
    if isinstance(shape, bp.Box):
        return shape.size
    height = getattr(shape, "length", 0) + 2 * shape.radius * isinstance(shape, bp.Sphere | bp.Capsule)
    return np.array([2 * shape.radius, 2 * shape.radius, height])


def searched(shape, origins, directions):
    """Each ray's distance by bisection, and how deep it gets, in the shape's own axes."""
    if isinstance(shape, bp.Mesh):
        planes = ConvexHull(shape.vertices).equations
        heights, rates = origins @ planes[:, :3].T + planes[:, 3] * shape.scale, directions @ planes[:, :3].T

    def value(t):
        if isinstance(shape, bp.Mesh):
            return (heights + rates * t[:, None]).max(axis=1)
        return outside(shape, origins + directions * t[:, None])

    low = np.zeros(len(origins))
    high = np.linalg.norm(origins, axis=1) + 2 * extents(shape).max()
    for _ in range(90):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        rising = value(left) <= value(right)
        low, high = np.where(rising, low, left), np.where(rising, right, high)
    depths, low = -value(high), np.zeros(len(origins))
    for _ in range(60):
        middle = (low + high) / 2
        before = value(middle) > 0
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return np.where(depths > 0, high, np.inf), depths


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_distances(actual, expected, atol):
    np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))
    assert_close(actual, expected, atol)


@pytest.mark.parametrize("shape", PLAIN + AWKWARD, ids=repr)
def test_a_turned_shape_is_hit_where_bisection_says(make_world, rng, shape):
    box, size, count = extents(shape), extents(shape).max(), 300
    aims = rng.uniform(-0.6, 0.6, (count, 3)) * box
    # Half come from every side, and half from near the shape: along a slender one, or from inside.
    origins = rng.normal(size=(count, 3)) * np.repeat([[2 * size] * 3, 0.5 * box], count // 2, axis=0)
    directions = unit(aims - origins)
    expected, depths = searched(shape, origins, directions)
    clear = np.abs(depths) > 1e-6 * box.min()

    world, position, quaternion = make_world(), rng.normal(size=3) * size, rng.normal(size=4)
    world.add(count=2)
    world.add(shape=shape, positions=position, quaternions=quaternion)
    turn = matrices_of(quaternion)
    hits = world.raycast(origins @ turn.T + position, directions @ turn.T * 3)
    assert_distances(hits.distances[clear], expected[clear], 1e-10 * size)
    inside, met = outside(shape, origins) < 0, np.isfinite(hits.distances)
    assert inside.any() and (met & ~inside).sum() > 30 and (~met).sum() > 10
    assert (hits.distances[inside] == 0).all() and (hits.rows[met] == 2).all()
    assert_close(hits.normals[inside], -directions[inside] @ turn.T)

    points, normals = (hits.points[met & ~inside] - position) @ turn, hits.normals[met & ~inside] @ turn
    assert_close(outside(shape, points), 0, 1e-13 * size)
    step = 1e-6 * box.min()
    slopes = [
        outside(shape, points + step * axis) - outside(shape, points - step * axis) for axis in np.eye(3)
    ]
    assert_close(normals, np.transpose(slopes) / (2 * step), 1e-4)


@pytest.mark.parametrize("shape", [*PLAIN[:5], bp.Cone(1, 1), bp.Mesh(trimesh.creation.box())], ids=repr)
def test_rays_along_axes_diagonals_and_a_cone_s_side(make_world, shape):
    ways = unit(np.array([x for x in itertools.product((-1, 0, 1), repeat=3) if any(x)]))
    places = np.array(list(itertools.product((-2, 0, 0.125, 2), (-0.25, 0), (-2, 0, 0.75, 2.75))))
    origins, directions = np.repeat(places, len(ways), axis=0), np.tile(ways, (len(places), 1))
    expected, depths = searched(shape, origins, directions)
    world = make_world()
    world.add(shape=shape)
    hits = world.raycast(origins, directions)
    clear = np.abs(depths) > 1e-9
    assert_distances(hits.distances[clear], expected[clear], 1e-7)  # a cone's tip is a double root
    met = np.isfinite(hits.distances)  # one that only touches may miss, but may not hit somewhere else
    assert (outside(shape, hits.points[met]) < 1e-7).all()
    assert_close(np.linalg.norm(hits.normals[met], axis=1), 1)


def test_rays_exactly_along_a_box_s_faces_and_edges_hit_it(make_world):
    world = make_world()
    world.add(shape=bp.Box(2))
    hits = world.raycast([(-5, y, z) for y in (-1, 0, 1) for z in (-1, 0, 1)], (1, 0, 0))
    assert (hits.distances == 4).all() and (hits.normals == (-1, 0, 0)).all()
    assert world.raycast((1, 0, 0), [(1, 0, 0), (-1, 0, 0)]).distances.tolist() == [np.inf, 0]


@pytest.mark.parametrize("shape", [bp.Sphere(1e-3), *(kind(1e-3, 1e-2) for kind in ROUND)], ids=repr)
def test_a_small_shape_far_away_is_grazed_or_missed(make_world, shape):
    world = make_world()
    world.add(shape=shape, positions=(7e6, 0, 0))
    radius = 7.5e-4 if isinstance(shape, bp.Cone) else 1e-3
    across = radius * np.array([0, 0.6, 1 - 1e-9, 1 + 1e-9])
    hits = world.raycast(across[:, None] * (0, 1, 0), (1, 0, 0))
    assert_distances(hits.distances, [*(7e6 - np.sqrt(radius**2 - across[:3] ** 2)), np.inf], 2e-9)
    assert_close(unit(hits.normals[1, :2]), (-0.8, 0.6))


@pytest.mark.parametrize("shape", PLAIN, ids=repr)
def test_what_is_behind_or_out_of_range_is_missed(make_world, shape):
    world = make_world()
    world.add(shape=shape, positions=(5, 0, 0))
    distance = world.raycast((0, 0, 0), (1, 0, 0)).distances
    found = world.raycast((0, 0, 0), [[(1, 0, 0)], [(-1, 0, 0)]], [distance, distance - 1e-9, 0]).distances
    assert found.tolist() == [[distance, np.inf, np.inf], [np.inf] * 3]


def test_a_mesh_is_seen_as_its_hull_and_a_compound_as_its_parts(make_world):
    world = make_world()
    world.add(shape=bp.Mesh(trimesh.creation.annulus(0.5, 1, 0.2)))
    world.add(shape=bp.Compound([(bp.Box(0.2), (x, 0, 0)) for x in (-1, 1)]), positions=(0, 5, 0))
    assert_close(world.raycast([(0, 0, 1), (0, 5, 1), (1, 5, 1)], (0, 0, -1)).distances, (0.9, np.inf, 0.9))


def test_a_crowd_of_compounds_and_sizes_is_the_nearest_of_its_parts(make_world, rng, dtype):
    parts = [(shape, rng.normal(size=3), rng.normal(size=4)) for shape in PLAIN]
    other = bp.Mesh(trimesh.creation.icosahedron(), (0.5, 1.5))
    world = make_world(dtype=dtype, collisions=True)
    for shape in (
        other,
        bp.Compound(parts, (0.5, 2)),
        bp.Capsule((1, 0.2), (0.1, 3)),
        bp.Compound(parts[4:], (1, 1)),
    ):
        world.add(shape=shape, positions=rng.normal(size=(2, 3)) * 3, quaternions=rng.normal(size=(2, 4)))
    origins, directions = rng.normal(size=(2, 300, 3)) * [[[4]], [[1]]]
    directions = unit(directions - origins / 4)

    expected = np.full((len(world), len(origins)), np.inf)
    for row, (shape, position, turn) in enumerate(
        zip(world.shapes(), world.positions, matrices_of(world.quaternions), strict=True)
    ):
        whole = isinstance(shape, bp.Compound)
        scale, centre = (shape.scale, shape.centre_of_mass) if whole else (1, 0)
        starts, ways = (origins - position) @ turn / scale + centre, directions @ turn
        for part, place, quaternion in shape.parts if whole else [(shape, 0, (0, 0, 0, 1))]:
            axes = matrices_of(quaternion)
            found = scale * searched(part, (starts - place) @ axes, ways @ axes)[0]
            expected[row] = np.minimum(expected[row], found.round(12))
    hits = world.raycast(origins, directions)
    assert hits.distances.dtype == hits.normals.dtype == hits.points.dtype == dtype
    assert_distances(hits.distances, expected.min(axis=0), 1e-10 if dtype == "float64" else 2e-6)
    met = np.isfinite(hits.distances)
    assert (hits.rows[met] == expected.argmin(axis=0)[met]).all() and len(set(hits.rows[met])) >= 7
