import struct

import numpy as np
import pytest
from scan_files import DEPTH_METRES, POINTS, VALID_POINTS, encode_xyz_ply
from scenes import CAMERA

from scanmend import read_scan


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_read_ply_keeps_phoxi_grid(tmp_path, encoding):
    content = encode_xyz_ply(
        POINTS * 1000,
        "obj_info Photoneo PLY PointCloud ( Width = 161; Height = 121)",
        encoding=encoding,
        extra_header=["element camera 1", "property float view_px"],
        extra_body=b"1\n" if encoding == "ascii" else bytes(4),
    )
    (tmp_path / "a.ply").write_bytes(content)
    scan = read_scan(tmp_path / "a.ply")
    np.testing.assert_allclose(scan.depth, DEPTH_METRES, rtol=1e-5)
    assert scan.assumed == ("unit: millimetres",)
    assert scan.camera.fx == pytest.approx(200, abs=0.01)


def test_read_ply_infers_zivid_grid_from_point_count(tmp_path):
    points = CAMERA.unproject_depth(np.full((512, 612), 12, np.float32)).reshape(-1, 3)
    (tmp_path / "a.ply").write_bytes(encode_xyz_ply(points, "comment Zivid Point Cloud"))
    scan = read_scan(tmp_path / "a.ply")
    assert (scan.shape, scan.assumed) == ((512, 612), ())
    assert scan.depth[0, 0] == pytest.approx(0.012)


def test_read_ply_restores_realsense_grid(tmp_path):
    face_header, face = ["element face 1", "property list uchar int vertex_indices"], struct.pack("<B3i", 3, 0, 1, 2)
    content = encode_xyz_ply(VALID_POINTS * (1, -1, -1), extra_header=face_header, extra_body=face)
    (tmp_path / "a.ply").write_bytes(content)
    scan = read_scan(tmp_path / "a.ply")
    np.testing.assert_allclose(scan.depth, DEPTH_METRES, rtol=1e-5)
    assert scan.source_pixels.tolist() == np.flatnonzero(DEPTH_METRES).tolist()


def test_read_ply_orients_range_grid_upright(tmp_path):
    rows, columns = np.mgrid[:20, :30]
    points = np.column_stack([columns.ravel() * 0.001, rows.ravel() * 0.001, (rows.ravel() >= 15) * 0.004])[1:]
    content = encode_xyz_ply(
        points,
        "obj_info num_cols 30",
        "obj_info num_rows 20",
        encoding="ascii",
        extra_header=["element range_grid 600", "property list uchar int vertex_indices"],
        extra_body=b"0\n" + b"".join(b"1 %d\n" % index for index in range(599)),
    )
    (tmp_path / "a.ply").write_bytes(content)
    scan = read_scan(tmp_path / "a.ply")
    assert not scan.valid[19, 0]
    assert scan.depth[10, 5] - scan.depth[0, 5] == pytest.approx(0.004, abs=1e-5)
    np.testing.assert_allclose(scan.source_transform @ (*scan.points[0, 5], 1), (0.005, 0.019, 0.004, 1), atol=1e-6)
