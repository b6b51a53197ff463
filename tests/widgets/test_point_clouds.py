"""A point cloud without a grid, from opening to its stored labels."""

import numpy as np
from box_cloud import BOX, FLOOR, GHOST, create_box_points
from PySide6.QtCore import QPoint
from scan_files import encode_xyz_ply
from scenes import load_stored_labels

from scanmend.app.editing.orbit_camera import OrbitCamera


def test_tools_edit_all_points_of_cloud(create_driver, tmp_path):
    points, kinds = create_box_points()
    (tmp_path / "box.ply").write_bytes(encode_xyz_ply(points))
    driver = create_driver(tmp_path, model="components")
    window, view = driver.window, driver.cloud_view
    assert [pane.view for pane in window.panes.presenter.get_panes()] == [view]
    assert not window.actions_by_name["measure"].isEnabled() and "grid" in window.actions_by_name["measure"].toolTip()
    view.set_viewpoint(OrbitCamera.from_points(points, np.diag([1.0, -1, -1])))
    driver.wait_until_idle()

    def locate(*position):
        return QPoint(*view.locate_pixel(int(np.linalg.norm(points - position, axis=1).argmin())).astype(int).tolist())

    driver.press_keys("G")
    driver.click_mouse(view, locate(0.5, 0.3, 1))
    assert np.array_equal(driver.get_labels() & (kinds != GHOST) > 0, kinds == FLOOR)
    driver.press_keys("N", "Ctrl+Z", "Shift+C", "Ctrl+Y", "Shift+C")
    view.set_viewpoint(OrbitCamera.from_points(points, np.diag([1.0, -1, -1])))
    window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2")
    window.predictor.set_threshold(1)
    driver.press_keys("Z")
    driver.click_mouse(view, locate(0.3, 0.3, 1.2))
    driver.press_keys("X")
    driver.drag_mouse(view, locate(0.28, 0.22, 1.2), locate(0.28, 0.3, 1.2), locate(0.28, 0.38, 1.2))
    assert not driver.message and window.task_uis["parts"].table.rowCount() == 2
    driver.press_keys("Ctrl+A", "J", "Return")
    driver.wait_until_saved()
    stored = load_stored_labels(tmp_path, "box")
    assert stored.metadata["parts"].status == "approved" and len(stored.metadata["parts"].classes) == 1
    assert np.mean((stored.get("parts") > 0) == (kinds == BOX)) > 0.93
