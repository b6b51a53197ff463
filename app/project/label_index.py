"""The cached index of the label records and of the fingerprints of their sources."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.io.image_sets.layout import find_photos
from scanmend.app.io.items import IMAGE_SET_KEY, Item
from scanmend.app.project.file_cache import MIN_FILE_AGE_SECONDS, FileCache
from scanmend.app.project.label_record import LabelRecord, Listing, list_record_files, read_record
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_matching import RecordMatching
from scanmend.app.project.store_resolver import StoreResolver

type RecordLocation = tuple[LabelStore, str]
"""A store, and a key within it."""


class LabelIndex:
    """Matches items with records. `get_opened_items` returns the project's items."""

    def __init__(self, stores: StoreResolver, get_opened_items: Callable[[], Iterable[Item]]) -> None:
        self.stores = stores
        self.get_opened_items = get_opened_items
        self._matching: RecordMatching | None = None
        self._resolved_directories: dict[Path, Path] = {}
        self._source_directories: dict[tuple[Path, str], tuple[Path, str]] = {}
        self._records: dict[RecordLocation, LabelRecord] = {}
        self._known_listings: dict[RecordLocation, Listing] = {}
        """The files of each record when it was first read, written by this process, or reported as changed."""
        self._has_read_all = False

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached records, which are large and quick to read again."""
        return vars(self) | {"_records": {}, "_known_listings": {}}

    @cached_property
    def cache(self) -> FileCache:
        """The persistent cache of hashes, and of the headers of label formats 1 to 3."""
        return FileCache(self._cache_path)

    @property
    def _cache_path(self) -> Path:
        # Inode numbers, on which the entries depend, differ between the hosts that mount a drive.
        return self.stores.get_owner(self.stores.default_root).local_directory / f"cache-{socket.gethostname()}.json"

    def save_cache(self) -> None:
        """Write `cache` to the store, if that exists and is writable."""
        store = self.stores.get_owner(self.stores.default_root)
        if store.path.is_dir():
            with suppress(ScanmendError):
                store.prepare_local_directory()
                self.cache.save_entries(self._cache_path)

    def invalidate_cache(self) -> None:
        """Discard the matches, so that the next query reads the disk."""
        self._matching = None

    def resolve_directory(self, directory: Path) -> Path:
        """Return `directory` with symbolic links resolved."""
        if directory not in self._resolved_directories:
            self._resolved_directories[directory] = directory.resolve()
        return self._resolved_directories[directory]

    def resolve_source(self, item: Item) -> Path:
        """Return `item.key` with symbolic links to directories resolved."""
        directory, _, name = self._locate_source(item)
        return directory / name

    def get_source_name(self, item: Item, store: LabelStore) -> str:
        """Return `resolve_source(item)` relative to the root directory of `store`."""
        _, directory_text, name = self._locate_source(item)
        text, prefix = directory_text + name, _format_directory(store.root)
        return text.removeprefix(prefix) if text.startswith(prefix) else store.get_relative_name(Path(text))

    def _locate_source(self, item: Item) -> tuple[Path, str, str]:
        """Return the resolved directory of `item.key`, the result of `_format_directory` for it, and the file name."""
        subdirectory, _, name = (f"{item.name}/{item.key.name}" if item.is_image_set else item.name).rpartition("/")
        if (entry := self._source_directories.get((item.directory, subdirectory))) is None:
            directory = self.resolve_directory(item.directory / subdirectory)
            entry = self._source_directories[item.directory, subdirectory] = directory, _format_directory(directory)
        return *entry, name

    def get_fingerprint(self, item: Item) -> Fingerprint:
        """Return the present content fingerprint of `item`."""
        return self.cache.get_fingerprint(item.files, is_image_set=item.is_image_set)

    def find_record(self, item: Item) -> LabelRecord | None:
        """Return the record that belongs to `item`, even after a rename, or None if it has none."""
        store = self.stores.get_owner(self._locate_source(item)[0])
        source_name = self.get_source_name(item, store)
        same_named = self.read_record(store, source_name)
        if same_named and same_named.source_name == source_name and self._matches_content(same_named, item):
            return same_named
        source = self.resolve_source(item)
        matching = self._get_matching()
        # Since the matching was computed, the item may have changed, or another process may have labelled it.
        if unchanged := matching.unchanged.get(source):
            is_stale = not self._matches_content(unchanged, item)
        else:
            is_stale = same_named is not None and same_named.key not in matching.keys[store]
        if is_stale:
            self.invalidate_cache()
            matching = self._get_matching()
        record = matching.unchanged.get(source) or matching.find_displaced_record(item)
        return record and self.read_record(record.store, record.key)

    def read_record(self, store: LabelStore, key: str) -> LabelRecord | None:
        """Read the headers of the record `key` in `store`. Return None if it has no files."""
        listing = list_record_files(store, key)
        if not listing:
            return None
        record = self._records.get((store, key))
        if record is None or record.listing != listing:
            self._known_listings.setdefault((store, key), () if self._has_read_all else listing)
            record = read_record(store, key, self.cache, listing)
            age_seconds = time.time() - 1e-9 * max(ctime for *_, ctime in listing)
            if record and not record.errors and age_seconds > MIN_FILE_AGE_SECONDS:
                self._records[store, key] = record
        return record

    def iterate_records(self) -> Iterator[LabelRecord]:
        """Yield every record of the reachable stores, those of the deepest store first."""
        for store in self.stores.list_reachable():
            yield from filter(None, (self.read_record(store, key) for key in store.list_record_keys()))
        self._has_read_all = True

    def map_records(self, items: Iterable[Item]) -> dict[Item, LabelRecord]:
        """Return the records of those `items` that have one.

        No item is hashed if each record's source still exists. Names that were swapped are then not detected.
        """
        items_by_source = {"".join(self._locate_source(item)[1:]): item for item in items}
        records: dict[Item, LabelRecord] = {}
        is_exact = True
        for record in self.iterate_records():
            if item := items_by_source.get(_format_directory(record.store.root) + record.source_name):
                is_exact &= records.setdefault(item, record) is record
            elif is_exact:
                is_exact = (record.source.parent if record.is_image_set else record.source).exists()
        if is_exact:
            return records
        self.invalidate_cache()
        matching = self._get_matching()
        found = {item: matching.get_record(Path(source)) for source, item in items_by_source.items()}
        return {item: record for item, record in found.items() if record}

    def pop_changed_sources(self) -> set[Path]:
        """Return the sources whose records other processes have changed since the last call."""
        matching = self._get_matching()
        records = matching.unchanged | {source: record for source, (_, record) in matching.matches.items()}
        sources = set()
        for store, key in list(self._known_listings):
            if key not in matching.keys[store] and not store.has_record(key):
                del self._known_listings[store, key]
                sources.add(store.root / key.partition("~")[0])
        for source, record in records.items():
            if self._known_listings.get((record.store, record.key)) != record.listing:
                self._known_listings[record.store, record.key] = record.listing
                sources.add(source)
        return sources

    def find_unused_key(self, item: Item) -> tuple[LabelStore, str]:
        """Return the store and key for the first record of `item`."""
        source = self.resolve_source(item)
        store = self.stores.get_owner(source.parent)
        return store, store.find_unused_key(store.get_relative_name(source))

    def add_saved_record(self, record: LabelRecord, previous: LabelRecord | None) -> None:
        """Update the index with `record`, which was `previous` before this process wrote to it."""
        previous_listing = previous.listing if previous else ()
        if self._known_listings.get((record.store, record.key), previous_listing) == previous_listing:
            self._known_listings[record.store, record.key] = record.listing
        matching = self._matching
        if matching and record.key not in matching.displaced_keys[record.store] and self.has_unchanged_source(record):
            matching.unchanged[record.source] = record
            matching.keys[record.store].add(record.key)
        else:
            self.invalidate_cache()

    def list_labelled_names(self) -> set[str]:
        """Return the file names, without directories, of all sources that have a record."""
        self.invalidate_cache()
        matching = self._get_matching()
        return {source.name for source in (*matching.unchanged, *matching.matches)}

    def list_moved_items(self) -> list[tuple[Item, LabelRecord]]:
        """Return the items whose record still names another source."""
        matches = self._get_matching().matches
        return [(item, record) for source, (item, record) in matches.items() if source != record.source]

    def list_orphaned_records(self) -> list[LabelRecord]:
        """Return the records that match no item."""
        matching = self._get_matching()
        matched = {(record.store, record.key) for _, record in matching.matches.values()}
        unmatched = [record for record in matching.displaced if (record.store, record.key) not in matched]
        return [record for record in (*unmatched, *matching.shadowed) if record.metadata or record.errors]

    def has_unchanged_source(self, record: LabelRecord) -> bool:
        """Return whether the source that `record` names exists with the recorded content."""
        files = find_photos(record.source.parent) if record.is_image_set else [record.source]
        if not files or not files[0].is_file():
            return False
        if record.fingerprint is None:
            return True
        if (
            record.is_image_set and record.source.name != IMAGE_SET_KEY
        ):  # only a subset of the directory's images was opened
            if not record.fingerprint.image_hashes:
                return True
            files = [path for path in files if path.name in record.fingerprint.image_hashes]
        try:
            return record.fingerprint.is_equivalent(self.cache.get_fingerprint(files, is_image_set=record.is_image_set))
        except ScanmendError:
            return True  # the read error is reported when the item is opened

    def _matches_content(self, record: LabelRecord, item: Item) -> bool:
        return record.fingerprint is None or record.fingerprint.is_equivalent(self.get_fingerprint(item))

    def _get_matching(self) -> RecordMatching:
        matching = self._matching
        if matching is None:
            matching = self._matching = RecordMatching(self)
        return matching


def _format_directory(directory: Path) -> str:
    """Return `directory` with forward slashes, and with one at the end."""
    return directory.as_posix().removesuffix("/") + "/"
