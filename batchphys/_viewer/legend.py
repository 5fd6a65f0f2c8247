"""The words, the colour scale and the keys that go with a view."""

import html
from collections.abc import Collection, Iterable, Mapping

from . import enlarging, overlay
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
    return notes + enlarging.notes(framing.magnify, stage.enlargement)


def legend(
    notes: Iterable[str], stage: Stage, colouring: Colouring, parts: Collection[str], blank: Mapping[str, str]
) -> str:
    """Return HTML: the notes, what the colours mean, the key of the overlay, and why parts are `blank`."""
    lines = [
        html.escape("; ".join(notes)),
        _colour_key(colouring),
        _overlay_key(stage, [part for part in parts if part not in blank]),
        *(html.escape(f"{part}: none, since {reason}") for part, reason in blank.items()),
    ]
    return "<br>".join(filter(None, lines))


def _colour_key(colouring: Colouring) -> str:
    title, ends = html.escape(colouring.title), colouring.end_labels()
    if not ends:
        return " &nbsp;".join(_entry([colour], name) for name, colour in colouring.key().items())
    if len(ends) == 1:
        return _entry([RAMP[len(RAMP) // 2]], f"{title}: all {ends[0]}")
    stops = ",".join(map(_css, RAMP.tolist()))
    bar = f'<span style="{_BAR};background:linear-gradient(90deg,{stops})"></span>'
    return f"{title}: {ends[0]} {bar} {ends[1]}"


def _overlay_key(stage: Stage, parts: Collection[str]) -> str:
    entries = []
    has_forces = "contacts" in parts and stage.force_scale
    for part in (*parts, "forces") if has_forces else parts:
        names, text = "xyz" if part == "axes" else [part], "body X, Y, Z" if part == "axes" else part
        if scale := stage.line_scales.get(part):
            text += f" ({scale:g} m per {_UNITS[part]})"
        if part == "forces":
            text += f" ({stage.force_scale:g} m per N, capped)"
        entries.append(_entry([overlay.COLOURS[name] for name in names], text))
    return " &nbsp;".join(entries)


def _entry(colours: Iterable[Iterable[int]], text: str) -> str:
    swatches = "".join(f'<span style="color:{_css(colour)}">&#9632;</span>' for colour in colours)
    return f'<span style="white-space:nowrap">{swatches} {text}</span>'


def _css(colour: Iterable[int]) -> str:
    return f"rgb({','.join(map(str, colour))})"
