"""Change the status, tags, split or draft labels of many items, and report those that were skipped."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.notes import Split
from scanmend.app.io.items import Item, get_item_noun
from scanmend.app.models.model import Model
from scanmend.app.project.item_locks import ItemLockedError
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_STATUS_VERBS: dict[ReviewStatus, str] = {
    "draft": "Made drafts of",
    "submitted": "Submitted",
    "approved": "Approved",
    "rejected": "Rejected",
    "skipped": "Marked as skipped",
}


def set_statuses(
    project: Project,
    layers: Mapping[Item, str],
    status: ReviewStatus,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Give `status` to the layer that `layers` names for each item.

    Outdated labels are skipped. So is the approval of conflicting, rejected and skipped ones, which need a look first.
    """

    def set_status(item: Item) -> SkipReason | None:
        layer = layers[item]
        if (metadata := project.read_stored_metadata(item).get(layer)) is None:
            return SkipReason.NO_LABELS
        if layer in project.list_outdated_layers(item):
            return SkipReason.OUTDATED
        if metadata.status == status:
            return SkipReason.SAME_STATUS
        if status == "approved" and metadata.status in ("rejected", "skipped"):
            return SkipReason.REJECTED_OR_SKIPPED
        if status == "approved" and any(conflict.layer == layer for conflict in project.list_conflicts(item)):
            return SkipReason.CONFLICT
        project.set_status(item, layer, status)
        return None

    return _edit_items(_STATUS_VERBS[status], set_status, list(layers), progress_callback)


def change_item_tags(project: Project, item: Item, added_tags: Collection[str], removed_tags: Collection[str]) -> None:
    """Add `added_tags` to `item`, and remove `removed_tags`."""
    tags = set(project.read_notes(item).tags)
    if new_tags := set(added_tags) - tags:
        project.add_tags(item, *new_tags)
    if old_tags := tags.intersection(removed_tags):
        project.remove_tags(item, *old_tags)


def change_tags(
    project: Project,
    items: Sequence[Item],
    added_tags: Collection[str],
    removed_tags: Collection[str] = (),
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Call `change_item_tags` for each of `items`."""
    return _edit_items(
        "Tagged", lambda item: change_item_tags(project, item, added_tags, removed_tags), items, progress_callback
    )


def pin_items(
    project: Project, items: Sequence[Item], split: Split | None, progress_callback: ProgressCallback = ignore_progress
) -> BatchReport:
    """Pin `items`, and thereby their scenes, to `split`. None removes their pins."""
    verb = "Pinned" if split else "Unpinned"
    return _edit_items(verb, lambda item: project.pin_split([item], split), items, progress_callback)


def save_predictions(
    project: Project, items: Sequence[Item], model: Model, progress_callback: ProgressCallback = ignore_progress
) -> BatchReport:
    """Store the prediction of `model` as the draft labels of each of `items` that has none."""
    layer = model.card.task

    def save_prediction(item: Item) -> SkipReason | None:
        if layer in project.read_stored_metadata(item):
            return SkipReason.EXISTING_LABELS
        loaded = project.load_item(item)
        prediction = model.predict(loaded.sample)
        layers = {layer: (prediction.values, replace(prediction.metadata, model=model.resolve_model(loaded.sample).id))}
        return SkipReason.EXISTING_LABELS if project.replace_layers(item, layers, data=loaded.data) else None

    return _edit_items("Saved drafts for", save_prediction, items, progress_callback)


def _edit_items(
    verb: str, edit: Callable[[Item], SkipReason | None], items: Sequence[Item], progress_callback: ProgressCallback
) -> BatchReport:
    report = BatchReport(verb, get_item_noun(items))

    def edit_unless_locked(item: Item) -> SkipReason | None:
        try:
            return edit(item)
        except ItemLockedError as error:
            report.notes.append(error.message)
            return SkipReason.LOCKED

    # One thread leaves a core to the window, and a model uses all cores by itself.
    return report.count_results(progress_callback(parallel_map(edit_unless_locked, items, 1), len(items)))
