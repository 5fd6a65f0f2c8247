"""The vector forms of the operations on tables. They take `Lanes`, and a `Table` of known size."""

from typing import Any

from .elementary import Lanes

_SHORT = 12  # entries; comparing with each in turn is then faster than fetching them lane by lane


def search(x: Lanes, table: Any) -> Lanes:
    """Count the entries of a rising table that are at most `x`. A NaN is above all."""
    count = x.like(0.0)
    if table.size <= 2 * _SHORT:
        for index in range(table.size):
            count = (x < table.entry(index, x.count)).where(count, index + 1.0)
        return count
    for bit in reversed(range(table.size.bit_length())):
        further = count + 2.0**bit
        count = ((x < table.take(further - 1.0)) | (further > table.size)).where(count, further)
    return count


def interp(x: Lanes, knots: Any, values: Any) -> Lanes:
    """Interpolate along straight lines, and hold the first and last values outside."""

    def point(index: int) -> list[Lanes]:
        return [table.entry(index, x.count) for table in (knots, values)]

    if knots.size <= _SHORT:
        ends = point(0) + point(1)
        for index in range(1, knots.size - 1):
            later = point(index) + point(index + 1)
            ends = [(x < later[0]).where(*pair) for pair in zip(ends, later, strict=True)]
    else:
        index = search(x, knots) - 1.0
        ends = [table.take(index, offset) for offset in (0, 1) for table in (knots, values)]
    x0, y0, x1, y1 = ends
    (first, low), (last, high) = point(0), point(knots.size - 1)
    return (x < first).where(low, (x >= last).where(high, ((y1 - y0) / (x1 - x0)).fused(x - x0, y0)))
