"""The directory of labels and settings: `.scanmend/` in the data directory or in one of its ancestors."""

import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Self

from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.core.hints import Hint
from scanmend.app.project.item_locks import FileLocks
from scanmend.app.project.settings import Settings, write_settings
from scanmend.app.project.settings_marker import (
    has_settings_file,
    is_settings_file_current,
    read_stored_settings,
    upgrade_settings_file,
)
from scanmend.app.project.settings_merge import merge_settings
from scanmend.app.project.symbolic_links import reject_symbolic_links
from scanmend.app.utils.atomic_write import write_bytes

STORE_NAME = ".scanmend"
RECORD_SUFFIX = ".layers"
_GITIGNORE = b"/local/\n/lock\n/cache.json\n/models/*/checkpoint/\n.*.tmp\n"
_SETTINGS_LOCK = "/settings"
"""No item has this name, because keys are relative paths."""


class LabelStore:
    """A directory of label records and settings, with their locks."""

    def __init__(self, path: Path, root: Path, *, is_external: bool = False) -> None:
        self.path = path
        self.root = root
        """The directory that item names are relative to."""
        self.is_external = is_external
        """Whether the user chose `path`, which may then be a symbolic link."""
        self.locks = FileLocks(self.local_directory / "locks")
        self._is_prepared = False
        self._settings: Settings | None = None
        self._saved_settings = Settings()

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return the store in the hidden subdirectory of `directory`, whether or not it exists."""
        return cls(directory / STORE_NAME, directory)

    def relocate(self, path: Path, root: Path) -> None:
        """Continue with the store at `path`, after a rename of its directory."""
        self.path, self.root = path, root
        self.locks.directory = self.local_directory / "locks"

    # Settings

    @property
    def has_settings(self) -> bool:
        """Whether settings were ever saved in the store."""
        return has_settings_file(self.path)

    @property
    def settings(self) -> Settings:
        """Changes apply immediately, and `save_settings` writes them."""
        if self._settings is None:
            self._saved_settings = read_stored_settings(self.path)
            self._settings = self._saved_settings.model_copy(deep=True)
        return self._settings

    @property
    def has_unsaved_settings(self) -> bool:
        """Whether `settings` has changed since it was read or saved. The order of the classes is significant."""
        return self._settings is not None and (
            self._settings != self._saved_settings or list(self._settings.colours) != list(self._saved_settings.colours)
        )

    def lock_settings(self) -> AbstractContextManager[None]:
        """Prepare the store, and return a context in which no other process writes settings."""
        self.prepare_writing()
        return self.locks.hold(_SETTINGS_LOCK)

    def save_settings(self) -> None:
        """Merge `settings` with those that other processes have saved, and write the result atomically."""
        with self.lock_settings():
            self.merge_saved_settings()
            settings = self.settings.model_copy(deep=True)
            write_settings(self.path, settings)
            self._saved_settings = settings

    def merge_saved_settings(self) -> None:
        """Adopt the settings that another process has saved, except in entries that have unsaved changes."""
        if self._settings is not None:
            latest = read_stored_settings(self.path)
            merge_settings(self._settings, self._saved_settings, latest)
            self._saved_settings = latest

    # Paths

    @property
    def local_directory(self) -> Path:
        """The directory of locks, caches and undo histories, which version control ignores."""
        return self.path / "local"

    def get_relative_name(self, path: Path) -> str:
        """Return `path` relative to `root`, with forward slashes."""
        text, prefix = str(path), f"{self.root}{os.sep}"
        relative = text.removeprefix(prefix) if text.startswith(prefix) else os.path.relpath(path, self.root)
        return relative.replace(os.sep, "/")

    def get_record_directory(self, key: str) -> Path:
        """Return the directory with the layers and notes of the record `key`."""
        return self.path / f"labels/{key}{RECORD_SUFFIX}"

    def get_legacy_path(self, key: str) -> Path:
        """Return the path at which formats 1 to 3 store all layers of the record `key`."""
        return self.path / f"labels/{key}.h5"

    def get_history_path(self, key: str) -> Path:
        """Return the path of the undo history of the record `key`."""
        return self.local_directory / f"history/{key}.undo"

    def has_record(self, key: str) -> bool:
        """Return whether the record `key` has any file."""
        directory = self.get_record_directory(key)
        names = os.listdir(directory) if directory.is_dir() else ()  # noqa: PTH208 - only the names are needed
        return any(map(is_record_file, names)) or self.get_legacy_path(key).exists()

    def find_unused_key(self, name: str) -> str:
        """Return the key for an item's first record. The labels of a renamed file may already use `name`."""
        keys = itertools.chain([name], (f"{name}~{index}" for index in itertools.count(2)))
        return next(key for key in keys if not self.has_record(key))

    def list_record_keys(self) -> list[str]:
        """Return the keys of all records, sorted."""
        keys, labels_directory = set[str](), self.path / "labels"
        for directory, subdirectories, file_names in os.walk(labels_directory):
            prefix = "".join(f"{part}/" for part in Path(directory).relative_to(labels_directory).parts)
            keys.update(prefix + name[: -len(RECORD_SUFFIX)] for name in subdirectories if name.endswith(RECORD_SUFFIX))
            keys.update(prefix + name.removesuffix(".h5") for name in file_names if name.endswith(".h5"))
            subdirectories[:] = [name for name in subdirectories if not name.endswith(RECORD_SUFFIX)]
        return sorted(keys)

    # Writing

    def check_output_directory(self, directory: Path, *, recursive: bool = False) -> None:
        """Raise `ScanmendError` if a symbolic link would redirect writes to `directory`, which is in this store.

        A file needs no check if it is written atomically, since the rename replaces a link instead of following it.
        """
        reject_symbolic_links(self.path if self.is_external else self.root, directory, recursive=recursive)

    def prepare_local_directory(self) -> None:
        """Create `local_directory`, which ignores itself, so that version control reports no change."""
        self.check_output_directory(self.locks.directory)
        if not (self.local_directory / ".gitignore").exists():
            write_bytes(self.local_directory / ".gitignore", b"*\n", sync=False)

    def prepare_writing(self) -> None:
        """Create the store if necessary, and make releases that would misread its labels refuse to open it."""
        if self._is_prepared and self.locks.directory.is_dir():
            return
        self.check_output_directory(self.locks.directory)
        try:
            # A store inside the data directory must not recreate that directory after it was moved.
            self.path.mkdir(parents=self.path.parent != self.root, exist_ok=True)
            self.locks.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ScanmendError(
                f"Cannot store labels in {self.path}: {format_cause(error)}.", hint=Hint.SELECT_STORE
            ) from error
        with self.locks.hold(_SETTINGS_LOCK):
            if not is_settings_file_current(self.path):
                with self._exclude_earlier_release():
                    upgrade_settings_file(self.path)
            self.prepare_local_directory()
            if not (self.path / ".gitignore").exists():
                write_bytes(self.path / ".gitignore", _GITIGNORE)
        self._is_prepared = True

    def _exclude_earlier_release(self) -> AbstractContextManager[object]:
        """Take the single lock that earlier releases hold for as long as they edit the project."""
        from filelock import FileLock, Timeout

        path = self.path / "lock"
        if not path.is_file() or path.is_symlink():
            return nullcontext()
        try:
            return FileLock(path, blocking=False).acquire()
        except Timeout:
            raise ScanmendError(
                f"An earlier release of Scanmend is editing {self.root}. Close it to make changes here."
            ) from None


def is_record_file(name: str) -> bool:
    """Return whether the file `name` in a record's directory is part of the record, unlike a temporary file."""
    return name.endswith((".h5", ".json")) and not name.startswith(".")


def find_roots_above(directory: Path) -> list[Path]:
    """Return `directory` and its ancestors if they contain a store, nearest first."""
    return [root for root in (directory, *directory.parents) if (root / STORE_NAME).is_dir()]


def find_roots_below(directory: Path) -> Iterator[Path]:
    """Yield `directory` and its descendants if they contain a store."""
    for root, subdirectories, _ in directory.walk():
        if STORE_NAME in subdirectories:
            yield root
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
