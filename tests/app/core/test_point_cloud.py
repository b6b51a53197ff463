import numpy as np
import pytest

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.point_cloud import PointCloud


def test_from_points_keeps_source_order_and_marks_missing_points():
    points = np.array([[1, 2, 3], [0, 0, 0], [np.nan, 1, 1], [2, 0, 1], [np.inf, 0, 0]])
    cloud = PointCloud.from_points(points, colours=np.arange(5, dtype=np.uint8))
    assert cloud.shape == (5,)
    assert cloud.valid.tolist() == [True, False, False, True, False]
    assert cloud.points.tolist() == [[1, 2, 3], [0, 0, 0], [0, 0, 0], [2, 0, 1], [0, 0, 0]]
    assert cloud.colours[3].tolist() == [3, 3, 3]


def test_from_points_keeps_precision_of_map_coordinates():
    points = np.random.default_rng(0).random((500, 3)) * 40 + (500_000, 5_400_000, 300)
    cloud = PointCloud.from_points(points)
    assert np.abs(cloud.points + cloud.source_transform[:3, 3] - points).max() < 1e-5


def test_from_points_rejects_wrong_shape():
    with pytest.raises(ScanmendError, match="N x 3"):
        PointCloud.from_points(np.zeros((4, 2)))


@pytest.mark.parametrize("size", [40, 400])
def test_point_spacing_equals_pitch_of_lattice_in_millimetres(size):
    x, y = np.mgrid[:size, :size].reshape(2, -1) * 2.0
    cloud = PointCloud.from_points(np.column_stack([x, y, np.full_like(x, 900)]))
    assert cloud.point_spacing == pytest.approx(0.002, rel=0.15)
