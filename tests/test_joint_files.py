"""Joints through files, copies, parts and workers."""

import copy
import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import DATA, archive_of, assert_close, state_of
from jointed_world import KINDS, readings_of, rigs
from numpy.testing import assert_array_equal, assert_equal

import batchphys as bp

with_and_without_collisions = pytest.mark.parametrize("collisions", [False, True])


def loaded(header, arrays):
    file, header = io.BytesIO(), header | {"arrays": sorted(arrays)}
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return bp.World.load(file)


def through_a_file(world):
    return loaded(*archive_of(world))


def through_a_pickle(value):
    return pickle.loads(pickle.dumps(value))


def assert_same_run(actual, expected):
    assert_array_equal(state_of(actual), state_of(expected))
    for name in ("asleep", "touching", "contact_forces"):
        assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)
    assert_equal(readings_of(actual), readings_of(expected))


def assert_same_file(actual, expected):
    assert_equal(archive_of(actual), archive_of(expected))


def pairs(count=4, **options):
    """Row i is tied to row `count + i`, by a rod of length i + 1."""
    world = bp.World(backend="numpy", **options)
    world.add(count=count)
    world.add(positions=np.outer(np.arange(1, count + 1), (1, 0, 0)))
    world.add_joint(bp.Rod(np.arange(count), np.arange(count) + count))
    return world


@with_and_without_collisions
def test_a_restarted_run_equals_an_unbroken_one(backend, collisions):
    unbroken, world = (rigs(backend, collisions=collisions) for _ in range(2))
    for turn, restart in enumerate([bp.World.copy, through_a_file, through_a_pickle, copy.deepcopy]):
        original, world = world, restart(world)
        assert_same_run(world, unbroken)
        original.joints["motors"].set(target_speed=0)  # the two share nothing
        original.set()
        for each in (world, unbroken):
            each.joints["slings"].set([turn % 3], length=1)  # which is wound in over many steps
            each.step(2)
    assert_same_run(world, unbroken)
    assert_same_file(world, unbroken)
    assert world.joints["fuses"].broken.tolist() == [False, True, False]
    assert (world.joints["motors"].angles > np.pi).all()
    sleds = world.groups["sleds"]
    assert world.asleep[sleds].tolist() == [True, False, False] and world.touching[sleds].all()


def test_a_pickled_state_is_left_alone_by_later_edits():
    world = pairs()
    state = world.__getstate__()
    world.joints["rod"].set(length=9)
    assert state["arrays"]["joints/0/parameters"][:, 17].tolist() == [1, 2, 3, 4]


def test_the_file_is_as_described(dtype):
    world = bp.World(dtype=dtype)
    world.add(positions=[(0, 0, 0), (1, 0, 0)])
    motor = {"limits": (-1, 2), "target_position": 0.5, "max_effort": 3, "max_speed": 4}
    breaking = {"break_force": 5, "break_torque": 6}
    hinge = bp.Hinge(1, 0, axis=(0, 0, 7), first_offsets=(0, 2, 0), collide=True, **motor, **breaking)
    world.add_joint(hinge, name="door/é")
    world.add_joint(bp.Cable([0, 1], None, 8))
    header, arrays = archive_of(world)
    assert header["joints"] == [{"name": "door/é", "kind": "hinge"}, {"name": "cable", "kind": "cable"}]
    assert (arrays["joints/0/rows"].tolist(), arrays["joints/0/collide"].tolist()) == ([[1], [0]], [True])
    assert arrays["joints/1/rows"].tolist() == [[0, 1], [-1, -1]]
    expected = [0, 2, 0, 1, 2, 0, 5, 6, 0, 0, 0, 1, 0, 0, 0, 1, -1, 2, 2, 0.5, 3, 4]
    assert arrays["joints/0/parameters"].tolist() == [expected]
    assert_array_equal(arrays["joints/1/states"], np.zeros((2, 15), dtype), strict=True)
    assert_same_file(through_a_file(world), world)


