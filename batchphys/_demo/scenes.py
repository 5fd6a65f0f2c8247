"""The demo's worlds."""

import numpy as np

from .. import quaternion
from .._geometry.shapes import Box, Capsule, Cone, Cylinder, Sphere
from .._world.world import World

STEP = 1 / 240


def tumbling_boxes(count: int, **options: str) -> World:
    """Return square boxes in free flight. Each is a symmetric top, so its motion has a closed form."""
    rng = np.random.default_rng(0)
    width, length = rng.uniform(0.2, 0.4, count), rng.uniform(0.1, 0.8, count)
    world = World(fixed_dt=STEP, **options)  # type: ignore[arg-type]
    world.add(
        shape=Box(np.stack((width, width, length), axis=1)),
        positions=rng.uniform(-10, 10, (count, 3)),
        quaternions=rng.normal(size=(count, 4)),
        linear_velocities=rng.normal((0, 0, 10), 3, (count, 3)),
        angular_velocities=rng.normal(size=(count, 3)),
    )
    return world


def exact_poses(world: World, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return where free bodies that are symmetric about Z will be after some time."""
    positions = world.positions + world.linear_velocities * seconds + world.gravity * seconds**2 / 2
    # Such a top turns about its fixed momentum L at L / I_x, and about its own Z at w_z (1 - I_z / I_x).
    across, along = world.inertias[:, :1], world.inertias[:, 2:]
    precession = quaternion.exp(world.angular_momenta / across * seconds)
    spin = quaternion.exp(world.body_rates * (0, 0, 1) * (1 - along / across) * seconds)
    return positions, quaternion.multiply(precession, quaternion.multiply(world.quaternions, spin))


def fountain(count: int, **options: str) -> World:
    """Return bodies of five shapes, just thrown up from a floor."""
    world = World(fixed_dt=STEP, **options)  # type: ignore[arg-type]
    world.add_plane(friction=0.6, restitution=0.4)
    size = 0.3 * min((1000 / count) ** (1 / 3), 2)
    shapes = (
        Box((size, 0.7 * size, 0.4 * size)),
        Sphere(0.35 * size),
        Capsule(0.2 * size, 0.7 * size),
        Cylinder(0.4 * size, 0.3 * size),
        Cone(0.35 * size, size),
    )
    for index, shape in enumerate(shapes):
        world.add(shape=shape, count=len(range(index, count, len(shapes))), angular_damping=0.3)
    throw(world, np.random.default_rng(0))
    return world


def throw(world: World, rng: np.random.Generator) -> None:
    """Throw all bodies up from above the floor."""
    count = len(world)
    positions = rng.uniform((-3, -3, 0.6), (3, 3, 5), (count, 3))
    world.set(
        positions=positions,
        quaternions=rng.normal(size=(count, 4)),
        linear_velocities=rng.normal((0, 0, 4), (0.4, 0.4, 1.5), (count, 3)) + positions * (0.15, 0.15, 0),
        angular_velocities=rng.normal(scale=4, size=(count, 3)),
    )
