import numpy as np
from scipy.spatial import KDTree

from scanmend.inference.poses.neighbourhoods import index_neighbourhoods


def test_index_neighbourhoods_lists_all_points_within_radius_in_order():
    points = np.random.default_rng(0).normal(0, (3, 1, 0.2), (200, 3))

    cells, starts, indices = index_neighbourhoods.py_func(points, 0.7)

    for cell, expected in zip(cells, KDTree(points).query_ball_point(points, 0.7), strict=True):
        listed = indices[starts[cell] : starts[cell + 1]]
        assert set(expected) <= set(listed)
        assert (np.diff(listed) > 0).all()
        assert len(listed) < 100
