"""The mass and inertia of shapes."""

import numpy as np
import pytest
from helpers import assert_close
from numpy.testing import assert_allclose

import batchphys as bp

trimesh = pytest.importorskip("trimesh")
make = trimesh.creation

SOLIDS = {  # a shape, the same solid as triangles, and the error of those triangles
    "sphere": (bp.Sphere(0.7), lambda: make.icosphere(5, radius=0.7), 2e-3),
    "box": (bp.Box((1, 2, 3)), lambda: make.box((1, 2, 3)), 1e-14),
    "capsule": (bp.Capsule(0.7, 1.9), lambda: make.capsule(1.9, 0.7, count=(128, 128)), 2e-3),
    "cylinder": (bp.Cylinder(0.7, 1.9), lambda: make.cylinder(0.7, 1.9, sections=1000), 2e-5),
    "cone": (bp.Cone(0.7, 1.9), lambda: make.cone(0.7, 1.9, sections=1000), 2e-5),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_against_trimesh(make_world, name, dtype):
    shape, triangles, error = SOLIDS[name]
    mesh, world = triangles(), make_world(dtype=dtype)
    world.add(shape=shape, densities=800)
    world.add(shape=shape, masses=5)
    error += 2 * np.finfo(dtype).eps
    assert_allclose(world.masses, (800 * mesh.volume, 5), error)
    assert_allclose(world.inertias, np.outer((800, 5 / mesh.volume), np.diag(mesh.moment_inertia)), error)


def test_shapes_share_a_world_and_have_one_size_or_many(make_world):
    world = make_world()
    world.add(shape=bp.Sphere([1, 2]), masses=5)
    world.add()
    world.add(shape=bp.Box([(1, 1, 1), (1, 2, 3)]), masses=(6, 12))
    world.add(shape=bp.Cylinder(2, [6, 12]))
    expected = np.array([(2, 2, 2), (8, 8, 8), (1, 1, 1), (1, 1, 1), (13, 10, 5), (4, 4, 2), (13, 13, 2)])
    assert_close(world.inertias, expected)
    world.set(masses=2 * world.masses)
    assert_close(world.inertias, expected * np.c_[[2, 2, 1, 2, 2, 2, 2]])
    world.remove(2)
    world.set(densities=3)
    assert_close(world.masses, (4 * np.pi, 32 * np.pi, 3, 18, 72 * np.pi, 144 * np.pi))


def test_explicit_inertias_override_the_shape_until_a_new_shape_is_set(make_world):
    world = make_world()
    world.add(shape=bp.Box(2), densities=1, inertias=(1, 2, 3))
    assert world.masses.tolist() == [8]
    world.set(masses=5)
    assert_close(world.inertias, (1, 2, 3))
    world.set(shape=bp.Sphere(1))
    assert_close(world.inertias, 2)


def test_a_static_shape_gets_its_inertia_with_its_mass(make_world):
    world = make_world()
    world.add(shape=bp.Sphere(1), masses=0)
    world.step()
    world.set(masses=5)
    world.apply_torque((0, 0, 2))
    world.step(60)
    assert_close(world.angular_velocities, (0, 0, 1))


def test_a_new_shape_meets_a_plane_as_it_would_in_a_new_world(make_world):
    world, fresh = make_world(), make_world()
    for each, first in ((world, bp.Box(1)), (fresh, bp.Sphere(1))):
        each.add_plane()
        each.add(shape=first, positions=(0, 0, 9))
        each.step()
        each.set(shape=bp.Sphere(1), positions=(0, 0, 1), linear_velocities=(1, 0, 0))
        each.step(5)
    assert_close(world.positions, fresh.positions, 0)
    assert_close(world.positions[0, 2], 1, 1e-3)


def test_a_shape_keeps_its_own_sizes():
    sizes = np.array([1.0, 2, 3])
    box = bp.Box(sizes)
    sizes[0] = -1
    assert repr(box) == "Box(size=[1., 2., 3.])"


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda: bp.Sphere(0), "radius must be positive; got 0"),
        (lambda: bp.Sphere(np.nan), "radius must be finite"),
        (lambda: bp.Box([(1, 1, 1), (1, -1, 1)]), "size must be positive; row 1"),
        (lambda: bp.Box((1, 2)), r"size must have shape \(3,\)"),
        (lambda: bp.Capsule(1, -1), "length must be positive"),
        (lambda: bp.Cone([1, 2], [1, 2, 3]), r"radius \(2,\), length \(3,\)"),
        (lambda: bp.Mesh(make.box(), scale=0), "scale must be positive"),
        (bp.Shape, "Sphere, Box"),
    ],
)
def test_bad_shapes(shape, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shape()
