"""Worlds with collisions through files, copies, parts and workers. All share the kernels of one scene."""

import io
import json
import pickle

import numpy as np
import pytest
from helpers import DATA, archive_of, state_of
from numpy.testing import assert_array_equal

import batchphys as bp

NUMBERS = np.array([7, 0, 2**31 - 1, 3])  # of the environments, which all lie in one place
FLOOR, PADDLE = 4, 13


def piles(backend="numpy", **options):
    """In each environment a box on a shared floor, a ball on that, and a ball on a plane, in mixed rows."""
    world = bp.World(collisions=True, backend=backend, **options)
    world.add_plane(point=(0, 0, -1))
    shifts = np.outer(np.arange(1, 5), (0.03, 0.02, 0))
    world.add(name="boxes", environments=NUMBERS, shape=bp.Box(1), positions=np.add(shifts, (0, 0, 0.5)))
    world.add(name="floor", shape=bp.Box((6, 6, 1)), positions=(0, 0, -0.5), masses=0)
    balls = {"shape": bp.Sphere(0.25), "linear_velocities": shifts}
    world.add(name="balls", environments=NUMBERS[::-1], positions=(0, 0, 1.25), **balls)
    world.add(name="outside", environments=NUMBERS, positions=(3.25, 0, -0.75), **balls)
    world.add(shape=bp.Box(1), positions=(-1, 0, 0.6), kinematic=True, linear_velocities=(0.5, 0, 0))
    return world


def stepped(world, steps=8):
    world = world.copy()
    world.step(steps)
    return world


def loaded(header, arrays):
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return bp.World.load(file)


def assert_same_file(actual, expected):
    np.testing.assert_equal(archive_of(actual), archive_of(expected))


def environments_of(parts):
    return [sorted(set(part.environments.tolist()) - {-1}) for part in parts]


def test_parts_take_whole_environments_and_a_copy_of_what_is_shared():
    world = piles()
    first, second = parts = world.split(2)
    assert first.whole_rows.tolist() == [0, 1, FLOOR, 7, 8, 9, 10, PADDLE]
    assert second.whole_rows.tolist() == [2, 3, FLOOR, 5, 6, 11, 12, PADDLE]
    for part in parts:
        assert_array_equal(state_of(part), state_of(world)[part.whole_rows])
        assert {name: x.rows.tolist() for name, x in part.groups.items()} == {
            "boxes": [0, 1],
            "floor": [2],
            "balls": [3, 4],
            "outside": [5, 6],
        }
    assert world.whole_rows is None and bp.World.merge(parts).whole_rows is None


@pytest.mark.parametrize(
    ("sizes", "parts", "expected"),
    [
        ([1, 1, 1, 3], 2, [[0, 1, 2], [3]]),
        ([100, 1, 1], 3, [[0], [1], [2]]),
        ([1, 1, 100], 3, [[0], [1], [2]]),
        ([2, 2], 3, [[0], [1], []]),
        ([2, 1, 2], [3], [[0, 1], [2]]),
        ([4], 1, [[0]]),
    ],
)
def test_shares_are_even_and_none_is_needlessly_empty(sizes, parts, expected):
    world = bp.World(collisions=True)
    world.add(environments=np.repeat(range(len(sizes)), sizes), shape=bp.Sphere(1))
    assert environments_of(world.split(parts)) == expected


def test_bodies_that_meet_nothing_are_dealt_out_singly():
    world = bp.World(collisions=True)
    world.add(count=2)
    world.add(count=2, shape=bp.Sphere(1), collides_with=0)
    assert [part.whole_rows.tolist() for part in world.split(4)] == [[0], [1], [2], [3]]
    assert_same_file(bp.World.merge(world.split(4)), world)


def test_any_way_of_merging_restores_the_whole():
    world = piles()
    world.add_force_model(bp.Drag(np.arange(len(world))))
    world.add_force_model(bp.Spring(FLOOR, world.groups["boxes"], stiffness=[1, 2, 3, 4]))
    world.apply_force(np.arange(12).reshape(4, 3), where=world.groups["balls"])
    a, b, c, d = world.split(4)
    merge, halves = bp.World.merge, world.split(2)
    assert archive_of(b)[1]["force_models/0/parameters/drag_areas"].tolist() == b.whole_rows.tolist()
    for parts in (
        [a, b, c, d],
        [loaded(*archive_of(a)), pickle.loads(pickle.dumps(b)), c, d],
        [merge([a, b]), merge([c, d])],
        [merge(halves[0].split(2)), halves[1]],
        [halves[0], *halves[1].split(2)],
    ):
        assert_same_file(merge(parts), world)
    assert_array_equal(state_of(merge([d, b, a, c])), state_of(world))


