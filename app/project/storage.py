"""Write to a project's stores, always under the item's lock and at the project's present location."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.labels import Labels
from scanmend.app.io.items import Item
from scanmend.app.project.item_locks import LockHolder
from scanmend.app.project.label_index import LabelIndex, RecordLocation
from scanmend.app.project.label_record import LabelRecord, read_record
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.note_file import NoteKey, write_note_file
from scanmend.app.project.record_writer import RecordWriter
from scanmend.app.project.renames import DirectoryInodes, rebase_path
from scanmend.app.project.settings import Settings
from scanmend.app.project.store_resolver import StoreResolver


class ProjectStorage:
    """The records and settings of a `Project`. The arguments are those of `StoreResolver` and `LabelIndex`."""

    def __init__(
        self,
        default_root: Path,
        directories: Sequence[Path],
        external_path: Path | None,
        get_opened_items: Callable[[], Iterable[Item]],
    ) -> None:
        self.stores = StoreResolver(default_root.resolve(), [path.resolve() for path in directories], external_path)
        self.index = LabelIndex(self.stores, get_opened_items)
        self._directory_inodes = DirectoryInodes(self.stores.default_root)
        self._renames: list[tuple[Path, Path]] = []
        self._label_locations: dict[tuple[Path, str], RecordLocation] = {}
        """The store and key that labels were read from or first saved to, by source and content hash."""
        self._retained_locks: dict[Item, RecordLocation] = {}
        self._mutex = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not self._mutex}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._mutex = threading.RLock()

    @property
    def main_store(self) -> LabelStore:
        """The store that has the settings of the opened directory."""
        return self.stores.get_settings_store(self.stores.default_root)

    def list_settings_stores(self) -> list[LabelStore]:
        """Return the stores whose settings apply to some part of the project, `main_store` first."""
        nested = [store for store in self.stores.list_owners() if store.has_settings]
        return list(dict.fromkeys([self.main_store, *nested]))

    def get_settings_store(self, item: Item) -> LabelStore:
        """Return the store whose settings apply to `item`."""
        return self.stores.get_settings_store(self.index.resolve_source(item).parent)

    def get_settings_key(self, item: Item) -> str:
        """Return the key of the item's present or future record, relative to the store with its settings."""
        record = self.index.find_record(item)
        store, key = (record.store, record.key) if record else self.index.find_unused_key(item)
        return self.get_settings_store(item).get_relative_name(store.root / key)

    def invalidate_cache(self) -> None:
        """Discard cached state, and adopt the settings that other processes have saved."""
        self.stores.invalidate_cache()
        self.index.invalidate_cache()
        with self._mutex:
            for store in self.stores.list_instantiated():
                if store.has_settings:
                    store.merge_saved_settings()

    # Locks

    def prepare_writing(self) -> None:
        """Create the project's store if necessary, or raise `ScanmendError` if it cannot be written to."""
        self._prepare_owner(self.stores.default_root)

    def acquire_lock(self, item: Item) -> None:
        """Retain the lock of `item` until `release_lock`, or raise `ItemLockedError`."""
        if location := self._retained_locks.get(item):
            location[0].prepare_writing()
            location[0].locks.retain(location[1])
            return
        with self.lock_record(self.rebase_item(item)) as (store, key):
            store.locks.retain(key)
            self._retained_locks[item] = store, key

    def release_lock(self, item: Item) -> None:
        """Release the lock of `item`, if this process retains it."""
        location = self._retained_locks.pop(item, None)
        if location and location not in self._retained_locks.values():  # a renamed item has two names
            location[0].locks.release(location[1])

    def list_locked_items(self) -> list[Item]:
        """Return the items whose locks this process retains."""
        return list(self._retained_locks)

    def list_lock_holders(self) -> dict[Path, LockHolder]:
        """Return the other processes that are editing items, by `Item.key` with symbolic links resolved."""
        holders = {}
        for store in self.stores.list_owners():
            for holder in store.locks.list_holders():
                record = self.index.read_record(store, holder.name)
                holders[record.source if record else store.root / holder.name] = holder
        return holders

    @contextmanager
    def lock_record(self, item: Item, content: Fingerprint | None = None) -> Iterator[RecordLocation]:
        """Hold the lock of the present or future record of `item`, whose labels were read when it had `content`."""
        self._prepare_owner(self.index.resolve_source(item).parent)
        location = self._locate_record(item, content)
        while True:
            store, key = location
            store.prepare_writing()
            with store.locks.hold(key):
                # Another process may have created the record while this one was waiting.
                if (location := self._locate_record(item, content)) == (store, key):
                    yield location
                    return

    # Records

    def open_record(self, item: Item, content: Fingerprint) -> LabelRecord | None:
        """Find the record of `item`. Labels that are read now are saved to it, even after the item is renamed."""
        record = self.index.find_record(item)
        identity = self.index.resolve_source(item), content.hash
        if record:
            self._label_locations[identity] = record.store, record.key
        else:
            self._label_locations.pop(identity, None)
        return record

    def detach_record(self, item: Item, content: Fingerprint) -> None:
        """Make the next save create a record. The existing one stays with the content that it was saved for."""
        self._label_locations[self.index.resolve_source(item), content.hash] = self.index.find_unused_key(item)
        self.index.invalidate_cache()

    @contextmanager
    def write_record(self, item: Item, content: Fingerprint | None = None) -> Iterator[tuple[RecordWriter, str]]:
        """Lock the record of `item`, and yield its writer and the item's name within its store.

        The record is moved first if another store now owns the item.
        """
        source = self.index.resolve_source(item)
        with self.lock_record(item, content) as (store, key):
            owner = self._get_owner(item)
            if store is not owner:
                old_writer, key = RecordWriter(store, key), self.index.find_unused_key(item)[1]
                old_writer.move_record(owner, key)
                self.index.invalidate_cache()
            with owner.locks.hold(key):
                if content:
                    self._label_locations[source, content.hash] = owner, key
                writer = RecordWriter(owner, key)
                yield writer, owner.get_relative_name(source)
                if record := read_record(owner, key):
                    self.index.add_saved_record(record, writer.record)

    def save_labels(self, item: Item, labels: Labels, *, keep_conflicts: bool = False) -> None:
        """Write `labels` to the record of `item`, as `RecordWriter.write_labels` does."""
        with self.write_record(item, labels.fingerprint) as (writer, source_name):
            writer.write_labels(source_name, labels, keep_conflicts=keep_conflicts)

    def write_notes(self, item: Item, values: Mapping[NoteKey, Any]) -> None:
        """Assign `values` to the notes of `item`. Note files are only ever added, so this takes no lock."""
        self._prepare_owner(self.index.resolve_source(item).parent)
        store, key = self._locate_record(item, None)
        record = read_record(store, key)
        if record is None and all(value is None for value in values.values()):
            return
        store.prepare_writing()
        writer = RecordWriter(store, key)
        if writer.record is None:
            writer.write_identity(
                store.get_relative_name(self.index.resolve_source(item)), self.index.get_fingerprint(item)
            )
        write_note_file(store.get_record_directory(key), values, record.list_note_entries() if record else ())
        if saved_record := read_record(store, key):
            self.index.add_saved_record(saved_record, record)

    def save_settings(self) -> None:
        """Write the settings of each store that has unsaved changes."""
        with self._mutex:
            self._require_root()
            for store in dict.fromkeys([*self.list_settings_stores(), *self.stores.list_instantiated()]):
                if store.has_unsaved_settings:
                    self._bind_item_settings(store.settings)
                    store.save_settings()

    def record_moves(self) -> None:
        """Write the present names of renamed items to their records, unless those are locked or read-only."""
        for item, record in self.index.list_moved_items():
            if record.fingerprint is not None and not record.errors:
                with suppress(ScanmendError), self.write_record(item) as (writer, source_name):
                    if writer.record and writer.record.fingerprint:
                        writer.write_identity(source_name, writer.record.fingerprint)
        self.index.save_cache()

    def close(self) -> None:
        """Release all locks."""
        self._retained_locks.clear()
        for store in self.stores.list_instantiated():
            store.locks.release_all()

    # Renamed directories

    def detect_renames(self) -> bool:
        """Update all paths if the project's directory or an ancestor was renamed, and return whether it was."""
        with self._mutex:
            rename = self._directory_inodes.find_rename()
            if rename is None:
                return False
            self._renames.append(rename)
            self.stores.rebase_paths(*rename)
            self.index = LabelIndex(self.stores, self.index.get_opened_items)
            self._label_locations = {
                (self.rebase_path(source), digest): location
                for (source, digest), location in self._label_locations.items()
            }
            self._require_root()
            self._directory_inodes = DirectoryInodes(self.stores.default_root)
            return True

    def rebase_path(self, path: Path) -> Path:
        """Return the present location of a `path` from before the directory was renamed."""
        for old_directory, new_directory in self._renames:
            path = rebase_path(path, old_directory, new_directory)
        return path

    def rebase_item(self, item: Item) -> Item:
        """Return `item` at its present location, after any rename of the project's directory."""
        if not self._renames:
            return item
        directory = self.rebase_path(item.directory)
        name = self.rebase_path(item.path).relative_to(directory).as_posix()
        return replace(
            item, name=name, directory=directory, selected_paths=tuple(map(self.rebase_path, item.selected_paths))
        )

    def _get_owner(self, item: Item) -> LabelStore:
        return self.stores.get_owner(self.index.resolve_source(item).parent)

    def _prepare_owner(self, directory: Path) -> None:
        self._require_root()
        if self.stores.refresh_owner(directory):
            self.index.invalidate_cache()
        self.stores.get_owner(directory).prepare_writing()

    def _locate_record(self, item: Item, content: Fingerprint | None) -> RecordLocation:
        """Return where the labels of `item` are, or else where they will be."""
        source = self.index.resolve_source(item)
        if content and (location := self._label_locations.get((source, content.hash))):
            return location
        is_present = bool(item.files) and item.files[0].exists()
        if not is_present or (content and not self.index.get_fingerprint(item).is_equivalent(content)):
            return self._find_absent_record(item, content) or self.index.find_unused_key(item)
        if record := self.index.find_record(item):
            return record.store, record.key
        store, key = self.index.find_unused_key(item)
        if key != store.get_relative_name(source):  # the index may predate a record that another process has created
            self.index.invalidate_cache()
            record = self.index.find_record(item)
        return (record.store, record.key) if record else (store, key)

    def _find_absent_record(self, item: Item, content: Fingerprint | None) -> RecordLocation | None:
        """Return the record that is named after `item` if it has `content`, although the item's files no longer do."""
        store = self._get_owner(item)
        record = self.index.read_record(store, store.get_relative_name(self.index.resolve_source(item)))
        return (store, record.key) if record and content in (None, record.fingerprint) else None

    def _bind_item_settings(self, settings: Settings) -> None:
        """Give each item with per-item `settings` a record, blank if necessary, so that they follow a rename."""
        names = {Path(key).name.partition("~")[0] for key in settings.item_keys}
        for item in self.index.get_opened_items():
            if (
                item.key.name.partition("~")[0] in names
                and self.index.find_record(item) is None
                and self.get_settings_store(item).settings is settings
                and self.get_settings_key(item) in settings.item_keys
            ):
                store, key = self.index.find_unused_key(item)
                store.prepare_writing()
                source_name = store.get_relative_name(self.index.resolve_source(item))
                RecordWriter(store, key).write_identity(source_name, self.index.get_fingerprint(item))
                self.index.invalidate_cache()

    def _require_root(self) -> None:
        if not self.stores.default_root.is_dir():
            raise ScanmendError(f"{self.stores.default_root} was moved or deleted. Put it back to save to it.")
