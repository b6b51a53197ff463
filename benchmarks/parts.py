"""Score part models on real and simulated scans: `parts DATA [--sets SETS] [--model NAME]...`.

DATA contains the real scans, and SETS is the output of `simulated_sets`.
"""

import json
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

from scanmend import Project, Scan, load_model, read_scan
from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.prediction import InstancePrediction, Prediction
from scanmend.app.core.scores import average_scores
from scanmend.app.io.images import read_image_file
from scanmend.app.models.model import Model
from scanmend.app.tasks.parts.average_precision import Detections, build_coco_records, compute_average_precision
from scanmend.app.tasks.parts.baselines import segment_by_clustering
from scanmend.app.tasks.parts.metrics import score_parts
from scanmend.benchmarks.real_data import read_bop_scans, read_real_scans
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.inference.label_values import UNKNOWN_PART

OBJECT_SETS = ("ycbv", "zerograsp", "morobot", "sygrid")
HEAP_SET = "ipa"
CLUSTERING_SETTINGS = tuple(product((1.5, 3, 6, 10, 16), (0.5, 1.5, 4), (150, 600, 2000, 4000)))
"""The arguments of `segment_by_clustering` that are tried."""
_MIN_OBJECT_PIXELS = 300
_MIN_VISIBLE_FRACTION = 0.3

type PartPredictor = Callable[[Scan], Prediction]


