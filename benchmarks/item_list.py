"""Time the filters and orders of the item list on 50,000 items, repainting included, under Xvfb: `item_list`.

The files are hard links to one scan. Their statuses and scores are random, and exist only in memory.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata, ReviewStatus
from scanmend.app.core.notes import Notes
from scanmend.app.io.images import write_png
from scanmend.app.review.disagreement import ErrorKind
from scanmend.app.review.item_index import Facet
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.widgets.main_window.application import create_application
from scanmend.widgets.main_window.window import MainWindow
from scanmend.widgets.session.item_listing import SortOrder
from scanmend.widgets.session.scores import Measure
from scanmend.widgets.session.statuses import ItemState

SCENE_COUNT = 500
SCANS_PER_SCENE = 100
REPEAT_COUNT = 5
_STATUSES: tuple[ReviewStatus, ...] = ("draft", "submitted", "approved", "approved")


def write_project(directory: Path) -> None:
    """Write the scans in the layout of a BOP dataset."""
    for scene_index in range(SCENE_COUNT):
        paths = [directory / f"{scene_index:06d}/depth/{index:06d}.png" for index in range(SCANS_PER_SCENE)]
        paths[0].parent.mkdir(parents=True)
        write_png(paths[0], np.arange(1000, 1000 + 48 * 64, dtype=np.uint16).reshape(48, 64))
        for path in paths[1:]:
            path.hardlink_to(paths[0])


def assign_random_states(window: MainWindow) -> None:
    """Give every item a status, an author, a tag, a class, a kind of error and two models' scores."""
    scores, generator, name = window.project_scores, np.random.default_rng(0), window.predictor.model_name
    for item in window.workspace.ordered_items:
        status, author, tag, class_index, second = generator.integers((4, 4, 4, 4, 60)).tolist()
        metadata = LayerMetadata(
            "drawn",
            _STATUSES[status],
            classes={1: f"class {class_index}"},
            author=f"author {author}",
            modified_at=f"2026-01-01T00:00:{second:02d}+00:00",
        )
        scores.store_state(item, ItemState({window.predictor.task: metadata}, notes=Notes((f"tag {tag}",))))
        scores.index.set_terms((Measure.SUSPICION, name), item, [(Facet.ERROR, list(ErrorKind)[second % 4])])
        for scope in (*((measure, name) for measure in Measure), (Measure.SCORE, "baseline")):
            scores.index.set_number(scope, item, generator.random())


def print_duration(window: MainWindow, title: str, action: Callable[[], object]) -> None:
    """Print the median milliseconds of `action` and a repaint, each time starting from the unfiltered list."""
    durations = []
    for _ in range(REPEAT_COUNT):
        window.item_listing.set_query({}, SortOrder.NAME)
        wait_until_idle(window)
        wall_start, cpu_start = time.perf_counter(), time.thread_time()
        action()
        QApplication.processEvents()
        window.item_list.repaint()
        durations.append((time.perf_counter() - wall_start, time.thread_time() - cpu_start))
    print_row(title, *(round(1000 * statistics.median(column)) for column in zip(*durations, strict=True)))


def wait_until_idle(window: MainWindow) -> None:
    """Process events until `window` has no pending work."""
    while not window.is_idle:
        QApplication.processEvents()
        time.sleep(0.005)


def main(directory: Path) -> None:
    """Print the time of each query."""
    os.environ["XDG_CONFIG_HOME"] = str(directory / "config")
    write_project(directory / "scans")
    create_application()
    window = MainWindow()
    window.show()
    window.opener.activate_project(Project(directory / "scans"))
    wait_until_idle(window)
    assign_random_states(window)
    listing = window.item_listing
    listing.baseline_model_name = "baseline"
    listing.set_all_collapsed(False)
    filters = {
        Facet.STATUS: ["approved", "no labels"],
        Facet.AUTHOR: ["author 0"],
        Facet.TAG: ["tag 0"],
        Facet.CLASS: ["class 0"],
        Facet.ERROR: [ErrorKind.MERGED.value],
    }
    print_header(f"On {len(listing.index):,} items", "Wall clock, ms", "CPU of the GUI thread, ms")
    print_duration(window, "Filter by name", partial(window.item_list.filters.search_field.setText, "0/depth"))
    for facet, values in filters.items():
        print_duration(window, f"Filter by {facet}", partial(listing.set_query, {facet: values}, SortOrder.NAME))
    for order in SortOrder:
        print_duration(window, f"Sort: {order.lower()}", partial(listing.set_query, {}, order))
    print_duration(window, "All filters, worst first", partial(listing.set_query, filters, SortOrder.SCORE, "depth"))
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
