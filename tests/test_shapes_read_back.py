"""`World.shapes` and `World.shape_groups`."""

import pickle

import numpy as np
import pytest
import trimesh
from helpers import assert_close, turn

import batchphys as bp

BRICK = trimesh.creation.box(bounds=[(0, 0, 0), (1, 2, 3)])
HAMMER = [(bp.Cylinder(0.1, 1), (0, 0, 0.5)), (bp.Mesh(BRICK, 0.1), (0, 0, 1.1), turn(0.3, 0, 0))]


@pytest.fixture
def world(make_world, dtype):
    world = make_world(dtype=dtype)
    for shape in (
        bp.Compound(HAMMER, (1, 2)),
        bp.Sphere((0.5, 0.25)),
        None,
        bp.Box((1, 2, 3)),
        bp.Capsule(1, (2, 3)),
        bp.Mesh(BRICK, (2, 4)),
        bp.Cylinder((1, 2), 3),
        bp.Cone(0.5, 2),
        bp.Sphere(4),
    ):
        world.add(shape=shape, count=2)
    return world


def test_each_body_s_shape_has_its_kind_and_size(world):
    assert list(map(repr, world.shapes(slice(1, None, 2)))) == [
        "Compound(2 parts, scale=2.)",
        "Sphere(radius=0.25)",
        "None",
        "Box(size=[1., 2., 3.])",
        "Capsule(radius=1., length=3.)",
        "Mesh(scale=4.)",
        "Cylinder(radius=2., length=3.)",
        "Cone(radius=0.5, length=2.)",
        "Sphere(radius=4.)",
    ]
    assert world.shapes([]) == world.shape_groups([]) == []


def test_groups_hold_a_size_for_each_row(world):
    (_, points), (balls, rows), (hammer, _) = world.shape_groups([16, 3, 4, 0, 2])
    assert (points.tolist(), rows.tolist(), balls.radius.tolist()) == ([4], [16, 3, 2], [4, 0.25, 0.5])
    assert isinstance(hammer, bp.Compound) and hammer.scale.tolist() == [1]


def test_shapes_can_be_added_again_and_outlive_their_bodies(world, make_world, dtype):
    each, groups, tensors = world.shapes(), world.shape_groups(), world.inertia_tensors.copy()
    world.set(shape=bp.Box(9))
    again = make_world(dtype=dtype)
    for shape in pickle.loads(pickle.dumps(each)):
        again.add(shape=shape)
    np.testing.assert_array_equal(again.inertia_tensors, tensors)
    for shape, rows in groups:
        added = again.add(shape=shape, count=len(rows))
        np.testing.assert_array_equal(again.inertia_tensors[added], tensors[rows])


def test_meshes_and_compounds_show_what_they_are_made_of(world):
    hammer, brick = world.copy().shapes([0, 10])
    solid = trimesh.Trimesh(brick.vertices + brick.centre_of_mass, brick.faces)
    assert_close([*solid.bounds.ravel(), solid.volume], [0, 0, 0, 1, 2, 3, 6])
    brick.vertices[:] = 0
    assert brick.vertices.any()
    for (shape, position, quaternion), given in zip(hammer.parts, HAMMER, strict=True):
        assert repr(shape) == repr(given[0])
        assert_close([*position, *quaternion], [*given[1], *(*given, (0, 0, 0, 1))[2]])
    assert_close(bp.Compound(hammer.parts).centre_of_mass, hammer.centre_of_mass)
