"""The artefact model beside the baselines: `artefacts DATA [--model MODEL] [--sets SETS] [--fine-tune]`."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanmend import Project, Scan, load_model
from scanmend.app.io.images import read_image_file
from scanmend.app.models.model import Model
from scanmend.app.simulation.artefact_models import ARTEFACT_MODELS
from scanmend.app.tasks.artefacts.metrics import score_artefacts
from scanmend.app.utils.memory import configure_allocator
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.multiview import format_scores, read_sequence, score_layers
from scanmend.benchmarks.real_data import read_real_scans
from scanmend.benchmarks.speed import benchmark_artefact_prediction
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN

_FIGURES = ("david", "duck")
_SCORE_TITLES = ("Recall", "Good points lost", "IoU")
_THRESHOLDS = (0.3, 0.7, 0.9)
_MAX_GOOD_GLASS_ERROR, _MIN_GLASS_ARTEFACT_ERROR = 0.005, 0.02
"""Metres from the true depth."""
_FINE_TUNING_MINUTES = 5

type LabelledScans = list[tuple[Scan, np.ndarray]]


class Figure(NamedTuple):
    """The views of a turntable object, and their two kinds of ground truth."""

    scans: list[Scan]
    certain: list[np.ndarray]
    removed: list[np.ndarray]


def read_figure(data_directory: Path, name: str) -> Figure:
    stems, scans = read_sequence(data_directory / "sequences" / "phoxi-turntable" / name)
    truth_directory = data_directory / "truth" / "phoxi-turntable"
    certain, removed = (
        [read_image_file(truth_directory / kind / name / "depth" / f"{stem}.artefacts.png") for stem in stems]
        for kind in ("certain", "removed")
    )
    return Figure(scans, certain, removed)


def score_figure(figure: Figure, model: Model) -> np.ndarray:
    """Return the recall, the fraction of good points lost and the IoU of `model`."""
    return score_layers(
        figure.scans, [model.predict(scan).values for scan in figure.scans], figure.certain, figure.removed
    )


def read_scenes(data_directory: Path) -> Iterator[tuple[str, LabelledScans]]:
    """Yield the real sets other than the turntable. In piles and table tops, only points on parts are labelled good."""
    yield "Bins", [(scan, truth) for _, scan, truth in read_real_scans(data_directory, "phoxi-bin", ".artefacts.png")]
    for title, name, suffix in (
        ("Piles", "phoxi-heap", ".foreground.png"),
        ("Table tops", "tabletop-test", ".parts.png"),
    ):
        yield (
            title,
            [
                (scan, np.where(parts > 0, KEEP, UNKNOWN))
                for _, scan, parts in read_real_scans(data_directory, name, suffix)
            ],
        )
    glass = []
    for _, scan, true_depth in read_real_scans(data_directory, "glass", ".true-depth.exr"):
        error = np.abs(scan.depth - true_depth)
        conditions = [true_depth == 0, error > _MIN_GLASS_ARTEFACT_ERROR, error < _MAX_GOOD_GLASS_ERROR]
        glass.append((scan, np.select(conditions, [UNKNOWN, ARTEFACT, KEEP], UNKNOWN)))
    yield "Glass", glass


def benchmark_figures(figures: dict[str, Figure], models: list[Model]) -> None:
    print_header("Filter", "Figure", *_SCORE_TITLES)
    for model in models:
        scores = {name: score_figure(figure, model) for name, figure in figures.items()}
        for name, figure_scores in (scores | {"Mean": np.mean(list(scores.values()), axis=0)}).items():
            print_row(model.name, name, *format_scores(figure_scores))


def benchmark_scenes(scenes: dict[str, LabelledScans], models: list[Model]) -> None:
    """Print the flagged fractions at each model's threshold, and then the first model's at other thresholds."""
    print_header("Set", "Flagged", *(model.name for model in models), *(f"at {threshold}" for threshold in _THRESHOLDS))
    for title, pairs in scenes.items():
        labels = np.concatenate([truth[scan.valid] for scan, truth in pairs])
        probabilities = [
            np.concatenate([model.predict(scan).probability[scan.valid] for scan, _ in pairs]) for model in models
        ]
        masks = [values > model.card.threshold for model, values in zip(models, probabilities, strict=True)]
        masks += [probabilities[0] > threshold for threshold in _THRESHOLDS]
        for description, label in (("artefacts", ARTEFACT), ("good points", KEEP)):
            if (labels == label).any():
                print_row(title, description, *(f"{mask[labels == label].mean():.2%}" for mask in masks))


def benchmark_fine_tuning(data_directory: Path, model_name: str, figures: dict[str, Figure]) -> None:
    """Learn from each figure's multi-view labels, and score the result on the other figure."""
    print_header("Learned from", "Scored on", "Threshold", *_SCORE_TITLES)
    for source, target in (_FIGURES, _FIGURES[::-1]):
        with tempfile.TemporaryDirectory() as temporary_directory:
            root = Path(temporary_directory)
            views = data_directory / "sequences" / "phoxi-turntable" / source
            options = ("--project", root / "labels", "--from", model_name, "--minutes", _FINE_TUNING_MINUTES)
            run_scanmend("learn", views, "--out", root / "result", *options)
            model = load_model(root / "result" / "model")
            print_row(
                source, target, f"{model.card.threshold:.2f}", *format_scores(score_figure(figures[target], model))
            )


def benchmark_simulated(directory: Path, models: list[Model]) -> None:
    """Print the mean IoU and the recall of each kind of painted artefact."""
    print_header("Filter", "Scans", "Mean IoU", *(f"Recall, {kind}" for kind in ARTEFACT_MODELS))
    project = Project(directory)
    for model in models:
        ious = []
        kind_counts, hit_counts = np.zeros((2, len(ARTEFACT_MODELS) + 1))
        for item in project:
            scan, kinds = project.read(item), read_image_file(directory / "truth" / f"{item.stem}.kinds.png")
            predicted = model.predict(scan).values
            ious.append(score_artefacts(project.labels(item).values["artefacts"], predicted, scan.valid)["iou"])
            kind_counts += np.bincount(kinds.ravel(), minlength=len(kind_counts))
            hit_counts += np.bincount(kinds[predicted > 0], minlength=len(kind_counts))
        print_row(model.name, len(ious), float(np.mean(ious)), *hit_counts[1:] / kind_counts[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--model", default="artefacts")
    parser.add_argument("--sets", type=Path, help="Also score the simulated sets in this directory.")
    parser.add_argument("--fine-tune", action="store_true", help="Also learn from each turntable figure.")
    arguments = parser.parse_args()
    configure_allocator()
    models = [load_model(arguments.model), load_model("components")]
    figures = {name: read_figure(arguments.data_directory, name) for name in _FIGURES}
    benchmark_figures(figures, models)
    scenes = dict(read_scenes(arguments.data_directory))
    benchmark_scenes(scenes, models)
    print_header("Job", "Scanmend, ms", "Open3D, ms", "Times faster")
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_artefact_prediction(arguments.data_directory, Path(temporary_directory), arguments.model)
    if arguments.sets:
        benchmark_simulated(arguments.sets / "artefacts", models)
    if arguments.fine_tune:
        benchmark_fine_tuning(arguments.data_directory, arguments.model, figures)


if __name__ == "__main__":
    main()
