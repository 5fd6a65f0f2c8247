"""Meshes, from trimesh and from files."""

import numpy as np
import pytest
from helpers import assert_close
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

trimesh = pytest.importorskip("trimesh")
CORNERS = np.add([(0, 0, 0), (2, 0, 0), (0.5, 3, 0), (1, 1, 4)], (10, 20, 30))
FACES = np.array([(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)])


def solid(vertices=CORNERS, faces=FACES):
    return trimesh.Trimesh(vertices, faces, process=False)


def cube(side, x=0, inside_out=False):
    box = trimesh.creation.box([side] * 3)
    return solid(box.vertices + np.array([x, 0, 0]), box.faces[:, :: -1 if inside_out else 1])


def body_of(shape):
    world = bp.World()
    world.add(shape=shape, densities=1)
    return world.masses, world.inertia_tensors


def assert_is_the_tetrahedron(shape, scale=1):
    """Its second moments about its centre are V / 20 times the sum of those of its corners."""
    arms = CORNERS - CORNERS.mean(axis=0)
    spread = 4 / 20 * arms.T @ arms
    masses, tensors = body_of(shape)
    assert_allclose(masses, 4 * scale**3, 1e-12)
    assert_close(tensors / scale**5, np.trace(spread) * np.eye(3) - spread, 1e-11)


@pytest.mark.parametrize("scale", [1, 1e-9, 1e6])
def test_a_tetrahedron_of_any_size(scale):
    assert_is_the_tetrahedron(bp.Mesh(solid(), scale), scale)
    assert_is_the_tetrahedron(bp.Mesh(solid(CORNERS * scale)), scale)
    assert_close(bp.Mesh(solid(), scale).centre_of_mass, CORNERS.mean(axis=0))


def test_an_inside_out_mesh_is_the_same_solid_and_is_left_alone():
    source = solid(faces=FACES[:, ::-1])
    assert_is_the_tetrahedron(bp.Mesh(source))
    assert_array_equal(source.faces, FACES[:, ::-1])
    assert_array_equal(source.vertices, CORNERS)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "ply", "glb", "off"])
def test_files(tmp_path, kind):
    path = tmp_path / f"my part.{kind[:3].upper()}"
    solid().export(path, file_type=kind)
    assert_is_the_tetrahedron(bp.Mesh(path))
    assert_is_the_tetrahedron(bp.Mesh(str(path)))


