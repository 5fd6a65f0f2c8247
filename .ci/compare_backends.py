"""Run the compiled back end beside NumPy, and fail unless they agree. It needs no test library."""

import os
import platform
import tempfile
import threading
from pathlib import Path

import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import batchphys as bp

BODIES = 3001  # enough work for two threads, and not a whole number of vectors
STEPS = 30  # too few for tumbling and bouncing to magnify rounding much
TOLERANCES = {"float64": 1e-9, "float32": 1e-3}


@bp.jit
def transcendental(state, loads):
    """Push with each kind of elementary function."""
    x, y, z = state.positions[:, 0], state.positions[:, 1], state.positions[:, 2]
    loads.forces[:, 0] += np.sin(3 * x) * np.exp(-z * z) + np.arctan2(y, 2 + x * x)
    loads.forces[:, 1] += np.cos(y + state.time) * np.log(2 + x * x) + np.arcsin(0.5 * np.tanh(x))
    loads.torques[:, 2] += 0.01 * (1 + y * y) ** 0.3 + 0.01 * np.interp(x, [-1, 0, 1], [0, 1, 0])


def thrown(shape, **options):
    """Return a world of spinning bodies just above the ground."""
    rng = np.random.default_rng(0)
    world = bp.World(**options)
    world.add(
        shape=shape,
        positions=rng.uniform((-1, -1, 0.5), (1, 1, 1.5), (BODIES, 3)),
        quaternions=rng.normal(size=(BODIES, 4)),
        linear_velocities=rng.normal(size=(BODIES, 3)),
        angular_velocities=rng.normal(size=(BODIES, 3)),
    )
    return world


def state_of(world):
    """Return the poses and velocities."""
    return np.hstack([world.positions, world.quaternions, world.linear_velocities, world.angular_velocities])


def marked_function(**options):
    """Fly under a marked force model."""
    world = thrown(bp.Box((0.5, 0.7, 0.9)), method="rk4", **options)
    world.add_force_model(transcendental)
    world.step(STEPS)
    return state_of(world)


def event(**options):
    """Stop some bodies at the ground, so that the step writes only some lanes."""
    world = thrown(bp.Box((0.5, 0.7, 0.9)), method="verlet", **options)
    ground = world.add_event(bp.jit(lambda state: state.positions[:, 2]), terminal=True)
    world.step(STEPS)
    assert 0 < np.isfinite(ground.times).sum() < BODIES
    return np.column_stack([state_of(world), np.nan_to_num(ground.times)])


def mission(**options):
    """Bounce by an action under error control, whose stages are kept on each thread's stack."""
    world = thrown(bp.Box((0.5, 0.7, 0.9)), method=bp.Adaptive(1e-12, 1e-12), fixed_dt=0.5, **options)
    floor = bp.jit(lambda state: state.positions[:, 2])
    world.add_event(floor, action=lambda state: {"linear_velocities": -state.linear_velocities}, repeat=True)
    world.step()
    return state_of(world)


def contact(**options):
    """Land boxes on a plane."""
    world = thrown(bp.Box((0.3, 0.4, 0.5)), **options)
    world.add_plane(restitution=0.3)
    world.step(STEPS)
    assert world.touching.any()
    return state_of(world)


def collisions(**options):
    """Throw balls and boxes at each other in pairs, which gathers, scatters and searches the tree."""
    world = thrown(bp.Box((0.3, 0.4, 0.5)), collisions=True, **options)
    world.set(slice(BODIES // 2), shape=bp.Sphere(0.2))
    world.set(environments=np.arange(BODIES) // 2)
    world.positions[1::2] = np.add(world.positions[:-1:2], (0.75, 0, 0))
    world.linear_velocities[1::2, 0] = -9
    world.step(4)
    assert (world.impact_speeds > 0).mean() > 0.5
    return state_of(world)


def edits(**options):
    """Take the compiled short cuts for loads and resets, and go on from a saved file."""
    world = thrown(bp.Box((0.5, 0.7, 0.9)), **options)
    world.apply_force(np.ones((BODIES, 3), world.dtype))
    world.step(STEPS)
    world.set(np.arange(BODIES) % 3 == 0, positions=(0, 0, 1), quaternions=(1, 2, 3, 4))
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):  # the second replaces the first
            world.save(Path(folder, "world.npz"))
        assert os.listdir(folder) == ["world.npz"]
        world = bp.World.load(Path(folder, "world.npz"))
    assert world.backend == options["backend"]
    world.step(STEPS)
    return state_of(world)


def compare(scene, dtype):
    """Hold one thread to the bits of two, and both to NumPy."""
    expected = scene(backend="numpy", dtype=dtype)
    alone, shared = (scene(backend="numba", dtype=dtype, threads=threads) for threads in (1, 2))
    print(f"{scene.__name__}, {dtype}: at most {np.abs(alone - expected).max():.1e} from NumPy", flush=True)
    assert_array_equal(shared, alone)
    assert_allclose(alone, expected, rtol=0, atol=TOLERANCES[dtype], equal_nan=False)


if __name__ == "__main__":
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}, Numba {numba.__version__}"
    print(f"{platform.system()} on {platform.machine()}, {versions}", flush=True)
    for scene in (marked_function, event, mission, edits, contact, collisions):
        compare(scene, "float64")
    for scene in (marked_function, contact):
        compare(scene, "float32")
    assert "batchphys" in [thread.name for thread in threading.enumerate()], "no helper thread was started"
    print("The back ends agree.")
