"""The work of `drone.py` in tuned JAX: one array per component, constants folded in, and `lax.scan`.

Its Euler step is cheaper than ours, with an explicit gyroscopic term and no exponential map.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from . import drone
from .drone import LAG, STEP, G
from .jax_step import _cross, _dot, _plus, _rotate

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
jit = functools.partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


def _accelerations(state, commands, mass, moments, rotor_drag):
    """Return the changes of the velocity, of the spin in body axes, and of the rotors."""
    axis, scalar, velocity, spin, rotors = state[3:6], state[6], state[7:10], state[10:13], state[13:17]
    lift, *torque = (_dot(row, [rotor * rotor for rotor in rotors]) for row in drone.MIXER.tolist())
    if rotor_drag:
        pairs = zip(drone.ROTOR_DRAG.tolist(), _rotate(axis, -scalar, velocity), strict=True)
        x, y, z = (-drag * sum(rotors) * speed for drag, speed in pairs)
        force = _rotate(axis, scalar, [x, y, z + lift])
    else:
        x, y, z = axis
        up = [2 * (x * z + scalar * y), 2 * (y * z - scalar * x), 1 - 2 * (x * x + y * y)]
        drag = -0.5 * drone.DENSITY * drone.DRAG_AREA * jnp.sqrt(_dot(velocity, velocity))
        force = _plus([lift * part for part in up], drag, velocity)
    gyroscopic = _cross(spin, [moment * rate for moment, rate in zip(moments, spin, strict=True)])
    return [
        *_plus([0, 0, -G], 1 / mass, force),
        *((a - b) / moment for a, b, moment in zip(torque, gyroscopic, moments, strict=True)),
        *((command - rotor) * (1 / LAG) for command, rotor in zip(commands, rotors, strict=True)),
    ]


def _pose_rates(pose, rest):
    axis, scalar, half = pose[3:6], pose[6], [0.5 * rate for rate in rest[3:6]]
    return [*rest[:3], *_plus(_cross(axis, half), scalar, half), -_dot(axis, half)]


def _normalised(state):
    scale = jax.lax.rsqrt(_dot(state[3:7], state[3:7]))
    return [*state[:3], *(part * scale for part in state[3:7]), *state[7:]]


def euler(state, *parameters):
    rest = _plus(state[7:], STEP, _accelerations(state, *parameters))
    return _normalised(_plus(state[:7], STEP, _pose_rates(state, rest)) + rest)


def euler_above_ground(state, *parameters):
    """It has no contact. A drone that sinks below its half height is put back, and stopped."""
    state = euler(state, *parameters)
    low = state[2] < drone.HEIGHT / 2
    velocity = [jnp.where(low, 0, speed) for speed in state[7:10]]
    return [*state[:2], jnp.maximum(state[2], drone.HEIGHT / 2), *state[3:7], *velocity, *state[10:]]


def rk4(state, *parameters):
    def slope(point):
        return _pose_rates(point, point[7:]) + _accelerations(point, *parameters)

    last = total = slope(state)
    for fraction, weight in ((0.5, 2), (0.5, 2), (1, 1)):
        last = slope(_plus(state, fraction * STEP, last))
        total = _plus(total, weight, last)
    return _normalised(_plus(state, STEP / 6, total))


def components(array):
    return [jnp.array(column) for column in np.array(array).T]


def state_of(world):
    names = (world.positions, world.quaternions, world.linear_velocities, world.body_rates)
    return components(np.hstack([*names, world.state["rotors"]]))


def run(method, steps, rotor_drag, state, *parameters):
    return jax.lax.scan(lambda state, _: (method(state, *parameters, rotor_drag), None), state, length=steps)[
        0
    ]


class Flight:
    """The drones of a world, for `steps` steps at a time."""

    def __init__(self, world, method, steps):
        self.start = state_of(world)
        self._parameters = (
            components(world.state["commands"]),
            jnp.array(world.masses),
            components(world.inertias),
        )
        self._run = jit(functools.partial(run, {"euler": euler, "rk4": rk4}[method], steps, False))

    def fly(self):
        return jax.block_until_ready(self._run(self.start, *self._parameters))


class Gradient:
    """That of the squared miss at the end, for the commands of every step, which are (steps, N, 4)."""

    def __init__(self, world, method, commands):
        start, mass, moments = state_of(world), jnp.array(world.masses), components(world.inertias)

        @jax.checkpoint
        def advance(state, commands):
            return {"euler": euler, "rk4": rk4}[method](state, commands, mass, moments, False), None

        def loss(commands, start):
            away = _plus(jax.lax.scan(advance, start, commands)[0][:3], -1, drone.GOAL)
            return _dot(away, away).sum()

        self.run = functools.partial(
            jit(jax.grad(loss)), [jnp.array(commands[..., rotor]) for rotor in range(4)], start
        )


class Environment:
    def __init__(self, count, ground=False):
        method = euler_above_ground if ground else euler

        def fresh(key):
            u, one = jax.random.uniform(key, (10, count), "float32", minval=-1.0), jnp.ones(count, "float32")
            pose = [u[0], u[1], 0.775 + 0.725 * u[2], *(0.087 * u[3:6]), one]
            moments = [
                moment * (1 + 0.2 * part) for moment, part in zip(drone.MOMENTS.tolist(), u[7:], strict=True)
            ]
            state = _normalised(pose + [0 * one] * 6 + [one] * 4)
            return state, drone.MASS * (1 + 0.2 * u[6]), moments, jnp.zeros(count, "int32")

        def step(drones, key, actions):
            state, mass, moments, ages = drones
            state = run(method, drone.SUBSTEPS, True, state, list((1 + 0.4 * actions).T), mass, moments)
            away = _plus(state[:3], -1, drone.GOAL)
            distance = jnp.sqrt(_dot(away, away))
            ended, cut = (distance > 3) | (_dot(state[3:5], state[3:5]) > 0.5), ages + 1 >= drone.EPISODE
            key, spent = jax.random.split(key)
            choose = functools.partial(jnp.where, ended | cut)
            drones = state, *_ = jax.tree.map(choose, fresh(spent), (state, mass, moments, ages + 1))
            vectors = (_plus(drone.GOAL, -1, state[:3]), state[7:10], (0, 0, 1))
            seen = [part for vector in vectors for part in _rotate(state[3:6], -state[6], vector)]
            return drones, key, (jnp.stack(seen + state[10:], 1), -distance, ended, cut)

        self._step, self._key = jit(step), jax.random.key(0)
        self._drones = fresh(self._key)

    def step(self, actions):
        self._drones, self._key, results = self._step(self._drones, self._key, actions)
        return tuple(map(np.asarray, results))


class Planner:
    def __init__(self, real):
        def advance(carried, commands):
            state, cost = carried
            away = _plus(state[:3], -1, drone.GOAL)
            cost += STEP * (_dot(away, away) + 0.1 * _dot(state[7:10], state[7:10]))
            return (euler(state, list(commands), drone.MASS, drone.MOMENTS.tolist(), True), cost), None

        def tick(start, plans):
            state = [jnp.broadcast_to(part, plans.shape[1]) for part in start]
            (_, costs), _ = jax.lax.scan(advance, (state, 0 * state[0]), plans.transpose(0, 2, 1))
            return jax.nn.softmax(-costs / drone.TEMPERATURE) @ plans

        self._tick, self._start = jit(tick), jnp.concatenate(state_of(real))

    def tick(self, plans):
        return np.asarray(self._tick(self._start, plans))
