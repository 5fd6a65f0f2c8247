"""`Drag` with an atmosphere, a Mach table, wind by height and a planet."""

import copy
import io
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, refused, state_of
from numpy.testing import assert_allclose, assert_array_equal

import batchphys as bp
from batchphys.atmosphere import us1976

FOOT, SLUG = 0.3048, 14.593902937206364
BY_MACH = (0.5, 1.0, 2.0), (1.0, 3.0, 2.0)


def thin(heights):
    return SimpleNamespace(density=2 * np.exp(-heights / 1e4), speed_of_sound=100)


def shear(heights):
    return heights / 1e3, 3, 0


@pytest.mark.parametrize(
    ("planet", "j2", "feet"),
    [(bp.Planet(6371007.1809, spin=7.292115e-5), 0, 16276.385), (bp.WGS84, 1.08262982e-3, 16284.444)],
    ids=["case 5", "case 6"],
)
def test_nesc_dropped_sphere(make_world, planet, j2, feet):
    world, start = (
        make_world(method="rk4", fixed_dt=0.1, gravity=NO_GRAVITY),
        planet.position(0, 0, 30e3 * FOOT),
    )
    world.add(positions=start, linear_velocities=planet.ground_velocity(start), masses=SLUG)
    world.add_force_model(bp.CentralGravity(j2=j2))
    world.add_force_model(bp.Drag(0.01963495 * FOOT**2, atmosphere=us1976, planet=planet))
    world.step(300)
    assert_close(planet.height(world.positions) / FOOT, feet, 0.05)


def quadratic(airspeeds, density_times_area):
    return -0.5 * (density_times_area * np.linalg.norm(airspeeds, axis=1))[:, None] * airspeeds


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ({"by_mach": BY_MACH, "wind": shear}, (1, 2, 2.5, 2)),
        (
            {"by_mach": lambda machs: machs**2, "wind": lambda heights: np.outer(heights / 1e4, (10, 3, 0))},
            (0.01, 0.5625, 2.25, 9),
        ),
    ],
)
def test_the_mach_number_is_of_the_speed_through_the_wind(make_world, options, factors):
    world, airspeeds = make_world(), np.outer((10, 75, 150, 300), (0.6, 0, -0.8))
    world.add(positions=(5e3, 0, 1e4), linear_velocities=airspeeds + np.array([10, 3, 0]))
    world.add_force_model(bp.Drag(0.5, atmosphere=thin, **options))
    assert_allclose(world.specific_forces, quadratic(airspeeds, np.array(factors) / np.e), 1e-13, 1e-13)


@pytest.mark.parametrize(
    ("options", "density"),
    [
        ({"atmosphere": us1976, "wind": shear}, 0.41351),
        ({"scale_height": 1e4, "wind": [(10, 3, 0)] * 2}, 1.225 / np.e),
        ({"density": lambda heights: 5e3 / heights, "wind": shear}, 0.5),  # unmarked, so it runs in Python
    ],
)
def test_wind_over_a_planet_is_east_north_and_up(make_world, options, density):
    """One body is over the equator on the Y axis, and the other is over the north pole."""
    world = make_world()
    world.add(positions=[(0, 1.01e6, 0), (0, 0, 0.91e6)], linear_velocities=(0, 0, 20))
    world.add_force_model(bp.Drag(1, planet=bp.Planet(1e6, 0.1, 1e-4), **options))
    winds = np.array([(-10 - 101, 0, 3), (-3, 10, 0)])
    assert_allclose(world.specific_forces, quadratic((0, 0, 20) - winds, density), 2e-5, 1e-9)


def flight(make_world, count=8, dtype="float64", **options):
    """Bodies in every layer of the air, most of them with drag from their own state."""
    world, heights = make_world(gravity=NO_GRAVITY, dtype=dtype), np.geomspace(1e3, 3e5, count)
    world.add_state("area", 1.0)
    world.add(
        positions=bp.WGS84.position(np.linspace(-1.5, 1.5, count), 1, heights),
        linear_velocities=(100, 200, 300),
        area=1e-3 / us1976(heights).density,
    )
    options = {"atmosphere": us1976, "by_mach": BY_MACH, "wind": shear, "planet": bp.WGS84} | options
    world.add_force_model(bp.Drag("area", where=slice(1, None), **options))
    return world


@pytest.mark.filterwarnings("ignore::batchphys.RoundingWarning")  # of positions; this checks velocities
def test_it_is_fused_and_follows_its_bodies(make_world, dtype):
    world = flight(make_world, 3000, dtype)
    start, velocities = world.positions.astype(float), world.linear_velocities.copy()
    heights = bp.WGS84.height(start)
    winds = np.einsum(
        "nij,nj->ni", bp.WGS84.local_axes(start), np.c_[heights / 1e3, 0 * start[:, :2] + (3, 0)]
    )
    air, airspeeds = us1976(heights), velocities - bp.WGS84.ground_velocity(start) - winds
    factors = np.interp(np.linalg.norm(airspeeds, axis=1) / air.speed_of_sound, *BY_MACH)
    changes = quadratic(airspeeds, air.density * world.state["area"] * factors) / 60
    changes[0] = 0

    part = world.copy()
    part.remove(slice(2, None, 2))
    part.add(linear_velocities=(1, 0, 0))
    world.threads, part.threads = 2, 1
    for each in (world, part):
        each.step()
    assert_close(world.linear_velocities - velocities, changes, 1e-12 if dtype == "float64" else 5e-3)
    assert_array_equal(state_of(part)[1:-1], state_of(world)[1::2])
    assert_array_equal(part.linear_velocities[-1], (1, 0, 0))
    assert not next(iter(world._stepper._plans.values())).calls_python


