"""Meshes, from trimesh and from files."""

import numpy as np
import pytest
from helpers import assert_close
from numpy.testing import assert_allclose, assert_array_equal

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
