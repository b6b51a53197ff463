"""Read-only storage that presents a snapshot in place of a project's current records and settings."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.items import Item
from scanmend.app.project.label_index import LabelIndex
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.layer_version import LayerVersion
from scanmend.app.project.settings import Settings
from scanmend.app.project.snapshot_file import SnapshotDirectory
from scanmend.app.project.storage import ProjectStorage
from scanmend.app.project.store_resolver import StoreResolver

_LIVE_SETTINGS = ("models", "cad")
"""These name files that a snapshot does not contain."""


class SnapshotStorage(ProjectStorage):
    """The snapshot `name` of the project that has the storage `live`."""

    def __init__(self, live: ProjectStorage, name: str, get_opened_items: Callable[[], Iterable[Item]]) -> None:
        stores = live.stores
        super().__init__(stores.default_root, stores.directories, stores.external_path, get_opened_items)
        self._name = name
        self.index = index = _SnapshotIndex(self.stores, get_opened_items, self.main_store, name)
        index.cache = live.index.cache
        for store in self.list_settings_stores():
            frozen = index.manifest.settings.get(self.main_store.get_relative_name(store.root), Settings())
            for field_name in Settings.model_fields.keys() - _LIVE_SETTINGS:
                setattr(store.settings, field_name, getattr(frozen, field_name))

    def invalidate_cache(self) -> None:
        """Discard the matches between items and records."""
        self.index.invalidate_cache()

    def detect_renames(self) -> bool:
        """Return False: only writes need to follow a renamed directory."""
        return False

    def _require_root(self) -> None:
        raise ScanmendError(f"The snapshot {self._name} is read-only. Make the change in the project itself.")


class _SnapshotIndex(LabelIndex):
    def __init__(
        self, stores: StoreResolver, get_opened_items: Callable[[], Iterable[Item]], main_store: LabelStore, name: str
    ) -> None:
        super().__init__(stores, get_opened_items)
        self._main_store = main_store
        self._directory = SnapshotDirectory(main_store.path)
        self.manifest = self._directory.read_manifest(name)
        self._root_names: dict[Path, str] = {}

    def iterate_records(self) -> Iterator[LabelRecord]:
        stores = {self._get_root_name(store): store for store in self.stores.list_reachable()}
        records = (self.read_record(stores[root], key) for root, key in self.manifest.records if root in stores)
        return filter(None, records)

    def read_record(self, store: LabelStore, key: str) -> LabelRecord | None:
        frozen = self.manifest.records.get((self._get_root_name(store), key))
        if frozen is not None and (store, key) not in self._records:
            heads, errors = {}, []
            for layer, checksum in frozen.checksums.items():
                try:
                    heads[layer] = [LayerVersion(self._directory.open_label_file(checksum), layer)]
                except ScanmendError as error:
                    errors.append(error)
            self._records[store, key] = LabelRecord(
                store,
                key,
                frozen.source_name,
                frozen.fingerprint,
                heads,
                label_files=[version.file for [version] in heads.values()],
                note_names=list(frozen.notes),
                errors=errors,
                frozen_notes=frozen.notes,
            )
        return self._records.get((store, key))

    def _get_root_name(self, store: LabelStore) -> str:
        if store.root not in self._root_names:
            self._root_names[store.root] = self._main_store.get_relative_name(store.root)
        return self._root_names[store.root]
