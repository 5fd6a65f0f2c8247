"""Recordings in HDF5 files, which grow by whole batches of frames and are read in parts."""

import io
import json
import math
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._snapshots.scenery import scenery_as_data, take_scenery
from .._storage.scenery import Scenery
from .._support.archives import check_format
from .._support.extras import require
from .._support.replacing import replacing
from .fields import Quantity, missing_value, quantity_of
from .layout import BODY, FIELD, KIND, VERSION, check_layout, is_bulky, is_framed, version_of
from .transaction import Transaction

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_CHUNK_BODIES, _CHUNK_BYTES, _CHUNK_FRAMES = 2048, 2**16, 256
_BEST_COMPRESSION = 1032


def _h5py() -> Any:
    return require("h5py", "hdf5", "An HDF5 recording")


class Writer:
    """Appends to a file. Between two appends the file is closed and complete."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        _h5py()
        self.path = os.path.abspath(path)
        self._token = uuid.uuid4().hex
        self._header = ""
        self._frames = 0
        self._fixed: set[str] = set()  # the arrays of scenery that the file has
        self._growing: set[str] = set()  # and its tables; those of joints come with the first joint

    def append(
        self,
        header: Mapping[str, Any],
        tables: Mapping[str, np.ndarray],
        columns: np.ndarray,
        scenery: Scenery,
    ) -> None:
        """Add entries to every table, the framed ones at `columns`. The first call replaces the file."""
        described, fixed = scenery_as_data(scenery)
        header, fixed = {**header, **described}, {k: x for k, x in fixed.items() if k not in self._fixed}
        text = json.dumps(
            {"format": f"batchphys.{KIND}", "version": version_of(header), "run": self._token, **header}
        )
        if self._header:
            with io.FileIO(self.path, "r+") as stream:
                transaction = Transaction(stream)
                with _h5py().File(transaction, "r+") as file:
                    if file.attrs.get("header") != self._header:
                        raise OSError(f"{self.path!r} was replaced while it was being recorded to")
                    self._create_new(file, header, tables)
                    self._extend(file, text, tables, columns)
                    file.update(fixed)
                self._commit(transaction)
        else:
            image = io.BytesIO()
            with _h5py().File(image, "w") as file:
                self._create_new(file, header, tables)
                self._extend(file, text, tables, columns)
                file.update(fixed)
            with replacing(self.path) as new:
                new.write(image.getbuffer())
        self._header = text
        self._fixed.update(fixed)
        self._growing.update(tables)
        self._frames += len(tables["times"])

    def _create_new(self, file: Any, header: Mapping[str, Any], tables: Mapping[str, np.ndarray]) -> None:
        for name, table in tables.items():
            if name not in self._growing:
                _create(file, name, table, quantity_of(header, name.removeprefix(FIELD)))

    def _commit(self, transaction: Transaction) -> None:
        try:
            transaction.commit()
        except OSError as error:
            kept = f"{error.strerror}. The {self._frames:,} frames already written can be loaded"
            raise OSError(error.errno, kept, self.path) from None

    def _extend(self, file: Any, header: str, tables: Mapping[str, np.ndarray], columns: np.ndarray) -> None:
        if header != self._header:
            file.attrs["header"] = header
        count = len(file[BODY + "ids"]) + len(tables[BODY + "ids"])
        for name, table in tables.items():
            if not len(table) and not is_framed(name):
                continue
            dataset = file[name]
            start = 0 if name == "planes" else len(dataset)
            if not is_framed(name):
                dataset.resize(start + len(table), axis=0)
                dataset[start:] = table
                continue
            dataset.resize((start + len(table), count, *table.shape[2:]))
            for run in _runs(columns) if len(table) else ():
                first, last = columns[run][[0, -1]]
                values = table[:, run]
                if values.shape[1] <= last - first:
                    shape = (len(table), last + 1 - first, *table.shape[2:])
                    values = np.full(shape, missing_value(table.dtype), table.dtype)
                    values[:, columns[run] - first] = table[:, run]
                dataset[start:, first : last + 1] = values


def _runs(columns: np.ndarray) -> list[slice]:
    """Cut rising columns at wide gaps, so that bodies which are long gone take no space."""
    cuts = [0, *(np.flatnonzero(np.diff(columns) > _CHUNK_BODIES // 8) + 1), len(columns)]
    return [slice(cuts[index], cuts[index + 1]) for index in range(len(cuts) - 1) if len(columns)]


def _create(file: Any, name: str, table: np.ndarray, known: Quantity | None) -> None:
    growing: tuple[int, ...]
    if is_framed(name):
        item = table.shape[2:]
        bodies = min(max(table.shape[1], 1), _CHUNK_BODIES)
        frames = _CHUNK_BYTES // (bodies * math.prod(item) * table.itemsize)
        growing, options = (
            (min(max(frames, 1), _CHUNK_FRAMES), bodies),
            {"fillvalue": missing_value(table.dtype)},
        )
    else:
        item = table.shape[1:]
        growing, options = (1024 if name == "times" or is_bulky(name) else min(len(table) + 16, 4096),), {}
    dataset = file.create_dataset(
        name,
        (0,) * len(growing) + item,
        table.dtype,
        maxshape=(None,) * len(growing) + item,
        chunks=growing + item,
        **options,
    )
    if units := "s" if name == "times" else known and known.units:
        dataset.attrs["units"] = units


class Source:
    """A file that is opened for each read, so that it is never left open or locked."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self._label = repr(os.fspath(path))
        self._run: Any = None

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield the file and its header. Whatever is wrong, also in the block, becomes one ValueError."""
        h5py = _h5py()
        with open(self.path, "rb") as stream:
            try:
                with h5py.File(stream, "r") as file:
                    if "header" not in file.attrs:
                        raise ValueError("it has no batchphys header")
                    header = json.loads(file.attrs["header"])
                    check_format(header, KIND, VERSION)
                    if self._run not in (None, header["run"]):
                        raise ValueError("it has been replaced by another since it was loaded")
                    self._run = header["run"]
                    yield file, header
            except (OSError, RuntimeError, OverflowError) as error:
                raise self._refusal(f"it is truncated or damaged ({error})") from error
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise self._refusal(
                    f"it lacks {error}" if isinstance(error, KeyError) else str(error)
                ) from error

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"cannot load {self._label} as a batchphys {KIND}: {cause}")

    def read(self) -> tuple[dict[str, Any], dict[str, Any], Scenery]:
        """Return the header, the tables, of which the bulky ones stay in the file, and the scenery."""
        tables: dict[str, Any] = {}

        def take(name: str, node: Any) -> None:
            if not isinstance(node, _h5py().Dataset):
                return
            if node.external or node.is_virtual or node.dtype.kind not in "fib":
                raise ValueError(f"{name} is not plain numbers inside the file")
            claimed, most = node.nbytes, os.path.getsize(self.path)
            if is_framed(name):  # missing bodies take no space, but one body's value has to fit
                claimed = math.prod(node.shape[2:]) if node.size else 0
            else:
                most = min(most, node.id.get_storage_size())
            if claimed > most * (_BEST_COMPRESSION if node.compression else 1):
                raise ValueError(f"{name} claims the shape {node.shape}, which is more than the file holds")
            tables[name] = StoredTable(self, name, node.shape, node.dtype) if is_bulky(name) else node[...]

        with self.opened() as (file, header):
            file.visititems(take)
            check_layout(header, tables)
            return header, tables, take_scenery(header, tables)


class StoredTable:
    """A table that is still in its file."""

    def __init__(self, source: Source, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.source, self.name, self.shape, self.dtype, self.ndim = source, name, shape, dtype, len(shape)

    def take(self, entries: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return ``table[entries][:, columns]``, reading little more than that at a time."""
        shape = self.shape[1:] if columns is None else (len(columns), *self.shape[2:])
        result = np.empty((len(entries), *shape), self.dtype)
        if not result.size:
            return result
        span: tuple[slice, ...] = ()
        width = math.prod(shape)
        if columns is not None:
            span = (slice(columns.min(), columns.max() + 1),)
            columns, width = columns - columns.min(), (int(np.ptp(columns)) + 1) * math.prod(shape[1:])
        batch = max(2**19 // width, 1)
        with self.source.opened() as (file, _):
            dataset = file[self.name]
            for start in range(0, len(entries), batch):
                wanted, order = np.unique(entries[start : start + batch], return_inverse=True)
                unbroken = wanted[-1] - wanted[0] < len(wanted)
                part = dataset[slice(wanted[0], wanted[-1] + 1) if unbroken else wanted, *span][order]
                result[start : start + batch] = part if columns is None else part[:, columns]
        return result
