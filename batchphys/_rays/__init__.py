"""Lays out a world for rays, and casts them."""
