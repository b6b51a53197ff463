import numpy as np
import pytest
from driver import RIGHT_BUTTON, find_artefact_pixels, grab_pixels
from numpy.testing import assert_array_equal
from PySide6.QtCore import QPoint
from scenes import (
    OUTLIER,
    RIGHT,
    create_blocks_depth,
    create_mask,
)

FLOOR = create_blocks_depth() == 1000


def get_square_corners(driver, view, x, y, half_size):
    centre = driver.map_pixel_to_position(view, x, y)
    return [centre + QPoint(dx, dy) * half_size for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


@pytest.mark.picking
def test_brush_and_eraser_change_stroke_pixels(driver):
    driver.press_keys("B")
    driver.set_tool_option("size", 3)
    driver.drag_mouse(driver.image_view, (70, 20), (100, 20))
    assert_array_equal(driver.get_labels(), create_mask(np.s_[19:22, 69:102]))
    driver.press_keys("E", "[", "[")
    driver.drag_mouse(driver.image_view, (80, 10), (80, 30))
    assert_array_equal(driver.get_labels(), create_mask(np.s_[19:22, 69:80], np.s_[19:22, 81:102]))


def test_polygon_removes_last_vertex_and_cancels(driver):
    driver.press_keys("P")
    for corner in ((70, 10), (90, 10), (150, 100)):
        driver.click_mouse(driver.image_view, corner)
    driver.press_keys("Backspace")
    for corner in ((90, 25), (70, 25)):
        driver.click_mouse(driver.image_view, corner)
    driver.press_keys("Return")
    assert_array_equal(driver.get_labels(), create_mask(np.s_[10:26, 70:91]))
    driver.click_mouse(driver.image_view, (10, 100))
    driver.press_keys("Esc")
    assert driver.window.pointer.gesture is None
    assert driver.workspace.item.name == "a.png"


def test_rectangle_paints_enclosed_pixels(driver):
    driver.press_keys("R")
    corners = [driver.image_view.map_to_position(np.array(corner)).toPoint() for corner in ((90, 30), (70, 12))]
    driver.drag_mouse(driver.image_view, *corners)
    assert_array_equal(driver.get_labels(), create_mask(np.s_[12:30, 70:90]))


@pytest.mark.picking
def test_lasso_selects_outlier_in_side_view(driver):
    driver.press_keys("Q", "L")
    driver.drag_mouse(driver.cloud_view, *get_square_corners(driver, driver.cloud_view, 72, 102, 14))
    assert_array_equal(driver.get_labels(), create_mask(OUTLIER))
    for view in (driver.cloud_view, driver.image_view):
        position = driver.map_pixel_to_position(view, 72, 102) * view.devicePixelRatioF()
        assert find_artefact_pixels(grab_pixels(view))[position.y(), position.x()]


@pytest.mark.picking
def test_brush_includes_occluded_points_only_with_option(driver):
    driver.drag_mouse(driver.cloud_view, QPoint(200, 300), QPoint(200, 370), button=RIGHT_BUTTON)
    driver.press_keys("B")
    driver.set_tool_option("size", 12)
    driver.click_mouse(driver.cloud_view, (115, 70))
    visible = driver.get_labels() > 0
    assert visible[70, 115] and not visible[FLOOR].any()
    driver.set_tool_option("through", True)
    driver.click_mouse(driver.cloud_view, (115, 70))
    assert driver.get_labels()[FLOOR].any()
    assert_array_equal(driver.get_labels()[RIGHT] > 0, visible[RIGHT])


@pytest.mark.picking
def test_click_picks_point_in_3d_view(driver):
    driver.press_keys("I")
    driver.click_mouse(driver.cloud_view, (72, 102))
    assert_array_equal(driver.get_labels(), create_mask(OUTLIER))
