"""Bad input gets an error that names the argument and the cause, and changes nothing."""

import numpy as np
import pytest
from helpers import refused, tumbling

import batchphys as bp

ZERO, NAN = (0, 0, 0), (0, np.nan, 0)


@pytest.fixture
def world(make_world, rng):
    world = make_world()
    world.add(**tumbling(rng, 2), name="pair")
    return world


BAD_FIELDS = [
    ({"positions": (1, 2)}, ValueError, r"positions must have shape \(3,\), or \(2, 3\).*got \(2,\)"),
    ({"positions": np.zeros((3, 2))}, ValueError, r"positions .*got \(3, 2\)"),
    ({"positions": [ZERO, (1, 2)]}, ValueError, "positions must be a rectangular"),
    ({"positions": [ZERO, NAN]}, ValueError, "positions must be finite.*row 1"),
    ({"positions": [ZERO, (1, None, 2)]}, ValueError, "positions must be finite.*row 1"),
    ({"positions": np.ma.masked_equal([ZERO, (1, 2, 3)], 2)}, ValueError, "positions must be finite.*row 1"),
    ({"positions": ("1", "2", "3")}, TypeError, "positions must hold real numbers"),
    ({"positions": (1j, 0, 0)}, TypeError, "positions must hold real numbers"),
    ({"linear_velocities": (np.inf, 0, 0)}, ValueError, "linear_velocities must be finite"),
    ({"quaternions": [(0, 0, 0, 1), (0, 0, 0, 0)]}, ValueError, "quaternions must be non-zero; row 1"),
    ({"quaternions": (0, 0, np.nan, 1)}, ValueError, "quaternions must be finite"),
    ({"quaternions": ZERO}, ValueError, r"quaternions .*4.*got \(3,\)"),
    ({"masses": (1, -1)}, ValueError, "masses must be zero or positive; row 1 is -1"),
    ({"masses": (1, 2, 3)}, ValueError, r"masses .*\(2,\).*got \(3,\)"),
    ({"inertias": [(1, 1, 1), (1, 0, 1)]}, ValueError, "inertias must be positive definite.*row 1"),
    (
        {"inertia_tensors": [np.eye(3), np.ones((3, 3))]},
        ValueError,
        "inertia_tensors must be positive definite.*row 1",
    ),
    ({"inertia_tensors": np.eye(3) - 0.5}, ValueError, "inertia_tensors must be positive definite"),
    ({"inertia_tensors": np.tri(3)}, ValueError, "inertia_tensors must be symmetric"),
    ({"inertias": 1, "inertia_tensors": np.eye(3)}, ValueError, "not both"),
    ({"masses": 1, "densities": 1, "shape": bp.Box(1)}, ValueError, "not both"),
    ({"densities": 1}, ValueError, "densities needs bodies that have a shape"),
    ({"shape": "box"}, TypeError, "shape must be a Sphere"),
    ({"shape": bp.Sphere([1, 2, 3])}, ValueError, "shape must have one size, or 2"),
    ({"linear_damping": (0, 1.5)}, ValueError, r"linear_damping must be in \[0, 1\]; row 1"),
    ({"angular_damping": -0.1}, ValueError, r"angular_damping must be in \[0, 1\]"),
    ({"linear_locks": (0, 1, 2)}, ValueError, "linear_locks must be True or False"),
    ({"kinematic": "yes"}, TypeError, "kinematic"),
    ({"mass": 2}, TypeError, "'mass' is not a field.*Did you mean 'masses'"),
    ({"mass": None}, TypeError, "'mass' is not a field"),
]


