from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scenes import SHAPE, create_blocks_scan, create_mask

from scanmend.app.editing.selection import find_nearest_valid_pixel, select_stroke

POSITIONS = st.tuples(st.floats(-20, 180), st.floats(-20, 140)).map(np.array)


def test_find_nearest_valid_pixel_snaps_only_near_hole_boundary():
    scan = create_blocks_scan()
    scan = replace(scan, depth=scan.depth * (create_mask(np.s_[10:30, 20:40]) == 0))
    clicks = [(12, 30), (20, 30), (50, 50)]
    snapped = [divmod(find_nearest_valid_pixel(scan, row * SHAPE[1] + column), SHAPE[1]) for row, column in clicks]
    assert snapped == [(9, 30), (20, 30), (50, 50)]


@given(st.integers(5, 500), POSITIONS, POSITIONS)
def test_select_stroke_has_no_gaps(diameter, start, end):
    pixels = set(select_stroke(SHAPE, start, end, diameter).tolist())
    for x, y in np.floor(np.linspace(start, end, 300)).astype(int):
        assert y * SHAPE[1] + x in pixels or not (0 <= x < SHAPE[1] and 0 <= y < SHAPE[0])
