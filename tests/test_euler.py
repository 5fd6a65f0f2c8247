"""The "euler" step against a slow, obvious one, and its locks and clamp."""

import numpy as np
import pytest
from helpers import (
    NO_GRAVITY,
    assert_close,
    assert_same_attitude,
    matrices_of,
    state_of,
    tilted_tensors,
    tumbling,
    turn,
)
from scipy.spatial.transform import Rotation

import batchphys as bp


def obvious_step(state, body, force, torque, h, gyroscopic):
    position, quaternion, velocity, spin = np.split(state, [3, 7, 10])
    axes, inertia = matrices_of(quaternion), body["inertia_tensors"]
    velocity = velocity * (1 - body["linear_damping"]) ** h
    spin = spin * (1 - body["angular_damping"]) ** h
    rates = axes.T @ spin
    jacobian = inertia
    if gyroscopic == "implicit":
        jacobian = inertia + h * (np.cross(np.eye(3), rates) @ inertia - np.cross(np.eye(3), inertia @ rates))
    if gyroscopic != "none":
        spin = spin - h * axes @ np.linalg.solve(jacobian, np.cross(rates, inertia @ rates))
    spin = spin + h * axes @ np.linalg.solve(inertia, axes.T @ torque)
    velocity = velocity + h * (np.array([0, 0, -9.81]) * body["gravity_scale"] + force / body["masses"])
    turned = Rotation.from_rotvec(spin * h) * Rotation.from_quat(quaternion)
    return np.concatenate([position + h * velocity, turned.as_quat(), velocity, spin])


@pytest.mark.parametrize("gyroscopic", ["implicit", "explicit", "none"])
def test_against_the_obvious_step(make_world, rng, gyroscopic, dtype):
    bodies = tumbling(rng, 9) | {"inertia_tensors": tilted_tensors(rng, 9)}
    del bodies["inertias"]
    bodies |= {name: rng.uniform(size=9) for name in ("linear_damping", "angular_damping", "gravity_scale")}
    forces, torques = rng.normal(size=(2, 9, 3))
    world = make_world(method=bp.Euler(gyroscopic=gyroscopic), dtype=dtype)
    world.add(**bodies)
    expected = state_of(world).astype(float)
    world.apply_force(forces)
    world.apply_torque(torques)
    world.step(5)
    for row in list(range(9)) * 5:
        body = {name: values[row] for name, values in bodies.items()}
        expected[row] = obvious_step(expected[row], body, forces[row], torques[row], 1 / 60, gyroscopic)
    assert state_of(world).dtype == dtype
    assert_close(state_of(world), expected, 200 * np.finfo(dtype).eps)


def test_damping_of_one_stops_a_body(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(linear_velocities=(1, 2, 3), angular_velocities=(1, 2, 3), linear_damping=1, angular_damping=1)
    world.step()
    assert_close(state_of(world), np.eye(13)[6], 0)


@pytest.mark.parametrize("axis", range(3))
def test_a_hinge_turns_with_the_inertia_about_its_axis(make_world, rng, axis):
    tensor, free, torque = tilted_tensors(rng, 1)[0], np.arange(3) == axis, np.array((5, -7, 2))
    world = make_world()
    world.add(inertia_tensors=tensor, angular_locks=~free, linear_locks=True)
    world.apply_torque(torque)
    world.step(60)
    assert_close(world.angular_velocities, free * torque / tensor[axis, axis])
    assert_close(world.positions, 0, 0)


@pytest.mark.parametrize(
    ("options", "angle", "clamped"),
    [
        ({}, 2 * np.arctan(8 / np.pi * np.tan(np.pi / 8)), True),
        ({"max_angular_step": 1.5}, 2 * np.arctan(2 / 1.5 * np.tan(0.75)), True),
        ({"max_angular_step": None}, 2, False),
        ({"rotation": "derivative"}, np.pi / 2, False),
    ],
)
def test_the_clamp_says_whom_it_limited(make_world, options, angle, clamped):
    world = make_world(fixed_dt=1, method=bp.Euler(**options))
    world.add(angular_velocities=[(0, 0, 0.78), (0, 0, 2), (0, 0, 2)], masses=(1, 1, 0))
    world.step()
    assert_same_attitude(world.quaternions[1], turn(0, 0, angle), atol=1e-15)
    assert world.angular_velocities[1, 2] == 2
    assert world.clamped.tolist() == [False, clamped, False]
    world.set(world.clamped)
    assert not world.clamped.any()
