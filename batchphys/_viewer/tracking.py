"""Keep a moving scene in front of a camera that stands still, by moving and scaling what is drawn."""

import math

import numpy as np

from .framing import Framing

# A camera looks down by 23 degrees, so it would go under a planet's ground if up turned much more than this.
_SAME_UP = math.cos(math.radians(15))


class Tracker:
    """Chooses the box of each live frame. Like a patient camera operator, it moves only when it has to.

    The box grows to hold the scene, and is dragged along once it would hold too much empty space. Both happen
    as smoothly as the bodies move. `eye` is where a new page's camera stands, as drawn; it sees all the box.
    """

    def __init__(self, scene: Framing, followed: np.ndarray | None) -> None:
        if followed is not None:
            scene = scene.around(followed, _half_sides_about(followed, scene))
        self.framing, self.up = scene, scene.axes[:, 2]
        self.eye = scene.drawn(scene.best_eye())
        self._first_size, self._had_bodies = 2 * scene.half_sides.max(), bool(len(scene.watched))

    def can_reach(self, scene: Framing) -> bool:
        """Say whether this camera suits the scene. Bodies may have come, or gone round their planet."""
        is_upright = bool(scene.axes[:, 2] @ self.up > _SAME_UP)
        return not len(scene.watched) or (self._had_bodies and is_upright)

    def keep_up(self, scene: Framing, followed: np.ndarray | None) -> None:
        """Move the box to hold the scene, with the point `followed` in the middle if there is one."""
        held = self.framing
        if not len(scene.watched):
            self.hold(scene)
            return
        # With the first size as slack, a heap that settles or a ball that bounces does not move the picture.
        slack = max(self._first_size, 2 * scene.half_sides.max())
        if followed is not None:
            needed = _half_sides_about(followed, scene)
            centre, half_sides = followed, held.half_sides.clip(needed, needed + slack / 2)
        else:
            low, high = scene.corners()
            held_low, held_high = held.corners()
            if (low >= held_low).all() and (high <= held_high).all() and held.half_sides.max() <= slack:
                self.hold(scene)
                return
            if (low < held_high + slack).all() and (high > held_low - slack).all():  # else it has jumped
                low, high = held_low.clip(low - slack, low), held_high.clip(high, high + slack)
            centre, half_sides = (low + high) / 2, (high - low) / 2
        self.framing = scene.around(centre, half_sides, self.eye)

    def hold(self, scene: Framing) -> None:
        """Leave the box exactly where it is."""
        self.framing = scene.framed_as(self.framing)


def _half_sides_about(middle: np.ndarray, scene: Framing) -> np.ndarray:
    return np.abs(scene.centre - middle) + scene.half_sides
