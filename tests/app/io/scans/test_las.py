import laspy
import pytest
from scan_files import DEPTH_METRES, VALID_POINTS, read_only_scan
from scenes import write_camera


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_read_las_uses_metres(tmp_path, suffix):
    cloud = laspy.create(point_format=0)
    cloud.header.scales = [1e-5] * 3
    cloud.x, cloud.y, cloud.z = VALID_POINTS.T
    cloud.write(tmp_path / f"a{suffix}")
    write_camera(tmp_path)
    assert read_only_scan(tmp_path).depth == pytest.approx(DEPTH_METRES, abs=1e-4)
