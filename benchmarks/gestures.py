"""Time Scanmend's window from a gesture to the frame that shows it: `gestures DIRECTORY SECTION`.

`window` runs this module, which prints one JSON object. Times are in milliseconds, and memory is in MB.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from scanmend.app.utils.memory import configure_allocator
from scanmend.benchmarks.masks import find_innermost_pixel
from scanmend.benchmarks.sections import select_sections
from scanmend.widgets.main_window.application import create_application
from scanmend.widgets.views.view_3d import View3D

REPEAT_COUNT = 9
_LEFT_BUTTON = Qt.MouseButton.LeftButton
_RIGHT_BUTTON = Qt.MouseButton.RightButton
_RELABELLED_POINT_COUNT = 700

type Measurements = dict[str, float]


def wait_until(condition: Callable[[], object]) -> None:
    """Process Qt events until `condition` returns a true value."""
    QApplication.processEvents()
    while not condition():
        time.sleep(0.0005)
        QApplication.processEvents()


def _get_peak_memory_mb() -> float:
    """Return the peak resident size of this process. `ru_maxrss` would include the peak of its parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


class StallMonitor:
    """Measures how long the GUI thread is blocked, from the gaps between the ticks of a timer."""

    def __init__(self, interval_ms: int, get_time: Callable[[], float] = time.perf_counter) -> None:
        self._get_time = get_time
        self.tick_times = [get_time()]
        self._timer = QTimer(interval=interval_ms)
        self._timer.timeout.connect(lambda: self.tick_times.append(get_time()))
        self._timer.start()

    def clear_ticks(self) -> None:
        """Start a new measurement."""
        self.tick_times = [self._get_time()]

    @property
    def longest_stall_ms(self) -> float:
        """The longest gap between two ticks."""
        return 1000 * float(np.diff(self.tick_times).max())


