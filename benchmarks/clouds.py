"""Clouds without a grid: `clouds DATA [outliers] [artefacts] [parts] [scale]`."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from scanmend import PointCloud, Project, Scan, load_model, read_scan
from scanmend.app.core.camera import transform_points
from scanmend.app.io.images import read_image_file
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.tasks.parts.metrics import score_parts
from scanmend.benchmarks.real_data import read_real_scans
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.inference.label_values import ARTEFACT

_OUTLIER_COUNT = 2000
_MAX_LOSS = 0.005
_OPEN3D_NEIGHBOUR_COUNTS = (3, 5, 10, 20)
_OPEN3D_DEFAULTS = 20, 2.0
_SCALE_POINT_COUNTS = (3_000_000, 30_000_000)
_ROTATION = cv2.Rodrigues(np.array([2.0, 0.7, 0.4]))[0]


def measure_call[Result](function: Callable[[], Result]) -> tuple[Result, float, float]:
    """Return the result of `function`, its wall-clock seconds and its CPU seconds."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    result = function()
    return result, time.perf_counter() - wall_start, time.process_time() - cpu_start


def read_views(directory: Path) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """Yield the stem of each posed view in `directory`, its scan, and its valid points in the world frame."""
    project = Project(directory)
    for item in project:
        scan = project.read_scan(item, "A view")
        assert scan.pose is not None
        yield item.path.stem, scan, transform_points(scan.pose, scan.points[scan.valid])


def add_outliers(surface: np.ndarray, margin: float) -> np.ndarray:
    """Append outliers that are uniform in the bounding box of `surface`, grown by `margin` of its size on each side."""
    lower, upper = surface.min(axis=0), surface.max(axis=0)
    padding = margin * (upper - lower)
    outliers = np.random.default_rng(0).uniform(lower - padding, upper + padding, (_OUTLIER_COUNT, 3))
    return np.concatenate([surface, outliers], dtype=np.float32)


def format_outlier_scores(is_flagged: np.ndarray) -> tuple[str, str]:
    """Return the flagged percentages of the outliers that `add_outliers` appended, and of the surface."""
    return f"{is_flagged[-_OUTLIER_COUNT:].mean():.1%}", f"{is_flagged[:-_OUTLIER_COUNT].mean():.2%}"


def tune_statistical_filter(points: np.ndarray) -> tuple[int, float]:
    """Return Open3D's neighbour count and deviation ratio that find the most outliers within `_MAX_LOSS`."""
    from scipy.spatial import KDTree

    tree, max_count = KDTree(points), max(_OPEN3D_NEIGHBOUR_COUNTS)
    means = np.empty((len(_OPEN3D_NEIGHBOUR_COUNTS), len(points)))
    for chunk in np.array_split(np.arange(len(points)), len(points) // 100_000 + 1):
        distances = tree.query(points[chunk], max_count, workers=-1)[0]
        means[:, chunk] = [distances[:, :count].mean(axis=1) for count in _OPEN3D_NEIGHBOUR_COUNTS]
    limits = np.quantile(means[:, :-_OUTLIER_COUNT], 1 - _MAX_LOSS, axis=1)
    best = int((means[:, -_OUTLIER_COUNT:] > limits[:, None]).sum(axis=1).argmax())
    return _OPEN3D_NEIGHBOUR_COUNTS[best], float((limits[best] - means[best].mean()) / means[best].std())


def benchmark_outliers(data_directory: Path) -> None:
    """Compare the default artefact model with Open3D's statistical filter, which is tuned on the test cloud itself."""
    import open3d as o3d

    surface = np.concatenate([points for *_, points in read_views(data_directory / "sequences/dragon")])
    model = load_model("artefacts")
    model.predict(PointCloud.from_points(surface[::50]))  # Loads the kernels and the network.
    print_header("Merged dragon", "Box margin", "Outliers found", "Surface lost", "Seconds", "CPU seconds")
    for margin in (0.0, 0.25):
        points = add_outliers(surface, margin)
        prediction, *seconds = measure_call(partial(model.predict, PointCloud.from_points(points)))
        print_row("Scanmend", margin, *format_outlier_scores(prediction.values > 0), *seconds)
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))
        for neighbour_count, ratio in (tune_statistical_filter(points), _OPEN3D_DEFAULTS):
            (_, inliers), *seconds = measure_call(partial(cloud.remove_statistical_outlier, neighbour_count, ratio))
            is_flagged = np.ones(len(points), bool)
            is_flagged[inliers] = False
            print_row(f"Open3D ({neighbour_count}, {ratio:.2f})", margin, *format_outlier_scores(is_flagged), *seconds)


