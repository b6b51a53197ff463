import numpy as np
from driver import SHIFT
from numpy.testing import assert_array_equal
from scenes import LEFT, RIGHT, create_block_ids, create_mask


def test_merge_split_and_delete_parts(driver):
    driver.click_mouse(driver.image_view, (30, 40))
    driver.click_mouse(driver.image_view, (100, 60), modifier=SHIFT)
    driver.press_keys("J")
    assert_array_equal(driver.get_labels(), create_mask(LEFT, RIGHT, value=1))
    driver.press_keys("X")
    driver.drag_mouse(driver.image_view, (130, 55), (130, 70))
    assert_array_equal(driver.get_labels() == 2, create_mask(np.s_[50:90, 131:140]) > 0)
    driver.drag_mouse(driver.image_view, (120, 60), (135, 60), modifier=SHIFT)
    assert_array_equal(driver.get_labels(), create_mask(LEFT, RIGHT, value=1))
    driver.press_keys("Ctrl+Z", "S")
    driver.click_mouse(driver.image_view, (135, 60))
    driver.press_keys("Del")
    assert_array_equal(driver.get_labels(), create_mask(LEFT, np.s_[50:90, 90:131], value=1))
    assert driver.workspace.document.labels.metadata["parts"].classes == {1: "part"}


def test_box_tool_creates_box_and_crops_mask(driver):
    def drag_corners(*corners):
        driver.drag_mouse(
            driver.image_view, *(driver.image_view.map_to_position(np.array(corner)).toPoint() for corner in corners)
        )

    driver.press_keys("R")
    drag_corners((70, 10), (100, 30))
    drag_corners((100, 20), (120, 25))
    assert driver.workspace.document.labels.metadata["parts"].boxes == {3: (70, 10, 50, 20)}
    driver.press_keys("S")
    driver.click_mouse(driver.image_view, (30, 40))
    driver.press_keys("R")
    drag_corners((40, 70), (40, 60))
    assert_array_equal(driver.get_labels() == 2, create_mask(np.s_[30:60, 20:60]) > 0)


def test_accept_copies_part_region_or_all(driver):
    driver.press_keys("Y")
    driver.click_mouse(driver.image_view, (30, 40))
    assert_array_equal(driver.get_labels(), create_mask(LEFT, value=1))
    driver.drag_mouse(driver.image_view, (85, 45), (150, 45), (150, 59), (85, 59))
    assert_array_equal(driver.get_labels() == 2, create_mask(np.s_[50:60, 90:140]) > 0)
    driver.press_keys("Shift+Y")
    assert_array_equal(driver.get_labels(), (3 - create_block_ids()) % 3)
