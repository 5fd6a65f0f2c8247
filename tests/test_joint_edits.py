"""Adding, changing and removing joints and their bodies, and what is refused."""

import contextlib
import functools

import numpy as np
import pytest
from helpers import archive_of, assert_close, state_of, turn
from jointed_world import KINDS, readings_of, rigs
from numpy.testing import assert_array_equal, assert_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

Z = (0, 0, 1)


@contextlib.contextmanager
def refused(world, error, match):
    before = archive_of(world)
    with pytest.raises(error, match=match):
        yield
    assert_equal(archive_of(world), before)


def row_of_four(make_world, **options):
    world = make_world(**options)
    world.add(positions=np.outer((0, 1, 3, 6), (1, 0, 0)))
    return world


@functools.cache
def _running(backend):
    world = rigs(backend)
    world.step(8)
    return world


@pytest.fixture
def running(backend):
    """The wheels are past half a turn, the middle weld has broken, and the first sleds sleep."""
    return _running(backend).copy()


def parameters_of(joints, world):
    """The columns that docs/saving.md lists."""
    return archive_of(world)[1][f"joints/{list(world.joints).index(joints.name)}/parameters"]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bp.Hinge(0, 1, axis=(0, 0, 0)), ValueError, "axis must be non-zero"),
        (lambda: bp.Slider([0, 1], axis=[Z, (0, 0, 0)]), ValueError, "axis must be non-zero; row 1"),
        (lambda: bp.Hinge(0, 1, axis=(0, np.nan, 1)), ValueError, "axis must be finite"),
        (lambda: bp.Hinge(0, 1, axis=(0, 1)), ValueError, "axis must have shape"),
        (lambda: bp.Hinge(0, 1, axis=None), TypeError, "axis must hold real numbers"),
        (lambda: bp.Cable(0, 1, -1), ValueError, "length must be zero or positive"),
        (lambda: bp.Cable(0, 1, np.inf), ValueError, "length must be finite"),
        (lambda: bp.Cable(0, 1, "long"), TypeError, "length must hold real numbers"),
        (lambda: bp.Rod(0, 1, 0), ValueError, "length must be positive"),
        (lambda: bp.Rod(0, None), ValueError, "length must be positive"),  # as it stands
        (lambda: bp.Rod(0, 1, max_speed=0), ValueError, "max_speed must be positive"),
        (lambda: bp.Hinge(0, axis=Z, limits=(1, -1)), ValueError, "limits must be the least and then"),
        (lambda: bp.Slider(0, axis=Z, limits=(np.nan, 1)), ValueError, "limits must be the least and then"),
        (lambda: bp.Slider(0, axis=Z, limits=(np.inf, np.inf)), ValueError, "limits must be the least"),
        (lambda: bp.Hinge(0, axis=Z, limits=1), ValueError, "limits must have shape"),
        (lambda: bp.Hinge(0, axis=Z, target_speed=1, target_position=1), ValueError, "cannot both be given"),
        (lambda: bp.Hinge(0, axis=Z, target_speed=np.inf), ValueError, "target_speed must be finite"),
        (lambda: bp.Hinge(0, axis=Z, max_effort=-1), ValueError, "max_effort must be zero or positive"),
        (lambda: bp.Weld(0, break_force=0), ValueError, "break_force must be positive"),
        (lambda: bp.Weld(0, break_torque=np.nan), ValueError, "break_torque must be positive"),
        (lambda: bp.Weld(0, collide=1), TypeError, "collide must be True or False"),
        (lambda: bp.Weld(0, first_offsets=(1, 2)), ValueError, "first_offsets must have shape"),
        (lambda: bp.Weld(0, second_offsets=(0, np.inf, 0)), ValueError, "second_offsets must be finite"),
        (lambda: bp.Weld([0, 1], [2, 1]), ValueError, r"different bodies; row 1 is \[1, 1\]"),
        (lambda: bp.Weld(3, -1), ValueError, "different bodies"),
        (lambda: bp.Weld([0, 1], [1, 2, 3]), ValueError, r"first \(2,\), second \(3,\)"),
        (lambda: bp.Cable([0, 1], 2, (1, 2, 3)), ValueError, r"first \(2,\).*length \(3,\)"),
        (lambda: bp.Weld(4), IndexError, "first must be rows of a world of 4 bodies"),
        (lambda: bp.Weld(0, [True]), IndexError, "second, as a mask, must have shape"),
        (lambda: bp.Weld(0.5), TypeError, "first must be a mask"),
        (lambda: bp.Weld(0, bp.World().add()), ValueError, "second must be a handle of this world"),
        (lambda: bp.Joint(0, 1, False), TypeError, "only the base"),
        (lambda: bp.Weld, TypeError, "joint must be a Cable"),
        (lambda: bp.Spring(0, 1, stiffness=1), TypeError, "joint must be a Cable"),
    ],
)
def test_a_bad_joint_is_refused(make_world, make, error, message):
    world = row_of_four(make_world)
    world.add_joint(bp.Rod(0, 1))
    with refused(world, error, message):
        world.add_joint(make())


