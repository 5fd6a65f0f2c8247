"""The default batchphys step written in JAX, as a peer.

It has the advantages that batchphys gives itself: one array per component, a series in place of
trigonometry, and updates in place. Stacked arrays and `jnp.sinc` were both slower.
"""

import functools
import math

import numpy as np
import pytest

from .peer import Peer
from .scenes import DT, GRAVITY, STATE_FIELDS


def _dot(a, b):
    return sum(i * j for i, j in zip(a, b, strict=True))


def _cross(a, b):
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _plus(a, scale, b):
    return [i + scale * j for i, j in zip(a, b, strict=True)]


def _rotate(axis, scalar, vector):
    across = _cross(axis, vector)
    return _plus(vector, 2, _plus(_cross(axis, across), scalar, across))


def _gyroscopic_change(b, inertia, h):
    """One Newton step in body axes, solved by Cramer's rule."""
    momentum = [i * j for i, j in zip(inertia, b, strict=True)]
    x = [inertia[0], h * (b[2] * inertia[0] - momentum[2]), h * (momentum[1] - b[1] * inertia[0])]
    y = [h * (momentum[2] - b[2] * inertia[1]), inertia[1], h * (b[0] * inertia[1] - momentum[0])]
    z = [h * (b[1] * inertia[2] - momentum[1]), h * (momentum[0] - b[0] * inertia[2]), inertia[2]]
    cofactors = [_cross(y, z), _cross(z, x), _cross(x, y)]
    scale, torque = -h / _dot(x, cofactors[0]), _cross(b, momentum)
    return [scale * _dot(torque, row) for row in cofactors]


def _step(lax, h, state, inertia):
    position, (*axis, scalar), velocity, spin = state
    velocity = _plus(velocity, h, GRAVITY)
    change = _gyroscopic_change(_rotate(axis, -scalar, spin), inertia, h)
    spin = _plus(spin, 1, _rotate(axis, scalar, change))

    half_angle_squared = (_dot(spin, spin) * (h * h / 4)).clip(max=(math.pi / 8) ** 2)
    sine = cosine = 0
    for term in reversed(range(7)):
        sine = h / 2 / math.factorial(2 * term + 1) - half_angle_squared * sine
        cosine = 1 / math.factorial(2 * term) - half_angle_squared * cosine
    turn = [sine * component for component in spin]
    quaternion = _plus(_plus(_cross(turn, axis), cosine, axis), scalar, turn)
    quaternion.append(cosine * scalar - _dot(turn, axis))
    scale = lax.rsqrt(_dot(quaternion, quaternion))
    return [_plus(position, h, velocity), [scale * component for component in quaternion], velocity, spin]


class Jax64(Peer):
    name = "JAX, float64"
    largest = 1_000_000

    def __init__(self, bodies, dt=DT, steps=1):
        self._jax = jax = pytest.importorskip("jax")
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        *self._state, self._inertia = (
            [jax.numpy.array(component, self.dtype) for component in bodies[field].T]
            for field in (*STATE_FIELDS, "inertias")
        )
        one = functools.partial(_step, jax.lax, dt)

        def many(state, inertia):
            return jax.lax.fori_loop(0, steps, lambda _, state: one(state, inertia), state)

        self._step = jax.jit(
            one if steps == 1 else many,
            donate_argnums=0,
            compiler_options={"xla_cpu_prefer_vector_width": 512},
        )

    def step(self):
        self._state = self._step(self._state, self._inertia)
        self._state[0][0].block_until_ready()  # all outputs of one call finish together

    def poses(self):
        return [np.column_stack(components) for components in self._state[:2]]


class Jax32(Jax64):
    name = "JAX, float32"
    dtype = "float32"