def test_beside_an_unmarked_model(make_world):
    fused, staged = flight(make_world), flight(make_world)
    staged.add_force_model(lambda state, loads: None)
    for world in (fused, staged):
        world.step(3)
    assert_allclose(state_of(staged), state_of(fused), 1e-14)


def saved(world):
    file = io.BytesIO()
    world.save(file)
    return file


def header_of(world):
    return json.loads(np.load(io.BytesIO(saved(world).getvalue()))["header"].tobytes())


@pytest.mark.parametrize(
    ("options", "functions"),
    [
        ({"wind": None, "atmosphere": bp.jit(us1976)}, {}),
        ({}, {"drag": shear}),
        ({"atmosphere": thin}, {"drag": {"wind": shear, "atmosphere": thin}}),
    ],
)
def test_files_copies_and_parts_run_on_with_the_same_bits(make_world, options, functions):
    world = flight(make_world, **options)
    twins = [
        bp.World.load(saved(world), force_models=functions),
        pickle.loads(pickle.dumps(world)),
        copy.deepcopy(world),
        bp.World.merge(world.split(3)),
    ]
    for each in (world, *twins):
        each.step(3)
    for twin in twins:
        assert_array_equal(state_of(twin), state_of(world))


def test_on_dask(make_world):
    distributed = pytest.importorskip("distributed")
    world = flight(make_world, wind=lambda heights: shear(heights))  # pickle could not send this
    pickle.dumps(world)
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        result = bp.run_parts(world, 3, client, parts=2)
    world.step(3)
    assert_array_equal(state_of(result), state_of(world))


def test_parts_on_different_planets_do_not_merge():
    with pytest.raises(ValueError, match="agree in their force_models"):
        bp.World.merge([flight(bp.World), flight(bp.World, planet=bp.Planet(6.4e6))])


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({"density": bp.jit(np.exp), "wind": (1, 0, 0), "planet_radius": 1}, 1),
        ({"wind": shear}, 2),
        ({"atmosphere": us1976}, 2),
        ({"atmosphere": thin}, 2),
        ({"planet": bp.WGS84}, 2),
    ],
)
def test_only_the_new_arguments_need_the_new_format(options, version):
    world = bp.World()
    world.add_force_model(bp.Drag(1, **options))
    assert header_of(world)["version"] == version


def test_load_says_which_functions_it_needs():
    world = flight(bp.World, atmosphere=thin)
    with pytest.raises(ValueError, match=r"pass force_models=\{'drag': ...\}"):
        bp.World.load(saved(world))
    for given in (thin, {"wind": shear}, {"wind": shear, "atmosphere": thin, "density": thin}):
        with pytest.raises(ValueError, match=r"\{'atmosphere': ..., 'wind': ...\}"):
            bp.World.load(saved(world), force_models={"drag": given})
    assert bp.World.load(saved(world), force_models={"drag": None}).force_models == ()
    world.add_force_model(lambda state, loads: None, name="own")
    with pytest.raises(ValueError, match=r"force_models\['own'\] must be a function"):
        bp.World.load(saved(world), force_models={"drag": None, "own": {"wind": shear}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atmosphere": us1976, "density": 1.225}, "density and atmosphere each set"),
        ({"atmosphere": us1976, "scale_height": 8e3}, "scale_height and atmosphere each set"),
        ({"planet": bp.WGS84, "planet_radius": 6e6}, "planet_radius and planet each set"),
        ({"planet": 6e6}, "planet must be a Planet"),
        ({"atmosphere": "us1976"}, "atmosphere must be a function"),
        ({"atmosphere": np.exp}, "atmosphere must return something with a `density`"),
        ({"by_mach": BY_MACH}, "by_mach needs a speed of sound"),
        (
            {"by_mach": BY_MACH, "atmosphere": lambda z: SimpleNamespace(density=1)},
            "gives no `speed_of_sound`",
        ),
        ({"by_mach": ((0, 2, 1), (1, 1, 1)), "atmosphere": thin}, "machs of by_mach must be rising; row 2"),
        ({"by_mach": ((0, 1), (1, -1)), "atmosphere": thin}, "factors of by_mach must be zero or positive"),
        ({"by_mach": ((0, np.nan), (1, 1)), "atmosphere": thin}, "machs of by_mach must be finite"),
        ({"by_mach": ((0, 1, 2), (1, 1)), "atmosphere": thin}, "by_mach must be a rectangular"),
        ({"by_mach": np.ones((3, 2)), "atmosphere": thin}, r"by_mach must be \(machs, factors\)"),
        ({"wind": lambda z: (1, 0, 0) if z > 5 else (0, 0, 0)}, "cannot trace the wind of drag.*np.where"),
        ({"wind": lambda z: z}, r"must have shape \(3,\).*the wind of drag"),
        ({"wind": lambda z: 5}, "wind must return three components"),
    ],
)
def test_bad_arguments(options, message):
    world = bp.World()
    world.add(count=3)
    with refused(world, (TypeError, ValueError), message):
        world.add_force_model(bp.Drag(1, **options))
