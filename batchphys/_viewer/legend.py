"""The words and the colour scale that go with a view."""

import html
from collections.abc import Collection, Iterable

from . import overlay
from .colours import RAMP, Colouring
from .stage import Stage

_BAR = "display:inline-block;width:7em;height:.7em"
_UNITS = {"velocities": "m/s", "spins": "rad/s"}


def scale_notes(stage: Stage) -> list[str]:
    """Say how large things are."""
    framing = stage.framing
    notes = [f"grid: {stage.grid_cell:g} m" if len(stage.planes) else f"{framing.width:.3g} m across"]
    if stage.is_thinned:
        notes.append("scenery is thinned, least near the bodies")
    return notes if framing.magnify == 1 else [*notes, f"bodies drawn {framing.magnify:,g} times their size"]


def legend(notes: Iterable[str], stage: Stage, colouring: Colouring, parts: Collection[str]) -> str:
    """Return HTML: the notes, the colour scale, and the key of the overlay."""
    lines = [html.escape("; ".join(notes))]
    if colouring.has_scale and colouring.limits:
        low, high = colouring.limits
        stops = ",".join(map(_css, RAMP.tolist()))
        bar = f'<span style="{_BAR};background:linear-gradient(90deg,{stops})">'
        lines.append(f"{html.escape(colouring.title)}: {low:.3g} {bar}</span> {high:.3g}")
    keys = []
    has_forces = "contacts" in parts and stage.force_scale
    for part in (*parts, "forces") if has_forces else parts:
        names, text = "xyz" if part == "axes" else [part], "body X, Y, Z" if part == "axes" else part
        if scale := stage.line_scales.get(part):
            text += f" ({scale:g} m per {_UNITS[part]})"
        if part == "forces":
            text += f" ({stage.force_scale:g} m per N, capped)"
        swatches = "".join(
            f'<span style="color:{_css(overlay.COLOURS[name])}">&#9632;</span>' for name in names
        )
        keys.append(f'<span style="white-space:nowrap">{swatches} {text}</span>')
    return "<br>".join([*lines, " &nbsp;".join(keys)] if keys else lines)


def _css(colour: Iterable[int]) -> str:
    return f"rgb({','.join(map(str, colour))})"
