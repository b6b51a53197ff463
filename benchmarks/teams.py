"""Measure shared editing and dataset versions: `teams kills [COUNT]` or `teams scale [ITEM_COUNT]`."""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from scanmend import Project
from scanmend.app.core.fingerprint import compute_fingerprint
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.io.images import write_png
from scanmend.app.project.item_locks import ItemLockedError
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_writer import StaleLabelsError, add_labels
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.tables import print_header, print_row

_SCAN_SHAPE = 120, 160
_PIXEL_VALUES = {"artefacts": 255, "parts": 1}
_PROCESS_COUNT = 4
_SHARED_ITEM_COUNT = 3
"""Fewer items than processes, so that they compete."""
_MAX_KILL_DELAY_SECONDS = 0.1
_MIN_LOG_BYTES_PER_KILL = 150
"""About six changes, so that the processes make progress on a machine of any speed."""
_CHANGE_COUNT = 100


def write_scan(directory: Path, index: int) -> Path:
    """Write a depth image whose content is unique to `index`."""
    depth = np.full(_SCAN_SHAPE, 1000, np.uint16)
    depth[0, :2] += np.array(divmod(index, 1000), np.uint16)
    write_png(path := directory / f"{index:05}.png", depth)
    return path


def mark_pixel(project: Project, item_index: int, layer: str, pixel_index: int) -> None:
    """Read the labels of an item, set one pixel of `layer`, and save them."""
    labels = project.labels(project.items[item_index])
    labels.set_pixels(layer, np.array([pixel_index]), _PIXEL_VALUES[layer], LayerMetadata("drawn"))
    labels.commit_step()
    project.save_labels(project.items[item_index], labels)


def edit_at_random(directory: Path, log_descriptor: int, seed: int) -> None:
    """Change layers, tags and classes without end. Log each change after it was saved, and each that was refused."""
    project, rng = Project(directory), np.random.default_rng(seed)
    while True:
        item_index, number = int(rng.integers(len(project))), int(rng.integers(np.prod(_SCAN_SHAPE)))
        kind, item = str(rng.choice([*_PIXEL_VALUES] * 4 + ["tag", "class"])), project.items[item_index]
        try:
            if kind == "tag":
                project.add_tags(item, str(number))
            elif kind == "class":
                project.settings.colours[str(number)] = "#000000"
                project.save_settings()
            else:
                if rng.random() < 0.5:  # as the window does; a script reads and saves without a lock
                    project.acquire_lock(item)
                mark_pixel(project, item_index, kind, number)
        except ItemLockedError, StaleLabelsError:
            kind = "refused"
        os.write(log_descriptor, f"{json.dumps([kind, item_index, number])}\n".encode())
        project.release_lock(item)


def start_editor(directory: Path, log_descriptor: int, seed: int) -> int:
    """Run `edit_at_random` in a child process, and return its id."""
    if process_id := os.fork():
        return process_id
    try:
        edit_at_random(directory, log_descriptor, seed)
    except Exception:
        traceback.print_exc()
        os.write(log_descriptor, b'["error", 0, 0]\n')
    finally:
        os._exit(0)


def count_lost_changes(directory: Path, entries: list[Any]) -> int:
    """Return how many of the logged `entries` are missing from the project."""
    project = Project(directory)
    stored = {("class", index, int(name)) for name in project.class_colours for index in range(len(project))}
    for index, item in enumerate(project):
        stored |= {("tag", index, int(tag)) for tag in project.read_notes(item).tags}
        for layer, values in project.labels(item).values.items():
            stored |= {(layer, index, pixel_index) for pixel_index in np.flatnonzero(values).tolist()}
    return sum(tuple(entry) not in stored for entry in entries if entry[0] not in ("refused", "error"))


