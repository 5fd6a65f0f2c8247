"""Each built-in force model against a closed form, and after bodies come and go."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, STATE, assert_close, refused, state_of, tilted_tensors, tumbling, turn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

MU, RADIUS, J2 = 3.986004418e14, 6378137.0, 1.08263e-3


@pytest.fixture
def space(make_world):
    return lambda **options: make_world(**{"method": "rk4", "gravity": NO_GRAVITY} | options)


def loads_of(world, model):
    """The forces and torques that a model gives in the world's present state."""
    seen = []
    world.add_force_model(model)
    world.add_force_model(lambda state, loads: seen.append((loads.forces.copy(), loads.torques.copy())))
    world.step()
    return seen[0]


def test_drag_on_a_falling_body(make_world, dtype):
    world = make_world(method="rk4", dtype=dtype)
    world.add(masses=(1, 3))
    world.add_force_model(bp.Drag((0.1, 0.5)))
    world.step(120)
    terminal = np.sqrt(2 * 9.81 * np.array([1 / 0.1, 3 / 0.5]) / 1.225)
    tolerance = 1e-8 if dtype == "float64" else 1e-5
    assert_allclose(world.linear_velocities[:, 2], -terminal * np.tanh(2 * 9.81 / terminal), tolerance)
    assert_allclose(
        world.positions[:, 2], -(terminal**2) / 9.81 * np.log(np.cosh(2 * 9.81 / terminal)), tolerance
    )


def test_wind_carries_a_body_along(space):
    world, wind = space(), np.array([3, 4, 0])
    world.add()
    world.add_force_model(bp.Drag(0.2, density=2, wind=wind))
    world.step(60)
    assert_close(world.linear_velocities, wind - wind / (1 + 0.2 * 5), 1e-8)


@pytest.mark.parametrize(
    ("options", "density"),
    [
        ({"scale_height": 2}, 1.225 * np.exp(-2)),
        ({"density": lambda heights: 1 / heights}, 1 / 4),
        ({"density": lambda heights: 0.5}, 0.5),
        ({"density": 1, "scale_height": 1, "planet_radius": 4.5}, np.exp(-0.5)),
    ],
)
def test_density_depends_on_height(space, options, density):
    world = space()
    world.add(positions=(3, 0, 4), linear_velocities=(0, 2, 0))
    assert_close(loads_of(world, bp.Drag(0.5, **options))[0], (0, -density, 0))


def test_a_circular_orbit_closes(space):
    radius = 7e6
    speed = np.sqrt(MU / radius)
    world = space(fixed_dt=2 * np.pi * radius / speed / 300)
    world.add(positions=(radius, 0, 0), linear_velocities=(0, 0.6 * speed, 0.8 * speed), masses=500)
    world.add_force_model(bp.CentralGravity())
    world.step(300)
    assert_close(world.positions / radius, (1, 0, 0), 1e-7)


def test_j2_is_the_gradient_of_its_potential(space, rng, dtype):
    def potential(points):
        squared = (points**2).sum(axis=-1)
        return (
            -MU
            / np.sqrt(squared)
            * (1 - J2 * RADIUS**2 / squared * (3 * points[..., 2] ** 2 / squared - 1) / 2)
        )

    world = space(dtype=dtype)
    world.add(positions=Rotation.from_quat(rng.normal(size=(5, 4))).apply((7e6, 0, 0)), masses=500)
    gradient = potential(world.positions[:, None].astype(float) + 1e-20j * np.eye(3)).imag / 1e-20
    assert_close(loads_of(world, bp.CentralGravity(j2=J2))[0], -500 * gradient, 5e4 * np.finfo(dtype).eps)


def test_gravity_gradient_makes_a_satellite_librate_in_pitch(space):
    """Small swings have the frequency n sqrt(3 (I_along - I_radial) / I_normal). Here n is 1."""
    world = space(fixed_dt=0.02)
    world.add(
        positions=(1, 0, 0),
        linear_velocities=(0, 1, 0),
        angular_velocities=(0, 0, 1),
        quaternions=turn(0, 0, 1e-3),
        inertias=(1, 3, 3.5),
    )
    world.add_force_model(bp.CentralGravity(mu=1))
    world.add_force_model(bp.GravityGradient(mu=1))
    world.step(100)
    assert_close(world.quaternions, turn(0, 0, 2 + 1e-3 * np.cos(2 * np.sqrt(6 / 3.5))), 1e-8)


def test_gravity_gradient_on_a_full_tensor(space, rng, dtype):
    world, tensors = space(dtype=dtype), tilted_tensors(rng, 3)
    world.add(positions=(0, 4.2e6, 5.6e6), inertia_tensors=tensors)
    expected = 3 * MU / 7e6**3 * np.cross((0, 0.6, 0.8), tensors @ (0, 0.6, 0.8))
    assert_close(loads_of(world, bp.GravityGradient())[1], expected, 1e-4 * np.finfo(dtype).eps)


def test_a_damped_spring_to_an_anchor(space):
    world = space(fixed_dt=0.01)
    world.add(positions=(4, 2, 3), masses=(1, 2))
    world.add_force_model(bp.AnchorSpring((1, 2, 3), stiffness=(9, 8), damping=0.4, rest_length=2))
    world.step(100)
    decay = 0.2 / world.masses
    rate = np.sqrt((9, 8) / world.masses - decay**2)
    assert_close(
        world.positions[:, 0], 3 + np.exp(-decay) * (np.cos(rate) + decay / rate * np.sin(rate)), 1e-7
    )


