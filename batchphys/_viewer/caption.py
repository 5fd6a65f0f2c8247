"""What an offline page says about its recording, and where that goes in the player's HTML."""

from collections.abc import Collection

from .._recording.fields import CONTACT_POINTS
from .._recording.layout import COLLIDES
from .._recording.recording import Recording
from . import overlay
from .blanks import Setting

_CAPTION = (
    '<div id="batchphys-legend" style="position:fixed;top:10px;right:56px;text-align:right;'
    "z-index:5;padding:2px 6px;font:12px/1.5 sans-serif;color:#333;background:#fffc;"
    'pointer-events:none">{}</div>'
)


def summary_notes(recording: Recording, frames: int, bodies: int, speed: float) -> list[str]:
    """Say how many bodies and frames the page holds, and from which times."""
    first, last = recording.times[[0, -1]]
    counted = f"{bodies:,} {'body' if bodies == 1 else 'bodies'}"
    if len(recording) == 1:
        return [f"{counted} at {first:.6g} s"]
    kept = "" if frames == len(recording) else f"{frames:,} of "
    pace = "" if speed == 1 else f" at {speed:g} times real time"
    return [counted, f"{first:.6g} to {last:.6g} s{pace}", f"{kept}{len(recording):,} frames"]


def stray_notes(strays: int) -> list[str]:
    """Say how many bodies the camera leaves out, at some time or throughout."""
    return [f"{strays:,} {'stray' if strays == 1 else 'strays'} left out of the frame"] if strays else []


def setting_of(recording: Recording) -> Setting:
    """Return what the recorded world allowed."""
    has_ground = bool(len(recording._tables["planes"]) or recording._scenery)
    return Setting(has_ground, bool(recording._header.get(COLLIDES)))


def unrecorded_notes(recording: Recording, parts: Collection[str], wants_all: bool) -> list[str]:
    """Say what the overlay lacks because its field was not recorded."""
    notes, setting = [], setting_of(recording)
    expected = ["velocities", "spins", *(["contacts"] if setting.has_ground or setting.collides else [])]
    if wants_all and (missing := [part for part in expected if part not in parts]):
        names = filter(None, (", ".join(missing[:-1]), missing[-1]))
        notes.append(f"{' and '.join(names)} were not recorded")
    if "contacts" in parts and overlay.field_of("contacts", recording._header) == CONTACT_POINTS:
        notes.append('no contact forces, which need the field "contacts"')
    return notes


def captioned(player: str, legend: str, clock: str) -> str:
    """Return the player's page with our title, caption and clock."""
    start, end, rest = player.replace("<title>Viser<", "<title>batchphys<", 1).rpartition("</body>")
    return start + _CAPTION.format(legend) + clock + end + rest
