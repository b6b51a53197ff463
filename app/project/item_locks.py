"""Named locks between processes. The operating system releases the locks of a process that dies."""

import hashlib
import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scanmend.app.core.authors import get_author
from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.core.hints import Hint
from scanmend.app.utils.atomic_write import write_json

if TYPE_CHECKING:
    from filelock import BaseFileLock

_VERSION = 1
_ATTEMPT_SECONDS = 0.1
_MAX_ATTEMPT_COUNT = 300
"""A process that holds a lock for a single write has no holder file, and is waited for."""


class ItemLockedError(ScanmendError):
    """Another process is editing an item. `values` has its `user` and `host`, if they are known."""


@dataclass(frozen=True)
class LockHolder:
    """The process that retains the lock `name`."""

    name: str
    user: str
    host: str

    def __str__(self) -> str:
        return f"{self.user} on {self.host}"


class FileLocks:
    """The locks of one process in `directory`. Each excludes other processes and, within `hold`, other threads."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._locks: dict[str, tuple[BaseFileLock, int]] = {}
        """Each held lock, with the inode of its file."""
        self._retained_names = set[str]()
        self._mutexes: dict[str, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the locks: a copy in another process does not own them."""
        return FileLocks, (self.directory,)

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Hold the lock `name` within the block, or raise `ItemLockedError` if another process retains it."""
        with self._mutexes.setdefault(name, threading.RLock()):
            was_held = self._is_held(name)
            if not was_held:
                self._lock_file(name)
            try:
                yield
            finally:
                if not was_held and name not in self._retained_names:
                    self._unlock_file(name)

    def retain(self, name: str) -> None:
        """Hold the lock `name` until `release`, and publish this process as its holder."""
        if name not in self._retained_names or not self._is_held(name):
            with self.hold(name):
                holder = {"version": _VERSION, "name": name, "user": get_author(), "host": socket.gethostname()}
                write_json(self._get_path(name, ".json"), holder, sync=False)
                self._retained_names.add(name)

    def release(self, name: str) -> None:
        """Release the lock `name`, if this process retains it."""
        with self._mutexes.setdefault(name, threading.RLock()):
            if name in self._retained_names:
                if self._is_held(name):
                    self._get_path(name, ".json").unlink(missing_ok=True)
                self._unlock_file(name)

    def release_all(self) -> None:
        """Release every retained lock."""
        for name in list(self._retained_names):
            self.release(name)

    def list_holders(self) -> list[LockHolder]:
        """Return the live holders of the locks that other processes retain."""
        holders = filter(None, map(_read_holder, self.directory.glob("*.json")))
        return [holder for holder in holders if holder.name not in self._locks and self._is_contended(holder.name)]

    def _is_contended(self, name: str) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._get_path(name, ".lock"), blocking=False):
                self._get_path(name, ".json").unlink(missing_ok=True)  # its holder has crashed
        except OSError as error:
            return isinstance(error, Timeout)
        return False

    def _is_held(self, name: str) -> bool:
        """Return whether this process holds `name`. A lock on a deleted or replaced file excludes no other process."""
        with suppress(KeyError, OSError):
            return self._locks[name][1] == self._get_path(name, ".lock").stat().st_ino
        return False

    def _lock_file(self, name: str) -> None:
        from filelock import FileLock, Timeout

        self._unlock_file(name)
        path, holder_path = self._get_path(name, ".lock"), self._get_path(name, ".json")
        lock = FileLock(path, thread_local=False)
        for _ in range(_MAX_ATTEMPT_COUNT):
            try:
                lock.acquire(_ATTEMPT_SECONDS, poll_interval=_ATTEMPT_SECONDS / 20)
                holder_path.unlink(missing_ok=True)  # it exists only if the last holder crashed
                self._locks[name] = lock, path.stat().st_ino
                return
            except Timeout:
                if holder := _read_holder(holder_path):
                    raise ItemLockedError(
                        f"{name} is being edited by {holder}.", user=holder.user, host=holder.host
                    ) from None
            except OSError as error:
                raise ScanmendError(f"Cannot lock {path}: {format_cause(error)}.", hint=Hint.SELECT_STORE) from error
        raise ItemLockedError(f"{name} is being written by another process. Try again later.")

    def _unlock_file(self, name: str) -> None:
        self._retained_names.discard(name)
        if entry := self._locks.pop(name, None):
            entry[0].release()

    def _get_path(self, name: str, suffix: str) -> Path:
        return self.directory / (hashlib.sha256(os.fsencode(name)).hexdigest()[:16] + suffix)


def _read_holder(path: Path) -> LockHolder | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        return LockHolder(str(stored["name"]), str(stored["user"]), str(stored["host"]))
    return None
