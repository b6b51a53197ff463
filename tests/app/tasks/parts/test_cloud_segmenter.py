from types import SimpleNamespace

import numpy as np

from scanmend.app.tasks.parts.cloud_segmenter import segment_at_point, segment_in_box


def test_segment_prefers_candidate_and_falls_back_to_geometry():
    regions = SimpleNamespace(select_convex_segment=lambda seed: np.array([seed, seed + 1]))
    candidate_ids = np.array([1, 1, 2, 2, 2, 0, 0, 0], np.uint16)
    assert segment_at_point(regions, candidate_ids, 3).tolist() == [2, 3, 4]
    assert segment_at_point(regions, candidate_ids, 6).tolist() == [6, 7]
    assert segment_in_box(regions, candidate_ids, np.array([1, 2, 3, 5]), 5).tolist() == [2, 3, 4]
    assert segment_in_box(regions, candidate_ids, np.array([5, 6]), 6).tolist() == [6]
