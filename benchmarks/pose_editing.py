"""Count the gestures that bring every pin of a bin to a match, through the window: `pose_editing DATA [SECTION...]`.

A scripted user sends mouse and key events with positional noise. It reads the labelled ends of the pins only as a
person reads the image: to aim, and to see whether a pose lies on a pin. Every click, drag, key and scroll counts.
"""

import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from scipy.optimize import linear_sum_assignment

from scanmend.app.core.parts import Box3D
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.editing.rigid_transforms import make_axis_rotation, make_translation
from scanmend.app.tasks.poses.reversal import assess_with_reversal
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.widgets.main_window.application import create_application
from scanmend.widgets.main_window.window import MainWindow
from scanmend.widgets.tasks.poses.fit_service import list_neighbours
from scanmend.widgets.tasks.poses.ui import PosesUI

SCENE = "000001"
BINS = {"left": (790, 350, 1190, 1050), "middle": (1240, 350, 1660, 1050)}
"""The (left, top, right, bottom) of each bin in the image."""
SECTIONS = {
    f"{bin_name}-{start}-{method}": (bin_name, start, method)
    for bin_name in BINS
    for start, method in (("empty", "click"), ("prediction", "click"), ("empty", "drag"))
}
_GRADES = "good", "uncertain", "bad"
_PIN_MESH = "obj_000001"
_MAX_END_ERROR_RATIO = 0.15
"""A pose matches a pin if both its ends are within this fraction of the pin's length in the image."""
_NOISE_PX = 3.0
"""The standard deviation of each mouse coordinate, in screen pixels."""
_DISPLACEMENT_RATIO = 0.2
"""The shift that makes a matched pose wrong, as a fraction of its length."""
_MAX_ROUND_COUNT = 4
_ZOOM_NOTCH_COUNT = 3
_POLL_INTERVAL_SECONDS = 0.03
_LEFT_BUTTON = Qt.MouseButton.LeftButton
_NO_MODIFIER = Qt.KeyboardModifier.NoModifier


def open_window(directory: Path) -> MainWindow:
    """Open `directory` on the poses layer, over the colour image."""
    window = MainWindow()
    window.resize(1500, 900)
    window.show()
    window.activateWindow()
    window.opener.open_paths(directory)
    wait_until_idle(window)
    window.predictor.set_task("poses")
    window.display.update_style(display_mode="picture")
    wait_until_idle(window)
    return window


def wait_until_idle(window: MainWindow) -> None:
    """Process events until `window` has finished all its work."""
    for _ in range(2):
        QApplication.processEvents()
        while not window.is_idle:
            time.sleep(_POLL_INTERVAL_SECONDS)
            QApplication.processEvents()