def benchmark_artefacts(data_directory: Path) -> None:
    """Print the recall and loss on the real artefacts of the merged turntable figures."""
    model = load_model("artefacts")
    print_header("Merged figure", "Points", "Recall", "Loss")
    for name in ("david", "duck"):
        views = list(read_views(data_directory / "sequences/phoxi-turntable" / name))
        truth_directory = data_directory / "truth/phoxi-turntable/certain" / name / "depth"
        truth = np.concatenate(
            [read_image_file(truth_directory / f"{stem}.artefacts.png")[scan.valid] for stem, scan, _ in views]
        )
        is_flagged = model.predict(PointCloud.from_points(np.concatenate([view[2] for view in views]))).values > 0
        print_row(
            name, len(truth), f"{is_flagged[truth == ARTEFACT].mean():.0%}", f"{is_flagged[truth == 0].mean():.2%}"
        )


def benchmark_parts(data_directory: Path) -> None:
    """Print the overlap F on table-top scans, and on the same points without their grid, in an arbitrary frame."""
    model, scores = load_model("parts"), []
    for _, scan, truth in read_real_scans(data_directory, "tabletop-test", ".parts.png"):
        true_ids = truth[scan.valid].astype(np.uint16)
        cloud = PointCloud.from_points(scan.points[scan.valid] @ _ROTATION.T + 0.3)
        predictions = model.predict(scan).values[scan.valid], model.predict(cloud).values
        scores.append([score_parts(true_ids, ids, cloud.valid)["overlap_f"] for ids in predictions])
    print_header("Scans", "Overlap F with the grid", "Without it")
    print_row(len(scores), *np.mean(scores, axis=0).tolist())


def write_terrain(path: Path, point_count: int) -> None:
    """Write a binary PLY of `point_count` points in random order, on a wavy surface with noise."""
    x, y, noise = np.random.default_rng(0).random((3, point_count), np.float32)
    z = np.float32(0.05) * np.sin(20 * x) * np.cos(15 * y) + np.float32(1e-4) * noise
    path.write_bytes(encode_ply(RawCloud(build_records({"x": x, "y": y, "z": z}))))


def measure_large_cloud(path: Path) -> list[float]:
    """Return the wall-clock seconds, CPU seconds and peak gigabytes of reading `path`, and of predicting too."""
    model = load_model("artefacts")
    cloud, *read_seconds = measure_call(partial(read_scan, path))
    read_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    _, *predict_seconds = measure_call(partial(model.predict, cloud))
    return [*read_seconds, read_gigabytes, *predict_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def benchmark_scale(_data_directory: Path) -> None:
    """Print the time and memory to read a large cloud and to find its artefacts, each in a new process."""
    from concurrent.futures import ProcessPoolExecutor

    print_header("Points", "Read, s", "CPU, s", "Peak, GB", "Predict, s", "CPU, s", "Peak, GB")
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for point_count in _SCALE_POINT_COUNTS:
            path = Path(directory, "terrain.ply")
            pool.submit(write_terrain, path, point_count).result()
            print_row(f"{point_count:,}", *pool.submit(measure_large_cloud, path).result())


_SECTIONS = {
    "outliers": benchmark_outliers,
    "artefacts": benchmark_artefacts,
    "parts": benchmark_parts,
    "scale": benchmark_scale,
}

if __name__ == "__main__":
    for section in sys.argv[2:] or _SECTIONS:
        _SECTIONS[section](Path(sys.argv[1]))
