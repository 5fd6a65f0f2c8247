"""`raycast` and `scan`: who sees what, their arguments, and keeping up with the world."""

import concurrent.futures
from unittest import mock

import numpy as np
import pytest
import trimesh
from helpers import assert_close, matrices_of, turn
from test_ray_shapes import assert_distances, unit

import batchphys as bp
from batchphys._backends import numpy_kernel

X = (1, 0, 0)
MISS = -(2**31)


def by_every_ball(world, origins, directions, seen):
    """The distances to unit directions' first balls, and their rows. `seen` is (rays, bodies)."""
    radii = np.array([shape.radius for shape in world.shapes()])
    apart = world.positions - origins[:, None]
    along = (apart * directions[:, None]).sum(axis=2)
    squared = along**2 - (apart**2).sum(axis=2) + radii**2
    half = np.sqrt(np.abs(squared))
    distances = np.where(seen & (squared >= 0) & (along + half > 0), np.maximum(along - half, 0), np.inf)
    return distances.min(axis=1), np.where(np.isinf(distances).all(axis=1), MISS, distances.argmin(axis=1))


def crowd(make_world, rng, count=150, **options):
    world = make_world(**options)
    world.add(
        shape=bp.Sphere(rng.uniform(0.1, 1, count)),
        positions=rng.uniform(-5, 5, (count, 3)),
        quaternions=rng.normal(size=(count, 4)),
    )
    return world


def sees(world, environments, layers):
    shared = (world.environments == environments[:, None]) | (world.environments == -1)
    return (shared | (environments[:, None] == -1)) & (world.layers & layers[:, None] != 0)


@pytest.mark.parametrize("of_bodies", [(-1,), (0, 5), (-1, 0, 5, 2**31 - 1)], ids=str)
@pytest.mark.parametrize("of_rays", [(-1,), (0, 3, 5, 2**31 - 1), (-1, 0, 7)], ids=str)
def test_rays_respect_environments_and_layers(make_world, rng, of_bodies, of_rays):
    world, bits = crowd(make_world, rng), np.array([0, 1, 2, 3, 1 << 9, 1 << 53 | 1, 1 << 62, -(2**63)])
    world.set(environments=rng.choice(of_bodies, len(world)), layers=rng.choice(bits, len(world)))
    origins, directions = rng.uniform(-5, 5, (1000, 3)), unit(rng.normal(size=(1000, 3)))
    environments = rng.choice(of_rays, 1000)
    for layers in (rng.choice([*bits, *~bits], 1000), np.full(1000, 2), rng.choice([1 << 9, 1 << 62], 1000)):
        hits = world.raycast(origins, directions, np.inf, environments, layers=layers)
        distances, rows = by_every_ball(world, origins, directions, sees(world, environments, layers))
        assert_distances(hits.distances, distances, 1e-11)
        assert (hits.rows == rows).all() and (rows >= 0).sum() > 10


@pytest.mark.parametrize("collisions", [False, True])
def test_a_scan_is_the_rays_of_each_body(make_world, rng, collisions, dtype):
    world = crowd(make_world, rng, collisions=collisions, dtype=dtype)
    count = len(world)
    world.set(**{x: rng.integers(-1, 4, count) for x in ("environments", "layers", "collides_with")})
    rows = rng.integers(count, size=40)
    for directions, offsets, layers in (
        (rng.normal(size=(7, 3)), (0, 0, 0), None),
        (rng.normal(size=(40, 7, 3)), rng.normal(size=(40, 3)), rng.integers(4, size=40)),
        (rng.normal(size=(1, 7, 3)), (0.5, 0, 0), 2),
    ):
        turns = matrices_of(world.quaternions[rows])
        origins = world.positions[rows] + (turns @ np.array(offsets)[..., None])[..., 0]
        ways = unit(directions @ turns.swapaxes(1, 2))
        masks = world.collides_with[rows] if layers is None else np.broadcast_to(layers, 40)
        seen = sees(world, world.environments[rows], masks) & (np.arange(count) != rows[:, None])
        expected, _ = by_every_ball(world, origins.repeat(7, 0), ways.reshape(-1, 3), seen.repeat(7, 0))
        expected, ranges = expected.reshape(40, 7), np.arange(2, 9)
        found = world.scan(directions, rows, ranges, offsets=offsets, layers=layers)
        assert found.dtype == dtype and np.isfinite(found).sum() > 20
        assert_distances(found, np.where(expected > ranges, np.inf, expected), 1e4 * np.finfo(dtype).eps)


def test_the_nearest_of_thousands_is_found_at_any_distance(make_world, rng):
    world = make_world()
    world.add(shape=bp.Sphere(rng.uniform(0.1, 0.6, 3000)), positions=rng.uniform(-20, 20, (3000, 3)))
    origins = rng.uniform(-20, 20, (400, 3)) * np.repeat([[1], [9]], 200, axis=0)
    directions = unit(rng.uniform(-20, 20, (400, 3)) - origins)
    distances, rows = by_every_ball(world, origins, directions, True)
    hits = world.raycast(origins, directions)
    assert_distances(hits.distances, distances, 1e-9)
    assert (hits.rows == rows).all()
    assert (world.raycast(origins, directions, distances + 0.1).rows == rows).all()


