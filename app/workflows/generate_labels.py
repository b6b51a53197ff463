"""Generate labels from other views of the same scene, or from the labels of another task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import ExportEntry, Layers
from scanmend.app.models.registry import load_part_model
from scanmend.app.multiview.loading import load_views
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import run_job
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.export_formats import list_formats
from scanmend.app.workflows.outputs import ResultDirectory, list_source_files
from scanmend.app.workflows.training.training_set import NoApprovedLabelsError, list_approved_items


class LabelWriter:
    """Stores generated layers in `project`, or exports them if there is an `output_directory`."""

    def __init__(
        self, project: Project, output_directory: Path | None, task: str, *, approve: bool, overwrite: bool
    ) -> None:
        self.project, self.task, self.report = project, task, BatchReport("Labelled")
        self._approve, self._overwrite = approve, overwrite
        self._results = None
        if output_directory is None:
            project.require_writable()
        else:
            # A kind of their own keeps these files from replacing the task's predictions.
            self._results = ResultDirectory(output_directory.absolute(), list_source_files(project), f"{task}.label")

    def write_layers(self, item: Item, scan: Scan, layers: Layers, *, is_incomplete: bool = False) -> bool:
        """Write `layers`, and return whether any was written. Incomplete layers are never approved."""
        status: ReviewStatus = "approved" if self._approve and not is_incomplete else "draft"
        layers = {name: (values, replace(metadata, status=status)) for name, (values, metadata) in layers.items()}
        protected_names = []
        if self._results:
            export_formats = list_formats(self.project).values()
            with self._results.open_item_output(item) as output:
                for name, layer in layers.items():
                    export_format = next(
                        candidate for candidate in export_formats if name in candidate.list_scan_layers()
                    )
                    assert export_format.write_scan
                    export_format.write_scan(ExportEntry(item, scan, {name: layer}), output)
        else:
            protected_names = self.project.replace_layers(item, layers, overwrite=self._overwrite)
        is_written = len(protected_names) < len(layers)
        self.report.completed_count += is_written
        self.report.record_skipped(SkipReason.PROTECTED_LABELS, bool(protected_names))
        return is_written


def label_project(
    project: Project,
    output_directory: Path | None = None,
    items: Sequence[Item] | None = None,
    *,
    task: str = ARTEFACTS.name,
    refine: bool = False,
    approve: bool = False,
    overwrite: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Label `items`, by default all, from the other views in their directory.

    The labels are stored in `project`, or written as files if there is an `output_directory`.
    """
    writer = LabelWriter(project, output_directory, task, approve=approve, overwrite=overwrite)
    for _ in label_scenes(writer, items or project.items, refine=refine, progress_callback=progress_callback):
        pass
    return writer.report


def label_scenes(
    writer: LabelWriter, items: Sequence[Item], *, refine: bool, progress_callback: ProgressCallback
) -> Iterator[dict[Item, Scan]]:
    """Label each directory of `items` as one scene, and yield its posed views. Failures go to `writer.report`."""
    if get_task(writer.task).propagation is None:
        raise ScanmendError(f"Other views cannot label {writer.task}.")
    scenes: dict[Path, list[Item]] = {}
    for item in items:
        scenes.setdefault(item.path.parent, []).append(item)
    # Propagated instances are verified against each view, so estimated poses are safe for them but not for artefacts.
    align_unposed = get_task(writer.task).layer_type.has_instances

    def label_scene(directory: Path) -> dict[Item, Scan]:
        views = load_views(
            writer.project,
            scenes[directory],
            writer.report,
            refine=refine,
            align_unposed=align_unposed,
            progress_callback=progress_callback,
        )
        if len(views) < 2:
            raise ScanmendError(
                f"Multi-view labels need at least two overlapping scans, and {directory} has {len(views)}."
            )
        _label_views(writer, views, progress_callback)
        return views

    results = (run_job(label_scene, directory) for directory in scenes)
    return (views for _, views in writer.report.collect_results(results, count=False))


def _label_views(writer: LabelWriter, views: Mapping[Item, Scan], progress_callback: ProgressCallback) -> None:
    task, report = get_task(writer.task), writer.report
    assert task.propagation
    layers = progress_callback(
        task.propagation.label_views(writer.project, views, partial(load_part_model, writer.project)), len(views)
    )
    changed_names = []
    for (item, scan), layer in zip(views.items(), layers, strict=True):
        if layer is None:
            report.record_skipped(SkipReason.ALREADY_APPROVED, 1)
            continue
        values, metadata = layer
        has_changed = task.layer_type.has_instances and metadata.status == "draft"
        if has_changed and not metadata.classes:
            report.record_skipped(SkipReason.DIFFERENT_SCENE, 1)
        elif not task.layer_type.has_instances and (values[scan.valid] == task.layer_type.unknown_value).all():
            report.record_skipped(SkipReason.UNCONFIRMED_DEPTH, 1)
        elif writer.write_layers(item, scan, {task.name: layer}, is_incomplete=has_changed) and has_changed:
            changed_names.append(item.name)
    if changed_names:
        report.notes.append(
            f"The scene differs from the approved views in {len(changed_names)} of them, starting with "
            f"{changed_names[0]}. They remain drafts: label what has moved."
        )


def derive_labels(
    project: Project,
    source_task: str,
    output_directory: Path | None = None,
    *,
    approve: bool = False,
    overwrite: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Derive the layers of other tasks from the approved labels of `source_task`."""
    propagation = get_task(source_task).propagation
    if not (derive_layers := propagation and propagation.derive_layers):
        raise ScanmendError(f"No other labels follow from {source_task}.")
    writer = LabelWriter(project, output_directory, source_task, approve=approve, overwrite=overwrite)
    items = [sample.item for sample in list_approved_items([project], source_task)]
    if not items:
        raise NoApprovedLabelsError(source_task)

    def derive_item(item: Item) -> None:
        scan = project.read_scan(item, "Deriving labels from poses")
        labels = project.labels(item, scan)
        labels.require_current(source_task, item.name)
        values, metadata = labels.values[source_task], labels.metadata[source_task]
        writer.write_layers(item, scan, derive_layers(project, scan, values, metadata))

    list(
        writer.report.collect_results(
            progress_callback((run_job(derive_item, item) for item in items), len(items)), count=False
        )
    )
    return writer.report