def measure_kills(temporary_directory: Path, kill_count: int) -> None:
    """Kill and restart one of the editing processes `kill_count` times, and print what was lost."""
    import filelock  # noqa: F401 - each child inherits the import

    directory, log_path = temporary_directory / "scans", temporary_directory / "log"
    for index in range(_SHARED_ITEM_COUNT):
        write_scan(directory, index)
    log_descriptor, rng = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), np.random.default_rng(0)
    process_ids = [start_editor(directory, log_descriptor, seed) for seed in range(_PROCESS_COUNT)]

    def kill_editor(process_id: int) -> None:
        os.kill(process_id, signal.SIGKILL)
        os.waitpid(process_id, 0)

    try:
        for seed in range(_PROCESS_COUNT, _PROCESS_COUNT + kill_count):
            log_size = log_path.stat().st_size
            while log_path.stat().st_size < log_size + _MIN_LOG_BYTES_PER_KILL:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, _MAX_KILL_DELAY_SECONDS))
            kill_editor(process_ids.pop(rng.integers(_PROCESS_COUNT)))
            process_ids.append(start_editor(directory, log_descriptor, seed))
    finally:
        for process_id in process_ids:
            kill_editor(process_id)
    entries = [json.loads(line) for line in log_path.read_text().splitlines()]
    counts = Counter(kind for kind, _, _ in entries)
    saved_count = len(entries) - counts["refused"] - counts["error"]
    print_header("Kills", "Changes reported as saved", "Lost", "Refused as locked or stale", "Other errors")
    print_row(kill_count, saved_count, count_lost_changes(directory, entries), counts["refused"], counts["error"])


def create_labelled_project(directory: Path, item_count: int) -> None:
    """Write `item_count` distinct scans, each with approved artefacts and parts."""
    store = LabelStore.from_directory(directory)
    for index in range(item_count):
        path, rng = write_scan(directory, index), np.random.default_rng(index)
        parts = np.kron(rng.integers(9, size=(12, 16)), np.ones((10, 10))).astype(np.uint16)
        values: dict[str, np.ndarray] = {"artefacts": np.uint8(255) * (rng.random(_SCAN_SHAPE) < 0.02), "parts": parts}
        metadata = {
            "artefacts": LayerMetadata("imported", "approved"),
            "parts": LayerMetadata("imported", "approved", classes=dict.fromkeys(range(1, 9), "part")),
        }
        add_labels(store, path.name, Labels(_SCAN_SHAPE, compute_fingerprint([path]), values, metadata))


def measure_scale(temporary_directory: Path, item_count: int) -> None:
    """Print the time of each command, in a new process and without the project's cache."""
    ours, theirs = temporary_directory / "ours", temporary_directory / "theirs"
    create_labelled_project(ours, item_count)
    shutil.copytree(ours, theirs)
    with Project(theirs) as project:
        for item_index in range(0, item_count, max(item_count // _CHANGE_COUNT, 1)):
            mark_pixel(project, item_index, "parts", 0)
    print_header("Command", "Seconds", "CPU seconds", "Output")
    for title, arguments in (
        ("first snapshot", ["snapshot", ours, "v1"]),
        ("merge", ["merge", ours, theirs]),
        ("diff", ["diff", ours, "v1"]),
        ("second snapshot", ["snapshot", ours, "v2"]),
    ):
        with suppress(FileNotFoundError):
            shutil.rmtree(ours / ".scanmend/local")
        start = os.times()
        lines = run_scanmend(*arguments).splitlines()
        end = os.times()
        cpu_seconds = end.children_user + end.children_system - start.children_user - start.children_system
        output = lines[0] if len(lines) == 1 else f"{len(lines)} lines"
        print_row(title, f"{end.elapsed - start.elapsed:.1f}", f"{cpu_seconds:.1f}", output)


if __name__ == "__main__":
    measure, default_count = {"kills": (measure_kills, 200), "scale": (measure_scale, 10_000)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as temporary_path:
        measure(Path(temporary_path), int(sys.argv[2]) if sys.argv[2:] else default_count)