@pytest.mark.parametrize(("fields", "error", "message"), BAD_FIELDS, ids=lambda value: str(value)[:30])
def test_fields(world, fields, error, message):
    fields = {"angular_velocities": (7, 8, 9)} | fields
    with refused(world, error, message):
        world.add(count=2, name="new", **fields)
    with refused(world, error, message):
        world.set(None, **fields)


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        (2, IndexError, "where must be rows of a world of 2 bodies; got 2"),
        ([0, -3], IndexError, "entry 1 is -3"),
        (np.array([2**64 - 1], np.uint64), IndexError, "where must be rows"),
        ([True], IndexError, r"mask, must have shape \(2,\); got \(1,\)"),
        (True, IndexError, "mask"),
        ([[0, 1]], IndexError, "one axis"),
        ([0.0], TypeError, "integer rows"),
        ("pair", TypeError, r"world\.groups\['pair'\]"),
        (slice(0, 1, 0), ValueError, "valid slice"),
        (bp.World().add(), ValueError, "another world"),
    ],
    ids=str,
)
def test_where(world, where, error, message):
    for action in (world.set, world.remove, lambda rows: world.apply_impulse((1, 0, 0), rows)):
        with refused(world, error, message):
            action(where)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: w.step(-1), ValueError, "steps must be at least 0"),
        (lambda w: w.step(1 / 60), TypeError, "steps must be an integer"),
        (lambda w: w.step(True), TypeError, "steps must be an integer"),
        (lambda w: w.step_simulation(-0.1), ValueError, "dt must be at least 0"),
        (lambda w: w.step_simulation(np.nan), ValueError, "dt must be finite"),
        (lambda w: w.step_simulation(10**400), ValueError, "dt must be finite"),
        (lambda w: w.step_simulation(1e300), ValueError, "dt must be a countable"),
        (lambda w: w.step_simulation([0.1]), TypeError, "dt must be one number"),
        (lambda w: w.step_simulation(0.1, -1), ValueError, "max_substeps"),
        (lambda w: w.step_simulation(0.1, 1, 0), ValueError, "fixed_dt must be positive"),
        (lambda w: w.run_until_stopped(-1), ValueError, "time_limit"),
        (lambda w: w.run_until_stopped(1e308), ValueError, "time_limit"),
        (lambda w: w.apply_force([ZERO, NAN]), ValueError, "forces must be finite.*row 1"),
        (lambda w: w.apply_force((1, 0, 0), offsets=NAN), ValueError, "offsets must be finite"),
        (lambda w: w.apply_torque(np.ones((2, 3)), 0), ValueError, r"torques .*\(1, 3\).*got \(2, 3\)"),
        (lambda w: w.apply_impulse(5), ValueError, "impulses must have shape"),
        (lambda w: w.apply_impulse((1, 0, 0), frame="local"), ValueError, "frame must be one of"),
        (lambda w: w.move_kinematic(ZERO), ValueError, "only kinematic bodies; row 0"),
        (lambda w: w.add(count=-1), ValueError, "count"),
        (lambda w: w.add(name="pair"), ValueError, "name must be new"),
        (lambda w: w.add(positions=np.ones((2, 3)), masses=np.ones(3)), ValueError, "masses"),
        (lambda w: w.add(ZERO), TypeError, "positional"),
        (lambda w: setattr(w, "positions", [ZERO, NAN]), ValueError, "positions must be finite"),
        (lambda w: setattr(w, "positions", None), TypeError, "positions"),
        (lambda w: setattr(w, "gravity", -9.81), ValueError, r"gravity must have shape \(3,\)"),
        (lambda w: setattr(w, "sleeping", "yes"), TypeError, "sleeping must be True, False or a Sleep"),
    ],
)
def test_calls(world, call, error, message):
    world.apply_force((0, 0, 9.81) * world.masses[:, None])
    velocities = world.linear_velocities.copy()
    with refused(world, error, message):
        call(world)
    world.step()  # the pending force is neither lost nor added to
    np.testing.assert_allclose(world.linear_velocities, velocities, atol=1e-14)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *[(bp.World, "fixed_dt", value) for value in (0, -1, np.inf, "1")],
        *[(bp.World, "dtype", value) for value in ("float16", int, "nonsense", None)],
        (bp.World, "gravity", NAN),
        (bp.World, "method", "rk45"),
        (bp.World, "interpolation", "linear"),
        (bp.World, "backend", "cuda"),
        (bp.World, "threads", 0),
        (bp.Euler, "gyroscopic", True),
        (bp.Euler, "max_angular_step", -1),
        (bp.Sleep, "time", -1),
    ],
)
def test_options(kind, name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        kind(**{name: value})


def test_a_body_without_inertia_cannot_become_dynamic(world):
    world.set(0, masses=0, inertias=0)
    world.set(1, kinematic=True, inertias=0)
    for row, fields in enumerate([{"masses": 1}, {"kinematic": False}]):
        with refused(world, ValueError, "inertias must be positive definite"):
            world.set(row, **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"positions": (1e39, 0, 0)},
        {"inertias": 1e-50},
        {"masses": 1e-50},
        {"masses": 1e-40},
        {"densities": 1e-30, "shape": bp.Box(1e-7), "inertias": 1},
    ],
    ids=str,
)
def test_what_float32_cannot_hold(make_world, fields):
    world = make_world(dtype="float32")
    with refused(world, ValueError, next(iter(fields))):
        world.add(**fields)