# The last vertex is unused, so a reader that skipped an earlier one would find another solid.
OBJ = (
    "".join(f"v {x} {y} {z}\n" for x, y, z in [*CORNERS, (0, 0, 0)]) + "f 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
)
SPELLINGS = {
    "byte-order mark": OBJ.encode("utf-8-sig"),
    "UTF-16": OBJ.encode("utf-16"),
    "Latin-1": f"o pi\xe8ce\n{OBJ}".encode("latin-1"),
    "tab": OBJ.replace("v 12", "v\t12").encode(),
    "indent": OBJ.replace("v 12", "  v 12").encode(),
    "comments and CR": OBJ.replace("\n", " # note\r").encode(),
    "continued line": OBJ.replace("f 1 3", "f 1\\\r\n3").encode(),
    "textures": OBJ.replace("f 1 3 2", "mtllib C:\\\nvt 0 0\nvn 0 0 1\nf 1/1/1 3//1 2/1").encode(),
    "relative indices": (OBJ.replace("f 1 3 2", "f -5 -3 -4") + "v 7 7 7").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_obj_file_however_it_was_saved(tmp_path, spelling):
    (tmp_path / "part.obj").write_bytes(SPELLINGS[spelling])
    assert_is_the_tetrahedron(bp.Mesh(tmp_path / "part.obj"))


def test_an_obj_file_with_a_polygon(tmp_path):
    corners = "v 0 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\nv 1 1 3\n"
    (tmp_path / "pyramid.obj").write_text(corners + "f 4 3 2 1\nf 1 2 5\nf 2 3 5\nf 3 4 5\nf 4 1 5")
    assert_close(body_of(bp.Mesh(tmp_path / "pyramid.obj"))[0], 4)


@pytest.mark.parametrize(
    ("good", "bad", "line"), [("10.5", "10,5", 3), (" 34.0", "", 4), ("f 1 3", "f 0 3", 6)]
)
def test_a_bad_line_of_an_obj_file_is_named(tmp_path, good, bad, line):
    (tmp_path / "part.obj").write_text(OBJ.replace(good, bad))
    with pytest.raises(ValueError, match=f"part.obj.* line {line} must hold"):
        bp.Mesh(tmp_path / "part.obj")


def test_different_meshes_share_a_world(make_world):
    world = make_world()
    world.add(shape=bp.Mesh(cube(1), scale=(1, 2)), densities=6)
    world.add(shape=bp.Mesh(solid()))
    world.add(shape=bp.Mesh(cube(1)))
    world.remove(0)
    world.set(densities=6)
    assert_close(world.masses, (48, 24, 6))
    assert_close(world.inertia_tensors[1], 6 * solid().moment_inertia, 1e-9)
    assert_close(world.inertias[[0, 2]], [[32], [1]])


def test_cavities_and_separate_parts():
    masses, tensors = body_of(bp.Mesh(cube(2) + cube(1, inside_out=True)))
    assert_close(masses, 7)
    assert_close(tensors, np.eye(3) * 31 / 6)
    masses, tensors = body_of(bp.Mesh(cube(1, -2) + cube(1, 2)))
    assert_close(masses, 2)
    assert_close(tensors, np.diag([0, 8, 8]) + np.eye(3) / 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: solid(faces=FACES[:3]), "closed mesh; 3 edges"),
        (lambda: solid(faces=[*FACES[:3], FACES[3, ::-1]]), "wound the same way"),
        (lambda: cube(2) + cube(1, 5, inside_out=True), "inside out"),
        (lambda: solid(CORNERS * (1, 1, 0)), "flat"),
        (lambda: solid(CORNERS * (1, 1, np.nan)), "finite"),
        (lambda: solid(faces=FACES + 1), "vertices that it does not have"),
        (trimesh.Trimesh, "no triangles"),
    ],
)
def test_what_is_not_a_solid_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        bp.Mesh(source())


def test_what_is_not_a_mesh_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.stl"):
        bp.Mesh(tmp_path / "missing.stl")
    with pytest.raises(TypeError, match="source must be"):
        bp.Mesh(CORNERS)
    whole = solid().export(file_type="stl")
    for name, content in {"empty.obj": b"", "notes.txt": b"a part", "cut.stl": whole[:-30]}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=name):
            bp.Mesh(tmp_path / name)


def block(low, high, inside_out=False):
    box = trimesh.creation.box(bounds=(low, high))
    return solid(box.vertices, box.faces[:, :: -1 if inside_out else 1])


def loose(mesh):
    """As in an STL file, which does not say which corners are joined."""
    return solid(mesh.triangles.reshape(-1, 3), np.arange(3 * len(mesh.faces)).reshape(-1, 3))


def assert_is_the_cells(mesh, filled, turn):
    """Compare with a sum over unit cubes."""
    centres = turn.apply(np.argwhere(filled) + 0.5)
    arms = centres - centres.mean(axis=0)
    expected = ((arms**2).sum() + len(arms) / 6) * np.eye(3) - arms.T @ arms
    shape = bp.Mesh(solid(turn.apply(np.array(mesh.vertices)), mesh.faces))
    masses, tensors = body_of(shape)
    assert_allclose(masses, len(arms), 1e-9)
    assert_allclose(shape.centre_of_mass, centres.mean(axis=0), atol=1e-9)
    assert_allclose(tensors[0], expected, atol=1e-9 * expected.max())


