"""One step against other engines at the same precision, per body."""

import pytest

from .engines import MujocoEuler, MujocoRk4, Newton, PyBullet
from .jax_step import Jax32, Jax64
from .peer import CHECKED_STEPS, STEPS_PER_RESET, check_motion
from .scenes import describe, make_world, tumbling_boxes


# The engines step on one thread, so we do too. JAX may use every core, so there we may too.
@pytest.mark.parametrize(
    ("engine", "threads", "target"),
    [
        (MujocoEuler, 1, 3),
        (MujocoRk4, 1, 3),
        (PyBullet, 1, 3),
        (Newton, 1, 3),
        (Jax64, None, 1),
        (Jax32, None, 1),
    ],
)
def test_step_against_peer(race, report, sized, engine, threads, target):
    count = sized(10_000)
    bodies = tumbling_boxes(count)
    peer = engine(bodies)
    agreement = check_motion(peer, bodies)
    world = make_world(bodies, threads=threads, dtype=peer.dtype, method=peer.method)
    ours, theirs = race.medians(world.step, peer.step, reset=peer.reset, most_calls=STEPS_PER_RESET)
    case = f"{describe(count, threads=threads, dtype=peer.dtype)}, {peer.method}"
    report.speed(case, ours / count, peer.name, theirs / count, target)
    twin = ", ".join([peer.method, *(f"{name}={value}" for name, value in peer.euler_options.items())])
    report.note(f"{peer.name} {agreement} after {CHECKED_STEPS} steps with {twin}")
