"""Simulated samples that are mixed into fine-tuning to prevent catastrophic forgetting."""

from functools import partial
from pathlib import Path

import platformdirs
from filelock import FileLock

from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.workflows.training.training_set import TrainingItem, list_approved_items

REHEARSAL_ITEM_COUNT = 96


def get_rehearsal_directory() -> Path:
    """Return the project directory of the rehearsal samples, in the user's cache."""
    return platformdirs.user_cache_path("scanmend") / "rehearsal-3"


def load_rehearsal_items(task: str) -> list[TrainingItem]:
    """Return the rehearsal samples of `task`. They are simulated on first use, into the user's cache directory."""
    cache_directory = get_rehearsal_directory()
    cache_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory.with_suffix(".lock")):
        list(
            parallel_map_strict(
                partial(get_task(task).require_training().add_rehearsal_item, cache_directory),
                range(REHEARSAL_ITEM_COUNT),
            )
        )
    return list_approved_items([Project(cache_directory)], task)
