"""Mass and inertia that change inside the step."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, ORDERS, angle_between, assert_close, refused, solve, state_of, tilted_tensors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

EXHAUST = 2500.0


def burning(state):
    return {"masses": state.masses + state.fuel}


def flow(state):
    return -state.rate


def thrust(state, loads):
    loads.body_forces[:, 2] += state.rate * EXHAUST


def rockets(make_world, mark=bp.jit, **options):
    world = make_world(**{"method": "rk4", "fixed_dt": 0.1} | options)
    world.add_state("rate", 8.0)
    world.add_state("fuel", 80.0, mark(flow))
    world.add_mass_model(burning)
    world.add_force_model(mark(thrust))
    return world


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-6), ({"mark": lambda f: f}, 1e-6), ({"dtype": "float32"}, 1e-5), ({"method": "adaptive"}, 1e-9)],
    ids=["marked", "unmarked", "float32", "adaptive"],
)
def test_the_rocket_equation(make_world, options, tolerance):
    world, dry = rockets(make_world, **options), np.array([20, 50, 8])
    world.add(masses=dry)
    world.step(100)
    gained = EXHAUST * np.log((dry + 80) / dry)
    assert_allclose(world.linear_velocities[:, 2], gained - 98.1, rtol=tolerance)
    assert_allclose(world.positions[:, 2], EXHAUST * 10 - dry / 8 * gained - 490.5, rtol=tolerance)
    assert_allclose(world.masses, dry, rtol=10 * tolerance)


def shrinking(state):
    return {
        "masses": state.masses * (1 - 0.3 * state.time),
        "inertias": state.inertias * (1 - np.array([0.5, 0.1, 0.3]) * state.time),
    }


@bp.jit
def twisting(state, loads):
    loads.body_torques += (0.3, -0.2, 0.5)
    loads.torques += (0.1, 0.4, 0)


@pytest.mark.parametrize("method", [*ORDERS, "adaptive"])
def test_eulers_equations_with_the_present_moments_hold_at_the_order_of_the_method(make_world, method, rng):
    (tensor,) = tilted_tensors(rng, 1)
    moments, axes = np.linalg.eigh(tensor)

    def slope(time, y):
        attitude, rates = Rotation.from_quat(y[:4]), y[4:7]
        present = axes * (moments * (1 - np.array([0.5, 0.1, 0.3]) * time)) @ axes.T
        torque = np.add((0.3, -0.2, 0.5), attitude.inv().apply((0.1, 0.4, 0.7))) - np.cross(
            rates, present @ rates
        )
        turning = np.append(y[3] * rates + np.cross(y[:3], rates), -y[:3] @ rates) / 2
        return *turning, *np.linalg.solve(present, torque), 1.5 / (2 * (1 - 0.3 * time))

    exact = solve(slope, (0, 0, 0, 1, 1, 2, 3, 0), 1)

    def errors(steps):
        world = make_world(method=method, fixed_dt=1 / steps, gravity=NO_GRAVITY)
        world.add(masses=2, inertia_tensors=tensor, angular_velocities=(1, 2, 3))
        world.add_mass_model(shrinking)
        world.add_force_model(twisting)
        world.apply_force((1.5, 0, 0))
        world.apply_torque((0, 0, 0.7))
        world.step(steps)
        spin = np.linalg.norm(world.body_rates[0] - exact[4:7])
        return np.array(
            [
                *angle_between(world.quaternions, exact[:4]),
                spin,
                abs(world.linear_velocities[0, 0] - exact[7]),
            ]
        )

    if method == "adaptive":
        assert_close(errors(1), 0, 1e-8)
    else:
        assert_close(np.log2(errors(40) / errors(80)), ORDERS[method], 0.15)


def test_measurements_and_impulses_use_the_present_mass(make_world):
    world = rockets(make_world, gravity=NO_GRAVITY)
    world.add(masses=20, shape=bp.Sphere(1), angular_velocities=(0, 0, 2))
    recording = world.record(
        50, every=25, fields=["masses", "positions", "quaternions", "linear_velocities", "angular_velocities"]
    )
    mass, speed = 60, EXHAUST * np.log(100 / 60)
    assert_close(recording["masses"][:, 0], (100, 80, 60), 1e-11)
    assert_close(world.inertias, 0.4 * mass, 1e-11)  # that of a shape follows the mass
    assert_close(world.inertia_tensors, 0.4 * mass * np.eye(3), 1e-11)
    assert_allclose(world.kinetic_energies, mass * (speed**2 + 0.4 * 4) / 2)
    assert_allclose(world.linear_momenta[:, 2], mass * speed)
    assert_allclose(world.angular_momenta[:, 2], 0.4 * mass * 2)
    assert_allclose(world.specific_forces[:, 2], 8 * EXHAUST / mass)
    assert_allclose(world.evaluate(lambda state: state.inertias[:, 0] + state.masses), 1.4 * mass)
    world.apply_impulse((6, 0, 0), offsets=(0, 0, 1))
    assert_close(state_of(world)[0, [7, 11]], (6 / mass, 6 / (0.4 * mass)))
    with pytest.raises(ValueError, match="mass model"):
        bp.plot.drift(recording)
    world.remove_mass_model(burning)
    assert world.mass_models == () and world.masses.tolist() == [20]


def by_time(state):
    return {"masses": state.masses - state.time}


def doubled(state):
    return {"masses": state.masses * 2}


@pytest.mark.parametrize("mark", [bp.jit, lambda function: function], ids=["marked", "unmarked"])
def test_every_function_sees_the_present_mass_and_a_stopped_body_keeps_its_own(make_world, mark):
    world = make_world(method="rk4", fixed_dt=0.1, gravity=NO_GRAVITY)
    world.add_state("seen")
    world.add_state("sum", 0.0, mark(lambda state: state.masses))
    world.add(masses=[5.25, 20, 0, 3], kinematic=[False, False, False, True])
    assert [world.add_mass_model(model) for model in (by_time, doubled)] == list(world.mass_models)
    world.add_controller(lambda state: {"seen": state.masses})
    world.add_force_model(mark(lambda state, loads: loads.add_force(state.masses[:, None] * (1, 0, 0))))
    light = world.add_event(mark(lambda state: state.masses - 8), terminal=True)
    world.step(20)
    assert_close(light.times[0], 1.25)
    assert_close(world.masses, (8, 36, 0, 3))
    assert_close(world.evaluate(lambda state: state.masses), (8, 36, 0, 3))
    assert_close(world.state["seen"], (8.1, 36.2, 0, 3))
    assert_close(world.state["sum"], (10.5 * 1.25 - 1.25**2, 76, 0, 6))
    assert_close(world.linear_velocities[:, 0], (1.25, 2, 0, 0))


@pytest.mark.parametrize("method", ["euler", "rk4", "adaptive"])
def test_a_mass_that_runs_out_marks_its_body_and_touches_no_other(make_world, method):
    world, alone = rockets(make_world, method=method), rockets(make_world, method=method)
    world.add(masses=1, fuel=[80, 1, -5, 80])
    alone.add(masses=1)
    world.state["fuel"][3] = np.nan
    with pytest.warns(bp.FailureWarning, match="3 of 4 bodies .* row 1: a mass model gave"):
        world.step(5)
    alone.step(5)
    assert world.failures.tolist() == ["", "mass", "mass", "mass"]
    assert_array_equal(state_of(world)[:1], state_of(alone))
    assert np.isfinite(state_of(world)).all() and (world.masses > 0).all()
    assert_close(world.masses[1], 0 if method == "adaptive" else 0.4, 1e-6)
    assert not world.positions[2:].any()


def test_a_burn_that_an_action_ends_in_time_is_no_failure(make_world):
    world = rockets(make_world, fixed_dt=0.5)
    world.add(masses=1, fuel=[1, 3])
    world.add_event(bp.jit(lambda state: state.fuel), action=lambda state: {"rate": 0})
    world.step(2)
    assert not world.failed.any()
    assert_close(world.masses, 1)


def test_a_mass_that_runs_out_does_not_spread_along_a_spring(make_world):
    world = make_world(method="rk4", fixed_dt=0.1)
    world.add(masses=[0.25, 10], positions=[(0, 0, 0), (1, 0, 0)])
    world.add_mass_model(by_time)
    world.add_force_model(bp.Spring(0, 1, stiffness=0.1))
    with pytest.warns(bp.FailureWarning):
        assert not world.run_until_stopped(1)
    assert world.failed.tolist() == [True, False] and np.isfinite(state_of(world)).all()
    assert_close(world.masses, (0.05, 9))


def test_a_plane_carries_the_present_weight(make_world):
    world = make_world(method="rk4", fixed_dt=0.01)
    world.add_plane()
    world.add(masses=3)
    world.add_mass_model(by_time)
    world.step(100)
    assert_allclose(world.contact_forces[0, 2], 2 * 9.81, rtol=0.01)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (3, TypeError, "model must be"),
        (lambda state: state.masses, TypeError, "a mass model must return a dict"),
        (lambda state: {"mass": 1}, ValueError, r"\['masses', 'inertias'\]; got 'mass'"),
        (lambda state: {"masses": state.inertias}, ValueError, "masses must have shape"),
        (lambda state: {"masses": 1 if state.time > 1 else 2}, TypeError, "cannot trace mass model"),
    ],
)
def test_a_bad_model_is_refused(make_world, model, error, message):
    world = make_world()
    world.add()
    with refused(world, error, message):
        world.add_mass_model(model)
    with refused(world, ValueError, "one of this world's mass models"):
        world.remove_mass_model("absent")
