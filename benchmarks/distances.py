"""Compare the distance map with Open3D's, on two simulated bins of 3.2 M points: `distances`."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import open3d as o3d

from scanmend import Scan
from scanmend.app.inspection.distances import compute_distances_to_scan
from scanmend.app.simulation.config import SimulationConfig
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds


def compute_open3d_distances(scan: Scan, reference: Scan) -> tuple[np.ndarray, float]:
    """Return the distance in mm from each valid point of `scan` to `reference`, and the seconds of the search alone."""
    cloud, reference_cloud = (
        o3d.geometry.PointCloud(o3d.utility.Vector3dVector(source.points[source.valid].astype(float)))
        for source in (scan, reference)
    )
    start = time.perf_counter()
    distances = cloud.compute_point_cloud_distance(reference_cloud)
    duration = time.perf_counter() - start
    return 1000 * np.asarray(distances), duration


def main(sensor_name: str = "industrial-hd") -> None:
    """Print both times, and the largest difference between the results, for a similar and a different reference."""
    config = SimulationConfig(sensor=sensor_name)
    scan, other_scan = (config.simulate_scan(index).scan for index in range(2))
    noise = np.random.default_rng(0).normal(0.0005, 0.0002, scan.shape).astype(np.float32)
    compute_distances_to_scan(scan.crop_region(slice(9), slice(9)), scan)  # Compile the kernels.
    print_header("Reference", "Points", "Scanmend, s", "Open3D, s", "Largest difference, mm")
    for title, reference in (
        ("the same pile, rescanned", replace(scan, depth=scan.depth + noise * scan.valid)),
        ("another pile", other_scan),
    ):
        open3d_distances, open3d_seconds = compute_open3d_distances(scan, reference)
        seconds = measure_seconds(partial(compute_distances_to_scan, scan, reference))
        distances = np.abs(compute_distances_to_scan(scan, reference).known_distances)
        print_row(title, len(distances), seconds, open3d_seconds, float(np.abs(distances - open3d_distances).max()))


if __name__ == "__main__":
    main()
