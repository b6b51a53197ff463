import numpy as np

from scanmend.inference.parts.watershed import split_foreground


def test_split_foreground_separates_parts_despite_gap_in_boundary():
    maps = np.zeros((5, 12, 20), np.float32)
    maps[1, :, 9] = 0.9
    maps[1, 5, 9] = 0

    region_ids = split_foreground(maps, np.ones((12, 20), bool))

    assert len(np.unique(region_ids[:, :9])) == len(np.unique(region_ids[:, 11:])) == 1
    assert 0 < region_ids[0, 9] != region_ids[0, 10] > 0
