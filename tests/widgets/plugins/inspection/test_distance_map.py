import os

import numpy as np
import pytest
from scenes import LEFT, create_blocks_depth, write_png

from scanmend.widgets.plugins.inspection.extension import InspectionExtension


def test_distance_map_is_drawn_and_saved_as_csv(tmp_path, scan_directory, create_driver):
    reference_depth = create_blocks_depth()
    reference_depth[LEFT] += 3
    write_png(scan_directory / "b.png", reference_depth)
    driver = create_driver(scan_directory)
    inspection = driver.get_extension(InspectionExtension)
    inspection.distances.measure_distances_to(scan_directory / "b.png")
    driver.wait_until_idle()
    assert driver.image_view.canvas.overlays["inspection"].inlier_fraction == pytest.approx(
        1 - 1600 / np.count_nonzero(reference_depth)
    )
    inspection.distances.save_csv(tmp_path / "distances.csv")
    driver.wait_until_idle()
    assert np.loadtxt(tmp_path / "distances.csv", delimiter=",", skiprows=1)[:, 5].max() == pytest.approx(3.1, abs=0.1)


def test_save_csv_rejects_scan_of_project(driver, inspection, scan_directory):
    content = (scan_directory / "c.png").read_bytes()
    inspection.distances.measure_distances_to(scan_directory / "b.png")
    driver.wait_until_idle()
    inspection.distances.save_csv(scan_directory / "c.png")
    driver.wait_until_idle()
    assert "Cannot replace" in driver.message and (scan_directory / "c.png").read_bytes() == content


def test_save_csv_keeps_previous_file_on_write_error(driver, inspection, scan_directory, tmp_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "distances.csv").write_text("previous")
    inspection.distances.measure_distances_to(scan_directory / "b.png")
    driver.wait_until_idle()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    inspection.distances.save_csv(tmp_path / "distances.csv")
    driver.wait_until_idle()
    assert "No space left" in driver.message and (tmp_path / "distances.csv").read_text() == "previous"
