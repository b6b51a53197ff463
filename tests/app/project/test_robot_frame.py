import numpy as np
import pytest
import yaml

from scanmend import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.project.robot_frame import compute_scan_to_robot, parse_camera_to_robot


@pytest.mark.parametrize(
    "text",
    [
        "[[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]]",
        "[[ 0. -1.  0. 10.]\n [ 1.  0.  0. 20.]\n [ 0.  0.  1. 30.]]",
        "0,-1,0,10,1,0,0,20,0,0,1,30,0,0,0,1",
        "T = [0,-1,0,10; 1,0,0,20; 0,0,1,30; 0,0,0,1];",
        "array([[ 0., -1., 0., 1.e+01],\n [1., 0., 0., 2.e+01],\n [0., 0., 1., 3.e+01]], dtype=float32)",
        '{"rms": 0.4, "cam2base": [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]]}',
        "%YAML:1.0\n---\nT: !!opencv-matrix\n  rows: 3\n  cols: 4\n  dt: d\n"
        "  data: [ 0., -1., 0., 10., 1.,\n    0., 0., 20., 0., 0., 1., 30. ]",
        yaml.dump({"matrix": [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]]}),
        "Camera to base [mm]\n0,0;-1,0;0,0;10,0\n1,0;0,0;0,0;20,0\n0,0;0,0;1,0;30,0",
    ],
)
def test_parse_camera_to_robot_reads_common_layouts(text):
    expected = [[0, -1, 0, 0.01], [1, 0, 0, 0.02], [0, 0, 1, 0.03], [0, 0, 0, 1]]
    assert np.allclose(parse_camera_to_robot(text, "mm"), expected)


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        ("1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3 1", "m", "transposed"),
        ("2 0 0 0\n0 1 0 0\n0 0 1 1", "m", "not a rotation"),
        ("-1 0 0 0\n0 1 0 0\n0 0 1 1", "m", "reflection"),
        ("a: [1,0,0,0,0,1,0,0,0,0,1,1]\nb: [1,0,0,0,0,1,0,0,0,0,1,-1]", "m", "there are 2"),
        ("1 0 0\n0 1 0\n0 0 1", "m", "4 finite numbers"),
        ("1 0 0 0\n0 1 0 0\n0 0 1 900", "m", "Check the unit"),
        ("1 0 0 0\n0 1 0 0\n0 0 1 0.9", "mm", "Check the unit"),
    ],
)
def test_parse_camera_to_robot_rejects_invalid_matrix(text, unit, message):
    with pytest.raises(ScanmendError, match=message):
        parse_camera_to_robot(text, unit)


def test_compute_scan_to_robot_uses_frame_of_cloud_file():
    rows, columns = np.mgrid[:60, :80]
    depth = 0.6 + 0.1 * np.sin(columns / 7) * np.cos(rows / 5)
    points = np.dstack([(columns - 39.5) / 90 * depth, (rows - 29.5) / 90 * depth, depth])

    def compute_robot_points(file_points):
        scan = Scan.from_points(file_points, depth_scale=1)
        transform = compute_scan_to_robot(np.eye(4), scan)
        return scan.points @ transform[:3, :3].T + transform[:3, 3]

    marker_points = points[..., [2, 0, 1]] + (0.3, 0.2, -0.1)
    np.testing.assert_allclose(compute_robot_points(marker_points), marker_points, atol=1e-4)
    np.testing.assert_allclose(compute_robot_points(points * (1, -1, -1)), points, atol=1e-4)
    with pytest.raises(ScanmendError, match="mirrored"):
        compute_robot_points(marker_points[:, ::-1])
