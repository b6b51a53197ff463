"""Time the window on a synthetic cloud without a grid, under Xvfb: `large_cloud [--points COUNT]`.

The cloud is a coloured, wavy surface in a binary PLY file. Its points are in random order, the worst case for caches.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.project.project import Project
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.window import isolate_user_settings, measure_gestures, measure_startup


def write_cloud(path: Path, point_count: int) -> None:
    """Write `point_count` points on a surface of 1 m by 1 m to the PLY file `path`."""
    x, y = np.random.default_rng(0).random((2, point_count), np.float32) - np.float32(0.5)
    z = 0.05 * np.sin(20 * x) * np.cos(15 * y)
    grey = (128 + 2000 * z).astype(np.uint8)
    records = build_records({"x": x, "y": y, "z": z, "red": grey, "green": grey, "blue": grey})
    path.parent.mkdir()
    path.write_bytes(encode_ply(RawCloud(records, None)))


def label_parts(directory: Path) -> None:
    """Label the cloud in `directory` as an 8 x 8 grid of parts."""
    with Project(directory) as project:
        cells = ((project.read(project[0]).points[:, :2] + 0.5) * 8).astype(np.uint16).clip(0, 7)
        project.write_labels(project[0], "parts", 1 + 8 * cells[:, 0] + cells[:, 1])


def main(temporary_directory: Path) -> None:
    """Print the time to the first image, the times of an orbit step and of a lasso, and the peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=30_000_000)
    point_count, directory = parser.parse_args().points, temporary_directory / "cloud"
    write_cloud(directory / "cloud.ply", point_count)
    isolate_user_settings(temporary_directory)
    startup_ms = measure_startup(directory, "cloud")
    measurements = measure_gestures(directory, "cloud")
    print_header(f"A cloud of {point_count:,} points", "Measured")
    print_row("Start to the first 3D image, ms", round(startup_ms))
    print_row("Opening until idle, with the prediction, ms", round(measurements["idle"]))
    print_row("Orbit, ms", round(measurements["orbit"]))
    print_row("The complete frame after an orbit, ms", round(measurements["complete frame"]))
    print_row(f"A lasso of {measurements['lasso points']:,.0f} points, ms", round(measurements["lasso"]))
    print_row("Peak memory, MB", round(measurements["memory"]))
    label_parts(directory)
    measurements = measure_gestures(directory, "cloud_parts")
    print_row("The lasso if every point is in one of 64 parts, ms", round(measurements["lasso"]))
    print_row("Its peak memory, MB", round(measurements["memory"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name))
