import shutil

import numpy as np
from driver import LEFT_BUTTON, RIGHT_BUTTON, find_artefact_pixels, grab_pixels
from numpy.testing import assert_array_equal
from objects import (
    compute_iou,
    create_camera_poses,
    render_image,
    write_image_set,
)
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from scenes import (
    read_png,
)

from scanmend import load_model, read_scan
from scanmend.app.io.meshes.grids import read_voxel_grid


def create_brush_mask(x, y):
    """Return the 386 x 516 mask of a click at (`x`, `y`) with the default brush diameter of 15 pixels."""
    rows, columns = np.mgrid[:386, :516]
    return np.hypot(columns - x, rows - y) <= 7.5


def test_open_predict_correct_reopen_and_export_scans(create_driver, simulated_bin_directory, tmp_path):
    directory = shutil.copytree(
        simulated_bin_directory, tmp_path / "scans", ignore=shutil.ignore_patterns(".scanmend", "truth")
    )
    scan = read_scan(directory / "scan-0000.npy")
    probability = load_model("artefacts").predict(scan).probability
    driver = create_driver(directory)
    window = driver.window
    assert [item.name for item in window.workspace.ordered_items] == [f"scan-000{index}.npy" for index in range(4)]

    # The mask shows in both views, and only while the overlay is on.
    artefact_count = find_artefact_pixels(grab_pixels(driver.cloud_view)).sum()
    assert artefact_count > 300 and find_artefact_pixels(grab_pixels(driver.image_view)).sum() > 300
    driver.press_keys("V")
    assert not find_artefact_pixels(grab_pixels(driver.cloud_view)).any()
    driver.press_keys("V")

    slider = window.inspector.model_panel.threshold_slider
    handle = QPoint(round(slider.width() * slider.value() / 100), slider.height() // 2)
    QTest.mousePress(slider, LEFT_BUTTON, pos=handle)
    QTest.mouseMove(slider, QPoint(round(slider.width() * 0.88), handle.y()))
    QTest.mouseRelease(slider, LEFT_BUTTON)
    driver.wait_until_idle()
    threshold = slider.value() / 100
    assert threshold > 0.8
    assert 0 < find_artefact_pixels(grab_pixels(driver.cloud_view)).sum() < artefact_count

    driver.drag_mouse(driver.cloud_view, QPoint(200, 300), QPoint(200, 150), button=RIGHT_BUTTON)
    drawn_count = (grab_pixels(driver.cloud_view).sum(axis=2) > 100).sum()
    driver.click_widget(window.task_uis["artefacts"].hide_check_box)
    assert not find_artefact_pixels(grab_pixels(driver.cloud_view)).any()
    assert 1000 < (grab_pixels(driver.cloud_view).sum(axis=2) > 100).sum() < drawn_count
    driver.press_keys("H", "F2")

    y, x = map(int, np.unravel_index(probability[20:-20, 20:-20].argmax(), (346, 476)))
    driver.press_keys("B")
    driver.click_mouse(driver.image_view, (258, 190))
    driver.press_keys("E")
    driver.click_mouse(driver.image_view, (x + 20, y + 20))
    driver.press_keys("B")
    driver.click_mouse(driver.image_view, (100, 100))
    driver.press_keys("Ctrl+Z")
    expected = ((probability > threshold) | (create_brush_mask(258, 190) & scan.valid)) & ~create_brush_mask(
        x + 20, y + 20
    )
    np.testing.assert_array_equal(driver.get_labels() == 255, expected)

    driver.press_keys("D", "D", "A")
    assert (driver.workspace.item.name, driver.get_labels()) == ("scan-0001.npy", None)
    driver.press_keys("A")
    driver.close()

    driver = create_driver(directory)
    assert (driver.workspace.item.name, driver.window.display.style.view_layout) == ("scan-0000.npy", "image")
    assert driver.window.inspector.model_panel.threshold_slider.value() / 100 == threshold
    np.testing.assert_array_equal(driver.get_labels() == 255, expected)
    driver.press_keys("Ctrl+Shift+Z")
    np.testing.assert_array_equal(driver.get_labels() == 255, expected | (create_brush_mask(100, 100) & scan.valid))
    driver.press_keys("Ctrl+Z")

    dialog = driver.open_dialog("export")
    dialog.output_directory_field.setText(str(tmp_path / "out"))
    driver.click_widget(dialog.accept_button)
    assert driver.message == "Exported 1 scan. Skipped 3 with no labels."
    np.testing.assert_array_equal(read_png(tmp_path / "out/scan-0000.artefacts.png"), expected * 255)


def test_correct_mask_reconstruct_and_export_image_set(create_driver, tmp_path):
    directory = write_image_set(tmp_path / "object", with_background=True)
    driver = create_driver(directory)
    driver.press_keys("E")
    x, y, _, _ = driver.workspace.image_set.tiles["2.png"]
    initial_values = driver.window.predictor.get_prediction().values
    driver.set_tool_option("size", 40)
    driver.drag_mouse(driver.image_view, (x + 30, y + 65), (x + 130, y + 65))
    assert driver.window.predictor.get_prediction().values.sum() < initial_values.sum()
    driver.press_keys("W")
    driver.set_tool_option("colours", 85)
    driver.click_mouse(driver.image_view, (x + 83, y + 70))
    assert compute_iou(driver.workspace.image_set.get_mask(2), render_image(create_camera_poses()[2])[..., 3]) > 0.95

    driver.voxels_ui.panel.resolution_combo.activated.emit(1)
    driver.wait_until_idle()
    driver.press_keys("Return")
    dialog = driver.open_dialog("export")
    dialog.output_directory_field.setText(str(tmp_path / "out"))
    driver.click_widget(dialog.accept_button)
    assert_array_equal(read_voxel_grid(tmp_path / "out/object.binvox")[0] * 255, driver.get_labels())
    assert driver.get_labels().shape == (64, 64, 64)
    driver.close()
    reopened_driver = create_driver(directory)
    reopened_driver.press_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert reopened_driver.workspace.document.labels.metadata == {}
