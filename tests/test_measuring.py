"""Energy, momentum, body rates and the accelerometer."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, STATE, assert_close, matrices_of, state_of, tilted_tensors, tumbling, turn
from numpy.testing import assert_array_equal

import batchphys as bp


def test_against_matrices(make_world, rng, dtype):
    world, tensors = make_world(dtype=dtype), tilted_tensors(rng, 5)
    world.add(**tumbling(rng, 5) | {"inertias": None, "inertia_tensors": tensors})
    axes = matrices_of(world.quaternions)
    rates = np.einsum("nji,nj->ni", axes, world.angular_velocities)
    linear = world.masses[:, None] * world.linear_velocities
    expected = {
        "body_rates": rates,
        "linear_momenta": linear,
        "angular_momenta": np.einsum("nij,njk,nk->ni", axes, tensors, rates),
        "kinetic_energies": (
            np.einsum("ni,nij,nj->n", rates, tensors, rates) + (linear * world.linear_velocities).sum(axis=1)
        )
        / 2,
    }
    for name, values in expected.items():
        assert getattr(world, name).dtype == dtype
        assert_close(getattr(world, name), values, 20 * np.finfo(dtype).eps * abs(values).max())


def test_an_infinite_body_reads_as_not_finite_with_no_warning(make_world):
    world = make_world()
    world.add(masses=(0, 1))
    for name in STATE:
        getattr(world, name)[0] = np.inf
    for name in ("kinetic_energies", "linear_momenta", "angular_momenta", "body_rates", "specific_forces"):
        assert not np.isfinite(getattr(world, name)[0]).any()
        assert_close(getattr(world, name)[1], 0, 0)


def test_an_accelerometer_reads_zero_in_free_fall_and_g_at_rest(make_world):
    world = make_world()
    on_its_side = {"quaternions": turn(np.pi / 2, 0, 0)}  # body Y is up
    for fields in ({}, {"gravity_scale": 3}, {"masses": 0}, {"kinematic": True}, {"linear_locks": (0, 0, 1)}):
        world.add(**on_its_side, **fields)
    world.step()
    assert_close(world.specific_forces, np.outer((0, 0, 9.81, 9.81, 9.81), (0, 1, 0)))


def test_an_accelerometer_reads_an_applied_force_before_and_after_its_step(make_world):
    world = make_world()
    world.add(masses=2, quaternions=turn(1, 2, 3))
    world.apply_force((2, 4, 6), frame="body")
    for reading in ((1, 2, 3), (1, 2, 3), (0, 0, 0)):
        assert_close(world.specific_forces, reading)
        world.step()


def test_an_accelerometer_reads_acceleration_minus_gravity(make_world, rng):
    def thrust(state, loads):
        loads.body_forces += (1, 2, 3)

    world = make_world(fixed_dt=1e-5, method="rk4")
    world.add(**tumbling(rng, 4), linear_damping=0.3)
    world.add_force_model(thrust)
    world.add_force_model(bp.Drag(0.5))
    velocities = world.linear_velocities.copy()
    world.step()
    before = state_of(world)
    felt = np.einsum("nij,nj->ni", matrices_of(world.quaternions), world.specific_forces)
    assert_array_equal(state_of(world), before)
    world.step()
    assert_close(felt, (world.linear_velocities - velocities) / 2e-5 - world.gravity, 1e-7)


@pytest.mark.parametrize("model", [bp.CentralGravity(mu=1), lambda state, loads: loads.forces.fill(1)])
def test_an_accelerometer_does_not_feel_gravitational_models(make_world, model):
    world = make_world(gravity=NO_GRAVITY)
    world.add(positions=[(0, 0, 0), (1, 0, 0)], masses=(0, 1))
    world.add_force_model(model, gravitational=callable(model))
    world.step()
    assert world.linear_velocities.any()
    assert_close(world.specific_forces, 0, 0)
