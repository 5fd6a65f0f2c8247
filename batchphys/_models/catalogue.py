"""The built-in models, by the names that files hold."""

from .builtin import BuiltinModel
from .drag import Drag
from .gravity import CentralGravity, GravityGradient
from .springs import AnchorSpring, Spring

BUILTIN_MODELS: dict[str, type[BuiltinModel]] = {
    kind._name: kind for kind in (Drag, CentralGravity, GravityGradient, AnchorSpring, Spring)
}
