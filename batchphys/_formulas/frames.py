"""Axes round a normal."""

from .._trace.ops import copysign
from .algebra import Matrix, Vector


def frame_about(normal: Vector) -> Matrix:
    """Return two tangents and the normal, as the rows of a rotation."""
    x, y, z = normal
    # The mirror that swaps the normal with the farther pole takes X and Y to tangents.
    sign = copysign(1.0, z)
    scale = 1.0 / (1.0 + abs(z))
    mixed = -(x * y * scale)
    across = Vector((1.0 - x * x * scale, mixed, -(x * sign)))
    return Matrix((across * sign, Vector((mixed, 1.0 - y * y * scale, -(y * sign))), normal))
