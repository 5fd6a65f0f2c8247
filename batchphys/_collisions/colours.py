"""Lay contacts out by colour. No two of one colour share a body that moves, so they can be solved at once.

Contacts between two such bodies take the lowest colour that is free. Those with something fixed have colours
of their own, which come last and so have the last word. Each body's take these from the top down.
"""

from typing import NamedTuple

import numpy as np

from .._backends.schedule import RANGE_ALIGNMENT

MOST_CONTACTS = 32  # of one mover, so that one of 64 colours is always free
FIRST_FIXED = 2 * MOST_CONTACTS
COLOURS = FIRST_FIXED + MOST_CONTACTS
# Contacts are coloured in this many turns, among which bodies are spread at random. In the order of the rows,
# each of a long line of bodies would wait for the last, and array operations would get one at a time.
# The first turn is for the contacts of cores, which so get the very last word.
TURNS = 8
FIRST, SECOND, PAIR, KIND, TURN, LAST_PLACE = range(6)  # the rows of the list of contacts
BETWEEN_MOVERS, AGAINST_FIXED, INVOLVED = range(3)  # the domains of the solver's passes
TWINS_OF = {BETWEEN_MOVERS: 3, AGAINST_FIXED: 4}  # and those of the copies that are blended after each
TWINS_OF_LINKS, JOINTS, LINKED = range(5, 8)  # copies that follow a jointed body; joints; and their bodies
SPARE_COLUMNS = COLOURS * RANGE_ALIGNMENT


class Colouring(NamedTuple):
    """Where the result goes."""

    ends: tuple[np.ndarray, np.ndarray]  # for each kind of contact
    ranges: np.ndarray  # (2 COLOURS, 4), for a schedule: both kinds of the first colour, then of the next
    places: (
        np.ndarray
    )  # of each contact's outcome: from 1, in the order of solving, which is the fastest to write

    def lay_out(self, sizes: np.ndarray) -> np.ndarray:
        """Write the ranges for batches of these sizes, and return their starts."""
        write_ranges(sizes, self.ranges)
        return self.ranges[: 2 * COLOURS, 2]


def write_ranges(sizes: np.ndarray, ranges: np.ndarray) -> None:
    """Give each batch a range of its kind's rows that starts on a new vector."""
    for kind in range(2):
        start = 0
        for batch in range(kind, 2 * COLOURS, 2):
            ranges[batch, 0] = BETWEEN_MOVERS if batch < 2 * FIRST_FIXED else AGAINST_FIXED
            ranges[batch, 1] = kind
            ranges[batch, 2], ranges[batch, 3] = start, start + sizes[batch]
            start += -(-sizes[batch] // RANGE_ALIGNMENT) * RANGE_ALIGNMENT


def ranks(labels: np.ndarray) -> np.ndarray:
    """Return how many before each have the same label."""
    order, result = np.argsort(labels, kind="stable"), np.empty(len(labels), np.intp)
    result[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return result


def turns_of(environments: np.ndarray) -> np.ndarray:
    """Return each body's turn. It depends only on its place among those of its own environment."""
    mixed = ranks(environments).astype(np.uint64)
    for _ in range(2):  # multiply by 2^64 over the golden ratio, and fold the high bits down
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return (mixed % np.uint64(TURNS - 1) + np.uint64(1)).astype(np.int8)
