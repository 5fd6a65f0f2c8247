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
from .._recording.fields import IMPACT_SPEEDS, offered_by, quantity_of
from .._recording.layout import PLANET
from .._recording.memory import size_text
from .._recording.recorder import Recorder
from .._recording.recording import Recording
from .._storage.bodies import listed
from .._storage.selection import Where, select_rows
from .._support import checks
from .._support.replacing import replacing
from .._world.base import WorldBase
from . import blanks, caption, clock, contacts, joints, overlay
from .colours import Colouring, warn_if_ambiguous
from .film import Film
from .framing import Framing
from .globe import chosen_planet
from .labels import Labels, chosen_texts
from .legend import legend, scale_notes
from .server import require_viser, start_server, stop_server
from .stage import Stage
from .trails import Trails, chosen_length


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
    labels: Any = None,
    trails: bool | float = False,
    speed: float | None = None,
    magnify: float | None = None,
    max_megabytes: float = 20.0,
    height: int = 500,
    planet: Planet | bool = True,
) -> View:
    """Make an interactive 3D view that plays offline, with pause, a slider and the simulated time.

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
    labels : bool, index, Group or dict, optional
        Write a number above these bodies, which are chosen as by `where`; True is all that are drawn. A dict
        such as ``{0: "Earth", swarm: "probe"}`` gives words. At most 200 bodies.
    trails : bool or float
        Draw each body's path over so many simulated seconds. True is from the start.
    speed : float, optional
        Simulated seconds per second of playing. By default 1, but a recording of more than 30 s is sped up
        to play in 12 to 30 s.
    magnify : float, optional
        Draw bodies this many times their size. By default only those too small to see are enlarged.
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
    speed = None if speed is None else checks.positive_number("speed", speed)
    height, trail_seconds = checks.whole_number("height", height, least=1), chosen_length(trails)
    magnify = None if magnify is None else checks.positive_number("magnify", magnify)
    budget = 1e6 * checks.positive_number("max_megabytes", max_megabytes)
    colouring = Colouring(color, color_range)
    planet = chosen_planet(planet)
    require_viser()
    columns = _columns(source, where)
    texts = chosen_texts(labels, lambda chosen: _columns(source, chosen), columns)
    if isinstance(source, Recording):
        recording, parts = source, overlay.chosen_parts(debug, source._header)
        setting = caption.setting_of(recording)
    else:
        parts = overlay.chosen_parts(debug, offered_by(source))
        recording = _snapshot(source, colouring, parts)
        setting = blanks.Setting.of_world(source)
    recording._require("show", "positions", "quaternions")
    colouring.require_among(recording._header)
    if not len(recording):
        raise ValueError("source must have at least one frame; the recording is empty")

    speed = speed or clock.default_speed(recording.times)
    color = color(source) if callable(color) else color
    warn_if_ambiguous(color, color_range, len(recording.ids), len(columns))
    film = Film(recording, columns, color, colouring, parts, speed, budget, texts, trail_seconds)
    notes = caption.summary_notes(recording, len(film.chosen), len(columns), speed)
    if film.over_budget:
        notes.append(f"thinned to fit {size_text(budget)}")
        warnings.warn(
            f"show kept {len(film.chosen):,} of {len(recording):,} frames to fit "
            f"max_megabytes={max_megabytes:g}. Raise it, or show fewer bodies with where=.",
            stacklevel=2,
        )
    summary = "; ".join(notes)
    notes += caption.unrecorded_notes(recording, parts, wants_all=debug is True)
    if planet is True:
        planet = PLANET in recording._header and Planet(*recording._header[PLANET])
    page = _render(recording, film, colouring, parts, speed, magnify, notes, planet or None, setting)
    view = View(page, recording.times[film.chosen], summary, height)
    if path is not None:
        view.save(path)
    return view


def _path(file: Any) -> str | os.PathLike[str]:
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"file must be a path; got {file!r}")
    return file


def _columns(source: Any, where: Where) -> np.ndarray:
    if isinstance(source, Recording):
        return source.columns(where)
    return listed(select_rows(source._simulation.bodies, where))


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


def _render(
    recording: Recording,
    film: Film,
    colouring: Colouring,
    parts: tuple[str, ...],
    speed: float,
    magnify: float | None,
    notes: list[str],
    planet: Planet | None,
    setting: blanks.Setting,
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
    if not len(planes):  # or else the caption gives the grid
        framing.measure(
            film.figures, ((film.fields["positions"][x], film.fields["quaternions"][x]) for x in framed)
        )
    times = recording.times[film.chosen]
    server = start_server(0)
    try:
        stage = Stage(server, framing, setting.collides)
        stage.enlarges = magnify is None
        radii = stage.drawn_radii(film.figures)
        stage.floors.draw(planes, framing, framing.radius)
        stage.landscape.draw(recording._scenery, stage.landscape.focus, framing)
        for part in {"velocities", "spins"}.intersection(parts):
            vectors = film.fields[overlay.PARTS[part][0]][sparse]
            stage.line_scales[part] = overlay.line_scale(vectors, radii)
        samples = map(film.contacts_at, film.chosen)  # all, since a lone impact may be in any
        forces = (sample[contacts.FORCES] for sample in samples if contacts.FORCES in sample)
        stage.force_scale = contacts.force_scale(forces, radii)
        serializer = server.get_scene_serializer()
        labels = Labels(server.scene, film.labels)
        trails = Trails(server.scene, film.trail_seconds) if film.trail_seconds else None
        for frame, number, pause in zip(film.frames(), film.chosen, clock.pauses(times, speed), strict=True):
            stage.globe.draw(framing, float(recording.times[number]))
            stage.draw(film.figures, frame, parts, film.linkage_at(number))
            labels.draw(framing, frame["positions"], radii)
            if trails:
                trails.extend(recording.times[number], film.ids, frame["positions"], frame["colours"])
                trails.draw(framing)
            serializer.insert_sleep(float(pause))
        page = serializer.as_html()
    finally:
        stop_server(server)
    blank = blanks.reasons(parts, film.frames(), setting)
    words = legend(
        notes + scale_notes(stage) + caption.stray_notes(framing.strays), stage, colouring, parts, blank
    )
    return caption.captioned(page, words, clock.clock_html(times, speed))
