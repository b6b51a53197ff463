"""Score and time pose estimation, also beside two peers: `poses DATA [real] [pins] [piles] [speed] [peers]`.

`peers` needs OpenCV's contrib build in place of the plain one.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from scanmend import Project, Scan, read_scan
from scanmend.app.models.label_finder import LabelFinder
from scanmend.app.models.registry import load_part_model
from scanmend.app.project.settings import MeshSettings
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.tasks.poses.layer import Pose, compute_visible_masks, get_poses
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary, open_mesh_library
from scanmend.app.tasks.poses.metrics import MatchCounts, count_matches_by_object
from scanmend.app.tasks.poses.observation import build_observation
from scanmend.app.tasks.poses.predictor import estimate_poses
from scanmend.app.tasks.poses.task import DEFAULT_THRESHOLD
from scanmend.benchmarks.pin_scores import count_pins
from scanmend.benchmarks.real_data import list_bop_pose_files
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds
from scanmend.inference.poses.errors import compute_mssd
from scanmend.inference.poses.finder import find_poses
from scanmend.inference.poses.template import make_template

SET_NAMES = ("mian", "bunny", "ycbv", "sygrid")
PILE_COUNT = 10
_MIN_VISIBLE_FRACTION = 0.7
_MAX_MSSD_RATIO = 0.1
"""The maximum error of a correct pose, in mesh diameters."""

type PoseEstimator = Callable[[Scan, MeshLibrary, list[Pose]], Sequence[Pose]]
"""Estimates the poses in a scan. The third argument is the ground truth, whose object names only the peers use."""


def read_annotated_scans(data_directory: Path, name: str) -> Iterator[tuple[Scan, MeshLibrary, list[Pose]]]:
    """Yield each scan of the BOP dataset `name`, with the dataset's meshes and the true poses."""
    for pose_file in list_bop_pose_files(data_directory, name):
        project = Project(pose_file.parent)
        find_labels = LabelFinder(project, pose_file.parent, "poses")
        for item in project:
            scan = project.read_scan(item, "A benchmark")
            yield scan, open_mesh_library(project.cad), get_poses(find_labels(item, scan)["poses"][1])


def score_estimator(data_directory: Path, name: str, estimator: PoseEstimator) -> dict[str, float]:
    """Return the scores of `estimator` on the BOP dataset `name`, pooled over all scans and objects."""
    counts_by_scan = (
        count_matches_by_object(scan, library, true_poses, estimator(scan, library, true_poses))
        for scan, library, true_poses in read_annotated_scans(data_directory, name)
    )
    return sum((counts for by_object in counts_by_scan for counts in by_object.values()), MatchCounts()).scores


def benchmark_real_scenes(data_directory: Path) -> None:
    """Print the scores on each real set. Each scan is searched for all of its set's meshes."""

    def estimate_all_poses(scan: Scan, library: MeshLibrary, _true_poses: list[Pose]) -> list[Pose]:
        return list(estimate_poses(scan, library, load_part_model(None), DEFAULT_THRESHOLD))

    results = {name: score_estimator(data_directory, name, estimate_all_poses) for name in SET_NAMES}
    print_header("Set", *results[SET_NAMES[0]])
    for name, scores in results.items():
        print_row(name, *scores.values())
    print_row("mean", *np.mean([list(scores.values()) for scores in results.values()], axis=0))


def benchmark_pins(data_directory: Path) -> None:
    """Print the recall and precision of steel pins in each Zivid scan: with its image, in grey, and without it."""
    library = _open_first_meshes(data_directory, "zivid", 1)
    [mesh] = library.list_enabled_meshes()
    print_header("Scan", "Image", "Found", "False", "Labelled", "Recall", "Precision")
    for label_path in sorted((data_directory / "truth/zivid-pins").glob("*.json")):
        scan = _read_first_scan(data_directory, "zivid", label_path.stem)
        assert scan.picture is not None
        images = {"colour": scan.picture, "grey": cv2.cvtColor(scan.picture, cv2.COLOR_RGB2GRAY), "none": None}
        for image_name, image in images.items():
            estimates = estimate_poses(replace(scan, picture=image), library, load_part_model(None), DEFAULT_THRESHOLD)
            poses = np.reshape([estimate.pose for estimate in estimates], (-1, 4, 4))
            found, false, labelled = count_pins(poses, mesh.template, scan.camera, json.loads(label_path.read_text()))
            print_row(
                label_path.stem, image_name, found, false, labelled, found / labelled, found / max(found + false, 1)
            )


def benchmark_speed(data_directory: Path) -> None:
    """Print the time of a search with prepared meshes, including the part model."""
    print_header("Scan", "Meshes", "Seconds")
    for scan_set, mesh_set, mesh_count in (("icbin", "ycbv", 8), ("ycbv", "ycbv", 8), ("zivid", "zivid", 1)):
        scan, library = (
            _read_first_scan(data_directory, scan_set),
            _open_first_meshes(data_directory, mesh_set, mesh_count),
        )
        search = partial(estimate_poses, scan, library, load_part_model(None), DEFAULT_THRESHOLD)
        search()  # Build the templates and compile the kernels.
        print_row(f"{scan_set}, {scan.shape[1]} x {scan.shape[0]}", mesh_count, measure_seconds(search, 3))


