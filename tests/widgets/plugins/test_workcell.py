import numpy as np
import pytest
from bin_scans import write_bin_scan
from PySide6.QtCore import QPoint
from scenes import SHAPE, write_block_scans

from scanmend import Project
from scanmend.app.tasks.workcell_filter import convert_to_box
from scanmend.widgets.plugins.workcell import WorkcellExtension

FLOOR_PIXEL = (15, 100)


def test_menu_changes_only_workcell_of_current_scan(tmp_path, create_driver):
    for name in ("left", "right"):
        write_block_scans(tmp_path / "project" / name, [name])
    reference = np.ones(SHAPE, np.float32)
    reference[10:20, 95:105] = 0.9  # the floor around FLOOR_PIXEL is behind the reference, and so an artefact
    with Project(tmp_path / "project") as project:
        project.set_reference(reference)
    driver = create_driver(project.directory, model="components")
    assert driver.window.predictor.get_prediction().mask[FLOOR_PIXEL]
    for command in ("separate_cell", "this_is_empty"):
        driver.open_dialog(command)
    assert not driver.window.predictor.get_prediction().mask[FLOOR_PIXEL]
    assert [project.load_reference(item.path)[FLOOR_PIXEL] for item in project] == [1, np.float32(0.9)]
    driver.workspace.step_item(1)
    driver.wait_until_idle()
    assert driver.window.predictor.get_prediction().mask[FLOOR_PIXEL]


def test_draw_resize_undo_and_delete_work_areas(tmp_path, create_driver):
    directory = write_bin_scan(tmp_path / "scans")
    driver = create_driver(directory, model="components")
    editor, view = driver.get_extension(WorkcellExtension).work_area_editor, driver.image_view

    def read_stored_widths():
        driver.wait_until_idle()
        driver.wait_until_saved()
        return [np.ptp(convert_to_box(area).corners[:, 0]) for area in Project(directory).get_workcell().work_areas]

    driver.open_dialog("find_area")
    driver.open_dialog("draw_area")
    for vertex in ((5, 30), (45, 30), (45, 90), (5, 90), (5, 30)):
        driver.click_mouse(view, vertex)
    width, bin_width = read_stored_widths()
    box = convert_to_box(editor.work_areas[0])
    face_centre = np.array([box.corners[:, 0].max(), *box.centre[1:]])
    camera = driver.workspace.scan.camera
    start = view.map_to_position(camera.project_points(face_centre) + 0.5).toPoint()
    driver.drag_mouse(view, start, start + QPoint(20, 0))
    growth = 20 / view.get_transform().m11() * box.centre[2] / camera.fx
    assert read_stored_widths() == pytest.approx([width + growth, bin_width], abs=2e-3)
    driver.press_keys("Ctrl+Z")
    assert read_stored_widths() == pytest.approx([width, bin_width])
    editor.size_fields[2].setValue(300)
    driver.wait_until_idle()
    assert driver.workspace.document.workcell.work_areas[0].size[2] == pytest.approx(0.3)
    driver.click_mouse(view, (140, 30))
    driver.press_keys("Del")
    assert read_stored_widths() == pytest.approx([width])
