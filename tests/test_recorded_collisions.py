"""Recording, plotting and drawing a world with collisions."""

import pytest
from helpers import NO_GRAVITY, assert_close, state_of
from numpy.testing import assert_array_equal

import batchphys as bp

G = 9.81


def test_a_stack_is_recorded_as_the_world_reads_it():
    world = bp.World(collisions=True, backend="numpy")
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=[(0, 0, 0.5), (0, 0, 1.5), (0, 0, 2.5)], masses=[3, 2, 1])
    read = ["touching", "contact_forces", "contact_torques", "specific_forces"]
    path = world.record(60, every=60, fields=["contacts", *read], where=[1, 2])
    for name in read:
        assert_array_equal(path[name][-1], getattr(world, name)[1:])
    found = path.contacts(-1)
    assert found.first.tolist() == [0, 0] and found.second.tolist() == [-2, 1]
    assert_close(found.forces, [(0, 0, 3 * G), (0, 0, -G)], 0.01)


def head_on():
    """They meet at 3 m/s after 0.25 s."""
    world = bp.World(collisions=True, backend="numpy", gravity=NO_GRAVITY)
    positions, velocities = [(0, 0, 0), (1.75, 0, 0)], [(2, 0, 0), (-1, 0, 0)]
    world.add(shape=bp.Sphere(0.5), positions=positions, linear_velocities=velocities)
    return world


def test_a_hit_between_frames_shows_in_the_next():
    world, twin = head_on(), head_on()
    path = world.record(30, every=10, fields="impact_speeds")
    assert_close(path.impact_speeds, [[0], [0], [3], [0]], 1e-6)
    twin.step(30)
    assert_array_equal(world.impact_speeds, twin.impact_speeds)
    assert_array_equal(state_of(world), state_of(twin))


def test_drift_says_that_bodies_trade_momentum():
    figures = pytest.importorskip("matplotlib.figure")
    path = head_on().record(30, every=10)
    each, total = (
        bp.plot.drift(path, "linear_momentum", total=total, ax=figures.Figure().add_subplot())
        for total in (False, True)
    )
    assert_close(each.lines[0].get_ydata()[-1], 1.5, 1e-3)
    assert "total=True" in each.texts[0].get_text()
    assert_close(total.lines[0].get_ydata(), 0)


def test_bodies_are_see_through_while_contacts_are_drawn():
    pytest.importorskip("viser")
    world = head_on()
    world.step(16)
    assert "contacts were not recorded" in bp.show(world.record(0), debug=True).html
    with bp.LiveView(world, debug="contacts", port=0) as view:
        nodes = view._stage._nodes
        assert nodes["/bodies/spheres"].opacity < 1 and nodes["/debug/forces"].points.shape == (1, 2, 3)
        view._controls._boxes["contacts"].value = False
        view.update()
        assert nodes["/bodies/spheres"].opacity is None and not nodes["/debug/forces"].visible
