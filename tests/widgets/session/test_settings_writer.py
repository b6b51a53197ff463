import pytest
from driver import block_worker
from scenes import write_block_scans

from scanmend import Project


@pytest.mark.parametrize("close_action", ["close", "open"])
def test_close_project_writes_queued_settings(create_driver, scan_directory, tmp_path, close_action):
    driver = create_driver(scan_directory, model="components")
    other_project = Project(write_block_scans(tmp_path / "other"))
    dialog = driver.open_dialog("camera")
    with block_worker(driver.workspace.background_worker) as release_event:
        dialog.unit_check_box.setChecked(True)
        dialog.unit_field.setValue(0.25)
        dialog.accept()
        driver.window.predictor.select_model("radius")
        if close_action == "open":
            driver.window.opener.activate_project(other_project)
        else:
            driver.workspace.background_worker.cancel_requests()  # as closing does
            release_event.set()
            driver.window.close()
    project = Project(scan_directory)
    assert project.settings.models["artefacts"] == "radius"
    assert project.read(project.items[0]).depth[0, 0] == pytest.approx(0.25)