def test_what_this_world_cannot_take_is_refused(make_world):
    world = row_of_four(make_world, dtype="float32")
    world.add_joint(bp.Weld(0, 1), name="taken")
    for name, error in (("taken", ValueError), ("", ValueError), (3, TypeError)):
        with refused(world, error, "name must be"):
            world.add_joint(bp.Weld(1, 2), name=name)
    with refused(world, ValueError, "length must be finite in float32"):
        world.add_joint(bp.Cable(0, 1, 1e60))
    world.positions[2] = np.nan
    for joint in (bp.Weld(1, 2), bp.Cable(1, 2)):
        with refused(world, ValueError, r"bodies whose poses are finite; row 0 is \[1, 2\]"):
            world.add_joint(joint)
    world = row_of_four(make_world, method="adaptive")
    with refused(world, ValueError, "Adaptive does not work with joints"):
        world.add_joint(bp.Weld(0, 1))


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda _, j: j.set(target_speed=1, limits=(1, 0)), ValueError, "limits must be the least"),
        (lambda _, j: j.set(target_speed=(1, 2)), ValueError, r"\(3,\) for one per joint"),
        (lambda _, j: j.set([0, 1], target_speed=(1, 2, 3)), ValueError, r"\(2,\) for one per joint"),
        (lambda _, j: j.set(target_speed=1, target_position=1), ValueError, "cannot both be given"),
        (lambda _, j: j.set(target_speed=None), TypeError, "target_speed must hold real numbers"),
        (lambda _, j: j.set(max_effort=1, length=1), TypeError, "length cannot be set on a Hinge"),
        (lambda _, j: j.set(axis=Z), TypeError, "axis cannot be set"),
        (lambda _, j: j.set(3, max_effort=1), IndexError, "where must be places among 3 joints"),
        (lambda _, j: j.set([True] * 4, max_effort=1), IndexError, "where, as a mask"),
        (lambda w, j: j.set(w.add(count=0), max_effort=1), TypeError, "among the joints, not bodies"),
        (lambda _, j: j.lengths, AttributeError, "a Hinge has no lengths; it has angles"),
        (lambda w, j: w.remove_joint(j, [0, 3]), IndexError, "where must be places among 3 joints"),
        (lambda w, _: w.remove_joint("absent"), ValueError, r"one of this world's \('hinge',\)"),
        (lambda w, _: w.remove_joint(bp.Weld(0)), ValueError, "one of this world's"),
        (lambda w, _: w.remove_joint(w.copy().joints["hinge"]), ValueError, "one of this world's"),
    ],
)
def test_a_bad_edit_is_refused(make_world, edit, error, message):
    world = row_of_four(make_world)
    hinges = world.add_joint(bp.Hinge([0, 1, 2], 3, axis=Z))
    with refused(world, error, message):
        edit(world, hinges)


def test_a_removed_handle_is_refused_even_if_its_name_is_used_again(make_world):
    world = row_of_four(make_world)
    old = world.add_joint(bp.Rod(0, 1))
    world.remove_joint(old)
    new = world.add_joint(bp.Rod(1, 2))
    assert (new.name, len(old), repr(old)) == ("rod", 0, "<Joints 'rod', removed>")
    assert {new, old} & set(world.joints.values()) == {new}
    for use in (lambda: old.set(length=1), lambda: old.forces, lambda: old.lengths, lambda: old.kind):
        with refused(world, ValueError, "the joints 'rod' have been removed"):
            use()
    with refused(world, ValueError, "one of this world's"):
        world.remove_joint(old)


def test_joints_cannot_be_changed_during_a_step(make_world):
    world = row_of_four(make_world)
    rods = world.add_joint(bp.Rod(0, 1))
    edits = lambda: world.add_joint(bp.Rod(1, 2)), lambda: world.remove_joint(rods), rods.set
    for edit in edits:
        with refused(world, RuntimeError, "joints while the world is stepping"):
            world.evaluate(lambda state, edit=edit: edit())


