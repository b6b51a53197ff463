"""The metrics of a run at each checkpoint, stored in a sidecar file of its model."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.scores import Scores
from scanmend.app.io.text import read_text
from scanmend.app.tasks.registry import RegisteredTask

HISTORY_FILENAME = "scanmend-history.json"
METRIC_TITLES = {"loss": "Loss", "score": "Score", "accuracy": "Accuracy", "rms": "RMS"}
"""The title of each metric. `score` is the task's primary metric, such as IoU."""
PERCENTILES = (1, 16, 50, 84, 99)
_MAX_SNAPSHOT_COUNT = 120
_MAX_SAMPLED_WEIGHTS = 20_000


@dataclass(frozen=True)
class Snapshot:
    """One checkpoint. The field names are keys of the history file."""

    seconds: float
    steps: int
    training: Scores
    """Keyed like `METRIC_TITLES`."""
    validation: Scores
    weights: dict[str, list[float]]
    """The `PERCENTILES` of each layer's weights."""


def compute_metrics(
    task: RegisteredTask, data: Any, ground_truth: np.ndarray, metadata: Any, prediction: Any
) -> Scores:
    """Compute the primary score, and the accuracy and RMS error of the foreground probability."""
    scores = task.metrics.compute_scores(data, ground_truth, metadata, prediction)
    if "rms" not in scores and (is_known := data.valid & (ground_truth != task.layer_type.unknown_value)).any():
        is_foreground = ground_truth[is_known] > 0
        scores["accuracy"] = float(np.mean((prediction.values[is_known] > 0) == is_foreground))
        scores["rms"] = float(np.sqrt(np.mean((prediction.probability[is_known] - is_foreground) ** 2)))
    return {"score": next(iter(scores.values()))} | {name: scores[name] for name in METRIC_TITLES if name in scores}


def compute_weight_percentiles(network: Any) -> dict[str, list[float]]:
    """Return the `PERCENTILES` of each weight matrix and kernel of `network`, by layer name."""
    percentiles = {}
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            values = weight.detach().float().cpu().numpy().ravel()
            sampled_values = values[:: len(values) // _MAX_SAMPLED_WEIGHTS + 1]
            layer_name = name.removesuffix(".weight")
            percentiles[layer_name] = np.percentile(sampled_values, PERCENTILES).astype(float).round(5).tolist()
    return percentiles


def append_snapshot(history: list[dict[str, Any]], snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return `history` with `snapshot` added as JSON. A full history first drops every second snapshot."""
    return [*history[:: 2 if len(history) >= _MAX_SNAPSHOT_COUNT else 1], asdict(snapshot)]


def read_history(model_directory: Path) -> list[Snapshot]:
    """Return an empty list if `model_directory` has no history file."""
    path = model_directory / HISTORY_FILENAME
    if not path.exists():
        return []
    with wrap_read_errors(path):
        return [Snapshot(**entry) for entry in json.loads(read_text(path))]
