"""`add`, `set` and `remove`, handles, and the live arrays."""

import numpy as np
import pytest
from helpers import (
    NO_GRAVITY,
    STATE,
    assert_close,
    refused,
    run_python,
    state_of,
    tilted_tensors,
    tumbling,
    turn,
)
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp


def numbered(world, first, count, **fields):
    """Add bodies whose x tells them apart."""
    return world.add(positions=np.outer(np.arange(first, first + count), (1, 0, 0)), **fields)


def test_the_default_body(make_world):
    world = make_world()
    world.add()
    assert_array_equal(state_of(world), [np.eye(13)[6]])
    assert_array_equal(world.inertia_tensors, [np.eye(3)])
    assert world.masses.tolist() == [1]


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"count": 4, "positions": (1, 2, 3)}, 4),
        ({"count": 0}, 0),
        ({"positions": np.empty((0, 3)), "masses": 2, "shape": bp.Box(1), "linear_damping": 0.1}, 0),
        ({"positions": [], "quaternions": []}, 0),
        ({"masses": [], "shape": bp.Sphere(1)}, 0),
        ({"inertia_tensors": np.empty((0, 3, 3))}, 0),
        ({"positions": [(1, 2, 3)], "masses": (1, 2)}, 2),
        ({"inertias": (1, 2, 3)}, 1),
        ({"shape": bp.Sphere([1, 2, 3]), "masses": 2}, 3),
        ({"kinematic": [True, False]}, 2),
    ],
)
def test_the_count_follows_from_the_fields(make_world, fields, count):
    world = make_world()
    assert len(world.add(**fields)) == len(world) == count
    world.step()
    assert not world.nonfinite.any()


def test_inputs_of_many_kinds(make_world):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"x": [1, 2], "y": [3.0, 4.0], "z": pandas.array([5, 6], "Int64")}, index=[7, 3])
    turns = Rotation.from_rotvec([(1, 0, 0), (0, 2, 0)])
    values = np.arange(12.0).reshape(3, 4).T[::-2]
    world = make_world()
    world.add(
        positions=table, quaternions=turns, linear_velocities=values, masses=table.x, kinematic=table.x > 1
    )
    world.set(table.y > 3, angular_velocities=np.array([1, 2, 3], np.uint8))
    expected = np.hstack([[(1, 3, 5), (2, 4, 6)], turns.as_quat(), values, [(0, 0, 0), (1, 2, 3)]])
    values[...] = 0
    assert_close(state_of(world), expected)
    assert (world.masses.tolist(), world.kinematic.tolist()) == ([1, 2], [False, True])


def test_quaternions_are_normalised(make_world, dtype):
    world = make_world(dtype=dtype)
    world.add(quaternions=np.outer([1e-200, 5, 1e200], turn(1, 2, 0)))
    assert_close(world.quaternions, turn(1, 2, 0), np.finfo(dtype).eps)


def test_tensors_stay_in_the_users_body_frame(make_world, rng):
    tensors = np.array([*tilted_tensors(rng, 3), np.diag([3, 1, 2])])
    world = make_world()
    world.add(inertia_tensors=tensors, quaternions=turn(1, 0, 0))
    assert_close(world.inertia_tensors, tensors)
    assert_close(world.quaternions, turn(1, 0, 0))
    assert_close(world.inertias[3], (3, 1, 2))
    world.set(0, inertias=(4, 5, 6))
    assert_close(world.inertia_tensors[:2], [np.diag([4, 5, 6]), tensors[1]])


def test_handles_survive_removals(make_world):
    world = make_world()
    first, second, third = numbered(world, 0, 3), numbered(world, 3, 4, name="swarm"), numbered(world, 7, 2)
    world.remove([1, 4, 4, -1])
    assert world.positions[:, 0].tolist() == [0, 2, 3, 5, 6, 7]
    assert world.groups["swarm"] is second
    assert world.positions[second, 0].tolist() == [3, 5, 6]
    world.remove(first)
    numbered(world, 9, 1)
    world.positions[third] += (10, 0, 0)
    world.set([second, first], masses=(2, 3, 4))
    assert (len(first), world.positions[first].shape) == (0, (0, 3))
    assert world.positions[:, 0].tolist() == [3, 5, 6, 17, 9]
    assert world.masses.tolist() == [2, 3, 4, 1, 1]


