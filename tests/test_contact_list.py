"""`World.contacts` on planes, against statics and the balance of momentum."""

import numpy as np
import pytest
from helpers import assert_close

import batchphys as bp

G = 9.81


def summed(contacts, values, count):
    total = np.zeros((count, 3))
    np.add.at(total, contacts.first, values)
    return total


def test_a_box_on_a_ramp_leans_on_its_lower_corners(make_world):
    world = make_world(gravity=(2, 0, -G))
    assert len(world.contacts()) == 0 and repr(world.contacts()) == "<Contacts: none>"
    world.add_plane()
    world.add(shape=bp.Box((0.4, 0.2, 0.2)), masses=3, positions=[(0, 0, 9), (0, 0, 0.1)])
    world.step(20)
    contacts = world.contacts()
    assert isinstance(contacts, bp.Contacts) and "4 with scenery" in repr(contacts)
    assert contacts.first.tolist() == [1] * 4 and contacts.second.tolist() == [-1] * 4
    assert_close(abs(contacts.points), (0.2, 0.1, 0), 1e-6)
    assert_close(contacts.normals, (0, 0, 1))
    assert_close(contacts.depths, 0, 1e-9)
    # Friction acts 0.1 m below the centre, and the corners answer its moment from 0.2 m to either side.
    loads = 3 * (G + np.sign(contacts.points[:, 0]) * 2 * 0.1 / 0.2) / 4
    assert_close(contacts.forces, loads[:, None] * (-2 / G, 0, 1), 1e-3)


def test_a_ball_in_a_groove_presses_on_each_side(method):
    world = bp.World(method=method, backend="numpy")
    world.add_plane((3, 0, 4), friction=0)
    world.add_plane((-4, 0, 3), friction=0)
    world.add_plane((0, 1, 0), point=(0, -0.5, 0))  # which it only grazes
    world.add(shape=bp.Sphere(0.5), masses=2, positions=(-0.1, 0, 0.7))
    world.step(10)
    contacts = world.contacts()
    assert_close(contacts.normals, [(0.6, 0, 0.8), (-0.8, 0, 0.6)])
    assert_close(contacts.forces, contacts.normals * contacts.normals[:, 2:] * 2 * G, 1e-6)


def test_a_wall_takes_the_blow_of_a_ball_that_slides_into_it(method):
    world = bp.World(method=method, backend="numpy", fixed_dt=0.01)
    world.add_plane()
    world.add_plane((1, 0, 0), friction=0)
    world.add(shape=bp.Sphere(0.5), positions=(0.5, 0, 0.5), linear_velocities=(-3, 0, 0))
    world.step()
    assert_close(world.contacts().forces, [(0, 0, G), (300, 0, 0)], 0.1)


@pytest.mark.slow
def test_forces_add_up_through_impacts(method, dtype, rng):
    world = bp.World(method=method, backend="numpy", dtype=dtype, fixed_dt=1 / 120)
    world.add_plane(restitution=0.5, rolling_friction=0.002)
    world.add_plane((1, 0, 0.2), point=(-0.3, 0, 0))
    shapes = None, bp.Sphere(0.1), bp.Box((0.1, 0.2, 0.3)), bp.Cylinder(0.1, 0.2), bp.Cone(0.1, 0.2)
    for shape in shapes:
        attitudes = rng.normal(size=(4, 4))
        world.add(shape=shape, positions=(0, 0, 0.2), quaternions=attitudes, linear_velocities=(-2, 0, -2))
    touched = np.zeros(20, bool)
    for _ in range(25):
        before = world.linear_velocities.copy()
        world.step()
        contacts = world.contacts()
        total = summed(contacts, contacts.forces, 20)
        assert_close(total, world.contact_forces, 1e-9 if dtype == "float64" else 1e-3)
        assert_close(total, (world.linear_velocities - before) * 120 + (0, 0, G), 0.05)
        assert np.array_equal(np.unique(contacts.first), np.flatnonzero(world.touching))
        assert (np.diff(contacts.first) >= 0).all() and contacts.forces.dtype == dtype
        assert ((contacts.forces * contacts.normals).sum(axis=1) > 0).all()
        touched |= world.touching
    assert touched.all()


def test_a_sleeper_keeps_its_contacts_and_a_restart_ends_them():
    world = bp.World(backend="numpy", sleeping=bp.Sleep(time=0.02))
    world.add_plane()
    world.add(shape=bp.Box(0.2), masses=[1, 2], positions=(0, 0, 0.1))
    world.step(20)
    assert world.asleep.all()
    assert_close(world.contacts().forces[:, 2], np.repeat([G / 4, G / 2], 4), 1e-3)
    world.set([0], positions=(0, 0, 5))
    assert world.contacts().first.tolist() == [1] * 4


def test_a_wall_that_lets_go_within_the_step_is_listed():
    world = bp.World(method="verlet", backend="numpy", fixed_dt=0.01, gravity=(2, 0, -G))
    world.add_plane(friction=0)
    world.add_plane((1, 0, 0), friction=0)
    world.add(shape=bp.Sphere(0.5), positions=(0.5, 0, 0.5), linear_velocities=(-3, 0, 0))
    world.step()
    # It stops 3 m/s, less the first half of the step's pull away from it.
    assert_close(world.contacts().forces, [(0, 0, G), (300 - 2 / 2, 0, 0)], 1e-3)


def test_the_corners_of_a_box_answer_a_torque():
    world = bp.World(backend="numpy")
    world.add_plane()
    world.add(shape=bp.Box(0.2), positions=(0, 0, 0.1))
    world.apply_torque((0.1, 0.2, 0.3))
    world.step(20)
    contacts = world.contacts()
    moments = np.cross(contacts.points - world.positions, contacts.forces)
    assert_close(moments.sum(axis=0), (-0.1, -0.2, -0.3), 1e-4)
