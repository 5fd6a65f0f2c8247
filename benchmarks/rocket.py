"""A dispersion study of a sounding rocket, from the rail to the ground under two parachutes, in one call."""

import numpy as np

import batchphys as bp

G = 9.80665
THRUST = (  # s and N
    (0, 0.055, 0.092, 0.1, 0.15, 0.2, 0.5, 1, 1.5, 2, 2.5, 2.9, 3, 3.3, 3.4, 3.9),
    (0, 100, 1500, 2000, 2200, 1800, 1950, 2034, 2000, 1900, 1760, 1700, 1650, 530, 350, 0),
)
DRAG_BY_MACH = (0, 0.3, 0.6, 0.8, 0.95, 1.05, 1.2, 2), (0.38, 0.38, 0.4, 0.43, 0.55, 0.62, 0.6, 0.45)
WIND_HEIGHTS, WINDS = (0, 500, 1500, 3000, 8000), ((3, 6, 9, 14, 20), (0, 1, 3, 6, 8))  # east and north
DRY_MASS, DRY_MOMENTS, AREA = 16.241, np.array([6.5, 6.5, 0.036]), np.pi * 0.0635**2
PROPELLANT, GRAIN_RADIUS, GRAIN_LENGTH = 2.956, 0.033, 0.6
GRAIN, NOZZLE = -0.86, -1.255  # stations: metres ahead of the dry centre of mass
SURFACES = (2.0, 0.999), (6.28, -1.1), (-1.06, -1.223)  # nose, fins and tail: normal force slope, station
RAIL_LENGTH, MAIN_HEIGHT = 5.2, 450.0
DROGUE, MAIN = 1.0, 10.0  # drag areas
EXHAUST_SPEED = np.trapezoid(THRUST[1], THRUST[0]) / PROPELLANT
GRAIN_ACROSS, GRAIN_ALONG = GRAIN_RADIUS**2 / 4 + GRAIN_LENGTH**2 / 12, GRAIN_RADIUS**2 / 2  # moments per kg
RTOL, ATOL = 3e-5, 1e-3  # the worst of 5,000 landings is then about half a metre off
STEP = 60.0  # nothing is recorded, so the steps need not cut the substeps short


def launches(count):
    """What differs from flight to flight, as arguments of `add`."""
    normal = np.random.default_rng(0).normal
    tilts, headings = np.radians(90 - normal(85, 1, count)), np.radians(normal(0, 2, count))
    axes = np.column_stack([-np.cos(headings), np.sin(headings), np.zeros(count)])
    return {
        "quaternions": bp.quaternion.exp(axes * tilts[:, None]),
        "thrust_factor": normal(1, 0.03, count),
        "drag_factor": normal(1, 0.05, count),
        "masses": normal(DRY_MASS, 0.2, count),
        "wind_factors": normal(1, 0.3, (count, 2)),
    }


def centre_of_mass(propellant):
    return GRAIN * propellant / (DRY_MASS + propellant)


def added_moments(propellant):
    """What the propellant adds to the dry moments, across the rocket and along it."""
    return propellant * GRAIN_ACROSS + DRY_MASS * GRAIN * centre_of_mass(propellant), propellant * GRAIN_ALONG


def jet_damping_rate(flow, centre):
    """Torque per rate of pitch: what the exhaust carries off, less the fall in the moment of inertia."""
    return flow * ((NOZZLE - centre) ** 2 - (GRAIN - centre) ** 2 - GRAIN_ACROSS)


@bp.jit
def burn(state):
    return -np.interp(state.time, *THRUST) / EXHAUST_SPEED


def burning(state):
    across, along = added_moments(state.propellant)
    inertias = state.inertias + np.column_stack([across, across, along])
    return {"masses": state.masses + state.propellant, "inertias": inertias}


@bp.jit
def motor(state, loads):
    thrust = np.interp(state.time, *THRUST)
    loads.body_forces[:, 2] += state.thrust_factor * thrust
    damping = jet_damping_rate(thrust / EXHAUST_SPEED, centre_of_mass(state.propellant))
    loads.body_torques[:, :2] -= damping[:, None] * state.body_rates[:, :2]


@bp.jit
def aerodynamics(state, loads):
    heights = state.positions[:, 2]
    air, wind = bp.atmosphere.us1976(heights), np.zeros_like(state.positions)
    wind[:, :2] = state.wind_factors * np.column_stack([np.interp(heights, WIND_HEIGHTS, w) for w in WINDS])
    airflow = state.body_velocities - bp.quaternion.rotate(state.quaternions, wind, inverse=True)
    speeds = np.linalg.norm(airflow, axis=1)
    loads.body_forces -= (air.density / 2 * state.canopy * speeds)[:, None] * airflow

    scale = np.where(state.canopy > 0, 0, air.density / 2 * AREA)  # under a canopy, only its drag counts
    drag = state.drag_factor * np.interp(speeds / air.speed_of_sound, *DRAG_BY_MACH)
    loads.body_forces[:, 2] -= scale * drag * speeds**2
    for slope, station in SURFACES:
        offsets = (station - centre_of_mass(state.propellant))[:, None] * (0, 0, 1)
        local = airflow + np.cross(state.body_rates, offsets)
        sideways = np.linalg.norm(local[:, :2], axis=1) + 1e-12  # never zero, so that it can divide
        normal = scale * slope * (local**2).sum(1) * np.arctan2(sideways, local[:, 2])
        loads.add_force(-(normal / sideways)[:, None] * local * (1, 1, 0), offsets, frame="body")


@bp.jit
def rail(state, loads):
    """The rail takes every load but a push along it, and the pad carries what weight the thrust does not."""
    held, support = state.on_rail > 0, G * state.masses[:, None] * state.matrices[:, 2]
    support[:, 2] = np.maximum(support[:, 2], loads.body_forces[:, 2])
    loads.body_forces[held], loads.body_torques[held] = support[held], 0


def fly(count, tighter=1):
    """Return the landing points."""
    method = bp.Adaptive(RTOL / tighter, ATOL / tighter)
    world = bp.World(method=method, fixed_dt=STEP, gravity=(0, 0, -G), threads=1)
    for name, value in {"thrust_factor": 1, "drag_factor": 1, "wind_factors": (1, 1), "on_rail": 1}.items():
        world.add_state(name, value)
    world.add_state("canopy", 0)
    world.add_state("propellant", PROPELLANT, burn)
    world.add(inertias=DRY_MOMENTS, **launches(count))
    world.add_mass_model(burning)
    for model in (motor, aerodynamics, rail):
        world.add_force_model(model)
    world.add_event(
        bp.jit(lambda state: np.linalg.norm(state.positions, axis=1) - RAIL_LENGTH),
        action=lambda state: {"on_rail": 0},
    )
    # On the pad, height and climb are zero but for rounding. Adding `on_rail` keeps their events from firing.
    world.add_event(
        bp.jit(lambda state: state.linear_velocities[:, 2] + state.on_rail),
        direction=-1,
        action=lambda state: {"canopy": DROGUE, "angular_velocities": 0},
    )
    world.add_event(
        bp.jit(lambda state: state.positions[:, 2] - MAIN_HEIGHT),
        direction=-1,
        action=lambda state: {"canopy": MAIN},
    )
    world.add_event(bp.jit(lambda state: state.positions[:, 2] + state.on_rail), direction=-1, terminal=True)
    assert world.run_until_stopped(600, progress=False) and not world.failed.any()
    return world.positions
