"""What `add_terrain` and `add_obstacle` take, keep and refuse."""

import pickle
import tracemalloc

import numpy as np
import pytest
import trimesh
from helpers import assert_close, turn
from scipy.spatial.transform import Rotation

import batchphys as bp

NAN, FLAT = np.nan, np.zeros((3, 4))
TRIANGLE = [(0, 0, 0), (1, 0, 0), (0, 1, 0)], [(0, 1, 2)]


def changed(grid, index, value):
    grid = np.array(grid, float)
    grid[index] = value
    return grid


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"heights": np.zeros(4)}, ValueError, r"heights must have shape \(I, J\)"),
        ({"heights": np.zeros((1, 4, 4))}, ValueError, "heights .* one band"),
        ({"heights": np.zeros((1, 4))}, ValueError, "heights must have at least 2 x 2"),
        ({"heights": [[0, 0], [0]]}, ValueError, "heights must be a rectangular"),
        ({"heights": "dem.tif"}, TypeError, "heights must hold real numbers"),
        ({"heights": FLAT + 0j}, TypeError, "heights must hold real numbers"),
        ({"heights": changed(FLAT, (2, 1), np.inf)}, ValueError, r"heights must be finite.*\(2, 1\) is inf"),
        ({"heights": changed(FLAT, (2, 1), -3.4e38)}, ValueError, "heights .* no data"),
        ({"heights": changed(FLAT, (2, 1), -9999)}, ValueError, r"heights .* no data; node \(2, 1\)"),
        ({"heights": FLAT + NAN}, ValueError, "heights must have at least one whole triangle"),
        ({"heights": [[NAN, 0], [0, 0]]}, ValueError, "whole triangle"),
        ({"heights": np.broadcast_to(0.0, (2**15, 2**15 + 1))}, ValueError, "heights must have at most"),
        ({"spacing": 0}, ValueError, "spacing must be positive; got 0.0$"),
        ({"spacing": (2, -2)}, ValueError, "spacing must be positive.*north to south"),
        ({"spacing": (1, 1, 1)}, ValueError, "spacing must be one number, or"),
        ({"spacing": (1, NAN)}, ValueError, "spacing must be finite"),
        ({"spacing": 1e308}, ValueError, "spacing must keep the grid within"),
        ({"origin": (0, 0)}, ValueError, r"origin must have shape \(3,\)"),
        ({"origin": (0, 0, NAN)}, ValueError, "origin must be finite"),
        ({"friction": -1}, ValueError, "friction must be at least 0"),
        ({"friction": NAN}, ValueError, "friction must be finite"),
        ({"friction": None}, TypeError, "friction must hold real numbers"),
        ({"friction": FLAT.T}, ValueError, r"friction .* \(3, 4\) for the nodes or \(2, 3\).*Transpose"),
        ({"friction": changed(FLAT, (1, 2), np.inf)}, ValueError, r"friction .* node \(1, 2\) is inf"),
        ({"friction": changed(FLAT, (1, 2), NAN)}, ValueError, r"friction .* only in holes; node \(1, 2\)"),
        ({"restitution": 2}, ValueError, r"restitution must be in \[0, 1\]"),
        ({"restitution": changed(FLAT[1:, 1:], (1, 2), 2)}, ValueError, r"restitution .* cell \(1, 2\) is 2"),
        ({"rolling_friction": FLAT}, TypeError, "rolling_friction must be one number"),
        ({"spinning_friction": -1}, ValueError, "spinning_friction must be at least 0"),
    ],
)
def test_a_bad_terrain_is_refused_with_the_cause(arguments, error, cause):
    world = bp.World()
    for make in (world.add_terrain, bp.Terrain):
        with pytest.raises(error, match=cause):
            make(**{"heights": FLAT, "spacing": 1, **arguments})
    assert world.terrains == ()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"source": 3}, TypeError, "source must be a mesh file"),
        ({"source": trimesh.Scene()}, TypeError, "to_mesh"),
        ({"source": "absent.stl"}, FileNotFoundError, "absent.stl"),
        ({"source": bp.Sphere([1, 2])}, ValueError, "source must have one size"),
        ({"source": (TRIANGLE[0], [])}, ValueError, "source must have at least one triangle"),
        ({"source": (TRIANGLE[0], [(0, 1, 3)])}, ValueError, "vertices that it does not have"),
        ({"source": (TRIANGLE[0], [(0, 1, -1)])}, ValueError, "vertices that it does not have"),
        ({"source": (TRIANGLE[0], [(0, 1, 2, 0)])}, ValueError, r"faces of source must have shape \(F, 3\)"),
        ({"source": (TRIANGLE[0], [(0, 1, 2), (0, 1)])}, ValueError, "faces of source .* differ"),
        ({"source": (TRIANGLE[0], [(0, 1, 1.5)])}, TypeError, "faces of source must be integers"),
        ({"source": (np.zeros((3, 2)), TRIANGLE[1])}, ValueError, r"vertices of source .* \(V, 3\)"),
        ({"source": (changed(TRIANGLE[0], 0, NAN), TRIANGLE[1])}, ValueError, "source must have finite"),
        ({"source": (TRIANGLE[0], [(0, 1, 1)])}, ValueError, "source must have a triangle with an area"),
        ({"position": (0, 0)}, ValueError, "position must have shape"),
        ({"quaternion": (0, 0, 0, 0)}, ValueError, "quaternion must be non-zero"),
        ({"quaternion": np.eye(4)}, ValueError, r"quaternion must have shape \(4,\)"),
        ({"scale": (1, 0, 1)}, ValueError, "scale must be positive"),
        ({"scale": (1, 1)}, ValueError, "scale must be one number, or"),
        ({"scale": 1e200}, ValueError, "within 1e.15 m, once scaled"),
        ({"friction": -1}, ValueError, "friction must be at least 0"),
        ({"restitution": 1.5}, ValueError, r"restitution must be in \[0, 1\]"),
    ],
)
def test_a_bad_obstacle_is_refused_with_the_cause(arguments, error, cause):
    world = bp.World()
    with pytest.raises(error, match=cause):
        world.add_obstacle(**{"source": TRIANGLE, **arguments})
    assert world.obstacles == ()