def test_a_pair_oscillates_with_its_reduced_mass(space):
    world = space(fixed_dt=0.01)
    world.add(positions=[(0, 0, 0), (0, 3, 0)], masses=(3, 6))
    world.add_force_model(bp.Spring(0, 1, stiffness=8, rest_length=2))
    world.step(100)
    assert_close(world.positions[:, 1], 2 + (2 + np.cos(2)) * np.array([-2, 1]) / 3, 1e-8)


def test_offsets_turn_with_the_body_and_feel_its_spin(space):
    world = space()
    world.add(quaternions=turn(0, 0, np.pi / 2), angular_velocities=(0, 0, 2))
    spring = bp.AnchorSpring(
        (3, 1, 0), stiffness=5, damping=0.5, rest_length=1, offsets=(1, 0, 0), where=[0, 0]
    )
    assert_close(loads_of(world, spring), [[(22, 0, 0)], [(0, 0, -22)]])


def test_springs_between_offsets_keep_momentum(space, rng):
    world = space(fixed_dt=0.005)
    world.add(**tumbling(rng, 3))
    offsets = dict(zip(("first_offsets", "second_offsets"), rng.normal(size=(2, 2, 3)), strict=True))
    world.add_force_model(bp.Spring(0, [1, 2], stiffness=3, damping=0.5, rest_length=0.5, **offsets))

    def momenta():
        angular = world.angular_momenta + np.cross(world.positions, world.linear_momenta)
        return np.hstack([world.linear_momenta, angular])

    before = momenta()
    world.step(100)
    assert abs(momenta() - before).max() > 1
    assert_close(momenta().sum(axis=0), before.sum(axis=0), 1e-6)


def test_a_spring_of_no_length_has_no_force(space):
    world = space()
    world.add()
    assert_close(loads_of(world, bp.AnchorSpring((0, 0, 0), stiffness=1, rest_length=1, damping=1)), 0)


MODELS = {
    "drag": lambda values, where: bp.Drag(values, wind=np.outer(values, (1, 0, 0)), where=where),
    "gravity": lambda values, where: bp.CentralGravity(values, j2=0.1, radius=0.5, where=where),
    "gradient": lambda values, where: bp.GravityGradient(values, where=where),
    "anchor": lambda values, where: bp.AnchorSpring(
        (1, 2, 3), stiffness=values, offsets=(1, 0, 0), where=where
    ),
    "spring": lambda values, where: bp.Spring(where, 3, stiffness=values, first_offsets=(1, 0, 0)),
}


@pytest.mark.parametrize("name", MODELS)
def test_parameters_stay_with_their_bodies(make_world, rng, name):
    world, fresh, bodies = make_world(), make_world(), tumbling(rng, 6)
    world.add(**{field: values[:5] for field, values in bodies.items()})
    world.add_force_model(MODELS[name]([1.0, 2.0, 3.0], [4, 1, 2]))
    world.step()
    world.remove([0, 1])
    world.add(**{field: values[5] for field, values in bodies.items()})

    # Old rows 2, 3, 4 and 5 are now 0, 1, 2 and 3. The fresh world has them in the order 2, 4, 5, 3.
    order = [0, 2, 3, 1]
    fresh.add(masses=world.masses[order], inertias=world.inertias[order])
    for field in STATE:
        getattr(fresh, field)[...] = getattr(world, field)[order]
    fresh.add_force_model(MODELS[name]([1.0, 3.0], [1, 0]))
    world.step(3)
    fresh.step(3)
    assert_array_equal(state_of(world)[order], state_of(fresh))
    world.remove([0, 2])
    world.step()
    assert not world.nonfinite.any()


def test_a_spring_goes_with_either_body(space):
    world = space()
    world.add(positions=np.eye(3))
    world.add_force_model(bp.Spring([0, 1], [1, 2], stiffness=(1, 2)))
    world.remove(0)
    assert_close(loads_of(world, bp.Drag(0))[0], [(0, -2, 2), (0, 2, -2)])


def test_shared_parameters_and_named_state_reach_later_bodies(space):
    world = space()
    world.add_state("area", 1)
    world.add_force_model(bp.Drag("area", density=2))
    world.add(linear_velocities=(1, 0, 0), area=(2, 3))
    assert_close(loads_of(world, bp.Drag(0.5, density=2))[0][:, 0], (-2.5, -3.5))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: bp.Drag((1, -1)), "drag_areas must be zero or positive; row 1"),
        (lambda: bp.Drag((1, 2, 3)), r"drag_areas .*\(2,\).*got \(3,\)"),
        (lambda: bp.Drag("area"), "drag_areas must name state"),
        (lambda: bp.Drag(1, scale_height=0), "scale_height must be positive"),
        (lambda: bp.Drag(1, where=5), "where must be rows"),
        (lambda: bp.CentralGravity(np.nan), "mu must be finite"),
        (lambda: bp.Spring(0, [1, 0], stiffness=1), "different bodies; row 1"),
    ],
)
def test_bad_parameters(model, message):
    world = bp.World()
    world.add(count=2)
    with refused(world, (ValueError, IndexError), message):
        world.add_force_model(model())
