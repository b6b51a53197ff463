import numpy as np
import trimesh

from scanmend.widgets.dialogs.gallery import Gallery, GalleryItem


def test_save_mesh_rejects_scan_of_project(create_driver, scan_directory, tmp_path):
    trimesh.PointCloud(np.random.default_rng(0).uniform(1, 2, (500, 3))).export(scan_directory / "cloud.ply")
    content = (scan_directory / "cloud.ply").read_bytes()
    driver = create_driver(scan_directory, model="components")
    item = GalleryItem("Triangle", np.eye(3), faces=np.array([[0, 1, 2]]))
    gallery = Gallery(driver.window, driver.workspace, "Meshes", [item], np.eye(3))
    gallery.save_mesh(item, scan_directory / "cloud.ply")
    driver.wait_until_idle()
    assert "Cannot replace" in driver.message and (scan_directory / "cloud.ply").read_bytes() == content
    gallery.save_mesh(item, tmp_path / "mesh.ply")
    driver.wait_until_idle()
    assert len(trimesh.load_mesh(tmp_path / "mesh.ply").faces) == 1
