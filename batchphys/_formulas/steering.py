"""What sets the user's state at the start of a step: inputs, then controllers."""

from typing import NamedTuple

from .._trace.operations import WIDE
from .._trace.ops import Mask, Real, floor, not_, only_when
from .columns import TracedColumns
from .instant import Setter
from .mass import MassModels, instant_in_step

# Each input and controller has a float64 table "<prefix>turns": its first turn's step, and their spacing.
TURNS, VALUES = "turns", "values"


class Input(NamedTuple):
    """A field that follows the rows of an array."""

    field: str
    per_body: bool

    @property
    def prefix(self) -> str:
        """Of the names of its arrays."""
        return f"input {self.field} "


def steer(
    columns: TracedColumns,
    inputs: tuple[Input, ...],
    controllers: tuple[Setter, ...],
    mass_models: MassModels,
) -> None:
    """Write the fields of those whose turn it is."""
    for source in inputs:
        _follow(columns, source)
    for controller in controllers:
        _control(columns, controller, mass_models)


def _turn(columns: TracedColumns, prefix: str) -> tuple[Real, Mask]:
    """Return the number of the present turn, and whether it starts with this step."""
    first, every = columns.memory.lookup(prefix + TURNS, 2, dtype=WIDE)
    elapsed = columns.memory.step_index() - first
    turn = floor(elapsed / every)
    return turn, turn * every == elapsed


def _follow(columns: TracedColumns, source: Input) -> None:
    memory, name, width = columns.memory, source.prefix + VALUES, columns.width(source.field)
    turn, starts = _turn(columns, source.prefix)

    def values() -> tuple[Real, ...]:
        if source.per_body:
            return memory.read_interleaved(name, width, base=turn)
        return memory.lookup(name, width, base=turn * float(width))

    only_when(starts, lambda: columns.write(source.field, values()))


def _control(columns: TracedColumns, controller: Setter, mass_models: MassModels) -> None:
    def decide() -> None:
        columns.write_fields(
            controller.fields(columns.memory, instant_in_step(columns, {}, 0.0, mass_models))
        )

    _, starts = _turn(columns, controller.function.prefix)
    only_when(starts, lambda: only_when(not_(columns.scalar("stopped")), decide))