def test_only_a_world_with_a_batch_of_joints_needs_format_5():
    def versions():
        return archive_of(world)[0]["version"], world.__getstate__()["version"]

    world = rigs()
    world.step()
    assert versions() == (5, 5)
    for name in KINDS:
        world.remove_joint(name, slice(None))
    assert versions() == (5, 5)
    assert {name: (x.kind, len(x)) for name, x in through_a_file(world).joints.items()} == {
        name: (kind, 0) for name, kind in KINDS.items()
    }
    for name in KINDS:
        world.remove_joint(name)
    assert versions() == (2, 2)
    assert not [key for key in archive_of(world)[1] if "restrained" in key or key.startswith("contacts")]
    assert "bodies/last_poses" not in archive_of(world)[1]


def test_loads_that_have_overflowed_are_kept_until_a_reset():
    header, arrays = archive_of(pairs())
    arrays["joints/0/states"][1, :12] = np.nan
    world = loaded(header, arrays)
    assert np.isnan(world.joints["rod"].forces[:, 0]).tolist() == [False, True, False, False]
    world.set(1)
    assert_same_file(world, pairs())


@pytest.mark.parametrize("clone", [copy.deepcopy, through_a_pickle])
def test_handles_travel_with_their_world(clone):
    world = pairs()
    gone = world.add_joint(bp.Weld(0, 1))
    world.remove_joint(gone)
    rods, weld = world.joints["rod"], world.add_joint(bp.Weld(1, 2))
    new_rods, new_gone, new_weld, new_world = clone((rods, gone, weld, world))
    new_world.remove(0)
    assert (new_rods.first.tolist(), len(rods)) == ([0, 1, 2], 4)
    assert new_rods == new_world.joints["rod"] != rods
    assert (len(new_gone), len(new_world.joints["weld"])) == (0, 1)
    new_world.remove_joint("weld")
    new_world.add_joint(bp.Weld(1, 2))
    assert len(new_weld) == 0  # it is not the later batch of its name
    assert len(copy.copy(weld)) == 1


def sample_of_format_5():
    """What tests/data/world-v5.npz holds: the part that has the rigs."""
    world = rigs()
    world.step(8)
    return world.split([world.groups["loose"].rows[0]])[0]


def test_the_sample_of_format_5_opens_whole(backend):
    world = bp.World.load(DATA / "world-v5.npz", backend=backend)
    assert {name: joints.kind for name, joints in world.joints.items()} == KINDS
    assert world.whole_rows[world.joints["struts"].first].tolist() == [17, 16, 15]
    assert world.joints["fuses"].broken.tolist() == [False, True, False]
    assert world.asleep[world.groups["sleds"]].tolist() == [True, False, False]
    assert_close(world.contact_forces[world.groups["sleds"], 2], 9.81, 0.2)
    angles = world.joints["motors"].angles
    assert_close(angles, np.multiply((40, 41, 42), 8 / 60), 0.4)
    world.step(2)
    assert_close(world.joints["motors"].angles - angles, np.multiply((40, 41, 42), 2 / 60), 0.1)
    assert_close(world.joints["struts"].lengths, 1, 1e-3)


def put(key, column, value):
    return lambda _, arrays: arrays[f"joints/{key}"].T.__setitem__(column, value)


