import numpy as np

from scanmend.inference.parts.fragments import measure_fragments
from scanmend.inference.parts.grouping import PairConfig, merge_fragments, select_pairs


def select_bar_pairs(middle_log_depth):
    """Return the pairs of two coplanar bars, 50 pixels apart, with a surface at `middle_log_depth` between them."""
    region_ids = np.zeros((12, 90), np.int32)
    region_ids[:, :20], region_ids[:, 70:] = 1, 2
    log_depth = np.where(region_ids, 0, middle_log_depth).astype(np.float32)
    maps, features = np.zeros((5, 12, 90), np.float32), np.zeros((12, 90, 12), np.float32)
    larger, smaller, _ = select_pairs(measure_fragments(region_ids, maps, log_depth, features), config=PairConfig())
    return list(zip(larger, smaller, strict=True))


def test_select_pairs_bridges_occluder():
    assert select_bar_pairs(middle_log_depth=-10) == [(0, 1)]


def test_select_pairs_does_not_bridge_background():
    assert select_bar_pairs(middle_log_depth=10) == []


def test_merge_fragments_rejects_pair_with_negative_group_affinity():
    groups = merge_fragments(np.full(3, 100.0), np.array([0, 1, 0]), np.array([1, 2, 2]), np.array([5.0, 1, -5]))

    assert groups.tolist() == [0, 0, 1]