def test_float32_refuses_what_is_too_far_to_land_on():
    world, far = bp.World(dtype="float32"), (5e5, 5e6, 0)
    with pytest.raises(ValueError, match=r'float32 cannot .* 0\.5 m apart.*"float64".*origin'):
        world.add_terrain(FLAT, 90, far)
    with pytest.raises(ValueError, match=r"float32 cannot .*position"):
        world.add_obstacle(TRIANGLE, np.negative(far))
    with pytest.raises(ValueError, match="float32 cannot"):
        world.add_terrain(FLAT, 1e-3, (1000, 0, 0))
    assert world.terrains == world.obstacles == ()
    world.add_terrain(FLAT + 8848, 1e5)  # high and wide, but it starts near
    bp.World().add_terrain(FLAT, 0.01, far)


def test_the_tables_must_have_room_for_all_pieces(monkeypatch):
    monkeypatch.setattr("batchphys._storage.scenery.MOST_ENTRIES", 20)
    monkeypatch.setattr("batchphys._storage.scenery._MOST_TRIANGLES", 1)
    world = bp.World()
    world.add_terrain(FLAT, 1)
    world.add_obstacle(TRIANGLE)
    with pytest.raises(ValueError, match="20 heights in all; this would make 24"):
        world.add_terrain(FLAT, 1)
    with pytest.raises(ValueError, match="1 triangles of obstacles in all"):
        world.add_obstacle(TRIANGLE)
    assert len(world.terrains) == len(world.obstacles) == 1


