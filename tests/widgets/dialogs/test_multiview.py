import shutil

from driver import find_artefact_pixels, grab_pixels
from scenes import OUTLIER, create_mask, write_labels

from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import simulate_project
from scanmend.widgets.dialogs.gallery import Gallery


def test_label_from_views_shows_artefacts_in_merged_views(create_driver, tmp_path):
    simulate_project(
        SimulationConfig("turntable", 6, seed=33, sensor="industrial-binned", artefacts=(0.03, 0.03)), tmp_path
    )
    shutil.rmtree(tmp_path / ".scanmend")
    driver = create_driver(tmp_path)
    driver.click_widget(driver.open_dialog("label").accept_button)
    assert driver.window.display.captions[0] == "Labels · draft · multi-view"
    driver.click_widget(driver.open_dialog("views").accept_button)
    assert find_artefact_pixels(grab_pixels(driver.cloud_view)).sum() > 100


def test_build_meshes_shows_three_views(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    driver = create_driver(scan_directory, model="components")
    dialog = driver.open_dialog("meshes")
    dialog.detail_field.setValue(6)
    driver.click_widget(dialog.accept_button)
    gallery = driver.window.findChild(Gallery)
    assert all(len(item.faces) < 2 * 64**2 for item in gallery.gallery_items)
    views = gallery.views
    assert len(views) == 3
    assert all((grab_pixels(view).sum(axis=2) > 300).mean() > 0.1 for view in views)
