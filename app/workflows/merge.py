"""Merge another copy of a project into the open one. Items are matched by content, and the copy is only read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.io.items import Item
from scanmend.app.project.label_record import LabelRecord, has_identical_files, read_record
from scanmend.app.project.label_store import STORE_NAME, LabelStore
from scanmend.app.project.project import Project
from scanmend.app.project.record_merge import Preference, RecordMerge, RecordMerger, is_merged
from scanmend.app.project.store_resolver import StoreResolver
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import run_job, try_read
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_MAX_NAMED_ITEM_COUNT = 20


def merge_projects(
    project: Project,
    other_path: str | Path,
    prefer: Preference | None = None,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Take each layer that only the project at `other_path` has changed, with its notes and classes.

    If both have changed a layer, ours stays current and theirs becomes a `Conflict`, unless `prefer` selects one.
    Conflicts and unreadable files are the report's errors.
    """
    if prefer not in (None, "ours", "theirs"):
        raise ScanmendError(f"prefer is {prefer!r}. Choose from ours, theirs.")
    other = _OtherProject(Path(other_path), project)
    report = BatchReport("Merged changes into", "item")
    their_records, identical_keys = other.read_records(report)
    items = [item for item in project.all_items if not other.contains_item(item)]
    matches, unmatched_names = _RecordMatcher(project, items, identical_keys).match_records(their_records)

    def merge_item(item: Item) -> RecordMerge:
        with project.write_record(item) as (writer, source_name):
            return RecordMerger(writer, source_name, project.get_fingerprint(item), matches[item]).merge_record(prefer)

    outcomes = (run_job(merge_item, item) for item in progress_callback(matches, len(matches)))
    for item, outcome in report.collect_results(outcomes, count=False):
        report.completed_count += outcome.is_changed
        report.errors += (f"Skipped: {error}" for error in outcome.errors)
        report.errors += (
            f"Conflict: both copies changed the {layer} of {item.name}. Ours stays current, and theirs is kept."
            for layer in outcome.conflicting_layers
        )
    _merge_classes(project, other, report)
    if not other.stores:
        report.notes.append(f"{other_path} has no {STORE_NAME} directory, and so no labels.")
    if unmatched_names:
        names = ", ".join(unmatched_names[:_MAX_NAMED_ITEM_COUNT]) + ", ..." * (
            len(unmatched_names) > _MAX_NAMED_ITEM_COUNT
        )
        report.notes.append(
            f"Not merged, because {project.directory} has no item with the same content ({len(unmatched_names)}): "
            f"{names}. Copy those items, and merge again."
        )
    return report


class _OtherProject:
    """The stores at `path`: a data directory, its `.scanmend` directory, or a store that was kept elsewhere."""

    def __init__(self, path: Path, project: Project) -> None:
        if not path.is_dir():
            raise ScanmendError(f"There is no directory {path}.", path=path)
        path = path.resolve()
        self._root = path.parent if path.name == STORE_NAME else path
        is_external = (
            not (self._root / STORE_NAME).exists() and (path / "project.json").exists() and (path / "labels").exists()
        )
        resolver = StoreResolver(self._root, [self._root], path if is_external else None)
        existing_stores = [store for store in resolver.list_owners() if store.path.is_dir()]
        if not existing_stores:
            Project(path).require_items(None)  # a copy without labels is valid, and any other directory is a mistake
        self._project_root = project.directory.resolve()
        # Either project may be in a subdirectory of the other.
        self._is_nested = self._root.is_relative_to(self._project_root)
        self._project_directory, self._our_store = project.directory, LabelStore(project.store, self._project_root)
        self.stores = [
            store
            for store in existing_stores
            if store.path.resolve() != project.store.resolve()
            and (self._is_nested or not store.root.is_relative_to(self._project_root))
        ]
        if (existing_stores and not self.stores) or self._root == self._project_root:
            raise ScanmendError(f"{path} and {project.directory} are the same project. Give a copy of it.", path=path)

    def contains_item(self, item: Item) -> bool:
        """Return whether `item`, which is in our project, is within this one."""
        return self._is_nested and item.path.is_relative_to(
            self._project_directory / self._root.relative_to(self._project_root)
        )

    def read_records(self, report: BatchReport) -> tuple[list[tuple[str, LabelRecord]], set[str]]:
        """Return the records that differ from ours, each with the name of its source, and the keys of the others.

        Unreadable files are added to `report`.
        """
        records, identical_keys = [], set()
        for store in self.stores:
            namer = LabelStore(store.path, self._root)
            keys = store.list_record_keys()
            if store.root == self._root and self._our_store.path.parent == self._project_root:
                identical_keys = {key for key in keys if has_identical_files(store, self._our_store, key)}
                keys = [key for key in keys if key not in identical_keys]
            for record in filter(None, (read_record(store, key) for key in keys)):
                if not (name := namer.get_relative_name(record.source)).startswith("../"):
                    report.errors += (f"Skipped: {error}" for error in record.errors)
                    if record.fingerprint and (record.heads or record.note_names):
                        records.append((name, record))
        return records, identical_keys


