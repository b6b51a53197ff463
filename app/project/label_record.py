"""Read a record: the files in which a store keeps the layers and notes of one item.

A record can have several versions of a layer: the layer's own file, conflict files, and a file of format 1 to 3. Their
ancestries determine which is current, so every intermediate state of a write, a merge or a migration is valid.
"""

import io
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.format_version import check_version
from scanmend.app.core.labels import Labels, SavedLayer
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.io.items import IMAGE_SET_KEY
from scanmend.app.project.file_cache import FileCache
from scanmend.app.project.history_file import read_legacy_history, restore_history
from scanmend.app.project.label_file import VERSION, FileReplacedError, LabelFile, read_content_id
from scanmend.app.project.label_store import RECORD_SUFFIX, LabelStore, is_record_file
from scanmend.app.project.layer_version import LayerVersion, assemble_labels, select_heads, select_layout_header
from scanmend.app.project.note_file import NOTE_SUFFIX, NoteEntry, decode_note_entries, read_note_file
from scanmend.app.project.revisions import DELETED_DIGEST
from scanmend.app.project.stored_keys import check_keys

ITEM_FILENAME = "item.json"
_MAX_READ_ATTEMPTS = 20
_ITEM_KEYS = frozenset({"source", "source_hash", "source_size", "pictures"})

type Listing = tuple[tuple[str, int, int, int, int], ...]
"""The name, inode, size, mtime and ctime of each file of a record. The name of the file of format 1 to 3 is empty."""


