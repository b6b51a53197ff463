import json

import numpy as np
import pytest
from fuzzing import count_rejected_mutations
from scenes import CAMERA, create_blocks_depth, write_block_scans, write_camera, write_png

from scanmend import Camera, ScanmendError, read_scan

MATRIX_TEXT = "[200, 0, 80, 0, 200, 60, 0, 0, 1]"
CALIBRATION_FILES = {
    "phoxi.intr": '{"_cy": 60, "_cx": 80, "_fy": 200, "_fx": 200, "_height": 121, "_width": 161, "_K": 0}',
    "camera.json": '\ufeff{"width": 161, "height": 121, "intrinsic_matrix": [200, 0, 0, 0, 200, 0, 80, 60, 1]}',
    "ost.yaml": f"image_width: 161\r\nimage_height: 121\r\ncamera_matrix:\r\n  rows: 3\r\n  data: {MATRIX_TEXT}\r\n",
    "left.yml": f"%YAML:1.0\n---\nM1: !!opencv-matrix\n   rows: 3\n   cols: 3\n   dt: d\n   data: {MATRIX_TEXT}\n",
    "camera_info.yaml": f"height: 121\nwidth: 161\nK: {MATRIX_TEXT}\n---\n",
    "Camera_Intrinsics.YAML": "# D435\nFX: 200 # pixels\nFY: 200\nCX: 80\nCY: 60\n",
    "camera-intrinsics.txt": "2.0e+02 0 8e1\n0 200 60\n0 0 1\n",
    "K.txt": "Depth camera\n\n200,0;0;80,0\n0;200,0;60,0\n0;0;1\n",
    "intrinsics.csv": "200,0,80\n0,200,60\n0,0,1",
}


@pytest.mark.parametrize("name", CALIBRATION_FILES)
def test_find_calibration_reads_each_format(tmp_path, name):
    (tmp_path / name).write_bytes(CALIBRATION_FILES[name].encode())
    assert read_scan(write_png(tmp_path / "depth" / "a.png", create_blocks_depth())).camera == CAMERA


def test_find_calibration_selects_bop_frame(tmp_path):
    frame = {
        "cam_K": json.loads(MATRIX_TEXT),
        "depth_scale": 0.1,
        "cam_R_w2c": np.eye(3).ravel().tolist(),
        "cam_t_w2c": [0, 0, 500],
    }
    (tmp_path / "scene_camera.json").write_text(json.dumps({"0": {**frame, "depth_scale": 1}, "3": frame}))
    scan = read_scan(write_png(tmp_path / "depth" / "000003.png", create_blocks_depth()))
    assert (scan.camera, scan.assumed, scan.pose[2, 3]) == (CAMERA, (), -0.5)
    assert scan.depth[0, 0] == pytest.approx(0.1)


def test_read_scan_scales_calibration_of_other_size(tmp_path):
    (tmp_path / "camera.json").write_text(
        '{"width": 322, "height": 242, "fx": 400, "fy": 400, "cx": 160.5, "cy": 120.5}'
    )
    scan = read_scan(write_png(tmp_path / "a.png", create_blocks_depth()))
    assert scan.camera == CAMERA
    assert "322 x 242" in scan.assumed[-1]


def test_find_calibration_rejects_corrupt_or_conflicting_files(tmp_path):
    scan = write_png(tmp_path / "a.png", create_blocks_depth())
    (tmp_path / "intrinsics.json").write_text('{"fx": 2')
    with pytest.raises(ScanmendError, match=r"intrinsics\.json"):
        read_scan(scan)
    write_camera(tmp_path)
    (tmp_path / "other.intr").write_text(CALIBRATION_FILES["phoxi.intr"].replace("200", "300"))
    with pytest.raises(ScanmendError, match="different cameras"):
        read_scan(scan)
    assert read_scan(scan, intrinsics=tmp_path / "other.intr").camera == Camera(300, 300, 80, 60)


IDENTITY_POSE = b"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
SIDECAR_FILES = {
    "intrinsics.json": json.dumps({"width": 161, "height": 121, **vars(CAMERA), "depth_scale": 0.001}).encode(),
    "camera.yaml": b"image_width: 161\nimage_height: 121\ncamera_matrix:\n  data: [200, 0, 80, 0, 200, 60, 0, 0, 1]\n",
    "a.pose.txt": IDENTITY_POSE,
    "trajectory.log": b"0 0 1\n" + IDENTITY_POSE,
}


@pytest.mark.parametrize("name", SIDECAR_FILES)
def test_read_scan_handles_mutated_sidecar(tmp_path, name):
    (write_block_scans(tmp_path, "a") / "intrinsics.json").unlink()

    def assert_scan_is_finite():
        scan = read_scan(tmp_path / "a.png")
        assert np.isfinite(scan.points).all() and (scan.pose is None or np.isfinite(scan.pose).all())

    count_rejected_mutations(tmp_path / name, SIDECAR_FILES[name], assert_scan_is_finite)


@pytest.mark.parametrize("value", [None, True, "x", 3, [], [{}], [[1], 2], {}, {"data": {}}])
@pytest.mark.parametrize("name", ["intrinsics.json", "intrinsics.txt", "camera.yaml"])
def test_read_calibration_rejects_value_of_wrong_type(tmp_path, name, value):
    (write_block_scans(tmp_path, "a") / "intrinsics.json").unlink()
    for content in (value, {"parameters": value}, {"camera_matrix": value}, {"fx": value}, {"0": value}):
        (tmp_path / name).write_text(json.dumps(content))
        with pytest.raises(ScanmendError, match=name):
            read_scan(tmp_path / "a.png")
