"""Races against JAX. Each needs a process that has had one core from its start, or JAX's threads contend.

Each returns median seconds: ours, then JAX's.
"""

import functools
import itertools

import numpy as np

from . import drone
from .peer import CHECKED_STEPS, check_poses
from .scenes import make_world, tumbling_boxes
from .timing import interleaved_medians


def bare_step(count):
    from .jax_step import Jax64

    bodies = tumbling_boxes(count)
    world, peer = make_world(bodies, threads=1), Jax64(bodies, steps=CHECKED_STEPS)
    ours = functools.partial(world.step, CHECKED_STEPS)
    ours(), peer.step()
    check_poses(peer.poses(), (world.positions, world.quaternions), peer.tolerance)
    return [seconds / CHECKED_STEPS for seconds in interleaved_medians(ours, peer.step)]


def _flight(method, count, tolerance, steps=50):
    from . import jax_drone

    world = drone.drones(count, method=method)
    world.set(commands=drone.commands(count))
    start, peer = world.copy(), jax_drone.Flight(world, method, steps)
    world.step(steps)
    end = np.transpose(peer.fly())
    check_poses((end[:, :3], end[:, 3:7]), (world.positions, world.quaternions), tolerance)
    medians = interleaved_medians(
        functools.partial(world.step, steps), peer.fly, reset=lambda: world.set(like=(start, None))
    )
    return [seconds / steps for seconds in medians]


def euler_flight(count):
    return _flight("euler", count, 1e-5)  # the two differ in terms of second order


def rk4_flight(count):
    return _flight("rk4", count, 1e-8)


def _gradient(method, count, tolerance, steps=50):
    from . import jax_drone

    world, commands = drone.drones(count, method=method), drone.commands(steps, count)
    world.set(linear_velocities=(0.1, 0, 0))  # at rest, the peer's gradient of the drag is NaN
    ours, peer = (
        functools.partial(drone.gradient, world, commands),
        jax_drone.Gradient(world, method, commands),
    )
    expected = np.stack(peer.run(), axis=-1)
    np.testing.assert_allclose(ours(), expected, rtol=0, atol=tolerance * np.abs(expected).max())
    return [x / steps for x in interleaved_medians(ours, lambda: peer.run()[0].block_until_ready(), calls=2)]


def euler_gradient(count):
    return _gradient("euler", count, 1e-3)


def rk4_gradient(count):
    return _gradient("rk4", count, 1e-7)


def exported_flight(count, steps=50):
    """Our own step under `scan`, against the one that is written by hand."""
    from . import jax_drone

    world = drone.drones(count)
    world.set(commands=drone.commands(count))
    peer, (start, step) = jax_drone.Flight(world, "euler", steps), world.to_jax()
    run = jax_drone.jit(
        lambda state: jax_drone.jax.lax.scan(lambda x, _: (step(x), None), state, length=steps)[0]
    )
    np.testing.assert_allclose(run(start)["positions"], np.transpose(peer.fly()[:3]), rtol=0, atol=1e-5)
    return [
        x / steps
        for x in interleaved_medians(lambda: run(start)["positions"].block_until_ready(), peer.fly, calls=2)
    ]


def _environments(count, ground):
    """Return ours and the two step functions, after long enough for the episodes to be out of step."""
    from . import jax_drone

    actions = itertools.cycle(np.random.default_rng(1).normal(0, 0.05, (97, count, 4)).astype("float32"))
    environments = [kind(count, ground) for kind in (drone.Environment, jax_drone.Environment)]
    steps = [lambda environment=each: environment.step(next(actions)) for each in environments]
    ours, theirs = (np.mean([step()[2] for _ in range(300 if ground else 200)]) for step in steps)
    assert 0.8 < ours / theirs < 1.25  # the share that is reset at each step, 1% to 2%
    return environments[0], steps


def environment_step(count):
    return interleaved_medians(*_environments(count, False)[1])


def environment_step_with_ground(count):
    """JAX only clamps the height. Drones that are too heavy land, and stay down until their episode ends."""
    environment, steps = _environments(count, True)
    assert 0.2 < environment.world.touching.mean() < 0.45
    return interleaved_medians(*steps, calls=10)


def planner_tick(count):
    from . import jax_drone

    planner, plans = drone.Planner(count), drone.commands(drone.HORIZON, count).astype("float32")
    ticks = [functools.partial(each.tick, plans) for each in (planner, jax_drone.Planner(planner.real))]
    np.testing.assert_allclose(ticks[0](), ticks[1](), rtol=0, atol=1e-5)
    return interleaved_medians(*ticks)
