import numpy as np
import pytest
from scenes import LEFT, RIGHT, create_block_ids, create_mask

from scanmend.app.tasks.parts.geometry_segmenter import exclude_other_parts, is_background
from scanmend.inference.sam.prompt import Prompt

GAP = np.s_[50:70, 60:90]


@pytest.mark.parametrize(
    ("region", "expected"),
    [(np.s_[5:-5, 5:-5], True), (np.s_[:25], True), (np.s_[:3], False), (np.s_[:80, :80], False)],
)
def test_is_background_by_area_and_edges(region, expected):
    assert is_background(create_mask(region) > 0) == expected


@pytest.mark.parametrize(
    ("clicks", "expected"),
    [([(70, 60)], [GAP]), ([(40, 50)], [GAP, LEFT]), ([(40, 50), (110, 70)], [GAP, LEFT, RIGHT])],
)
def test_exclude_other_parts_keeps_clicked_parts(clicks, expected):
    mask = exclude_other_parts(create_mask(LEFT, GAP, RIGHT) > 0, create_block_ids(), Prompt(tuple(clicks)), None)
    assert np.array_equal(mask, create_mask(*expected) > 0)


def test_exclude_other_parts_keeps_mutually_overlapping_part():
    mask = create_mask(LEFT, GAP) > 0
    assert np.array_equal(exclude_other_parts(mask, create_block_ids(), Prompt(((70, 60),)), None), mask)
