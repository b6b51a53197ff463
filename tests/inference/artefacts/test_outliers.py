import numpy as np

from scanmend.inference.artefacts.outliers import compute_outlier_ratios
from scanmend.inference.geometry.kd_tree import build_kd_tree


def find_outliers(points):
    points = np.ascontiguousarray(points, np.float32)
    return compute_outlier_ratios(points, build_kd_tree(points, np.ones(len(points), bool))) > 1


def test_compute_outlier_ratios_finds_near_and_far_outliers_at_any_density():
    rng = np.random.default_rng(0)
    radii, angles = np.meshgrid(np.geomspace(1, 20, 50), np.linspace(0, 2 * np.pi, 100, endpoint=False))
    floor = np.stack([radii * np.cos(angles), radii * np.sin(angles), rng.normal(0, 0.002, radii.shape)], 2)
    # The first hovers at half the spacing of the outer floor.
    outliers = [(1.5, 0, 0.6), (0, 15, 2), *rng.uniform(30, 90, (60, 3))]
    is_outlier = find_outliers(np.vstack([floor.reshape(-1, 3), outliers]))
    assert np.flatnonzero(is_outlier).tolist() == [*range(5000, 5062)]


def test_compute_outlier_ratios_accepts_identical_points():
    assert not find_outliers(np.ones((100, 3))).any()
