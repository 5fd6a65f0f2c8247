"""A world keeps only the meshes that its bodies have."""

import gc
import io
import weakref

import numpy as np
import pytest
import trimesh
from helpers import assert_close

import batchphys as bp


def slab(height):
    return bp.Mesh(trimesh.creation.box((4, 4, height)))


@pytest.fixture
def slabs(make_world):
    """Meshes 1, 2, 3 and 2 m high, and a point between them."""
    world = make_world()
    for shape in (slab(1), slab(2), None, slab(3), slab(2)):
        world.add(shape=shape, positions=(0, 0, 2))
    return world


def saved_heights(world):
    file = io.BytesIO()
    world.save(file)
    file.seek(0)
    with np.load(file) as arrays:
        return [np.ptp(arrays[key][:, 2]) for key in sorted(arrays) if key.endswith("/vertices")]


def like_another(world):
    source = bp.World()
    source.add(shape=slab(0.5), positions=(0, 0, 2))
    world.set(0, like=(source, 0))


EDITS = {
    "remove": (lambda world: world.remove([0, 1]), [0, 3, 2]),
    "remove all meshes": (lambda world: world.remove([0, 1, 3, 4]), [0]),
    "a known mesh": (lambda world: world.set(0, shape=slab(3)), [3, 2, 0, 3, 2]),
    "a new mesh": (lambda world: world.set(0, shape=slab(0.5)), [0.5, 2, 0, 3, 2]),
    "one more mesh": (lambda world: world.set(1, shape=slab(0.5)), [1, 0.5, 0, 3, 2]),
    "like its own": (lambda world: world.set([0, 3], like=(world, [2, 1])), [0, 2, 0, 2, 2]),
    "like another's": (like_another, [0.5, 2, 0, 3, 2]),
    "no bodies": (lambda world: world.add(count=0, shape=slab(0.5)), [1, 2, 0, 3, 2]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_bodies_keep_their_meshes_and_no_others_are_saved(slabs, name):
    edit, heights = EDITS[name]
    slabs.add_plane()
    slabs.step()
    edit(slabs)
    assert sorted(saved_heights(slabs)) == sorted(set(heights) - {0})
    for world in (slabs, slabs.copy()):
        world.set(masses=12)
        world.step(45)  # the longest fall takes 38
        assert_close(world.positions[:, 2], np.divide(heights, 2), 1e-3)
        meshes = np.flatnonzero(heights)
        assert_close(world.inertia_tensors[meshes, 0, 0], 16 + np.square(heights)[meshes])


def test_a_mesh_is_freed_with_its_last_body(slabs):
    meshes = [weakref.ref(mesh) for mesh in slabs._simulation.meshes]
    slabs.remove(1)
    slabs.set(0, shape=bp.Sphere(1))
    gc.collect()
    assert [mesh() is None for mesh in meshes] == [True, False, False]


def test_a_part_has_only_its_own_meshes(slabs):
    parts = slabs.split([1, 3])
    assert [saved_heights(part) for part in parts] == [[1], [2], [2, 3]]
    assert saved_heights(bp.World.merge(parts)) == [1, 2, 3]


def test_a_recording_keeps_each_body_s_mesh_when_the_numbers_change(slabs):
    recorder = bp.Recorder(slabs)
    recorder.capture()
    slabs.remove([0, 1, 4])
    for height in (5, 1):
        slabs.add(shape=slab(height))
    recorder.capture()
    tables = recorder.recording()._tables
    ends = np.cumsum(tables["meshes/counts"][:, 0])[:-1]
    heights = np.array([np.ptp(part[:, 2]) for part in np.split(tables["meshes/vertices"], ends)])
    assert np.delete(heights[tables["bodies/shape_meshes"]], 2).tolist() == [1, 2, 3, 2, 5, 1]


def test_the_live_view_keeps_each_body_s_mesh_when_the_numbers_change(slabs):
    pytest.importorskip("viser")

    def drawn():
        view.update()
        nodes = [node for name, node in view._stage._nodes.items() if name.startswith("/bodies/mesh")]
        sizes = [
            (np.ptp(node.vertices, axis=0), len(node.batched_positions)) for node in nodes if node.visible
        ]
        return sorted((round(4 * size[2] / size[0]), count) for size, count in sizes)  # all are 4 m wide

    with bp.LiveView(slabs, port=0) as view:
        assert drawn() == [(1, 1), (2, 2), (3, 1)]
        slabs.remove(0)
        assert drawn() == [(2, 2), (3, 1)]
        slabs.set([0, 3], shape=slab(5))
        assert drawn() == [(3, 1), (5, 2)]
