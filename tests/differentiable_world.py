"""Worlds with all that a derivative reaches, and central differences of their runs."""

import copy

import numpy as np
from helpers import NO_GRAVITY, tumbling

import batchphys as bp

STEPS, EVERY, TURNS = 6, 3, 2


def lag(state):
    return (state.throttle[:, None] * state.commands - state.thrust) * 8


def engine(state, loads):
    loads.body_forces[:, 2] += state.thrust.sum(axis=1)
    loads.body_torques += np.cross(state.body_velocities, (0, 0, 0.3)) - 0.1 * state.body_rates
    loads.torques[:, :2] += state.thrust * state.gain[:, None]


def busy_world(make_world, method, at_rest=False, **options):
    """At rest, every field has its default, the speeds are zero, and the springs have no length."""
    rng = np.random.default_rng(3)
    world = make_world(method=method, fixed_dt=0.05, gravity=NO_GRAVITY if at_rest else (0, 1, -9), **options)
    for name, default in {"wind": np.zeros(3), "area": 0.4, "gain": 0.5, "throttle": 0.0}.items():
        world.add_state(name, default)
    world.add_state("commands", np.zeros(2))
    world.add_state("thrust", np.zeros(2), bp.jit(lag))
    if at_rest:
        world.add(count=2)
        world.set(inertias=(1, 1.5, 2))  # or Verlet would change the order of its axes
    else:
        more = {
            name: rng.uniform(0.1, 0.5, 2) for name in ("linear_damping", "angular_damping", "gravity_scale")
        }
        world.add(**tumbling(rng, 2), **more, wind=rng.normal(size=(2, 3)))
        world.set(1, shape=bp.Box((1, 2, 3)))
    world.add_force_model(bp.jit(engine))
    world.add_force_model(bp.Drag("area", wind="wind"))
    offsets = 0 if at_rest else (0.1, 0.2, 0)
    world.add_force_model(bp.AnchorSpring((0, 0, 0), stiffness="gain", offsets=offsets, where=[0, 1, 1]))
    world.add_controller(lambda state: {"throttle": 1 - state.gain * state.positions[:, 2]}, every=2)
    world.add_mass_model(lambda state: {"masses": state.masses * (1 - 0.3 * state.time)})
    return world, {"commands": rng.normal(size=(TURNS, 2, 2)) * (not at_rest)}


def value_of(world, name):
    return np.array(world.state[name] if name in world.state else getattr(world, name))


def changed(world, name, change):
    """A copy in which one thing is changed as a user would, and all else is as it was."""
    world = copy.deepcopy(world)
    if name == "attitudes":
        world.set(quaternions=bp.quaternion.multiply(world.quaternions, bp.quaternion.exp(change)))
    elif name == "body_rates":
        world.set(angular_velocities=bp.quaternion.rotate(world.quaternions, world.body_rates + change))
    else:
        world.set(**{name: value_of(world, name) + change})
    return world


def slope(function, shape, one_sided=False, step=1e-6):
    """Differences of `function(change)`, with the change's axes last."""
    units = np.eye(np.prod(shape, dtype=int)).reshape(-1, *shape) * step
    if one_sided:
        found = [(4 * function(x) - function(2 * x) - 3 * function(0 * x)) / (2 * step) for x in units]
    else:
        found = [(function(x) - function(-x)) / (2 * step) for x in units]
    return np.moveaxis(found, 0, -1).reshape(*found[0].shape, *shape)