def test_a_description_keeps_its_own_values(make_world):
    world, lengths = row_of_four(make_world), np.array([4.0, 5.0])
    description = bp.Cable([0, 1], 3, lengths)
    lengths[:] = 9
    assert parameters_of(world.add_joint(description), world)[:, 17].tolist() == [4, 5]


def test_an_anchor_that_is_left_out_is_put_at_the_other(make_world):
    world = row_of_four(make_world)
    world.set(quaternions=turn(0, 0, np.pi / 2))
    for offsets, point in [({}, (1, 0, 0)), ({"first_offsets": (2, 0, 0)}, (1, 2, 0))]:
        assert_close(world.add_joint(bp.Weld(1, 2, **offsets)).anchors, point)
    assert_close(world.add_joint(bp.Weld(1, 2, second_offsets=(0, 1, 0))).anchors, (2, 0, 0))
    assert_close(world.add_joint(bp.Weld(1, None, second_offsets=(0, 1, 0))).anchors, (0, 1, 0))
    assert list(world.joints) == ["weld", "weld_2", "weld_3", "weld_4"]


@pytest.mark.parametrize("where", [[False, True, True], [1, 2], slice(1, None), [-2, -1]])
def test_set_changes_only_the_chosen_joints(make_world, where):
    world = row_of_four(make_world)
    rods = world.add_joint(bp.Rod([0, 1, 2], 3))
    hinges = world.add_joint(bp.Hinge([0, 1, 2], 3, axis=Z, target_speed=7))
    expected = [parameters_of(x, world) for x in (rods, hinges)]
    rods.set(where, length=(8, 9), break_force=2)
    hinges.set(where, limits=[(-1, 1), (-2, 2)], target_position=0.5)
    expected[0][1:, [6, 16, 17]] = [(2, 8, 8), (2, 9, 9)]
    expected[1][1:, 16:20] = [(-1, 1, 2, 0.5), (-2, 2, 2, 0.5)]
    assert_equal([parameters_of(x, world) for x in (rods, hinges)], expected)


def test_set_acts_in_the_next_step(running):
    running.joints["motors"].set([True, False, True], target_speed=(38, 44))
    running.step(2)
    assert_close(running.joints["motors"].rates, (38, 41, 44), 0.5)


@pytest.mark.parametrize(
    ("edit", "wakes"),
    [
        (lambda w, _: w.joints["struts"].set(length=1), False),  # as it is
        (lambda w, _: w.joints["struts"].set([0, 1], length=2), False),
        (lambda w, _: w.joints["struts"].set(length=(1, 1, 2)), True),
        (lambda w, _: w.remove_joint("struts", [0, 1]), False),
        (lambda w, _: w.remove_joint("struts", 2), True),
        (lambda w, rows: w.add_joint(bp.Weld(*rows)), True),
        (lambda w, rows: w.set(rows[0], masses=2), True),
    ],
)
def test_an_edit_wakes_the_bodies_of_the_joints_that_it_changes(running, edit, wakes):
    rows = [running.groups[name].rows[0] for name in ("sleds", "trailers")]
    assert running.asleep[rows].all()
    edit(running, rows)
    assert running.asleep[rows].tolist() == [not wakes] * 2
    assert running.asleep[running.groups["loose"]][0]


def test_removing_some_joints_closes_up_the_rest(running):
    before, motors = dict(readings_of(running)), running.joints["motors"]
    running.remove_joint(motors, [False, True, False])
    running.remove_joint("slings")
    del before["slings"]
    before["motors"] |= {key: x[::2] for key, x in before["motors"].items() if isinstance(x, np.ndarray)}
    assert_equal(dict(readings_of(running)), before)
    wheels = running.groups["wheels"]
    start = running.linear_velocities[wheels, 2]
    running.step()
    assert_close(running.linear_velocities[wheels.rows[1], 2] - start[1], -9.81 / 60)
    assert_close(motors.anchors[:, 0], [(0, 0, 5), (0, 6, 5)], 0.02)


def test_a_world_that_has_lost_its_joints_steps_as_one_that_never_had_any(running, backend):
    for name in KINDS:
        running.remove_joint(name)
    running.set()
    plain = bp.World(backend=backend, sleeping=running.sleeping)
    plain.add_plane()
    plain.add(count=len(running))
    plain.set(like=(running, None))
    for world in (running, plain):
        world.step(3)
    assert_array_equal(state_of(running), state_of(plain))


