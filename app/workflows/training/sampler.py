"""Sample training examples from labelled items."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scanmend.app.models.registry import load_default_model
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.training_config import ExampleContext
from scanmend.app.workflows.training.training_set import TrainingItem


class ExampleSampler:
    """Iterates over `samples` in shuffled epochs. `simulated_fraction` of the examples are of `simulated_samples`."""

    def __init__(
        self,
        task_name: str,
        samples: Sequence[TrainingItem],
        classes: Sequence[str],
        simulated_samples: Sequence[TrainingItem] = (),
        simulated_fraction: float = 0,
    ) -> None:
        self._training = get_task(task_name).require_training()
        self._load_default_model = partial(load_default_model, task_name)
        self._samples = samples
        self._classes = classes
        self._simulated_samples = simulated_samples
        self._simulated_fraction = simulated_fraction
        self._pending_indices: list[int] = []
        self._example_cache: dict[TrainingItem, Any] = {}

    def __call__(self, rng: np.random.Generator) -> Any:
        if rng.random() < self._simulated_fraction:
            sample = self._simulated_samples[int(rng.integers(len(self._simulated_samples)))]
            return replace(self._load_example(sample, []), is_rehearsal=True)
        if not self._pending_indices:
            self._pending_indices = rng.permutation(len(self._samples)).tolist()
        return self._load_example(self._samples[self._pending_indices.pop()], self._classes)

    def _load_example(self, sample: TrainingItem, classes: Sequence[str]) -> Any:
        context = ExampleContext(classes, self._load_default_model)
        example = self._example_cache.pop(sample, None) or self._training.create_example(*sample.load_sample(), context)
        self._example_cache[sample] = example
        if len(self._example_cache) > self._training.example_cache_size:
            del self._example_cache[next(iter(self._example_cache))]
        return example
