import pytest


@pytest.fixture
def driver(create_driver, scan_directory):
    """A window on the parts layer, whose baseline model predicts the two blocks."""
    driver = create_driver(scan_directory, model="components")
    driver.window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2")
    return driver
