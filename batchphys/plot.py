"""Plots of recordings. They need the extra `plot` (Matplotlib).

Each function draws on `ax`, or on a new figure, and returns the axes. A few bodies get a line each. Many get
their median, in bands that hold the middle 50%, the middle 90%, and all of them.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._recording import conserved
from ._recording.fields import is_ragged, quantity_of
from ._recording.layout import COLLIDES, JOINTS
from ._recording.recording import Recording
from ._storage.selection import Where
from ._support import checks as _checks
from ._support.extras import require

__all__ = ["components", "drift", "paths"]

_BANDS = {"all": (0, 1, 0.08), "90%": (0.05, 0.95, 0.15), "50%": (0.25, 0.75, 0.25)}  # ends, and opacity
_PLANES = ("xy", "xz", "yz", "yx", "zx", "zy", "xyz")
_DRIFTS = {
    "energy": ("energy", "J"),
    "linear_momentum": ("linear momentum", "kg m/s"),
    "angular_momentum": ("angular momentum", "kg m^2/s"),
}
_EACH_WITH_COLLISIONS = "colliding bodies trade it; see total=True"
_TOTAL_WITH_COLLISIONS = {
    "energy": "includes losses in contact, and the work of kinematic bodies",
    **dict.fromkeys(
        ("linear_momentum", "angular_momentum"),
        "planes and static, kinematic or omitted bodies add to it",
    ),
}
_EACH_WITH_JOINTS = "joined bodies trade it; see total=True"
_TOTAL_WITH_JOINTS = {
    "energy": "includes losses in joints, and the work of motors and winches",
    **dict.fromkeys(
        ("linear_momentum", "angular_momentum"),
        "joints to the world and to static, kinematic or omitted bodies add to it",
    ),
}


def paths(
    recording: Recording, plane: str = "xz", *, where: Where = None, max_lines: int = 20, ax: Any = None
) -> Any:
    """Plot where bodies went, to equal scales, with a dot at the end of each line.

    With more than `max_lines` bodies, that many are drawn, evenly chosen. In a flat plot, shading then shows
    where all of them spent their time.

    Parameters
    ----------
    recording : Recording
    plane : str
        The world axes to plot across and up, such as "xy" or "xz". "xyz" is a 3D plot.
    where : Group, str or index, optional
        Bodies, as in `Recording.columns`.
    max_lines : int
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _checks.one_of("plane", plane, _PLANES)
    max_lines = _checks.whole_number("max_lines", max_lines)
    points = _part(recording, where, "paths", "positions").positions[
        ..., ["xyz".index(axis) for axis in plane]
    ]
    points = np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, np.nan)
    ax, count = _axes(ax, solid=plane == "xyz"), points.shape[1]
    crowded = count > max_lines
    if crowded and plane != "xyz":
        _shade(ax, points.reshape(-1, 2))
    style = {"color": "C0", "linewidth": 0.7} if crowded else {}
    for column in np.linspace(0, count - 1, min(count, max_lines)).round().astype(int):
        last = np.flatnonzero(np.isfinite(points[:, column, 0]))[-1:].tolist()
        ax.plot(*points[:, column].T, marker="o", markersize=3, markevery=last, **style)
    if crowded:
        shading = "" if plane == "xyz" else "; shading: all"
        _note(ax, f"lines: {max_lines} of {count:,} bodies{shading}")
    ax.set(**{f"{side}label": f"{axis} (m)" for side, axis in zip("xyz", plane, strict=False)})
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def components(
    recording: Recording,
    field: str = "positions",
    axes: str | None = None,
    *,
    where: Where = None,
    max_lines: int = 10,
    ax: Any = None,
) -> Any:
    """Plot a field over time, with one colour for each component. A mask gives the share of bodies.

    Parameters
    ----------
    recording : Recording
    field : str
        Any recorded field but "contact_points" and "contacts".
    axes : str, optional
        The components to draw, such as "z" or "xy". By default all.
    where : Group, str or index, optional
        Bodies, as in `Recording.columns`.
    max_lines : int
        With more bodies than this, draw bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    max_lines = _checks.whole_number("max_lines", max_lines)
    if is_ragged(_checked(recording)._header, field):
        raise ValueError(f"field must have one value per body; got {field!r}. Try 'touching'")
    part, known = _part(recording, where, "components", field), quantity_of(recording._header, field)
    values = part[field].reshape(*part.present.shape, -1)
    width = values.shape[-1]
    names = [""] if part[field].ndim == 2 else list("xyzw"[:width]) if known else list(map(str, range(width)))
    if axes is not None and (not isinstance(axes, str) or not axes or not set(axes) <= set(names)):
        raise ValueError(f"axes must be some of {''.join(names)!r}, the components of {field}; got {axes!r}")
    ax, label = _axes(ax), field.replace("_", " ")
    if values.dtype == bool:
        ax.plot(part.times, 100 * part[field].sum(axis=1) / np.maximum(part.present.sum(axis=1), 1))
        return _labelled(ax, f"{label} (% of bodies)")
    for name in axes or names:
        _over_time(ax, part.times, values[..., names.index(name)], name or None, max_lines)
    return _labelled(ax, _with_units(label, known.units if known else None))


def drift(
    recording: Recording,
    quantity: str = "energy",
    *,
    relative: bool = False,
    potential: ArrayLike | None = None,
    total: bool = False,
    where: Where = None,
    max_lines: int = 10,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Plot how far each body's energy or momentum has moved from its first value.

    The world's uniform gravity is allowed for. Whatever else acts on a body shows as drift, contact
    included. With collisions or joints, a note on the plot says what that means for the quantity.

    Parameters
    ----------
    recording : Recording
        With the four state fields. Masses, inertias and gravity are those of each body's first frame, so
        the world must have had no mass model.
    quantity : {"energy", "linear_momentum", "angular_momentum"}
        Energy is kinetic plus potential. Linear momentum leaves out the impulse of gravity. Angular momentum
        is about each body's own centre of mass. For a momentum, the length of the change is drawn.
    relative : bool
        Divide by the size of the first value. A body for which that is zero is left out.
    potential : array_like, shape (T, N), optional
        More potential energy in joules, such as that of a force model, for all bodies of the recording.
    total : bool
        Draw the sum over the bodies, as for bodies that pull on each other. Angular momentum is then about
        the origin, and leaves out the moment of gravity.
    where : Group, str or index, optional
        Bodies, as in `Recording.columns`.
    max_lines : int
        With more bodies than this, draw bands.
    label : str, optional
        For the legend, when several runs share `ax`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    title, units = _DRIFTS[_checks.one_of("quantity", quantity, _DRIFTS)]
    relative, total = _checks.flag("relative", relative), _checks.flag("total", total)
    max_lines = _checks.whole_number("max_lines", max_lines)
    part = _part(recording, where, "drift", *conserved.NEEDS)
    with np.errstate(all="ignore"):
        values = conserved.measure(part, quantity, total)
        if potential is not None:
            values = values + _potential(recording, quantity, potential)[:, recording.columns(where), None]
        if total:
            values = np.where(part.present[..., None], values, 0).sum(axis=1, keepdims=True)
        first = values[np.isfinite(values).all(axis=-1).argmax(axis=0), np.arange(values.shape[1])]
        change = (values - first)[..., 0] if quantity == "energy" else np.linalg.norm(values - first, axis=-1)
        if relative:
            change = change / np.linalg.norm(first, axis=-1)
    if relative and not np.isfinite(change).any():
        raise ValueError(f"relative must be False: the {title} starts at zero")
    ax = _axes(ax)
    _over_time(ax, part.times, change, label, max_lines)
    notes = []
    if part._header.get(COLLIDES):
        notes.append(_TOTAL_WITH_COLLISIONS[quantity] if total else _EACH_WITH_COLLISIONS)
    if part._header.get(JOINTS):
        notes.append(_TOTAL_WITH_JOINTS[quantity] if total else _EACH_WITH_JOINTS)
    if notes:
        _note(ax, "\n".join(notes), top=True)
    title = f"change of {'total ' if total else ''}{title}"
    return _labelled(ax, f"relative {title}" if relative else _with_units(title, units))


def _checked(recording: Recording) -> Recording:
    if not isinstance(recording, Recording):
        raise TypeError(
            f"recording must be a Recording, as from world.record; got {type(recording).__name__}"
        )
    return recording


def _part(recording: Recording, where: Where, purpose: str, *fields: str) -> Recording:
    _checked(recording)._require(purpose, *fields)
    part = recording.select(where=where, fields=fields)
    if not part.present.size:
        raise ValueError(f"there is nothing to plot: {len(part)} frames of {len(part.ids)} bodies")
    return part


def _potential(recording: Recording, quantity: str, potential: ArrayLike) -> np.ndarray:
    if quantity != "energy":
        raise ValueError(f"potential goes with the quantity 'energy'; got {quantity!r}")
    values, shape = _checks.real_array("potential", potential), (len(recording), len(recording.ids))
    if values.shape != shape:
        raise ValueError(f"potential must have shape {shape}; got {values.shape}")
    return values


def _axes(ax: Any, solid: bool = False) -> Any:
    if ax is None:
        figure = require("matplotlib.pyplot", "plot", "Plotting").figure(layout="constrained")
        return figure.add_subplot(projection="3d" if solid else None)
    if not isinstance(ax, require("matplotlib.axes", "plot", "Plotting").Axes):
        raise TypeError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}")
    if (ax.name == "3d") != solid:
        raise ValueError(f"ax must {'' if solid else 'not '}have projection='3d' for this plot")
    return ax


def _shade(ax: Any, points: np.ndarray) -> None:
    points = points[np.isfinite(points[:, 0])]
    if not len(points):
        return
    low, high = points.min(axis=0), points.max(axis=0)
    cell = (high - low).max() / 70 or 1.0
    edges = [
        start + cell * (np.arange(round(span / cell) + 2) - 0.5)
        for start, span in zip(low, high - low, strict=True)
    ]
    counts = np.histogramdd(points, bins=edges)[0].T
    shades = np.ma.masked_equal(np.log1p(counts), 0)
    mesh = ax.pcolormesh(*edges, shades, cmap="Greys", vmin=-0.3, vmax=1.8 * shades.max(), rasterized=True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()


def _over_time(ax: Any, times: np.ndarray, values: np.ndarray, label: str | None, max_lines: int) -> None:
    """Draw values (T, n) in the next colour."""
    values = np.where(np.isfinite(values), values, np.nan)
    count = values.shape[1]
    if count <= max_lines:
        (line,) = ax.plot(times, values[:, 0], label=label, linewidth=1.2)
        if count > 1:
            ax.plot(times, values[:, 1:], color=line.get_color(), linewidth=1.2)
        return
    levels = [0.5, *(end for low, high, _ in _BANDS.values() for end in (low, high))]
    quantiles, some = np.full((len(levels), len(times)), np.nan), np.isfinite(values).any(axis=1)
    if some.any():
        quantiles[:, some] = np.nanquantile(values[some], levels, axis=1)
    (line,) = ax.plot(times, quantiles[0], label=label)
    for low, high, (*_, opacity) in zip(quantiles[1::2], quantiles[2::2], _BANDS.values(), strict=True):
        ax.fill_between(times, low, high, color=line.get_color(), alpha=opacity, linewidth=0)
    bands = ", ".join(reversed(_BANDS))
    _note(ax, f"median of {count:,} bodies; bands: {bands}")


def _note(ax: Any, text: str, top: bool = False) -> None:
    """Say in a corner what the plot shows, in place of any earlier note there."""
    name = "batchphys top" if top else "batchphys"
    for old in [old for old in ax.texts if old.get_gid() == name]:
        old.remove()
    ax.margins(y=0.1)  # keeps the data off the note
    ax.annotate(
        text,
        (0.99, 0.99 if top else 0.01),
        xycoords="axes fraction",
        ha="right",
        va="top" if top else "bottom",
        fontsize="x-small",
        color="0.35",
        gid=name,
    )


def _with_units(label: str, units: str | None) -> str:
    return label if units in (None, "1") else f"{label} ({units})".replace("^2", "\N{SUPERSCRIPT TWO}")


def _labelled(ax: Any, label: str) -> Any:
    ax.set(xlabel="time (s)", ylabel=label)
    if ax.get_legend_handles_labels()[1]:
        ax.legend()
    return ax
