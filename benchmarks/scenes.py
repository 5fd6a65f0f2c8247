"""The seeded bodies that every contestant gets, as keyword arguments of `World.add`."""

import numpy as np
import pytest

import batchphys as bp

DT = 1 / 60
GRAVITY = (0.0, 0.0, -9.81)
BOX_SIZE = (0.5, 0.4, 0.3)
STATE_FIELDS = ("positions", "quaternions", "linear_velocities", "angular_velocities")
BACKEND_NAMES = {"numpy": "NumPy", "numba": "Numba"}


def box_inertias(masses, sizes):
    squares = np.square(sizes)
    return masses[:, None] / 12 * (squares.sum(axis=-1, keepdims=True) - squares)


def tumbling_boxes(count):
    """Boxes of many sizes and masses, 1 to 3 m up, far enough apart to keep a broadphase idle."""
    random = np.random.default_rng(0)
    masses = random.uniform(1, 5, count)
    quaternions = random.normal(size=(count, 4))
    grid = np.divmod(np.arange(count), int(count**0.5))
    return {
        "positions": np.column_stack([5.0 * grid[0], 5.0 * grid[1], random.uniform(1, 3, count)]),
        "quaternions": quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True),
        "linear_velocities": random.uniform(-1, 1, (count, 3)),
        "angular_velocities": random.uniform(-3, 3, (count, 3)),
        "masses": masses,
        "inertias": box_inertias(masses, random.uniform(0.5, 1.5, (count, 3))),
    }


def many_tumbling_boxes(count):
    """The same 10,000 boxes over and over, made quickly and with no large temporaries."""
    boxes = tumbling_boxes(10_000)
    return {field: np.resize(values, (count, *values.shape[1:])) for field, values in boxes.items()}


def make_world(bodies, backend="numba", dt=DT, **options):
    pytest.importorskip(backend)
    world = bp.World(fixed_dt=dt, gravity=GRAVITY, backend=backend, **options)
    world.add(**bodies)
    return world


def describe(count, backend="numba", threads=None, dtype="float64"):
    """A world's label in the table."""
    threading = {None: "default threads", 1: "1 thread"}.get(threads, f"{threads} threads")
    words = [f"{count:,}", BACKEND_NAMES[backend]]
    if backend == "numba":
        words.append(threading)
    return ", ".join(words if dtype == "float64" else [*words, dtype])
