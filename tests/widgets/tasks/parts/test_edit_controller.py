import json

import numpy as np
import pytest
from driver import SHIFT
from numpy.testing import assert_array_equal
from scenes import LEFT, create_mask, write_labels

POLYGON_AROUND_HOLE = (2, 2), (14, 2), (14, 16), (2, 16)


def open_parts(create_driver, scan_directory, part_ids):
    classes = dict.fromkeys(np.unique(part_ids)[1:].tolist(), "part")
    write_labels(scan_directory, "a", status="draft", parts=part_ids, classes=classes)
    driver = create_driver(scan_directory, model="components")
    driver.window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2")
    return driver


def create_part_ids(part_id, *regions):
    return create_mask(*regions, value=part_id, dtype=np.uint16)


def draw_polygon(driver):
    driver.press_keys("P")
    for vertex in POLYGON_AROUND_HOLE:
        driver.click_mouse(driver.image_view, vertex)
    driver.press_keys("Return")


def test_polygon_includes_holes_only_for_parts(create_driver, cli, scan_directory, tmp_path):
    driver = open_parts(create_driver, scan_directory, create_part_ids(0))
    draw_polygon(driver)
    driver.wait_until_saved()
    cli("export", scan_directory, "--format", "coco", "--out", tmp_path / "out")
    [annotation] = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    assert annotation["area"] == 13 * 15
    driver.press_keys("F")
    driver.click_mouse(driver.image_view, (12, 14), modifier=SHIFT)
    assert not driver.get_labels().any()
    driver.press_keys("Ctrl+1")
    draw_polygon(driver)
    assert np.count_nonzero(driver.get_labels()[:20, :20]) == 13 * 15 - 25


@pytest.mark.parametrize("tool", ["I", "W", "G"])
def test_grow_region_stops_at_labelled_neighbour(create_driver, scan_directory, tool):
    neighbour = create_part_ids(1, np.s_[30:70, 40:60])
    driver = open_parts(create_driver, scan_directory, neighbour)
    driver.press_keys(tool)
    driver.click_mouse(driver.image_view, (28, 50))
    assert_array_equal(driver.get_labels(), neighbour + create_part_ids(2, np.s_[30:70, 20:40]))


def test_click_and_eraser_remove_fragments(create_driver, scan_directory):
    driver = open_parts(create_driver, scan_directory, create_part_ids(1, LEFT, np.s_[29, 20:60], np.s_[70:72, 30:33]))
    driver.press_keys("I")
    driver.click_mouse(driver.image_view, (40, 50))
    assert_array_equal(driver.get_labels(), create_part_ids(2, LEFT, np.s_[29, 20:60], np.s_[70:72, 30:33]))
    assert driver.workspace.document.labels.metadata["parts"].classes == {2: "part"}
    driver.press_keys("E")
    driver.set_tool_option("size", 56)  # all but the corners
    driver.click_mouse(driver.image_view, (40, 50))
    assert not driver.get_labels().any()
    assert driver.workspace.document.labels.metadata["parts"].classes == {}