class WindowBenchmark:
    """Opens `directory` in the main window, and times synthetic mouse and key events."""

    def __init__(self, directory: Path) -> None:
        from scanmend.widgets.main_window.window import MainWindow

        self.window = window = MainWindow()
        self.image_view = window.scan_presenter.image_views[0]
        self.cloud_view = window.scan_presenter.cloud_views[0]
        self.workspace = window.workspace
        window.resize(1500, 900)
        window.show()
        window.activateWindow()
        start = time.perf_counter()
        window.opener.open_paths(directory)
        self.wait_until_idle()
        self._opening_seconds = time.perf_counter() - start
        self.press_keys("Ctrl+2")

    def measure_steps(self) -> Measurements:
        """Time each step with both views visible, and again with only the view that a peer has."""
        window = self.window
        both_views = self._time_2d_steps() | self._time_3d_steps()
        measurements = {f"{step}, both views": duration for step, duration in both_views.items()}
        measurements["memory"] = _get_peak_memory_mb()
        window.display.update_style(view_layout="image")
        measurements |= self._time_2d_steps()
        window.display.update_style(view_layout="cloud")
        measurements |= self._time_3d_steps() | {"complete frame": self._time_complete_frame()}
        window.display.update_style(view_layout="both")
        self.press_keys("Ctrl+3")
        self.wait_until_idle()
        voxel_view = window.panes.presenter.view_groups[-1][0]
        assert isinstance(voxel_view, View3D)
        return measurements | {"voxels": self._time_orbit(voxel_view)}

    def measure_cloud(self, layer_shortcut: str) -> Measurements:
        """Time an orbit and a lasso around a third of the view's width and height, on a cloud without a grid."""
        view = self.cloud_view
        self.press_keys(layer_shortcut)
        measurements = self.measure_opening() | {"orbit": self._time_orbit(view)}
        measurements["complete frame"] = self._time_complete_frame()
        self.press_keys("L")
        width, height = view.width() // 3, view.height() // 3
        corners = [QPoint(x * width, y * height) for x, y in ((1, 1), (2, 1), (2, 2), (1, 2))]
        durations = []
        for _ in range(3):
            self.wait_until_idle()
            QTest.mousePress(view, _LEFT_BUTTON, pos=corners[0])
            for corner in corners[1:]:
                QTest.mouseMove(view, corner)
            start = time.perf_counter()
            QTest.mouseRelease(view, _LEFT_BUTTON, pos=corners[-1])
            wait_until(lambda: view.is_idle)
            durations.append(1000 * (time.perf_counter() - start))
            assert view.canvas.values is not None
            measurements["lasso points"] = int(np.count_nonzero(view.canvas.values == view.canvas.values.max()))
            self.wait_until_idle()
            self.press_keys("Ctrl+Z")
        return measurements | {"lasso": statistics.median(durations), "memory": _get_peak_memory_mb()}

    def measure_endurance(self, change_count: int = 500) -> Measurements:
        """Measure the memory early and late in `change_count` changes of scan, and the longest stall."""
        self.press_keys("Ctrl+1")
        self.wait_until_idle()
        monitor = StallMonitor(interval_ms=2)
        resident_mb = []
        for index in range(change_count):
            self.press_keys("D" if index % 14 < 7 else "A")
            wait_until(lambda: self.workspace.document)
            QTest.qWait(5)
            resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident_mb.append(resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        tenth = change_count // 10
        return {
            "early": max(resident_mb[tenth : 3 * tenth]),
            "late": max(resident_mb[8 * tenth :]),
            "stall": monitor.longest_stall_ms,
        }

    def measure_opening(self) -> Measurements:
        """Return the time until all items were listed and the first scans predicted, model loading included."""
        return {"idle": 1000 * self._opening_seconds}

    def measure_training(self) -> Measurements:
        """Time a brush dab while the window is idle, and while its training process runs."""
        from scanmend.widgets.panels.training_panel import TrainingPanel

        self.window.toggle_dock("training")
        panel = self.window.findChild(TrainingPanel)
        assert panel
        idle_ms = self._time_dab()
        progress_updates = list[object]()
        panel.trainer.progress_changed.connect(progress_updates.append)
        panel.train_button.click()
        wait_until(lambda: len(progress_updates) > 3)
        self.window.editing.set_selection([])
        return {"idle": idle_ms, "busy": self._time_dab()}

    def wait_until_idle(self) -> None:
        """Process events until the window has finished its work, and the labels are on disk."""
        for _ in range(2):
            wait_until(lambda: self.workspace.document and self.window.is_idle)
        self.workspace.flush_writes()

    def press_keys(self, shortcut: str) -> None:
        """Send the key sequence `shortcut` to the window."""
        QTest.keySequence(self.window, QKeySequence(shortcut))

    def _click_pixel(self, x: int, y: int) -> None:
        position = self.image_view.map_to_position(np.array([x, y]) + 0.5).toPoint()
        QTest.mouseClick(self.image_view, _LEFT_BUTTON, pos=position)

    def _undo_repeats(self) -> None:
        for _ in range(REPEAT_COUNT):
            self.press_keys("Ctrl+Z")

    def _time_gesture(
        self, gesture: Callable[[int], object], view: View3D | None = None, *, wait: bool = True
    ) -> float:
        """Return the median time from `gesture(index)` until the 2D view and `view` are redrawn, if they are visible.

        `view` is by default the point cloud. If `wait`, each repetition starts from an idle window.
        """
        durations = []
        view = view or self.cloud_view
        for index in range(REPEAT_COUNT):
            if wait:
                self.wait_until_idle()
            frame_count = view.frame_count
            start = time.perf_counter()
            gesture(index)
            wait_until(lambda: view.frame_count > frame_count or not view.isVisible())  # noqa: B023
            QApplication.processEvents()
            durations.append(1000 * (time.perf_counter() - start))
        return statistics.median(durations)

    def _time_dab(self) -> float:
        self.press_keys("B")
        self.window.editing.set_option("size", 30)
        return self._time_gesture(lambda index: self._click_pixel(800 + 50 * index, 770))

    def _time_fill(self) -> float:
        self.press_keys("F")
        ids = self.image_view.canvas.values
        assert ids is not None
        largest_ids = np.argsort(-np.bincount(ids.ravel())[:1000])[1 : 1 + REPEAT_COUNT]
        seeds = [find_innermost_pixel(ids == part_id)[1] for part_id in largest_ids]
        return self._time_gesture(lambda index: self._click_pixel(*seeds[index]))

    def _time_orbit(self, view: View3D) -> float:
        self.wait_until_idle()
        QTest.mousePress(view, _RIGHT_BUTTON, pos=QPoint(100, 100))
        duration = self._time_gesture(
            lambda index: QTest.mouseMove(view, QPoint(105 + 5 * index, 100)), view, wait=False
        )
        QTest.mouseRelease(view, _RIGHT_BUTTON)
        return duration

    def _time_complete_frame(self) -> float:
        """Return the median time from an orbit step until the frame is complete, including the refinement delay."""
        durations = []
        for _ in range(3):
            self.wait_until_idle()
            start = time.perf_counter()
            self.cloud_view.drag_viewpoint(QPointF(-5, 0), pan=False)
            wait_until(lambda: self.cloud_view.is_idle)
            durations.append(1000 * (time.perf_counter() - start))
        return statistics.median(durations)

    def _time_2d_steps(self) -> Measurements:
        self.workspace.show_item(self.workspace.ordered_items[0])
        durations = {"next": self._time_gesture(lambda index: self.press_keys("D" if index % 6 < 3 else "A"))}
        self.press_keys("A")
        durations["dab"] = self._time_dab()
        durations["undo"] = self._time_gesture(lambda _: self.press_keys("Ctrl+Z"))
        durations["fill"] = self._time_fill()
        self._undo_repeats()
        return durations

    def _time_3d_steps(self) -> Measurements:
        indices = np.flatnonzero(self.cloud_view.canvas.get_visible_mask())[1_000_000:]

        def relabel_points(index: int) -> None:
            start = _RELABELLED_POINT_COUNT * index
            self.window.editing.paint_pixels(indices[start : start + _RELABELLED_POINT_COUNT], erase=False)

        durations = {"orbit": self._time_orbit(self.cloud_view), "relabel": self._time_gesture(relabel_points)}
        self._undo_repeats()
        return durations


_SECTIONS: dict[str, Callable[[WindowBenchmark], Measurements]] = {
    "steps": WindowBenchmark.measure_steps,
    "cloud": lambda benchmark: benchmark.measure_cloud("Ctrl+1"),
    "cloud_parts": lambda benchmark: benchmark.measure_cloud("Ctrl+2"),
    "endurance": WindowBenchmark.measure_endurance,
    "opening": WindowBenchmark.measure_opening,
    "training": WindowBenchmark.measure_training,
}


def main(directory: Path, section_name: str) -> None:
    """Open `directory`, and print the measurements of the section `section_name` as JSON."""
    (run_section,) = select_sections(_SECTIONS, [section_name])
    configure_allocator()
    create_application()
    benchmark = WindowBenchmark(directory)
    print(json.dumps(run_section(benchmark)), flush=True)
    benchmark.window.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
