"""Move thousands to millions of rigid bodies at once, from NumPy."""

from . import _former_homes, atmosphere, plot, quaternion
from ._derivatives.results import DerivativeWarning, Path
from ._geometry.obstacle import Obstacle
from ._geometry.plane import Plane
from ._geometry.planet import WGS84, Planet
from ._geometry.shapes import Box, Capsule, Compound, Cone, Cylinder, Mesh, Shape, Sphere
from ._geometry.terrain import Terrain
from ._joints.kinds import BallJoint, Cable, Hinge, Joint, Rod, Slider, Weld
from ._kinematics.gyro import integrate_gyro
from ._kinematics.transform import integrate_transform
from ._models.drag import Drag
from ._models.gravity import CentralGravity, GravityGradient
from ._models.mark import jit
from ._models.springs import AnchorSpring, Spring
from ._models.state import Loads, State
from ._rays.hits import Hits
from ._recording.recorder import Recorder
from ._recording.recording import Recording
from ._stepping.failures import FailureWarning, JointWarning
from ._stepping.profiler import Profiler
from ._stepping.rounding import RoundingWarning
from ._storage.options import RK4, Adaptive, Collisions, Euler, Sleep, Verlet
from ._storage.selection import Group
from ._storage.touches import Contacts
from ._viewer.live import LiveView
from ._viewer.page import View, show
from ._world.ensemble import run_parts, run_study
from ._world.event import Event
from ._world.joint import Joints
from ._world.stepping import DroppedTimeWarning
from ._world.world import World

__version__ = "0.1.0"

_former_homes.register()

__all__ = [
    "RK4",
    "WGS84",
    "Adaptive",
    "AnchorSpring",
    "BallJoint",
    "Box",
    "Cable",
    "Capsule",
    "CentralGravity",
    "Collisions",
    "Compound",
    "Cone",
    "Contacts",
    "Cylinder",
    "DerivativeWarning",
    "Drag",
    "DroppedTimeWarning",
    "Euler",
    "Event",
    "FailureWarning",
    "GravityGradient",
    "Group",
    "Hinge",
    "Hits",
    "Joint",
    "JointWarning",
    "Joints",
    "LiveView",
    "Loads",
    "Mesh",
    "Obstacle",
    "Path",
    "Plane",
    "Planet",
    "Profiler",
    "Recorder",
    "Recording",
    "Rod",
    "RoundingWarning",
    "Shape",
    "Sleep",
    "Slider",
    "Sphere",
    "Spring",
    "State",
    "Terrain",
    "Verlet",
    "View",
    "Weld",
    "World",
    "atmosphere",
    "integrate_gyro",
    "integrate_transform",
    "jit",
    "plot",
    "quaternion",
    "run_parts",
    "run_study",
    "show",
]
