"""The same study with no marked functions, mass model, actions or error control: three phases under "rk4"."""

import numpy as np

import batchphys as bp

from . import rocket
from .rocket import AREA, DRAG_BY_MACH, DRY_MOMENTS, EXHAUST_SPEED, RAIL_LENGTH, THRUST, G

ASCENT_STEP, DROGUE_STEP, MAIN_STEP = 0.02, 0.2, 0.1
OPENING_STEP = 0.02  # for the main's first second, when it slows the rocket on a time scale of 0.08 s
OFF_THE_RAIL = 1.5  # seconds by which every rocket has left it
TIMES = np.linspace(0, THRUST[0][-1], 3901)
FLOWS = np.interp(TIMES, *THRUST) / EXHAUST_SPEED
LEFT = rocket.PROPELLANT - np.r_[0, np.cumsum((FLOWS[1:] + FLOWS[:-1]) / 2 * np.diff(TIMES))]


def moments(propellant):
    return DRY_MOMENTS[1:] + rocket.added_moments(propellant)


def air(state):
    """The velocity through it, its density and its speed of sound, in the troposphere."""
    heights, velocities = state.positions[:, 2], state.linear_velocities.copy(order="K")
    for axis, winds in enumerate(rocket.WINDS):
        velocities[:, axis] -= np.interp(heights, rocket.WIND_HEIGHTS, winds) * state.wind_factors[:, axis]
    temperatures = 288.15 - 0.0065 * heights
    return velocities, 1.225 * (temperatures / 288.15) ** 4.25588, np.sqrt(401.874 * temperatures)


def ascent(state, loads):
    propellant, thrust = np.interp(state.time, TIMES, LEFT), np.interp(state.time, *THRUST)
    centre, (across, along) = rocket.centre_of_mass(propellant), moments(propellant)
    velocities, densities, sound = air(state)
    u, v, w = bp.quaternion.rotate(state.quaternions, velocities, inverse=True).T
    p, q, r = rates = state.body_rates.T
    speeds, scale = np.sqrt(u * u + v * v + w * w), densities * (AREA / 2)
    forces, torques = np.zeros((2, 3, len(speeds)))
    drag = scale * speeds**2 * np.interp(speeds / sound, *DRAG_BY_MACH) * state.drag_factor
    forces[2] = thrust * state.thrust_factor - drag
    for slope, station in rocket.SURFACES:
        arm = station - centre
        x, y = u + q * arm, v - p * arm
        sideways = np.sqrt(x * x + y * y) + 1e-12
        normal = -slope * scale * (sideways**2 + w * w) * np.arctan2(sideways, w) / sideways
        x, y = normal * x, normal * y
        forces[0] += x
        forces[1] += y
        torques[0] -= arm * y
        torques[1] += arm * x
    torques[:2] -= rocket.jet_damping_rate(thrust / EXHAUST_SPEED, centre) * rates[:2]

    # The world holds the dry mass and moments, so scale the loads and swap the gyroscopic term.
    forces *= state.masses / (state.masses + propellant)
    torques[:2] *= DRY_MOMENTS[0] / across
    gyroscopic = (DRY_MOMENTS[2] - along * DRY_MOMENTS[0] / across) * r
    torques[0] += gyroscopic * q
    torques[1] -= gyroscopic * p
    if state.time < OFF_THE_RAIL:
        held = np.einsum("ij,ij->i", state.positions, state.rail) < RAIL_LENGTH
        push = np.maximum(forces[2] / state.masses - G * state.rail[:, 2], 0)
        forces[:, held] = torques[:, held] = 0
        loads.forces += (held * state.masses)[:, None] * (push[:, None] * state.rail + (0, 0, G))
    loads.body_forces += forces.T
    loads.body_torques += torques.T


def parachute(state, loads):
    velocities, densities, _ = air(state)
    speeds = np.sqrt(np.einsum("ij,ij->i", velocities, velocities))
    loads.forces -= (densities / 2 * state.canopy * speeds)[:, None] * velocities


def fly(count):
    """Return the landing points. Each phase ends in a terminal event, and waits for the slowest rocket."""
    world = bp.World(method="rk4", fixed_dt=ASCENT_STEP, gravity=(0, 0, -G), threads=1)
    launches = rocket.launches(count)
    states = {"thrust_factor": 1, "drag_factor": 1, "wind_factors": (1, 1), "rail": (0, 0, 1), "canopy": 0}
    for name, value in states.items():
        world.add_state(name, value)
    world.add(inertias=DRY_MOMENTS, rail=bp.quaternion.rotate(launches["quaternions"], (0, 0, 1)), **launches)

    world.add_force_model(ascent)
    end = world.add_event(
        lambda state: state.linear_velocities[:, 2] + (state.time < OFF_THE_RAIL), direction=-1, terminal=True
    )
    assert world.run_until_stopped(60, progress=False)
    world.remove_force_model(ascent)
    world.add_force_model(parachute)

    def descend(canopy, height):
        world.remove_event(end)
        world.set(canopy=canopy, angular_velocities=0)
        return world.add_event(lambda state: state.positions[:, 2] - height, direction=-1, terminal=True)

    def finish(step):
        while not world.stopped.all():
            world.step_simulation(10 * step, max_substeps=None, fixed_dt=step)

    end = descend(rocket.DROGUE, rocket.MAIN_HEIGHT)
    finish(DROGUE_STEP)
    end = descend(rocket.MAIN, 0)
    world.step_simulation(1, max_substeps=None, fixed_dt=OPENING_STEP)
    finish(MAIN_STEP)
    return end.positions
