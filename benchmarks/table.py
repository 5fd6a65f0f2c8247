"""The table of ratios that a run ends with."""

HEADINGS = ("", "measured", "against", "", "ratio", "target", "")
ALIGNMENT = "<><>><<"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _duration(seconds):
    scale, unit = next(
        ((scale, unit) for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= 10 * scale),
        (1e-9, "ns"),
    )
    return f"{_number(seconds / scale)} {unit}"


class Section:
    """The rows and notes of one benchmark file."""

    def __init__(self, show_targets):
        self.rows, self.notes = [], []
        self._show_targets = show_targets

    def speed(self, case, seconds, rival, rival_seconds, at_least=None):
        ratio = rival_seconds / seconds
        cells = (case, _duration(seconds), rival, _duration(rival_seconds), f"{_number(ratio)}x speed")
        self.rows.append(cells + self._verdict(at_least and (f">= {at_least}x", ratio >= at_least)))

    def cost(self, case, seconds, base, base_seconds, at_most=None):
        ratio = seconds / base_seconds
        cells = (case, _duration(seconds), base, _duration(base_seconds), f"{_number(ratio)}x cost ")
        self.rows.append(cells + self._verdict(at_most and (f"<= {at_most}x", ratio <= at_most)))

    def error(self, case, metres, rival, rival_metres, at_most=None):
        ratio = f"{_number(metres / rival_metres)}x error" if rival_metres else ""
        cells = (case, f"{_number(1e3 * metres)} mm", rival, f"{_number(1e3 * rival_metres)} mm", ratio)
        self.rows.append(
            cells + self._verdict(at_most and (f"<= {at_most}x", metres <= at_most * rival_metres))
        )

    def share(self, case, share, rival, rival_share, at_most=None):
        """An error that is a share of something. Its sign is shown, but not judged."""
        ratio = f"{_number(abs(share / rival_share))}x error" if rival_share else ""
        cells = (case, f"{_number(100 * share)} %", rival, f"{_number(100 * rival_share)} %", ratio)
        self.rows.append(
            cells + self._verdict(at_most and (f"<= {at_most}x", abs(share) <= at_most * abs(rival_share)))
        )

    def amount(self, case, value, unit, at_most=None):
        cells = (case, f"{_number(value)} {unit}", "", "", "")
        self.rows.append(cells + self._verdict(at_most and (f"<= {at_most} {unit}", value <= at_most)))

    def note(self, text):
        if text not in self.notes:
            self.notes.append(text)

    def _verdict(self, target):
        if not (target and self._show_targets):
            return ("", "")
        text, met = target
        return (text, "met" if met else "MISSED")


def lines(sections):
    """Lay out `{title: Section}` with one set of column widths."""
    rows = [HEADINGS, *(row for section in sections.values() for row in section.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def lay_out(row):
        cells = zip(row, ALIGNMENT, widths, strict=True)
        return "".join(f"  {cell:{side}{width}}" for cell, side, width in cells).rstrip()

    yield lay_out(HEADINGS)
    for title, section in sections.items():
        yield from ("", title, *map(lay_out, section.rows), *(f"  - {note}" for note in section.notes))
