import numpy as np
import pytest
import tifffile
from scan_files import DEPTH_METRES, read_only_scan
from scenes import CAMERA, create_blocks_depth, create_blocks_scan


def test_read_phoxi_set_merges_channels(tmp_path):
    for axis, values in zip("XYZ", np.moveaxis(create_blocks_scan().points * 1000, 2, 0), strict=True):
        tifffile.imwrite(tmp_path / f"tote_IMG_PointCloud_{axis}.tif", values)
    scan = read_only_scan(tmp_path)
    assert scan.depth == pytest.approx(DEPTH_METRES, abs=1e-6) and scan.camera.fx == pytest.approx(200, abs=0.1)


def test_read_realsense_raw_uses_metadata_file(tmp_path):
    create_blocks_depth().tofile(tmp_path / "cup_Depth.raw")
    rows = {"Format": "Z16", "Resolution x": 161, "Resolution y": 121, "Fx": 200, "Fy": 200, "PPx": 80, "PPy": 60}
    (tmp_path / "cup_Depth_metadata.csv").write_text("".join(f"{name},{value}\n" for name, value in rows.items()))
    scan = read_only_scan(tmp_path)
    assert scan.depth == pytest.approx(DEPTH_METRES) and scan.camera == CAMERA
