"""Detect what has changed in a project's directory since it was last listed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.labels import SavedLayer
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.parallel import try_read


@dataclass(frozen=True)
class LoadedState:
    """The inputs of an item when it was loaded."""

    content: Fingerprint
    shape: tuple[int, ...]
    input_stamp: str
    """The result of `Project.compute_input_stamp`."""
    saved_layers: Mapping[str, SavedLayer]


@dataclass(frozen=True)
class ProjectChanges:
    """The present items of a project, and the changes that affect those already loaded."""

    scans: list[Item]
    image_sets: list[Item]
    successors: dict[Item, Item | None]
    """For each loaded item that is outdated or missing: the item to load instead, if any."""
    orphaned_labels: list[str]
    """The source names of the orphaned records."""
    relabelled_items: list[Item]
    """The items whose layers or notes another process has changed."""
    stale_states: dict[Item, LoadedState]
    """The given state of each loaded item whose stored layers differ from it."""
    lock_holders: dict[Item, str]
    """For each item that another process is editing, the user and host."""


def find_changes(project: Project, loaded: Mapping[Item, LoadedState]) -> ProjectChanges:
    """List `project` again, and compare the `loaded` items with their present state."""
    scans, image_sets = project.list_items()
    project.record_moves()
    listed_items = dict.fromkeys([*scans, *image_sets])
    known_items = set(project.all_items)

    def has_content(item: Item, content: Fingerprint) -> bool:
        return item in listed_items and try_read(project.get_fingerprint, item) == content

    successors: dict[Item, Item | None] = {}
    for item, state in loaded.items():
        if not has_content(item, state.content):
            # The item or its directory was renamed, it swapped names with another loaded item, or it was modified.
            candidates = sorted(
                (other for other in listed_items if other not in known_items or other in loaded),
                key=lambda other: (other.path.name != item.path.name, other in loaded),
            )
            rename_target = next((other for other in candidates if has_content(other, state.content)), None)
            successors[item] = rename_target or (item if item in listed_items else None)
        elif try_read(partial(project.compute_input_stamp, shape=state.shape), item) != state.input_stamp:
            successors[item] = item
    orphaned_names = [record.store.get_relative_name(record.source) for record in project.list_orphaned_labels()]
    stale_states = {
        item: state
        for item, state in loaded.items()
        if item not in successors and try_read(partial(project.has_other_layers, saved_layers=state.saved_layers), item)
    }
    relabelled_items, lock_holders = project.pop_changed_items(listed_items), project.list_lock_holders(listed_items)
    return ProjectChanges(scans, image_sets, successors, orphaned_names, relabelled_items, stale_states, lock_holders)
