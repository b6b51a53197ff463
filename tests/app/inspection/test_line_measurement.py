import numpy as np
import pytest
from scenes import SHAPE, create_blocks_scan

from scanmend.app.inspection.line_measurement import measure_line

HOLE_ROW = 7 * SHAPE[1]
"""The flat index of the start of a row whose columns 5 to 9 have no depth."""


def test_measure_line_reports_offset_and_profile():
    measurement = measure_line(create_blocks_scan(), 60 * SHAPE[1] + 80, 60 * SHAPE[1] + 40)
    assert measurement.offset == pytest.approx((-0.18, 0, -0.1), abs=1e-6)
    distances, depths = measurement.profile
    assert (distances[10], depths[10], depths[-1]) == pytest.approx((0.05, 1, 0.9))


def test_measure_line_spans_hole():
    measurement = measure_line(create_blocks_scan(), HOLE_ROW, HOLE_ROW + 20)
    assert measurement.skipped_counts == (0, 0) and np.isnan(measurement.profile[1]).sum() == 5


def test_measure_line_reports_end_without_depth():
    measurement = measure_line(create_blocks_scan(), HOLE_ROW + 6, HOLE_ROW + 20)
    assert (measurement.end_pixels, measurement.skipped_counts) == ((HOLE_ROW + 10, HOLE_ROW + 20), (4, 0))
    assert measure_line(create_blocks_scan(), HOLE_ROW + 20, HOLE_ROW + 6).skipped_counts == (0, 4)


def test_measure_line_needs_two_points():
    assert measure_line(create_blocks_scan(), HOLE_ROW + 5, HOLE_ROW + 10) is None