class _RecordMatcher:
    """Pairs their records with our `items`. Only the items that may need a change are hashed."""

    def __init__(self, project: Project, items: Sequence[Item], identical_keys: set[str]) -> None:
        self._project = project
        self._items_by_name = {_get_source_name(item): item for item in items}
        self._identical_keys = identical_keys
        self._claimed_items = set[Item]()
        self._hashed_items: dict[int | None, dict[str, list[Item]]] = {}

    def match_records(self, records: Iterable[tuple[str, LabelRecord]]) -> tuple[dict[Item, LabelRecord], list[str]]:
        """Return their records that may have changes by our item, and the names of those that match no item."""
        matches, renamed, unmatched_names = {}, [], []
        for name, theirs in records:
            item = self._items_by_name.get(name)
            if item and item not in self._claimed_items and self._is_same_item(item, theirs):
                self._claimed_items.add(item)
                if not ((ours := try_read(self._project.find_record, item)) and is_merged(ours, theirs)):
                    matches[item] = theirs
            else:
                renamed.append((name, theirs))
        for name, theirs in renamed:
            if item := self._find_renamed_item(theirs):
                self._claimed_items.add(item)
                matches[item] = theirs
            else:
                unmatched_names.append(name)
        return matches, unmatched_names

    def _is_same_item(self, item: Item, theirs: LabelRecord) -> bool:
        """Return whether `item` has the content of `theirs`, or had it when it was last labelled."""
        if _has_content(try_read(self._project.get_fingerprint, item), theirs):
            return True
        ours = try_read(self._project.find_record, item)
        return ours is not None and _has_content(ours.fingerprint, theirs)

    def _is_merged_already(self, item: Item) -> bool:
        ours = try_read(self._project.find_record, item)
        return ours is not None and ours.key in self._identical_keys

    def _find_renamed_item(self, theirs: LabelRecord) -> Item | None:
        assert theirs.fingerprint
        candidates = [
            item
            for item in self._get_items_by_hash(theirs.fingerprint.size).get(
                _get_order_free_hash(theirs.fingerprint), ()
            )
            if item not in self._claimed_items
            and item.is_image_set == theirs.is_image_set
            and not self._is_merged_already(item)
        ]

        def rank_candidate(item: Item) -> tuple[bool, bool]:
            ours = try_read(self._project.find_record, item)
            return ours is not None and ours.key == theirs.key, item.key.name == theirs.source.name

        return max(candidates, key=rank_candidate, default=None)

    @cached_property
    def _items_by_size(self) -> Mapping[int | None, list[Item]]:
        """The items that no record matches by name. None lists them all, because label formats 1 and 2 omit sizes."""
        items_by_size: dict[int | None, list[Item]] = defaultdict(list)
        for item in self._items_by_name.values():
            if item not in self._claimed_items:
                items_by_size[sum(path.stat().st_size for path in item.files if path.exists())].append(item)
                items_by_size[None].append(item)
        return items_by_size

    def _get_items_by_hash(self, size: int | None) -> Mapping[str, list[Item]]:
        if size not in self._hashed_items:
            items_by_hash = self._hashed_items[size] = defaultdict(list)
            for item in self._items_by_size[size]:
                if content := try_read(self._project.get_fingerprint, item):
                    for digest in {content.hash, _get_order_free_hash(content)}:
                        items_by_hash[digest].append(item)
        return self._hashed_items[size]


def _get_source_name(item: Item) -> str:
    if not item.is_image_set:
        return item.name
    return f"{item.name}/{item.key.name}"


def _get_order_free_hash(content: Fingerprint) -> str:
    return " ".join(sorted(content.image_hashes.values())) or content.hash


def _has_content(content: Fingerprint | None, record: LabelRecord) -> bool:
    return content is not None and record.fingerprint is not None and content.is_equivalent(record.fingerprint)


def _merge_classes(project: Project, other: _OtherProject, report: BatchReport) -> None:
    """Append their classes that we lack, so that ours keep their ids and colours."""
    colours = project.class_colours
    for _, settings in report.collect_results(
        (run_job(lambda store: store.settings, store) for store in other.stores), count=False
    ):
        if new_colours := {name: colour for name, colour in settings.colours.items() if name not in colours}:
            colours = project.settings.colours = colours | new_colours
            report.notes.append(f"Added the classes {', '.join(new_colours)}.")
            project.save_settings()
