"""`Terrain.height` and `Terrain.normal`, on plain arrays and inside marked functions."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, state_of

import batchphys as bp

ON_A_MAP, SPACING = (612_345.6, 5_123_456.7, 800.0), (0.7, 1.3)


def hills(origin=ON_A_MAP):
    rng = np.random.default_rng(1)
    heights = rng.normal(size=(9, 12))
    heights[rng.random(heights.shape) < 0.2] = np.nan
    return bp.Terrain(heights, SPACING, origin)


def triangles_of(terrain):
    """The corners (T, 3, 3) of the whole triangles, about the origin, and anticlockwise from above."""
    i, j = np.indices(terrain.heights.shape)
    nodes = np.stack((i * terrain.spacing[0], j * terrain.spacing[1], terrain.heights), -1)
    a, b, c, d = nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]
    corners = np.concatenate((np.stack((a, b, c), -2), np.stack((a, c, d), -2))).reshape(-1, 3, 3)
    whole = np.isfinite(corners).all(axis=(1, 2))
    return corners[whole], corners[~whole]


def probes(terrain):
    """Points on the ground, with its rims and corners; the normals of the first; and points off it."""
    whole, holes = triangles_of(terrain)
    weights = np.random.default_rng(2).dirichlet((2, 2, 2), len(whole))
    inside = np.einsum("ti,tij->tj", weights, whole)
    rims = np.concatenate((whole, 0.3 * whole + 0.7 * np.roll(whole, 1, axis=1))).reshape(-1, 3)
    normals = np.cross(whole[:, 1] - whole[:, 0], whole[:, 2] - whole[:, 0])
    lone_nodes = {*map(tuple, holes[..., :2].reshape(-1, 2))} - {*map(tuple, whole[..., :2].reshape(-1, 2))}
    outside = [(-0.01, 1), (5.61, 1), (1, -0.01), (1, 14.31), (-0.7, 0), (1e30, 0), (np.inf, 0), (0, np.nan)]
    off = np.pad(np.vstack((holes.mean(axis=1)[:, :2], *lone_nodes, outside)), ((0, 0), (0, 1)))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.vstack((inside, rims)) + terrain.origin, normals, off + terrain.origin


def check(read, terrain, atol):
    on, normals, off = probes(terrain)
    found_heights, found_normals = read(np.vstack((on, off)))
    assert_close(found_heights[: len(on)], on[:, 2], atol)
    assert_close(found_normals[: len(normals)], normals, atol)
    assert_close(np.linalg.norm(found_normals[: len(on)], axis=1), 1, atol)
    assert np.isnan(found_heights[len(on) :]).all() and np.isnan(found_normals[len(on) :]).all()


@pytest.mark.parametrize("origin", [(0, 0, 0), (-2.1, 0.3, 5), ON_A_MAP])
def test_plain_arrays_read_the_very_triangles(origin):
    terrain = hills(origin)
    check(lambda points: (terrain.height(points), terrain.normal(points[:, :2])), terrain, 1e-8)


def test_marked_functions_read_the_very_triangles(make_world, dtype):
    world = make_world(dtype=dtype)
    terrain = hills(ON_A_MAP if dtype == "float64" else (-2.1, 0.3, 5))

    def read(points):
        world.add(count=len(points))
        world.positions[:] = points
        return world.evaluate(lambda s: (terrain.height(s.positions), terrain.normal(s.positions[:, :2])))

    check(read, terrain, 1e-8 if dtype == "float64" else 1e-5)


def test_shapes_and_types_follow_the_points():
    ramp = bp.Terrain([[0, 0], [3, 3]], 4)
    assert ramp.height((2, 1)) == 1.5 and np.ndim(ramp.height((2, 1))) == 0
    assert ramp.normal(np.ones((4, 5, 2), np.float32)).shape == (4, 5, 3)
    assert ramp.height(np.ones((4, 3), np.float32)).dtype == np.float32
    assert ramp.height(np.ones((0, 3))).shape == (0,)
    x = np.linspace(0, 4, 40_000)
    assert_close(ramp.height(np.column_stack((x, x[::-1]))), 0.75 * x)
    with pytest.raises(ValueError, match=r"points must have shape \(\.\.\., 2\) or"):
        ramp.height(np.ones((3, 4)))
    world = bp.World(backend="numpy")
    world.add(positions=(1, 1, 9))
    ahead = world.evaluate(lambda s: ramp.height(s.positions[:, None, :2] + [(0, 0), (1, 0), (2, 0)]))
    assert_close(ahead, [(0.75, 1.5, 2.25)])
    assert_close(world.evaluate(lambda s: ramp.height([s.time + 2, 1]) + ramp.height((4, 4))), 4.5)
    with pytest.raises(ValueError, match="points must have shape"):
        world.evaluate(lambda s: ramp.height(s.quaternions))


def test_float32_finds_every_node_of_a_large_grid_and_nothing_copies_it(make_world):
    count = 4200  # more nodes than float32 can count
    heights = np.broadcast_to(np.arange(count, dtype=np.int16) % 7, (count, count))
    terrain, world = bp.Terrain(heights, 0.5, (-2000, -2000, 10)), make_world(dtype="float32")
    j = np.arange(count - 20, count)
    world.add(positions=np.column_stack((np.full(20, 99.5), j * 0.5 - 2000, j)))

    def ground(state):
        return terrain.height(state.positions)

    world.evaluate(ground)
    tracemalloc.start()
    found = world.evaluate(ground)
    world.add_event(bp.jit(ground))
    world.split(2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == (10 + j % 7).tolist()
    assert peak < terrain.heights.nbytes / 50


def test_evaluate_notices_another_terrain():
    world = bp.World(backend="numpy")
    world.add()
    for level in (-1, -2):
        terrain = world.add_terrain(np.full((2, 2), level), 1)
        assert world.evaluate(lambda state: world.terrains[-1].height(state.positions)) == level
        assert world.evaluate(lambda state, own=terrain: own.height(state.positions)) == level
    both = world.evaluate(lambda s: world.terrains[0].height(s.positions) - 3 * terrain.height(s.positions))
    assert both == 5


def ramp_of(slope):
    return bp.Terrain(np.outer(np.arange(30) * 2 * slope, np.ones(3)), 2, ON_A_MAP)


def test_an_event_finds_the_landing_on_a_slope_and_travels_with_its_world(make_world):
    terrain, speeds = ramp_of(-0.5), np.linspace(2, 9, 5)
    world = make_world(method="rk4", fixed_dt=0.1)
    world.add(positions=np.add(ON_A_MAP, (0, 1, 3)), linear_velocities=np.outer(speeds, (1, 0, 0)))
    world.add_event(
        bp.jit(lambda s: s.positions[:, 2] - terrain.height(s.positions)), terminal=True, name="hit"
    )
    others = [world.copy(), pickle.loads(pickle.dumps(world))]
    in_parts = bp.run_parts(world, 20, parts=2)
    for each in (world, *others):
        each.step(20)
    assert_close(world.events["hit"].times, (speeds / 2 + np.sqrt(speeds**2 / 4 + 6 * 9.81)) / 9.81, 1e-8)
    for other in (*others, in_parts):
        np.testing.assert_array_equal(state_of(other), state_of(world))


@pytest.mark.parametrize("beside_unmarked", [False, True])
def test_models_and_controllers_read_it_too(make_world, beside_unmarked):
    terrain = ramp_of(0.75)
    world = make_world(gravity=(0, 0, 0), method="rk4", fixed_dt=0.1)
    world.add_state("ground")
    world.add(positions=np.add(ON_A_MAP, (40, 1, 0)))
    world.add_controller(lambda state: {"ground": terrain.height(state.positions)}, every=100)
    world.add_force_model(bp.jit(lambda state, loads: loads.add_force(terrain.normal(state.positions))))
    if beside_unmarked:
        world.add_force_model(lambda state, loads: loads.add_force(-2 * terrain.normal(state.positions)))
    world.step(10)
    assert_close(world.state["ground"], 830, 1e-8)
    assert_close(world.linear_velocities, np.multiply((-0.6, 0, 0.8), -1 if beside_unmarked else 1))
