"""The training component of a task. Each task defines one, named `TRAINING`, in its `dataset.py`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.labels import Labels
from scanmend.app.core.prediction import Prediction
from scanmend.app.tasks.prediction_options import SupportsPredict
from scanmend.inference.training.examples import Sampler

MeshCollections = Mapping[str, tuple[Path, ...]]
"""Mesh files by the keys of a recipe's `[meshes]` table."""
type JsonObject = dict[str, Any]

FINE_TUNING_LEARNING_RATE = 0.0006
"""Low enough that a few labelled items do not cause catastrophic forgetting."""
REHEARSAL_SEED = 7001


@dataclass(frozen=True)
class NetworkPlan:
    """The architecture and optimiser settings that `--params` specifies."""

    settings: JsonObject
    """All settings, including defaults."""
    architecture: JsonObject
    optimiser: Literal["ADAM", "SGD"]
    learning_rate: float
    adam_epsilon: float
    batch_size: int
    epoch_count: int | None
    validation_interval: int | None
    """In training steps."""


def reject_settings(settings: JsonObject, _parent_architecture: JsonObject | None) -> NetworkPlan | None:
    """Raise `ScanmendError` unless `settings` is empty. This is `plan_network` for a fixed architecture."""
    if settings:
        raise ScanmendError(f"{min(settings).upper()} is not a setting of this task's training.")
    return None


@dataclass(frozen=True)
class ExampleContext:
    """The inputs of `TrainingConfig.create_example` other than the item and its labels."""

    classes: Sequence[str]
    """The class names of the model that is being trained."""
    load_default_model: Callable[[], SupportsPredict]
    """Loads the task's default model, which can estimate what the labels lack."""


@dataclass(frozen=True)
class TrainingConfig[Input, Example]:
    """The sources of a task's training examples.

    `Example` is the dataclass that the network's `sample_batch` draws. Its field `is_rehearsal` marks the simulated
    examples of a fine-tuning run. The functions are pickled for worker processes, so none may be a lambda or a closure.
    """

    create_example: Callable[[Input, Labels, ExampleContext], Example]
    """Converts an item and its labels to an example."""
    create_simulator: Callable[[JsonObject, MeshCollections], Sampler[Example]]
    """Returns a sampler of simulated examples for a recipe's `[data]` table, or raises `ValueError`."""
    add_rehearsal_item: Callable[[Path, int], None]
    """Writes the simulated item with the given index, and its approved labels, to a directory that lacks it."""
    rehearsal_learning_rate: float = FINE_TUNING_LEARNING_RATE
    """The learning rate for fine-tuning with rehearsal."""
    default_classes: tuple[str, ...] = ()
    """The classes of a model whose labels have no class names."""
    architecture: Mapping[str, object] = field(default_factory=dict)
    """The architecture of a network that is trained from scratch."""
    image_architecture: Mapping[str, object] = field(default_factory=dict)
    """The arguments that give the network an image input. They are added if the real scans to train on have images."""
    calibrate_threshold: Callable[[Iterable[tuple[Input, np.ndarray, Prediction]]], float | None] | None = None
    """Selects a trained model's threshold from validation items, each with its ground truth and prediction."""
    example_cache_size: int = 0
    """The number of examples to cache in memory, if they are slow to create."""
    plan_network: Callable[[JsonObject, JsonObject | None], NetworkPlan | None] = reject_settings
    """Takes the task-specific keys of `--params`, and the parent model's architecture if there is a parent."""
