"""Time commands, models and readers beside Open3D, in one run on an idle machine: `speed DATA`."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import open3d as o3d

from scanmend import Project, load_model, read_scan
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.pcd import encode_pcd
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.utils.memory import configure_allocator
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.real_data import copy_files
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_open3d_filter_seconds, measure_seconds

EXTRA_FILE_COUNT = 200
EXTRA_SCENE_COUNT = 40
"""A command runs with and without this many further inputs, so that the difference excludes its start-up."""


def print_times(title: str, seconds: float, open3d_seconds: float | None = None) -> None:
    """Print a row with both times in milliseconds, and their ratio."""
    comparison = (f"{1000 * open3d_seconds:.0f}", f"{open3d_seconds / seconds:.1f}") if open3d_seconds else ("", "")
    print_row(title, f"{1000 * seconds:.0f}", *comparison)


def benchmark_artefact_prediction(
    data_directory: Path, temporary_directory: Path, model_name: str = "artefacts"
) -> None:
    """Time `scanmend predict` and `Model.predict` on real PhoXi scans, beside Open3D's outlier removal."""
    small_directory, large_directory = (
        copy_files(data_directory / "scans/phoxi-bin", temporary_directory / name) for name in ("small", "large")
    )
    scan_paths = sorted(small_directory.glob("*.npy"))
    for index in range(EXTRA_FILE_COUNT):
        shutil.copyfile(scan_paths[index % len(scan_paths)], large_directory / f"{index}.npy")
    real_scans = [read_scan(path) for path in scan_paths]
    open3d_seconds = float(np.median([measure_open3d_filter_seconds(scan) for scan in real_scans * 2]))
    run_predict = partial(
        run_scanmend, "predict", "--task=artefacts", "--model", model_name, "--out", temporary_directory / "out"
    )
    small_seconds, large_seconds = (
        measure_seconds(partial(run_predict, directory), 3) for directory in (small_directory, large_directory)
    )
    seconds_per_file = (large_seconds - small_seconds) / EXTRA_FILE_COUNT
    print_times("`predict --task artefacts`, each further PhoXi file", seconds_per_file, open3d_seconds)
    print_times("The same command on four files, start-up included", small_seconds)
    model = load_model(model_name)
    max_seconds = max(measure_seconds(partial(model.predict, scan), 7) for scan in real_scans)
    print_times("API, slowest 1032 x 772 scan", max_seconds, open3d_seconds)


def benchmark_part_prediction(data_directory: Path) -> None:
    """Time `Model.predict` on real PhoXi and Zivid scans, and on simulated bins."""
    real_scans = [read_scan(path) for path in sorted((data_directory / "scans/phoxi-bin").glob("*.npy"))]
    bins = [SimulationConfig("bin", seed=990, parts=(count, count)).simulate_scan(0).scan for count in (20, 60, 200)]
    model = load_model("parts")
    for name, scans in (("PhoXi", real_scans), ("20 to 200 parts", bins)):
        max_seconds = max(measure_seconds(partial(model.predict, scan), 7) for scan in scans)
        print_times(f"API, parts, slowest 1032 x 772 scan ({name})", max_seconds)
    zivid_scans = [read_scan(path) for path in sorted(data_directory.glob("bop/zivid/test/*/depth/*.png"))]
    max_seconds = max(measure_seconds(partial(model.predict, scan), 7) for scan in zivid_scans)
    print_times("API, parts, slowest 1944 x 1200 scan (Zivid)", max_seconds)


def benchmark_simulation(temporary_directory: Path) -> None:
    """Time `scanmend synth bins`, and reading one of its scans."""
    scene_counts = 2, 2 + EXTRA_SCENE_COUNT
    small_seconds, large_seconds = (
        measure_seconds(
            partial(run_scanmend, "synth", "bins", "--out", temporary_directory / str(count), "--count", count)
        )
        for count in scene_counts
    )
    print_times("`synth bins`, each further 1032 x 772 scene", (large_seconds - small_seconds) / EXTRA_SCENE_COUNT)
    project = Project(temporary_directory / str(scene_counts[1]))
    print_times("Reading a 1032 x 772 NPY with its image", measure_seconds(partial(project.read, project.items[0]), 5))


def benchmark_readers(temporary_directory: Path, sensor_name: str = "industrial-hd") -> None:
    """Time both libraries' readers on a simulated scan, as binary and ASCII PLY and PCD."""
    scan = SimulationConfig("bin", seed=991, sensor=sensor_name).simulate_scan(0).scan
    height, width = scan.shape
    points = scan.points.reshape(-1, 3)
    cloud = RawCloud(build_records(dict(zip("xyz", points.T, strict=True))), scan.shape)
    for suffix, content in (("ply", encode_ply(cloud)), ("pcd", encode_pcd(cloud))):
        (temporary_directory / f"binary.{suffix}").write_bytes(content)
        header = content[: -points.nbytes].replace(b"binary_little_endian", b"ascii").replace(b"binary", b"ascii")
        with (temporary_directory / f"ASCII.{suffix}").open("wb") as file:
            file.write(header)
            np.savetxt(file, points, "%.6f")
        for encoding, repeat_count in (("binary", 5), ("ASCII", 1)):
            path = str(temporary_directory / f"{encoding}.{suffix}")
            readers = read_scan, o3d.io.read_point_cloud
            durations = (measure_seconds(partial(reader, path), repeat_count) for reader in readers)
            print_times(f"Reading a {width} x {height} {encoding} {suffix.upper()}", *durations)


def main(data_directory: Path) -> None:
    """Print all times in one table."""
    configure_allocator()
    print_header("Job", "Scanmend, ms", "Open3D, ms", "Times faster")
    with tempfile.TemporaryDirectory() as directory:
        benchmark_part_prediction(data_directory)
        benchmark_simulation(Path(directory))
        benchmark_readers(Path(directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
