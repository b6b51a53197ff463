import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from scanmend.inference.geometry.kd_tree import build_kd_tree

RNG = np.random.default_rng(0)
POINTS = np.concatenate([RNG.random((900, 3)) * (1, 1, 0.1), np.full((100, 3), 0.5), RNG.normal(0, 50, (20, 3))])
POINTS = POINTS.astype(np.float32)
VALID = RNG.random(len(POINTS)) < 0.9


def test_find_nearest_matches_brute_force_with_duplicates_and_outliers():
    distances, indices = build_kd_tree(POINTS, VALID).find_nearest(POINTS, 5)
    assert VALID[indices].all()
    assert np.allclose(distances, np.sort(cdist(POINTS, POINTS[VALID]))[:, :5], atol=1e-5)
    assert np.allclose(distances, np.linalg.norm(POINTS[indices] - POINTS[:, None], axis=2), atol=1e-5)


@pytest.mark.parametrize("point_count", [0, 2])
def test_find_nearest_marks_missing_neighbours(point_count):
    distances, indices = build_kd_tree(POINTS, np.arange(len(POINTS)) < point_count).find_nearest(POINTS[:1], 3)
    assert indices[0].tolist() == [*range(point_count), *[-1] * (3 - point_count)]
    assert np.isinf(distances[0, point_count:]).all()


@pytest.mark.parametrize("radius", [0.03, 0.06, 0.1])
def test_label_components_matches_brute_force_within_mask(radius):
    mask = np.abs(POINTS[:, 0] - 0.3) > 0.06
    selected = np.flatnonzero(mask & VALID)
    expected = connected_components(cdist(POINTS[selected], POINTS[selected]) <= radius)[1]
    tree = build_kd_tree(POINTS, VALID)
    component_ids = tree.label_components(radius, mask)
    assert np.array_equal(np.flatnonzero(component_ids >= 0), selected)
    assert np.array_equal(component_ids[selected] == component_ids[selected, None], expected == expected[:, None])
    assert np.array_equal(tree.select_component(selected[0], radius, mask), selected[expected == expected[0]])
