"""Shapes, meshes and planes, as users describe them."""