def test_what_is_masked_is_a_hole_and_a_map_may_lack_it_too():
    band = np.ma.masked_equal(np.array([[-32768, 1, 2], [3, 4, 5], [6, 7, 8]], np.int16), -32768)
    terrain = bp.Terrain(band, 1, friction=band / 10, restitution=[[NAN, 0.3], [0.3, 0.4]])
    np.testing.assert_array_equal(terrain.heights, [[NAN, 1, 2], [3, 4, 5], [6, 7, 8]])
    assert terrain.friction[0, 0] in (0.1, 0.3)
    assert terrain.restitution.tolist() == [[0.3, 0.3], [0.3, 0.4]]
    with pytest.raises(ValueError, match=r"cell \(1, 0\) is on the ground"):  # half of it is
        bp.Terrain(band[::-1], 1, friction=[[0, 0], [NAN, 0]])
    bp.Terrain(-np.arange(10_000.0).reshape(100, 100), 1)  # here -9999 is a depth


def test_arrays_are_copies_that_cannot_be_written():
    world, heights, vertices, faces = bp.World(), FLAT.copy(), *map(np.array, TRIANGLE)
    pieces = world.add_terrain(heights, (1, 2), friction=heights), world.add_obstacle((vertices, faces))
    heights += 1
    faces[:] = 0
    for terrain, obstacle in (pieces, pickle.loads(pickle.dumps(pieces))):
        assert not terrain.heights.any() and not terrain.friction.any() and obstacle.faces.any()
        arrays = terrain.heights, terrain.friction, obstacle.vertices, obstacle.faces
        assert not any(array.flags.writeable for array in arrays)
        assert repr(terrain) == "<Terrain: 3 x 4 nodes; x 0 to 2, y 0 to 6, z 0 to 0 m>"
        assert repr(obstacle) == "<Obstacle: 1 triangle; x 0 to 1, y 0 to 1, z 0 to 0 m>"


def test_a_grid_is_copied_only_once():
    band = np.ma.masked_less(np.ones((1000, 1000), np.float32), 0)
    tracemalloc.start()
    terrain = bp.Terrain(band[::-1].T, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * terrain.heights.nbytes


def test_an_obstacle_is_scaled_then_turned_then_moved(tmp_path):
    cup = trimesh.creation.box((1, 2, 3))
    cup.update_faces(np.arange(12) > 1)
    cup.export(tmp_path / "cup.stl")
    attitude = turn(0.3, -1, 2)
    expected = Rotation.from_quat(attitude).apply(cup.triangles.reshape(-1, 3) * (1, 2, 3))
    expected += (4, 5, 6)
    for source in (cup, (cup.vertices, cup.faces.astype(np.uint16)), tmp_path / "cup.stl"):
        obstacle = bp.World().add_obstacle(source, (4, 5, 6), 2 * attitude, (1, 2, 3))
        assert obstacle.faces.dtype == np.int64
        assert_close(obstacle.vertices[obstacle.faces.ravel()], expected)


def test_a_files_unit_holds_unless_a_scale_is_given(tmp_path):
    text = trimesh.creation.box((100, 100, 100)).export(file_type="dae").decode()
    (tmp_path / "box.dae").write_text(text.replace("</asset>", '<unit meter="0.01"/></asset>'))
    for scale, side in ((None, 1), (2, 200)):
        assert_close(
            np.ptp(bp.World().add_obstacle(tmp_path / "box.dae", scale=scale).vertices, axis=0), side
        )


@pytest.mark.parametrize(
    ("shape", "volume", "lost"),
    [
        (bp.Box((1, 2, 3)), 6, 1e-12),
        (bp.Cylinder(1, 2), 2 * np.pi, 0.02),
        (bp.Sphere(2), 32 / 3 * np.pi, 0.05),
        (bp.Mesh(trimesh.creation.box((1, 1, 1)).apply_translation((7, 0, 0)), scale=2), 8, 1e-12),
        (bp.Compound([(bp.Box(1), (0, 0, 0)), (bp.Box(1), (3, 0, 0))]), 2, 1e-12),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_shape_becomes_its_surface_about_its_centre_of_mass(shape, volume, lost):
    obstacle = bp.World().add_obstacle(shape, (1, 2, 3))
    mesh = trimesh.Trimesh(obstacle.vertices, obstacle.faces)
    assert mesh.volume == pytest.approx(volume, rel=lost)
    assert_close(mesh.center_mass, (1, 2, 3))
