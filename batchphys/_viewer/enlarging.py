"""Draw larger the bodies that would be too small to see, whatever the size of the others."""

import math

import numpy as np

_LEAST_RADIUS = 1 / 100  # of the scene's; about 3 pixels in a notebook
_CROWDED = 0.2  # over the root of their number, the radius at which bodies begin to merge into a blot
_TOLERATED = 2.0  # true sizes are worth keeping until a body is this many times under the least radius


def factors(radii: np.ndarray, scene_radius: float) -> np.ndarray:
    """Return how many times its size to draw each body. No body outgrows one that is truly larger."""
    least = scene_radius * min(_LEAST_RADIUS, _CROWDED / math.sqrt(max(len(radii), 1)))
    wanted = least / np.where(radii > 0, radii, least)
    return np.maximum(wanted, 1) if (wanted > _TOLERATED).any() else np.ones(len(radii))


def notes(magnify: float, extra: np.ndarray) -> list[str]:
    """Say how much bodies are enlarged: all by `magnify`, and each by its `extra` factor."""
    if not (extra > 1).any():
        return [] if magnify == 1 else [f"bodies drawn {magnify:,g} times their size"]
    least, most = (f"{float(f'{magnify * factor:.2g}'):,.12g}" for factor in (extra.min(), extra.max()))
    if least == most:
        return [f"bodies drawn {most} times their size"]
    if magnify * extra.min() == 1:
        return [f"small bodies drawn up to {most} times their size"]
    return [f"bodies drawn {least} to {most} times their size"]
