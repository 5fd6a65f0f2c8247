"""Poses and attitudes that are carried on outside a world."""
