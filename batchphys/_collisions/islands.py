"""Bodies that are joined by contacts or joints sleep together, and wake together."""

from typing import NamedTuple

import numpy as np

from .._storage.ledger import Books


class Graph(NamedTuple):
    """What joins bodies."""

    books: Books
    ties: np.ndarray  # (2, M): the rows of those that have a joint between them

    def edges(self, with_dormant: bool) -> np.ndarray:
        """Return pairs of rows, (2, M)."""
        return np.concatenate([self.ties, *map(self.books.rows, self.books.both[: 1 + with_dormant])], axis=1)


def _islands(graph: Graph, members: np.ndarray, with_dormant: bool) -> np.ndarray:
    """Return a label for each body, which `members` share if edges between members join them."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    first, second = graph.edges(with_dormant)
    inside = np.append(members, False)  # the last is for the planes
    joins = inside[first] & inside[second]
    matrix = coo_matrix(
        (np.ones(np.count_nonzero(joins)), (first[joins], second[joins])), (len(members),) * 2
    )
    return connected_components(matrix, directed=False)[1]


def _with_any(islands: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the bodies on those islands that have one of the `chosen`."""
    return (np.bincount(islands[chosen], minlength=len(islands)) > 0)[islands]


def may_rest(graph: Graph, dynamic: np.ndarray, ready: np.ndarray) -> np.ndarray:
    """Return the bodies on islands where all are `ready`."""
    return ~_with_any(_islands(graph, dynamic, False), dynamic & ~ready)


def roused(graph: Graph, resting: np.ndarray, touched: np.ndarray) -> np.ndarray:
    """Return the resting bodies that are `touched`, or are on an island with one that is."""
    return resting & _with_any(_islands(graph, resting, True), touched)


def beside(graph: Graph, chosen: np.ndarray, with_dormant: bool = True) -> np.ndarray:
    """Return the bodies that had a contact or a joint with one of the `chosen`."""
    chosen, found = np.append(chosen, False), np.zeros(len(chosen) + 1, bool)
    first, second = graph.edges(with_dormant)
    found[first[chosen[second]]] = found[second[chosen[first]]] = True
    return found[:-1]


def sorted_out(books: Books, live: np.ndarray) -> Books:
    """Return the same contacts, with just those active that have a `live` body."""
    live = np.append(live, False)
    stays, wakes = (np.logical_or(*(live[rows] for rows in books.rows(book))) for book in books.both)
    _, active, dormant = books
    return Books(
        books.parts,
        active.only(stays).joined(dormant.only(wakes)),
        dormant.only(~wakes).joined(active.only(~stays)),
    )