INDICES = [
    2,
    -1,
    np.int8(1),
    [3, 0],
    np.array([1, 4], np.uint64),
    range(2),
    slice(None, None, -2),
    slice(3, 99),
    slice(4, 2),
    [],
    np.arange(5) > 2,
    np.zeros(5, bool),
    np.nonzero([0, 1, 1]),
    ...,
]


@pytest.mark.parametrize("where", INDICES, ids=str)
def test_where_is_a_numpy_row_index(where):
    world = bp.World()
    numbered(world, 0, 5)
    masses = np.ones(5)
    masses[where] = 2 + np.arange(5)[where]
    world.set(where, masses=masses[where])
    assert_array_equal(world.masses, masses)
    world.remove(where)
    assert_array_equal(world.positions[:, 0], np.flatnonzero(masses == 1))


CHANGES = {
    "masses": (2, 0, 3),
    "inertias": ((1, 2, 3), (3, 2, 2), 1),
    "inertia_tensors": (np.eye(3) + 0.2, np.eye(3) - 0.1, np.eye(3)),
    "shape": (bp.Box((1, 2, 3)), bp.Cone(1, 3), bp.Sphere(2)),
    "linear_damping": (0.1, 0.9, 0),
    "angular_damping": (0.1, 0.9, 0),
    "gravity_scale": (2, -1, 1),
    "linear_locks": ((1, 0, 0), (0, 1, 1), False),
    "angular_locks": (True, False, True),
    "kinematic": (True, False, True),
}


@pytest.mark.parametrize("name", CHANGES)
def test_set_between_steps_equals_a_new_world(make_world, rng, name):
    state = {field: values for field, values in tumbling(rng, 2).items() if field in STATE}
    world = make_world()
    world.add(**state)
    for value in CHANGES[name]:
        world.set(None, **state, **{name: value})
        fresh = make_world()
        fresh.add(**state, **{name: value})
        for each in (world, fresh):
            each.apply_force((1, 2, 3), offsets=(1, 0, 0))
            each.step(3)
        assert_array_equal(state_of(world), state_of(fresh))


def test_new_bodies_inherit_nothing_from_removed_ones(make_world, rng):
    world = make_world(gravity=NO_GRAVITY)
    world.add(**tumbling(rng, 3), linear_damping=0.5, linear_locks=True, kinematic=(1, 0, 0))
    world.apply_force((1, 1, 1))
    world.remove(None)
    world.add(count=3, linear_velocities=(1, 0, 0))
    world.step(60)
    assert_close(state_of(world), (1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0))


def test_set_can_swap_live_arrays(make_world):
    world = make_world()
    world.add(positions=[(1, 2, 3), (4, 5, 6)])
    world.set(positions=world.linear_velocities, linear_velocities=world.positions)
    world.set(linear_velocities=world.linear_velocities[::-1])
    assert_array_equal(world.linear_velocities, [(4, 5, 6), (1, 2, 3)])


