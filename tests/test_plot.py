"""The Matplotlib helpers."""

import sys

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, tilted_tensors, tumbling

import batchphys as bp

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def fan(make_world):
    """1,001 bodies whose speeds along X are evenly spread from 0 to 1 m/s."""
    world = make_world(gravity=NO_GRAVITY)
    world.add(linear_velocities=np.linspace(0, 1, 1001)[:, None] * (1, 0, 2))
    return world.record(60, every=10)


def test_few_paths_are_lines_with_units(fan, ax):
    assert bp.plot.paths(fan, "xz", where=[500, 1000], ax=ax) is ax
    assert (len(ax.lines), ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == (2, "x (m)", "z (m)", 1)
    assert_close(ax.lines[1].get_xydata(), fan.times[:, None] * (1, 2))


def test_many_paths_are_shading_and_a_few_lines(fan, ax):
    bp.plot.paths(fan, ax=ax)
    assert len(ax.lines) == 20
    assert np.expm1(ax.collections[0].get_array()).sum() == pytest.approx(7 * 1001)
    assert "20 of 1,001" in ax.texts[0].get_text()


def test_paths_in_3d_on_a_new_figure(fan):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    ax = bp.plot.paths(fan, "xyz")
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)
    assert_close(np.array(ax.lines[-1].get_data_3d())[:, -1], (1, 0, 2))


def test_many_bodies_give_a_median_in_bands(fan, ax):
    bp.plot.components(fan, "positions", "x", ax=ax)
    assert (len(ax.lines), ax.get_xlabel(), ax.get_ylabel()) == (1, "time (s)", "positions (m)")
    assert_close(ax.lines[0].get_ydata(), fan.times / 2)
    outlines = [band.get_paths()[0].vertices for band in ax.collections]
    ends = [np.unique(outline[outline[:, 0] == 1, 1]) for outline in outlines]
    assert_close(ends, [(0, 1), (0.05, 0.95), (0.25, 0.75)])


def test_few_bodies_give_a_line_each_and_one_legend_entry_a_component(fan, ax):
    bp.plot.components(fan, "linear_velocities", where=[0, 1000], ax=ax)
    assert_close([line.get_ydata()[0] for line in ax.lines], (0, 1, 0, 0, 0, 2))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["x", "y", "z"]


def test_a_mask_gives_the_share_of_bodies(make_world, ax):
    world = make_world(gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.1))
    world.add(linear_velocities=np.arange(4)[:, None] * (9, 0, 0))
    bp.plot.components(world.record(30, every=30), "asleep", ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [0, 25]


def test_euler_loses_energy_in_free_fall_at_the_known_rate(make_world, ax):
    world = make_world()
    world.add(masses=3, gravity_scale=0.5)
    path = world.record(60)
    bp.plot.drift(path, ax=ax)
    assert ax.get_ylabel() == "change of energy (J)"
    assert_close(ax.lines[0].get_ydata(), -3 * 4.905**2 * world.fixed_dt * path.times / 2)


@pytest.mark.parametrize("total", [False, True])
@pytest.mark.parametrize("quantity", ["energy", "linear_momentum", "angular_momentum"])
def test_free_bodies_do_not_drift(make_world, rng, ax, quantity, total):
    world = make_world(method="rk4", fixed_dt=1e-3)
    world.add(**tumbling(rng, 3) | {"inertias": None, "inertia_tensors": tilted_tensors(rng, 3)})
    world.add(masses=5, kinematic=True)
    bp.plot.drift(world.record(500, every=50), quantity, total=total, ax=ax)
    assert len(ax.lines) == (1 if total else 4)
    assert_close([line.get_ydata() for line in ax.lines], 0, 1e-8)


def test_damping_shows_as_relative_drift(make_world, ax):
    world = make_world(gravity=NO_GRAVITY)
    world.add(linear_velocities=(3, 4, 0), linear_damping=0.5, masses=2)
    path = world.record(60, every=20)
    bp.plot.drift(path, "linear_momentum", relative=True, ax=ax)
    assert_close(ax.lines[0].get_ydata(), 1 - 0.5**path.times)
    bp.plot.drift(path, potential=25 * (1 - 0.25 ** path.times[:, None]), ax=ax)
    assert_close(ax.lines[1].get_ydata(), 0)


def test_missing_bodies_leave_gaps(make_world, ax):
    world = make_world(gravity=NO_GRAVITY)
    recorder = bp.Recorder(world)
    for _ in range(3):
        recorder.capture()
        world.add(count=20, linear_velocities=(1, 0, 0))
        world.step()
    bp.plot.drift(recorder.recording(), ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), (np.nan, 0, 0))
    bp.plot.paths(recorder.recording(), ax=ax)
    assert len(ax.lines) == 21


@pytest.mark.parametrize(
    ("draw", "error", "match"),
    [
        (lambda path, ax: bp.plot.paths(path.positions, ax=ax), TypeError, "Recording"),
        (lambda path, ax: bp.plot.paths(path, "xx", ax=ax), ValueError, "plane"),
        (lambda path, ax: bp.plot.paths(path, "xyz", ax=ax), ValueError, "3d"),
        (lambda path, ax: bp.plot.paths(path, ax=[ax]), TypeError, "ax must"),
        (lambda path, ax: bp.plot.paths(path, where=[], ax=ax), ValueError, "nothing to plot"),
        (lambda path, ax: bp.plot.components(path, "masses", ax=ax), ValueError, "fields="),
        (lambda path, ax: bp.plot.components(path, axes="w", ax=ax), ValueError, "axes"),
        (lambda path, ax: bp.plot.drift(path, "momentum", ax=ax), ValueError, "linear_momentum"),
        (lambda path, ax: bp.plot.drift(path, potential=[1], ax=ax), ValueError, r"\(7, 1001\)"),
        (lambda path, ax: bp.plot.drift(path, where=0, relative=True, ax=ax), ValueError, "starts at zero"),
    ],
)
def test_bad_input_draws_nothing(fan, ax, draw, error, match):
    with pytest.raises(error, match=match):
        draw(fan, ax)
    assert not ax.has_data()


def test_a_missing_extra_is_named(fan, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"batchphys\[plot\]"):
        bp.plot.paths(fan)
