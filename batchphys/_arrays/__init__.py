"""Arrays of symbols that behave as NumPy's, so that a user's function can be traced."""

from . import elementwise, layout, lookups, products, reductions

# Importing them fills the table of the functions that traced arrays take.
__all__ = ["elementwise", "layout", "lookups", "products", "reductions"]
