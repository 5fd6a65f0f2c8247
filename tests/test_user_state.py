"""Per-body state of the user's own."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, ORDERS, assert_close, refused
from numpy.testing import assert_array_equal

import batchphys as bp


def test_it_is_integrated_with_the_body_at_the_methods_order(make_world, method):
    """A rotor lags behind a ramp, r' = t - r, and pushes the body. The odometer integrates its speed."""

    def thrust(state, loads):
        loads.forces[:, :2] += state.rotors

    def errors_at(rate):
        world = make_world(fixed_dt=1 / rate, gravity=NO_GRAVITY, method=method)
        world.add_state("rotors", (0, 0), lambda state: state.time - state.rotors)
        world.add_state("odometer", 0, lambda state: state.linear_velocities[:, 0])
        world.add(rotors=(2, 2))
        world.add_force_model(thrust)
        world.step(rate)
        found = [world.state["rotors"][0, 1], world.linear_velocities[0, 1], world.state["odometer"][0]]
        return abs(found - np.array([3 / np.e, 2.5 - 3 / np.e, 3 / np.e - 1 / 3]))

    assert_close(np.log2(errors_at(60) / errors_at(120)), ORDERS[method], 0.15)


def test_it_follows_add_set_and_remove(make_world, dtype):
    world = make_world(fixed_dt=1, dtype=dtype)
    world.add()
    world.add_state("fuel", 10, lambda state: -state.burn[:, 0, 1])
    world.add_state("burn", [(0, 1), (0, 0)])
    tanks = world.add(fuel=(20, 30, 40), burn=2)
    world.step()
    world.remove(1)
    world.set(tanks, burn=[[(0, 3), (0, 0)], [(0, 4), (0, 0)]])
    world.add()
    world.state["fuel"][0] = 100
    world.state["fuel"] += 1
    world.step()
    assert_array_equal(world.state["fuel"], (100, 26, 35, 10))
    assert (world.state["burn"].shape, world.state["burn"].dtype) == ((4, 2, 2), dtype)


@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_it_runs_on_for_resting_bodies_but_not_for_stopped_ones(make_world, method):
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, method=method, sleeping=bp.Sleep(time=0))
    world.add_state("age", 0, lambda state: 1)
    world.add(masses=(0, 1, 1), linear_velocities=[(0, 0, 0), (0, 0, 0), (2, 0, 0)])
    gate = world.add_event(lambda state: state.positions[:, 0] - 1.2, terminal=True)
    world.step(8)
    assert world.asleep.tolist() == [False, True, False]
    assert_close(world.state["age"], (2, 2, 0.6))
    assert_close(gate.age[2], 0.6)


@pytest.mark.parametrize("derivative", [lambda state: np.ones(5), lambda state: None, lambda state: 1 / 0])
def test_a_wrong_derivative_is_named(make_world, derivative):
    world = make_world()
    world.add(count=2)
    world.add_state("fuel", 1, derivative)
    with refused(world, (ValueError, TypeError, ZeroDivisionError), "the derivative of 'fuel'"):
        world.step()


@pytest.mark.parametrize("name", ["fuel", "masses", "time", "where", "count", "name", "two words", "_x", ""])
def test_names_that_would_clash_are_refused(name):
    world = bp.World()
    world.add_state("fuel")
    with refused(world, ValueError, "name must be"):
        world.add_state(name)


def test_bad_values_are_refused():
    world = bp.World()
    world.add_state("rotors", np.zeros(4))
    with refused(world, ValueError, r"rotors must have shape \(4,\)"):
        world.add(rotors=(1, 2, 3))
    with refused(world, ValueError, "default must be finite"):
        world.add_state("fuel", np.nan)
    with refused(world, TypeError, "derivative must be a function"):
        world.add_state("fuel", 1, -0.1)
    with refused(world, TypeError, "world.set"):
        world.state["rotors"] = 1
