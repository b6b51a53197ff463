"""Kill editing, exporting and training at random times, and verify the files that remain: `kills [COUNT]`."""

import itertools
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import trimesh

from scanmend import Camera, Export, Project, export, load_model
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.io.images import read_image_file, write_png
from scanmend.app.models.model_card import CARD_FILENAME
from scanmend.app.project.label_writer import LabelWriter
from scanmend.app.tasks.poses.editor import PoseEditor
from scanmend.app.tasks.poses.layer import Pose, get_poses
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.training_parameters import TrainingParameters
from scanmend.app.workflows.training.run import train_model
from scanmend.benchmarks.tables import print_header, print_row

_SCAN_NAMES = ("a", "b", "c")
_SCAN_SHAPE = 240, 320
_POSE_STEP_METRES = 1e-4

type ProgressReporter = Callable[[float], object]
"""Sends the parent process the progress that the child has stored durably."""


def edit_masks(directory: Path, report_progress: ProgressReporter) -> None:
    """Mark and save one further pixel at a time, without end, and report the count of marked pixels."""
    project = Project(directory)
    writer = LabelWriter(project)
    labels = project.labels(project.items[0])
    for pixel_index in itertools.count(int(np.count_nonzero(labels.values["artefacts"]))):
        labels.set_pixels("artefacts", np.array([pixel_index]), 255, LayerMetadata("drawn", "approved"))
        labels.commit_step()
        writer.queue_save(project.items[0], labels)
        writer.flush()
        report_progress(pixel_index + 1)


def verify_masks(directory: Path, pixel_count: float) -> bool:
    """Return whether the first `pixel_count` pixels are marked in the stored mask."""
    project = Project(directory)
    return bool(project.labels(project.items[0]).values["artefacts"].ravel()[: int(pixel_count)].all())


def edit_poses(directory: Path, report_progress: ProgressReporter) -> None:
    """Translate a mesh by one step and save it, without end, and report the count of steps."""
    project = Project(directory, intrinsics=Camera(300, 300, 160, 120))
    item = project.items[1]
    scan, writer, library = (
        project.read_scan(item, "A benchmark"),
        LabelWriter(project),
        open_mesh_library(directory.parent / "cad"),
    )
    editor = PoseEditor(project.labels(item), "poses", scan=scan)
    for step_count in itertools.count(_count_pose_steps(editor.labels) + 1):
        transform = trimesh.transformations.translation_matrix((step_count * _POSE_STEP_METRES, 0, 0.95))
        editor.set_poses(library, [Pose("brick", transform, 1)])
        editor.labels.commit_step()
        writer.queue_save(item, editor.labels)
        writer.flush()
        report_progress(step_count)


def _count_pose_steps(labels: Labels) -> int:
    if "poses" not in labels.metadata:
        return 0
    return round(get_poses(labels.metadata["poses"])[0].pose[0, 3] / _POSE_STEP_METRES)


def verify_poses(directory: Path, step_count: float) -> bool:
    """Return whether the stored pose has moved by at least `step_count` steps."""
    project = Project(directory)
    return _count_pose_steps(project.labels(project.items[1])) >= step_count


def export_labels(directory: Path, report_progress: ProgressReporter) -> None:
    """Export as PNG and as HDF5 in turn, without end."""
    for export_format in itertools.cycle(("png", "hdf5")):
        export(Project(directory), Export(export_format, directory.parent / "out"))
        report_progress(1)


def verify_exports(directory: Path, _progress: float) -> bool:
    """Return whether every exported file is readable and complete."""
    import h5py

    output_directory = directory.parent / "out"
    for path in output_directory.glob("*.h5"):
        with h5py.File(path) as file:
            if [group["artefacts"][()].shape for group in file.values()] != [_SCAN_SHAPE] * len(_SCAN_NAMES):
                return False
    return all(read_image_file(path).shape == _SCAN_SHAPE for path in output_directory.glob("*.png"))


def train_artefact_model(directory: Path, report_progress: ProgressReporter) -> None:
    """Train from scratch, or resume, and report the training seconds at each checkpoint."""
    parameters = TrainingParameters(minutes=0.02)
    for progress in train_model([Project(directory)], "artefacts", directory.parent / "model", None, parameters):
        if progress.checkpoint:
            report_progress(progress.seconds)


def verify_checkpoints(directory: Path, seconds: float) -> bool:
    """Load every stored model, and return whether one is final or was trained for at least `seconds`."""
    models = [load_model(path.parent) for path in (directory.parent / "model").rglob(CARD_FILENAME)]
    return any(model.card.training["seconds"] >= seconds or model.name == "model" for model in models)


def run_and_kill(job: Callable[[Path, ProgressReporter], None], directory: Path, delay_seconds: float) -> float:
    """Run `job` in a child process, kill it `delay_seconds` after its first report, and return its last report."""
    read_descriptor, write_descriptor = os.pipe()
    if not (child_pid := os.fork()):
        try:
            job(directory, lambda progress: os.write(write_descriptor, f"{progress}\n".encode()))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as pipe:
        first_line = pipe.readline()
        time.sleep(delay_seconds)
        os.kill(child_pid, signal.SIGKILL)
        os.waitpid(child_pid, 0)
        return float((first_line + pipe.read()).split()[-1])


def main(directory: Path, kill_count: int) -> None:
    """Create a project in `directory`, and print how many of `kill_count` kills lost or corrupted data."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    for name in _SCAN_NAMES:
        write_png(directory / f"{name}.png", rng.integers(990, 1010, _SCAN_SHAPE, np.uint16))
    with Project(directory) as project:
        for item in project:
            layer = np.zeros(_SCAN_SHAPE, np.uint8), LayerMetadata("imported", "approved")
            project.replace_layers(item, {"artefacts": layer})
    # Train once in the parent, so that each forked child inherits the loaded libraries and compiled kernels.
    list(train_model([project], "artefacts", directory.parent / "warm-up", None, TrainingParameters(minutes=0.001)))
    (directory.parent / "cad").mkdir()
    trimesh.creation.box((40, 60, 90)).export(directory.parent / "cad/brick.stl")
    scenarios: list[tuple[str, Callable[[Path, ProgressReporter], None], Callable[[Path, float], bool], float]] = [
        ("editing masks", edit_masks, verify_masks, 0.1),
        ("editing poses", edit_poses, verify_poses, 0.1),
        ("exporting", export_labels, verify_exports, 0.1),
        ("training", train_artefact_model, verify_checkpoints, 1.0),
    ]
    kills_per_scenario = kill_count // len(scenarios)
    print_header("Killed while", "Kills", "Kills that lost or corrupted data")
    for title, job, verify_files, max_delay_seconds in scenarios:
        failure_count = sum(
            not verify_files(directory, run_and_kill(job, directory, rng.uniform(0, max_delay_seconds)))
            for _ in range(kills_per_scenario)
        )
        print_row(title, kills_per_scenario, failure_count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory) / "scans", int(sys.argv[1]) if sys.argv[1:] else 200)