def test_edits_to_parts_survive_the_merge():
    first, second = piles().split(2)
    first.add(environments=50, masses=9)
    first.remove(0)
    second.set(0, masses=5)
    for part, area in ((first, 1), (second, 2)):
        part.set(part.groups["floor"], friction=0.25)
        part.add_force_model(bp.Drag(area))
        part.apply_force((area, 0, 0))
    merged = bp.World.merge([first, second])
    assert merged.masses.tolist() == [1, 5, 1, 0, *[1] * 9, 9]
    assert merged.friction[merged.groups["floor"]].tolist() == [0.25]
    assert archive_of(merged)[1]["force_models/0/rows"].tolist() == [list(range(14))]  # the floor only once


def test_what_cannot_be_split_is_named():
    world = piles()
    with pytest.raises(ValueError, match="rows 3 and 5 are both in environment 3"):
        world.split([4])
    world.add_force_model(bp.Spring(0, 3, stiffness=1))
    with pytest.raises(ValueError, match=r"spring between rows \[0, 3\].*one environment"):
        world.split(2)
    world.set(world.environments >= 0, environments=5)
    with pytest.raises(ValueError, match="only one, number 5"):
        bp.run_parts(world, 1, parts=2)
    world.set(2, environments=-1)
    with pytest.raises(ValueError, match="row 2 is a dynamic body with a shape in environment -1"):
        world.split(2)


def lone(**fields):
    world = bp.World(collisions=True)
    world.add(**{"shape": bp.Sphere(1)} | fields)
    return world


def test_worlds_that_would_start_to_collide_do_not_merge():
    with pytest.raises(ValueError, match="parts 0 and 2 both have environment 4"):
        bp.World.merge([lone(environments=4), lone(environments=5), lone(environments=4)])
    for first, second in (
        ({}, {}),
        ({"masses": 0}, {"environments": 1}),
        ({}, {"environments": 1, "masses": 0}),
    ):
        with pytest.raises(ValueError, match="would start to collide"):
            bp.World.merge([lone(**first), lone(**second)])
    for first, second in (
        ({"environments": 0}, {"environments": 1}),
        ({"masses": 0}, {"kinematic": True}),
        ({"shape": None}, {}),
        ({"layers": 2}, {"collides_with": 1}),
    ):
        assert len(bp.World.merge([lone(**first), lone(**second)])) == 2


def test_copies_of_a_shared_body_must_stay_alike():
    first, second = piles().split(2)
    with pytest.raises(ValueError, match="number 0 twice"):
        bp.World.merge([first, _renumbered(first)])
    second.set(second.groups["floor"], positions=(0, 0, 1))
    with pytest.raises(ValueError, match=f"row {FLOOR}.*differ in their positions"):
        bp.World.merge([first, second])
    for part in (first, second):
        part.set(part.groups["floor"], positions=(0, 0, 1), masses=1)
    with pytest.raises(ValueError, match=f"row {FLOOR}, so it must stay static or kinematic"):
        bp.World.merge([first, second])
    second.remove(second.groups["floor"])
    with pytest.raises(ValueError, match="would start to collide"):
        bp.World.merge([first, second])


def _renumbered(part):
    part = part.copy()
    part.set(part.environments >= 0, environments=99)
    return part


def test_handles_in_marked_functions_follow_their_bodies():
    world = piles()
    balls = world.groups["balls"]

    @bp.jit
    def lift(state, loads):
        loads.forces[balls, 2] += 1

    world.add_force_model(lift)
    parts = world.split(2)
    assert [list(archive_of(part)[0]["handles"].values()) for part in parts] == [[[[3, 5]]]] * 2
    assert_same_file(bp.World.merge(parts), world)


def test_without_collisions_environments_are_only_numbers():
    world = bp.World()
    world.add(environments=[0, 1, 0], shape=bp.Sphere(1))
    parts = world.split([1])
    assert [part.environments.tolist() for part in parts] == [[0], [1, 0]]
    assert_same_file(bp.World.merge(parts), world)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header["options"]["collisions"].update(substeps=0), "substeps must"),
        (lambda header, _: header["options"].pop("collisions"), "lacks 'bodies/contact_memory'"),
        (lambda header, _: header["splits"][0].update(has=[2]), "splits must"),
        (lambda header, _: header.pop("splits"), "whole_rows"),
        (lambda _, arrays: arrays["bodies/whole_rows/0"].fill(1), "rising rows"),
        (lambda _, arrays: arrays["bodies/environments"].fill(-2), "environments must"),
        (lambda _, arrays: arrays.update({"bodies/environments": np.zeros(8)}), "must be int64"),
    ],
)
def test_inconsistent_files_are_refused(change, message):
    header, arrays = archive_of(piles().split(2)[0])
    change(header, arrays)
    with pytest.raises(ValueError, match=message):
        loaded(header, arrays)


