import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components

from scanmend.inference.artefacts.components import compute_segment_sizes, estimate_noise, label_components

LOG_DEPTHS = arrays(np.float32, (6, 7), elements=st.sampled_from([0, 1, 2, 3, 5, 8, 1e9]))


def label_graph(log_depth, max_step, max_pixel_distance):
    pixels = np.argwhere(log_depth < 1e9)
    depths = log_depth[log_depth < 1e9]
    is_adjacent = np.linalg.norm(pixels[:, None] - pixels, axis=2) <= max_pixel_distance
    return connected_components(is_adjacent & (np.abs(depths[:, None] - depths) < max_step))[1]


@given(LOG_DEPTHS)
def test_label_components_matches_4_connected_graph(log_depth):
    expected = label_graph(log_depth, 1.5, 1)
    labels, point_counts = label_components(log_depth, 1.5)
    actual = labels[log_depth < 1e9]
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)
    np.testing.assert_array_equal(point_counts[actual], np.bincount(expected)[expected])


@given(LOG_DEPTHS)
def test_compute_segment_sizes_matches_8_connected_graph(log_depth):
    expected = label_graph(log_depth, 2.5, 1.5)
    labels, point_counts = label_components(log_depth, 1.5)
    sizes = compute_segment_sizes(log_depth, labels, point_counts, 2.5)
    np.testing.assert_array_equal(sizes[labels[log_depth < 1e9]], np.bincount(expected)[expected])


def test_estimate_noise_ignores_slope():
    log_depth = np.arange(300) * 2.0 + np.random.default_rng(0).normal(0, 0.5, (100, 300))
    assert 0.46 < estimate_noise(log_depth.astype(np.float32)) < 0.56
