"""Recording a run."""

from .base import WorldBase


class WorldRecording(WorldBase):
    """The part of `World` that records."""

    __slots__ = ()
