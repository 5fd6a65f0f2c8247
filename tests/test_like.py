"""Copying whole bodies with `set(like=...)`."""

import numpy as np
import pytest
import trimesh
from helpers import assert_close, refused, state_of, tilted_tensors, tumbling
from numpy.testing import assert_array_equal

import batchphys as bp


def test_copies_run_on_as_their_originals_do(make_world, rng):
    source, world = make_world(), make_world()
    for each in (source, world):
        each.add_state("fuel", np.ones(2), lambda state: -state.fuel)
        each.add_plane(point=(0, 0, -1))
    source.add(shape=bp.Mesh(trimesh.creation.icosahedron()), linear_damping=0.3, friction=0.4, fuel=(2, 3))
    source.add(
        **tumbling(rng, 1) | {"inertias": None}, inertia_tensors=tilted_tensors(rng, 1), gravity_scale=2
    )
    source.add(masses=0, positions=(1, 2, 3))
    world.add(shape=bp.Mesh(trimesh.creation.box()), count=5, linear_locks=True, angular_damping=0.5)
    source.step(30), world.step(3)
    world.set([4, 0, 1, 2], like=(source, [0, 1, 2, 0]))
    source.step(30), world.step(30)
    assert source.touching[0]
    assert_array_equal(state_of(world)[[4, 0, 1, 2]], state_of(source)[[0, 1, 2, 0]])
    assert_array_equal(world.state["fuel"][4], source.state["fuel"][0])
    assert_array_equal(world.positions[3], 0)


def test_one_body_for_all_with_changes_and_in_another_precision(make_world):
    source, world = make_world(), make_world(dtype="float32")
    ball = source.add(shape=bp.Sphere(0.5), masses=2, positions=(1, 2, 3))
    world.add_state("cost", 7)
    world.add(count=3, cost=0, kinematic=True)
    world.add_event(lambda state: state.time - 0.001, terminal=True)
    world.step()
    world.set(like=(source, ball), masses=(1, 2, 4))
    assert not (world.stopped | world.kinematic).any()
    assert_close(world.inertias, [[0.1], [0.2], [0.4]], 1e-7)
    assert_close(world.positions, (1, 2, 3))
    assert world.state["cost"].tolist() == [7] * 3


def test_bodies_of_one_world_can_swap(make_world):
    world = make_world()
    world.add(masses=(1, 2), positions=np.eye(3)[:2])
    world.set(like=(world, [1, 0]))
    assert (world.masses.tolist(), world.positions[:, 0].tolist()) == ([2, 1], [0, 1])


@pytest.mark.parametrize(
    ("spoil", "rows", "message"),
    [
        (lambda source: None, [0, 1], "one body, or 3"),
        (lambda source: None, 2, "like must be rows"),
        (lambda source: source.add_state("fuel"), 0, "state 'fuel'"),
        (lambda source: source.positions.fill(np.nan), 0, "positions of like must be finite"),
        (lambda source: source.set(positions=(1e300, 0, 0)), 0, "finite in float32"),
        (lambda source: source.set(masses=1e-60), 0, "masses must be zero or at least"),
        (lambda source: source.set(linear_damping=1), 0, "below 1 with method 'rk4'"),
    ],
)
def test_bad_copies(spoil, rows, message):
    source, world = bp.World(), bp.World(dtype="float32", method="rk4")
    source.add(count=2, masses=5)
    world.add(count=3)
    spoil(source)
    with refused(world, (ValueError, IndexError), message):
        world.set(like=(source, rows))
    with refused(world, TypeError, "like must be a pair"):
        world.set(like=source)
    with refused(world, ValueError, "inertias must be"):
        world.set(like=(world, 0), masses=2, inertias=-1)
