"""Work out which variant of the step a world needs."""

from .._formulas import solids
from .._formulas.collision import offer
from .._formulas.columns import Layout
from .._formulas.contact.manifold import ContactOptions
from .._formulas.contact.resolve import RESULTS
from .._formulas.joints.offer import RESULTS as JOINT_RESULTS
from .._formulas.steering import Input
from .._formulas.variant import Variant
from .._storage.simulation import LOADS, Simulation
from . import contact_inputs
from .functions import Functions

ALL_KINDS = tuple(range(solids.MESH + 1))


def step_variant(simulation: Simulation, functions: Functions, inputs: tuple[Input, ...]) -> Variant:
    """Return the step that the world's settings call for, and make the arrays that it writes."""
    bodies, integrator = simulation.bodies, simulation.integrator
    written = [*(("asleep", "sleep_timers") if simulation.sleep else ())]
    if simulation.has_contact:
        results = offer.RESULTS if simulation.collisions else RESULTS
        written += results if integrator.symmetric_contact else results[:-1]
    if simulation.joints:
        written += JOINT_RESULTS
    if simulation.couples_bodies and simulation.sleep:
        written.append("last_poses")
    if integrator.controls_error:
        written += "substep_sizes", "substep_counts"
    if simulation.mass_models:
        written.append("stop_times")
    if (
        simulation.mass_models
        or integrator.controls_error
        or (functions.watches and functions.watches.acting)
    ):
        written += "stopped", "failures"
    if bodies.varies("kinematic"):
        written.append("target_velocities")
    if simulation.events and "stopped" in {*bodies.arrays, *written}:
        written.append("restarted")
    if bodies.varies("decay_rates") and (simulation.has_contact or not integrator.continuous_damping):
        written.append("retention")
    elif "retention" in bodies.arrays:
        bodies.discard("retention")
    for name in written:
        bodies.allocate(name)
    steers = not functions.call_python  # or else that is a program of its own, which can be undone
    return Variant(
        integrator=integrator,
        sleeping=simulation.sleep is not None,
        contact=contact_inputs.contact_options(simulation),
        forcing=functions.forcing,
        inputs=inputs if steers else (),
        controllers=functions.controllers if steers else (),
        watches=functions.watches,
        keeps_slopes=functions.events_in_python,
        collides=bool(simulation.collisions),
        joins=bool(simulation.joints),
    )


def step_layout(simulation: Simulation) -> Layout:
    """Return the fields of a step. Loads that have already acted are kept only for the accelerometer."""
    return simulation.bodies.layout().using(LOADS - simulation.pending, False)


def general_variant(variant: Variant, with_planes: bool) -> Variant:
    """Return a step that, with every field in use, gives the bits of `variant` for any bodies."""
    if variant.integrator.controls_error:  # which has neither planes nor sleep
        return variant
    scenery = bool(variant.contact and variant.contact.scenery)
    contact = ContactOptions(ALL_KINDS, True, True, variant.integrator, scenery=scenery, compounds=scenery)
    return variant._replace(sleeping=True, contact=contact if with_planes and not variant.collides else None)
