"""Decide which earlier outputs a commit replaces, and reject a commit that would destroy any other."""

import os
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.io.manifest import ManifestEntry

_SUBSET_DIRECTORIES = {"train", "val", "test"}


@dataclass(frozen=True)
class CommitPlan:
    """The manifest entries that a commit retains, and the files that it deletes."""

    retained_entries: list[ManifestEntry]
    retained_version_1_entries: list[ManifestEntry]
    stale_names: set[str]
    """The files to delete."""


class OutputPlanner:
    """Compares `staged_entries` with what is in `directory`. It changes no file."""

    def __init__(
        self, directory: Path, protected_paths: Container[Path], staged_entries: Sequence[ManifestEntry]
    ) -> None:
        self._directory = directory
        self._protected_paths = protected_paths
        self._staged_entries = staged_entries
        self._staged_hashes = {name: digest for entry in staged_entries for name, digest in entry.files.items()}
        self._staged_items = {name: entry.item for entry in staged_entries for name in entry.files}
        self._hash_file = cache(lambda name: _hash_regular_file(directory / name))

    def plan_commit(
        self,
        entries: Sequence[ManifestEntry],
        version_1_entries: Sequence[ManifestEntry],
        is_superseded: Callable[[ManifestEntry], bool],
        *,
        is_split: bool,
    ) -> CommitPlan:
        """Plan the replacement of those `entries` that are superseded, or raise if the commit conflicts with others.

        A dataset is an output with a train/validation split or an index file. It is consistent only as a whole, so it
        is never merged with earlier entries.
        """
        entries, version_1_entries = self._drop_missing_files(entries), self._drop_missing_files(version_1_entries)
        is_dataset = is_split or {entry.item is None for entry in (*entries, *self._staged_entries)} == {True, False}
        replaces_version_1 = self._replaces_version_1(version_1_entries, is_dataset=is_dataset)
        superseded, retained = self._partition(entries, is_superseded, is_dataset=is_dataset)
        superseded_version_1, retained_version_1 = self._partition(
            version_1_entries, lambda _: replaces_version_1, is_dataset=is_dataset
        )
        if is_dataset and retained:
            raise ScanmendError(
                f"{self._directory} contains an export of other items or layers in this format, which this export "
                "would break. Export them together, or choose another output directory."
            )
        for entry in (*retained, *retained_version_1):
            self._check_overlap(entry)

        versions = {file for entry in (*entries, *version_1_entries) for file in entry.files.items()}
        superseded_names = _list_names((*superseded, *superseded_version_1))
        affected_names = superseded_names | ({name for name, _ in versions} & self._staged_hashes.keys())
        modified_names = {name for name in affected_names if (name, self._hash_file(name)) not in versions}
        # A modified file that stayed in a dataset could be in the wrong split.
        if conflicts := modified_names if is_dataset else modified_names & self._staged_hashes.keys():
            raise ScanmendError(
                f"{self._directory / min(conflicts)} has been changed since Scanmend wrote it. "
                "Remove it, or choose another output path."
            )
        stale_names = superseded_names - modified_names - self._staged_hashes.keys() - _list_names(retained)
        return CommitPlan(self._drop_staged_files(retained), self._drop_staged_files(retained_version_1), stale_names)

    def _partition(
        self, entries: Iterable[ManifestEntry], is_superseded: Callable[[ManifestEntry], bool], *, is_dataset: bool
    ) -> tuple[list[ManifestEntry], list[ManifestEntry]]:
        """Return the superseded and the retained `entries`. An entry with a protected file may not change."""
        superseded: list[ManifestEntry] = []
        retained: list[ManifestEntry] = []
        for entry in entries:
            if not is_superseded(entry):
                retained.append(entry)
            elif self._is_rewritten_unchanged(entry.files) or not (protected_path := self._find_protected(entry)):
                superseded.append(entry)
            elif is_dataset:
                raise _create_protected_error(protected_path)
            else:
                retained.append(entry)
        return superseded, retained

    def _check_overlap(self, retained_entry: ManifestEntry) -> None:
        """Raise unless every staged file that overwrites a file of `retained_entry` is a new version of it."""
        names = sorted(name for name in retained_entry.files if name in self._staged_hashes)
        for name in names:
            staged_item = self._staged_items[name]
            if retained_entry.item and not (staged_item and staged_item.is_same_item(retained_entry.item)):
                raise ScanmendError(
                    f"{self._directory / name} was written for another item of the same name. Choose another output "
                    "directory, or open a directory that contains both, which gives each its own subdirectory."
                )
        if not self._is_rewritten_unchanged(names) and (protected_path := self._find_protected(retained_entry)):
            raise _create_protected_error(protected_path)

    def _replaces_version_1(self, entries: Sequence[ManifestEntry], *, is_dataset: bool) -> bool:
        """Return whether `entries`, which record neither item nor format, are an earlier state of this dataset.

        The files of other version 1 outputs are overwritten by name, and are never deleted.
        """
        names = _list_names(entries)
        was_split = any(_remove_subset(name) != name for name in names)
        # COCO and YOLO both write to images/, so only the other files identify a format.
        format_names = {_remove_subset(name) for name in names if not name.startswith("images/")}
        return (is_dataset or was_split) and any(_remove_subset(name) in format_names for name in self._staged_hashes)

    def _is_rewritten_unchanged(self, names: Iterable[str]) -> bool:
        return all(name in self._staged_hashes and self._staged_hashes[name] == self._hash_file(name) for name in names)

    def _find_protected(self, entry: ManifestEntry) -> Path | None:
        paths = (self._directory / name for name in entry.files)
        return next((path for path in paths if path in self._protected_paths), None)

    def _drop_missing_files(self, entries: Sequence[ManifestEntry]) -> list[ManifestEntry]:
        """Forget deleted files. An item with no files of its own is inside the shared files, as in HDF5."""
        existing = _filter_files(entries, lambda name: os.path.lexists(self._directory / name))
        has_shared_files = any(entry.item is None for entry in existing)
        return existing + [entry for entry in entries if has_shared_files and not entry.files]

    def _drop_staged_files(self, entries: Sequence[ManifestEntry]) -> list[ManifestEntry]:
        return _filter_files(entries, lambda name: name not in self._staged_hashes)


def _filter_files(entries: Iterable[ManifestEntry], predicate: Callable[[str], bool]) -> list[ManifestEntry]:
    """Keep the files whose names satisfy `predicate`, and the entries that then have any."""
    filtered = (
        replace(entry, files={name: digest for name, digest in entry.files.items() if predicate(name)})
        for entry in entries
    )
    return [entry for entry in filtered if entry.files]


def _list_names(entries: Iterable[ManifestEntry]) -> set[str]:
    return {name for entry in entries for name in entry.files}


def _remove_subset(name: str) -> str:
    return "/".join(part for part in PurePosixPath(name).parts if part not in _SUBSET_DIRECTORIES)


def _hash_regular_file(path: Path) -> str | None:
    return hash_files(path) if path.is_file() and not path.is_symlink() else None


def _create_protected_error(path: Path) -> ScanmendError:
    return ScanmendError(
        f"{path} has been labelled or opened as a source since Scanmend wrote it, so it is not replaced. "
        "Choose another output path."
    )