def _read_first_scan(data_directory: Path, name: str, scene_pattern: str = "*") -> Scan:
    scan = read_scan(min((data_directory / "bop" / name).glob(f"test/{scene_pattern}/depth/*.png")))
    assert isinstance(scan, Scan)
    return scan


def _open_first_meshes(data_directory: Path, name: str, count: int) -> MeshLibrary:
    """Return the meshes of the BOP dataset `name`, of which only the first `count` are enabled."""
    path = data_directory / "bop" / name
    return open_mesh_library(path, dict.fromkeys(list(open_mesh_library(path))[count:], MeshSettings(enabled=False)))


def benchmark_piles(data_directory: Path) -> None:
    """Print the recall on simulated bins of 20 parts, alternately mixed and of one mesh. Their meshes are known."""
    library = open_mesh_library(data_directory / "bop/tless")
    mesh_paths = tuple(mesh.path for mesh in library.values())
    matched_count = target_count = 0
    for pile_index in range(PILE_COUNT):
        config = SimulationConfig("bin", seed=960, meshes=mesh_paths, parts=(20, 20), copies=pile_index % 2)
        simulated = config.simulate_scan(pile_index)
        world_to_camera = np.linalg.inv(simulated.scene.pose)
        scene_poses = [
            Pose(part.name, world_to_camera @ part.pose, instance_id)
            for instance_id, part in enumerate(simulated.scene.parts, 1)
        ]
        true_poses = compute_visible_masks(simulated.scan, library, scene_poses)[1]
        meshes = [library[name] for name in sorted({pose.object for pose in true_poses})]
        observation = build_observation(simulated.scan, load_part_model(None))
        estimates = find_poses([mesh.template for mesh in meshes], observation)
        for mesh_index, mesh in enumerate(meshes):
            instances = [pose for pose in true_poses if pose.object == mesh.name]
            transforms = [
                estimate.pose
                for estimate in estimates
                if estimate.mesh_index == mesh_index and estimate.score > DEFAULT_THRESHOLD
            ][: len(instances)]
            compute_error = partial(
                compute_mssd, points=mesh.template.sparse_points, symmetries=mesh.symmetries.sample_transforms()
            )
            for target in (pose for pose in instances if pose.visible >= _MIN_VISIBLE_FRACTION):
                errors = (compute_error(transform, target.pose) for transform in transforms)
                matched_count += any(error < _MAX_MSSD_RATIO * mesh.diameter for error in errors)
                target_count += 1
    print_header("Piles", f"Parts at least {_MIN_VISIBLE_FRACTION:.0%} visible", "MSSD recall")
    print_row(PILE_COUNT, target_count, matched_count / target_count)


def benchmark_peers(data_directory: Path) -> None:
    """Print each peer's recall and its time for five meshes. A peer is given the meshes that each scan contains."""
    from scanmend.benchmarks.pose_peers import estimate_pose_open3d, estimate_pose_opencv

    scan, library, _ = next(read_annotated_scans(data_directory, "ycbv"))
    meshes = list(library.values())[:5]
    print_header("Method", *SET_NAMES, "Mean ADD-S recall", "Seconds")

    def find_mesh_poses() -> object:
        return find_poses([mesh.template for mesh in meshes], build_observation(scan, load_part_model(None)))

    find_mesh_poses()  # Build the templates and compile the kernels.
    print_row("Scanmend", *[""] * (len(SET_NAMES) + 1), measure_seconds(find_mesh_poses, 3))
    for peer, estimate_pose, spacing_ratios in (
        ("Open3D", estimate_pose_open3d, (0.03, 0.05, 0.08)),
        ("OpenCV", estimate_pose_opencv, (0.12, 0.08)),
    ):
        for ratio in spacing_ratios:
            results = _score_peer(data_directory, partial(estimate_pose, spacing_ratio=ratio), scan, meshes)
            print_row(f"{peer}, spacing {ratio}", *results)
    print_header("Preparing a mesh, seconds: median", "slowest")
    durations = [measure_seconds(partial(make_template, *mesh.geometry)) for mesh in library.values()]
    print_row(float(np.median(durations)), max(durations))


def _score_peer(
    data_directory: Path,
    estimate_pose: Callable[[Scan, CadMesh], np.ndarray],
    timed_scan: Scan,
    timed_meshes: list[CadMesh],
) -> list[float]:
    """Return the ADD-S recall on each set, its mean, and the seconds for `timed_meshes` in `timed_scan`."""

    def estimate_known_objects(scan: Scan, library: MeshLibrary, true_poses: list[Pose]) -> list[Pose]:
        return [Pose(name, estimate_pose(scan, library[name])) for name in {pose.object for pose in true_poses}]

    recalls = [score_estimator(data_directory, name, estimate_known_objects)["adds_recall"] for name in SET_NAMES]
    seconds = min(measure_seconds(lambda: [estimate_pose(timed_scan, mesh) for mesh in timed_meshes]) for _ in range(2))
    return [*recalls, float(np.mean(recalls)), seconds]


_SECTIONS = {
    "real": benchmark_real_scenes,
    "pins": benchmark_pins,
    "piles": benchmark_piles,
    "speed": benchmark_speed,
    "peers": benchmark_peers,
}

if __name__ == "__main__":
    for run_section in select_sections(_SECTIONS, sys.argv[2:]):
        run_section(Path(sys.argv[1]))
