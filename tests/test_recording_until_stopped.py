"""Recording until all bodies have stopped."""

import os
import signal
import tracemalloc

import numpy as np
import pytest
from helpers import NO_GRAVITY, STATE, assert_close, refused, state_of

import batchphys as bp
from batchphys._recording import memory, tape

FOR_EVER = 10**15  # steps, whose frames would fit nowhere


@pytest.fixture
def sinkers(make_world):
    """Two bodies that sink at 1 m/s, and stop at z = 0 in the second and the fifth step."""
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY)
    world.add(positions=[(0, 0, 0.3), (0, 0, 1.1)], linear_velocities=(0, 0, -1))
    world.add_event(lambda state: state.positions[:, 2], terminal=True)
    return world


@pytest.fixture(params=["in memory", "in one batch", "frame by frame"])
def file(request, tmp_path, monkeypatch):
    if request.param == "in memory":
        return None
    pytest.importorskip("h5py")
    if request.param == "frame by frame":
        monkeypatch.setattr(tape, "_BATCH_BYTES", 1)
    return tmp_path / "run.h5"


@pytest.mark.parametrize(
    ("limit", "every", "steps", "all_stopped"),
    [
        (FOR_EVER, 1, [0, 1, 2, 3, 4, 5], True),
        (FOR_EVER, 3, [0, 3, 6], True),
        (5, 3, [0, 3, 5], True),
        (5, 5, [0, 5], True),
        (4, 2, [0, 2, 4], False),
        (4, 3, [0, 3, 4], False),
        (0, 1, [0], False),
    ],
)
def test_it_ends_at_the_first_frame_with_all_done_or_at_the_limit(
    sinkers, file, limit, every, steps, all_stopped
):
    path = sinkers.record(limit, every, until_stopped=True, file=file)
    times = 0.25 * np.array(steps)[:, None]
    assert path.all_stopped is all_stopped
    assert (path.fields, sinkers.steps) == ((*STATE, "stopped"), steps[-1])
    np.testing.assert_array_equal(path.times, times[:, 0])
    assert_close(path.positions[..., 2], np.maximum((0.3, 1.1) - times, 0))
    np.testing.assert_array_equal(path.stopped, times > (0.3, 1.1))


def test_a_world_that_is_done_gives_one_frame(sinkers, file):
    sinkers.run_until_stopped(10)
    path = sinkers.record(FOR_EVER, until_stopped=True, file=file)
    assert (path.times.tolist(), path.all_stopped, sinkers.steps) == ([1.25], True, 5)


def test_it_waits_for_bodies_that_are_not_recorded(sinkers):
    path = sinkers.record(FOR_EVER, until_stopped=True, where=[0], fields="positions")
    assert (path.fields, path.positions.shape) == (("positions",), (6, 1, 3))


def test_the_outcome_is_kept_by_parts_and_files(sinkers, tmp_path):
    assert sinkers.record(1).all_stopped is None
    for limit, outcome in ((1, False), (9, True)):
        sinkers.record(limit, until_stopped=True).select(frames=[0]).save(tmp_path / "run.npz")
        assert bp.Recording.load(tmp_path / "run.npz").all_stopped is outcome


def test_inputs_are_spread_over_the_limit(sinkers):
    sinkers.add_state("command")
    path = sinkers.record(20, until_stopped=True, inputs={"command": np.arange(1.0, 11)})
    assert path.command[:, 1].tolist() == [0, 1, 1, 2, 2, 3]


def test_the_last_frame_has_kinematic_bodies_where_the_call_leaves_them(sinkers):
    sinkers.move_kinematic((5, 0, 9), where=sinkers.add(kinematic=True, positions=(0, 0, 9)))
    path = sinkers.record(100, until_stopped=True)
    np.testing.assert_array_equal(np.hstack([path[name][-1] for name in STATE]), state_of(sinkers))


def test_sleepers_are_done_unless_a_model_wakes_them(make_world):
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.6))
    world.add()
    world.add_force_model(lambda state, loads: loads.add_force((float(state.time >= 1), 0, 0)))
    path = world.record(FOR_EVER, until_stopped=True)
    assert (path.asleep[:, 0].tolist(), path.all_stopped) == ([False] * 4 + [True], True)
    assert world.record(8, until_stopped=True).all_stopped is False
    assert_close(world.linear_velocities, (2, 0, 0))


def test_a_body_that_is_not_finite_counts_as_done(sinkers):
    sinkers.positions[1] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 2 .*world.nonfinite") as caught:
        path = sinkers.record(FOR_EVER, until_stopped=True)
    assert (len(path), path.all_stopped) == (3, True)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_limit_takes_no_room(sinkers, file):
    sinkers.record(1, until_stopped=True, file=file)
    tracemalloc.start()
    try:
        sinkers.record(10**6, until_stopped=True, file=file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(peak, os.path.getsize(file) if file else 0) < 2e6  # all its frames would take 220 MB


def test_a_run_that_never_ends_is_refused_before_memory_runs_out(make_world, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("30000000\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", (tmp_path / "limit",))
    world = make_world()
    world.add(count=10_000)
    with pytest.raises(MemoryError, match=r"30 MB of memory is available.*file="):
        world.record(100, until_stopped=True)
    assert 10 < world.steps < 15  # a frame has 1.06 MB, and is needed twice


def test_after_ctrl_c_the_file_has_the_frames_and_no_outcome(sinkers, tmp_path):
    pytest.importorskip("h5py")
    sinkers.add_force_model(
        lambda state, loads: (state.time > 0.6 and signal.raise_signal(signal.SIGINT)) or None
    )
    with pytest.raises(KeyboardInterrupt):
        sinkers.record(FOR_EVER, until_stopped=True, file=tmp_path / "run.h5")
    path = bp.Recording.load(tmp_path / "run.h5")
    assert (len(path), sinkers.steps, path.all_stopped) == (4, 3, None)


def test_it_must_be_true_or_false(sinkers):
    with refused(sinkers, TypeError, "until_stopped"):
        sinkers.record(5, until_stopped=60.0)
