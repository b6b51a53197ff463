"""Measure the gain from a few minutes of `scanmend train`: `fine_tuning MESHES SETS DATA [SECTION...]`.

The sections are tabletop, colour, shelf, unseen, family, classes and memory.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np

from scanmend import Project
from scanmend.app.io.meshes.triangles import find_meshes
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import format_scan_name, save_simulated_scan
from scanmend.app.simulation.scanner import SimulatedScan
from scanmend.benchmarks.command_line import SCANMEND_COMMAND, run_scanmend
from scanmend.benchmarks.real_data import copy_files, read_bop_scans
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.inference.label_values import ARTEFACT, UNKNOWN_PART


@dataclass(frozen=True)
class Directories:
    """The input directories MESHES, SETS and DATA, and an empty directory for a section's output."""

    meshes: Path
    simulated_sets: Path
    data: Path
    temporary: Path


def evaluate_model(directory: Path, task: str, model: str | Path, *arguments: str) -> dict[str, float]:
    """Return the mean scores of `model` on `directory`, from `scanmend evaluate` with further `arguments`."""
    output = run_scanmend("evaluate", directory, "--task", task, "--model", model, "--json", *arguments)
    return json.loads(output)["mean"]


def fine_tune_model(directory: Path, task: str, minutes: float) -> Path:
    """Fine-tune the bundled model of `task` on `directory`, and return the new model's directory."""
    model_directory = directory.with_suffix(".model")
    run_scanmend("train", directory, "--task", task, "--out", model_directory, "--minutes", minutes)
    return model_directory


def print_comparison(title: str, directory: Path, task: str, model_directory: Path, *arguments: str) -> None:
    """Print the primary metric on `directory` of the bundled model and of the model in `model_directory`."""
    before, after = (
        next(iter(evaluate_model(directory, task, model, *arguments).values())) for model in (task, model_directory)
    )
    print_row(title, before, after, f"{(after - before) / (1 - before):.0%}")


def _split_into_folds(source_directory: Path, output_directory: Path, scan_pattern: str) -> list[Path]:
    """Return two copies of `source_directory`, with the even and with the odd files that match `scan_pattern`."""
    folds = [copy_files(source_directory, output_directory / name) for name in ("even", "odd")]
    for index, fold in enumerate(folds):
        for path in sorted(fold.glob(scan_pattern))[1 - index :: 2]:
            path.unlink()
    return folds


def benchmark_table_tops(directories: Directories) -> None:
    """Score fine-tuning on the real table tops, by two-fold cross-validation."""
    folds = _split_into_folds(directories.data / "scans/tabletop-test", directories.temporary, "*.png")
    for fold in folds:
        run_scanmend("import", fold, directories.data / "truth/tabletop-test", "--approve")
    for training_fold, test_fold in (folds, folds[::-1]):
        model_directory = fine_tune_model(training_fold, "parts", minutes=3)
        print_comparison(f"Table tops, {test_fold.name} half, F", test_fold, "parts", model_directory)


def benchmark_colour(directories: Directories) -> None:
    """Score fine-tuning on two morobot frames, whose parts show mainly in the image, on the other two frames."""
    true_masks = [true_ids for _, true_ids in read_bop_scans(directories.data, "morobot")]
    folds = {directories.temporary / "first": (0, 1), directories.temporary / "last": (2, 3)}
    for fold, frame_indices in folds.items():
        source_directory = directories.data / "bop/morobot/test/000001"
        for index in frame_indices:
            for name in (f"depth/{index:06d}.png", f"rgb/{index:06d}.jpg", "scene_camera.json"):
                (fold / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source_directory / name, fold / name)
        project = Project(fold)
        for item, index in zip(project, frame_indices, strict=True):
            project.write_labels(item, "parts", true_masks[index], status="approved")
    for training_fold, test_fold in permutations(folds):
        model_directory = fine_tune_model(training_fold, "parts", minutes=3)
        print_comparison(f"morobot, {test_fold.name} two frames, F", test_fold, "parts", model_directory)


def benchmark_shelf(directories: Directories) -> None:
    """Score fine-tuning on multi-view labels: the training fold's from its own views, the test fold's from all."""
    shelf_directory, label_directory = directories.data / "sequences/shelf", directories.temporary / "labels"
    training_fold, test_fold = _split_into_folds(shelf_directory, directories.temporary, "*.depth.png")
    run_scanmend("label", training_fold, "--approve")
    run_scanmend("label", shelf_directory, "--out", label_directory)
    run_scanmend("import", test_fold, label_directory, "--approve")
    print_comparison("Shelf, IoU", test_fold, "artefacts", fine_tune_model(training_fold, "artefacts", minutes=3))


def _add_ridges(simulated: SimulatedScan, rng: np.random.Generator) -> SimulatedScan:
    """Displace short horizontal bands towards the camera, an artefact type that the simulator does not have."""
    scan = simulated.scan
    relative_offsets = np.zeros(scan.shape, np.float32)
    for x, y, length in rng.integers((0, 0, 30), (*scan.shape[::-1], 140), (14, 3)).tolist():
        cv2.line(relative_offsets, (x, y), (x + length, y), rng.uniform(2, 4) / scan.camera.focal_length, 2)
    is_displaced = (relative_offsets > 0) & scan.valid
    return replace(
        simulated,
        scan=replace(scan, depth=scan.depth * (1 - relative_offsets)),
        artefacts=np.where(is_displaced, np.uint8(ARTEFACT), simulated.artefacts),
        parts=np.where(is_displaced, UNKNOWN_PART, simulated.parts),
    )