def swap(key, change):
    return lambda _, arrays: arrays.update({f"joints/{key}": change(arrays[f"joints/{key}"])})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, _: h["joints"][0].update(kind="rope"), "'slings' are not sound: kind must be one of"),
        (lambda h, _: h["joints"][0].update(kind="rod"), "limits must be possible for a rod"),
        (lambda h, _: h["joints"][3].update(kind="weld"), "drive must be possible for a weld"),
        (lambda h, _: h["joints"][4].update(kind="ball_joint"), "limits must be possible for a ball_joint"),
        (lambda h, _: h["joints"][1].update(name="slings"), "name of joints must be new"),
        (lambda h, _: h["joints"][1].update(name=3), "name of joints must be a string"),
        (lambda h, _: h["joints"][1].pop("kind"), "lacks 'kind'"),
        (lambda h, _: h["joints"].pop(), "does not account for.*joints/5"),
        (lambda h, _: h["joints"].append({"name": "more", "kind": "rod"}), "lacks 'joints/6/rows'"),
        (lambda h, _: h.pop("joints"), "does not account for"),
        (lambda _, a: a.pop("joints/2/states"), "lacks 'joints/2/states'"),
        (put("0/rows", (0, 0), 99), "rows must be among 21 bodies"),
        (put("0/rows", (0, 0), -1), "rows must be among"),
        (put("0/rows", (0, 1), -2), "rows must be among"),
        (put("0/rows", (0, 1), 2**32), "rows must be among"),
        (put("0/rows", 1, 3), r"different bodies; row 1 is \[3, 3\]"),
        (swap("0/rows", np.float64), "joints/0/rows must be int64"),
        (swap("0/rows", lambda x: x[:, :1]), "joints/0/states must be"),
        (swap("0/collide", lambda x: x[:1]), "joints/0/collide must be"),
        (swap("0/parameters", lambda x: x[:, :-1]), "joints/0/parameters must be"),
        (swap("0/parameters", np.float32), "joints/0/parameters must be float64"),
        (swap("0/states", lambda x: x[:, :-1]), "joints/0/states must be"),
        (put("0/parameters", 17, -1), "length must be zero or positive"),
        (put("1/parameters", slice(16, 18), 0), "length must be positive"),
        (put("3/parameters", slice(8, 12), 0), "frames must be of unit length"),
        (put("3/parameters", 18, 3), "drive must be"),
        (put("4/parameters", 16, 2), "limits must be the least and then the greatest"),
        (put("5/parameters", 6, 0), "break_force must be positive"),
        (put("5/states", 14, 0.5), "broken must be 0 or 1"),
        (put("5/states", 13, np.nan), "has_run must be 0 or 1"),
        (put("0/whole_places", slice(None), 1), "whole_places must be rising"),
        (lambda _, a: a["contacts/ends"].fill(99), "contacts must"),
    ],
)
def test_damaged_joints_are_refused(change, cause):
    header, arrays = archive_of(bp.World.load(DATA / "world-v5.npz"))
    change(header, arrays)
    with pytest.raises(ValueError, match=f"cannot load .*{cause}"):
        loaded(header, arrays)


@pytest.mark.parametrize("index", range(len(KINDS)))
def test_no_parameter_in_a_file_may_be_nan(index):
    header, arrays = archive_of(rigs())
    for column in range(22):
        parameters = arrays[f"joints/{index}/parameters"].copy()
        parameters[1, column] = np.nan
        with pytest.raises(ValueError, match=f"'{list(KINDS)[index]}' are not sound: .*row 1 is .*nan"):
            loaded(header, arrays | {f"joints/{index}/parameters": parameters})


def test_a_file_cannot_pair_joints_with_error_control():
    header, arrays = archive_of(pairs())
    header["options"]["method"] = {"name": "adaptive"}
    with pytest.raises(ValueError, match="Adaptive does not work with joints"):
        loaded(header, arrays)


@with_and_without_collisions
def test_parts_run_as_the_whole_does(backend, collisions):
    world = rigs(backend, collisions=collisions)
    world.step(4)
    parts = world.split(2)
    assert all(any(part.joints.values()) for part in parts)
    assert_same_file(bp.World.merge([through_a_file(part) for part in parts[::-1]]), world)
    with ThreadPoolExecutor(2) as executor:
        result = bp.run_parts(world, 3, executor, parts=3)
    world.step(3)
    assert_same_run(result, world)
    for each in (result, world):
        each.step(2)
    assert_same_run(result, world)


def test_a_part_with_no_joint_runs_as_it_does_in_the_whole(backend):
    world = rigs(backend)
    world.step(5)
    cut = world.groups["loose"].rows[0]
    assert world.asleep[cut:].tolist() == [True, False]
    result = bp.run_parts(world, 2, parts=[cut])
    world.step(2)
    assert_same_run(result, world)
    for each in (result, world):
        each.step()
    assert_same_run(result, world)


def test_a_study_builds_its_own_joints():
    def build(_, index):
        world = bp.World(backend="numpy")
        world.add_joint(bp.Rod(world.add(positions=(0, 0, -1), masses=index + 1)))
        return world

    pulls = bp.run_study(build, lambda world: world.joints["rod"].forces[0, 2], parts=2, seed=0, steps=3)
    assert_close(pulls, (9.81, 2 * 9.81), 0.1)