def test_a_scan_passes_through_all_of_its_own_body_and_points_are_not_seen(make_world):
    world = make_world(method="adaptive")
    world.add(positions=(3, 0, 0))
    pair = bp.Compound([(bp.Box(1), (x, 0, 0)) for x in (-1, 0, 1)])
    world.add(shape=pair, positions=[(0, 0, 0), (10, 0, 0)], quaternions=[turn(0, 0, 0), turn(0, 0, np.pi)])
    assert_close(world.scan(X), (5.5, 8.5, 8.5))


def test_results_follow_every_change(make_world, rng):
    world = crowd(make_world, rng, gravity=(0, 0, -50))
    origins, directions = rng.uniform(-5, 5, (300, 3)), unit(rng.normal(size=(300, 3)))

    def write(rows, positions):
        world.positions[rows] = positions

    last = None
    for change in (
        lambda: None,
        lambda: write(slice(10), origins[:10] + directions[:10]),
        lambda: world.step(3),
        lambda: write(..., rng.permutation(world.positions)),
        lambda: write(slice(0, None, 2), np.nan),
        lambda: write(slice(0, None, 2), rng.uniform(-5, 5, (75, 3))),
        lambda: write(slice(20), 1e300),
        lambda: world.set(slice(50), shape=bp.Sphere(1.2)),
        lambda: world.set(slice(40), layers=2),
        lambda: world.set(slice(60), environments=1),
        lambda: world.remove(slice(80)),
        lambda: world.add(shape=bp.Sphere(2), count=80),
    ):
        change()
        hits = world.raycast(origins, directions, environments=0, layers=1)
        with np.errstate(all="ignore"):
            distances, rows = by_every_ball(
                world, origins, directions, sees(world, np.array([0]), np.array([1]))
            )
        assert_distances(hits.distances, distances, 1e-11)
        assert (hits.rows == rows).all() and not np.array_equal(last, distances)
        last = distances


def test_a_turn_another_mesh_and_new_scenery_are_noticed(make_world):
    world = make_world()
    world.add(shape=bp.Mesh(trimesh.creation.box((2, 4, 6))), positions=(10, 0, 0))
    found = [world.raycast((0, 0, 0), X).distances]
    world.quaternions[0] = 3 * turn(0, 0, np.pi / 2)
    for change in (
        lambda: None,
        lambda: world.set(0, shape=bp.Mesh(trimesh.creation.box((6, 6, 6)))),
        lambda: world.add_plane((-1, 0, 0), (6, 0, 0)),
        lambda: world.add_terrain([[-1, -1], [1, 1]], 2, (4, -1, 0)),
        lambda: world.add_terrain([[-1, -1], [1, 1]], 2, (3, -1, 0)),
        lambda: world.add_obstacle(trimesh.creation.box(), (3.5, 0, 0)),
    ):
        change()
        found.append(world.raycast((0, 0, 0), X).distances)
    assert_close(found, [9, 8, 7, 6, 5, 4, 3])


@pytest.mark.parametrize(
    ("field", "value"),
    [("positions", np.nan), ("positions", -np.inf), ("quaternions", np.nan), ("quaternions", 0)],
)
def test_a_body_with_no_pose_is_not_hit_and_scans_as_nan(make_world, field, value):
    world = make_world()
    world.add(shape=bp.Sphere(0.5), positions=[(0, 0, 0), (2, 0, 0), (4, 0, 0)])
    world.add_plane((-1, 0, 0), (9, 0, 0))
    world.add_terrain(np.zeros((9, 9)), 1, (0, -4, -1))
    world.add_obstacle(trimesh.creation.box(), (0, 5, 0))
    getattr(world, field)[1] = value
    np.testing.assert_equal(world.scan([X]), [[3.5], [np.nan], [5]])


@pytest.mark.parametrize(
    "fields",
    [
        {"environments": range(2000)},
        {"layers": 2, "collides_with": 1},
        {"layers": 2, "collides_with": [1, 5] * 999 + [1, 3]},
        {},
    ],
    ids=["environments", "layers", "one sees them", "inside each other"],
)
def test_bodies_in_one_place_do_not_each_try_all_the_others(fields):
    world = bp.World(backend="numpy")
    world.add(shape=bp.Box(1), count=2000, **fields)
    world.add(shape=bp.Sphere(1), positions=(5, 0, 0))
    run, work = numpy_kernel._Routine.run, []

    def counted(routine, rows, count, inputs):
        work.append(count)
        return run(routine, rows, count, inputs)

    with mock.patch.object(numpy_kernel._Routine, "run", counted):
        found = world.scan(X, slice(2000))
    assert (found[:-1] == (4 if fields else 0)).all() and 2000 < sum(work) < 2000 * 100


