"""Joints: their geometry, and their passes in the solver that collisions use."""
