"""Joints as users describe and read them."""
