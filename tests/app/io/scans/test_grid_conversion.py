import json
import struct

import numpy as np
import pytest
import yaml
from scan_files import read_only_scan
from scenes import CAMERA, SHAPE, create_blocks_depth, write_png

from scanmend import Camera, ScanmendError, read_scan
from scanmend.app.core.assumptions import AssumptionKind

ROS_CALIBRATION = {
    "image_width": 161,
    "image_height": 121,
    "camera_matrix": {"rows": 3, "cols": 3, "data": [190.0, 0, 77, 0, 190, 61, 0, 0, 1]},
    "projection_matrix": {"rows": 3, "cols": 4, "data": [200.0, 0, 80, 0, 0, 200, 60, 0, 0, 0, 1, 0]},
}
CALIBRATION_TEXTS = {
    "intrinsics.yml": yaml.safe_dump(
        {"CameraIntrinsics": {"CameraMatrix": {"FX": 200, "FY": 200, "CX": 80, "CY": 60}}}
    ),
    "camera-intrinsics.txt": "200 0 80\n0 200 60\n0 0 1\n",
    "intrinsic_depth.txt": "200 0 80 0\n0 200 60 0\n0 0 1 0\n0 0 0 1\n",
    "camera.yaml": "%YAML:1.0\nCamera.fx: 200\nCamera.fy: 200\nCamera.cx: 80\nCamera.cy: 60\n",
    "intrinsics.json": json.dumps({"width": 161, "height": 121, "fx": 200, "fy": 200, "ppx": 80, "ppy": 60}),
    "camera_info.yaml": yaml.safe_dump(ROS_CALIBRATION),
}


def test_read_scan_records_assumptions_only_for_guesses(tmp_path):
    path = write_png(tmp_path / "a.png", create_blocks_depth())
    scan = read_scan(path)
    expected_kinds = [AssumptionKind.GUESSED_UNIT, AssumptionKind.NOMINAL_CAMERA]
    assert [assumption.kind for assumption in scan.assumptions] == expected_kinds
    assert [description.split(":")[0] for description in scan.assumed] == ["unit", "camera"]
    calibrated_scan = read_scan(path, intrinsics=Camera(100, 100, 5, 5), depth_scale=0.0001)
    assert calibrated_scan.assumed == ()
    assert calibrated_scan.depth[0, 0] == pytest.approx(0.1)


def test_read_scan_converts_disparity_only_with_baseline(tmp_path):
    path = tmp_path / "disp0.pfm"
    path.write_bytes(b"Pf\n2 2\n1.0\n" + struct.pack(">4f", 30, 30, 90, np.inf))
    with pytest.raises(ScanmendError, match="disparity"):
        read_scan(path)
    (tmp_path / "calib.txt").write_text("cam0=[1000 0 1; 0 1000 1; 0 0 1]\ndoffs=10\nbaseline=200\nwidth=2\nheight=2\n")
    np.testing.assert_allclose(read_scan(path).depth, [[2, 0], [5, 5]])


def test_read_scan_uses_tum_unit_and_timestamps(tmp_path):
    (tmp_path / "depth.txt").touch()
    (tmp_path / "groundtruth.txt").write_text("# t x y z\n1305031102.10 1 2 3 0 0 0 1\n1305031102.16 4 5 6 0 0 1 0\n")
    write_png(tmp_path / "rgb/1305031102.175304.png", np.full((*SHAPE, 3), 7, np.uint8))
    scan = read_scan(write_png(tmp_path / "depth/1305031102.160407.png", create_blocks_depth()))
    assert scan.depth[0, 0] == pytest.approx(0.2)
    assert scan.picture[0, 0, 0] == 7
    np.testing.assert_allclose(scan.pose[:3], [[-1, 0, 0, 4], [0, -1, 0, 5], [0, 0, 1, 6]], atol=1e-9)


def test_read_scan_uses_kitti_unit(tmp_path):
    path = write_png(tmp_path / "2011_09_26_drive_0001_sync/0000000005.png", np.full(SHAPE, 2560, np.uint16))
    assert read_scan(path).median_depth == 10


def test_read_scan_keeps_sidecar_unit_with_overridden_camera(tmp_path):
    (tmp_path / "intrinsics.json").write_text(json.dumps({**vars(CAMERA), "metres_per_unit": 0.00025}))
    scan = read_scan(write_png(tmp_path / "a.png", create_blocks_depth()), intrinsics=Camera(100, 100, 5, 5))
    assert (scan.camera.fx, scan.median_depth) == (100, pytest.approx(0.25))


@pytest.mark.parametrize("name", CALIBRATION_TEXTS)
def test_read_scan_uses_sidecar_calibration(tmp_path, name):
    write_png(tmp_path / "depth_rect.png", create_blocks_depth())
    (tmp_path / name).write_text(CALIBRATION_TEXTS[name])
    assert read_only_scan(tmp_path).camera == CAMERA


def test_read_scan_rejects_matrix_for_other_image_size(tmp_path):
    write_png(tmp_path / "a.png", create_blocks_depth())
    np.savetxt(tmp_path / "intrinsics.txt", [[1400, 0, 960], [0, 1400, 540], [0, 0, 1]])
    with pytest.raises(ScanmendError, match="161 x 121"):
        read_only_scan(tmp_path)
