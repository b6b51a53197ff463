"""Create, compare and open the immutable snapshots of a project's labels, notes and settings."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, Self

from scanmend.app.project.label_file import FileReplacedError, LabelFile
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.layer_version import LayerVersion
from scanmend.app.project.note_file import decode_note_entries, resolve_notes
from scanmend.app.project.project_conflicts import ProjectConflicts
from scanmend.app.project.snapshot_file import FrozenRecord, Manifest, SnapshotDirectory
from scanmend.app.project.snapshot_storage import SnapshotStorage
from scanmend.app.project.workcell import Workcells
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

type _RecordId = tuple[str, str]
"""The name of a store in a `Manifest`, and a key."""


@dataclass(frozen=True)
class Change:
    """A difference in the layer `layer` of the item `name`."""

    name: str
    layer: str
    change: Literal["added", "modified", "removed"]


@dataclass(frozen=True)
class PinChange:
    """A difference in the split that the item `name` is pinned to. None means that it is not pinned."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Difference:
    """What changed between two versions of a dataset, in the order of the item names."""

    changes: list[Change]
    pins: list[PinChange]


class ProjectSnapshots(ProjectConflicts):
    """Manages the snapshots in the project's store."""

    snapshot_name: str | None = None
    """The snapshot that this project presents, or None for the current labels."""

    def describe_version(self) -> str:
        """Return the name of the project's directory, with that of the snapshot that it presents."""
        return f"{self.directory.name} (snapshot {self.snapshot_name})" if self.snapshot_name else self.directory.name

    def list_snapshots(self) -> list[str]:
        """Return the names of the project's snapshots, sorted."""
        return SnapshotDirectory(self.store).list_names()

    def at_snapshot(self, name: str | None) -> Self:
        """Return a read-only project with the labels, pins and settings of the snapshot `name`, or with None `self`."""
        if name is None:
            return self
        view = copy.copy(self)
        view.snapshot_name, view._storage = name, SnapshotStorage(self._storage, name, view._get_opened_items)
        view._workcells = Workcells(view._storage.stores)
        return view

    def create_snapshot(self, name: str, progress_callback: ProgressCallback = ignore_progress) -> int:
        """Freeze the labels and notes of all items and the settings as `name`. Return the number of labelled items.

        The name belongs to the store, so this includes the store's items outside the opened paths.
        """
        directory, main_store = SnapshotDirectory(self.store), self._storage.main_store
        directory.require_unused_name(name)
        self.require_writable()
        main_store.check_output_directory(directory.pack_directory)
        records, frozen_records, labelled_count = self._map_unopened_records() | self._map_record_ids(), {}, 0
        for record_id, (source_name, record) in progress_callback(records.items(), len(records)):
            while not _pack_record(record, directory):
                record = self._storage.index.read_record(record.store, record.key) or record
            frozen_records[record_id] = _freeze_record(source_name, record)
            labelled_count += bool(record.metadata)
        stores = self._storage.list_settings_stores()
        settings = {main_store.get_relative_name(store.root): store.settings for store in stores}
        with self.lock_settings():
            directory.write_manifest(name, Manifest(frozen_records, settings))
        self._storage.index.save_cache()
        return labelled_count

    def diff_snapshots(self, old_name: str, new_name: str | None = None) -> Difference:
        """Return what changed from the snapshot `old_name` to `new_name`, or with None to the current labels."""
        directory = SnapshotDirectory(self.store)
        old, live_files = directory.read_manifest(old_name).records, dict[str, LabelFile]()
        if new_name is None:
            records = self._map_record_ids()
            new = {record_id: _freeze_record(*entry) for record_id, entry in records.items()}
            live_files = {file.checksum: file for _, record in records.values() for file in record.label_files}
        else:
            new = dict(directory.read_manifest(new_name).records)

        def open_version(record: FrozenRecord | None, layer: str) -> LayerVersion | None:
            if record is None or (checksum := record.checksums.get(layer)) is None:
                return None
            version = LayerVersion(live_files.get(checksum) or directory.open_label_file(checksum), layer)
            return version if version.metadata else None

        difference = Difference([], [])
        for name, before, after in sorted(self._list_differing_records(old, new), key=lambda entry: entry[0]):
            old_checksums, new_checksums = (record.checksums if record else {} for record in (before, after))
            for layer in sorted({layer for layer, _ in old_checksums.items() ^ new_checksums.items()}):
                if change := _classify_change(open_version(before, layer), open_version(after, layer)):
                    difference.changes.append(Change(name, layer, change))
            if (old_pin := _get_pin(before)) != (new_pin := _get_pin(after)):
                difference.pins.append(PinChange(name, old_pin, new_pin))
        return difference

    def _list_differing_records(
        self, old: Mapping[_RecordId, FrozenRecord], new: Mapping[_RecordId, FrozenRecord]
    ) -> Iterator[tuple[str, FrozenRecord | None, FrozenRecord | None]]:
        """Yield the item name and both states of each record that differs, if it is within the opened paths."""
        resolve_directory = self._storage.index.resolve_directory
        base, sources = resolve_directory(self.directory), self._resolve_sources()
        for record_id in old.keys() | new.keys():
            before, after = old.get(record_id), new.get(record_id)
            if before != after and (record := after or before):
                source = resolve_directory(self._storage.main_store.root / record_id[0]) / record.source_name
                if any(map(source.is_relative_to, sources)):
                    path = source if source.suffix else source.parent  # an image set is named after its directory
                    yield path.name if path == base else path.relative_to(base).as_posix(), before, after

    def _resolve_sources(self) -> list[Path]:
        """Return the opened paths with symbolic links to directories resolved."""
        resolve_directory = self._storage.index.resolve_directory
        return [
            resolve_directory(path) if path.is_dir() else resolve_directory(path.parent) / path.name
            for path in self.sources
        ]

    def _map_record_ids(self) -> dict[_RecordId, tuple[str, LabelRecord]]:
        """Return the record of each opened item, with the item's present name within the record's store."""
        get_root_name = cache(self._storage.main_store.get_relative_name)
        get_source_name = self._storage.index.get_source_name
        return {
            (get_root_name(record.store.root), record.key): (get_source_name(item, record.store), record)
            for item, record in self.map_records().items()
        }

    def _map_unopened_records(self) -> dict[_RecordId, tuple[str, LabelRecord]]:
        """Return the records of the existing items outside the opened paths, as `_map_record_ids` does."""
        main_store, sources = self._storage.main_store, self._resolve_sources()
        return {
            (main_store.get_relative_name(record.store.root), record.key): (record.source_name, record)
            for record in (() if main_store.root in sources else self.iterate_records())
            if not any(map(record.source.is_relative_to, sources))
            and (record.source.parent if record.is_image_set else record.source).exists()
        }


def _freeze_record(source_name: str, record: LabelRecord) -> FrozenRecord:
    record.require_intact()
    assert record.fingerprint
    checksums = {layer: version.file.checksum for layer, version in record.versions.items()}
    return FrozenRecord(source_name, record.fingerprint, checksums, record.stored_notes)


def _pack_record(record: LabelRecord, directory: SnapshotDirectory) -> bool:
    """Add the layers of `record` to `directory`. Return False if another process has just replaced one."""
    try:
        for version in record.versions.values():
            directory.add_label_file(version.file)
    except FileReplacedError:
        if record.path.exists():
            return False
        raise
    return True


def _classify_change(
    old: LayerVersion | None, new: LayerVersion | None
) -> Literal["added", "modified", "removed"] | None:
    if old is None or new is None:
        return "added" if new else "removed" if old else None
    return "modified" if old.metadata != new.metadata or old.digest != new.digest else None


def _get_pin(record: FrozenRecord | None) -> str | None:
    notes = record.notes if record else {}
    return resolve_notes(entry for name, stored in notes.items() for entry in decode_note_entries(name, stored)).split
