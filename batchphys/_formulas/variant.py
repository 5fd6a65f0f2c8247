"""What a step is made of."""

from typing import NamedTuple

from .contact.manifold import ContactOptions
from .forcing import Forcing
from .instant import Setter
from .methods.integrator import Integrator
from .steering import Input
from .watches import Watches


class Variant(NamedTuple):
    """With the fields in use, this decides which operations a step is made of."""

    integrator: Integrator
    sleeping: bool
    contact: ContactOptions | None
    forcing: Forcing
    inputs: tuple[Input, ...]
    controllers: tuple[Setter, ...]
    watches: Watches | None
    keeps_slopes: bool  # for events that are found in Python
    collides: bool = False  # then planes are among the things that it collides with, and `contact` is None
    joins: bool = False  # jointed bodies then meet scenery in the solver of collisions, with or without those

    @property
    def couples(self) -> bool:
        """Whether the step pauses for that solver."""
        return self.collides or self.joins

    @property
    def lands(self) -> bool:
        """Whether events are told of a `Landing`."""
        return self.touches or self.joins

    @property
    def touches(self) -> bool:
        """Whether contact of either sort may change the free step."""
        return self.collides or bool(self.contact)

    @property
    def has_substeps(self) -> bool:
        """Whether a body may take a step in several parts."""
        return self.integrator.controls_error or bool(self.watches and self.watches.acting)
