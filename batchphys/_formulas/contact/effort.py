"""How long the solver may work on one body."""

from typing import NamedTuple

from ..._trace.ops import Mask, Real, select


class Effort(NamedTuple):
    """It stops sooner if it has converged."""

    rounds: Real  # of all the planes
    sweeps: Real  # at each, in a round


_ON_ONE = Effort(1.0, 16.0)  # a warm start needs one or two; an impact may use them all
# Between several planes the balance is harder to find, and is best sought in many short turns.
_BETWEEN_PLANES = Effort(64.0, 4.0)
# On rough ground that is the usual case. What fewer leave is made up in the next steps, from a warm start.
_BETWEEN_FACETS = Effort(8.0, 4.0)
# A stone that tumbles has other points in each step. More effort hardly changes how far it runs.
_TUMBLING_ON_ONE, _TUMBLING_BETWEEN = Effort(1.0, 4.0), Effort(2.0, 2.0)
TUMBLING_TURN = 0.02  # radians a step


def effort_for(near_several: Mask, has_facets: Mask, tumbles: Mask) -> Effort:
    """Return that for a body with corners that `tumbles`, or any other."""
    if has_facets is False:  # a world of planes alone
        return select(near_several, _BETWEEN_PLANES, _ON_ONE)
    usual = select(near_several, select(has_facets, _BETWEEN_FACETS, _BETWEEN_PLANES), _ON_ONE)
    return select(has_facets & tumbles, select(near_several, _TUMBLING_BETWEEN, _TUMBLING_ON_ONE), usual)
