"""Call the user's functions, check what they give back, and name them when they fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._support import checks
from .state import Loads, State


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    """Let an error through with its type, and with `culprit` in its text."""
    try:
        yield
    except Exception as error:
        if culprit not in str(error) and len(error.args) == 1 and str(error) == error.args[0]:
            error.args = (f"{error.args[0]} (in {culprit})",)
        if culprit not in str(error) and f"in {culprit}" not in getattr(error, "__notes__", ()):
            error.add_note(f"in {culprit}")
        raise


def call_model(name: str, function: Callable[..., Any], state: State, loads: Loads) -> None:
    """Have a force model add its loads."""
    with blamed_on(f"force model {name!r}"):
        require_no_result(function(state, loads), loads)


def require_no_result(result: Any, loads: Loads) -> None:
    """Refuse a model that returns its force, which would otherwise do nothing, in silence."""
    if result is not None and result is not loads and not any(result is total for total in loads._sums):
        shape = f" of shape {result.shape}" if isinstance(result, np.ndarray) else ""
        raise ValueError(
            f"a force model must add to `loads` and return None; got {type(result).__name__}{shape}"
        )


def require_signed(result: Any) -> Any:
    """Refuse a condition for an event. It never changes sign, and so would never happen."""
    if isinstance(result, bool) or getattr(result, "dtype", None) == np.dtype(bool):
        raise TypeError("the result must be numbers that change sign, such as z - 5; got truth values")
    return result


def call_for_values(
    culprit: str, function: Callable[..., Any], state: State, item: tuple[int, ...]
) -> np.ndarray:
    """Return what a derivative or an event gives: one `item`, one for each body, or one number."""
    with blamed_on(culprit):
        values = checks.real_array("the result", function(state), None)
        return checks.require_one_or_many("the result", values, item, len(state)) if values.ndim else values
