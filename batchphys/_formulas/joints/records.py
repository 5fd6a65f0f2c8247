"""What is kept for each joint, and the records that its kernels hand to each other."""

import math
from typing import NamedTuple

from ..._trace.ops import Real
from ..algebra import ZERO, Vector
from ..collision.records import Record
from ..rotation import IDENTITY

# What a joint holds. A cable and a rod differ only in their limits.
DISTANCE, BALL, HINGE, SLIDER, WELD = FORMS = range(5)
UNCHANGED = Vector((1.0,) * 4)


class Parameters(NamedTuple):
    """A joint's *coordinate* is its length, angle or travel. Files hold this record."""

    offsets: tuple[Vector, Vector] = (ZERO, ZERO)  # of the anchors, each in its body's axes or the world's
    break_force: Real = math.inf
    break_torque: Real = math.inf
    # From the joint's axes, whose Z is a hinge's or a slider's, to those of each body.
    frames: tuple[Vector, Vector] = (IDENTITY, IDENTITY)
    lower: Real = -math.inf  # of the coordinate; a cable's or a rod's length is the upper limit
    upper: Real = math.inf
    drive: Real = 0.0  # a `Drive`
    target: Real = 0.0
    max_effort: Real = math.inf
    max_speed: Real = math.inf


class Drive:
    """What a motor aims at."""

    NOTHING, SPEED, POSITION = 0.0, 1.0, 2.0


class JointState(NamedTuple):
    """What a joint's last step left. It is all zeros before the first. Files hold this record."""

    loads: Vector = Vector((0.0,) * 6)  # of its rows as the step ended, to start the next from
    force: Vector = ZERO  # on the first body, as a mean over the step
    torque: Vector = ZERO  # likewise, about its anchor
    # How much of a cable or a rod is out; or the travel or the whole angle, as a motor reckons it.
    coordinate: Real = 0.0
    has_run: Real = 0.0
    broken: Real = 0.0


class Link(NamedTuple):
    """What a jointed body offers, beside its `Mover`. Its mass is taken as 1."""

    attitude: Vector = IDENTITY  # of its principal axes, in the order of their moments
    moments: Vector = ZERO
    decay: Real = 0.0  # of its spin, per second
    torque: Vector = ZERO  # in world axes, as a mean over the step
    own_torque: Vector = ZERO  # and a further one in its principal axes
    angular_locks: Vector = ZERO  # 1 where it is locked
    # Its mass and moments over their means in this step. Its loads allow for that already, but impulses must.
    lightening: Vector = UNCHANGED


class Stance(NamedTuple):
    """How far a jointed body has gone in this step, and how it now responds."""

    shift: Vector = ZERO
    turn: Vector = IDENTITY  # a quaternion, in world axes
    inverse_masses: Vector = ZERO
    inverse_inertia: Vector = Vector((0.0,) * 6)  # the upper triangle


class Nudge(NamedTuple):
    """How its path through a substep departs from that of its velocities."""

    shift: Vector = ZERO  # this and the turn close its joints' gaps, and give it no speed
    turn: Vector = ZERO
    wobble: Vector = ZERO  # its angular acceleration with no torque


PARAMETERS = Record("joint parameters", Parameters())
STATES, LAST_STATES = Record("joint states", JointState()), Record("last joint states", JointState())
LINKS, STANCES = Record("links", Link()), Record("stances", Stance())
NUDGES = Record("nudges", Nudge())
