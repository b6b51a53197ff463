"""Time the window beside napari, labelme and labelCloud, in one run under Xvfb: `window [--json] [--peers DIR]`.

The scans are 2064 x 1544, with 60 parts. Each peer is installed once, in its own virtual environment. labelme and
labelCloud need `python3.12`. System libraries that the peers lack are installed with apt-get.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import platformdirs

from scanmend import Project
from scanmend.app.io.images import write_png
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.visualization.overlays import draw_depth
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.masks import trace_polygons
from scanmend.benchmarks.tables import print_header, print_row

STEPS = ("start", "next", "dab", "undo", "fill", "orbit", "relabel", "voxels")
PEER_REQUIREMENTS = {
    "napari": [["napari[pyqt6]"]],
    "labelme": [["labelme>=7", "osam<0.12"]],
    "labelCloud": [
        ["--no-deps", "labelCloud==1.1.1"],
        ["PyQt5==5.15.10", "PyOpenGL==3.1.10", "numpy<2", "open3d-cpu", "setuptools<80"],
    ],
}
"""The arguments of each `pip install` that a peer needs."""
_PEER_LIBRARIES = {"xcb-xinerama": "libxcb-xinerama0", "GLU": "libglu1-mesa"}
"""The Debian package of each system library that labelCloud loads."""
_LARGE_DIRECTORY_FILE_COUNT = 50_000


def run_measurement(*command: object) -> dict[str, float]:
    """Run `command` with the current Unix time as its last argument, and parse its last line of output as JSON."""
    process = subprocess.run([*map(str, command), str(time.time())], check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(process.stdout.splitlines()[-1])


def measure_gestures(directory: Path, section_name: str) -> dict[str, float]:
    """Run a section of `gestures` on `directory` in a new process, and return its measurements."""
    return run_measurement(sys.executable, "-P", "-m", "scanmend.benchmarks.gestures", directory, section_name)


def measure_startup(directory: Path, milestone: str) -> float:
    """Return the median milliseconds until the window paints `milestone`: "image", "prediction" or "cloud"."""
    command = sys.executable, "-P", "-m", "scanmend.benchmarks.first_paint", directory, milestone
    return statistics.median(run_measurement(*command)["start"] for _ in range(3))


def isolate_user_settings(temporary_directory: Path) -> None:
    """Make child processes store their settings in `temporary_directory`, but use the user's compiled kernels."""
    os.environ["XDG_CACHE_HOME"] = str(platformdirs.user_cache_path())
    os.environ.update(HOME=str(temporary_directory), XDG_CONFIG_HOME=str(temporary_directory))


def install_system_libraries() -> None:
    """Install the Debian packages of those `_PEER_LIBRARIES` that are missing."""
    if packages := [package for library, package in _PEER_LIBRARIES.items() if not find_library(library)]:
        sudo = ["sudo"] if os.geteuid() else []
        for arguments in (["update"], ["install", "--yes", *packages]):
            subprocess.run([*sudo, "apt-get", "--quiet", *arguments], check=True, stdout=sys.stderr)


def install_peer(peers_directory: Path, name: str) -> Path:
    """Install the peer `name` under `peers_directory` unless it is there, and return the path of its interpreter."""
    environment = peers_directory / name
    if not environment.exists():
        python = sys.executable if name == "napari" else "python3.12"
        try:
            # pyenv's shim runs python3.12 only if that version is selected.
            subprocess.run([python, "-m", "venv", environment], check=True, env=os.environ | {"PYENV_VERSION": "3.12"})
            for arguments in PEER_REQUIREMENTS[name]:
                subprocess.run(
                    [environment / "bin/pip", "install", "--quiet", *arguments], check=True, stdout=sys.stderr
                )
        except BaseException:
            shutil.rmtree(environment, ignore_errors=True)
            raise
    return environment / "bin/python"


def simulate_project(directory: Path, scan_count: int = 8) -> None:
    """Write `scan_count` labelled scans and one image set to `directory`."""
    scene_options = "--sensor=industrial-hd", "--parts=60", "--layout=bin"
    run_scanmend("synth", "bins", "--out", directory, "--count", scan_count, *scene_options)
    run_scanmend("synth", "shapes", "--out", directory, "--count=1")


