import numpy as np
from brackets import POSES, create_bracket_mesh, project_arm_pixel, render_brackets, write_scan
from PySide6.QtWidgets import QApplication, QFileDialog

from scanmend import Project
from scanmend.widgets.plugins.inspection.extension import InspectionExtension


def read_column(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount())]


def test_inspection_from_unit_question_to_report(tmp_path, cli, create_driver, monkeypatch):
    scans = write_scan(tmp_path / "scans", "a")
    depth, (x, y) = render_brackets(POSES)[0], project_arm_pixel(POSES[0])
    depth[y - 3 : y + 4, x - 3 : x + 4] -= 0.004
    np.save(scans / "a.npy", depth)
    create_bracket_mesh().apply_scale(0.1).export(tmp_path / "bracket.stl")
    cli("cell", scans, "--cad", tmp_path / "bracket.stl")
    driver = create_driver(scans)
    question = driver.open_dialog("cad_distances")
    assert question.unit_combo.currentText() == "Centimetres: the part is 80.0 mm long"
    question.accept()
    driver.wait_until_idle()
    panel = driver.get_extension(InspectionExtension).results.panel
    assert sorted(read_column(panel.part_table, 2)) == ["fail", "pass"]
    panel.tolerance_field.setValue(5)
    driver.wait_until_idle()
    assert read_column(panel.part_table, 2) == ["pass", "pass"]
    assert driver.window.task_uis["poses"].tolerance_field.value() == Project(scans).settings.tolerance_mm == 5

    driver.press_keys("Shift+T")
    driver.drag_mouse(driver.image_view, (20, 20), (60, 20), (60, 60), (20, 60))
    panel.name_field.setText("Floor")
    driver.click_widget(panel.store_button)
    assert read_column(panel.measurement_table, 0) == ["Floor"]
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "report.html"), ""))
    driver.open_dialog("inspection_report").accept()
    driver.wait_until_idle()
    report = (tmp_path / "report.html").read_text()
    assert "2 parts: 2 pass" in report and "Floor" in report
    panel.measurement_table.selectRow(0)
    driver.click_widget(panel.delete_button)
    assert not panel.measurement_table.rowCount()

    dialog = driver.open_dialog("robot_frame")
    dialog.matrix_field.setPlainText("1 0 0 0\n0 1 0 0\n0 0 1 0.6")
    assert not dialog.accept_button.isEnabled()
    dialog.unit_combo.setCurrentText("m")
    driver.click_widget(dialog.accept_button)
    assert Project(scans).get_workcell().camera_to_robot[2] == (0, 0, 1, 0.6)
    assert QApplication.activeModalWidget() is None
