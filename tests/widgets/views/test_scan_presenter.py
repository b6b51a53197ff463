import shutil

import numpy as np
import pytest
from driver import RIGHT_BUTTON, find_artefact_pixels, grab_pixels
from PySide6.QtCore import QPoint, Qt
from scenes import (
    LEFT,
    OUTLIER,
    create_blocks_depth,
    create_mask,
    write_labels,
    write_png,
)


def test_compare_mode_updates_scores_after_edit(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER, LEFT))
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("C")
    display = driver.window.display
    np.testing.assert_array_equal(
        driver.window.scan_presenter.error_canvas.values, create_mask(OUTLIER, value=1) + create_mask(LEFT, value=3)
    )
    assert display.scores["iou"] == 20 / 1620
    driver.press_keys("N")
    assert driver.window.scan_presenter.image_views[2].visible_rect == driver.image_view.visible_rect
    assert driver.image_view.visible_rect.center().toTuple() == (40, 50)
    driver.press_keys("F")
    driver.click_mouse(driver.image_view, (40, 50), modifier=Qt.KeyboardModifier.ShiftModifier)
    assert "IoU\xa01.000" in driver.window.inspector.model_panel.scores_label.text()
    driver.press_keys("Shift+C", "Ctrl+F")
    driver.drag_mouse(driver.window.scan_presenter.cloud_views[1], QPoint(50, 50), QPoint(70, 50), button=RIGHT_BUTTON)
    assert driver.window.scan_presenter.cloud_views[2].orbit is driver.cloud_view.orbit
    assert find_artefact_pixels(grab_pixels(driver.window.scan_presenter.cloud_views[1])).any()


@pytest.mark.parametrize("mode_index", range(6))
def test_display_mode_draws_scan(create_driver, simulated_bin_directory, tmp_path, mode_index):
    driver = create_driver(shutil.copytree(simulated_bin_directory, tmp_path / "scans"))
    driver.press_keys("V")
    before = grab_pixels(driver.image_view)
    driver.window.inspector.display_mode_combo.activated.emit(mode_index)
    driver.wait_until_idle()
    assert grab_pixels(driver.image_view).std() > 8
    assert np.array_equal(grab_pixels(driver.image_view), before) == (mode_index == 0)


@pytest.mark.parametrize("depth", [np.full((50, 60), np.nan), np.zeros((1, 1)), create_blocks_depth() * 1000.0])
def test_draw_accepts_degenerate_scans(create_driver, tmp_path, depth):
    np.save(tmp_path / "a.npy", depth)
    driver = create_driver(tmp_path / "a.npy")
    driver.press_keys("Q", "Ctrl+2", "C", "Shift+C")
    assert (driver.message, driver.cloud_view.canvas.image.shape) == ("", depth.shape)


def test_scores_are_hidden_while_labels_are_outdated(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    write_png(scan_directory / "a.png", create_blocks_depth() + 1)
    driver = create_driver(scan_directory, model="components")
    scores_label = driver.window.inspector.model_panel.scores_label
    assert "IoU" not in scores_label.text()
    assert driver.window.project_scores.get_score(driver.workspace.item) is None
    driver.press_keys("Return", "A")
    assert "Recall\xa01.000" in scores_label.text()


def test_select_model_does_not_inherit_score_of_previous_model(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    driver = create_driver(scan_directory, model="components")
    window, item = driver.window, driver.workspace.item
    assert window.project_scores.get_score(item) == 1
    window.predictor.select_model("radius")
    assert window.display.scores == {} and window.project_scores.get_score(item) is None
