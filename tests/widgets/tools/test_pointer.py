import os
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest


def test_drag_with_space_pans_and_fit_restores_view(driver):
    initial_position = driver.map_pixel_to_position(driver.image_view, 80, 60)
    driver.press_keys("B")
    QTest.keyPress(driver.window, Qt.Key.Key_Space)
    driver.drag_mouse(driver.image_view, initial_position, initial_position + QPoint(30, 20))
    QTest.keyRelease(driver.window, Qt.Key.Key_Space)
    assert (
        driver.map_pixel_to_position(driver.image_view, 80, 60) - initial_position - QPoint(30, 20)
    ).manhattanLength() <= 1
    assert not driver.get_labels().any()
    driver.press_keys("Ctrl+F")
    assert driver.map_pixel_to_position(driver.image_view, 80, 60) == initial_position


@pytest.mark.parametrize("factor", ["1.25", "2"])
def test_picking_is_exact_on_scaled_display(factor):
    arguments = [sys.executable, "-m", "pytest", "-q", Path(__file__).parents[1], "-m", "picking"]
    result = subprocess.run(arguments, env={**os.environ, "QT_SCALE_FACTOR": factor}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
