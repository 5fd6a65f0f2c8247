"""`show`: one HTML page that plays offline."""

import html
import os
import tempfile
import warnings
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._geometry.planet import Planet
from .._recording.fields import CONTACT_POINTS, IMPACT_SPEEDS, offered_by, quantity_of
from .._recording.layout import COLLIDES, PLANET
from .._recording.memory import size_text
from .._recording.recorder import Recorder
from .._recording.recording import Recording
from .._storage.bodies import listed
from .._storage.selection import Where, select_rows
from .._support import checks
from .._support.replacing import replacing
from .._world.base import WorldBase
from . import contacts, joints, overlay
from .colours import Colouring
from .film import Film
from .framing import Framing
from .globe import chosen_planet
from .legend import legend, scale_notes
from .server import require_viser, start_server, stop_server
from .stage import Stage

_CAPTION = (
    '<div id="batchphys-legend" style="position:fixed;top:10px;right:56px;text-align:right;'
    "z-index:5;padding:2px 6px;font:12px/1.5 sans-serif;color:#333;background:#fffc;"
    'pointer-events:none">{}</div>'
)


class View:
    """A page from `show`. As the value of a notebook cell, it plays in that cell.

    Attributes
    ----------
    html : str
        The whole page. It needs no network and no server.
    times : ndarray, shape (F,)
        The times of the frames that it holds, in seconds.
    """

    __slots__ = ("_height", "_summary", "html", "times")

    def __init__(self, page: str, times: np.ndarray, summary: str, height: int) -> None:
        self.html, self.times, self._summary, self._height = page, times, summary, height

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the page. If that fails, an old file of that name is left whole.

        Parameters
        ----------
        file : str or path
        """
        with replacing(_path(file)) as stream:
            stream.write(self.html.encode())

    def open(self) -> Path:
        """Save the page to a temporary file, open that in the default browser, and return its path."""
        path = Path(tempfile.mkdtemp(prefix="batchphys-")) / "view.html"
        self.save(path)
        webbrowser.open(path.as_uri())
        return path

    def _repr_html_(self) -> str:
        return inline_frame(f'srcdoc="{html.escape(self.html)}"', self._height)

    def __repr__(self) -> str:
        size = size_text(len(self.html))
        return f"<View: {self._summary}; {size}. Outside a notebook, use open() or save(file)>"


def inline_frame(source: str, height: int) -> str:
    """Return the HTML that puts a page in a notebook cell."""
    return (
        f'<div><iframe {source} width="100%" height="{height}" style="border:1px solid #ddd"></iframe></div>'
    )


def show(
    source: Any,
    file: str | os.PathLike[str] | None = None,
    *,
    where: Where = None,
    color: Any = None,
    color_range: tuple[float, float] | None = None,
    debug: bool | str | Iterable[str] = False,
    speed: float = 1.0,
    magnify: float | None = None,
    max_megabytes: float = 20.0,
    height: int = 500,
    planet: Planet | bool = True,
) -> View:
    """Make an interactive 3D view that plays offline, with pause and a time slider.

    It needs the extra `view`.

    Parameters
    ----------
    source : Recording or World
        A world is shown as it is now, and is not stepped. To watch it run, use `LiveView`.
    file : str or path, optional
        Also save the page as this HTML file.
    where : index or Group, optional
        The bodies to draw: rows of a world, or as in `Recording.columns`.
    color : str, array_like or callable, optional
        "speed", "spin", "height" or a field's name (a vector gives its length); values of shape (N,) or
        (T, N); RGB of shape (3,) or (N, 3), from 0 to 1 or as integers to 255; or a function of `source` that
        returns such an array. N counts all bodies of `source`. By default each kind of shape has a colour.
    color_range : (float, float), optional
        The values at the two ends of the colour scale. By default the least and the greatest.
    debug : bool, str or sequence of str
        Overlay "axes", "velocities", "spins", "asleep" and "contacts". True is all that were recorded.
    speed : float
        Simulated seconds per second of playing.
    magnify : float, optional
        Draw bodies this many times their size. By default 1, unless they would be too small to see.
    max_megabytes : float
        The budget for the frames. Beyond it, they are thinned evenly, with a warning.
    height : int
        Of the view in a notebook, in pixels.
    planet : Planet or bool
        The planet to draw at the origin. True is that of the world's `Drag` or `CentralGravity`, if any.

    Returns
    -------
    View
    """
    if not isinstance(source, Recording | WorldBase):
        raise TypeError(f"source must be a Recording or a World; got {type(source).__name__}")
    path = None if file is None else _path(file)
    speed, height = checks.positive_number("speed", speed), checks.whole_number("height", height, least=1)
    magnify = None if magnify is None else checks.positive_number("magnify", magnify)
    budget = 1e6 * checks.positive_number("max_megabytes", max_megabytes)
    colouring = Colouring(color, color_range)
    planet = chosen_planet(planet)
    require_viser()
    if isinstance(source, Recording):
        recording, columns, parts = source, source.columns(where), overlay.chosen_parts(debug, source._header)
    else:
        columns, parts = (
            listed(select_rows(source._simulation.bodies, where)),
            overlay.chosen_parts(debug, offered_by(source)),
        )
        recording = _snapshot(source, colouring, parts)
    recording._require("show", "positions", "quaternions")
    colouring.require_among(recording._header)
    if not len(recording):
        raise ValueError("source must have at least one frame; the recording is empty")

    film = Film(
        recording, columns, color(source) if callable(color) else color, colouring, parts, speed, budget
    )
    notes = _notes(recording, film, len(columns), speed)
    if film.over_budget:
        notes.append(f"thinned to fit {size_text(budget)}")
        warnings.warn(
            f"show kept {len(film.chosen):,} of {len(recording):,} frames to fit "
            f"max_megabytes={max_megabytes:g}. Raise it, or show fewer bodies with where=.",
            stacklevel=2,
        )
    summary = "; ".join(notes)
    may_touch = len(recording._tables["planes"]) or recording._scenery or recording._header.get(COLLIDES)
    if debug is True and "contacts" not in parts and may_touch:
        notes.append("contacts were not recorded")
    elif "contacts" in parts and overlay.field_of("contacts", recording._header) == CONTACT_POINTS:
        notes.append('no contact forces, which need the field "contacts"')
    if planet is True:
        planet = PLANET in recording._header and Planet(*recording._header[PLANET])
    page = _render(recording, film, colouring, parts, speed, magnify, notes, planet or None)
    view = View(page, recording.times[film.chosen], summary, height)
    if path is not None:
        view.save(path)
    return view


def _path(file: Any) -> str | os.PathLike[str]:
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"file must be a path; got {file!r}")
    return file


def _snapshot(world: Any, colouring: Colouring, parts: tuple[str, ...]) -> Recording:
    offered = offered_by(world)
    colouring.require_among(offered)
    fields = "positions", "quaternions", colouring.field, *(overlay.field_of(part, offered) for part in parts)
    recorder = Recorder(world, fields=[field for field in fields if field])
    recorder.capture()
    recording = recorder.recording()
    if quantity_of(recording._header, IMPACT_SPEEDS):  # a first frame has none, so show the last call's
        recording[IMPACT_SPEEDS][0] = world.impact_speeds
    return recording


def _notes(recording: Recording, film: Film, count: int, speed: float) -> list[str]:
    first, last = recording.times[[0, -1]]
    bodies = f"{count:,} {'body' if count == 1 else 'bodies'}"
    if len(recording) == 1:
        return [f"{bodies} at {first:.6g} s"]
    kept = "" if len(film.chosen) == len(recording) else f"{len(film.chosen):,} of "
    pace = "" if speed == 1 else f" at {speed:g} times real time"
    return [bodies, f"{first:.6g} to {last:.6g} s{pace}", f"{kept}{len(recording):,} frames"]


def _render(
    recording: Recording,
    film: Film,
    colouring: Colouring,
    parts: tuple[str, ...],
    speed: float,
    magnify: float | None,
    notes: list[str],
    planet: Planet | None,
) -> str:
    planes, radii = recording._tables["planes"], film.figures.radii
    sparse = slice(None, None, len(film.chosen) // 200 + 1)
    framed = [*range(len(film.chosen))[sparse], -1]
    framing = Framing(
        [joints.worth_framing(film.fields["positions"][x], film.linkage_at(film.chosen[x])) for x in framed],
        radii,
        planes,
        recording._scenery,
        magnify,
        planet=planet,
    )
    pauses = np.diff(recording.times[film.chosen]) / speed
    server = start_server(0)
    try:
        stage = Stage(server, framing, bool(recording._header.get(COLLIDES)))
        stage.floors.draw(planes, framing, framing.radius)
        stage.landscape.draw(recording._scenery, stage.landscape.focus, framing)
        for part in {"velocities", "spins"}.intersection(parts):
            vectors = film.fields[overlay.PARTS[part][0]][sparse]
            stage.line_scales[part] = overlay.line_scale(vectors, radii * framing.magnify)
        samples = map(film.contacts_at, film.chosen)  # all, since a lone impact may be in any
        forces = (sample[contacts.FORCES] for sample in samples if contacts.FORCES in sample)
        stage.force_scale = contacts.force_scale(forces, radii * framing.magnify)
        serializer = server.get_scene_serializer()
        waits = (*pauses, pauses[-1] if len(pauses) else 0)
        for frame, number, pause in zip(film.frames(), film.chosen, waits, strict=True):
            stage.globe.draw(framing, float(recording.times[number]))
            stage.draw(film.figures, frame, parts, film.linkage_at(number))
            serializer.insert_sleep(float(pause))
        page = serializer.as_html()
    finally:
        stop_server(server)
    start, end, rest = page.rpartition("</body>")
    return start + _CAPTION.format(legend(notes + scale_notes(stage), stage, colouring, parts)) + end + rest