class ScriptedUser:
    """Labels the pins in `bin_box` of the scan in `window`, whose ends are in `truth`."""

    def __init__(self, window: MainWindow, truth: dict[str, Any], bin_box: tuple[int, ...], seed: int) -> None:
        self.window = window
        task_ui = self.window.task_uis["poses"]
        assert isinstance(task_ui, PosesUI)
        self.task_ui = task_ui
        self.gesture_counts: Counter[str] = Counter()
        self._view = self.window.scan_presenter.image_views[0]
        self._rng = np.random.default_rng(seed)
        self._bin_corners = np.reshape(bin_box, (2, 2))
        self._ignored_polygons = [np.array(polygon, np.float32) for polygon in truth["ignore"]]
        pins = np.array([[pin["head"], pin["tip"]] for pin in truth["pins"]], float)
        self.pins = np.array([ends for ends in pins if self._is_in_bin(ends.mean(axis=0))])
        """N x 2 x 2: the image positions of each pin's head and tip."""

    def reset_window(self, *, is_empty: bool) -> None:
        """Restore the initial tool, views and prediction, and if `is_empty` delete its poses. This is not counted."""
        window, controller = self.window, self.task_ui.edit_controller
        window.editing.apply_task_edit(LayerEditor, LayerEditor.clear_layer)
        window.editing.set_selection(controller.poses if is_empty else [])
        controller.delete_selected_poses()
        window.editing.set_tool("select")
        window.display.update_style(view_layout="both")
        window.panes.fit_views()
        wait_until_idle(window)

    def label_pins(self, *, clicks_first: bool) -> None:
        """Delete the false poses and place the missing ones, until all match. Drag where a click has failed."""
        self._zoom_to_bin()
        for round_index in range(_MAX_ROUND_COUNT):
            for instance_id in self.list_false_ids():
                self._correct_false_pose(instance_id)
            for pin_index, ends in enumerate(self.pins):
                if pin_index not in self.match_poses().values():
                    self._select_tool("place", "I")
                    self._drag_mouse(*([ends.mean(axis=0)] if clicks_first and not round_index else ends))

    def match_poses(self) -> dict[int, int]:
        """Return the index of the matching pin, by instance id."""
        if not (ends_by_id := self._locate_poses(_PIN_MESH)):
            return {}
        errors = np.array([self._compute_errors(ends) for ends in ends_by_id.values()])
        rows, columns = linear_sum_assignment(np.where(errors <= _MAX_END_ERROR_RATIO, errors, len(self.pins)))
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return {[*ends_by_id][row]: column for row, column in pairs if errors[row, column] <= _MAX_END_ERROR_RATIO}

    def list_false_ids(self) -> list[int]:
        """Return the ids of the pin poses in the bin that match no pin and are outside the ignored regions."""
        matches = self.match_poses()
        centres = {instance_id: ends.mean(axis=0) for instance_id, ends in self._locate_poses(_PIN_MESH).items()}
        return [
            instance_id
            for instance_id, centre in centres.items()
            if instance_id not in matches
            and self._is_in_bin(centre)
            and all(cv2.pointPolygonTest(polygon, centre.tolist(), False) < 0 for polygon in self._ignored_polygons)
        ]

    def _correct_false_pose(self, instance_id: int) -> None:
        """Select the pose, and swap its ends if that makes it match a free pin, or else delete it."""
        head, tip = self._locate_poses(_PIN_MESH)[instance_id]
        for fraction in (0.5, 0.2, 0.8, 0.35, 0.65):
            if self.window.editing.selection != [instance_id]:
                self._select_tool("select", "S")
                self._drag_mouse(head + fraction * (tip - head))
        if self.window.editing.selection == [instance_id]:
            errors = self._compute_errors(np.array([tip, head]))
            is_reversed = errors.min() <= _MAX_END_ERROR_RATIO and errors.argmin() not in self.match_poses().values()
            self._press_key("R" if is_reversed else "Del")

    def _locate_poses(self, mesh_name: str) -> dict[int, np.ndarray]:
        """Return the 2 x 2 image positions of the thick and the thin end of each pose of `mesh_name`."""
        controller, scan = self.task_ui.edit_controller, self.window.workspace.scan
        assert scan

        def project_ends(box: Box3D) -> np.ndarray:
            return scan.camera.project_points(box.centre + np.outer((-0.5, 0.5), box.axes[:, 0] * box.size[0]))

        poses = (pose for pose in controller.poses.values() if pose.object == mesh_name)
        return {pose.id: project_ends(controller.compute_box(pose)) for pose in poses}

    def _compute_errors(self, ends: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(self.pins[:, 0] - self.pins[:, 1], axis=1)
        return np.linalg.norm(self.pins - ends, axis=2).max(axis=1) / lengths

    def _is_in_bin(self, xy: np.ndarray) -> bool:
        return bool((self._bin_corners[0] <= xy).all() and (xy <= self._bin_corners[1]).all())

    def _zoom_to_bin(self) -> None:
        self._press_key("F2")
        position = self._view.map_to_position(self._bin_corners.mean(axis=0))
        delta = QPoint(0, 120 * _ZOOM_NOTCH_COUNT)
        buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(position, position, QPoint(), delta, buttons, _NO_MODIFIER, phase, False)
        QApplication.sendEvent(self._view, event)
        self._count_gesture("scroll")

    def _select_tool(self, name: str, key: str) -> None:
        if self.window.editing.tool != name:
            self._press_key(key)

    def _press_key(self, key: str) -> None:
        QTest.keySequence(self.window, QKeySequence(key))
        self._count_gesture("key")

    def _drag_mouse(self, *image_positions: np.ndarray) -> None:
        """Drag through `image_positions`, each with noise. One position is a click."""
        points = [
            (self._view.map_to_position(xy + 0.5) + QPointF(*self._rng.normal(0, _NOISE_PX, 2))).toPoint()
            for xy in image_positions
        ]
        assert all(map(self._view.rect().contains, points))
        QTest.mousePress(self._view, _LEFT_BUTTON, _NO_MODIFIER, points[0])
        for point in points[1:]:
            QTest.mouseMove(self._view, point)
        QTest.mouseRelease(self._view, _LEFT_BUTTON, _NO_MODIFIER, points[-1])
        self._count_gesture("drag" if len(points) > 1 else "click")

    def _count_gesture(self, kind: str) -> None:
        self.gesture_counts[kind] += 1
        wait_until_idle(self.window)


def grade_displaced_poses(user: ScriptedUser) -> list[str]:
    """Return the fit grades of each matched pose when it is reversed, and when it is shifted sideways or lengthwise."""
    controller, document = user.task_ui.edit_controller, user.window.workspace.document
    assert controller.library and document
    fitter, poses = document.tool_cache["poses"], controller.poses
    grades: list[str] = []
    for instance_id in user.match_poses():
        pose, neighbours = poses[instance_id], list_neighbours(controller.library, poses, instance_id)
        box = controller.compute_box(pose)
        shifts = _DISPLACEMENT_RATIO * box.size[0] * box.axes.T[:2]
        for transform in (make_axis_rotation(box.centre, np.pi * box.axes[:, 2]), *map(make_translation, shifts)):
            displaced_pose = replace(pose, pose=transform @ pose.pose)
            grades.append(assess_with_reversal(fitter, controller.get_mesh(pose), displaced_pose, neighbours).grade)
    return grades


def copy_scene(data_directory: Path, directory: Path) -> Path:
    """Copy the meshes and `SCENE` of the dataset `zivid` to `directory`, and return the scene's copy."""
    for name in ("models", f"test/{SCENE}"):
        shutil.copytree(data_directory / "bop/zivid" / name, directory / name, copy_function=shutil.copyfile)
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755)
    return directory / "test" / SCENE


