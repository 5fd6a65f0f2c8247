"""Why a function cannot be traced, and what to write instead."""

USE_STATE = (
    "A captured array cannot have a row for each body, since it would not follow its bodies. "
    "Keep it with world.add_state, and read it from `state`"
)


class UntraceableError(TypeError):
    """A marked function does something that a kernel cannot."""


class PlainArrayError(UntraceableError):
    """A traced value has met a plain array that does not hand over to it."""


def mixes_rows(what: str) -> UntraceableError:
    """Return the error for work across bodies."""
    return UntraceableError(
        f"{what} mixes rows, and a marked function sees each body alone. Work along the trailing axes, and "
        "choose bodies with a handle or a mask; or leave the function unmarked"
    )


def unknown(what: str) -> UntraceableError:
    """Return the error for a function that has no traced form."""
    return UntraceableError(
        f"{what} is not among the functions that can be traced. Write it with those that are, which the "
        "manual lists under Marked functions; or leave the function unmarked"
    )