def test_a_joint_goes_with_either_of_its_bodies(make_world):
    world = row_of_four(make_world)
    rods, welds = world.add_joint(bp.Rod([0, 1, 2], [1, 2, 3])), world.add_joint(bp.Weld([3, 1]))
    world.remove(1)
    assert (rods.first.tolist(), rods.second.tolist(), rods.lengths.tolist()) == ([1], [2], [3])
    assert (welds.first.tolist(), welds.second.tolist()) == ([2], [-1])
    world.remove(None)
    world.add(count=4)
    assert (list(world.joints), rods.forces.shape, welds.anchors.shape) == (
        ["rod", "weld"],
        (0, 3),
        (0, 2, 3),
    )


def test_removing_bodies_leaves_the_other_rigs_their_bits(running):
    whole, gone = running.copy(), [group.rows[1] for group in running.groups.values()]
    running.remove(gone)
    for world in (running, whole):
        world.step(2)
    assert_array_equal(state_of(running), np.delete(state_of(whole), gone, axis=0))
    assert_array_equal(running.joints["motors"].angles, whole.joints["motors"].angles[::2])


def test_removing_a_body_wakes_what_it_was_joined_to(running):
    running.remove(running.groups["sleds"].rows[0])
    assert not running.asleep[running.groups["trailers"]][0]
    assert running.asleep[running.groups["loose"]][0]


@pytest.mark.parametrize(
    ("fields", "forgets", "mends"),
    [
        (lambda w, row: {}, True, True),
        (lambda w, row: {"positions": w.positions[row]}, True, True),
        (lambda w, row: {"quaternions": w.quaternions[row]}, True, True),
        (lambda w, row: {"like": (w, row)}, True, True),
        (lambda w, row: {"linear_velocities": 0}, True, False),
        (lambda w, row: {"angular_velocities": 0}, True, False),
        (lambda w, row: {"masses": 2}, False, False),
    ],
)
def test_a_masked_set_resets_only_those_bodies_joints(running, fields, forgets, mends):
    motors, row = running.joints["motors"], running.groups["wheels"].rows[1]
    angles, forces, others = motors.angles, motors.forces, running.joints["rails"].forces
    assert (angles > np.pi).all() and forces.any(axis=1).all() and others.any()
    running.set(np.arange(len(running)) == row, **fields(running, row))
    assert_close(motors.angles, angles - (0, 2 * np.pi * mends, 0))
    assert_array_equal(motors.forces, forces * [[1], [not forgets], [1]])
    assert running.joints["fuses"].broken.tolist() == [False, not mends, False]
    assert_array_equal(running.joints["rails"].forces, others)


def test_a_reset_to_the_start_repeats_the_run(running, backend):
    first_run = running.copy()
    running.set(like=(rigs(backend), None))
    running.step(8)
    assert_array_equal(state_of(running), state_of(first_run))
    assert_equal(readings_of(running), readings_of(first_run))


def test_limits_tell_which_turn_a_new_or_reset_hinge_is_in(make_world, rng):
    world, limits = make_world(), np.array([(0, 2 * np.pi), (-2 * np.pi, 0), (2, 5), (-5, -2)] * 8)
    world.add(quaternions=rng.normal(size=(len(limits), 4)))
    axes = rng.normal(size=(len(limits), 3))
    hinges = world.add_joint(bp.Hinge(None, axis=axes, limits=limits))
    assert_close(hinges.angles, 0, 1e-9)
    angles = 4 * np.sign(limits.sum(axis=1))
    turns = Rotation.from_rotvec(axes * (angles / np.linalg.norm(axes, axis=1))[:, None])
    world.set(quaternions=(Rotation.from_quat(world.quaternions) * turns).as_quat())
    assert_close(hinges.angles, angles, 1e-9)


def test_like_copies_no_joint(make_world):
    source, world = row_of_four(make_world), row_of_four(make_world)
    source.add_joint(bp.Rod(0, 1))
    welds = world.add_joint(bp.Weld(2, 3))
    world.set(like=(source, None))
    assert list(world.joints) == ["weld"] and welds.first.tolist() == [2]


def test_evaluate_reads_the_joints_anew(running):
    def pull(state):
        return state.masses * 0 + running.joints["motors"].forces[0, 2]

    assert running.evaluate(pull).all()
    running.set()
    assert not running.evaluate(pull).any()
