"""Time the stalls of the GUI thread and the pose table, under Xvfb: `responsiveness [stalls] [pose_table]`.

`stalls` uses every tool, undoes it, and opens each plot and display mode, on a simulated scan of 8 million points.
`pose_table` edits the poses of a simulated bin. The CPU times are meaningful on a busy machine too.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from scanmend.app.core.parts import is_part
from scanmend.app.simulation.demo import generate_cad_scan
from scanmend.app.simulation.output import save_simulated_scan
from scanmend.app.utils.memory import configure_allocator
from scanmend.app.visualization.overlays import DISPLAY_MODES
from scanmend.benchmarks.gestures import StallMonitor, WindowBenchmark, wait_until
from scanmend.benchmarks.masks import find_innermost_pixel
from scanmend.benchmarks.scaling import LARGE_SCAN_SCALE, resize_scan, simulate_bin
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.window import isolate_user_settings
from scanmend.widgets.main_window.application import create_application
from scanmend.widgets.tasks.poses.ui import PosesUI
from scanmend.widgets.views.base import View

_LISTED_ACTION_COUNT = 8
_PLOT_DOCKS = "summary", "comparison", "training", "inspection"
_POSE_EDIT_KEYS = {"Nudge": "Shift+Right", "Swap the ends": "R", "Duplicate": "Ctrl+D", "Delete": "Del"}
_POSE_REPEAT_COUNT = 3

type Actions = Iterator[tuple[str, Callable[[], object]]]


class ResponsivenessBenchmark(WindowBenchmark):
    """Adds the measurements of this module."""

    def measure_stalls(self) -> dict[str, tuple[float, float]]:
        """Return the longest stall during each action, in milliseconds of wall clock and of the GUI thread's CPU."""
        monitors = StallMonitor(interval_ms=1), StallMonitor(interval_ms=1, get_time=time.thread_time)
        stalls = {}
        self.wait_until_idle()
        for title, action in self.generate_actions():
            for monitor in monitors:
                monitor.clear_ticks()
            action()
            wait_until(lambda: self.window.is_idle and all(len(monitor.tick_times) > 2 for monitor in monitors))
            stalls[title] = monitors[0].longest_stall_ms, monitors[1].longest_stall_ms
        return stalls

    def generate_actions(self) -> Actions:
        """Yield the titled actions. Each must have finished before the next is requested."""
        window, document = self.window, self.workspace.document
        assert document
        part_ids, scan = document.labels.values["parts"], self.workspace.scan
        assert scan
        largest_id = np.bincount(part_ids[is_part(part_ids)]).argmax()
        targets = {"floor": scan.valid & (part_ids == 0), "part": scan.valid & (part_ids == largest_id)}
        pixels = {
            name: np.ravel_multi_index(find_innermost_pixel(mask)[1][::-1], scan.shape)
            for name, mask in targets.items()
        }
        for task in ("artefacts", "parts"):
            yield f"{task}, layer", partial(window.predictor.set_task, task)
            for name, tool in window.tool_registry.available_tools.items():
                if not tool.has_button:
                    continue
                yield f"{task}, choose {name}", partial(window.editing.set_tool, name)
                for view, target in product((self.image_view, self.cloud_view), pixels):
                    if type(view) in tool.gestures:
                        title = f"{task}, {name}, {'2D' if view.is_2d else '3D'}, {target}"
                        last_steps = document.labels.undo_stack[-1:]
                        yield title, partial(self._use_tool, view, int(pixels[target]))
                        window.pointer.cancel_gesture()
                        if document.labels.undo_stack[-1:] != last_steps:
                            yield f"{title}, undo", window.editing.undo_edit
            window.editing.set_tool("brush")
            for command in ("next_error", "fit", "compare_2d", "both", "overlay", "overlay", "clear"):
                yield f"{task}, {command}", window.actions_by_name[command].trigger
            yield f"{task}, threshold", partial(window.predictor.set_threshold, 0.3)
            yield f"{task}, first edit", partial(self._use_tool, self.image_view, int(pixels["part"]))
            for command in ("approve", "next_region" if task == "artefacts" else "select_all", "fit"):
                yield f"{task}, {command}", window.actions_by_name[command].trigger
        for name in _PLOT_DOCKS:
            for action in ("open", "close"):
                yield f"{action} {name}", partial(window.toggle_dock, name)
        for mode in (*DISPLAY_MODES, "probability"):
            yield mode, partial(window.display.update_style, display_mode=mode)

    def measure_pose_edit(self, shortcut: str) -> tuple[float, float, float]:
        """Return the milliseconds until the table is repainted, in wall clock and CPU, and until its fits are known."""
        task_ui, editing = self.window.task_uis["poses"], self.window.editing
        assert isinstance(task_ui, PosesUI)
        editing.set_selection([next(iter(task_ui.drawing.poses))])
        self.wait_until_idle()
        summary, start, cpu_start = task_ui.drawing.current_summary, time.perf_counter(), time.thread_time()
        self.press_keys(shortcut)
        wait_until(lambda: task_ui.drawing.current_summary is not summary)
        table_seconds, cpu_seconds = time.perf_counter() - start, time.thread_time() - cpu_start
        wait_until(lambda: len(task_ui.drawing.assessments) == len(task_ui.drawing.poses))
        fit_seconds = time.perf_counter() - start
        self.wait_until_idle()
        editing.undo_edit()
        return 1000 * table_seconds, 1000 * cpu_seconds, 1000 * fit_seconds

    def _use_tool(self, view: View, pixel: int) -> None:
        """Click the flat index `pixel` in `view`, and drag around a square if the tool supports dragging."""
        xy = view.locate_pixel(pixel)
        assert xy is not None
        centre = view.map_to_position(xy).toPoint()
        self.window.editing.selection = []
        QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=centre)
        gesture = self.window.pointer.gesture
        for offset in ((40, 0), (40, 40), (0, 40)) if gesture and gesture.is_draggable else ():
            QTest.mouseMove(view, centre + QPoint(*offset))
            QApplication.processEvents()
        QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=centre)


