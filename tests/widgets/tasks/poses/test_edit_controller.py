import numpy as np
import pytest
from brackets import CAMERA, POSES, compute_pose_distance_mm, project_arm_pixel, write_cad, write_poses, write_scan
from driver import LEFT_BUTTON, block_worker
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from scenes import load_stored_labels

from scanmend.app.core.camera import transform_points
from scanmend.app.editing.gizmo import Handle
from scanmend.app.tasks.poses.layer import get_poses
from scanmend.widgets.tasks.poses.tools import create_gizmo
from scanmend.widgets.views.projection import get_projection


def test_move_refine_flip_delete_and_place_pose(tmp_path, create_driver):
    directory = write_scan(tmp_path / "scans", "a")
    driver = create_driver(directory)
    driver.window.predictor.set_task("poses")
    driver.wait_until_idle()
    assert "Workcell > CAD meshes" in driver.message and "--" not in driver.message
    driver.window.task_uis["poses"].set_cad_path(write_cad(tmp_path / "cad"))
    driver.wait_until_idle()

    def compute_pose_error_mm():
        poses = get_poses(driver.workspace.document.labels.metadata["poses"])
        return min(compute_pose_distance_mm(pose.pose, POSES[0]) for pose in poses)

    x, y = project_arm_pixel(POSES[0])
    driver.press_keys("M")
    driver.drag_mouse(driver.image_view, (x, y), (x + 2, y), (x + 5, y))
    assert compute_pose_error_mm() == pytest.approx(7.5, abs=2)
    driver.press_keys("J")
    assert compute_pose_error_mm() < 2
    driver.press_keys("X")
    assert compute_pose_error_mm() > 10
    driver.press_keys("Ctrl+Z")
    assert compute_pose_error_mm() < 2
    driver.press_keys("Del")
    assert compute_pose_error_mm() > 100 and not driver.get_labels()[y, x]
    driver.press_keys("I")
    driver.click_mouse(driver.image_view, (x, y))
    assert compute_pose_error_mm() < 2
    driver.press_keys("Return")
    driver.wait_until_saved()
    metadata = load_stored_labels(directory, "a").metadata["poses"]
    assert metadata.status == "approved" and len(get_poses(metadata)) == 2


@pytest.fixture
def driver(tmp_path, create_driver, cli):
    """A window on two labelled brackets, of which the first is selected with the Move tool."""
    directory = write_scan(tmp_path / "scans", "a")
    cli("import", directory, write_poses(tmp_path / "poses", "a"), "--cad", write_cad(tmp_path / "cad"))
    driver = create_driver(directory)
    driver.press_keys("Ctrl+4", "M")
    driver.click_mouse(driver.image_view, project_arm_pixel(POSES[0]))
    return driver


def test_manual_edits_are_one_undo_step_each(driver):
    task_ui, labels = driver.window.task_uis["poses"], driver.workspace.document.labels
    controller, step_counts = task_ui.edit_controller, [len(labels.undo_stack)]

    def get_edited_pose():
        step_counts.append(len(labels.undo_stack))
        return controller.selected_poses[-1].pose

    arrow = create_gizmo(controller, get_projection(driver.cloud_view, CAMERA)).handles[Handle("arrow", 0)].astype(int)
    start = QPoint(*arrow[-1].tolist())
    driver.drag_mouse(driver.cloud_view, start, start + QPoint(15, 5), start + QPoint(30, 20))
    moved_pose = get_edited_pose()
    x, *yz = transform_points(np.linalg.inv(POSES[0]), moved_pose[:3, 3])
    assert x > 0.01 and yz == pytest.approx([0, 0], abs=1e-6)
    assert [task_ui.drawing.assessments[instance_id].grade == "good" for instance_id in (1, 2)] == [False, True]

    for _ in range(3):  # a key that is held down
        QTest.keyPress(driver.window, Qt.Key.Key_Down, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyRelease(driver.window, Qt.Key.Key_Down)
    assert get_edited_pose()[:3, 3] - moved_pose[:3, 3] == pytest.approx((0, 0.0015, 0), abs=1e-4)

    task_ui.pose_fields.fields[5].setValue(50)
    pose = get_edited_pose()
    assert np.degrees(np.arctan2(pose[1, 0], pose[0, 0])) == pytest.approx(50)

    driver.press_keys("P")
    for mesh_point in ((0.035, 0.006, 0.012), (0.08, 0.04, 0.012)):
        ends = (CAMERA.project_points(matrix[:3] @ (*mesh_point, 1)) + 0.5 for matrix in (pose, POSES[0]))
        driver.drag_mouse(driver.image_view, *(driver.image_view.map_to_position(xy).toPoint() for xy in ends))
        pose = get_edited_pose()
    assert compute_pose_distance_mm(pose, POSES[0]) < 3

    controller.duplicate_selected_poses()
    assert [task_ui.table.item(row, 3).text() for row in range(3)].count("…") == 2  # before any event is processed
    assert 40 < compute_pose_distance_mm(get_edited_pose(), pose) < 60
    assert np.diff(step_counts).tolist() == [1] * 6

    task_ui.pose_fields.fields[0].setValue(1000 * pose[0, 3])
    task_ui.pose_fields.fields[1].setValue(1000 * pose[1, 3] + 5)
    driver.wait_until_idle()
    assert {"hits 1", "hits 3"} < {task_ui.table.item(row, 3).text() for row in range(3)}


def test_placed_poses_survive_closing_and_mesh_rename(driver):
    controller = driver.window.task_uis["poses"].edit_controller
    driver.press_keys("I")
    driver.drag_mouse(driver.image_view, (200, 200), (230, 200), (255, 200))
    assert len(controller.poses) == 3 and not driver.message
    with block_worker(controller.fit_service._worker):
        QTest.mouseClick(driver.image_view, LEFT_BUTTON, pos=driver.map_pixel_to_position(driver.image_view, 50, 40))
        driver.workspace.reload_documents()
    driver.wait_until_idle()
    assert len(controller.poses) == 4

    dialog = driver.open_dialog("mesh_settings")
    dialog.rows["bracket"].name.setText("Angle")
    dialog.rows["bracket"].threshold.setText("high")
    dialog.accept()
    assert "from 0 to 1" in dialog.error_label.text()
    dialog.rows["bracket"].threshold.clear()
    dialog.accept()
    driver.wait_until_idle()
    table = driver.window.task_uis["poses"].table
    assert [table.item(row, 1).text() for row in range(table.rowCount())] == ["Angle"] * 4
    assert not driver.workspace.document.labels.outdated_layers
