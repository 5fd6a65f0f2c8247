"""The frames of a recording that a page has room for, ready to draw."""

import bisect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._recording.fields import is_ragged
from .._recording.joints import KeptJoints, holding_at, most_at_once
from .._recording.layout import BODY, FIELD, JOINTS
from .._recording.memory import size_text
from .._recording.ragged import RAGGED
from .._recording.recording import Recording
from . import contacts, joints, overlay, trails
from .colours import Colouring, given_values
from .figures import Figures
from .labels import MOVE_BYTES
from .stage import Frame

_POSE_BYTES, _SCALE_BYTES, _COLOUR_BYTES = 28, 12, 3
_MESSAGE_BYTES = 300  # for each node that a frame moves
_FRAMES_PER_SECOND = 60


class Film:
    """Thins a recording to what a screen can show, and then to `budget` bytes."""

    def __init__(
        self,
        recording: Recording,
        columns: np.ndarray,
        color: Any,
        colouring: Colouring,
        parts: tuple[str, ...],
        speed: float,
        budget: float,
        labels: Mapping[int, str],
        trail_seconds: float | None,
    ) -> None:
        self._recording, self._columns, self._colouring, self._parts = recording, columns, colouring, parts
        self._contact_field = overlay.field_of("contacts", recording._header) if "contacts" in parts else None
        self.figures = Figures(recording._tables, columns)
        self.ids, self.labels = recording.ids[columns], labels
        self._span = float(recording.times[-1] - recording.times[0])
        self.trail_seconds = None if trail_seconds is None else min(trail_seconds, self._span)
        self._linkage = None
        if recording._header.get(JOINTS):
            linkage = joints.Linkage.among(KeptJoints.of_tables(recording._tables), self.ids)
            self._linkage = linkage if (linkage.ends >= 0).any() else None
        self._values = None
        if color is not None and colouring.field is None:
            self._values = given_values(color, len(recording.ids), len(recording))

        seconds = self._span / speed
        worth_showing = _spread(len(recording), math.ceil(min(seconds, 1e9) * _FRAMES_PER_SECOND - 1e-6) + 1)
        static = sum(
            12 * (len(c.surface.vertices) + len(c.surface.faces)) for c in self.figures.copies.values()
        )
        self.chosen = self._within(budget - static, self._frame_bytes(varying_bodies=False), worth_showing)
        present = recording._part("present", self.chosen, columns)
        if (present != present[:1]).any():
            self.chosen = self._within(budget - static, self._frame_bytes(varying_bodies=True), worth_showing)
        self.over_budget = len(self.chosen) < len(worth_showing)

        needed = {
            "positions",
            "quaternions",
            colouring.field,
            *(overlay.field_of(part, recording._header) for part in parts),
        }
        self.fields = {
            name: recording._part(FIELD + name, self.chosen, columns)
            for name in recording.fields
            if name in needed and not is_ragged(recording._header, name)
        }
        for index in range(len(self.chosen)):
            if (values := self._values_at(index)) is not None:
                colouring.widen(values)

    def frames(self) -> Iterator[Frame]:
        """Yield the chosen frames."""
        kinds = self._recording._tables[BODY + "shape_kinds"][self._columns]
        for index, number in enumerate(self.chosen):
            frame = {name: values[index] for name, values in self.fields.items()}
            frame["colours"] = self._colouring.paint(self._values_at(index), kinds)
            yield frame | self.contacts_at(number)

    def contacts_at(self, number: int) -> dict[str, np.ndarray]:
        """Return the contacts to draw in one of the recording's frames, if any are asked for."""
        field = self._contact_field
        return (
            contacts.of_bodies(field, self._recording._entries(field, number), self._columns) if field else {}
        )

    def linkage_at(self, number: int) -> joints.Linkage | None:
        """Return the joints that hold in one of the recording's frames, if the bodies ever have any."""
        linkage = self._linkage
        return None if linkage is None else linkage.only(holding_at(self._recording._tables, number))

    def _values_at(self, index: int) -> np.ndarray | None:
        if self._colouring.field is not None:
            return self._colouring.measure(self.fields[self._colouring.field][index])
        if self._values is None:
            return None
        return self._values[self.chosen[index] if len(self._values) > 1 else 0, self._columns]

    def _frame_bytes(self, varying_bodies: bool) -> int:
        timed = self._colouring.field is not None or (self._values is not None and len(self._values) > 1)
        per_copy = _POSE_BYTES + _SCALE_BYTES * varying_bodies
        per_copy += _COLOUR_BYTES * (timed or varying_bodies or "asleep" in self._parts)
        size = sum(per_copy * len(copies.owners) + _MESSAGE_BYTES for copies in self.figures.copies.values())
        size += sum(overlay.PARTS[part][1] * len(self._columns) + _MESSAGE_BYTES for part in self._parts)
        if field := self._contact_field:
            share = len(self._columns) / max(len(self._recording.ids), 1)
            size += int(contacts.BYTES[field] * share * self._recording._tables[RAGGED[field].counts].max())
        if self._linkage is not None:
            lines = most_at_once(self._recording._tables, self._linkage.line_counts())
            size += joints.LINE_BYTES * lines + _MESSAGE_BYTES * len(joints.STYLES)
        return max(size + MOVE_BYTES * len(self.labels), 1)

    def _within(self, budget: float, cost: int, frames: np.ndarray) -> np.ndarray:
        least = min(len(frames), 2)
        if budget < least * (first_cost := cost + self._trail_bytes(least)):
            raise ValueError(
                f"max_megabytes is too small: each frame of {len(self._columns):,} bodies takes "
                f"{size_text(first_cost)}, on top of their meshes. Raise it, or show fewer bodies with where="
            )
        counts = range(len(frames) + 1)
        most = bisect.bisect(counts, budget, key=lambda count: count * (cost + self._trail_bytes(count))) - 1
        return frames if most == len(frames) else _spread(len(self._recording), most)

    def _trail_bytes(self, frames: int) -> int:
        if not self.trail_seconds:
            return 0
        return trails.frame_bytes(len(self._columns), frames * self.trail_seconds / self._span)


def _spread(count: int, most: int) -> np.ndarray:
    """Return at most `most` of `count` frames at one stride, and the last one always."""
    stride = math.ceil((count - 1) / (most - 1)) if most > 1 else count
    return np.append(np.arange(0, count - 1, max(stride, 1))[: most - 1], count - 1)
