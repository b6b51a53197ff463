import threading
from dataclasses import replace

import numpy as np
from island_grid import create_island_grid
from numpy.testing import assert_array_equal
from objects import (
    create_camera_poses,
    create_ground_truth_grid,
    write_binvox,
    write_image_set,
    write_middlebury,
)
from PIL import Image
from PySide6.QtCore import QPoint

from scanmend.app.utils.progress import call_cancellable, name_stage


def test_scores_update_with_threshold_images_and_edits(driver):
    window, scores = driver.window, [driver.window.display.scores["iou"]]
    driver.press_keys("F1")
    for _, (x, y, *_) in list(driver.workspace.image_set.tiles.items())[2:]:
        driver.click_mouse(driver.image_view, (x + 20, y + 20))
    assert driver.workspace.image_set.active_indices == (0, 1)
    assert window.display.scores["iou"] < scores[0] - 0.15
    driver.click_widget(driver.voxels_ui.panel.use_all_button)
    assert window.display.scores["iou"] == scores[0]
    window.inspector.model_panel.threshold_slider.setValue(99)
    assert window.display.scores["iou"] != scores[0]
    driver.press_keys("Shift+C")
    errors, prediction = (
        driver.voxels_ui.presenter.voxel_views[2].canvas.grid,
        driver.voxels_ui.presenter.voxel_views[1].canvas.grid > 0,
    )
    assert_array_equal(
        errors, np.select([create_island_grid() & prediction, prediction, create_island_grid()], [1, 2, 3])
    )
    driver.press_keys("Shift+Y")
    assert window.display.scores["iou"] == 1


def test_drag_orbits_all_voxel_views(driver):
    driver.press_keys("Shift+C")
    before = driver.voxel_view.orbit
    driver.drag_mouse(driver.voxel_view, QPoint(50, 50), QPoint(70, 50), QPoint(90, 60))
    assert {view.orbit for view in driver.voxels_ui.presenter.voxel_views} == {driver.voxel_view.orbit} != {before}


def test_select_model_keeps_up_direction(create_driver, tmp_path):
    y_up = create_driver(write_image_set(tmp_path / "y"), model="3d-r2n2").window.predictor.get_prediction().values
    directory = write_image_set(tmp_path / "z")
    to_y_up = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    write_middlebury(
        directory, [np.column_stack([pose[:, :3] @ to_y_up, pose[:, 3]]) for pose in create_camera_poses()]
    )
    write_binvox(directory / "model.binvox", create_ground_truth_grid().transpose(2, 0, 1))
    driver = create_driver(directory, model="hull")
    canvas = driver.voxels_ui.presenter.voxel_views[0].canvas
    up_directions = {tuple(canvas.grid_context.up)}
    canvas.grid_changed.connect(lambda: up_directions.add(tuple(canvas.grid_context.up)))
    driver.window.predictor.select_model("3d-r2n2")
    driver.wait_until_idle()
    assert up_directions == {(0, 0, 1)}
    assert y_up.any()
    assert_array_equal(driver.window.predictor.get_prediction().values, y_up.transpose(2, 0, 1))


def test_dropped_photo_is_marked_and_opens_for_editing(create_driver, tmp_path):
    directory = write_image_set(tmp_path / "object", create_camera_poses(3), with_cameras=False)
    Image.new("RGB", Image.open(directory / "0.png").size, "grey").save(directory / "3.png")
    driver = create_driver(directory)
    view, panel, image_set = driver.image_view, driver.voxels_ui.panel, driver.workspace.image_set
    assert view.canvas.overlays["check_boxes"].dropped_indices == (3,)
    assert "NOT VERIFIED" in panel.warnings_label.text()
    driver.press_keys("F5", "B")
    assert (panel.photo_combo.currentText(), driver.window.display.style.view_layout) == ("3.png (dropped)", "image")
    x, y, width, height = image_set.tiles["3.png"]
    assert view.visible_rect.getRect() == (x, y, width, height)
    before = view.canvas.values.copy()
    driver.drag_mouse(view, (x + width // 2, y + height // 2), (x - 20, y + height // 2))
    changed_columns = np.nonzero(driver.get_labels("foreground") != before)[1]
    assert changed_columns.min() == x
    assert view.canvas.overlays["check_boxes"].dropped_indices == ()
    driver.press_keys("F5")
    assert "photo" not in view.canvas.overlays and driver.window.display.style.view_layout == "both"


def test_cancel_stops_camera_recovery(driver, monkeypatch):
    def wait_for_cancellation(images, progress_callback):
        stop_event = threading.Event()
        call_cancellable(stop_event.wait, stop_event.set, name_stage(progress_callback, "Matching features"))

    status_bar = driver.window.status_bar
    with monkeypatch.context() as patch:
        patch.setattr("scanmend.app.tasks.voxels.predictor.ensure_cameras", wait_for_cancellation)
        driver.workspace.set_image_set(replace(driver.workspace.image_set))
        driver.wait_until(status_bar.cancel_button.isVisible)
        assert status_bar.job_label.text() == "Recovering the cameras: matching features…"
        driver.click_widget(status_bar.cancel_button)
    assert driver.window.predictor.get_prediction() is None and not status_bar.cancel_button.isVisible()
    driver.voxels_ui.context.actions["recover_cameras"].trigger()
    driver.wait_until_idle()
    assert driver.window.predictor.get_prediction().values.any()
