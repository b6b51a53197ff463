import numpy as np

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.editing.error_regions import find_cloud_error_regions, list_connected_regions


def test_list_connected_regions_of_cloud_is_largest_first():
    points = np.column_stack([np.arange(1000) / 1000, np.arange(1000) % 2 / 1000, np.ones(1000)])
    cloud, mask = PointCloud.from_points(points), np.zeros(1000, bool)
    assert list_connected_regions(cloud, mask) == []
    mask[100:110] = mask[500:600] = True
    assert [region.tolist() for region in list_connected_regions(cloud, mask)] == [
        [*range(500, 600)],
        [*range(100, 110)],
    ]
    boxes = find_cloud_error_regions(cloud, 2 * mask.view(np.uint8))
    np.testing.assert_allclose([box[0] for box in boxes], [0.5, 0.1], atol=0.01)
