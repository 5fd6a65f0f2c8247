"""After `prepare`, no built-in feature compiles, and the bits stay the same."""

import gc

import numpy as np
import pytest
import trimesh
from helpers import compiling, state_of, tumbling

import batchphys as bp

SHAPES = (bp.Box(0.5), bp.Capsule(0.2, 0.4), bp.Mesh(trimesh.creation.icosahedron()))
CHANGES = [
    lambda world: world.apply_force(np.ones((len(world), 3)), offsets=(0, 1, 0), frame="body"),
    lambda world: None,
    lambda world: (world.apply_torque((1, 0, 0)), world.apply_force((1, 0, 0))),
    lambda world: world.set([0], linear_damping=0.3, linear_locks=(1, 0, 0), masses=0.5),
    lambda world: world.add(kinematic=True, inertia_tensors=np.eye(3) + 0.1),
    lambda world: world.set([1], positions=(0, 0, 1), linear_velocities=0),
    lambda world: setattr(world, "threads", 2),
    lambda world: world.add_plane(point=(0, 0, -2)),
    lambda world: [
        world.add(shape=shape, positions=(0, 0, -1.6), angular_velocities=(1, 2, 3)) for shape in SHAPES
    ],
    lambda world: setattr(world, "sleeping", bp.Sleep(5, 5, 0.05)),
    lambda world: world.add_plane((1, 0, 1), (0, 0, -2), restitution=0.5, rolling_friction=0.01),
]


def play(world):
    for change in CHANGES:
        change(world)
        world.step(8)
    return state_of(world), world.asleep, world.contact_forces, world.motion_states(), world.contact_points()


@pytest.mark.slow
def test_nothing_compiles_later_and_the_bits_are_the_same(backend):
    plain = bp.World(backend=backend)
    plain.add(**tumbling(np.random.default_rng(0), 3000 if backend == "numba" else 30))
    plain.add_force_model(bp.Drag(0.1))
    prepared = plain.copy()
    prepared.prepare()
    with compiling(False):
        found = play(prepared)
    assert prepared.touching.any()
    assert prepared.asleep.any()
    np.testing.assert_equal(found, play(plain))


def test_no_ray_compiles_later():
    pytest.importorskip("numba")
    world = bp.World(backend="numba")
    world.prepare()
    assert len(world._caster._kernels) == 4
    with compiling(False):
        world.add_plane()
        world.add_terrain(np.ones((2, 2)), 1)
        world.add_obstacle(trimesh.creation.box())
        for shape in SHAPES:
            world.add(shape=shape, layers=(1, 2), collides_with=(2, 1), environments=(0, 1))
        world.scan(np.eye(3))


def test_the_watch_for_compiling_sees_it():
    pytest.importorskip("numba")
    world = bp.World(backend="numba")
    world.add_force_model(bp.jit(lambda state, loads: loads.add_force(np.cbrt(np.sinh(state.inertias)))))
    with compiling(True):
        world.prepare(later_features=False)
    with compiling(False):
        world.add(count=100_000)
        world.step(2)


@pytest.mark.parametrize(("enabled", "function"), [(False, np.tanh), (True, np.arctan)])
def test_compiling_leaves_the_collector_as_it_was(enabled, function):
    pytest.importorskip("numba")
    world = bp.World(backend="numba")
    world.add()
    (gc.enable if enabled else gc.disable)()
    try:
        with compiling(True):
            world.evaluate(lambda state: np.cbrt(function(state.masses)))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
