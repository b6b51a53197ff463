from driver import block_worker
from objects import create_camera_poses, write_image_set
from scenes import write_block_scans

from scanmend import Project


def test_panes_switch_between_scans_and_image_sets(create_driver, tmp_path):
    write_image_set(
        write_block_scans(tmp_path / "both", "a") / "object", create_camera_poses(6, [0.4]), with_cameras=False
    )
    driver = create_driver(tmp_path / "both", model="components")
    driver.press_keys("Ctrl+3")
    assert driver.voxels_ui.presenter.voxel_views[0].isVisible() and not driver.cloud_view.isVisible()
    driver.click_widget(driver.voxels_ui.panel.turntable_check_box)
    driver.press_keys("A")
    assert driver.window.predictor.model_name == "components" and driver.cloud_view.isVisible()
    project = Project(tmp_path / "both")
    assert project.read_set(project.image_sets[0]).turntable


def test_panes_name_the_loading_item(create_driver, scan_directory):
    driver = create_driver()
    with block_worker(driver.workspace.load_worker):
        driver.window.opener.open_paths(scan_directory)
        driver.wait_until(lambda: driver.workspace.item is not None)
        assert driver.cloud_view.message == driver.image_view.canvas.message == "Loading a.png…"