def test_the_bits_do_not_depend_on_threads_or_on_other_rays(make_world, rng):
    world = crowd(make_world, rng, threads=1)
    world.add_terrain(rng.normal(size=(40, 40)), 0.5, (-10, -10, -6))
    world.add_obstacle(trimesh.creation.icosphere(1), scale=12)
    directions = rng.normal(size=(150 if world.backend == "numba" else 10, 3))
    alone = world.scan(directions)
    np.testing.assert_array_equal(world.scan(directions[7:10], slice(None, None, -5)), alone[::-5, 7:10])
    world.threads = 2
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for found in pool.map(world.scan, [directions] * 2):
            np.testing.assert_array_equal(found, alone)


def test_arguments_broadcast(make_world):
    world = make_world()
    assert world.scan([X]).shape == (0, 1) and world.raycast((0, 0, 0), X).distances == np.inf
    world.add(shape=bp.Sphere(1), positions=(5, 0, 0), environments=1)
    hits = world.raycast(
        [[(0, 0, 0)], [(1, 0, 0)]], [(1e-320, 0, 0), (1e300, 0, 0), (0, 1, 0)], 9, [[[1]], [[2]]]
    )
    assert hits.distances.tolist() == [[[4, 4, np.inf], [3, 3, np.inf]], [[np.inf] * 3] * 2]
    assert hits.normals.shape == hits.points.shape == (2, 2, 3, 3) and hits.rows.shape == (2, 2, 3)
    assert repr(hits) == "<Hits: 4 on bodies, 0 on scenery, 8 missed>"
    assert (hits.points[0, :, :2] == (4, 0, 0)).all() and np.isnan([hits.points[1], hits.normals[1]]).all()
    with pytest.raises(IndexError):
        world.positions[hits.rows]
    assert world.raycast((0, 0, 0), X).distances.shape == ()
    assert world.raycast(np.zeros((0, 3)), X).normals.shape == (0, 3)
    assert world.scan(np.zeros((0, 3))).shape == (1, 0) and world.scan([X], []).shape == (0, 1)
    many = np.linspace(-3, 3, 40_000)
    assert_close(world.raycast(many[:, None] * X, X).distances, 4 - many)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (
            "raycast",
            {"directions": [X, (0, 0, 0)]},
            r"directions must be non-zero; row 1 is \[0.0, 0.0, 0.0\]",
        ),
        ("raycast", {"directions": (np.inf, 0, 0)}, "directions must be finite"),
        ("raycast", {"origins": [(0, np.nan, 0)]}, "origins must be finite.*row 0"),
        ("raycast", {"origins": (0, 0)}, r"origins must have shape \(..., 3\); got \(2,\)"),
        ("raycast", {"origins": [X] * 2, "directions": [X] * 3}, r"origins \(2,\), directions \(3,\)"),
        ("raycast", {"max_distance": -1}, "max_distance must be zero or positive"),
        ("raycast", {"max_distance": [1, np.nan]}, "max_distance must be.*row 1 is nan"),
        ("raycast", {"environments": -2}, "environments must be -1, or from 0"),
        ("raycast", {"layers": 0.5}, "layers must be whole"),
        ("raycast", {"layers": 2**64}, "layers must be a mask of at most 64 bits"),
        ("scan", {"directions": (0, 0, 0)}, "directions must be non-zero"),
        ("scan", {"directions": np.ones((3, 4, 3))}, r"directions must have shape.*\(2, K, 3\).*\(3, 4, 3\)"),
        ("scan", {"max_distance": [1, 2, 3]}, r"max_distance must broadcast to the result's shape \(2,\)"),
        ("scan", {"offsets": np.ones((3, 3))}, r"offsets must have shape \(3,\), or \(2, 3\)"),
        ("scan", {"offsets": (np.nan, 0, 0)}, "offsets must be finite"),
        ("scan", {"layers": [1, 2, 3]}, "layers must have shape"),
    ],
)
def test_bad_rays_are_refused(call, arguments, message):
    world = bp.World(backend="numpy")
    world.add(count=2)
    good = {"directions": X} | ({"origins": (0, 0, 0)} if call == "raycast" else {})
    with pytest.raises(ValueError, match=message):
        getattr(world, call)(**good | arguments)


def test_rays_cannot_be_cast_inside_a_step():
    world = bp.World(backend="numpy")
    world.add()
    world.add_force_model(lambda state, loads: world.scan(X))
    with pytest.raises(RuntimeError, match="cannot cast rays while the world is stepping"):
        world.step()


def test_a_ray_cut_short_leaves_nothing_stale(make_world, rng):
    world = crowd(make_world, rng)
    world.scan(X)
    world.positions[:] = world.positions[::-1].copy()
    with (
        mock.patch("batchphys._rays.forest.Forest.fit", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        world.scan(X)
    np.testing.assert_array_equal(world.scan(X), world.copy().scan(X))
