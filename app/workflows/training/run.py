"""Train a model on the approved labels of one or more projects."""

import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.labels import get_ground_truth
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores, average_scores
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.network_model import build_network, wrap_network, write_model
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.training_config import FINE_TUNING_LEARNING_RATE, NetworkPlan
from scanmend.app.tasks.training_parameters import TrainingParameters
from scanmend.app.utils.atomic_write import write_json
from scanmend.app.utils.parallel import get_cpu_count
from scanmend.app.workflows.training import training_set
from scanmend.app.workflows.training.checkpoints import Checkpoint, inherit_weights
from scanmend.app.workflows.training.destination import (
    BEST_DIRECTORY,
    CHECKPOINT_DIRECTORY,
    LATEST_DIRECTORY,
    PARAMETERS_FILENAME,
    check_destination,
    copy_model,
)
from scanmend.app.workflows.training.history import (
    HISTORY_FILENAME,
    Snapshot,
    append_snapshot,
    compute_metrics,
    compute_weight_percentiles,
)
from scanmend.app.workflows.training.rehearsal import load_rehearsal_items
from scanmend.app.workflows.training.sampler import ExampleSampler
from scanmend.app.workflows.training.splitting import TrainingSplit, split_by_items, split_by_scene
from scanmend.app.workflows.training.training_set import TrainingItem
from scanmend.inference.training import distributed
from scanmend.inference.training.loading import get_default_worker_count, load_batches
from scanmend.inference.training.loop import Schedule, StepResult, Trainer

_DEFAULT_MINUTES = 3
_DEFAULT_REHEARSAL_FRACTION = 0.5
_FROM_SCRATCH_LEARNING_RATE = 0.003
"""Also used when the classes change."""
_CHECKPOINT_SCORE_MARGIN = 0.02
"""An earlier checkpoint must exceed the last by this margin, because a small validation set gives noisy scores."""
_VALIDATION_VIEW_COUNT = 5
_MONITORED_SAMPLE_COUNT = 3
"""The number of training samples that each checkpoint scores for the history."""
_IMAGE_PROBE_COUNT = 8
_TARGET_CHECKPOINT_COUNT = 10
_FIRST_CHECKPOINT_SECONDS = 60
_MAX_CHECKPOINT_INTERVAL_SECONDS = 240
_MIN_TRAINING_TO_CHECKPOINT_TIME_RATIO = 12


@dataclass(frozen=True)
class TrainingProgress:
    """One training step. `validation_loss` and `score` are on the validation set, and are set at checkpoints only."""

    seconds: float
    loss: float | None
    validation_loss: float | None = None
    score: float | None = None
    checkpoint: bool = False
    steps: int = 0


def train_model(
    projects: Sequence[Project],
    task: str,
    output_directory: Path,
    parent: Model | None,
    parameters: TrainingParameters,
    command: str = "",
    should_stop: Callable[[], bool] = lambda: False,
    worker_count: int | None = None,
    *,
    validation_items: Collection[Item] | None = None,
) -> Iterator[TrainingProgress]:
    """Train until the schedule ends or `should_stop` is true, and write the best checkpoint to `output_directory`.

    A killed run resumes from its last checkpoint if its settings and validation set are unchanged. Under `torchrun`
    all processes train, and only rank 0 writes files and reports progress.

    `validation_items` replaces the split by scene: exactly these approved items are held out. They may be views of
    a training scene, and the score then describes that scene only.
    """
    check_destination(output_directory, task)
    samples = training_set.list_approved_items(projects, task)
    if not samples:
        raise training_set.NoApprovedLabelsError(task)
    parent_architecture = parent.card.architecture if parent else None
    plan = get_task(task).require_training().plan_network(parameters.network_settings, parent_architecture)
    if plan:
        parameters = parameters.model_copy(update=plan.settings)
    if validation_items is None:
        split = split_by_scene(samples, parent.card.training_sample_hashes if parent else (), projects=projects)
    else:
        split = split_by_items(samples, validation_items, projects=projects)
    test_samples = set(split.test)
    samples = [sample for sample in samples if sample not in test_samples]
    card = _create_card(task, samples, parent, plan, {"command": command, **parameters.model_dump()})
    with distributed.join_process_group(), tempfile.TemporaryDirectory() as temporary_directory:
        checkpoint_directory = (
            Path(temporary_directory) if distributed.get_rank() else output_directory
        ) / CHECKPOINT_DIRECTORY
        run = _TrainingRun(split, card, checkpoint_directory, parent, parameters, plan)
        with closing(run.run_steps(should_stop, worker_count)) as steps:
            if distributed.get_rank():
                yield from (TrainingProgress(step.seconds, None) for step in steps if step.is_last)
                return
            yield from run.save_checkpoints(steps)
    write_json(checkpoint_directory / BEST_DIRECTORY / HISTORY_FILENAME, run.history)
    write_json(checkpoint_directory / BEST_DIRECTORY / PARAMETERS_FILENAME, parameters.to_json())
    copy_model(checkpoint_directory / BEST_DIRECTORY, output_directory)
    shutil.rmtree(checkpoint_directory)