def benchmark_stalls(directory: Path) -> None:
    """Print the actions with the longest stalls."""
    save_simulated_scan(directory, "scan", resize_scan(simulate_bin(), LARGE_SCAN_SCALE))
    benchmark = ResponsivenessBenchmark(directory)
    stalls = benchmark.measure_stalls()
    benchmark.window.close()
    print_header(f"Longest stalls of {len(stalls)} actions on 8 M points", "Wall clock, ms", "GUI thread's CPU, ms")
    for title in sorted(stalls, key=stalls.__getitem__, reverse=True)[:_LISTED_ACTION_COUNT]:
        print_row(title, *map(round, stalls[title]))
    print_row("Median action", *(round(statistics.median(column)) for column in zip(*stalls.values(), strict=True)))


def benchmark_pose_table(directory: Path) -> None:
    """Print the median times from each kind of edit to the updated table."""
    generate_cad_scan(directory)
    benchmark = ResponsivenessBenchmark(directory)
    wait_until(benchmark.window.isActiveWindow)  # or else it ignores shortcuts
    benchmark.window.predictor.set_task("poses")
    benchmark.wait_until_idle()
    benchmark.press_keys("Shift+Y")  # or else each edit would first copy the prediction
    print_header("Pose edit", "To the table, ms", "GUI thread's CPU, ms", "To the last Fit value, ms")
    for title, shortcut in _POSE_EDIT_KEYS.items():
        repeats = [benchmark.measure_pose_edit(shortcut) for _ in range(_POSE_REPEAT_COUNT)]
        print_row(title, *(round(statistics.median(column)) for column in zip(*repeats, strict=True)))
    benchmark.window.close()


def main(temporary_directory: Path, section_names: list[str]) -> None:
    """Run the sections `section_names`, or all if it is empty."""
    sections = select_sections({"stalls": benchmark_stalls, "pose_table": benchmark_pose_table}, section_names)
    isolate_user_settings(temporary_directory)
    configure_allocator()
    create_application()
    for run_section in sections:
        run_section(temporary_directory / run_section.__name__)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name), sys.argv[1:])
