"""The geometry of a planet in a picture: its surface, its lines, and what it hides."""

from typing import Any

import numpy as np

from .._geometry.planet import Planet

# Rings about the place nearest to the scene, in radians. The close ones make the ground true under a rocket.
_RINGS = np.concatenate(([0], np.geomspace(1e-5, 0.05, 18), np.linspace(0.1, np.pi, 48)))
_SECTORS = 64
_LINE_DEGREES, _SEGMENT_DEGREES = 30, 3
_LINE_LIFT = 1.002  # more than a segment sags, so that no line dips under the surface


def chosen_planet(planet: Any) -> Planet | bool:
    """Check the argument of a view."""
    if not isinstance(planet, Planet | bool | np.bool_):
        raise TypeError(f"planet must be True, False or a Planet, such as bp.WGS84; got {planet!r}")
    return planet if isinstance(planet, Planet) else bool(planet)


def semi_axes(planet: Planet) -> np.ndarray:
    """Return its radii along X, Y and Z."""
    return planet.radius * np.array((1, 1, 1 - planet.flattening))


def surface(planet: Planet, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices and outward faces, which are finest under the point `near`."""
    pole = near / semi_axes(planet) if near.any() else np.array((0, 0, 1.0))
    pole /= np.linalg.norm(pole)
    across = np.cross(np.eye(3)[np.argmin(np.abs(pole))], pole)
    across /= np.linalg.norm(across)
    turns = np.linspace(0, 2 * np.pi, _SECTORS, endpoint=False)[:, None]
    spokes = np.cos(turns) * across + np.sin(turns) * np.cross(pole, across)
    rings = _RINGS[:, None, None]
    vertices = (np.cos(rings) * pole + np.sin(rings) * spokes).reshape(-1, 3)
    here = np.arange(len(vertices)).reshape(-1, _SECTORS)
    beside = np.roll(here, -1, axis=1)
    corners = (here[:-1], here[1:], beside[1:]), (here[:-1], beside[1:], beside[:-1])
    return vertices * semi_axes(planet), np.stack([np.stack(x, axis=-1) for x in corners]).reshape(-1, 3)


def graticule(planet: Planet) -> np.ndarray:
    """Return the parallels and the meridians at time zero, as segments (M, 2, 3)."""
    along = np.arange(0, 361, _SEGMENT_DEGREES)
    parallels = np.meshgrid(np.arange(_LINE_DEGREES - 90, 90, _LINE_DEGREES), along, indexing="ij")
    meridians = np.meshgrid(along[along <= 180] - 90, np.arange(0, 360, _LINE_DEGREES))
    curves = [
        planet.position(np.radians(north), np.radians(east), 0.0) for north, east in (parallels, meridians)
    ]
    segments = [np.stack((curve[:, :-1], curve[:, 1:]), axis=2).reshape(-1, 2, 3) for curve in curves]
    return np.concatenate(segments) * _LINE_LIFT


def is_inside(planet: Planet, places: np.ndarray) -> np.ndarray:
    """Say which of the places (N, 3) are under the surface."""
    return np.linalg.norm(places / semi_axes(planet), axis=1) < 1


def is_behind(planet: Planet, places: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Say which of the places (N, 3) are above the surface, and hidden from `eye` by the planet."""
    sides, ways = semi_axes(planet), eye - places
    with np.errstate(all="ignore"):
        shares = -(places * ways / sides**2).sum(axis=1) / ((ways / sides) ** 2).sum(axis=1)
        deepest = places + shares.clip(0, 1)[:, None] * ways
        return is_inside(planet, deepest) & ~is_inside(planet, places)
