"""Versioned `.npz` archives that hold no pickle, are written atomically, and are not trusted when read."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

import numpy as np

from .replacing import replacing

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_HEADER = "header"
_BEST_DEFLATE_RATIO = 1032
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OverflowError)
_NONSENSE = (ValueError, TypeError, LookupError, AttributeError)


def write_archive(
    file: File, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write `arrays`, and `header` as JSON, to exactly this path or to an open binary file."""
    text = json.dumps({"format": f"batchphys.{kind}", "version": version, **header}, allow_nan=False)
    members: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    if _is_path(file):
        with replacing(file) as stream:  # type: ignore[arg-type]
            np.savez(stream, **members)
    else:
        np.savez(file, **members)


@contextmanager
def read_archive(
    file: File, kind: str, newest_version: int
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and the arrays. Any fault in them, also one found in the block, is a ValueError."""
    label = repr(os.fspath(file)) if _is_path(file) else "the file"  # type: ignore[arg-type]
    stream: IO[bytes] = open(file, "rb") if _is_path(file) else file  # type: ignore[arg-type,assignment]  # noqa: SIM115
    try:
        size = stream.seek(0, io.SEEK_END)
        with zipfile.ZipFile(stream) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if sum(member.compress_size for member in members.values()) > size:
                raise ValueError("its contents claim to be larger than it is")
            if _HEADER not in members:
                raise ValueError("it has no batchphys header")
            header = json.loads(_read_member(archive, members.pop(_HEADER)).tobytes())
            check_format(header, kind, newest_version)
            arrays = {name: _read_member(archive, member) for name, member in members.items()}
        yield header, arrays
    except (*_DAMAGE, *_NONSENSE, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        if isinstance(error, (*_DAMAGE, OSError)):
            cause = f"it is truncated, damaged or not an .npz file ({error})"
        raise ValueError(f"cannot load {label} as a batchphys {kind}: {cause}") from error
    finally:
        if stream is not file:
            stream.close()


def check_format(header: Any, kind: str, newest_version: int) -> None:
    """Raise unless a header is of this kind, in a version that this release reads."""
    found = header.get("format") if isinstance(header, dict) else None
    if found != f"batchphys.{kind}":
        raise ValueError(f"its format is {found!r}")
    version = header["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > newest_version:
        raise ValueError(
            f"its format version {version} is newer than this release's {newest_version}; upgrade batchphys"
        )


def expect_array(
    arrays: Mapping[str, np.ndarray], name: str, dtype: Any, shape: tuple[int | None, ...]
) -> np.ndarray:
    """Return an array of an archive if it has this type and shape. None is any length."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        want in (None, got) for want, got in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(
            f"{name} must be {np.dtype(dtype)} of shape {shape}; it is {array.dtype} of shape {array.shape}"
        )
    return array


def _is_path(file: Any) -> bool:
    if isinstance(file, str | os.PathLike):
        return True
    if isinstance(file, io.TextIOBase) or not hasattr(file, "seek"):
        raise TypeError(f"file must be a path or an open binary file; got {file!r}")
    return False


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Read one array, once it is clear that the file can hold as much as it claims."""
    ratio = 1 if member.compress_type == zipfile.ZIP_STORED else _BEST_DEFLATE_RATIO
    with archive.open(member) as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        )(stream)
        if dtype.kind not in "fiub":
            raise ValueError(f"{member.filename} holds {dtype}, not plain numbers")
        if math.prod(shape) * dtype.itemsize > min(member.file_size, ratio * member.compress_size):
            raise ValueError(f"{member.filename} claims the shape {shape}, which is more than the file holds")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
