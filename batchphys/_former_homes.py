"""A pickle names each class by its module. This keeps those from before a class moved readable."""

import importlib
import sys

_MOVED = {
    "_event": "_world.event",
    "_meshes": "_geometry.meshes",
    "_options": "_storage.options",
    "_plane": "_geometry.plane",
    "_profiler": "_stepping.profiler",
    "_shapes": "_geometry.shapes",
}


def register() -> None:
    """Make each former module name stand for the present module."""
    for former, present in _MOVED.items():
        sys.modules[f"{__package__}.{former}"] = importlib.import_module(f"{__package__}.{present}")