def test_the_new_format_is_written_only_when_needed():
    world = bp.World()
    world.add(layers=1, environments=-1)
    assert (archive_of(world)[0]["version"], world.__getstate__()["version"]) == (1, 2)
    world.set(layers=2)
    assert (archive_of(world)[0]["version"], world.__getstate__()["version"]) == (3, 3)
    world.set(layers=1)
    assert archive_of(world)[0]["version"] == 1
    assert archive_of(bp.World(collisions=True))[0]["version"] == 3


def assert_same_run(actual, expected):
    assert_same_file(actual, expected)
    for name in ("touching", "contact_forces", "contact_torques", "impact_speeds", "specific_forces"):
        assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)


def test_a_restarted_run_equals_an_unbroken_one(backend):
    unbroken, world = piles(backend), piles(backend)
    for restart in (
        bp.World.copy,
        lambda world: loaded(*archive_of(world)),
        lambda world: pickle.loads(pickle.dumps(world)),
        lambda world: bp.World.merge(world.split(3)),
    ):
        for each in (world, unbroken):
            each.step(3)
        world = restart(world)
        assert_same_run(world, unbroken)
    assert_same_run(stepped(world), stepped(unbroken))
    header, arrays = archive_of(world)
    assert world.touching.all() and {-1, FLOOR, PADDLE} <= set(arrays["contacts/ends"][:, 2])
    del arrays["contacts/ends"], arrays["contacts/values"]  # they matter, so the bits above prove something
    forgetful = loaded(header | {"arrays": sorted(arrays)}, arrays)
    assert (state_of(stepped(forgetful)) != state_of(stepped(world))).any()


@pytest.mark.parametrize("parts", [2, 5])
def test_parts_stepped_apart_equal_the_whole(backend, parts):
    world = piles(backend)
    world.step(3)
    pieces = world.split(parts)[::-1]
    for each in (world, *pieces):
        each.step(8)
    assert_same_run(bp.World.merge(pieces), world)


def test_parts_sleep_and_wake_as_the_whole_does():
    world = piles(sleeping=bp.Sleep(0.1, 0.3, 0.05))
    world.remove(PADDLE)
    world.step(12)
    assert world.asleep.any() and not world.asleep[world.environments >= 0].all()
    pieces = world.split(5)
    for move in (0, 0.01):
        for each in (world, *pieces):
            each.positions[each.groups["floor"], 2] -= move
            each.step(3)
        assert_same_run(bp.World.merge(pieces), world)


def test_inputs_are_shared_out_by_whole_rows():
    world = piles()
    world.add_state("push")
    plan = np.arange(2.0 * len(world)).reshape(2, -1)
    parts = world.split(2)
    world.step(2, inputs={"push": plan})
    for part in parts:
        part.step(2, inputs={"push": plan[:, part.whole_rows]})
    assert_same_run(bp.World.merge(parts), world)


def test_a_run_on_dask_equals_the_unsplit_run(backend):
    distributed = pytest.importorskip("distributed")
    world = stepped(piles(backend), 3)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=1, threads_per_worker=2, **options) as client:
        assert_same_run(bp.run_parts(world, 8, client), stepped(world, 8))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, arrays: arrays["contacts/ends"][:, 0].fill(99), "contacts must"),
        (lambda _, arrays: arrays.update({"contacts/ends": arrays["contacts/ends"][1:]}), "contacts/values"),
        (lambda _, arrays: arrays.update({"contacts/values": arrays["contacts/values"][:, 1:]}), "contacts"),
    ],
)
def test_inconsistent_contacts_are_refused(change, message):
    header, arrays = archive_of(bp.World.load(DATA / "world-v3.npz"))
    change(header, arrays)
    with pytest.raises(ValueError, match=message):
        loaded(header, arrays)


def sample_of_format_3():
    """What tests/data/world-v3.npz holds: a part, in contact, with a compound that has been put aside."""
    world = stepped(piles(), 30).split(2)[0]
    dumbbell = bp.Compound([(bp.Sphere(1), (5, 0, 0)), (bp.Box(2), (8, 0, 0), (0, 0, 1, 1))])
    world.add(name="dumbbell", shape=dumbbell, environments=9, layers=2**63, collides_with=6)
    return world


def test_the_sample_of_format_3_opens_whole():
    world = bp.World.load(DATA / "world-v3.npz")
    assert world.collisions == bp.Collisions()
    assert world.whole_rows.tolist() == [0, 1, FLOOR, 7, 8, 9, 10, PADDLE, -1]
    assert (world.environments[-1], world.layers[-1], world.collides_with[-1]) == (9, -(2**63), 6)
    world.set(world.groups["dumbbell"], densities=1)
    assert world.masses[-1] == pytest.approx(4 / 3 * np.pi + 8)
    np.testing.assert_allclose(world.contact_forces[world.groups["outside"], 2], 9.81, rtol=1e-2)
