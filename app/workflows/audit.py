"""Find likely label errors: approved items on which a model confidently disagrees with the labels."""

from dataclasses import dataclass
from typing import Any

from scanmend.app.core.labels import get_ground_truth
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.project.project import Project
from scanmend.app.review.disagreement import LABEL_ERROR_DESCRIPTIONS, Disagreement, select_label_error
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.predict import limit_intra_op_threads
from scanmend.app.workflows.training.training_set import NoApprovedLabelsError

_TABLE_COLUMNS = ("name", "suspicion", "reason", "instances", "author", "reviewer")


@dataclass(frozen=True, eq=False)
class SuspectedError:
    """An approved item, with the disagreement that is most likely an error in its labels."""

    item: Item
    metadata: LayerMetadata
    disagreement: Disagreement

    def to_json(self) -> dict[str, Any]:
        """Return one entry of the output of `audit --json`."""
        return {
            "name": self.item.name,
            "suspicion": round(self.disagreement.suspicion, 4),
            "reason": LABEL_ERROR_DESCRIPTIONS[self.disagreement.kind],
            "instances": list(self.disagreement.instance_ids),
            "author": self.metadata.author,
            "reviewer": self.metadata.reviewer,
            "kind": self.disagreement.kind.value,
        }


def find_label_errors(
    project: Project, model: Model, progress_callback: ProgressCallback = ignore_progress
) -> tuple[list[SuspectedError], BatchReport]:
    """Predict the approved items, and return those with a suspicion of `MIN_SUSPICION` or more, highest first."""
    task = get_task(model.card.task)
    report = BatchReport("Checked", task.noun)
    stored = parallel_map(project.read_stored_metadata, project.list_task_items(task.name))
    metadata = {item: layers.get(task.name) for item, layers in report.collect_results(stored, count=False)}
    approved = {item: entry for item, entry in metadata.items() if entry and entry.status == "approved"}
    if not approved and not report.errors:
        raise NoApprovedLabelsError(task.name)
    report.record_skipped(SkipReason.NO_APPROVED_LABELS, len(metadata) - len(approved))

    def check_item(item: Item) -> tuple[list[Disagreement], bool]:
        loaded = project.load_item(item)
        labels = loaded.labels
        labels.require_current(task.name, item.name)
        arguments = loaded.sample, get_ground_truth(labels, task.name), labels.metadata[task.name]
        disagreements = task.metrics.find_disagreements(*arguments, model.predict(loaded.sample), model.card.classes)
        return disagreements, model.is_trained_on(labels.fingerprint.hash)

    with limit_intra_op_threads(model, len(approved)):
        results = dict(report.collect_results(progress_callback(parallel_map(check_item, approved), len(approved))))
    if trained_count := sum(is_trained_on for _, is_trained_on in results.values()):
        report.notes.append(f"{model.name} was trained on {trained_count} of them, and may have learnt their errors.")
    suspects = [
        SuspectedError(item, approved[item], label_error)
        for item, (disagreements, _) in results.items()
        if (label_error := select_label_error(disagreements))
    ]
    return sorted(suspects, key=lambda suspect: -suspect.disagreement.suspicion), report


def build_audit_table(suspects: list[SuspectedError]) -> list[list[str]]:
    """Return a header, and one row for each of `suspects`."""
    records = [suspect.to_json() for suspect in suspects]
    for record in records:
        record["instances"] = " ".join(map(str, record["instances"]))
    return [list(_TABLE_COLUMNS), *([str(record[name]) for name in _TABLE_COLUMNS] for record in records)]
