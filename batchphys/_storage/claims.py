"""Let one step or one edit use a world at a time, or any number of saves, copies and casts of rays.

Each call enters its claim and then looks for others, so of two that overlap, at least one sees the other.
A lock would not do: Ctrl-C can come between taking it and the `try` that would give it back.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

_Result = TypeVar("_Result")

STEPPING, CHANGING, READING = "stepping", "being changed", "being read, saved or copied"


class Use(NamedTuple):
    """What a call does with a world, in the words of the error."""

    action: str
    state: str  # one of the three above


Claims: TypeAlias = dict[object, Use]  # by a token of each call that is under way


def with_claim(
    claims: Claims,
    use: Use,
    function: Callable[..., _Result],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> _Result:
    """Call a function with the world claimed, or raise if it is in use."""
    token = object()
    try:
        claims[token] = use
        if len(claims) > 1:
            require_free(claims, use, token)
        result = function(*args, **kwargs)
        del claims[token]  # not in a `finally`, whose own first line Ctrl-C could skip
    except BaseException:
        claims.pop(token, None)
        raise
    return result


def require_free(claims: Claims, use: Use, own: object = None) -> None:
    """Raise if another call's claim rules this use out."""
    for token, other in claims.copy().items():
        if token is not own and not (use.state == other.state == READING):
            raise RuntimeError(
                f"cannot {use.action} while the world is {other.state}. Force models, derivatives and events "
                "may only read their `state`, and one world must not be used from two threads at once"
            )
