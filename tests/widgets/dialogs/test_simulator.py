import numpy as np
from PySide6.QtTest import QTest


def test_simulate_writes_previewed_scan(create_driver, tmp_path):
    driver = create_driver()
    dialog = driver.open_dialog("simulate")
    dialog.sensor_combo.setCurrentText("industrial-binned")
    dialog.scan_count_field.setValue(2)
    dialog.output_directory_field.setText(str(tmp_path / "simulated"))
    driver.wait_until_idle()
    preview_depth = dialog.canvas.image.depth
    driver.click_widget(dialog.accept_button)
    np.testing.assert_array_equal(driver.workspace.document.scan.depth, preview_depth)


def test_preview_reports_invalid_mesh_directory(create_driver, tmp_path, capfd):
    driver = create_driver()
    dialog = driver.open_dialog("simulate")
    for path in ("~nobody-at-all/cad", str(tmp_path / "none")):
        dialog.mesh_directory_field.clear()
        QTest.keyClicks(dialog.mesh_directory_field, path)
        dialog.mesh_directory_field.editingFinished.emit()
        driver.wait_until_idle()
        assert path in dialog.canvas.message
    dialog.reject()
    assert "Traceback" not in capfd.readouterr().err