def benchmark_editing(user: ScriptedUser, bin_name: str, start: str, method: str) -> None:
    """Print one row. `start` is "prediction" or "empty", and `method` is "click" or "drag"."""
    user.reset_window(is_empty=start == "empty")
    initial_state = f"{len(user.match_poses())}, {len(user.list_false_ids())}"
    user.label_pins(clicks_first=method == "click")
    matches, assessments = user.match_poses(), user.task_ui.drawing.assessments
    grades: list[str] = [assessments[instance_id].grade for instance_id in matches]
    displaced_grades = grade_displaced_poses(user)
    gesture_count = user.gesture_counts.total()
    print_row(
        *(f"{bin_name}, {len(user.pins)} pins", start, method, initial_state),
        *(f"{len(matches)}, {len(user.list_false_ids())}", str(gesture_count), gesture_count / len(user.pins)),
        *(", ".join(str(values.count(grade)) for grade in _GRADES) for values in (grades, displaced_grades)),
    )


def run_sections(data_directory: Path, names: list[str]) -> None:
    """Run the sections `names` in one window, so that the scan is predicted once."""
    sections = select_sections(SECTIONS, names)
    truth = json.loads((data_directory / f"truth/zivid-pins/{SCENE}.json").read_text())
    create_application()
    with tempfile.TemporaryDirectory() as directory:
        window = open_window(copy_scene(data_directory, Path(directory)))
        print_header(
            *("Bin", "Start", "Place by", "Matched, false before", "After", "Gestures", "For each pin"),
            *("Green, yellow, red", "The same, displaced"),
        )
        for bin_name, start, method in sections:
            benchmark_editing(ScriptedUser(window, truth, BINS[bin_name], seed=0), bin_name, start, method)
        window.close()


if __name__ == "__main__":
    run_sections(Path(sys.argv[1]), sys.argv[2:])
