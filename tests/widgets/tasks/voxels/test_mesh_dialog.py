import pytest
import trimesh
from objects import create_camera_poses, write_image_set
from PySide6.QtWidgets import QApplication

from scanmend.widgets.dialogs.gallery import Gallery


def test_build_mesh_applies_size_and_triangle_limit(tmp_path, create_driver):
    driver = create_driver(write_image_set(tmp_path / "object", create_camera_poses(5)))
    dialog = driver.open_dialog("colour_mesh")
    dialog.length_field.setValue(120)
    dialog.mesh_fields.triangle_limit_field.setValue(20_000)
    dialog.accept()
    driver.wait_until_idle()
    [gallery] = (widget for widget in QApplication.topLevelWidgets() if isinstance(widget, Gallery))
    gallery.gallery_items[0].save_function(tmp_path / "object.stl")
    gallery.close()
    mesh = trimesh.load_mesh(tmp_path / "object.stl")
    assert mesh.extents.max() == pytest.approx(120)
    assert 19_900 < len(mesh.faces) <= 20_000
