"""The registry of tasks."""

from typing import cast

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import register_layer_type, unregister_layer_type
from scanmend.app.core.prediction import Prediction
from scanmend.app.project.project import Sample
from scanmend.app.tasks.artefacts.task import ARTEFACT_TASK
from scanmend.app.tasks.base import Task
from scanmend.app.tasks.parts.task import PART_TASK
from scanmend.app.tasks.poses.task import POSE_TASK
from scanmend.app.tasks.voxels.task import VOXEL_TASK

type RegisteredTask = Task[Sample, Prediction]
"""A task as shared code sees it. `Model.predict` checks at run time that an item is of the task's kind."""

_TASKS = {task.name: cast(RegisteredTask, task) for task in (ARTEFACT_TASK, PART_TASK, VOXEL_TASK, POSE_TASK)}


def register_task[Input: Sample, Output: Prediction](task: Task[Input, Output]) -> None:
    """Add `task` and its layer type. Call this before opening a project or the window, or running a command."""
    if task.name in _TASKS:
        raise ValueError(f"A task named {task.name!r} is already registered.")
    if task.name not in task.methods:
        raise ValueError(f"The task {task.name!r} has no default model. Add the key {task.name!r} to its methods.")
    if duplicates := task.methods.keys() & {name for other in list_tasks() for name in (other.name, *other.methods)}:
        raise ValueError(f"The method name {min(duplicates)!r} of the task {task.name!r} is already registered.")
    if task.uses_image_sets and not (task.renderer and task.formats.write_prediction):
        raise ValueError(f"The task {task.name!r} on image sets requires renderer and formats.write_prediction.")
    register_layer_type(task.layer_type)
    _TASKS[task.name] = cast(RegisteredTask, task)


def unregister_task(name: str) -> None:
    """Remove the task `name` and its layer type."""
    del _TASKS[name]
    unregister_layer_type(name)


def get_task(name: str) -> RegisteredTask:
    """Return the task `name`, or raise `ScanmendError`."""
    if name not in _TASKS:
        raise ScanmendError(f"There is no task {name!r}. Choose from {', '.join(_TASKS)}.")
    return _TASKS[name]


def list_tasks() -> list[RegisteredTask]:
    """Return the tasks in order of registration."""
    return list(_TASKS.values())


def list_task_names() -> list[str]:
    """Return the names of the tasks in order of registration."""
    return list(_TASKS)
