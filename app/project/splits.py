"""Assign items to the train, validation and test splits. A scene is never divided, and a pin applies to all of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.notes import SPLITS, Split
from scanmend.app.io.items import Item
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.note_file import resolve_notes
from scanmend.app.project.project import Project
from scanmend.app.project.scenes import group_scenes
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

DEFAULT_VALIDATION_FRACTION = 0.18


@dataclass(frozen=True)
class PinnedScene:
    """A `SceneGroup` with the split that it is pinned to, if any."""

    indices: tuple[int, ...]
    rank: float
    pin: Split | None


def list_pins(project: Project) -> dict[Item, Split]:
    """Return the pinned items of the project's stores, including those outside the opened paths."""
    pins = {
        (record.store, record.key): (record, split)
        for record in project.iterate_records()
        if record.note_names and (split := resolve_notes(record.list_note_entries()).split)
    }
    items = {}
    for item in project.list_labelled_candidates() if pins else ():
        if (record := project.find_record(item)) and (entry := pins.pop((record.store, record.key), None)):
            items[item] = entry[1]
    return items | {item: split for record, split in pins.values() if (item := _create_item(record)).path.exists()}


def group_pinned_scenes(
    members: Sequence[tuple[Project, Item]],
    progress_callback: ProgressCallback = ignore_progress,
    *,
    projects: Sequence[Project] = (),
) -> list[PinnedScene]:
    """Partition `members` into scenes, in order of rank.

    A pin counts even if its item is not among `members`, and so do the pins of `projects` that have no member.
    """
    indices_by_path = {item.key: index for index, (_, item) in enumerate(members)}
    all_members, pins = list(members), dict[int, Split]()
    for project in dict.fromkeys([*(project for project, _ in members), *projects]):
        for item, split in list_pins(project).items():
            if (index := indices_by_path.setdefault(item.key, len(all_members))) == len(all_members):
                all_members.append((project, item))
            pins[index] = max(split, pins.get(index, split), key=SPLITS.index)
    return [
        PinnedScene(
            indices,
            scene.rank,
            max((pins[index] for index in scene.indices if index in pins), key=SPLITS.index, default=None),
        )
        for scene in group_scenes(all_members, progress_callback)
        if (indices := tuple(index for index in scene.indices if index < len(members)))
    ]


def find_pinned_splits(
    members: Sequence[tuple[Project, Item]], *, projects: Sequence[Project] = ()
) -> list[Split | None]:
    """Return the `PinnedScene.pin` of each of `members`. No scan is read if there are no pins."""
    splits: list[Split | None] = [None] * len(members)
    if any(map(list_pins, {project for project, _ in members}.union(projects))):
        for scene in group_pinned_scenes(members, projects=projects):
            for index in scene.indices:
                splits[index] = scene.pin
    return splits


def assign_splits(
    project: Project,
    items: Sequence[Item],
    validation_fraction: float,
    progress_callback: ProgressCallback = ignore_progress,
) -> dict[Item, Split]:
    """Return the split of each of `items`.

    Unpinned scenes are added to the validation split until it is as near to `validation_fraction` of the items that
    are not test items as their sizes allow.
    """
    members = [(project, item) for item in items]
    if not validation_fraction or not items:
        return {item: split or "train" for item, split in zip(items, find_pinned_splits(members), strict=True)}
    scenes = group_pinned_scenes(members, progress_callback)
    splits: dict[int, Split] = {index: scene.pin or "train" for scene in scenes for index in scene.indices}
    total_count = sum(split != "test" for split in splits.values())
    count = sum(split == "validation" for split in splits.values())
    candidates = [scene for scene in scenes if not scene.pin]
    selected = []
    for scene in candidates:
        size = len(scene.indices)
        if count + size / 2 <= validation_fraction * total_count and count + size < total_count:
            selected.append(scene)
            count += size
    if not count:
        selected = sorted(
            (scene for scene in candidates if len(scene.indices) < total_count), key=lambda scene: len(scene.indices)
        )[:1]
    for scene in selected:
        splits |= dict.fromkeys(scene.indices, "validation")
    return {item: splits[index] for index, item in enumerate(items)}


def get_splits(
    project: Project, task: str | None = None, validation_fraction: float = DEFAULT_VALIDATION_FRACTION
) -> dict[Item, Split]:
    """Return the split of each item whose layer `task`, or with None any layer, is approved and current.

    If any item is pinned to validation, only the pins count. Otherwise `validation_fraction` is as for `assign_splits`.
    """
    items = [
        item
        for item in project.list_labelled_candidates()
        if any(
            entry.status == "approved" and task in (None, layer) for layer, entry in project.read_metadata(item).items()
        )
    ]
    if not 0 <= validation_fraction < 1:
        raise ScanmendError(f"validation_fraction is {validation_fraction}, and must be at least 0 and below 1.")
    pinned = assign_splits(project, items, 0)
    return pinned if "validation" in pinned.values() else assign_splits(project, items, validation_fraction)


def _create_item(record: LabelRecord) -> Item:
    path = record.source.parent if record.is_image_set else record.source
    return Item(path.name, path.stem, path.parent, record.is_image_set)