def test_state_arrays_are_live_and_assignment_copies(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(count=2)
    live, given = world.positions, np.ones((2, 3))
    world.positions = given
    world.positions += 1
    world.linear_velocities[1] = (1, 2, 3)
    world.step()
    assert_array_equal(live, [(2, 2, 2), (3, 4, 5)])
    assert_array_equal(given, 1)


def test_parameters_are_read_only_and_misspelt_attributes_raise():
    world = bp.World()
    world.add(linear_damping=0.5)
    for name in ("masses", "inertias", "inertia_tensors", "linear_damping", "kinematic", "asleep", "gravity"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(world, name)[0] = 0
    with pytest.raises(AttributeError, match=r"world\.set"):
        world.masses = 2
    with pytest.raises(AttributeError, match="postions"):
        world.postions = 0


@pytest.mark.parametrize("resize", [lambda w: w.remove(0), lambda w: w.add(), lambda w: w.add(count=999)])
def test_an_old_array_never_shows_or_changes_another_body(make_world, resize):
    world = make_world()
    numbered(world, 1, 3)
    old, old_row = world.positions, world.positions[0]
    resize(world)
    assert old[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        old[0] = 0
    old_row[1] = 7
    assert not world.positions[world.positions[:, 0] != 1, 1].any()


@pytest.mark.parametrize("name", STATE)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_nan_stays_in_its_body_and_set_recovers_it(make_world, method, rng, name, poison):
    bodies = tumbling(rng, 20)
    world, healthy = make_world(method=method), make_world(method=method)
    for each in (world, healthy):
        each.add(**bodies)
    getattr(world, name)[7, 1] = poison
    for each in (world, healthy):
        each.apply_force((1, 0, 0), frame="body")
        each.step(3)
    for measure in ("kinetic_energies", "linear_momenta", "angular_momenta", "body_rates", "specific_forces"):
        assert_array_equal(getattr(world, measure)[8:], getattr(healthy, measure)[8:])
    assert world.nonfinite.nonzero()[0].tolist() == [7]
    for each in (world, healthy):
        each.set(7, **{field: bodies[field][7] for field in STATE})
        each.step(3)
    assert_array_equal(state_of(world), state_of(healthy))


def test_adding_one_at_a_time_copies_each_body_a_few_times_only():
    world = bp.World()
    copied, previous = 0, world.positions
    for _ in range(2000):
        world.add()
        copied += 0 if np.may_share_memory(previous, world.positions) else len(previous)
        previous = world.positions
    assert copied < 4 * len(world)


def test_stepping_does_not_grow_memory(backend):
    """It has a process of its own, since the test runner's other threads allocate too."""
    code = f"""
        import gc, sys, tracemalloc
        import batchphys as bp

        world = bp.World(backend={backend!r})
        world.add(count=100)

        def memory_after(frames):
            for frame in range(frames):
                world.apply_force((1, 0, 0))
                world.step_simulation(0.01 + frame * 1e-6, 0)
                world.motion_states()
            gc.collect()  # the interpreter's free lists and its cache of attribute names take long to fill
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            return tracemalloc.get_traced_memory()[0]

        memory_after(2)
        tracemalloc.start()
        before = memory_after(10)
        print(memory_after(200) - before)
    """
    assert int(run_python(code)) < 200 * 8  # less than a pointer for each frame


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_masked_reset_gives_the_bits_of_add(make_world, rng, dtype):
    """On Numba, such a reset takes a compiled short cut."""
    bodies = {name: value for name, value in tumbling(rng, 40).items() if name in STATE}
    bodies["quaternions"] = np.asfortranarray(bodies["quaternions"])
    bodies["positions"] = (1, 2, 3.1)
    added, reset = make_world(dtype=dtype), make_world(dtype=dtype)
    added.add(**bodies)
    reset.add(count=40)
    reset.set(np.ones(40, bool), **bodies)
    assert_array_equal(state_of(reset), state_of(added))
    for name, bad in (("angular_velocities", 1e308 if dtype == "float32" else np.nan), ("quaternions", 0)):
        values = np.ones_like(bodies[name])
        values[7] = bad
        with refused(reset, ValueError, f"{name}.*row 7"):
            reset.set(np.arange(40), positions=(9, 9, 9), **{name: values})
    reset.set(np.arange(40), positions=reset.linear_velocities, linear_velocities=reset.positions)
    assert_array_equal(reset.linear_velocities, added.positions)
    assert_array_equal(reset.positions, added.linear_velocities)


@pytest.mark.parametrize("given", [["masses"], ["inertias"], ["masses", "inertias", "rotors", "fuel"]])
@pytest.mark.parametrize(
    "start",
    [{}, {"shape": bp.Box(1)}, {"inertia_tensors": np.eye(3) + 0.1}, {"masses": (0, 1, 1, 1)}],
    ids=lambda start: next(iter(start), "plain"),
)
def test_a_masked_reset_of_mass_and_state_gives_the_bits_of_a_slice(make_world, rng, dtype, given, start):
    values = {
        "masses": rng.uniform(1, 2, 4),
        "inertias": rng.uniform(1, 2, (4, 3)),
        "rotors": 0.3,
        "fuel": range(4),
    }
    results = []
    for where in (slice(4), np.arange(4)):
        world = make_world(dtype=dtype)
        world.add_state("rotors", np.zeros((2, 2)))
        world.add_state("fuel")
        world.add(count=4, angular_velocities=(1, 2, 3), **start)
        world.step()
        world.set(where, **{name: values[name] for name in given})
        for bad in ({"masses": -1}, {"inertias": (1, 0, 1)}, {"rotors": np.inf}, {"positions": 1}):
            with refused(world, ValueError, next(iter(bad))):
                world.set(where, fuel=9, **bad)
        world.step()
        world.set(slice(4), masses=3)
        results.append([state_of(world), world.inertia_tensors, dict(world.state)])
    np.testing.assert_equal(*results)
