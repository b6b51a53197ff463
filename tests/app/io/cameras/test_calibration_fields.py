import json

import numpy as np
import pytest
from scenes import create_blocks_depth, write_png

from scanmend import Camera, ScanmendError, read_scan
from scanmend.app.io.cameras.calibration_fields import Calibration

K = [200, 0, 80, 0, 200, 60, 0, 0, 1]
D = [-0.2, 0.1, 0.001, 0.002, 0.03]
PINHOLE = {"fx": 200, "fy": 200, "cx": 80, "cy": 60}
TERMS = {"k1": -0.2, "k2": 0.1, "k3": 0.03, "p1": 0.001, "p2": 0.002}
DISTORTED = Camera(200, 200, 80, 60, tuple(D))
OPENCV_XML = "<opencv_storage><camera_matrix><data>{}</data></camera_matrix><distCoeffs><data>{}</data></distCoeffs>"
FILES = {
    "ros": ("camera.yaml", f"camera_matrix: {{data: {K}}}\ndistortion_coefficients: {{data: {D}}}"),
    "ros_message": ("camera_info.yaml", f"K: {K}\nD: {D}\nP: [200, 0, 80, 0, 0, 200, 60, 0, 0, 0, 1, 0]"),
    "opencv_stereo": ("stereo.yml", f"%YAML:1.0\nM1: !!opencv-matrix\n data: {K}\nD1: !!opencv-matrix\n data: {D}"),
    "opencv_xml": ("camera.xml", OPENCV_XML.format(*(" ".join(map(str, x)) for x in (K, D))) + "</opencv_storage>"),
    "orb_slam": ("slam.yaml", "".join(f"Camera.{key}: {value}\n" for key, value in (PINHOLE | TERMS).items())),
    "bop": ("scene_camera.json", json.dumps({"0": {"cam_K": K, "cam_distortion": D}})),
    "realsense": ("camera.json", json.dumps(PINHOLE | {"model": "distortion.brown_conrady", "coeffs": D})),
    "zivid": ("camera.yml", json.dumps({"camera_intrinsics": {"camera_matrix": PINHOLE, "distortion": TERMS}})),
    "scanmend": ("000000.camera.json", json.dumps(Calibration(DISTORTED).to_json())),
}


def read_camera(directory, fields, scan_name):
    (directory / "camera.json").write_text(json.dumps(fields))
    return read_scan(write_png(directory / scan_name, create_blocks_depth())).camera


@pytest.mark.parametrize("vendor", FILES)
def test_read_scan_applies_distortion(tmp_path, vendor):
    name, text = FILES[vendor]
    (tmp_path / name).write_text(text)
    scan_path = write_png(tmp_path / "000000.png", create_blocks_depth())
    assert read_scan(scan_path).camera == DISTORTED
    assert read_scan(scan_path, intrinsics=tmp_path / name).camera == DISTORTED


@pytest.mark.parametrize(
    ("scan_name", "expected"),
    [
        ("depth_raw.png", DISTORTED),
        ("image_rect_raw.png", Camera(180, 180, 81, 61)),
        ("a.png", Camera(180, 180, 81, 61)),
    ],
)
def test_for_scan_selects_ros_matrix_by_name(tmp_path, scan_name, expected):
    fields = {"K": K, "D": D, "P": [180, 0, 81, 0, 0, 180, 61, 0, 0, 0, 1, 0]}
    assert read_camera(tmp_path, fields, scan_name) == expected


@pytest.mark.parametrize(
    ("scan_name", "is_distorted"), [("a_undistorted.png", False), ("disp0.png", False), ("corrected.png", True)]
)
def test_for_scan_omits_distortion_of_rectified_scan(tmp_path, scan_name, is_distorted):
    assert bool(read_camera(tmp_path, {"K": K, "D": D, "baseline": 0.1}, scan_name).distortion) == is_distorted


def test_for_scan_rejects_fisheye_unless_rectified(tmp_path):
    fields = {"K": K, "D": D[:4], "distortion_model": "equidistant"}
    with pytest.raises(ScanmendError, match="'equidistant' is unsupported"):
        read_camera(tmp_path, fields, "a.png")
    assert read_camera(tmp_path, fields, "a_rect.png") == DISTORTED.pinhole


def test_azure_kinect_reorders_coefficients(tmp_path):
    parameters = [0.5, 0.5, 0.49, 0.49, 0.11, 0.12, 0.13, 0.14, 0.15, 0.16, 0, 0, 0.002, 0.001]
    camera = {"Purpose": "CALIBRATION_CameraPurposeDepth", "Intrinsics": {"ModelParameters": parameters}}
    (tmp_path / "calibration.json").write_text(json.dumps({"CalibrationInformation": {"Cameras": [camera]}}))
    scan = read_scan(write_png(tmp_path / "a.png", np.ones((288, 320), np.uint16)))
    assert scan.camera.distortion == (0.11, 0.12, 0.001, 0.002, 0.13, 0.14, 0.15, 0.16)


def test_read_scan_rejects_ambiguous_depth_scale_outside_bop(tmp_path):
    path = write_png(tmp_path / "a.png", create_blocks_depth())
    (tmp_path / "camera.json").write_text(json.dumps({"cam_K": K, "depth_scale": 0.01}))
    assert read_scan(path).depth.max() == pytest.approx(0.01)
    (tmp_path / "camera.json").write_text(json.dumps(PINHOLE | {"depth_scale": 0.01}))
    with pytest.raises(ScanmendError, match="metres_per_unit"):
        read_scan(path)
