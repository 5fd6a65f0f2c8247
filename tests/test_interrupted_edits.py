"""Ctrl-C at any line of an edit leaves the world as it was, or as the whole edit leaves it."""

import collections
import contextvars
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from helpers import run_python, state_of

import batchphys as bp
from batchphys._storage.fields import FIELDS
from batchphys._support.interrupts import in_full

PACKAGE = Path(bp.__file__).parent
# The rest only checks and calculates, so to be interrupted in it is to be interrupted at the call.
WRITERS = tuple(str(PACKAGE / part) for part in ("_world", "_storage", "_stepping", "_support/interrupts.py"))
CHECKERS = ("arguments.py", "inertia.py", "likeness.py", "selection.py", "fields.py")
MOST_VISITS = 2  # to one line, so that loops are cut half way too
MESHES = [bp.Mesh(trimesh.creation.box((1, 2, depth))) for depth in (3, 4, 5)]


@bp.jit
def low(state):
    return state.positions[:, 2] + 0.001


def burn(state):
    return {"fuel": state.fuel - 1}


def build(make_world):
    """Rows 0 and 1 are stopped, 2 and 3 asleep, 4 is kinematic, and forces are pending."""
    world = make_world(fixed_dt=0.1, sleeping=bp.Sleep(0.1, 0.1, 0.05))
    world.add_state("fuel", 5.0)
    world.add(count=2, shape=MESHES[0], name="falling")
    world.add(count=2, shape=MESHES[1], gravity_scale=0)
    world.add(kinematic=True)
    world.add_force_model(bp.Drag(0.1))
    world.add_controller(burn)
    world.add_event(low, terminal=True)
    world.step(3)
    world.apply_force((1, 0, 0), 0)
    return world


def copy_from_another(world):
    world.set([0, 1], like=(copy_from_another.source, 0), masses=3)


EDITS = {
    "add": lambda w: w.add(count=3, shape=MESHES[2], masses=2, linear_damping=0.1, name="new"),
    "add within the capacity": lambda w: w.add(masses=4, fuel=1),
    "set masked": lambda w: w.set(np.arange(5) < 3, positions=(1, 2, 3), inertias=2, fuel=9),
    "set from a view": lambda w: w.set(positions=w.positions[::-1]),
    "set parameters": lambda w: w.set([1, 2], masses=0, angular_damping=0.5, linear_velocities=(1, 0, 0)),
    "set kinematic": lambda w: w.set([0, 4], kinematic=True, angular_velocities=(0, 0, 1)),
    "set a shape": lambda w: w.set(slice(0, 2), shape=MESHES[2]),
    "set like its own": lambda w: w.set([2, 0, 1], like=(w, [0, 2, 3])),
    "set like another's": copy_from_another,
    "remove": lambda w: w.remove([0, 1]),
    "assign": lambda w: setattr(w, "positions", w.positions[::-1]),
    "apply_force to all": lambda w: w.apply_force((1, 2, 3), offsets=(0, 0, 1)),
    "apply_force to some": lambda w: w.apply_force((1, 2, 3), [0, 2, 2], offsets=(0, 0, 1)),
    "apply_torque": lambda w: w.apply_torque((1, 2, 3), frame="body"),
    "apply_impulse": lambda w: w.apply_impulse((1, 2, 3), offsets=(0, 0, 1)),
    "apply_torque_impulse": lambda w: w.apply_torque_impulse((1, 2, 3), 2),
    "move_kinematic": lambda w: w.move_kinematic((1, 2, 3), (1, 0, 0, 0), 4),
    "add_plane": lambda w: w.add_plane(point=(0, 0, -9)),
    "add_terrain": lambda w: w.add_terrain(np.zeros((2, 2)), 1, origin=(0, 0, -9)),
    "add_obstacle": lambda w: w.add_obstacle(bp.Box(1), position=(0, 0, -9)),
    "add_state": lambda w: w.add_state("heat", 1.0, bp.jit(lambda state: -state.heat)),
    "add_force_model": lambda w: w.add_force_model(bp.Drag(1, wind=(1, 0, 0))),
    "remove_force_model": lambda w: w.remove_force_model("drag"),
    "add_controller": lambda w: w.add_controller(burn, every=2),
    "remove_controller": lambda w: w.remove_controller("burn"),
    "add_event": lambda w: w.add_event(low, name="again"),
    "add_event that acts": lambda w: w.add_event(low, name="again", action=burn, delay=0.1, repeat=True),
    "add_mass_model": lambda w: w.add_mass_model(lambda state: {"masses": state.fuel + 9}),
    "remove_event": lambda w: w.remove_event("low"),
    "gravity": lambda w: setattr(w, "gravity", (1, 0, 0)),
    "sleeping": lambda w: setattr(w, "sleeping", False),
    "threads": lambda w: setattr(w, "threads", 1),
    "fixed_dt": lambda w: setattr(w, "fixed_dt", 0.3),
}
# These take long to compile.
NEW_KERNELS = ("add_plane", "add_terrain", "add_obstacle", "add_event that acts", "add_mass_model")


