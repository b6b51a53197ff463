"""Format an evaluation as a table."""

from scanmend.app.core.counts import format_count
from scanmend.app.tasks.registry import get_task
from scanmend.app.workflows.evaluate import Evaluation, average_by_view_count


def build_evaluation_table(evaluation: Evaluation, *, use_titles: bool = False) -> list[list[str]]:
    """Return a header, one row for each item, and the rows of means. `use_titles` replaces the metrics' names."""
    item_metric_names = (name for entry in evaluation.item_evaluations for name in entry.scores)
    metric_names = list(dict.fromkeys([*item_metric_names, *evaluation.mean]))
    item_rows = [(entry.item.name, entry.scores, entry.exclusion_reason or "") for entry in evaluation.item_evaluations]
    mean_rows = [
        (f"mean, {format_count(view_count, 'view')}", scores, "")
        for view_count, scores in average_by_view_count(evaluation.included_items).items()
    ]
    format_metric = get_task(evaluation.model.card.task).metrics.get_title if use_titles else str
    table = [["name", *map(format_metric, metric_names), "not counted"]]
    for row_name, scores, exclusion_reason in [*item_rows, *mean_rows, ("mean", evaluation.mean, "")]:
        values = (f"{scores[name]:.4f}" if name in scores else "" for name in metric_names)
        table.append([row_name, *values, exclusion_reason.replace("_", " ")])
    if evaluation.snapshot_name:
        return [[*row, evaluation.snapshot_name if index else "snapshot"] for index, row in enumerate(table)]
    return table