class _TrainingRun:
    """The network, data and checkpoints of one run."""

    def __init__(
        self,
        split: TrainingSplit,
        card: ModelCard,
        checkpoint_directory: Path,
        parent: Model | None,
        parameters: TrainingParameters,
        plan: NetworkPlan | None,
    ) -> None:
        self._checkpoint_directory = checkpoint_directory
        self._parent = parent
        self._parameters = parameters
        self._plan = plan
        self._task_training = get_task(card.task).require_training()
        torch.manual_seed(parameters.seed)
        self._network = build_network(card)
        if parent:
            inherit_weights(self._network, card, parent)
            self._network.set_teacher(parent.network)

        with wrap_read_errors(checkpoint_directory.parent):
            self._training_samples, label_hashes = training_set.snapshot_labels(
                split.training, checkpoint_directory / "training"
            )
            validation_samples, _ = training_set.snapshot_labels(split.validation, checkpoint_directory / "validation")
        names = dict(zip(split.validation, _name_samples(split.validation), strict=True))
        self._validation_samples = dict(zip(names.values(), validation_samples, strict=True))
        self._validation_scenes = [[names[sample] for sample in scene] for scene in split.validation_scenes]
        self._card = replace(card, training_sample_hashes=card.training_sample_hashes | label_hashes)
        self._model = wrap_network("", "", card, self._network)
        has_real_labels = any(sample.metadata.origin != "synthetic" for sample in split.training)
        default_fraction = _DEFAULT_REHEARSAL_FRACTION if parent and has_real_labels else 0
        self._rehearsal_fraction = default_fraction if parameters.rehearsal is None else parameters.rehearsal
        self._parent_scores: dict[str, float] = {}
        if parent and not distributed.get_rank():
            self._parent_scores = self._get_scores_by_name(_evaluate_samples(parent, validation_samples))

        self._trainer = Trainer(self._network, self._create_schedule())
        # With another validation or test set, the saved weights may have been trained on part of it.
        validation_hashes = sorted(sample.get_hash() for sample in validation_samples)
        validation_hashes += sorted(f"test {sample.get_hash()}" for sample in split.test)
        self._checkpoint = Checkpoint(
            checkpoint_directory, [card.task, card.classes, card.parent, parameters.model_dump(), validation_hashes]
        )
        run_state = self._checkpoint.restore_state(self._trainer)
        self._best_score = run_state.get("best", -1.0)
        self.history: list[dict[str, Any]] = run_state.get("history", [])

    def run_steps(self, should_stop: Callable[[], bool], worker_count: int | None) -> Generator[StepResult]:
        simulated_samples = load_rehearsal_items(self._card.task) if self._rehearsal_fraction else []
        sampler = ExampleSampler(
            self._card.task, self._training_samples, self._card.classes, simulated_samples, self._rehearsal_fraction
        )
        if worker_count is None:
            worker_count = get_default_worker_count(self._network.device, get_cpu_count())
        seed = [self._parameters.seed, self._trainer.steps]
        with closing(load_batches(self._network, sampler, seed, worker_count)) as batches:
            yield from self._trainer.fit(batches, should_stop)

    def save_checkpoints(self, steps: Iterator[StepResult]) -> Iterator[TrainingProgress]:
        """Report `steps`, and save checkpoints by elapsed time unless the plan has a `validation_interval`."""
        step_interval = self._plan.validation_interval if self._plan else None
        interval_seconds = self._trainer.schedule.seconds / _TARGET_CHECKPOINT_COUNT
        parent_score = _compute_mean_score(self._parent_scores)
        yield TrainingProgress(self._trainer.seconds, None, score=parent_score, steps=self._trainer.steps)
        due_seconds = self._trainer.seconds + min(interval_seconds, _FIRST_CHECKPOINT_SECONDS)
        for step in steps:
            is_due = step.index % step_interval == 0 if step_interval else step.seconds >= due_seconds
            if not is_due and not step.is_last:
                yield TrainingProgress(step.seconds, step.loss, steps=step.index)
                continue
            start_time = time.monotonic()
            yield self._validate_and_save(step)
            checkpoint_seconds = time.monotonic() - start_time
            due_seconds = step.seconds + max(
                min(interval_seconds, _MAX_CHECKPOINT_INTERVAL_SECONDS),
                _MIN_TRAINING_TO_CHECKPOINT_TIME_RATIO * checkpoint_seconds,
            )

    def _create_schedule(self) -> Schedule:
        parameters, plan = self._parameters, self._plan
        seconds = 60 * (parameters.minutes or (math.inf if plan and plan.epoch_count else _DEFAULT_MINUTES))
        if plan is None:
            learning_rate = parameters.learning_rate or self._get_default_learning_rate()
            return Schedule(learning_rate, seconds, weight_decay=parameters.weight_decay)
        step_count = (plan.epoch_count or math.inf) * math.ceil(len(self._training_samples) / plan.batch_size)
        learning_rate = parameters.learning_rate or plan.learning_rate
        return Schedule(learning_rate, seconds, step_count, optimiser=plan.optimiser, adam_epsilon=plan.adam_epsilon)

    def _get_default_learning_rate(self) -> float:
        if self._parent is None or self._parent.card.classes != self._card.classes:
            return _FROM_SCRATCH_LEARNING_RATE
        learning_rate = self._task_training.rehearsal_learning_rate
        return learning_rate if self._rehearsal_fraction else min(learning_rate, FINE_TUNING_LEARNING_RATE)

    def _validate_and_save(self, step: StepResult) -> TrainingProgress:
        validation_samples = list(self._validation_samples.values())
        self._calibrate_threshold(validation_samples)
        validation_metrics = _evaluate_samples(self._model, validation_samples)
        validation_loss = self._compute_loss(validation_samples)
        sample_scores = self._get_scores_by_name(validation_metrics)
        score = _compute_mean_score(sample_scores)
        monitored_samples = self._training_samples[:: len(self._training_samples) // _MONITORED_SAMPLE_COUNT + 1]
        training_metrics = _evaluate_samples(self._model, monitored_samples)
        snapshot = Snapshot(
            step.seconds,
            step.index,
            training=_average_metrics(training_metrics, self._compute_loss(monitored_samples)),
            validation=_average_metrics(validation_metrics, validation_loss),
            weights=compute_weight_percentiles(self._network),
        )
        self.history = append_snapshot(self.history, snapshot)
        scores = {
            "metric": get_task(self._card.task).metrics.main_name,
            "before": _compute_mean_score(self._parent_scores),
            "after": score,
            "validation_loss": validation_loss,
            "held_out": {
                name: {"before": self._parent_scores.get(name), "after": sample_score}
                for name, sample_score in sample_scores.items()
            },
            "validation_scenes": self._validation_scenes,
        }
        training = {**self._card.training, "seconds": step.seconds, "steps": step.index}
        card = replace(self._card, scores=scores, training=training)
        if score is None or score > self._best_score - _CHECKPOINT_SCORE_MARGIN:
            write_model(self._checkpoint_directory / BEST_DIRECTORY, card, self._network)
        self._best_score = max(self._best_score, score or 0)
        write_model(self._checkpoint_directory / LATEST_DIRECTORY, card, self._network)
        self._checkpoint.save_state(self._trainer, best=self._best_score, history=self.history)
        return TrainingProgress(step.seconds, step.loss, validation_loss, score, checkpoint=True, steps=step.index)

    def _calibrate_threshold(self, validation_samples: Sequence[TrainingItem]) -> None:
        """Set the threshold from `validation_samples`, if the task calibrates it and they suffice."""
        if calibrate := self._task_training.calibrate_threshold:
            loaded_samples = (sample.load_sample() for sample in validation_samples)
            task_name = self._card.task
            threshold = calibrate(
                (data, get_ground_truth(labels, task_name), self._model.predict(data))
                for data, labels in loaded_samples
            )
            if threshold is not None:
                self._card = replace(self._card, threshold=threshold)
                self._model = wrap_network("", "", self._card, self._network)

    def _get_scores_by_name(self, validation_metrics: Sequence[Scores]) -> dict[str, float]:
        return {
            name: metrics["score"] for name, metrics in zip(self._validation_samples, validation_metrics, strict=True)
        }

    @torch.no_grad()
    def _compute_loss(self, samples: Sequence[TrainingItem]) -> float | None:
        """Return the mean loss over seeded batches that contain each of `samples` about once."""
        if not samples:
            return None
        sampler = ExampleSampler(self._card.task, samples, self._card.classes)
        rng = np.random.default_rng(0)
        batch_count = math.ceil(len(samples) / self._network.batch_size)
        return fmean(
            self._network.compute_loss(self._network.sample_batch(sampler, rng)).item() for _ in range(batch_count)
        )


def _create_card(
    task_name: str,
    samples: Sequence[TrainingItem],
    parent: Model | None,
    plan: NetworkPlan | None,
    training: dict[str, Any],
) -> ModelCard:
    task = get_task(task_name)
    card = (
        parent.card
        if parent
        else ModelCard(
            task_name,
            task.require_network().default_threshold,
            architecture=dict(task.require_training().architecture),
            inputs=task.require_network().inputs,
        )
    )
    sample_counts = Counter(sample.project.describe_version() for sample in samples)
    image_architecture = task.require_training().image_architecture
    if image_architecture and _has_real_images(samples):
        card = replace(
            card,
            architecture={**card.architecture, **image_architecture},
            inputs=f"{task.require_network().inputs}, image",
        )
    return replace(
        card,
        description=f"Fine-tuned from {parent.name}" if parent else "Trained from scratch",
        architecture=plan.architecture if plan else card.architecture,
        classes=sorted(training_set.count_classes(samples) or task.require_training().default_classes),
        parent=f"{parent.name} {parent.id}" if parent else None,
        training=training,
        data=[f"{name}: {format_count(count, f'approved {task.noun}')}" for name, count in sample_counts.items()],
        scores={},
    )


def _has_real_images(samples: Sequence[TrainingItem]) -> bool:
    """Return whether a real scan has an image, judging by some evenly spaced `samples`."""
    real_samples = [sample for sample in samples if sample.metadata.origin != "synthetic"]
    scans = (sample.load_sample()[0] for sample in real_samples[:: len(real_samples) // _IMAGE_PROBE_COUNT + 1])
    return any(isinstance(scan, Scan) and scan.picture is not None for scan in scans)


def _name_samples(samples: Sequence[TrainingItem]) -> Iterator[str]:
    """Yield a unique name for each of `samples`, even if two projects have the same directory name."""
    name_counts = Counter[str]()
    for sample in samples:
        name = f"{sample.project.directory.name}/{sample.item.name}"
        name_counts[name] += 1
        yield name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"


def _evaluate_samples(model: Model, samples: Sequence[TrainingItem]) -> list[Scores]:
    task = get_task(model.card.task)
    metrics = []
    for sample in samples:
        data, labels = sample.load_sample(_VALIDATION_VIEW_COUNT)
        ground_truth = get_ground_truth(labels, task.name)
        metrics.append(compute_metrics(task, data, ground_truth, labels.metadata[task.name], model.predict(data)))
    return metrics


def _average_metrics(sample_metrics: list[Scores], loss: float | None) -> Scores:
    return average_scores(sample_metrics) | ({} if loss is None else {"loss": loss})


def _compute_mean_score(scores: dict[str, float]) -> float | None:
    return fmean(scores.values()) if scores else None
