import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import (
    LEFT,
    OUTLIER,
    RIGHT,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    write_labels,
    write_png,
)

from scanmend.app.editing import region_growing


def test_review_keys_approve_and_skip(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("Return", "K")
    driver.wait_until_saved()
    assert driver.workspace.item.stem == "c"
    assert [load_stored_labels(scan_directory, name).metadata["artefacts"].status for name in "ab"] == [
        "approved",
        "skipped",
    ]
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(OUTLIER))


def test_edit_is_rejected_while_comparing_models(create_driver, scan_directory):
    write_labels(scan_directory, "a", status="draft", parts=create_block_ids() * 2, classes={2: "nut", 4: "bolt"})
    before = load_stored_labels(scan_directory, "a")
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("Ctrl+2")
    driver.window.predictor.select_model("clustering")
    driver.press_keys("C")
    driver.window.predictor.set_comparison_model("clustering")
    for key in ("Shift+Y", "Return", "K", "Del", "J", "Ctrl+Z"):
        driver.window.banner.hide()
        driver.window.editing.set_selection([2, 4])
        driver.press_keys(key)
        assert "Two models" in driver.message, key
        assert driver.workspace.document.labels.metadata == before.metadata, key
        assert_array_equal(driver.get_labels(), create_block_ids() * 2)
    driver.press_keys("C", "Shift+Y")
    assert driver.get_labels().max() == 2


@pytest.mark.parametrize("key", ["Return", "D"])
def test_step_item_commits_pending_region(create_driver, scan_directory, monkeypatch, key):
    def select_after_delay(*arguments, select_surface=region_growing.select_smooth_surface):
        time.sleep(0.3)
        return select_surface(*arguments)

    monkeypatch.setattr(region_growing, "select_smooth_surface", select_after_delay)
    write_png(scan_directory / "b.png", create_blocks_depth() // 2)
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask())
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("W")
    QTest.mouseClick(
        driver.image_view, Qt.MouseButton.LeftButton, pos=driver.map_pixel_to_position(driver.image_view, 100, 60)
    )
    assert not driver.get_labels().any()
    driver.press_keys(key)
    assert driver.workspace.item.name == "b.png" and driver.get_labels() is None
    driver.press_keys("A")
    assert_array_equal(driver.get_labels(), create_mask(RIGHT))


def test_rapid_navigation_saves_edit_to_edited_scan(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("I")
    QTest.mouseClick(
        driver.image_view, Qt.MouseButton.LeftButton, pos=driver.map_pixel_to_position(driver.image_view, 30, 40)
    )
    for key in "DDADAAD":
        QTest.keyClick(driver.window, key.lower())
    driver.close()
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(OUTLIER, LEFT))
    assert load_stored_labels(scan_directory, "b").metadata == load_stored_labels(scan_directory, "c").metadata == {}


def test_set_task_clears_selection(driver):
    driver.window.editing.set_selection([1])
    driver.window.predictor.set_task("artefacts")
    assert driver.window.editing.selection == [1]
    driver.window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2")
    assert driver.window.editing.selection == []
