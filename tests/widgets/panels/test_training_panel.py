import sys

import numpy as np
import pytest
from distinct_scans import write_distinct_scans
from PySide6.QtCore import QProcess, Qt
from PySide6.QtTest import QTest
from scenes import LEFT, OUTLIER, create_mask, write_block_scans, write_labels

from scanmend import Project


def open_training_panel(driver):
    driver.press_keys("Ctrl+T")
    return driver.window.docks["training"].widget()


@pytest.fixture
def active_training(create_driver, scan_directory):
    """The driver and panel of a run that has taken 60 steps, on labels that mark a whole block as an artefact."""
    for name in write_distinct_scans(scan_directory, "abcdefghi"):
        write_labels(scan_directory, name, artefacts=create_mask(OUTLIER, LEFT))
    driver = create_driver(scan_directory)
    panel, steps = open_training_panel(driver), []
    panel.parameters = {"rehearsal": 0, "learning_rate": 0.003}
    panel.trainer.progress_changed.connect(steps.append)
    driver.click_widget(panel.train_button)
    driver.wait_until(lambda: len(steps) > 60 or panel.train_button.isEnabled(), timeout=120_000)
    assert driver.message == ""
    return driver, panel


def test_training_selects_better_model_and_reverts(active_training, scan_directory):
    driver, panel = active_training
    assert "imported: 9" in panel.counts_label.text()
    driver.press_keys("Return")
    driver.click_widget(panel.stop_button)
    driver.wait_until(lambda: driver.window.predictor.model_name == "artefacts-1", timeout=60_000)
    driver.wait_until_idle()
    assert Project(scan_directory).settings.models == {"artefacts": "artefacts-1"}
    np.testing.assert_array_equal(driver.window.predictor.get_prediction().values, create_mask(OUTLIER, LEFT))

    table = panel.results.validation_table
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualItemRect(table.item(0, 0)).center())
    driver.wait_until_idle()
    assert driver.window.display.captions == ["Labels · approved · imported", "Prediction · artefacts-1"]
    training_loss, validation_loss = panel.curves.plots["loss"].view.listDataItems()
    assert training_loss.xData[-1] == validation_loss.xData[-1] > 50
    assert panel.curves.plots["accuracy"].view.listDataItems()[1].yData[-1] == 1
    assert (
        panel.network.layer_table.rowCount() > 10 and "LEARNING_RATE" in panel.network.parameters_editor.toPlainText()
    )
    driver.click_widget(panel.revert_button)
    assert Project(scan_directory).settings.models == {"artefacts": "artefacts"}


def test_training_on_one_scene_keeps_current_model(create_driver, scan_directory):
    for name in "abc":
        write_labels(scan_directory, name, artefacts=create_mask(OUTLIER, LEFT))
    driver = create_driver(scan_directory)
    panel = open_training_panel(driver)
    panel.parameters = {"rehearsal": 0}
    panel.minutes_field.setValue(0.05)
    driver.click_widget(panel.train_button)
    driver.wait_until(lambda: "stays current" in panel.status_label.text(), timeout=120_000)
    assert "count as one scene" in panel.status_label.text()
    assert driver.window.predictor.model_name == "artefacts"


def test_close_window_kills_training_process(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    driver = create_driver(scan_directory)
    panel = open_training_panel(driver)
    driver.click_widget(panel.train_button)
    driver.wait_until(lambda: panel.trainer.process.state() == QProcess.ProcessState.Running)
    driver.window.close()
    assert panel.trainer.process.state() == QProcess.ProcessState.NotRunning


def test_training_rejects_project_without_approved_labels(create_driver, scan_directory):
    driver = create_driver(scan_directory)
    driver.click_widget(open_training_panel(driver).train_button)
    assert "approved" in driver.message
    assert not (scan_directory / ".scanmend").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such names")
def test_training_rejects_non_utf8_path(create_driver, tmp_path):
    directory = write_block_scans(tmp_path / "pi\udce8ce", ["\udce0"])
    driver = create_driver(directory)
    driver.press_keys("Return")
    panel = open_training_panel(driver)
    driver.click_widget(panel.train_button)
    assert "not UTF-8" in driver.message
    assert panel.train_button.isEnabled()
