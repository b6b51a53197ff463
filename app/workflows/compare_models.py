"""Compare models on the same approved items: means with confidence intervals, by class and by directory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from scanmend.app.core.scores import average_scores
from scanmend.app.io.items import Item
from scanmend.app.tasks.registry import get_task
from scanmend.app.workflows.evaluate import SWEEP_THRESHOLDS, Evaluation, ItemEvaluation

_BOOTSTRAP_SAMPLE_COUNT = 1000


class RowKey(NamedTuple):
    """A metric's name, and the group of instances or items that it is restricted to, such as "class bolt"."""

    metric: str
    group: str = ""


@dataclass(frozen=True)
class MetricSummary:
    """The mean of one model's metric over a group of items."""

    mean: float
    interval: tuple[float, float] | None
    """The 95% bootstrap confidence interval of the mean. None for a single item, and for a score that is no mean."""
    worst_items: tuple[tuple[Item, float], ...]
    """All items with their values, worst first."""

    @classmethod
    def from_values(cls, values: dict[Item, tuple[float, float]], *, lower_is_better: bool) -> MetricSummary:
        """Summarise one metric. `values` has the score and the weight of each item."""
        samples = np.array(list(values.values()))
        rng = np.random.default_rng(0)
        means = [_compute_weighted_mean(rng.choice(samples, len(samples))) for _ in range(_BOOTSTRAP_SAMPLE_COUNT)]
        low, high = np.percentile(means, (2.5, 97.5)).tolist()
        worst = sorted(
            ((item, score) for item, (score, _) in values.items()), key=lambda pair: pair[1], reverse=lower_is_better
        )
        return cls(_compute_weighted_mean(samples), (low, high) if len(samples) > 1 else None, tuple(worst))

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + (" ({:.3f} to {:.3f})".format(*self.interval) if self.interval else "")


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """The evaluations of several models, on the items that all include. A missing prediction counts as a miss."""

    evaluations: Sequence[Evaluation]

    @cached_property
    def common_entries(self) -> list[list[ItemEvaluation]]:
        """The entries of the common items, for each model."""
        common_items = set.intersection(
            *({entry.item for entry in evaluation.included_items} for evaluation in self.evaluations)
        )
        return [
            [entry for entry in evaluation.included_items if entry.item in common_items]
            for evaluation in self.evaluations
        ]

    @cached_property
    def rows(self) -> dict[RowKey, list[MetricSummary | None]]:
        """Each model's summaries: every metric, then the main metric by class and by directory."""
        columns = [*map(self._summarise_metrics, self.evaluations, self.common_entries, strict=True)]
        keys = sorted(dict.fromkeys(key for column in columns for key in column), key=lambda key: key.group)
        return {key: [column.get(key) for column in columns] for key in keys}

    def build_table(self, *, use_titles: bool = False) -> list[list[str]]:
        """Return a header and `rows` as text, with one column for each model.

        The metrics have their names, as in JSON, unless `use_titles` is set.
        """
        metrics = get_task(self.evaluations[0].model.card.task).metrics

        def format_title(key: RowKey) -> str:
            metric, group = key
            if use_titles:
                metric, group = metrics.get_title(metric), "in the top directory" if group == "in ." else group
            return f"{metric}, {group}" if group else metric

        header = ["", "items", *(evaluation.model.name for evaluation in self.evaluations)]
        return [
            header,
            *(
                [
                    format_title(key),
                    str(max(len(summary.worst_items) for summary in summaries if summary)),
                    *(str(summary or "") for summary in summaries),
                ]
                for key, summaries in self.rows.items()
            ),
        ]

    def compute_curves(self) -> list[np.ndarray]:
        """Return an N x 3 array for each model, with rows of threshold, mean recall and mean precision."""
        return [_compute_precision_recall_curve(entries) for entries in self.common_entries]

    def _summarise_metrics(self, evaluation: Evaluation, entries: list[ItemEvaluation]) -> dict[RowKey, MetricSummary]:
        main_metric, metrics = self.evaluations[0].metric, get_task(evaluation.model.card.task).metrics
        has_directories = len({_get_directory(entry) for entry in entries}) > 1
        values: dict[RowKey, dict[Item, tuple[float, float]]] = defaultdict(dict)
        for entry in entries:
            get_weight = partial(metrics.get_weight, entry.metric_state)
            for name, value in entry.scores.items():
                values[RowKey(name)][entry.item] = value, get_weight(name)
            for class_name, value in entry.by_class.items():
                values[RowKey(main_metric, f"class {class_name}")][entry.item] = (
                    value,
                    get_weight(main_metric, class_name),
                )
            if has_directories and main_metric in entry.scores:
                values[RowKey(main_metric, f"in {_get_directory(entry)}")][entry.item] = values[RowKey(main_metric)][
                    entry.item
                ]
        summaries = {
            key: MetricSummary.from_values(row, lower_is_better=key.metric in metrics.lower_is_better)
            for key, row in values.items()
        }
        states = [entry.metric_state for entry in entries if entry.metric_state is not None]
        if states and (main_summary := summaries.get(RowKey(main_metric))):
            has_all_items = len(entries) == len(evaluation.included_items)
            # A score such as AP has no value for one item, so the main metric ranks its worst items.
            for name, value in (evaluation.mean if has_all_items else metrics.aggregate_states(states)).items():
                summaries.setdefault(RowKey(name), MetricSummary(value, None, main_summary.worst_items))
        return summaries


def _compute_weighted_mean(samples: np.ndarray) -> float:
    """Return the mean of N x 2 scores and weights. If all weights are 0, the scores count equally."""
    scores, weights = samples.T
    return float(np.average(scores, weights=weights if weights.any() else None))


def _get_directory(entry: ItemEvaluation) -> str:
    return str(PurePosixPath(entry.item.name).parent)


def _compute_precision_recall_curve(entries: list[ItemEvaluation]) -> np.ndarray:
    rows = []
    for index, threshold in enumerate(SWEEP_THRESHOLDS):
        mean = average_scores([entry.sweep[index] for entry in entries if entry.sweep])
        pair = [
            next((value for name, value in mean.items() if name.endswith(suffix)), None)
            for suffix in ("recall", "precision")
        ]
        if None not in pair:
            rows.append([threshold, *pair])
    return np.reshape(np.array(rows, float), (-1, 3))