def build_jointed(make_world):
    """Rows 0 to 2 are a chain that sleeps on a plane. Row 3 hangs from the world, and its rod has broken."""
    world = make_world(fixed_dt=0.1, sleeping=bp.Sleep(0.1, 0.1, 0.05))
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=[(0, 0, 0.5), (2, 0, 0.5), (4, 0, 0.5), (6, 0, 9), (8, 0, 0.5)])
    world.add_joint(bp.Rod([0, 1], [1, 2]), name="chain")
    world.add_joint(bp.Rod(3, None, second_offsets=(6, 0, 10), break_force=1), name="hanger")
    world.step(3)
    return world


JOINT_EDITS = {
    "add_joint": lambda w: w.add_joint(bp.Rod([2, 3], 4)),
    "remove_joint in part": lambda w: w.remove_joint("chain", [0]),
    "remove_joint": lambda w: w.remove_joint("chain"),
    "Joints.set": lambda w: w.joints["chain"].set([1], length=2.5, break_force=90),
    "set jointed bodies": lambda w: w.set([0, 3], positions=[(0, 0, 0.6), (6, 0, 9)]),
    "remove jointed bodies": lambda w: w.remove([0, 3]),
    "remove every jointed body": lambda w: w.remove([1, 3]),
}


def interrupted(edit, world, tried):
    """Raise Ctrl-C at the first point of the edit that is not in `tried`, and return it, if there is one."""
    visits = collections.Counter()

    def trace(frame, event, argument):
        name = frame.f_code.co_filename
        if not name.startswith(WRITERS) or name.endswith(CHECKERS):
            return None
        line = name, frame.f_lineno
        visits[line] += 1
        point = *line, min(visits[line], MOST_VISITS)
        # What is raised while a generator is being closed is only printed.
        if frame.f_code.co_name != "<genexpr>" and point not in tried:
            tried.add(point)
            raise KeyboardInterrupt(point)
        return trace

    previous = sys.gettrace()
    try:
        sys.settrace(trace)
        contextvars.copy_context().run(edit, world)  # the line that ends an `errstate` is among the points
    except KeyboardInterrupt as interrupt:
        return interrupt.args
    finally:
        sys.settrace(previous)
    return None


def everything(world):
    """What a file would hold, what is worked out from that, and what the live arrays show."""
    saved, bodies = world.__getstate__(), world._simulation.bodies
    arrays = {**saved["arrays"], "live": state_of(world), "ids": bodies.ids}
    arrays |= {name: bodies.read(name) for name, field in FIELDS.items() if not field.saved}
    names = [*bodies.fields, *map(repr, (*world.terrains, *world.obstacles))]
    return saved["header"], names, {key: array.tobytes() for key, array in arrays.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_all_or_nothing(make_world, name):
    copy_from_another.source = make_world()
    copy_from_another.source.add(shape=MESHES[2], positions=(1, 2, 3), friction=0.3)
    assert_all_or_nothing(EDITS[name], lambda: build(make_world), 0 if name in NEW_KERNELS else 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", JOINT_EDITS)
def test_an_edit_of_joints_is_all_or_nothing(make_world, name):
    world = build_jointed(make_world)
    assert world.asleep[:3].all() and world.joints["hanger"].broken.all()
    assert_all_or_nothing(JOINT_EDITS[name], world.copy, 0)


def assert_all_or_nothing(edit, build, steps):
    whole = build()
    before = everything(whole)
    edit(whole)
    after = everything(whole)
    assert after != before
    whole.step(steps)
    later = everything(whole)

    world, tried, outcomes = build(), set(), set()
    while point := interrupted(edit, world, tried):
        found = everything(world)
        outcomes.add(found == after)
        if found != before:
            assert found == after, point
            world.step(steps)
            assert everything(world) == later, point
            world = build()
    world.step(steps)
    assert everything(world) == later
    assert outcomes == {False, True}


def test_ctrl_c_again_does_not_stop_the_writes_from_being_finished():
    written = set()

    def write():
        for part in range(3):
            written.add(part)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        in_full(write)
    assert written == {0, 1, 2}


def test_running_out_of_memory_adds_no_body(make_world, monkeypatch):
    world = make_world()
    world.add(count=4)
    world.add()

    def refuse(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr("batchphys._storage.bodies.allocate_rows", refuse)
        for edit in (world.add, world.set):
            with pytest.raises(MemoryError):
                edit(masses=2, friction=0.5)
    assert world.masses.tolist() == [1] * 5


@pytest.mark.skipif(sys.platform == "win32", reason="faulthandler cannot register signals there")
def test_a_handler_that_was_set_from_c_is_kept(backend, tmp_path):
    printed = run_python(f"""
        import faulthandler, signal
        import batchphys as bp
        log = open({str(tmp_path / "log")!r}, "w")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: print("handled"))
            faulthandler.register(number, log, all_threads=False, chain=True)
        world = bp.World(backend={backend!r})
        world.add(count=3, kinematic=[True, False, False])
        world.add_event(lambda state: state.positions[:, 2] + 1)
        world.remove(2)
        world.record(2)
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
    """)
    assert printed.split() == ["handled"] * 2
    assert (tmp_path / "log").read_text().count("most recent call first") == 2
