"""Mesh files as people have them. The solid is a square washer, whose top and bottom are concave faces."""

import json
import struct
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import batchphys as bp

trimesh = pytest.importorskip("trimesh")
SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
CORNERS = [(x * size, y * size, z) for z in (1, 0) for size in (2, 1) for x, y in SQUARE]
FACES = [
    [int(corner) - 1 for corner in face.split()]
    for face in (
        *("5 1 2 3 7 6", "7 3 4 1 5 8", "13 14 15 11 10 9", "15 16 13 9 12 11", "9 10 2 1", "10 11 3 2"),
        *("11 12 4 3", "12 9 1 4", "5 6 14 13", "6 7 15 14", "7 8 16 15", "8 5 13 16"),
    )
]
BOX = trimesh.creation.box((1, 2, 3))


def words(*rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def obj(corners=CORNERS):
    return words(*(("v", *corner) for corner in corners), *(("f", *np.add(face, 1)) for face in FACES))


def off():
    return "OFF\n# pi\xe8ce\n16 12 0\n" + words(*CORNERS, *((len(face), *face, 255, 0, 0) for face in FACES))


def ply_header(form, length="uchar"):
    return (
        f"ply\nformat {form} 1.0\ncomment pi\xe8ce, before end_header\nelement vertex 16\n"
        "property uchar red\nproperty float x\nproperty double y\nproperty short z\n"
        "element edge 0\nproperty int a\n"
        f"element face 12\nproperty list {length} int vertex_indices\nproperty list uchar float texcoord\n"
        "property uchar flag\nend_header\n"
    )


def text_ply():
    faces = ((len(face), *face, 2, 0.5, 0.5, 1) for face in FACES)
    return ply_header("ascii") + words(*((10, *corner) for corner in CORNERS), *faces)


def binary_ply(order="<", line_end="\n", length=("uchar", "B")):
    header = ply_header(f"binary_{'little' if order == '<' else 'big'}_endian", length[0])
    # The first byte of the data is that of a line feed.
    rows = [struct.pack(f"{order}Bfdh", 10, *corner) for corner in CORNERS]
    rows += [struct.pack(f"{order}{length[1]}{len(f)}iB2fB", len(f), *f, 2, 0.5, 0.5, 1) for f in FACES]
    return header.replace("\n", line_end).encode("latin-1") + b"".join(rows)


def collada(nodes=("",), unit=1, kind="polylist"):
    shared = '<input semantic="VERTEX" source="#v" offset="0"/>'
    lists = [words(face) for face in FACES]
    faces = (
        f"<vcount>{words(map(len, FACES))}</vcount><p>{''.join(lists)}</p>"
        if kind == "polylist"
        else "".join(f"<p>{face}</p>" for face in lists)
    )
    instance = """<instance_geometry url="#g"><bind_material><technique_common>
        <instance_material symbol="m" target="#missing"/>
        </technique_common></bind_material></instance_geometry>"""
    return f"""<?xml version="1.0" encoding="utf-8"?>
    <COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
    <asset><unit meter="{unit}"/><up_axis>Z_UP</up_axis></asset>
    <library_geometries><geometry id="g"><mesh>
    <source id="s"><float_array id="a" count="48">{words(*CORNERS)}</float_array><technique_common>
    <accessor source="#a" count="16" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>
    <param name="Z" type="float"/></accessor></technique_common></source>
    <vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
    <{kind} count="12" material="m">{shared}{faces}</{kind}>
    <lines count="1">{shared}<p>0 1</p></lines></mesh></geometry></library_geometries>
    <library_visual_scenes><visual_scene id="scene">
    {"".join(f"<node>{placement}{instance}</node>" for placement in nodes)}
    </visual_scene></library_visual_scenes><scene><instance_visual_scene url="#scene"/></scene></COLLADA>"""


@pytest.fixture
def load(tmp_path):
    def load(suffix, content, **options):
        path = tmp_path / f"part.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bp.Mesh(path, **options)

    return load


def weighed(shape):
    world = bp.World()
    world.add(shape=shape, densities=1)
    return world.masses[0], np.linalg.eigvalsh(world.inertia_tensors[0])


def assert_is_the_washer(shape):
    mass, moments = weighed(shape)
    assert_allclose((mass, *moments), (12, 21, 21, 40), 1e-12)
    # Folded triangles would cancel in the volume, but not in the area.
    assert_allclose(trimesh.Trimesh(shape._data.vertices, shape._data.faces).area, 48, 1e-12)


def assert_is_the_box(shape):
    mass, moments = weighed(shape)
    assert_allclose((mass, *moments), (6, 2.5, 5, 6.5), 1e-12)


SAVED_AS = {
    "plain": str.encode,
    "Latin-1": lambda text: text.encode("latin-1"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CR LF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs and blank lines": lambda text: text.replace(" ", "\t").replace("\n", " \n\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "padded": lambda text: text.encode() + bytes(100),
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_text_files_however_they_were_saved(load, saved):
    for suffix, text in {"obj": obj(), "off": off(), "ply": text_ply()}.items():
        assert_is_the_washer(load(suffix, SAVED_AS[saved](text)))
    stl = BOX.export(file_type="stl_ascii").replace("solid", "solid vertex of a pi\xe8ce")
    for text in (stl, stl.upper(), stl.replace("endfacet", "endfacet\nendsolid\nsolid second", 1)):
        assert_is_the_box(load("stl", SAVED_AS[saved](text)))


def test_concave_faces_in_any_plane(load, rng):
    for turn in Rotation.from_rotvec(2 * rng.normal(size=(20, 3))):
        assert_is_the_washer(load("obj", obj(turn.apply(CORNERS))))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("length", [("uchar", "B"), ("int32", "i")])
def test_a_binary_ply_with_mixed_polygons_and_a_latin_1_comment(load, order, line_end, length):
    assert_is_the_washer(load("ply", binary_ply(order, line_end, length)))
    assert_is_the_washer(load("ply", binary_ply(order, line_end, length) + b"\n"))


@pytest.mark.parametrize("start", [b"", b"solid part\n"])
@pytest.mark.parametrize("tail", [b"", b"\r\n", bytes(500), b"endsolid", b"x" * 50])
def test_a_binary_stl_with_trailing_bytes(load, start, tail):
    assert_is_the_box(load("stl", start.ljust(80) + BOX.export(file_type="stl")[80:] + tail))


@pytest.mark.parametrize("count", [0, 12])
def test_a_binary_stl_that_holds_more_parts_than_it_declares(load, count):
    content = (BOX + BOX.copy().apply_translation((5, 0, 0))).export(file_type="stl")
    assert weighed(load("stl", content[:80] + struct.pack("<I", count) + content[84:]))[0] == pytest.approx(
        12
    )


@pytest.mark.parametrize("kind", ["polylist", "polygons"])
def test_collada_with_concave_faces_and_a_missing_material(load, kind):
    assert_is_the_washer(load("dae", collada(kind=kind)))


def test_collada_from_trimesh_and_zipped(load, tmp_path):
    assert_is_the_box(load("dae", BOX.export(file_type="dae")))
    with zipfile.ZipFile(tmp_path / "whole.zae", "w") as archive:
        archive.writestr("model.dae", collada())
    assert_is_the_washer(bp.Mesh(tmp_path / "whole.zae"))
    with pytest.raises(ValueError, match="is truncated"):
        load("zae", (tmp_path / "whole.zae").read_bytes()[:-40])


def test_collada_places_and_mirrors_its_parts(load):
    shape = load("dae", collada(["", "<translate>9 0 0</translate><scale>-1 1 2</scale>"]))
    assert weighed(shape)[0] == pytest.approx(36)
    assert_allclose(shape.centre_of_mass, (6, 0, 5 / 6), atol=1e-12)


def test_collada_gives_its_own_unit_unless_there_is_a_scale(load):
    assert weighed(load("dae", collada(unit=0.01)))[0] == pytest.approx(12e-6)
    assert_is_the_washer(load("dae", collada(unit=0.01), scale=1))


def test_collada_with_a_missing_part_is_refused(load):
    with pytest.raises(ValueError, match="cannot be read"):
        load("dae", collada(["", ""]).replace('url="#g"', 'url="#lost"', 1))


WHOLE = {
    "binary.stl": lambda: b"solid".ljust(80) + BOX.export(file_type="stl")[80:],
    "text.stl": lambda: BOX.export(file_type="stl_ascii").rpartition("endsolid")[0].encode() + b"endsolid",
    "mixed.ply": binary_ply,
    "even.ply": lambda: BOX.export(file_type="ply"),
    "text.ply": lambda: text_ply().rstrip().encode(),
    "off": lambda: off().replace(" 255 0 0", "").rstrip().encode("latin-1"),
    "obj": lambda: obj().rstrip().encode(),
    "dae": lambda: collada().encode(),
    "glb": lambda: BOX.export(file_type="glb"),
}


@pytest.mark.parametrize("suffix", WHOLE)
def test_a_file_that_is_cut_anywhere_says_so(load, suffix):
    content = WHOLE[suffix]()
    for length in range(len(content)):
        with pytest.raises(ValueError, match=rf"part\.{suffix}.* (is|may be) truncated"):
            load(suffix, content[:length])


def test_a_truncated_gltf_or_buffer_says_so(load, tmp_path):
    BOX.export(tmp_path / "part.gltf")
    assert_is_the_box(bp.Mesh(tmp_path / "part.gltf"))
    text = (tmp_path / "part.gltf").read_text()
    buffer = tmp_path / json.loads(text)["buffers"][0]["uri"]
    buffer.write_bytes(buffer.read_bytes()[:-4])
    for content in (text, text[:-20]):
        with pytest.raises(ValueError, match="is truncated"):
            load("gltf", content)


def test_a_text_stl_that_is_cut_in_its_second_solid_says_so(load):
    text = BOX.export(file_type="stl_ascii") + "\n"
    for length in (8, 30, 300):
        with pytest.raises(ValueError, match="is truncated"):
            load("stl", text + text[:length])


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("stl", "version https://git-lfs.example/spec/v1\n", "git lfs pull"),
        ("stl", "<html>Not found</html>", "does not start with 'solid'"),
        ("stl", BOX.export(file_type="stl_ascii").replace("0.5", "0,5"), "decimal points"),
        ("ply", "solid", "does not start with 'ply'"),
        ("ply", text_ply().replace("double y", "double"), "property double"),
        ("ply", text_ply().replace("float x", "float u"), "x, y and z"),
        ("off", off().replace("16 12", "many"), "its counts"),
        ("off", off().replace("-2 -2 1", "-2 -2"), "three numbers"),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_refused_with_the_cause(load, suffix, content, message):
    with pytest.raises(ValueError, match=message):
        load(suffix, content)


def test_the_hull_of_a_file_of_points(load):
    shape = load("ply", trimesh.PointCloud(CORNERS).export(file_type="ply"), convex_hull=True)
    assert weighed(shape)[0] == pytest.approx(16)


def test_other_libraries_are_needed_only_by_the_files_that_use_them(load, monkeypatch):
    for module in ("manifold3d", "collada"):
        monkeypatch.setitem(sys.modules, module, None)
    assert_is_the_box(load("stl", BOX.export(file_type="stl")))
    bp.Mesh(BOX + BOX.copy().apply_translation((1, 0, 0)))
    for suffix, text in {"obj": obj(), "dae": collada()}.items():
        with pytest.raises(ImportError, match=r"batchphys\[mesh\]"):
            load(suffix, text)