def test_a_number_of_parts_keeps_jointed_bodies_together():
    world = pairs()
    world.add(count=2)
    world.add_joint(bp.Weld([9, 0], None))
    parts = world.split(3)
    assert [part.whole_rows.tolist() for part in parts] == [[0, 1, 4, 5], [2, 6], [3, 7, 8, 9]]
    assert [part.joints["rod"].lengths.tolist() for part in parts] == [[1, 2], [3], [4]]
    assert [part.joints["weld"].first.tolist() for part in parts] == [[0], [], [3]]
    assert parts[2].joints["weld"].second.tolist() == [-1]
    assert_same_file(bp.World.merge(parts), world)
    assert_same_file(bp.World.merge(world.split(20)), world)
    assert_same_file(bp.World.merge(world.split(1)), world)


def test_joints_tie_environments_together_but_not_through_a_shared_body():
    world = bp.World(collisions=True)
    world.add(shape=bp.Sphere(1), environments=[0, 1, 2, 3])
    crane, hook = world.add(kinematic=True), world.add()
    world.add_joint(bp.Weld([3, 2, 1, 0], crane), name="hung")
    world.add_joint(bp.Weld([0, 1], [2, *hook.rows]), name="tied")
    world.add_joint(bp.Weld(crane), name="idle")
    parts = world.split(3)
    assert [part.whole_rows.tolist() for part in parts] == [[0, 2, 4], [1, 4, 5], [3, 4]]
    assert [[len(x) for x in part.joints.values()] for part in parts] == [[2, 1, 1], [1, 1, 0], [1, 0, 0]]
    assert_same_file(bp.World.merge(parts[::-1]), world)
    with pytest.raises(ValueError, match=r"the joints 'tied' have one between rows \[0, 2\]"):
        world.split([2])


def test_a_split_through_a_joint_is_refused():
    world = pairs()
    world.remove_joint("rod", [0, 1])
    with pytest.raises(ValueError, match=r"cannot split here: the joints 'rod' .* rows \[2, 6\]"):
        world.split([6])
    world = pairs(2)
    world.add_joint(bp.Weld(0, 1))
    for split in (lambda: world.split(2), lambda: bp.run_parts(world, 1, parts=2)):
        with pytest.raises(ValueError, match="joints tie the whole world together"):
            split()


def test_a_broken_joint_still_ties_until_it_is_removed():
    world = bp.World.load(DATA / "world-v5.npz")
    fuses, weight = world.joints["fuses"], world.groups["weights"].rows[1]
    for name in KINDS.keys() - {"fuses"}:
        world.remove_joint(name)
    world.remove_joint(fuses, ~fuses.broken)
    with pytest.raises(ValueError, match="the joints 'fuses'"):
        world.split([weight])
    world.remove_joint(fuses)
    parts = map(through_a_file, world.split([weight]))
    assert_same_file(bp.World.merge(parts), world)


def test_parts_of_parts_and_edited_parts_go_back_in_order():
    world = pairs(6)
    world.add_joint(bp.Weld([5, 0, 3, 1, 4, 2]))
    first, second = world.split(2)
    a, b, c = first.split(3)
    assert_same_file(bp.World.merge([bp.World.merge([c, a]), second, through_a_pickle(b)]), world)
    first.remove_joint("weld", [1])  # that of row 1
    second.remove(second.whole_rows == 11)
    for part in (first, second):
        part.add_joint(bp.BallJoint([1, 0]))
    merged = bp.World.merge([first, second])
    assert merged.joints["weld"].first.tolist() == [5, 0, 3, 4, 2]
    assert merged.joints["rod"].lengths.tolist() == [1, 2, 3, 4, 5]
    assert merged.joints["ball_joint"].first.tolist() == [1, 0, 4, 3]


def test_worlds_that_were_built_apart_join_their_batches_by_name():
    plain, other = bp.World(backend="numpy"), pairs(1)
    plain.add()
    other.add_joint(bp.Weld(1))
    merged = bp.World.merge([plain, pairs(2), other])
    assert merged.whole_rows is None
    ends = {name: [x.first.tolist(), x.second.tolist()] for name, x in merged.joints.items()}
    assert ends == {"rod": [[1, 2, 5], [3, 4, 6]], "weld": [[6], [-1]]}
    plain.add_joint(bp.Cable(0), name="rod")
    with pytest.raises(ValueError, match="kind of the joints 'rod'; they have cable and rod"):
        bp.World.merge([plain, other])
