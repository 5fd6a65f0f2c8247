"""What sets the user's state at the start of a step: inputs, then controllers."""

from typing import NamedTuple

from .._trace.memory import Memory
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

    def values(self, memory: Memory, width: int, turn: Real) -> tuple[Real, ...]:
        """Return those of one turn."""
        if self.per_body:
            return memory.read_interleaved(self.prefix + VALUES, width, base=turn)
        return memory.lookup(self.prefix + VALUES, width, base=turn * float(width))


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


def turn_at(memory: Memory, prefix: str, step: Real) -> tuple[Real, Mask]:
    """Return the number of the turn that a step is in, and whether it starts with that step."""
    first, every = memory.lookup(prefix + TURNS, 2, dtype=WIDE)
    elapsed = step - first
    turn = floor(elapsed / every)
    return turn, turn * every == elapsed


def _follow(columns: TracedColumns, source: Input) -> None:
    memory, width = columns.memory, columns.width(source.field)
    turn, starts = turn_at(memory, source.prefix, memory.step_index())
    only_when(starts, lambda: columns.write(source.field, source.values(memory, width, turn)))


def _control(columns: TracedColumns, controller: Setter, mass_models: MassModels) -> None:
    def decide() -> None:
        columns.write_fields(
            controller.fields(columns.memory, instant_in_step(columns, {}, 0.0, mass_models))
        )

    _, starts = turn_at(columns.memory, controller.function.prefix, columns.memory.step_index())
    only_when(starts, lambda: only_when(not_(columns.scalar("stopped")), decide))
