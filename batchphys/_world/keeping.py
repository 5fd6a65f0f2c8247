"""Saving, copying, splitting and merging worlds."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._backends.choice import check_backend
from .._snapshots import joining, restore
from .._snapshots import parts as cutting
from .._snapshots.scenery import scenery_as_data, take_scenery
from .._snapshots.snapshot import KIND, VERSION, Functions, Snapshot, lend, take, version_of
from .._storage import mesh_numbers
from .._storage.lineage import whole_rows
from .._support.archives import File, check_format, read_archive, write_archive
from .base import WorldBase

_Named = Mapping[str, Callable[..., Any] | None]
_OLDEST_PICKLE = 2  # a pickle also holds traced functions, which version 1 did not have


class WorldKeeping(WorldBase):
    """The part of `World` that turns it into data and back."""

    __slots__ = ()

    def save(self, file: File) -> None:
        """Write everything but your own functions to an `.npz` file. If that fails, an old file stays whole.

        Parameters
        ----------
        file : str, path or open binary file
            No suffix is added.
        """

        def write(snapshot: Snapshot) -> None:
            described, arrays = scenery_as_data(snapshot.scenery)
            arrays = snapshot.arrays | arrays
            header = {**snapshot.header, **described, "arrays": sorted(arrays)}
            write_archive(file, KIND, version_of(snapshot), header, arrays)

        lend(self._simulation, write)

    @classmethod
    def load(
        cls,
        file: File,
        *,
        backend: str | None = None,
        force_models: Mapping[str, Callable[..., Any] | _Named | None] | None = None,
        derivatives: _Named | None = None,
        events: _Named | None = None,
        controllers: _Named | None = None,
        actions: _Named | None = None,
        mass_models: _Named | None = None,
    ) -> Self:
        """Open a saved world. On the same back end and machine, it runs on with the original's bits.

        Parameters
        ----------
        file : str, path or open binary file
        backend : {"auto", "numpy", "numba"}, optional
            By default the saved one, if it can run here.
        force_models, derivatives, events, controllers, actions, mass_models : dict of str to callable
            Your own functions again, by the names that they had; an action goes by its event's. For a `Drag`
            that had a function of yours, give that function, or for several a dict such as
            ``{"atmosphere": f, "wind": g}``. All are needed; None in place of one leaves it out on purpose. A
            handle in a traced function stands for the bodies that it stood for when the world was saved.

        Returns
        -------
        World
        """
        given = {
            "force_models": force_models,
            "derivatives": derivatives,
            "events": events,
            "controllers": controllers,
            "actions": actions,
            "mass_models": mass_models,
        }
        functions: Functions = {name: _named_functions(name, value) for name, value in given.items()}
        override = {} if backend is None else {"backend": check_backend(backend)}
        with read_archive(file, KIND, VERSION) as (header, arrays):
            if differing := sorted(set(header["arrays"]).symmetric_difference(arrays)):
                raise ValueError(f"its header and its contents disagree about {differing[:5]}")
            restore.check_functions(header, functions)
            scenery = take_scenery(header, arrays)
            return cls._from_snapshot(Snapshot(header, arrays, functions, scenery), **override)

    def copy(self) -> Self:
        """Return an independent world that runs on with the same bits. It shares your functions."""
        return copy.copy(self)

    def split(self, parts: int | Sequence[int]) -> list[Self]:
        """Return copies of parts of the world, as worlds. Stepped apart, they give the same bits.

        Each has the options, clock, scenery, models, state, controllers and events, and its share of
        each named group and batch of joints. Your own functions must treat rows independently. A spring or a
        joint between two parts is refused.

        A part is a run of consecutive rows. With `collisions` it is whole environments, wherever their rows
        are, and a copy of each static or kinematic body of environment -1. With joints, a number of
        parts keeps jointed bodies together, wherever their rows are. See `whole_rows`.

        Parameters
        ----------
        parts : int or sequence of int
            The number of nearly equal parts, or the rows to cut before.

        Returns
        -------
        list of World
        """

        def cut(whole: Snapshot) -> list[Self]:
            return [self._from_snapshot(part) for _, part in cutting.split(whole, parts)]

        return lend(self._simulation, cut)

    @property
    def whole_rows(self) -> np.ndarray | None:
        """In a part of a world with collisions or joints, each body's row in the whole, shape (N,).

        It is -1 for a body that was added since. In any other world this is None.
        """
        splits = self._simulation.splits
        return self._simulation.bodies.read(whole_rows(len(splits) - 1)) if splits else None

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Return one new world with the bodies of all the parts, in order. It undoes `split`.

        Parameters
        ----------
        parts : iterable of World
            They must agree in their options, clock, scenery, models, state, controllers and events.
            Groups of the same name are joined, and so are batches of joints. Your own functions are taken
            from the first. A built-in model whose values differ between parts then acts on the present bodies
            only, and not on later ones. With `collisions` or joints, the parts of a split go back to their
            old rows, in whatever order they come. Parts whose bodies would start to collide with each other
            are refused.

        Returns
        -------
        World
        """
        worlds = list(parts) if isinstance(parts, Iterable) else None
        if worlds is None or not all(isinstance(world, WorldBase) for world in worlds):
            raise TypeError(f"parts must be a list of worlds; got {parts!r}")
        if not worlds:
            raise ValueError("parts must hold at least one world; got none")
        return cls._from_snapshot(joining.join([take(world._simulation) for world in worlds]))

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot, **override: Any) -> Self:
        world = cls.__new__(cls)
        world._become(snapshot, **override)
        return world

    def _become(self, snapshot: Snapshot, **override: Any) -> None:
        WorldBase.__init__(self, **restore.world_options(snapshot.header) | override)
        restore.fill(self._simulation, snapshot)
        # A part comes with all the meshes of the whole, and an old file with those of removed bodies.
        mesh_numbers.keeping(self._simulation, self._simulation.bodies.everyone)()

    def __getstate__(self) -> dict[str, Any]:
        attributes = getattr(self, "__dict__", {})  # of a user's subclass
        snapshot = take(self._simulation)
        return {
            "format": f"batchphys.{KIND}",
            "version": max(_OLDEST_PICKLE, version_of(snapshot)),
            "attributes": attributes,
            **snapshot._asdict(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, KIND, VERSION)
        self._become(Snapshot(**{name: state[name] for name in Snapshot._fields if name in state}))
        getattr(self, "__dict__", {}).update(state["attributes"])


def _named_functions(name: str, value: Any) -> dict[str, Any]:
    def fits(item: Any) -> bool:
        if name == "force_models" and isinstance(item, Mapping):  # those of one built-in model
            return bool(item) and all(map(callable, item.values()))
        return item is None or callable(item)

    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(map(fits, value.values())):
        raise TypeError(f"{name} must be a dict from names to functions; got {value!r}")
    return dict(value)
