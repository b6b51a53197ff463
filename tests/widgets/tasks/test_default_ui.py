import numpy as np
from external_task import RAISED_TASK, register_temporarily
from scenes import LEFT, OUTLIER, RIGHT, create_mask, load_stored_labels


def test_window_predicts_paints_and_saves_external_task(create_driver, scan_directory):
    with register_temporarily(RAISED_TASK):
        driver = create_driver(scan_directory)
        driver.press_keys("Ctrl+5")
        assert driver.window.inspector.layer_tabs.tabText(driver.window.inspector.layer_tabs.currentIndex()) == "Raised"
        prediction = driver.window.predictor.get_prediction()
        np.testing.assert_array_equal(prediction.values, create_mask(LEFT, RIGHT, OUTLIER))
        driver.press_keys("B")
        driver.drag_mouse(driver.image_view, (120, 15), (140, 15))
        driver.wait_until_saved()
        assert load_stored_labels(scan_directory, "a").values["raised"][15, 130] == 255
        driver.close()
