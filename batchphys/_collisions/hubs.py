"""Split a body that has too many contacts into copies, each with a share of its mass and of its contacts.

After every pass the copies get their mean velocity, which keeps the momentum. This is the mass splitting of
Tonge and others (2012). What holds the body up must bear all of its mass, so contacts with fixed things stay
with the whole body, unless there are too many of those as well.
"""

from typing import NamedTuple

import numpy as np

from .._backends.schedule import RANGE_ALIGNMENT
from .colours import FIRST, MOST_CONTACTS, SECOND, TWINS_OF, TWINS_OF_LINKS, ranks


class Hubs(NamedTuple):
    """The copies, which come after all other movers."""

    bodies: np.ndarray  # that each is a copy of
    copies: np.ndarray  # how many that body has: a power of two
    blends: np.ndarray  # (3, n): two movers, and the second's share in the velocity that both get
    ranges: np.ndarray  # of the rounds of blends, for a schedule


def split(bodies: np.ndarray, degrees: np.ndarray, dynamic: np.ndarray, contacts: np.ndarray) -> Hubs:
    """Deal out the contacts of some bodies among their copies, in place."""
    copies = 2 ** np.frexp((degrees[bodies] - 1) // MOST_CONTACTS)[1].astype(np.intp)
    firsts = len(degrees) + copies.cumsum() - copies
    hub_of = np.full(len(degrees), -1)
    hub_of[bodies] = np.arange(len(bodies))
    ends = contacts[FIRST : SECOND + 1].T
    contact, side = np.nonzero(hub_of[ends] >= 0)
    hubs, fixed = hub_of[ends[contact, side]], ~dynamic[ends[contact, 1 - side]]
    whole = np.bincount(hubs[fixed], minlength=len(bodies)) <= MOST_CONTACTS
    dealt = np.flatnonzero(~(fixed & whole[hubs]))
    ends[contact[dealt], side[dealt]] = firsts[hubs[dealt]] + ranks(hubs[dealt]) % copies[hubs[dealt]]

    hubs = np.repeat(np.arange(len(bodies)), copies)
    gather = np.array([firsts, bodies, 0 * bodies])
    spread = np.array([bodies, firsts, 0 * bodies])
    rounds = (
        [*_butterfly(hubs, firsts, copies, np.full(len(bodies), 0.5)), gather],
        [spread[:, whole], *_butterfly(hubs, firsts, copies, np.where(whole, 0.0, 0.5)), gather],
        [spread, *_butterfly(hubs, firsts, copies, np.zeros(len(bodies)))],
    )
    blends, ranges, start = [], [], 0
    for domain, listed in zip((*TWINS_OF.values(), TWINS_OF_LINKS), rounds, strict=True):
        for blend in listed:
            blends.append(np.pad(blend, ((0, 0), (0, -blend.shape[1] % RANGE_ALIGNMENT))))
            ranges.append((domain, 0, start, start + blend.shape[1]))
            start += blends[-1].shape[1]
    return Hubs(bodies[hubs], copies[hubs], np.hstack(blends), np.array(ranges))


def _butterfly(
    hubs: np.ndarray, firsts: np.ndarray, copies: np.ndarray, shares: np.ndarray
) -> list[np.ndarray]:
    """Return rounds after which all copies have their mean, or with a share of zero the first's velocity."""
    copy, rounds = ranks(hubs), []
    for stride in 2 ** np.arange(int(copies.max()).bit_length() - 1):
        lower = np.flatnonzero((copy & stride == 0) & (copies[hubs] > stride))
        movers = firsts[hubs[lower]] + copy[lower]
        rounds.append(np.array([movers, movers + stride, shares[hubs[lower]]]))
    return rounds
