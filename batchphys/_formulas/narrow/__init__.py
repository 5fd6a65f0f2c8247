"""The narrow phase: where two convex parts touch, or will within a step."""

from .pair import FACET, PLANE, Manifold, Part
from .sizes import extents, inner_radius, reach
from .touch import touch

__all__ = ["FACET", "PLANE", "Manifold", "Part", "extents", "inner_radius", "reach", "touch"]
