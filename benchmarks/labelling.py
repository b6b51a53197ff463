"""Score click segmentation and label propagation on real scenes: `labelling DATA [clicks] [propagation]`."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend import Scan, Segmenter, load_model
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.multiview.alignment import align_scans
from scanmend.app.multiview.propagation import propagate_parts
from scanmend.app.utils.progress import ignore_progress
from scanmend.benchmarks.masks import compute_iou, find_innermost_pixel
from scanmend.benchmarks.real_data import list_bop_pose_files, read_bop_scans
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row

_MIN_OBJECT_PIXELS = 300
_PROPAGATION_THRESHOLD = 0.05


def simulate_clicks(segmenter: Segmenter, true_mask: np.ndarray) -> list[float]:
    """Return the IoU with the H x W `true_mask` after each of three clicks, followed by the seconds for the last.

    Each click is on the innermost pixel of the largest error.
    """
    positive_points: list[tuple[int, int]] = []
    negative_points: list[tuple[int, int]] = []
    mask = np.zeros_like(true_mask)
    ious = []
    for _ in range(3):
        false_negative, false_positive = (
            find_innermost_pixel(true_mask & ~mask),
            find_innermost_pixel(mask & ~true_mask),
        )
        points = positive_points if false_negative[0] >= false_positive[0] else negative_points
        points.append(max(false_negative, false_positive)[1])
        start = time.perf_counter()
        mask = segmenter.mask(positive_points, negative_points)
        ious.append(compute_iou(mask, true_mask))
    return [*ious, time.perf_counter() - start]


def benchmark_clicks(data_directory: Path) -> None:
    """Print the mean IoU after one to three clicks, from geometry alone and together with SAM."""
    print_header("Set", "Uses", "1 click", "2 clicks", "3 clicks", "Seconds a click")
    for name in ("ycbv", "zerograsp", "morobot"):
        for use_picture in (False, True):
            results = []
            for scan, true_ids in read_bop_scans(data_directory, name):
                segmenter = Segmenter(scan, use_picture=use_picture)
                part_ids = np.flatnonzero(np.bincount(true_ids[scan.valid]) >= _MIN_OBJECT_PIXELS)[1:]
                results += [simulate_clicks(segmenter, true_ids == part_id) for part_id in part_ids]
            print_row(name, "both" if use_picture else "geometry", *np.mean(results, axis=0))


def assign_camera_pose(scan: Scan, annotation: dict[str, list[float]]) -> Scan:
    """Return `scan` with its camera pose in the frame of a static object, from that object's BOP `annotation`."""
    object_to_camera = np.eye(4)
    object_to_camera[:3, :3] = np.reshape(annotation["cam_R_m2c"], (3, 3))
    object_to_camera[:3, 3] = np.divide(annotation["cam_t_m2c"], 1000)
    return replace(scan, pose=np.linalg.inv(object_to_camera))


def score_propagation(scans: list[Scan], true_id_images: list[np.ndarray]) -> list[float]:
    """Propagate the first of `true_id_images`, and return each part's IoU over the valid pixels of each other scan."""
    model = load_model("parts").at(_PROPAGATION_THRESHOLD)
    source_layers = {0: (true_id_images[0], LayerMetadata("drawn"))}
    layers = propagate_parts(scans, source_layers, lambda scan: model.predict(scan).values)
    return [
        compute_iou((layer[0] == part_id) & scan.valid, (true_ids == part_id) & scan.valid)
        for scan, true_ids, layer in zip(scans, true_id_images, layers, strict=True)
        for part_id in np.unique(true_ids[true_ids > 0])
        if layer
    ]


def benchmark_propagation(data_directory: Path) -> None:
    """Print the mean IoU of labels propagated from each scene's first view, with true and with estimated poses."""
    print_header("Set", "IoU, true poses", "IoU, aligned by ICP")
    for name in ("ycbv", "bunny"):
        views = read_bop_scans(data_directory, name)
        true_pose_ious, icp_ious = [], []
        for pose_file in list_bop_pose_files(data_directory, name):
            frames = list(json.loads(pose_file.read_text()).values())
            scans, true_id_images = zip(*(next(views) for _ in frames), strict=True)
            posed_scans = [assign_camera_pose(scan, frame[0]) for scan, frame in zip(scans, frames, strict=True)]
            true_pose_ious += score_propagation(posed_scans, list(true_id_images))
            poses = align_scans(scans, ignore_progress)
            aligned_scans = [replace(scan, pose=pose) for scan, pose in zip(scans, poses, strict=True)]
            icp_ious += score_propagation(aligned_scans, list(true_id_images))
        print_row(name, float(np.mean(true_pose_ious)), float(np.mean(icp_ious)))


if __name__ == "__main__":
    for run_section in select_sections(
        {"clicks": benchmark_clicks, "propagation": benchmark_propagation}, sys.argv[2:]
    ):
        run_section(Path(sys.argv[1]))
