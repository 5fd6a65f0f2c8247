"""Where a part of a world with collisions or joints came from. Its rows may be no run of the whole's."""

from typing import NamedTuple

from .fields import field

NOT_IN_WHOLE = -1  # the row of a body that was added to the part
WHOLE_ROWS = field(NOT_IN_WHOLE, always=True)


class Split(NamedTuple):
    """One split. A part of a part has two."""

    whole: str  # tells the world that was split from others
    parts: int
    has: list[int]  # which of the parts this is; several after a merge of only some


def whole_rows(level: int) -> str:
    """Return the field that holds each body's row in the whole of a split."""
    return f"whole_rows/{level}"
