"""Run a model on the items of a project, either once or continuously as files arrive."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import ExportEntry
from scanmend.app.io.labels.masks import write_masks
from scanmend.app.models.model import Model
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.parallel import Executor, JobResult, get_cpu_count, parallel_map, run_job
from scanmend.app.workflows.cloud_outputs import write_cloud_prediction
from scanmend.app.workflows.outputs import ResultDirectory

_MAX_WORKER_COUNT = 8
_POLL_INTERVAL_SECONDS = 0.1
_READ_TIMEOUT_SECONDS = 5.0
"""An unreadable file that is unchanged for this long is reported as an error, and no longer as incomplete."""


class _FileState(NamedTuple):
    total_size: int
    modified_ns: int


@contextmanager
def limit_intra_op_threads(model: Model, item_count: int) -> Iterator[None]:
    """Limit torch's threads if `item_count` fills all cores: one item per core is faster than all cores per item."""
    uses_torch = model.load_network and not get_task(model.card.task).require_network().has_subgraphs
    if not uses_torch or item_count < get_cpu_count():
        yield
        return
    import torch

    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(max(previous_thread_count // min(get_cpu_count(), _MAX_WORKER_COUNT), 1))
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


def _predict_item(project: Project, model: Model, results: ResultDirectory, item: Item) -> list[str]:
    """Write the prediction for `item`, and return notes on it, such as the source of an image set's cameras."""
    task, sample = get_task(model.card.task), project.read_sample(item)
    prediction = model.predict(sample)
    if isinstance(sample, PointCloud) and not task.formats.write_prediction:
        return write_cloud_prediction(results, item, sample, task.layer_type, prediction)
    with results.open_item_output(item) as output:
        model_name = model.resolve_model(sample).name
        kind = "with" if model_name == model.name else "without"
        output.add_note_if(model.refines_part_model, f"The model {model_name} ran on the scans {kind} a colour image.")
        if task.layer_type.uses_meshes:
            output.camera_to_robot = project.get_workcell(item.path).camera_to_robot
        if task.formats.write_prediction:
            task.formats.write_prediction(item, sample, prediction, output)
        else:
            assert isinstance(sample, Scan)
            layers = {task.name: (prediction.values, replace(prediction.metadata, model=model_name))}
            write_masks(ExportEntry(item, sample, layers, prediction.scores), output)
    return list(output.notes)


def predict_files(
    project: Project, model: Model, results: ResultDirectory, items: Sequence[Item], executor: Executor = parallel_map
) -> Iterator[JobResult[Item, list[str]]]:
    """Predict `items` on `executor`, write the files to `results`, and yield the notes on each item."""
    with limit_intra_op_threads(model, len(items)):
        yield from executor(partial(_predict_item, project, model, results), items)


def predict_new_files(project: Project, model: Model, results: ResultDirectory) -> Iterator[JobResult[Item, list[str]]]:
    """Poll `project` indefinitely. Predict each item once its files stop changing, and again after each rewrite."""
    pending: dict[Item, tuple[_FileState, float]] = {}
    completed: dict[Item, _FileState] = {}
    while True:
        project.items, project.image_sets = project.list_items()
        for item in project.list_task_items(model.card.task):
            state, now = _read_file_state(item), time.monotonic()
            if state is None or completed.get(item) == state:
                continue
            previous_state, change_time = pending.get(item, (None, now))
            if state != previous_state:
                pending[item] = state, now
                continue
            job_result = run_job(partial(_predict_item, project, model, results), item)
            if not job_result.error or now - change_time > _READ_TIMEOUT_SECONDS:
                completed[item], _ = pending.pop(item)
                yield job_result
        time.sleep(_POLL_INTERVAL_SECONDS)


def _read_file_state(item: Item) -> _FileState | None:
    try:
        stats = [path.stat() for path in item.files]
    except OSError:
        return None
    return _FileState(sum(stat.st_size for stat in stats), max((stat.st_mtime_ns for stat in stats), default=0))