@dataclass(frozen=True, eq=False)
class LabelRecord:
    """The headers of an item's stored files."""

    store: LabelStore
    key: str
    """The record's name within its store, which never changes."""
    source_name: str
    """`source` relative to the store's root directory."""
    fingerprint: Fingerprint | None
    """None if no file is readable."""
    heads: Mapping[str, Sequence[LayerVersion]] = field(default_factory=dict)
    """For each layer, its current version, followed by the versions that conflict with it."""
    label_files: Sequence[LabelFile] = ()
    note_names: Sequence[str] = ()
    errors: Sequence[ScanmendError] = ()
    """One for each file that is damaged or has a newer format."""
    listing: Listing = ()
    frozen_notes: Mapping[str, Any] | None = None
    """In a snapshot, the JSON of each note file by name."""

    @cached_property
    def source(self) -> Path:
        """The `Item.key` that the record was last saved for."""
        return self.store.root / self.source_name

    @property
    def directory(self) -> Path:
        """The directory of the record's files."""
        return self.store.get_record_directory(self.key)

    @property
    def path(self) -> Path:
        """`directory`, or the file of format 1 to 3 if that is all that the record has."""
        return self.directory if any(name for name, *_ in self.listing) else self.store.get_legacy_path(self.key)

    @cached_property
    def versions(self) -> dict[str, LayerVersion]:
        """The current version of each layer, deleted or not."""
        return {layer: heads[0] for layer, heads in self.heads.items()}

    @cached_property
    def metadata(self) -> dict[str, LayerMetadata]:
        """The metadata of each layer that is not deleted."""
        return {layer: version.metadata for layer, version in self.versions.items() if version.metadata}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the item when it was labelled, or empty if it never was."""
        header = select_layout_header(self.versions)
        return header.shape if header else ()

    @property
    def has_legacy_file(self) -> bool:
        """Whether the record still has labels in a file of format 1 to 3."""
        return any(file.is_legacy and file.header.shape for file in self.label_files)

    @property
    def layout_fingerprint(self) -> Fingerprint | None:
        """The content for which the masks of an image set are laid out."""
        header = select_layout_header(self.versions)
        return header.fingerprint if header else self.fingerprint

    @property
    def saved_ns(self) -> int:
        """The time at which a layer was last written, in nanoseconds."""
        layer_times = [mtime for name, _, _, mtime, _ in self.listing if not name.endswith(".json")]
        return max(layer_times or [mtime for _, _, _, mtime, _ in self.listing], default=0)

    @property
    def is_image_set(self) -> bool:
        """Whether the labels belong to an image set."""
        return self.source_name.rpartition("/")[2].partition("-")[0] == IMAGE_SET_KEY and not self.source.suffix

    @cached_property
    def stored_notes(self) -> Mapping[str, Any]:
        """The JSON of each note file by name."""
        if self.frozen_notes is not None:
            return self.frozen_notes
        return {name: read_note_file(self.directory / name) for name in self.note_names}

    def list_note_entries(self) -> list[NoteEntry]:
        """Return the entries of all note files."""
        return [entry for name, stored in self.stored_notes.items() for entry in decode_note_entries(name, stored)]

    def require_intact(self) -> None:
        """Raise the error of the first unreadable file, if there is one."""
        if self.errors:
            raise self.errors[0].with_traceback(None)

    def read_labels(self) -> Labels:
        """Read all current versions, outdated or not, with their undo history."""
        record: LabelRecord | None = self
        for _ in range(_MAX_READ_ATTEMPTS):
            with suppress(FileReplacedError):
                return record._assemble_labels() if record else Labels(())
            record = read_record(self.store, self.key)
        return self._assemble_labels()

    def _assemble_labels(self) -> Labels:
        self.require_intact()
        labels = assemble_labels(self.versions)
        if self.frozen_notes is not None:
            return labels
        if (history_path := self.store.get_history_path(self.key)).exists():
            restore_history(history_path, labels)
        elif legacy_file := next((file for file in self.label_files if file.is_legacy), None):
            replaced_layers = {layer for layer, version in self.versions.items() if version.file is not legacy_file}
            labels.undo_stack, labels.redo_stack = (
                [edit for edit in stack if edit.layer not in replaced_layers]
                for stack in read_legacy_history(legacy_file)
            )
            labels.shape = labels.shape or legacy_file.header.shape
            for edit in (*labels.undo_stack, *labels.redo_stack):  # the next save records the layers that were deleted
                labels.saved_layers.setdefault(edit.layer, SavedLayer(DELETED_DIGEST, legacy_file.checksum))
        return labels


def list_record_files(store: LabelStore, key: str) -> Listing:
    """Return the status of each file of the record `key`. Paths are strings, because this runs for every item."""
    stem, stats = f"{store.path}/labels/{key}", {}
    if os.access(f"{stem}.h5", os.F_OK):
        with suppress(FileNotFoundError):
            stats[""] = os.stat(f"{stem}.h5")  # noqa: PTH116
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(stem + RECORD_SUFFIX) as entries:
        for entry in entries:
            if is_record_file(entry.name):
                with suppress(FileNotFoundError):
                    stats[entry.name] = entry.stat(follow_symlinks=False)
    return tuple(sorted((name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()))


def read_record(
    store: LabelStore, key: str, cache: FileCache | None = None, listing: Listing = ()
) -> LabelRecord | None:
    """Read the headers of the record `key`, or return None if it has no files. `listing` saves listing them again."""
    for _ in range(_MAX_READ_ATTEMPTS):
        listing = listing or list_record_files(store, key)
        if not listing:
            return None
        record = _read_listed_files(store, key, listing, cache)
        if not any(isinstance(error, FileReplacedError) for error in record.errors):
            break
        listing = ()
    return record


def has_identical_files(store: LabelStore, other_store: LabelStore, key: str) -> bool:
    """Return whether both stores have the same files for the record `key`. This is much faster than reading it."""

    def read_content_ids(stem: str) -> dict[str, bytes]:
        content_ids = {"": read_content_id(f"{stem}.h5")} if os.access(f"{stem}.h5", os.F_OK) else {}
        with suppress(FileNotFoundError):
            for name in filter(is_record_file, os.listdir(stem + RECORD_SUFFIX)):  # noqa: PTH208 - a Path is slow
                content_ids[name] = read_content_id(f"{stem}{RECORD_SUFFIX}/{name}")
        return content_ids

    with suppress(OSError):
        content_ids = read_content_ids(f"{store.path}/labels/{key}")
        return bool(content_ids) and content_ids == read_content_ids(f"{other_store.path}/labels/{key}")
    return False


def encode_identity(source_name: str, content: Fingerprint) -> dict[str, Any]:
    """Return the JSON that identifies an item. It has no inodes, so it is the same in every copy of a project."""
    pictures = dict(content.image_hashes)
    return {"source": source_name, "source_hash": content.hash, "source_size": content.size, "pictures": pictures}


def decode_identity(stored: Mapping[str, Any]) -> tuple[str, Fingerprint]:
    """Return the source name and the fingerprint in the result of `encode_identity`."""
    check_keys(stored, _ITEM_KEYS)
    return str(stored["source"]), Fingerprint(
        str(stored["source_hash"]), stored["source_size"], dict(stored["pictures"])
    )


def _read_identity(location: str) -> tuple[str, Fingerprint]:
    try:
        with io.FileIO(location) as file:
            stored = json.loads(file.readall().decode())
        if (version := stored.pop("version")) > VERSION:
            check_version(Path(location), version, VERSION)
        return decode_identity(stored)
    except Exception:
        with wrap_read_errors(Path(location)):
            raise


def _read_listed_files(store: LabelStore, key: str, listing: Listing, cache: FileCache | None) -> LabelRecord:
    stem = f"{store.path}/labels/{key}"
    identity: tuple[str, Fingerprint] | None = None
    files, note_names, errors = list[LabelFile](), [], []
    for name, *_ in listing:
        try:
            if name == ITEM_FILENAME:
                identity = _read_identity(f"{stem}{RECORD_SUFFIX}/{name}")
            elif name.endswith(NOTE_SUFFIX):
                note_names.append(name)
            elif not name.endswith(".json"):
                files.append(
                    LabelFile.from_path(f"{stem}{RECORD_SUFFIX}/{name}" if name else f"{stem}.h5", cache=cache)
                )
        except ScanmendError as error:
            errors.append(error)
    versions = defaultdict(list)
    for file in files:
        for layer in file.header.metadata:
            versions[layer].append(LayerVersion(file, layer))
    heads = {}
    for layer, candidates in versions.items():
        if len(candidates) > 1:
            candidates.sort(key=lambda version: version.precedence, reverse=True)
        try:
            heads[layer] = select_heads(candidates)
        except ScanmendError as error:
            errors.append(error)
    if identity is None and files:
        identity = files[0].header.source_name or key, files[0].header.fingerprint
    source_name, content = identity or (key, None)
    inodes = tuple({inode for file in files for inode in file.header.fingerprint.inodes})
    content = content and Fingerprint(content.hash, content.size, content.image_hashes, inodes)
    return LabelRecord(store, key, source_name, content, heads, files, note_names, errors, listing)