@pytest.mark.parametrize(("shift", "expected"), [(0, 6), (0.5, 9), (1, 12)])
@pytest.mark.parametrize("kind", ["glb", "stl", "obj", "ply"])
def test_overlapping_parts_are_weighed_once(tmp_path, kind, shift, expected):
    box = trimesh.creation.box((1, 2, 3))
    trimesh.Scene([box, box.copy().apply_translation((shift, 0, 0))]).export(tmp_path / f"two.{kind}")
    assert_close(body_of(bp.Mesh(tmp_path / f"two.{kind}"))[0], expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("joints", [lambda mesh: mesh, loose], ids=["joined", "loose"])
@pytest.mark.parametrize("turned", [False, True])
def test_random_blocks_that_share_faces_edges_and_space(joints, turned, rng):
    for _ in range(60):
        parts, filled = [], np.zeros((8, 8, 8), bool)
        for _ in range(rng.integers(2, 7)):
            low = rng.integers(0, 4, 3)
            high, cells = low + rng.integers(1, 5, 3), np.zeros_like(filled)
            part = block(low, high)
            cells[tuple(map(slice, low, high))] = True
            if (high - low > 2).all():
                part += block(low + 1, high - 1, inside_out=True)
                cells[tuple(map(slice, low + 1, high - 1))] = False
            parts += [part] * rng.choice([1, 1, 1, 2])
            filled |= cells
        turn = Rotation.from_rotvec(turned * rng.normal(size=3))
        assert_is_the_cells(joints(trimesh.util.concatenate(parts)), filled, turn)


@pytest.mark.filterwarnings("error")
def test_four_triangles_may_share_an_edge_in_any_order(rng):
    for _ in range(30):
        filled = rng.random((4, 4, 4)) < 0.5
        mesh = loose(trimesh.util.concatenate([block(cell, cell + 1) for cell in np.argwhere(filled)]))
        shuffled = solid(mesh.vertices, rng.permutation(mesh.faces))
        assert_is_the_cells(shuffled, filled, Rotation.identity())


def test_four_triangles_on_an_edge_of_an_stl_file(tmp_path):
    (block((0, 0, 0), (1, 1, 1)) + block((1, 1, 0), (2, 2, 1))).export(tmp_path / "pair.stl")
    assert_close(body_of(bp.Mesh(tmp_path / "pair.stl"))[0], 2)


def test_repeated_triangles_count_once(rng):
    for faces in (rng.permutation(np.tile(FACES, (3, 1))), [*FACES, FACES[1]]):
        assert_is_the_tetrahedron(bp.Mesh(solid(faces=faces)))


def test_parts_inside_parts():
    assert_close(body_of(bp.Mesh(cube(2) + cube(1)))[0], 8)
    nest = cube(4) + cube(3, inside_out=True) + cube(2) + cube(1, inside_out=True)
    for faces in (nest.faces, nest.faces[:, ::-1]):
        assert_close(body_of(bp.Mesh(solid(nest.vertices, faces)))[0], 64 - 27 + 8 - 1)
    assert_close(body_of(bp.Mesh(cube(4) + cube(1, 0, True) + cube(1, 0.5, True)))[0], 64 - 1.5)


@pytest.mark.parametrize("x", [-0.9, 0.9])
def test_an_inside_out_part_that_sticks_out_is_refused(x):
    with pytest.raises(ValueError, match="inside out"):
        bp.Mesh(cube(2) + cube(1, x, inside_out=True))


def test_a_surface_that_passes_through_itself_is_warned_of():
    """One surface goes twice round a ring, so nearly all of the ring is counted twice."""
    ring = trimesh.creation.torus(3, 1, major_sections=33)
    x, y, z = ring.vertices.T
    doubled = (x + 1j * y) ** 2 / np.hypot(x, y)
    with pytest.warns(UserWarning, match=r"passes through itself, so about (9\d|100)\.\d%") as caught:
        bp.Mesh(solid(np.column_stack((doubled.real, doubled.imag, z)), ring.faces))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("faces", [FACES[:3], [*FACES[:3], FACES[3, ::-1]]])
def test_the_refusal_names_the_convex_hull_which_needs_no_closed_mesh(faces):
    source = solid(np.vstack((CORNERS, (0, 0, 0))), faces)  # no triangle uses the last vertex
    with pytest.raises(ValueError, match="convex_hull=True"):
        bp.Mesh(source)
    assert_is_the_tetrahedron(bp.Mesh(source, 2, convex_hull=True), 2)


def test_a_convex_hull_fills_gaps_and_must_not_be_flat():
    assert_close(body_of(bp.Mesh(cube(1, -2) + cube(1, 2), convex_hull=True))[0], 5)
    with pytest.raises(ValueError, match="flat"):
        bp.Mesh(solid(faces=FACES[:1]), convex_hull=True)
    with pytest.raises(TypeError, match="convex_hull"):
        bp.Mesh(solid(), convex_hull="yes")
