import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud
from scan_files import POINTS
from scenes import SHAPE

from scanmend import read_scan


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_read_pcd_accepts_pypcd4_output(tmp_path, encoding):
    points = np.where(POINTS.any(axis=1, keepdims=True), POINTS, np.nan)
    cloud = PointCloud.from_xyzi_points(np.column_stack([points, np.arange(len(points)) % 2]))
    cloud.metadata.width, cloud.metadata.height = SHAPE[::-1]
    cloud.save(tmp_path / "a.pcd", encoding)
    scan = read_scan(tmp_path / "a.pcd")
    np.testing.assert_allclose(scan.points.reshape(-1, 3), POINTS, atol=1e-6)
    assert scan.picture[0, :3].tolist() == [0, 255, 0]
