"""What the viewer makes of terrain and obstacles."""

import numpy as np
import pytest
from helpers import assert_close
from test_viewer import played  # noqa: F401

import batchphys as bp
from batchphys._viewer import scenery, screen
from batchphys._viewer.framing import Framing
from batchphys._viewer.thinning import Focus, grid_triangles, mesh_triangles

trimesh = pytest.importorskip("trimesh")
ON_A_MAP = np.array((612_345.0, 5_123_456.0, 800.0))


def mesh_of(vertices, faces):
    return trimesh.Trimesh(vertices, faces, process=False)


def shadow_of(mesh):
    return mesh.area_faces @ mesh.face_normals[:, 2]


@pytest.fixture
def shown(played, monkeypatch):  # noqa: F811
    """A function that gives the page of a world, and its scenery as the nodes and their meshes in metres."""
    framings, original = [], Framing.__init__
    monkeypatch.setattr(
        Framing, "__init__", lambda self, *x, **y: framings.append(self) or original(self, *x, **y)
    )

    def show(world):
        view = bp.show(world)
        nodes = {name[9:]: node for name, node in played(view).items() if name.startswith("/scenery/")}
        for node in nodes.values():
            vertices = node["vertices"].astype(float) / framings[-1].scale + framings[-1].centre
            node["mesh"] = mesh_of(vertices, node["faces"])
        return view.html, nodes

    return show


def test_the_page_has_the_very_triangles_from_both_sides(shown, rng):
    heights, world = rng.normal(size=(6, 7)), bp.World(backend="numpy")
    heights[2, 3] = np.nan
    terrain = world.add_terrain(heights, (1, 2), ON_A_MAP)
    obstacles = [world.add_obstacle(bp.Box(size), ON_A_MAP - 9 * size) for size in (1, 2)]
    world.add(shape=bp.Sphere(1), positions=ON_A_MAP + 4)
    page, nodes = shown(world)
    ground = nodes["terrain 0"]["mesh"]
    assert len(ground.faces) == 2 * 5 * 6 - 6 and "thinned, least" not in page
    assert_close(ground.triangles_center[:, 2], terrain.height(ground.triangles_center), 1e-5)
    assert_close(
        nodes["obstacles"]["mesh"].triangles, np.vstack([x.vertices[x.faces] for x in obstacles]), 1e-5
    )
    assert [(node["side"], node["opacity"]) for node in nodes.values()] == [("double", None)] * 2


def test_a_room_is_see_through_and_scenery_needs_no_bodies(shown):
    world = bp.World(backend="numpy")
    world.add_obstacle(bp.Box(4))
    assert shown(world)[1]["obstacles"]["opacity"] is None
    world.add(shape=bp.Sphere(1))
    assert shown(world)[1]["obstacles"]["opacity"] < 1


def test_large_scenery_shares_a_budget_and_the_page_says_so(shown, monkeypatch):
    monkeypatch.setattr(scenery, "MOST_TRIANGLES", 3000)
    world = bp.World(backend="numpy")
    for count in (300, 5):
        world.add_terrain(np.zeros((count, count)), 1)
    world.add_obstacle(trimesh.creation.icosphere(4, 50))
    page, nodes = shown(world)
    counts = [len(node["faces"]) for node in nodes.values()]
    assert counts[1] == 32 and min(counts[::2]) > 900 and sum(counts) <= 3000
    assert "scenery is thinned, least near the bodies" in page


@pytest.mark.parametrize("shape", [(1000, 800), (3, 40_000), (40_000, 2)])
def test_a_thinned_grid_keeps_its_outline_and_all_detail_in_the_focus(shape, rng):
    terrain = bp.Terrain(rng.normal(size=shape), (1, 2), ON_A_MAP)
    middle = ON_A_MAP + np.array((shape[0] // 3, 2 * (shape[1] // 3), 0))
    vertices, faces = grid_triangles(terrain, 20_000, Focus(middle, 4))
    assert 19_000 < len(faces) <= 20_000
    assert_close(vertices[:, 2], terrain.height(vertices), 1e-9)
    mesh = mesh_of(vertices - middle, faces)
    assert shadow_of(mesh) == pytest.approx(2 * (shape[0] - 1) * (shape[1] - 1))
    near = mesh.triangles_center[np.abs(mesh.triangles_center[:, :2]).max(axis=1) < 4] + middle
    assert len(near) > 4
    assert_close(near[:, 2], terrain.height(near), 1e-7)


def test_a_thinned_grid_leaves_a_hole_open():
    heights = np.zeros((500, 500))
    heights[100:200, 300:400] = np.nan
    terrain = bp.Terrain(heights, 1)
    mesh = mesh_of(*grid_triangles(terrain, 20_000, Focus(np.full(3, 250), 1e3)))
    assert 499**2 - shadow_of(mesh) == pytest.approx(101**2, rel=0.15)


def test_a_thinned_mesh_keeps_its_form_even_if_it_was_not_welded():
    ball = trimesh.creation.icosphere(5)
    loose = ball.triangles.reshape(-1, 3) + ON_A_MAP, np.arange(ball.faces.size).reshape(-1, 3)
    vertices, faces = mesh_triangles(*loose, 4000, Focus(ON_A_MAP, 1))
    assert 2000 < len(faces) <= 4000
    assert_close(np.linalg.norm(vertices - ON_A_MAP, axis=1), 1, 0.005)
    assert mesh_of(vertices - ON_A_MAP, faces).area == pytest.approx(4 * np.pi, rel=0.03)


@pytest.mark.parametrize("slope", [(0, 0), (1, 0), (-1, 0), (0, -2), (1, -1)])
def test_the_camera_is_near_the_bodies_and_over_the_ground(slope, rng):
    terrain = bp.Terrain(np.tensordot(slope, np.indices((41, 41)) * 100.0, 1), 100, ON_A_MAP)
    places = rng.uniform(1990, 2010, (50, 3)) + ON_A_MAP
    places[:, 2] = terrain.height(places) + 0.5
    eye = Framing([places], np.full(50, 0.5), np.empty((0, 2, 3)), (terrain,), None).best_eye()
    assert eye[2] > terrain.height(eye) and np.linalg.norm(eye - places[0]) < 200


def test_the_ground_under_a_falling_body_is_in_the_picture():
    terrain = bp.Terrain(np.zeros((2, 2)), 4000)
    framing = Framing([np.array([(900, 900, 8.0)])], np.ones(1), np.empty((0, 2, 3)), (terrain,), None)
    assert_close((*framing.centre, framing.radius), (900, 900, 4, 5))


def test_a_live_view_gains_scenery_and_moves_its_detail_with_the_bodies(monkeypatch):
    monkeypatch.setattr(scenery, "MOST_TRIANGLES", 5000)
    monkeypatch.setattr(screen, "_REFOCUS_SECONDS", 0)
    world = bp.World(backend="numpy")
    world.add(shape=bp.Sphere(1), positions=ON_A_MAP + 1)
    with bp.LiveView(world, port=0, follow=True) as view:
        stage = view._stage
        world.add_terrain(np.zeros((400, 400)), 1, ON_A_MAP)
        for shift in (0, 1, 300):
            before = list(stage.landscape.nodes)
            world.positions[0, :2] += shift
            view.update()
            (node,) = stage.landscape.nodes
            assert any(node is old for old in before) == (shift == 1)
            from_body = (node.vertices * node.scale + node.position) / stage.framing.scale
            assert_close(from_body[np.linalg.norm(from_body, axis=1).argmin()], (0, 0, -1), 1e-3)
        assert "thinned" in view._controls.panel.content