def compute_object_ious(true_ids: np.ndarray, predicted_ids: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return each labelled object's IoU with its one-to-one match, or 0 if it has none. The arguments are H x W."""
    matching = match_instances(true_ids, predicted_ids, valid)
    unions = matching.true_areas[:, None] + matching.predicted_areas - matching.intersections
    ious = (matching.intersections / unions)[matching.true_areas >= _MIN_OBJECT_PIXELS]
    rows, columns = linear_sum_assignment(-ious)
    matched_ious = np.zeros(len(ious))
    matched_ious[rows] = ious[rows, columns]
    return matched_ious


def score_bop_sets(data_directory: Path, predict_parts: PartPredictor) -> dict[str, float]:
    """Return the object IoU on each set, its mean over `OBJECT_SETS`, and the overlap F on morobot."""
    scores = {}
    overlap_scores = []
    for name in (*OBJECT_SETS, HEAP_SET):
        ious = []
        for scan, true_ids in read_bop_scans(data_directory, name):
            predicted_ids = predict_parts(scan).values
            ious.append(compute_object_ious(true_ids, predicted_ids, scan.valid))
            if name == "morobot":
                overlap_scores.append(score_parts(true_ids, predicted_ids, scan.valid)["overlap_f"])
        scores[name] = float(np.concatenate(ious).mean())
    mean_iou = float(np.mean([scores[name] for name in OBJECT_SETS]))
    return scores | {"Object IoU": mean_iou, "morobot, F": float(np.mean(overlap_scores))}


def score_colour_sets(data_directory: Path, predict_parts: PartPredictor) -> dict[str, float]:
    """Return the object IoU on the other labelled scans that have an image: the bunny, and two table tops."""
    table_tops = []
    for path in sorted((data_directory / "formats" / "pcd").glob("labelled-*.pcd")):
        scan = read_scan(path)
        assert isinstance(scan, Scan)
        truth_path = data_directory / "truth" / "tabletop-test" / f"{path.stem.removeprefix('labelled-')}.parts.png"
        table_tops.append((scan, read_image_file(truth_path).astype(np.uint16)))
    scores = {}
    for title, pairs in (("bunny", read_bop_scans(data_directory, "bunny")), ("Table tops in colour", table_tops)):
        ious = [compute_object_ious(true_ids, predict_parts(scan).values, scan.valid) for scan, true_ids in pairs]
        scores[title] = float(np.concatenate(ious).mean())
    return scores


def score_scan_sets(data_directory: Path, predict_parts: PartPredictor) -> dict[str, float]:
    """Return the overlap F on the real table tops, and the foreground IoU on the real piles."""

    def compute_mean_score(name: str, truth_suffix: str, metric: str) -> float:
        scores = [
            score_parts(true_ids.astype(np.uint16), predict_parts(scan).values, scan.valid)
            for _, scan, true_ids in read_real_scans(data_directory, name, truth_suffix)
        ]
        return average_scores(scores)[metric]

    return {
        "Table tops (test), F": compute_mean_score("tabletop-test", ".parts.png", "overlap_f"),
        "Table tops (learn), F": compute_mean_score("tabletop-learn", ".parts.png", "overlap_f"),
        "PhoXi piles, foreground IoU": compute_mean_score("phoxi-heap", ".foreground.png", "foreground_iou"),
    }


def score_simulated_bins(directory: Path, model: Model) -> dict[str, float]:
    """Return the scores of `model` on the bins in `directory`. Average precision ignores mostly occluded parts."""
    project = Project(directory)
    scores = []
    detections = []
    for item in project:
        scan, true_ids = project.read_scan(item, "A benchmark"), project.labels(item).values["parts"]
        prediction = model.predict(scan)
        assert isinstance(prediction, InstancePrediction)
        fractions = json.loads((directory / "truth" / f"{item.stem}.visible.json").read_text())
        occluded_ids = {int(part_id) for part_id, fraction in fractions.items() if fraction < _MIN_VISIBLE_FRACTION}
        scores.append(score_parts(true_ids, prediction.values, scan.valid))
        true_records = build_coco_records(true_ids, {}, {}, occluded_ids)
        records = build_coco_records(prediction.candidate_ids * (true_ids != UNKNOWN_PART), {}, prediction.scores)
        detections.append(Detections(scan.shape, true_records, records))
    precision = compute_average_precision(detections)
    return {
        "Simulated, F": average_scores(scores)["overlap_f"],
        "Mask AP": precision["mask_ap"],
        "Box AP": precision["box_ap"],
    }


def score_model(model: Model, data_directory: Path, sets_directory: Path | None) -> dict[str, float]:
    """Return the scores of `model` on every set. Where a scan has no image, `parts-colour` runs the part model."""
    scores = score_bop_sets(data_directory, model.predict)
    scores |= score_colour_sets(data_directory, model.predict)
    scores |= score_scan_sets(data_directory, model.predict)
    return scores | score_simulated_bins(sets_directory / "bins", model) if sets_directory else scores


def score_tuned_clustering(data_directory: Path) -> dict[str, float]:
    """Return the baseline's best score on each real set over `CLUSTERING_SETTINGS`, which is an optimistic bound."""

    def predict_parts(setting: tuple[float, float, int], scan: Scan) -> Prediction:
        return segment_by_clustering(scan, *setting)

    predictors = [partial(predict_parts, setting) for setting in CLUSTERING_SETTINGS]
    trials = [
        score_bop_sets(data_directory, predictor)
        | score_colour_sets(data_directory, predictor)
        | score_scan_sets(data_directory, predictor)
        for predictor in predictors
    ]
    return {title: max(scores[title] for scores in trials) for title in trials[0]}


def main(
    data_directory: Path,
    sets_directory: Annotated[Path | None, typer.Option("--sets")] = None,
    model_names: Annotated[list[str] | None, typer.Option("--model")] = None,
) -> None:
    """Print a column of scores for each model, by default the bundled model and the clustering baseline."""
    columns = {
        name: score_model(load_model(name), data_directory, sets_directory)
        for name in model_names or ["parts", "clustering"]
    }
    if not model_names:
        columns["clustering, tuned on each"] = score_tuned_clustering(data_directory)
    print_header("Score", *columns)
    for title in next(iter(columns.values())):
        print_row(title, *(scores.get(title, "") for scores in columns.values()))


if __name__ == "__main__":
    typer.run(main)
