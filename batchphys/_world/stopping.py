"""The start and the end of a run that lasts until all bodies are done."""

import warnings

import numpy as np

from .._storage.simulation import Simulation


def needs_a_step(simulation: Simulation) -> bool:
    """Say whether any body moves, or may be about to."""
    may_wake = simulation.models and simulation.asleep().any()  # which only a step can tell
    return bool(may_wake) or not simulation.all_done()


def warn_of_nonfinite(simulation: Simulation) -> None:
    """Tell the user if bodies were counted as done because they are not finite."""
    if lost := np.count_nonzero(simulation.nonfinite()):
        warnings.warn(
            f"{lost:,} of {simulation.bodies.count:,} bodies hold a NaN or an infinity, and were counted as "
            "done. world.nonfinite says which. The usual cause is a step that is too long for a force model.",
            RuntimeWarning,
            stacklevel=3,
        )
