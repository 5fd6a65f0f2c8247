"""A world that uses every feature which has to be saved, split or merged."""

import numpy as np
import trimesh
from helpers import STATE, tilted_tensors, tumbling

import batchphys as bp


def thrust(state, loads):
    loads.body_forces += state.rotors[:, :3] * np.cos(state.time)


def rotors_rate(state):
    return -2 * state.rotors


def ceiling(state):
    return state.positions[:, 2] - 1.5


def wall(state):
    return state.positions[:, 0] - 0.3


def thin_air(heights):
    return 1 / (1 + heights**2)


FUNCTIONS = {
    "force_models": {"thrust": thrust, "thin": thin_air},
    "derivatives": {"rotors": rotors_rate},
    "events": {"ceiling": ceiling, "wall/é": wall},
}


def rich_world(**options):
    """Twenty-one bodies in mid-run. No spring crosses a multiple of three rows."""
    rng = np.random.default_rng(4)
    world = bp.World(fixed_dt=1 / 50, interpolation="latency", sleeping=bp.Sleep(0.1, 0.1, 0.13), **options)
    world.add_state("rotors", np.zeros(4), rotors_rate)
    world.add_state("area", 0.1)
    removed = world.add(count=2, name="gone")
    world.add(
        name="boxes",
        shape=bp.Box(rng.uniform(0.5, 1, (6, 3))),
        rotors=rng.normal(size=(6, 4)),
        **tumbling(rng, 6),
    )
    world.add(
        name="tilted",
        inertia_tensors=tilted_tensors(rng, 3),
        angular_velocities=(1, 2, 3),
        angular_damping=0.3,
    )
    world.add(name="resting", shape=bp.Sphere(0.5), densities=[1, 2, 3], positions=(0, 0, -0.5), friction=0.7)
    world.add(name="kinematic", kinematic=[True, True, False], masses=0, positions=(1, 2, 3))
    tetrahedron = trimesh.convex.convex_hull(np.vstack((np.zeros(3), np.diag([1, 2, 3]))))
    world.add(shape=bp.Mesh(tetrahedron, 0.3), positions=(0, 0, -1), linear_locks=(1, 0, 0), count=3)
    world.add(shape=bp.Cone(0.2, 0.5), gravity_scale=0.5, linear_velocities=np.outer([3, 4, 50], (0.3, 0, 1)))
    world.add_plane(point=(0, 0, -1), restitution=0.3, rolling_friction=0.01)
    world.add_force_model(thrust)
    world.add_force_model(bp.Drag("area"))
    world.add_force_model(bp.Drag([1, 2, 3], density=thin_air, wind=(1, 0, 0), where=[0, 3, 21]), name="thin")
    world.add_force_model(bp.CentralGravity(0.1, j2=0.01, radius=0.1, where=world.groups["boxes"]))
    world.add_force_model(bp.GravityGradient(0.1, where=world.groups["boxes"]))
    world.add_force_model(bp.AnchorSpring((0, 0, 1), stiffness=[1, 2], offsets=(0.1, 0, 0), where=[8, 8]))
    world.add_force_model(bp.Spring([5, 2], [6, 4], stiffness=[5, 7], damping=0.1, rest_length=0.5))
    world.add_event(ceiling, terminal=True, direction=1)
    world.add_event(wall, name="wall/é")
    world.remove(removed)
    world.step_simulation(0.003, max_substeps=0)
    world.step_simulation(0.11, max_substeps=None)
    world.apply_force((0, 1, 0), where=[0, 1], offsets=(0, 0, 0.1))
    world.move_kinematic(positions=(2, 2, 3), where=12)
    return world


def contents(world):
    """All that the public interface shows."""
    names = (
        *STATE,
        *("masses", "inertia_tensors", "linear_damping", "angular_damping", "gravity_scale", "kinematic"),
        *("linear_locks", "angular_locks", "friction", "restitution", "rolling_friction", "gravity"),
        *("asleep", "stopped", "clamped", "touching", "contact_forces", "contact_torques", "specific_forces"),
        *("time", "steps", "remainder", "dropped_time", "fixed_dt"),
    )
    return {
        **{name: np.array(getattr(world, name)) for name in names},
        **{f"group {name}": group.rows for name, group in world.groups.items()},
        **{f"state {name}": values.copy() for name, values in world.state.items()},
        **{
            f"{name} {part}": getattr(event, part)
            for name, event in world.events.items()
            for part in ("times", "rotors", *STATE)
        },
        "motion states": np.hstack(world.motion_states()),
    }


def assert_same_world(actual, expected, atol=0):
    settings = ("method", "interpolation", "sleeping", "dtype", "planes", "force_models")
    assert [getattr(actual, name) for name in settings] == [getattr(expected, name) for name in settings]
    actual, expected = contents(actual), contents(expected)
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=atol, err_msg=name)
