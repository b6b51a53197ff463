import numpy as np
from scenes import LEFT, OUTLIER, create_mask, write_labels


def test_step_region_retains_order_after_unflagging(create_driver, scan_directory):
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask(LEFT) | create_mask(OUTLIER))
    driver = create_driver(scan_directory, model="components")
    label = driver.window.task_uis["artefacts"].region_label
    driver.press_keys(".")
    assert label.text() == "1 of 2: 1,600 points"
    driver.press_keys("Del", ".")
    np.testing.assert_array_equal(driver.get_labels(), create_mask(OUTLIER))
    assert label.text() == "2 of 2: 20 points"
    assert driver.image_view.visible_rect.center().toTuple() == (72.5, 102)
    driver.press_keys(".")
    assert label.text() == "1 of 1: 20 points"
    driver.press_keys("D", "Del")
    assert label.text() == "Flagged regions" and driver.get_labels() is None
