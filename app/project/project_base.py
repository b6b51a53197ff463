"""The state of an open project: its item lists, settings, storage and locks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self, SupportsIndex, overload

from scanmend.app.core.camera import Camera
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.hints import Hint
from scanmend.app.core.layer_types import ItemKind, get_layer_type
from scanmend.app.io.items import Item
from scanmend.app.project.item_discovery import list_items
from scanmend.app.project.item_lookup import ItemLookup, ItemNotFoundError
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.record_writer import RecordWriter
from scanmend.app.project.settings import Settings
from scanmend.app.project.storage import ProjectStorage
from scanmend.app.project.workcell import Workcells


class ProjectBase:
    """Lists the items in `paths`, and owns their storage. `Project` describes the arguments."""

    def __init__(
        self,
        *paths: str | Path,
        store: str | Path | None = None,
        intrinsics: Camera | str | Path | None = None,
        depth_scale: float | None = None,
        views: int | None = None,
        resolution: int | None = None,
        turntable: bool = False,
        empty: str | Path | None = None,
        cad: str | Path | None = None,
        cad_unit: str | None = None,
    ) -> None:
        self.sources = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 - links retain their names
        for source in self.sources:
            if not source.exists():
                raise ScanmendError(f"There is no file or directory {source}.")
        self.directory = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in self.sources]))
        self.intrinsics = Path(intrinsics) if isinstance(intrinsics, str) else intrinsics
        self.depth_scale = depth_scale
        self.views, self.resolution, self.turntable = views, resolution, turntable
        self.empty = None if empty is None else Path(empty)
        self._cad_override = None if cad is None else Path(cad).absolute()
        self.cad_unit = cad_unit
        self.has_external_store = store is not None
        with wrap_read_errors(self.directory):
            self.items, self.image_sets = list_items(self.directory, self.sources)
        # If its `images` directory was opened, an image set is above the project's directory.
        root = min(
            [self.directory, *(item.directory if self.has_external_store else item.path for item in self.image_sets)]
        )
        directories = [source for source in self.sources if source.is_dir()]
        external_path = None if store is None else Path(store).absolute()
        self._storage = ProjectStorage(root, directories, external_path, self._get_opened_items)
        self._workcells = Workcells(self._storage.stores)
        self._lookup: ItemLookup | None = None
        _ = self.settings  # damaged settings are reported immediately

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, key: SupportsIndex | str | os.PathLike[str]) -> Item: ...
    @overload
    def __getitem__(self, key: slice) -> list[Item]: ...
    def __getitem__(self, key: SupportsIndex | slice | str | os.PathLike[str]) -> Item | list[Item]:
        """Return a scan by its position, or a scan or image set by its name, its path or its stem."""
        if not isinstance(key, str | os.PathLike):
            return self.items[key]
        if self._lookup is None or self._lookup.scans is not self.items:  # a new listing replaces both lists
            self._lookup = ItemLookup(self.directory, self.items, self.image_sets)
        return self._lookup.get_item(key)

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, str | os.PathLike):
            return key in self.all_items
        try:
            return bool(self[key])
        except ItemNotFoundError:
            return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Items

    @property
    def all_items(self) -> list[Item]:
        """The scans, followed by the image sets."""
        return [*self.items, *self.image_sets]

    def list_task_items(self, task: str) -> list[Item]:
        """Return the scans or the image sets, whichever the layer of `task` labels."""
        return self.image_sets if get_layer_type(task).item_kind is ItemKind.IMAGE_SET else self.items

    def list_items(self) -> tuple[list[Item], list[Item]]:
        """Read the directory again, and return its scans and its image sets."""
        self._follow_renames()
        self._storage.invalidate_cache()
        with wrap_read_errors(self.directory):
            return list_items(self.directory, self.sources)

    def require_items(self, task: str | None) -> Self:
        """Raise `ScanmendError` unless the project has an item for `task`, or with None any item."""
        if self.all_items if task is None else self.list_task_items(task):
            return self
        expected = "scans or image sets" if task is None else f"{get_layer_type(task).item_kind}s"
        raise ScanmendError(
            f"There are no {expected} in {self.directory}. Depth images of 16 bits or more and point clouds count as "
            "scans, and a directory of 8-bit images is an image set.",
            hint=Hint.SELECT_VOXEL_TASK,
        )

    # Settings

    @property
    def store(self) -> Path:
        """The directory of the project's settings and models."""
        return self._storage.main_store.path

    @property
    def settings(self) -> Settings:
        """The settings of the opened directory. `get_settings` returns those of an item."""
        return self._storage.main_store.settings

    @property
    def all_settings(self) -> dict[Path, Settings]:
        """The settings by store directory: the project's own first, then those of nested projects."""
        return {store.path: store.settings for store in self._storage.list_settings_stores()}

    @property
    def class_colours(self) -> dict[str, str]:
        """The colour of each class. The order determines the exported class ids."""
        colours: dict[str, str] = {}
        for settings in self.all_settings.values():
            colours |= {name: colour for name, colour in settings.colours.items() if name not in colours}
        return colours

    def get_settings(self, item: Item) -> Settings:
        """Return the settings that apply to `item`, whichever directory was opened."""
        return self._storage.get_settings_store(item).settings

    def get_item_key(self, item: Item) -> str:
        """Return the key of `item` in `get_settings(item)`. Once it has labels or settings, a rename preserves it."""
        return self._storage.get_settings_key(item)

    def save_settings(self) -> None:
        """Write the settings that have changed."""
        self._follow_renames()
        self._storage.save_settings()

    def check_output_directory(self, directory: Path) -> None:
        """Raise `ScanmendError` if a symbolic link would redirect writes to `directory`, which is in `store`."""
        self._storage.main_store.check_output_directory(directory, recursive=True)

    # Storage

    def record_moves(self) -> None:
        """Write the new names of renamed items to their records, so that the labels survive a later change."""
        self._storage.record_moves()

    def iterate_records(self) -> Iterator[LabelRecord]:
        """Yield every record in the project's stores, whether or not its item is open."""
        return self._storage.index.iterate_records()

    def map_records(self) -> dict[Item, LabelRecord]:
        """Return the record of each item that has one. Unlike `find_record`, this hashes items only after a rename."""
        return self._storage.index.map_records(self.all_items)

    def write_record(self, item: Item) -> AbstractContextManager[tuple[RecordWriter, str]]:
        """Return a context that locks `item`, and gives the writer of its record and its name within its store."""
        self._follow_renames()
        return self._storage.write_record(self._storage.rebase_item(item))

    def pop_changed_items(self, items: Iterable[Item]) -> list[Item]:
        """Return those of `items` whose layers or notes another process has changed since the last call."""
        sources = self._storage.index.pop_changed_sources()
        return [item for item in items if self._storage.index.resolve_source(item) in sources] if sources else []

    def require_writable(self) -> None:
        """Create the project's store if necessary, or raise `ScanmendError` if it cannot be written to."""
        self._follow_renames()
        self._storage.prepare_writing()

    def lock_settings(self) -> AbstractContextManager[None]:
        """Return a context in which no other process writes the project's settings."""
        self.require_writable()
        return self._storage.main_store.lock_settings()

    def acquire_lock(self, item: Item) -> None:
        """Keep other processes from changing the layers of `item` until `release_lock`, or raise `ItemLockedError`.

        A method that writes layers needs no such call: it holds the lock for its own duration.
        """
        self._follow_renames()
        self._storage.acquire_lock(item)

    def release_lock(self, item: Item) -> None:
        """Release the lock of `item`, if this process has acquired it."""
        self._storage.release_lock(item)

    def list_locked_items(self) -> list[Item]:
        """Return the items whose locks this process has acquired."""
        return self._storage.list_locked_items()

    def list_lock_holders(self, items: Iterable[Item]) -> dict[Item, str]:
        """Return "USER on HOST" for each of `items` that another process is editing."""
        holders, resolve_source = self._storage.list_lock_holders(), self._storage.index.resolve_source
        return {
            item: str(holder) for item in (items if holders else ()) if (holder := holders.get(resolve_source(item)))
        }

    def close(self) -> None:
        """Release all locks."""
        self._storage.close()

    def _get_opened_items(self) -> list[Item]:
        return self.all_items

    def _follow_renames(self) -> None:
        """Continue under the new name if the project's directory was renamed while it was open."""
        if self._storage.detect_renames():
            self.sources = [self._storage.rebase_path(source) for source in self.sources]
            self.directory = self._storage.rebase_path(self.directory)
