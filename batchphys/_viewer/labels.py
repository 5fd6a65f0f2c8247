"""Words that travel with chosen bodies on an offline page."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .framing import Framing

MOVE_BYTES = 100  # that a label adds to a frame
_MOST = 200  # more would cover the picture


def chosen_texts(labels: Any, select: Callable[[Any], np.ndarray], shown: np.ndarray) -> dict[int, str]:
    """Return the text that `labels` asks for, by the body's place among those `shown`."""
    if labels is None or isinstance(labels, bool | np.bool_):
        texts = {int(body): str(body) for body in shown} if labels else {}
    elif isinstance(labels, Mapping):
        texts = {}
        for where, text in labels.items():
            if not isinstance(text, str):
                raise TypeError(f"labels must map bodies to strings; got {text!r} for {where!r}")
            bodies = _selected(select, where)
            texts |= {body: text if len(bodies) == 1 else f"{text} {body}" for body in bodies}
    else:
        texts = {body: str(body) for body in _selected(select, labels)}
    if len(texts) > _MOST:
        raise ValueError(
            f"labels must choose at most {_MOST} bodies, or none can be read; got {len(texts):,}"
        )
    if left_out := np.setdiff1d(list(texts), shown).tolist():
        raise ValueError(f"labels must choose bodies that are drawn, but where= leaves out {left_out}")
    return {int(np.argmax(shown == body)): text for body, text in texts.items()}


def _selected(select: Callable[[Any], np.ndarray], where: Any) -> list[int]:
    try:
        return select(where).tolist()
    except (TypeError, ValueError, IndexError) as error:
        raise type(error)(f"labels must choose bodies as where= does, or map them to text: {error}") from None


class Labels:
    """Keeps each text just above its body."""

    def __init__(self, scene: Any, texts: Mapping[int, str]) -> None:
        self._nodes = {
            place: scene.add_label(f"/labels/{place}", text, anchor="bottom-center")
            for place, text in texts.items()
        }

    def draw(self, framing: Framing, positions: np.ndarray, radii: np.ndarray) -> None:
        """Move the labels. That of a body with no finite position is hidden."""
        for place, node in self._nodes.items():
            above = framing.drawn(positions[place] + radii[place] * framing.axes[:, 2])
            is_there = bool(np.isfinite(above).all())
            if is_there:
                node.position = above
            if node.visible != is_there:
                node.visible = is_there
