"""Time start-up, under Xvfb: `startup SCANS [--old COMMAND] [--old-window COMMAND] [--project DIR] [--repeats N]`.

SCANS is a directory with one scan, for `predict` and for the first prediction on screen. `--old` runs another version's
`scanmend`, and `--old-window` its `first_paint`. The window and labelme open the scans that `window` simulates, which
`--project` keeps for the next run. The programs alternate, and a first round that fills the caches is not counted.
"""

import argparse
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import platformdirs

from scanmend.benchmarks.command_line import SCANMEND_COMMAND
from scanmend.benchmarks.regression import parse_command
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds
from scanmend.benchmarks.window import (
    convert_for_peers,
    install_peer,
    isolate_user_settings,
    run_measurement,
    simulate_project,
)

_FIRST_PAINT_COMMAND = sys.executable, "-P", "-m", "scanmend.benchmarks.first_paint"

type Measurement = Callable[[], float]


def measure_window_ms(*command: object) -> float:
    """Run `command`, and return the milliseconds that it reports until its first frame."""
    return run_measurement(*command)["start"]


def measure_predict_ms(command: Sequence[str], scan_directory: Path) -> float:
    """Return the milliseconds from start to exit of `predict` on `scan_directory`, given the `scanmend` `command`."""
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = [*command, "predict", str(scan_directory), "--task=artefacts", f"--out={output_directory}"]
        return 1000 * measure_seconds(lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL))


def print_comparison(title: str, ours: Measurement, other_name: str, other: Measurement | None, repeats: int) -> None:
    """Print the median of `repeats` measurements of Scanmend and, if it is given, of the `other` program."""
    rounds = [[measure() for measure in (ours, other) if measure] for _ in range(repeats + 1)]
    our_ms, *other_ms = map(statistics.median, zip(*rounds[1:], strict=True))
    comparison = (other_name, round(other_ms[0]), f"{our_ms / other_ms[0]:.2f}") if other_ms else ("", "", "")
    print_row(title, round(our_ms), *comparison)


def main(temporary_directory: Path) -> None:
    """Print the window's start beside labelme's, and the first predictions beside the old version's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--old", type=parse_command)
    parser.add_argument("--old-window", type=shlex.split)
    parser.add_argument("--project", type=Path, default=temporary_directory / "project")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    labelme_python = install_peer(platformdirs.user_cache_path("scanmend") / "peers", "labelme")
    project_directory, peer_directory = options.project.absolute() / "scans", options.project.absolute() / "peers"
    if not project_directory.exists():
        simulate_project(project_directory, scan_count=4)
        convert_for_peers(project_directory, peer_directory)
    scans, old_scans = (shutil.copytree(options.scans, temporary_directory / name) for name in ("new", "old"))
    isolate_user_settings(temporary_directory)

    print_header("Step", "Scanmend, ms", "Compared with", "Its ms", "Ratio")
    print_comparison(
        "Window start",
        partial(measure_window_ms, *_FIRST_PAINT_COMMAND, project_directory, "image"),
        "labelme",
        partial(
            measure_window_ms, labelme_python, "-P", Path(__file__).with_name("peers.py"), "labelme", peer_directory
        ),
        options.repeats,
    )
    print_comparison(
        "Start to the first prediction on screen",
        partial(measure_window_ms, *_FIRST_PAINT_COMMAND, scans, "prediction"),
        "old version",
        options.old_window and partial(measure_window_ms, *options.old_window, old_scans, "prediction"),
        options.repeats,
    )
    print_comparison(
        "`predict` on one scan, start-up included",
        partial(measure_predict_ms, SCANMEND_COMMAND, scans),
        "old version",
        options.old and partial(measure_predict_ms, options.old, old_scans),
        options.repeats,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