def convert_for_peers(project_directory: Path, output_directory: Path) -> None:
    """Write the project at `project_directory` to `output_directory`, in the formats that the peers read."""
    project = Project(project_directory)
    shutil.copytree(project_directory, output_directory, copy_function=os.link)
    for item in project.items[:4]:
        scan, ids = project.read_scan(item, "A benchmark"), project.labels(item).values["parts"]
        write_png(output_directory / f"labelme/{item.stem}.png", draw_depth(scan)[..., :3])
        shapes = [
            {"label": "part", "points": max(polygons, key=len).tolist(), "shape_type": "polygon"}
            for part_id in np.unique(ids)[1:-1]
            if (polygons := trace_polygons(ids == part_id, 2))
        ]
        annotation: object = {"shapes": shapes, "imagePath": f"{item.stem}.png", "imageData": None, "flags": {}}
        (output_directory / f"labelme/{item.stem}.json").write_text(json.dumps(annotation))
    points = scan.points[scan.valid]
    np.save(output_directory / "points.npy", points)
    cloud = RawCloud(build_records(dict(zip("xyz", points.T, strict=True))), None)
    (output_directory / "pointclouds").mkdir()
    (output_directory / "pointclouds/scan.ply").write_bytes(encode_ply(cloud))
    np.save(output_directory / "voxels.npy", project.labels(project.image_sets[0]).values["voxels"])


def benchmark_under_load(project_directory: Path, steps: dict[str, float], temporary_directory: Path) -> None:
    """Print the measurements that have no peer: memory, stalls, a large directory, and editing during training."""
    endurance = measure_gestures(project_directory, "endurance")
    training = measure_gestures(project_directory, "training")
    large_directory, small_scan_path = temporary_directory / "many-scans", temporary_directory / "small.png"
    large_directory.mkdir()
    write_png(small_scan_path, np.full((120, 160), 1000, np.uint16))
    for index in range(_LARGE_DIRECTORY_FILE_COUNT):
        os.link(small_scan_path, large_directory / f"{index}.png")
    first_prediction_ms = measure_startup(project_directory, "prediction")
    opening_ms = measure_gestures(large_directory, "opening")["idle"]

    print_header("Also", "Measured")
    print_row("Start to the first prediction on screen, ms", round(first_prediction_ms))
    print_row("The complete frame after an orbit, ms", round(steps["complete frame"]))
    print_row("Peak memory, MB", round(steps["memory"]))
    print_row("Memory early and late in 500 changes of scan, MB", f"{endurance['early']:.0f}, {endurance['late']:.0f}")
    print_row("Longest stall meanwhile, ms", round(endurance["stall"]))
    print_row(f"A directory of {_LARGE_DIRECTORY_FILE_COUNT:,} scans until idle, ms", round(opening_ms))
    print_row("Brush dab when idle and while training, ms", f"{training['idle']:.0f}, {training['busy']:.0f}")


def main(temporary_directory: Path) -> None:
    """Print each step's time beside that of the fastest peer."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--peers", type=Path, default=platformdirs.user_cache_path("scanmend") / "peers")
    options = parser.parse_args()
    project_directory, peer_data_directory = temporary_directory / "scans", temporary_directory / "peers"
    install_system_libraries()
    interpreters = {name: install_peer(options.peers.absolute(), name) for name in PEER_REQUIREMENTS}
    simulate_project(project_directory)
    convert_for_peers(project_directory, peer_data_directory)
    isolate_user_settings(temporary_directory)
    startup_ms = measure_startup(project_directory, "image")
    measurements = measure_gestures(project_directory, "steps") | {"start": startup_ms}
    # labelme has the fastest start-up, so it runs twice to get a warm start too.
    peer_measurements = [
        (
            name,
            run_measurement(interpreters[name], "-P", Path(__file__).with_name("peers.py"), name, peer_data_directory),
        )
        for name in ("labelme", *reversed(PEER_REQUIREMENTS))
    ]
    results = []
    for step in STEPS:
        peer_ms, peer = min((durations[step], name) for name, durations in peer_measurements if step in durations)
        both_views_ms = measurements.get(f"{step}, both views", measurements[step])
        results.append((step, measurements[step], peer, peer_ms, both_views_ms))
    if options.json:
        records = [
            {"step": step, "ms": round(ms, 1), "peer": peer, "peer_ms": round(peer_ms, 1), "both_ms": round(both_ms, 1)}
            for step, ms, peer, peer_ms, both_ms in results
        ]
        print(json.dumps(records, indent=1))
        return
    print_header("Step", "Scanmend, ms", "Best peer", "Its ms", "Times faster", "Scanmend with both views, ms")
    for step, ms, peer, peer_ms, both_ms in results:
        print_row(step, round(ms), peer, round(peer_ms), f"{peer_ms / ms:.1f}", round(both_ms))
    benchmark_under_load(project_directory, measurements, temporary_directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
