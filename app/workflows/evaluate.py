"""Score a model's predictions against the approved labels of a project."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels, get_ground_truth
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.notes import Split
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.scores import Scores, average_scores
from scanmend.app.io.items import Item
from scanmend.app.io.labels.bop_ground_truth import select_target_scans
from scanmend.app.models.external.python_objects import PythonPredictor
from scanmend.app.models.missing_prediction import MissingPredictionError
from scanmend.app.models.model import Model
from scanmend.app.models.registry import load_model
from scanmend.app.project.project import Project, Sample
from scanmend.app.project.splits import get_splits
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import Executor, parallel_map, run_job
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.predict import limit_intra_op_threads
from scanmend.app.workflows.training.training_set import NoApprovedLabelsError

SWEEP_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_VIEW_COUNTS = (1, 2, 3, 5, 10, 20)


@dataclass(frozen=True, eq=False)
class ItemEvaluation:
    """One model's scores on one item."""

    item: Item
    scores: Scores
    exclusion_reason: str | None
    """The reason for excluding the item from the mean: "trained_on" or "own_prediction"."""
    sweep: list[Scores] = field(default_factory=list)
    """The scores at each of `SWEEP_THRESHOLDS`."""
    metric_state: object = None
    """The item's input to `Metrics.aggregate_states`."""
    by_class: Scores = field(default_factory=dict)
    by_views: dict[int, Scores] = field(default_factory=dict)
    """An image set's scores by the number of views used."""
    prediction_error: ScanmendError | None = None
    """Why there is no prediction. The scores are then those of an empty prediction."""
    model_name: str = ""
    """The model that ran, which is the part model where `parts-colour` has no image."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's scores on the approved items of a project."""

    model: Model
    item_evaluations: list[ItemEvaluation]
    mean: Scores
    report: BatchReport
    snapshot_name: str | None = None
    """The snapshot whose labels were scored against, or None for the current labels."""
    split: Split | None = None
    """The split that was scored, or None for all approved items."""

    @property
    def included_items(self) -> list[ItemEvaluation]:
        """The evaluations that count towards `mean`."""
        return [entry for entry in self.item_evaluations if not entry.exclusion_reason]

    @property
    def metric(self) -> str:
        """The task's main metric, or foreground IoU if only the foreground is labelled."""
        return next((name for entry in self.item_evaluations for name in entry.scores), "")

    def to_json(self) -> dict[str, Any]:
        """Return the output of `evaluate --json`."""

        def list_rows(exclusion_reason: str | None) -> list[dict[str, Any]]:
            return [
                {"name": entry.item.name, **entry.scores}
                for entry in self.item_evaluations
                if entry.exclusion_reason == exclusion_reason
            ]

        other_models = {
            entry.item.name: entry.model_name for entry in self.item_evaluations if entry.model_name != self.model.name
        }
        return {
            "task": self.model.card.task,
            "model": self.model.name,
            **({"other_models": other_models} if other_models else {}),
            **({"snapshot": self.snapshot_name} if self.snapshot_name else {}),
            **({"split": self.split} if self.split else {}),
            "items": list_rows(None),
            "mean": self.mean,
            **({"by_views": scores} if (scores := average_by_view_count(self.included_items)) else {}),
            "trained_on": list_rows("trained_on"),
            "own_prediction": list_rows("own_prediction"),
            "without_prediction": [entry.item.name for entry in self.item_evaluations if entry.prediction_error],
        }


def average_by_view_count(item_evaluations: Sequence[ItemEvaluation]) -> dict[int, Scores]:
    """Return the mean scores for each view count that all image sets in `item_evaluations` have."""
    view_counts = (
        sorted(set.intersection(*({*entry.by_views} for entry in item_evaluations))) if item_evaluations else []
    )
    return {count: average_scores([entry.by_views[count] for entry in item_evaluations]) for count in view_counts}


def predict_or_miss(
    project: Project, model: Model, item: Item, sample: Sample, labels: Labels
) -> tuple[Prediction, ScanmendError | None]:
    """Return the prediction for a labelled item or, if the model gives none, an empty prediction and the cause.

    Leaving such an item out would raise the score of a model that fails on the difficult items.
    """
    task = get_task(model.card.task)
    job_result = run_job(lambda _: model.predict(sample), item)
    if job_result.result is not None:
        return job_result.result, None
    empty_values = np.zeros_like(get_ground_truth(labels, task.name))
    workcell = project.get_workcell(item.path)
    options = PredictionOptions(
        threshold=model.card.threshold,
        cad_path=model.cad_path or workcell.cad_path,
        mesh_settings=workcell.mesh_settings,
    )
    return task.decode_layer(sample, empty_values, LayerMetadata("prediction"), options), job_result.error


def score_item(
    project: Project, model: Model, item: Item, sample: Sample, labels: Labels, *, sweep: bool, by_views: bool
) -> tuple[ItemEvaluation, Prediction]:
    """Predict for a labelled item, and return the scores with the prediction."""
    task = get_task(model.card.task)
    prediction, error = predict_or_miss(project, model, item, sample, labels)
    truth, metadata = get_ground_truth(labels, task.name), labels.metadata[task.name]
    exclusion_reason = None
    if model.is_trained_on(labels.fingerprint.hash):
        exclusion_reason = "trained_on"
    elif metadata.origin == "prediction" and metadata.model == model.resolve_model(sample).id:
        exclusion_reason = "own_prediction"
    metrics, arguments = task.metrics, (sample, truth, metadata)
    scores_by_view_count = {
        count: metrics.compute_scores(*arguments, prediction if error or subset is sample else model.predict(subset))
        for count, subset in (_create_view_subsets(sample) if by_views else {}).items()
    }
    evaluation = ItemEvaluation(
        item,
        metrics.compute_scores(*arguments, prediction) | metrics.compute_slow_scores(truth, metadata, prediction),
        exclusion_reason,
        sweep=[
            metrics.compute_scores(*arguments, replace(prediction, threshold=threshold))
            for threshold in SWEEP_THRESHOLDS
            if sweep
        ],
        metric_state=metrics.compute_state(*arguments, prediction, model.card.classes),
        by_class=metrics.compute_class_scores(*arguments, prediction),
        by_views=scores_by_view_count,
        prediction_error=error,
        model_name=model.resolve_model(sample).name,
    )
    return evaluation, prediction


