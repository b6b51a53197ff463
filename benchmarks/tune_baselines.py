"""Grid-search the baselines' settings on simulated scans of the training meshes: `tune_baselines SETS`."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from scanmend import Project, Scan
from scanmend.app.tasks.artefacts.baselines import compute_neighbour_distances
from scanmend.app.tasks.artefacts.metrics import score_artefacts
from scanmend.app.tasks.parts.baselines import segment_by_clustering
from scanmend.app.tasks.parts.metrics import score_parts
from scanmend.benchmarks.tables import print_header, print_row

_NEIGHBOUR_COUNTS = (2, 4, 8, 20)
_STD_RATIOS = (0.5, 1, 1.5, 2, 3)
_SEARCH_RADII = (3, 4, 6, 8, 11, 15, 20)
_CLUSTERING_DISTANCES = (1.5, 3, 6)
_MAX_CLUSTERING_PIXELS = 1_000_000


def detect_outliers(scan: Scan) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each filter's name and setting, with its outlier mask over the valid points of `scan`."""
    distances = compute_neighbour_distances(scan, max(_NEIGHBOUR_COUNTS))
    for neighbour_count in _NEIGHBOUR_COUNTS:
        mean_distances = distances[:, :neighbour_count].mean(axis=1)
        for std_ratio in _STD_RATIOS:
            max_distance = mean_distances.mean() + std_ratio * mean_distances.std()
            yield "statistical", f"{neighbour_count=}, {std_ratio=}", mean_distances > max_distance
        for search_radius in _SEARCH_RADII:
            yield "radius", f"{neighbour_count=}, {search_radius=}", distances[:, neighbour_count - 1] > search_radius


def main(sets_directory: Path) -> None:
    """Print the setting with the highest mean score for each baseline."""
    project = Project(sets_directory / "tuning")
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for item in project:
        scan, layers = project.read_scan(item, "A benchmark"), project.labels(item).values
        truth = layers["artefacts"][scan.valid]
        for name, setting, is_outlier in detect_outliers(scan):
            scores[name][setting].append(score_artefacts(truth, is_outlier * 255, np.ones_like(is_outlier))["iou"])
        if scan.depth.size < _MAX_CLUSTERING_PIXELS:
            for min_height, max_gap in product(_CLUSTERING_DISTANCES, repeat=2):
                predicted_ids = segment_by_clustering(scan, min_height, max_gap).values
                overlap_f = score_parts(layers["parts"], predicted_ids, scan.valid)["overlap_f"]
                scores["clustering"][f"{min_height=}, {max_gap=}"].append(overlap_f)
    print_header("Baseline", "Best setting", "Mean score")
    for name, scores_by_setting in scores.items():
        best_score, setting = max((float(np.mean(values)), setting) for setting, values in scores_by_setting.items())
        print_row(name, setting, best_score)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
