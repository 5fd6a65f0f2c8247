"""Keep compiled functions on disk, each in one file with a checksum.

Numba's own cache runs whatever it finds in a damaged file, does not notice a change to what a function calls,
and needs the source. This takes its place for our functions, in the same folders.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.misc.appdirs import AppDirs

from .fingerprints import changed_since_import, fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_NAME_DIGITS = 32  # of the key; Windows limits the length of a path
_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")  # change the code


class DiskCache(caching.NullCache):
    """The cache of one function. `description` tells it from others that are made from `subpackages`."""

    def __init__(self, description: str, subpackages: tuple[str, ...]) -> None:
        self._description, self._subpackages = description, subpackages

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled function, or None if no whole copy is kept. Numba then compiles it."""
        target_context.refresh()
        key = self._key(target_context.codegen())
        for path in _paths(key):
            try:
                content = path.read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, payload):
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Keep a compiled function in the first folder that takes it, if any does."""
        holds_addresses = cres.library.has_dynamic_globals  # of this process
        if holds_addresses or not fingerprint(self._subpackages) or changed_since_import(self._subpackages):
            return
        key, payload = self._key(cres.codegen), serialize.dumps(cres._reduce())
        for path in _paths(key):
            with contextlib.suppress(OSError):
                _write(path, _checksum(key, payload) + payload)
                return

    def _key(self, codegen: Any) -> str:
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        settings = [getattr(config, name, None) for name in _SETTINGS]
        processor = codegen.magic_tuple()
        parts = (self._description, fingerprint(self._subpackages), versions, settings, processor)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()  # with the key, another function's file fails too


def _paths(key: str) -> list[Path]:
    name = f"{key[:_NAME_DIGITS]}.nbc"
    if chosen := config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(chosen, "batchphys", name)]
    users = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [Path(__file__).parent / "__pycache__" / name, Path(users, "batchphys", name)]


def _write(path: Path, content: bytes) -> None:
    # Nothing is synced: what a power cut tears fails its checksum.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
