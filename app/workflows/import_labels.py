"""Import labels from a file or directory of any supported format."""

from dataclasses import replace
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import join_messages
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.io.items import Item, get_item_noun
from scanmend.app.models.label_finder import LabelFinder
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress


def import_labels(
    project: Project,
    source: str | Path,
    *,
    layer: str | None = None,
    approve: bool = False,
    overwrite: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Import each layer as one undo step. Drawn, approved and skipped labels are kept unless `overwrite` is set."""
    items = project.list_task_items(layer) if layer else project.all_items
    find_layers = LabelFinder(project, Path(source), layer)
    report = BatchReport("Imported labels for", get_item_noun(items))
    status: ReviewStatus = "approved" if approve else "draft"
    project.require_writable()

    def import_item(item: Item) -> SkipReason | None:
        """Return the skip reason, or None if `item` was imported."""
        data = project.read_data(item)
        layers = find_layers(item, data)
        if not layers:
            return SkipReason.NO_MATCH
        layers = {name: (values, replace(metadata, status=status)) for name, (values, metadata) in layers.items()}
        return (
            SkipReason.PROTECTED_LABELS
            if project.replace_layers(item, layers, overwrite=overwrite, data=data)
            else None
        )

    report.count_results(progress_callback(parallel_map(import_item, items), len(items)))
    report.notes += find_layers.source.list_notes()
    if report.completed_count:
        project.store_cad_override()  # poses cannot be used without their meshes
    project.save_settings()
    if not report.errors and not report.completed_count and SkipReason.PROTECTED_LABELS not in report.skipped:
        message = f"Nothing in {source} is a label for a scan or image set of {project.directory}."
        raise ScanmendError(join_messages([message, *report.notes]))
    return report
