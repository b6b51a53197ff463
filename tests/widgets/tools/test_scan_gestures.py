from driver import SHIFT
from numpy.testing import assert_array_equal
from scenes import LEFT, OUTLIER, RIGHT, create_blocks_depth, create_mask

FLOOR = create_blocks_depth() == 1000


def test_brush_stops_at_depth_edges(driver):
    driver.press_keys("B")
    driver.set_tool_option("size", 120)
    driver.set_tool_option("stop_at_edges", True)
    driver.drag_mouse(driver.image_view, (40, 50), (55, 50), (70, 50))
    assert_array_equal(driver.get_labels(), create_mask(LEFT))


def test_fill_erases_selected_component(driver):
    driver.press_keys("I")
    driver.click_mouse(driver.image_view, (72, 101))
    driver.click_mouse(driver.image_view, (30, 40))
    assert_array_equal(driver.get_labels(), create_mask(OUTLIER, LEFT))
    driver.press_keys("F")
    driver.click_mouse(driver.image_view, (30, 40), modifier=SHIFT)
    assert_array_equal(driver.get_labels(), create_mask(OUTLIER))


def test_wand_grows_within_tolerance(driver):
    driver.press_keys("W")
    driver.click_mouse(driver.image_view, (100, 60))
    assert_array_equal(driver.get_labels(), create_mask(RIGHT))
    driver.set_tool_option("millimetres", 110)
    driver.click_mouse(driver.image_view, (30, 40))
    assert_array_equal(driver.get_labels() > 0, create_blocks_depth() > 600)


def test_plane_selects_floor_or_points_behind(driver):
    driver.press_keys("G")
    driver.click_mouse(driver.image_view, (75, 20))
    assert_array_equal(driver.get_labels() > 0, FLOOR)
    driver.press_keys("Ctrl+Z")
    driver.set_tool_option("behind", True)
    driver.click_mouse(driver.image_view, (100, 60))
    assert_array_equal(driver.get_labels() > 0, create_blocks_depth() > 850)
