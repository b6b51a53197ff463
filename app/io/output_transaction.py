"""Write a set of output files as one transaction."""

import copy
import os
import shutil
import uuid
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.io.manifest import (
    ItemIdentity,
    ManifestEntry,
    get_manifest_path,
    get_version_1_manifest_path,
    read_manifest,
    write_manifest,
)
from scanmend.app.io.output_plan import OutputPlanner
from scanmend.app.utils.atomic_write import replace_file


class OutputTransaction:
    """Stages files in a hidden directory. `commit` replaces the earlier outputs of the same `kind` and item.

    `name` is the stem or file name that the outputs begin with. Outputs with different names have separate manifests,
    so they can be written concurrently. `protected_paths` are never changed, even if Scanmend wrote them.
    """

    def __init__(
        self,
        directory: Path,
        protected_paths: Container[Path],
        kind: str,
        name: str = "",
        item: ItemIdentity | None = None,
    ) -> None:
        self.directory = directory
        self._protected_paths = protected_paths
        self._manifest_path = get_manifest_path(directory, kind, name)
        self._version_1_path = get_version_1_manifest_path(directory, kind, name)
        self._entries = read_manifest(self._manifest_path)
        self._version_1_entries = read_manifest(self._version_1_path)
        self._recorded_names = {name for entry in (*self._entries, *self._version_1_entries) for name in entry.files}
        self._staging_directory = directory / f".scanmend-draft-{self._manifest_path.stem}" / uuid.uuid4().hex
        self._entry = ManifestEntry(item)
        self._entry_names: set[str] = set()
        # These two lists are shared with the copies that `bind_item` returns.
        self._staged = [(self._entry, self._entry_names)]
        self._errors: list[ScanmendError] = []

    def __enter__(self) -> Self:
        shutil.rmtree(self._staging_directory.parent, ignore_errors=True)  # Left by a killed process.
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        with suppress(OSError):
            self._staging_directory.parent.rmdir()

    @property
    def has_earlier_output(self) -> bool:
        return bool(self._recorded_names)

    @property
    def has_staged_files(self) -> bool:
        return any(names for _, names in self._staged)

    def bind_item(self, item: ItemIdentity, contents: Iterable[str]) -> Self:
        """Return a handle to this transaction that records its files as the `contents` of `item`."""
        handle = copy.copy(self)
        handle._entry, handle._entry_names = ManifestEntry(item, tuple(sorted(contents))), set()
        self._staged.append((handle._entry, handle._entry_names))
        return handle

    @contextmanager
    def stage_file(self, name: str) -> Iterator[Path]:
        """Yield the staging path of the file `name`. An `OSError` fails the whole transaction."""
        with self._record_os_error(name):
            self.require_writable(name)
            staging_path = self._staging_directory / name
            staging_path.parent.mkdir(parents=True, exist_ok=True)
            yield staging_path
        self._entry_names.add(name)

    def write_file(self, name: str, content: bytes) -> None:
        with self.stage_file(name) as staging_path:
            staging_path.write_bytes(content)

    def raise_if_failed(self) -> None:
        """Raise the first write error of any thread."""
        if self._errors:
            raise self._errors[0]

    def require_writable(self, name: str) -> None:
        """Raise if `name` exists and is not in this output's manifest. `commit` checks the files that are."""
        path = self.directory / name
        if name in self._recorded_names or not os.path.lexists(path):
            return
        if path in self._protected_paths:
            self._errors.append(ScanmendError(f"{path} is one of your source files. Choose another output path."))
        elif path.is_symlink() or not path.is_file() or path.stat().st_size:
            self._errors.append(
                ScanmendError(
                    f"{path} already exists, and is not an earlier output of this command. "
                    "Remove it, or choose another output path."
                )
            )
        self.raise_if_failed()

    def commit(self, is_superseded: Callable[[ManifestEntry], bool] | None = None, *, is_split: bool = False) -> int:
        """Commit the staged files, and return the number of stale files that were deleted.

        `is_superseded` selects the earlier entries to replace; by default, those of this transaction's item.
        `is_split` states that the files are divided into training and validation data.
        """
        self.raise_if_failed()
        with self._record_os_error(""):
            staged_entries = [
                replace(entry, files={name: hash_files(self._staging_directory / name) for name in sorted(names)})
                for entry, names in self._staged
                if names or entry.item
            ]
            staged_names = dict.fromkeys(name for entry in staged_entries for name in entry.files)
            for name in staged_names:
                self.require_writable(name)
            plan = OutputPlanner(self.directory, self._protected_paths, staged_entries).plan_commit(
                self._entries, self._version_1_entries, is_superseded or self._has_same_item, is_split=is_split
            )
            for name in staged_names:
                (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            # Both versions are recorded first, so that a kill during the moves does not block the next run.
            write_manifest(self._manifest_path, [*self._entries, *staged_entries])
            for name in plan.stale_names:
                (self.directory / name).unlink()
            for name in staged_names:
                replace_file(self._staging_directory / name, self.directory / name)
            self._remove_empty_parents(plan.stale_names)
            if self._entries:
                write_manifest(self._manifest_path, [*plan.retained_entries, *staged_entries])
            if self._version_1_entries:
                write_manifest(self._version_1_path, plan.retained_version_1_entries)
        return len(plan.stale_names)

    def _has_same_item(self, entry: ManifestEntry) -> bool:
        return entry.item is None or (self._entry.item is not None and self._entry.item.is_same_item(entry.item))

    def _remove_empty_parents(self, names: Iterable[str]) -> None:
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.directory / parent).rmdir()

    @contextmanager
    def _record_os_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._errors.append(ScanmendError(f"Cannot write {self.directory / name}: {format_cause(error)}"))
            raise self._errors[-1] from error
