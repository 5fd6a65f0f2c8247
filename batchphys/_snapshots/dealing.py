"""Deal bodies out to parts, and keep together those that act on each other."""

import numpy as np

SHARED = -1  # in place of a part's number: every part gets a copy


def dealt(units: np.ndarray, shared: np.ndarray, ties: np.ndarray, parts: int) -> np.ndarray:
    """Return each body's part: even shares of whole units, in the order of their first rows.

    `units` has a number for each body. Two units count as one if `ties`, (2, M), joins rows of theirs.
    """
    rows, ties = np.flatnonzero(~shared), ties[:, ~shared[ties].any(axis=0)]
    _, first_rows, unit_of, sizes = np.unique(
        _merged(units, ties)[rows], return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) == 1 and ties.size:
        raise ValueError(
            "cannot split: joints tie the whole world together, such as that between rows "
            f"{ties[:, 0].tolist()}, and parts are stepped apart, so they could not hold. A broken one "
            "counts, since `set` can mend it"
        )
    order, later = np.argsort(first_rows), np.arange(1, parts)
    middles = sizes[order].cumsum() - sizes[order] / 2
    cuts = middles.searchsorted(later * len(rows) / parts)
    # One large unit must not leave a part empty while another has several.
    cuts = later + np.maximum.accumulate(np.clip(cuts - later, 0, max(len(sizes) - parts, 0)))
    owners = np.full(len(units), SHARED)
    owners[rows] = cuts.searchsorted(np.argsort(order), side="right")[unit_of]
    return owners


def _merged(units: np.ndarray, ties: np.ndarray) -> np.ndarray:
    if not ties.size:
        return units
    from scipy.sparse import coo_matrix, csgraph  # slow to import

    numbers, unit_of = np.unique(units, return_inverse=True)
    graph = coo_matrix((np.ones(ties.shape[1], bool), tuple(unit_of[ties])), (len(numbers),) * 2)
    return csgraph.connected_components(graph, directed=False)[1][unit_of]
