"""Tell the user about bodies that could not go on, and joints that could not hold."""

import numpy as np

from .._formulas.actions import MOST_WAITING
from .._formulas.stopping import Failure
from .._formulas.substeps import MOST_ACTIONS
from .._storage.bodies import Bodies
from .._storage.joints import JointTable

_CAUSES = {
    Failure.MASS: "a mass model gave a mass or a moment that is not positive",
    Failure.CHATTER: f"it had more than {MOST_ACTIONS} actions in one step",
    Failure.DELAY: f"an action's delay was negative or NaN, or more than {MOST_WAITING} were waiting",
    Failure.TOLERANCE: (
        "it could not meet the tolerance within max_substeps. Raise that or shorten fixed_dt, unless its "
        "loads are not finite"
    ),
}


class FailureWarning(RuntimeWarning):
    """Some bodies could not go on, and were frozen. `World.failures` says which, and why."""


class JointWarning(RuntimeWarning):
    """A joint was pulled wide open or whirled too fast, so its bodies' motion is not to be trusted."""


def describe_giving_way(table: JointTable, place: int) -> str:
    """Return the warning for the joint at a place."""
    name = next(name for name in table.batches if place < table.span(name).stop)
    return (
        f"joint {place - table.span(name).start} of {name!r} is not holding. It cannot be closed, or its "
        "load is too heavy for the bodies between, or a body whirls it too fast for this step length. Take "
        "shorter steps or more substeps, or check the masses and inertias. This world will not warn again."
    )


def failure_names(bodies: Bodies) -> np.ndarray:
    """Return each body's failure in a word, or "" for none."""
    names = np.array(["", *(failure.name.lower() for failure in Failure)])
    return names[bodies.read("failures").astype(np.intp)]


def describe_failures(bodies: Bodies) -> str | None:
    """Return the text of the warning, if any body has failed."""
    codes = bodies.read("failures")
    if not codes.any():
        return None
    row = int((codes > 0).argmax())
    return (
        f"{np.count_nonzero(codes):,} of {bodies.count:,} bodies could not go on, and are stopped. "
        f"The first is row {row}: {_CAUSES[Failure(int(codes[row]))]}. "
        "world.failed says which, and world.failures why."
    )
