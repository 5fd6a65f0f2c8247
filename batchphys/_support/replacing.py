"""Replace a file all at once and durably, and clear up after processes that were killed while they did."""

import contextlib
import errno
import os
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

_DRAFT = re.compile(r"\.batchphys-(?P<machine>[0-9a-f]{8})-[0-9a-f]{32}\.tmp")
# Seconds since it was last written, before a draft that nobody seems to hold counts as abandoned.
_FOREIGN_AGE = 24 * 3600  # another machine's locks may not show on a shared disk
_OWN_AGE = 60 if sys.platform == "win32" else None  # Windows must let go of a file before renaming it
_NAMES_PER_SAVE = 1000  # about a millisecond; a larger folder is searched only every so many saves
_CANNOT_SYNC = {errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.ENOTTY, errno.EBADF, errno.EACCES}

_searches_to_skip: dict[Path, int] = {}


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of `path` only once it is complete and on the disk."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"file {os.fspath(path)!r} must be in a folder that exists")
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        with open(target, "wb") as stream:
            yield stream
        return
    _remove_abandoned_drafts(target.parent)
    with _new_draft(target.parent) as (draft, stream):
        yield stream
        stream.flush()
        if target.exists():
            shutil.copymode(target, draft)
        _sync(stream.fileno())
        if sys.platform == "win32":
            os.utime(draft)  # its age is all that guards it from here, and the sync may have been long
            stream.close()
        os.replace(draft, target)
    _sync_folder(target.parent)


@contextlib.contextmanager
def _new_draft(folder: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Yield a new file, locked for as long as it is open. The system drops the lock of a killed process."""
    while True:
        draft = folder / f".batchphys-{_machine()}-{uuid.uuid4().hex}.tmp"
        try:
            with open(draft, "xb") as stream:
                if sys.platform != "win32":  # there, an open file cannot be removed
                    with contextlib.suppress(OSError):  # where nothing can be locked, nothing is removed
                        fcntl.flock(stream, fcntl.LOCK_EX)
                if draft.exists():  # another save may have removed it just before the lock
                    yield draft, stream
                    return
        finally:
            draft.unlink(missing_ok=True)


def _machine() -> str:
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _remove_abandoned_drafts(folder: Path) -> None:
    if skips := _searches_to_skip.pop(folder, 0):
        _searches_to_skip[folder] = skips - 1
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    if len(names) > _NAMES_PER_SAVE:
        _searches_to_skip[folder] = len(names) // _NAMES_PER_SAVE
    for match in filter(None, map(_DRAFT.fullmatch, names)):
        draft, age = folder / match.string, _OWN_AGE if match["machine"] == _machine() else _FOREIGN_AGE
        with contextlib.suppress(OSError):  # it is in use, gone already, or not ours to remove
            if draft.is_file() and (age is None or time.time() - draft.stat().st_mtime > age):
                _remove_unless_held(draft)


def _remove_unless_held(draft: Path) -> None:
    if sys.platform == "win32":
        draft.unlink()
    else:
        with open(draft, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def _sync(descriptor: int) -> None:
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):  # macOS's fsync stops at the drive's cache
        with _if_supported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    """Put the new name on the disk too. Windows cannot open a folder."""
    with _if_supported():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