def _create_view_subsets(sample: Sample) -> dict[int, Sample]:
    """Return an image set restricted to its first images, by view count. A scan has no subsets."""
    if not isinstance(sample, ImageSet):
        return {}
    total_count = len(sample.active_indices)
    return {**{count: sample.but(views=count) for count in _VIEW_COUNTS if count < total_count}, total_count: sample}


def report_misses(item_evaluations: Sequence[ItemEvaluation], model: Model, report: BatchReport) -> None:
    """Add the items that have no prediction to `report`. A failure is an error, and a missing file is not."""
    errors = [entry.prediction_error for entry in item_evaluations if entry.prediction_error]
    missing = [error for error in errors if isinstance(error, MissingPredictionError)]
    report.errors += (error.message for error in errors if not isinstance(error, MissingPredictionError))
    if errors:
        counts = f"{len(errors)} of {format_count(len(item_evaluations), report.noun)}"
        note = f"{model.name} has no prediction for {counts}; each counts as a miss."
        report.notes += [note, *map(str, missing[:1])]


def evaluate(
    project: Project,
    model: Model | PythonPredictor | str | Path,
    *,
    task: str | None = None,
    split: Split | None = None,
    sweep: bool = False,
    by_views: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
    executor: Executor = parallel_map,
) -> Evaluation:
    """Score `model`, which is anything that `load_model` takes for `task`.

    `sweep` adds scores at `SWEEP_THRESHOLDS`, and `by_views` scores for fewer views.
    `split` restricts the items to one split.
    """
    loaded_model = load_model(model, task, None if isinstance(model, Model) else project)
    return _evaluate_model(project, loaded_model, split, sweep, by_views, progress_callback, executor)


def _evaluate_model(
    project: Project,
    model: Model,
    split: Split | None,
    sweep: bool,
    by_views: bool,
    progress_callback: ProgressCallback,
    executor: Executor,
) -> Evaluation:
    task = get_task(model.card.task)
    report = BatchReport("Scored", task.noun)
    metadata = dict(
        report.collect_results(
            parallel_map(project.read_stored_metadata, project.list_task_items(task.name)), count=False
        )
    )
    items = [
        item for item, layers in metadata.items() if task.name in layers and layers[task.name].status == "approved"
    ]
    if not items and not report.errors:
        raise NoApprovedLabelsError(task.name)
    report.record_skipped(SkipReason.NO_APPROVED_LABELS, len(metadata) - len(items))
    if split:
        splits = get_splits(project, task.name)
        if not (items := [item for item in items if splits.get(item) == split]):
            raise ScanmendError(f"No item with approved {task.name} labels is in the {split} split.")
    if project.snapshot_name:
        report.notes.append(f"The labels are those of the snapshot {project.snapshot_name}.")
        report.notes += project.describe_missing_items()
    if task.layer_type.uses_meshes:
        target_paths = select_target_scans(item.path for item in items)
        report.record_skipped(SkipReason.NOT_A_TARGET, len(items) - len(target_paths))
        items = [item for item in items if item.path in target_paths]

    def evaluate_item(item: Item) -> ItemEvaluation:
        loaded = project.load_item(item)
        loaded.labels.require_current(task.name, item.name)
        return score_item(project, model, item, loaded.sample, loaded.labels, sweep=sweep, by_views=by_views)[0]

    with limit_intra_op_threads(model, len(items)):
        item_evaluations = [
            entry for _, entry in report.collect_results(progress_callback(executor(evaluate_item, items), len(items)))
        ]
    if bypassed_count := sum(entry.model_name != model.name for entry in item_evaluations):
        assert model.load_part_model
        part_model = model.load_part_model()
        if bypassed_count == len(item_evaluations):
            model = replace(part_model.at(model.card.threshold), project=model.project)
        else:
            counts = f"{bypassed_count} of {format_count(len(item_evaluations), report.noun)}"
            report.notes.append(f"{part_model.name} ran on the {counts} that have no colour image.")
    report_misses(item_evaluations, model, report)
    included = [entry for entry in item_evaluations if not entry.exclusion_reason]
    mean = average_scores([entry.scores for entry in included])
    if metric_states := [entry.metric_state for entry in included if entry.metric_state is not None]:
        mean |= task.metrics.aggregate_states(metric_states)
    return Evaluation(model, item_evaluations, mean, report, project.snapshot_name, split)


def merge_reports(evaluations: Sequence[Evaluation]) -> BatchReport:
    """Return the report of the first model, with the errors and notes of all."""
    reports = [evaluation.report for evaluation in evaluations]
    errors = [error for report in reports for error in report.errors]
    return replace(
        reports[0], errors=errors, notes=list(dict.fromkeys(note for report in reports for note in report.notes))
    )