def benchmark_unseen_artefact(directories: Directories) -> None:
    """Score fine-tuning on ten scans with a new artefact type, and its effect on the usual test set."""
    training_directory, test_directory = directories.temporary / "train", directories.temporary / "test"
    config = SimulationConfig("bin", seed=970, sensor="industrial-binned", parts=(10, 40), artefacts=(0.002, 0.01))
    for index in range(30):
        simulated = _add_ridges(config.simulate_scan(index), np.random.default_rng(index))
        save_simulated_scan(training_directory if index < 10 else test_directory, format_scan_name(index), simulated)
    # Imported labels count as a user's, so training adds rehearsal scans as it would for real data.
    run_scanmend("import", training_directory, training_directory / "truth", "--approve")
    model_directory = fine_tune_model(training_directory, "artefacts", minutes=2)
    print_comparison("An unseen kind of artefact, IoU", test_directory, "artefacts", model_directory)
    usual_directory = directories.simulated_sets / "artefacts"
    print_comparison("The usual test set after that, IoU", usual_directory, "artefacts", model_directory)


def benchmark_unseen_family(directories: Directories) -> None:
    """Score fine-tuning on spheres with spikes that end in rings, which resemble no training mesh."""
    import trimesh

    root_directory = directories.temporary
    rng = np.random.default_rng(0)
    for index in range(60):
        meshes = [trimesh.creation.icosphere(2, 0.25)]
        for direction in rng.normal(size=(rng.integers(5, 10), 3)):
            rotation = trimesh.geometry.align_vectors((0, 0, 1), direction)
            length = rng.uniform(0.6, 1)
            ring = trimesh.creation.annulus(0.13, 0.2, 0.2).apply_translation((0, 0, length))
            meshes += [mesh.apply_transform(rotation) for mesh in (ring, trimesh.creation.cone(0.08, length))]
        mesh_directory = root_directory / ("train" if index < 20 else "test")
        mesh_directory.mkdir(exist_ok=True)
        trimesh.util.concatenate(meshes).export(mesh_directory / f"{index}.ply")
    for name in ("train", "test"):
        run_scanmend("synth", "shapes", "--meshes", root_directory / name, "--out", root_directory / f"{name}-images")
    model_directory = fine_tune_model(root_directory / "train-images", "voxels", minutes=3)
    title = "An unseen family of objects, IoU at 5 views"
    print_comparison(title, root_directory / "test-images", "voxels", model_directory, "--views=5")


def benchmark_classification(directories: Directories) -> None:
    """Score the classification of three randomly selected test meshes after ten minutes, on other scenes."""
    cad_directory = directories.temporary / "cad"
    cad_directory.mkdir()
    mesh_paths = find_meshes(directories.meshes / "test")
    for index in np.random.default_rng(0).choice(len(mesh_paths), 3, replace=False):
        shutil.copy(mesh_paths[index], cad_directory)
    training_directory, test_directory = directories.temporary / "train", directories.temporary / "test"
    for directory, scan_count, seed in ((training_directory, 100, 1), (test_directory, 30, 2)):
        run_scanmend(
            "synth", "bins", "--meshes", cad_directory, "--out", directory, "--count", scan_count, "--seed", seed
        )
    scores = evaluate_model(test_directory, "parts", fine_tune_model(training_directory, "parts", minutes=10))
    print_row("Three CAD parts, class accuracy", "", scores["class_accuracy"], "")


def benchmark_memory(directories: Directories) -> None:
    """Measure the peak memory of half a minute's training on 20 scans, and on twenty copies of them."""
    small_directory, large_directory = directories.temporary / "small", directories.temporary / "large"
    run_scanmend("synth", "bins", "--out", small_directory, "--count", 20)
    for index in range(20):
        shutil.copytree(small_directory, large_directory / str(index), copy_function=os.link)
    peaks_mb = []
    for directory in (small_directory, large_directory):
        arguments = [str(directory), "--task=artefacts", "--minutes=0.5", f"--out={directories.temporary / 'model'}"]
        process = subprocess.Popen([*SCANMEND_COMMAND, "train", *arguments], stdout=subprocess.DEVNULL)
        _, wait_status, usage = os.wait4(process.pid, 0)
        if exit_status := os.waitstatus_to_exitcode(wait_status):
            raise subprocess.CalledProcessError(exit_status, process.args)
        peaks_mb.append(usage.ru_maxrss // 1024)
    print_row("Peak memory with 20 scans and with 400, MB", *peaks_mb, "")


_SECTIONS = {
    "tabletop": benchmark_table_tops,
    "colour": benchmark_colour,
    "shelf": benchmark_shelf,
    "unseen": benchmark_unseen_artefact,
    "family": benchmark_unseen_family,
    "classes": benchmark_classification,
    "memory": benchmark_memory,
}


def main(mesh_directory: Path, sets_directory: Path, data_directory: Path, *section_names: str) -> None:
    """Run the sections in `section_names`, by default all, each in its own temporary directory."""
    sections = select_sections(_SECTIONS, section_names)
    print_header("Test", "Before", "After", "Error reduced by")
    for run_section in sections:
        with tempfile.TemporaryDirectory() as directory:
            run_section(Directories(mesh_directory, sets_directory, data_directory, Path(directory)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:])
