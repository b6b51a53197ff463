"""Train a model from a recipe, on data that is simulated during training."""

import copy
import math
import platform
import shutil
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.network_model import build_network, write_model
from scanmend.app.models.registry import load_model
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.training_config import MeshCollections
from scanmend.app.utils.parallel import get_cpu_count
from scanmend.app.workflows.training.checkpoints import Checkpoint, inherit_weights
from scanmend.app.workflows.training.destination import (
    BEST_DIRECTORY,
    CHECKPOINT_DIRECTORY,
    check_destination,
    copy_model,
)
from scanmend.app.workflows.training.mesh_archives import collect_credits, locate_meshes
from scanmend.app.workflows.training.recipes import Recipe
from scanmend.inference.training import distributed
from scanmend.inference.training.examples import Sampler
from scanmend.inference.training.loading import ExamplePool, get_default_worker_count, load_batches
from scanmend.inference.training.loop import Schedule, StepResult, Trainer
from scanmend.inference.training.replay import sample_replay_batches

_REPORT_INTERVAL_SECONDS = 10
_CHECKPOINT_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class TrainingThroughput:
    """The mean loss and the speed of a run since its previous report."""

    step: StepResult
    """The latest step."""
    loss: float
    steps_per_second: float
    data_wait_fraction: float
    """The fraction of the time spent waiting for data. If it is high, more workers or more reuse would help."""
    is_finished: bool


def train_recipe(
    recipe: Recipe,
    recipe_path: Path,
    mesh_sources: Sequence[Path],
    output_directory: Path,
    *,
    minutes: float | None = None,
    worker_count: int | None = None,
    command: str = "",
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[TrainingThroughput]:
    """Train by `recipe`, which was read from `recipe_path`, and write the model to `output_directory`.

    If the recipe's steps would take longer than `minutes`, the schedule follows elapsed time instead. An interrupted
    run resumes from its last checkpoint. Yields a report about every ten seconds.
    """
    check_destination(output_directory, recipe.task)
    meshes = {
        name: locate_meshes(collection_path, mesh_sources, recipe.exclude)
        for name, collection_path in recipe.meshes.items()
    }
    parent = load_model(recipe.start, recipe.task) if recipe.start else None
    card = _create_card(recipe, parent, meshes)
    checkpoint_directory = output_directory / CHECKPOINT_DIRECTORY
    adjustable_keys = {"steps", "decay_fraction", "description", "threshold"}
    checkpoint = Checkpoint(checkpoint_directory, recipe.model_dump(exclude=adjustable_keys))
    if checkpoint.is_from_other_run():
        raise ScanmendError(
            f"{output_directory} contains an unfinished run with other settings. "
            f"Delete {checkpoint_directory}, or use another output directory."
        )

    with distributed.join_process_group():
        torch.manual_seed(recipe.seed)
        with wrap_read_errors(recipe_path):
            simulate = get_task(recipe.task).require_training().create_simulator(recipe.data, meshes)
        try:
            network = build_network(card).requires_grad_()
        except TypeError as error:
            raise ScanmendError(f"The architecture in {recipe_path} is not a known network ({error}).") from error
        if parent:
            inherit_weights(network, card, parent, recipe.reinitialise)
        if recipe.batch_size:
            network.batch_size = recipe.batch_size
        max_seconds = 60 * minutes if minutes else math.inf
        schedule = Schedule(
            recipe.learning_rate, max_seconds, recipe.steps, recipe.weight_decay, decay_fraction=recipe.decay_fraction
        )
        trainer = Trainer(network, schedule)
        checkpoint.restore_state(trainer)
        if worker_count is None:
            worker_count = get_default_worker_count(network.device, get_cpu_count())
        with closing(_generate_batches(recipe, trainer, simulate, worker_count)) as batches:
            yield from _report_and_checkpoint(trainer, trainer.fit(batches, should_stop), checkpoint)
    if distributed.get_rank():
        return

    training_record = {"command": command, "seed": recipe.seed, "steps": trainer.steps, "seconds": trainer.seconds}
    training_record |= {"workers": worker_count, "hardware": _describe_hardware(network.device)}
    # Half precision halves the file, and changes no score in its third decimal.
    write_model(
        checkpoint_directory / BEST_DIRECTORY, replace(card, training=training_record), copy.deepcopy(network).half()
    )
    copy_model(checkpoint_directory / BEST_DIRECTORY, output_directory)
    if trainer.is_finished:
        shutil.rmtree(checkpoint_directory)


def _generate_batches(recipe: Recipe, trainer: Trainer, simulate: Sampler[Any], worker_count: int) -> Generator[Any]:
    network = trainer.network
    seed = [recipe.seed, trainer.steps]
    if recipe.replay is None:
        sample_example = ExamplePool(simulate, recipe.pool, recipe.reuse) if recipe.reuse > 1 else simulate
        yield from load_batches(network, sample_example, seed, worker_count)
        return
    batch_size = network.batch_size
    network.batch_size = max(batch_size // recipe.reuse, 1)
    with closing(load_batches(network, simulate, seed, worker_count)) as chunks:
        yield from sample_replay_batches(chunks, network.device, recipe.replay, batch_size, recipe.seed + trainer.steps)


def _report_and_checkpoint(
    trainer: Trainer, steps: Iterator[StepResult], checkpoint: Checkpoint
) -> Iterator[TrainingThroughput]:
    """Periodically save a checkpoint and yield a report. Under `torchrun`, only rank 0 does so."""
    recent_steps: list[StepResult] = []
    last_report_seconds = trainer.seconds
    last_save_time = time.monotonic()
    for step in steps:
        if distributed.get_rank():
            continue
        recent_steps.append(step)
        if step.is_last or time.monotonic() - last_save_time >= _CHECKPOINT_INTERVAL_SECONDS:
            checkpoint.save_state(trainer)
            last_save_time = time.monotonic()
        seconds = step.seconds - last_report_seconds
        if step.is_last or seconds >= _REPORT_INTERVAL_SECONDS:
            wait_seconds = sum(recent_step.wait_seconds for recent_step in recent_steps)
            loss = fmean(recent_step.loss for recent_step in recent_steps)
            yield TrainingThroughput(
                step, loss, len(recent_steps) / seconds, wait_seconds / seconds, trainer.is_finished
            )
            recent_steps = []
            last_report_seconds = step.seconds


def _create_card(recipe: Recipe, parent: Model | None, meshes: MeshCollections) -> ModelCard:
    task = get_task(recipe.task)
    component = task.require_network()
    default_card = ModelCard(
        task.name,
        component.default_threshold,
        inputs=component.inputs,
        classes=list(task.require_training().default_classes),
    )
    card = parent.card if parent else default_card
    mesh_summaries = [
        f"{len(meshes[name]):,} meshes of {collection_path}" for name, collection_path in recipe.meshes.items()
    ]
    credits = collect_credits(path for paths in meshes.values() for path in paths)
    return replace(
        card,
        description=recipe.description,
        threshold=card.threshold if recipe.threshold is None else recipe.threshold,
        architecture=card.architecture if recipe.architecture is None else recipe.architecture,
        parent=f"{parent.name} {parent.id}" if parent else None,
        data=[f"Simulated during training, from {' and '.join([*mesh_summaries, 'built-in shapes'])}."],
        credits=list(dict.fromkeys([*card.credits, *credits])),
        scores={},
    )


def _describe_hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{platform.machine()} {device.type}"
