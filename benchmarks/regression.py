"""Compare the CPU time of two versions of Scanmend on the same commands and data.

    regression OLD NEW SCANS [--poses SCANS_WITH_CAD] [--cad PATH] [--voxels IMAGE_SETS] [--repeats N]

OLD and NEW are each a command that runs `scanmend`, or a checkout with its `.venv`. Times include start-up and child
processes. The first round only fills the caches, the versions alternate, and nothing is written beside the data.
"""

import argparse
import resource
import shlex
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from scanmend.benchmarks.tables import print_header, print_row

_EXPORT_FORMATS = ("png", "coco", "hdf5", "ply")


def parse_command(text: str) -> list[str]:
    """Return the command line that `text` gives, or that runs the checkout at `text`."""
    return [str(Path(text, ".venv/bin/scanmend"))] if Path(text).is_dir() else shlex.split(text)


def list_jobs(options: argparse.Namespace, directory: Path) -> dict[str, list[object]]:
    """Return each job's arguments by its title, in order: the predicted parts are imported, and then exported."""
    jobs: dict[str, list[object]] = {"info": ["info", options.scans]}
    inputs = {"artefacts": options.scans, "parts": options.scans, "poses": options.poses, "voxels": options.voxels}
    for task, path in inputs.items():
        if path:
            cad_option = ["--cad", options.cad] if options.cad and task == "poses" else []
            jobs[f"predict {task}"] = ["predict", path, "--task", task, "--out", directory / task, *cad_option]
    jobs["import"] = ["import", options.scans, directory / "parts", "--task=parts", "--approve"]
    for name in _EXPORT_FORMATS:
        jobs[f"export {name}"] = ["export", options.scans, "--format", name, "--out", directory / name]
    # Each input has its own label store, so that no job reads the labels that are stored with the data.
    paths = list(inputs.values())
    return {title: [*job, "--project", directory / f"store-{paths.index(job[1])}"] for title, job in jobs.items()}


def measure_cpu_seconds(command: list[object]) -> float:
    """Run `command`, and return the user and system time of the process and its descendants."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    """Print each job's median CPU time and its range in both versions, and the ratio of the medians."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", type=parse_command)
    parser.add_argument("new", type=parse_command)
    parser.add_argument("scans", type=Path)
    for flag in ("--poses", "--cad", "--voxels"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    commands = options.old, options.new
    durations = defaultdict[str, tuple[list[float], list[float]]](lambda: ([], []))
    for round_index in range(options.repeats + 1):
        with tempfile.TemporaryDirectory() as directory:
            jobs = [list_jobs(options, Path(directory, version)) for version in ("old", "new")]
            for title in jobs[0]:
                for index in (1, 0) if round_index % 2 else (0, 1):
                    durations[title][index].append(measure_cpu_seconds([*commands[index], *jobs[index][title]]))
    print_header("Job", "Old, CPU s", "New, CPU s", "New / old")
    for title, (old, new) in durations.items():
        samples = old[1:], new[1:]
        texts = (f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})" for values in samples)
        print_row(title, *texts, f"{statistics.median(samples[1]) / statistics.median(samples[0]):.2f}")


if __name__ == "__main__":
    main()
