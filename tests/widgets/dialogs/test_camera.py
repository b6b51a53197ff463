import pytest
from scenes import CAMERA

from scanmend import Project


def test_camera_dialog_validates_and_stores_distortion(scan_directory, create_driver):
    driver = create_driver(scan_directory)
    dialog = driver.open_dialog("camera")
    driver.click_widget(dialog.camera_check_box)
    dialog.distortion.setText("-0.2 0.1")
    assert not dialog.accept_button.isEnabled()
    dialog.distortion.setText("-0.2, 0.1, 0, 0")
    driver.click_widget(dialog.accept_button)
    project = Project(scan_directory)
    assert project.read(project.items[0]).camera.parameters == (*CAMERA.parameters, -0.2, 0.1, 0, 0, 0)
    dialog = driver.open_dialog("camera")
    assert dialog.distortion.text() == "-0.2 0.1 0 0 0"
    dialog.reject()


def test_camera_dialog_sets_unit_of_one_scan(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    assert driver.window.inspector.notes_label.text() == "Assumed unit: millimetres"
    dialog = driver.open_dialog("camera")
    dialog.scope_combo.setCurrentIndex(1)
    driver.click_widget(dialog.unit_check_box)
    dialog.unit_field.setValue(0.25)
    driver.click_widget(dialog.accept_button)
    assert driver.window.inspector.notes_label.text() == ""
    project = Project(scan_directory)
    assert [project.read(item).depth[0, 0] for item in project] == pytest.approx([0.25, 1, 1])
