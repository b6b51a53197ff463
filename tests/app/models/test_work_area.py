import numpy as np
import pytest

from scanmend import Camera, Scan
from scanmend.app.models.work_area import add_work_area, find_work_areas
from scanmend.app.tasks.workcell_filter import WorkcellFilter, convert_to_box


def test_find_work_areas_gives_one_for_each_bin():
    depth = np.ones((120, 200), np.float32)
    depth[20:100, 10:90] = depth[20:100, 120:190] = 0.9
    depth[25:95, 15:85] = depth[25:95, 125:185] = 1
    scan = Scan.from_depth(depth, Camera(200.0, 200.0, 99.5, 59.5), depth_scale=1)
    left, right = find_work_areas(scan)
    assert (left.centre[0], right.centre[0]) == pytest.approx((-0.225, 0.25), abs=0.02)
    is_outside = WorkcellFilter((convert_to_box(left), convert_to_box(right))).mask_outside(scan)
    assert is_outside[60, [50, 105, 150]].tolist() == [False, True, False]
    redrawn = right.model_copy(update={"size": (0.1, 0.1, 0.1)})
    assert add_work_area((left, right), redrawn) == (redrawn, left)
