"""A 27 g quadrotor with four lagging rotors, and the work that people do with it."""

import numpy as np

import batchphys as bp

STEP, SUBSTEPS, G = 1 / 500, 10, 9.81
MASS, MOMENTS = 0.027, np.array([1.4e-5, 1.4e-5, 2.17e-5])
ARM, TWIST, LAG = 0.0397 / 2**0.5, 7.94e-12 / 3.16e-10, 0.05
ROTOR_DRAG = np.array([9.18e-7, 9.18e-7, 10.31e-7]) * 1515  # N per m/s, of one rotor at the speed of hover
DRAG_AREA, DENSITY = 2e-3, 1.225
SIGNS = np.array([[1, 1, 1, 1], [-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]])
MIXER = SIGNS * np.array([[1], [ARM], [ARM], [TWIST]]) * MASS * G / 4
GOAL, EPISODE = (0.0, 0.0, 1.0), 250
RADIUS, HEIGHT, FRICTION = 0.06, 0.025, 0.8  # for meeting the ground
HORIZON, TEMPERATURE = 50, 0.01


@bp.jit
def spool(state):
    return (state.commands - state.rotors) / LAG


@bp.jit
def thrust(state, loads):
    wrench = state.rotors**2 @ MIXER.T
    loads.body_forces[:, 2] += wrench[:, 0]
    loads.body_torques += wrench[:, 1:]


@bp.jit
def rotor_drag(state, loads):
    loads.body_forces -= ROTOR_DRAG * state.rotors.sum(1)[:, None] * state.body_velocities


@bp.jit
def running_cost(state):
    return ((state.positions - GOAL) ** 2).sum(1) + 0.1 * (state.linear_velocities**2).sum(1)


def drones(count, drag=None, backend="numba", mark=bp.jit, ground=False, **options):
    """They hover at the origin. By default the drag is quadratic."""
    world = bp.World(fixed_dt=STEP, backend=backend, **{"threads": 1} | options)
    world.add_state("commands", np.ones(4))
    world.add_state("rotors", np.ones(4), mark(spool.__wrapped__))
    if ground:
        world.add_plane(friction=FRICTION)
    shape = {"shape": bp.Cylinder(RADIUS, HEIGHT)} if ground else {}
    world.add(count=count, masses=MASS, inertias=MOMENTS, **shape)
    world.add_force_model(mark(thrust.__wrapped__))
    world.add_force_model(mark(drag.__wrapped__) if drag else bp.Drag(DRAG_AREA, density=DENSITY))
    return world


def commands(*shape):
    return np.random.default_rng(0).normal(1, 0.02, (*shape, 4))


def gradient(world, commands):
    """That of the squared miss at the end, for the commands of every step."""
    steps = len(commands)
    path, pull = world.vjp(steps, steps, {"commands": commands}, of="positions", wrt="commands")
    weights = np.zeros_like(path.positions)
    weights[-1] = 2 * (path.positions[-1] - GOAL)
    return pull(positions=weights)["commands"]


def observe(state):
    goal = np.einsum("nji,nj->ni", state.matrices, GOAL - state.positions)
    return np.hstack([goal, state.body_velocities, state.matrices[:, 2], state.body_rates, state.rotors])


def judge(state):
    distance = np.linalg.norm(state.positions - GOAL, axis=1)
    return -distance, (distance > 3) | ((state.quaternions[:, :2] ** 2).sum(1) > 0.5)


class Environment:
    """A step of learning: act, ten steps of physics, reward, reset with a new mass, and observe."""

    def __init__(self, count, ground=False):
        self.world = drones(count, rotor_drag, ground=ground, dtype="float32")
        self.random = np.random.default_rng(0)
        self.ages, self.starts, self.used = np.zeros(count, int), {}, count
        self.reset(np.arange(count))

    def draw(self, count):
        """Starts are drawn in bulk, which costs NumPy a few calls in place of a few for every step."""
        random = self.random
        return {
            "positions": random.uniform((-1, -1, 0.05), (1, 1, 1.5), (count, 3)),
            "quaternions": bp.quaternion.exp(random.normal(0, 0.1, (count, 3))),
            "masses": MASS * random.uniform(0.8, 1.2, count),
            "inertias": MOMENTS * random.uniform(0.8, 1.2, (count, 3)),
        }

    def reset(self, rows):
        if self.used + len(rows) > len(self.ages):
            self.starts, self.used = self.draw(len(self.ages)), 0
        fresh = {name: values[self.used : self.used + len(rows)] for name, values in self.starts.items()}
        self.world.set(rows, **fresh, linear_velocities=0, angular_velocities=0, rotors=1, commands=1)
        self.ages[rows] = 0
        self.used += len(rows)

    def step(self, actions):
        world = self.world
        world.step(SUBSTEPS, inputs={"commands": (1 + 0.4 * actions)[None]})
        self.ages += 1
        rewards, ended = world.evaluate(judge)
        cut = self.ages >= EPISODE
        self.reset(np.flatnonzero(ended | cut))
        return world.evaluate(observe), rewards, ended, cut


class Planner:
    """One tick of MPPI: roll plans out from the real drone's state, and weigh them by their cost."""

    def __init__(self, count):
        self.real, self.rollouts = (drones(n, rotor_drag, dtype="float32") for n in (1, count))
        self.rollouts.add_state("cost", derivative=running_cost)

    def tick(self, plans):
        self.rollouts.set(like=(self.real, 0))
        self.rollouts.step(HORIZON, inputs={"commands": plans})
        costs = self.rollouts.state["cost"]
        weights = np.exp((costs.min() - costs) / TEMPERATURE)
        return weights / weights.sum() @ plans
