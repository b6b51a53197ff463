import numpy as np
import pytest
from clouds import create_sphere_points, write_ply

from scanmend import Camera, PointCloud, Scan, ScanmendError, read_scan
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.ply import encode_ply

CAMERA = Camera(50, 50, 19.5, 14.5)
GRID_POINTS = CAMERA.unproject_depth(np.linspace(1, 1.2, 1200, dtype=np.float32).reshape(30, 40)).reshape(-1, 3)


@pytest.mark.parametrize("intrinsics", [None, CAMERA])
def test_read_scan_returns_all_points_of_cloud_without_grid(tmp_path, intrinsics):
    points = create_sphere_points(3000, 0.2) + np.float32([0, 0, 1])
    cloud = read_scan(write_ply(tmp_path / "a.ply", points), intrinsics=intrinsics)
    assert isinstance(cloud, PointCloud)
    np.testing.assert_array_equal(cloud.points, points)
    with pytest.raises(ScanmendError, match="point cloud without"):
        _ = cloud.depth


def test_read_scan_gives_duplicate_points_one_pixel(tmp_path):
    scan = read_scan(write_ply(tmp_path / "a.ply", np.vstack([GRID_POINTS, GRID_POINTS[[7, 500]]])))
    assert isinstance(scan, Scan)
    assert scan.source_pixels.tolist() == [*range(1200), 7, 500]


def test_read_scan_keeps_no_grid_that_hides_a_point(tmp_path):
    cloud = read_scan(write_ply(tmp_path / "a.ply", np.vstack([GRID_POINTS, 2 * GRID_POINTS[500]])))
    assert cloud.shape == (1201,)


def test_read_scan_keeps_no_stated_grid_that_omits_a_point(tmp_path):
    fields = build_records(dict(zip("xyz", np.vstack([GRID_POINTS, (0.1, 0.2, 3)]).T, strict=True)))
    (tmp_path / "a.ply").write_bytes(encode_ply(RawCloud(fields, (30, 40), np.append(np.arange(1200), -1))))
    assert read_scan(tmp_path / "a.ply").shape == (1201,)
