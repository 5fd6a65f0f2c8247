"""Terrain and obstacles: their tables, and where a convex part touches them."""
