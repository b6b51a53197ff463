from dataclasses import replace

import numpy as np
from scenes import CAMERA, SHAPE

from scanmend import Scan
from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.multiview.holdout import select_validation_views


def create_turntable(degrees):
    scan = Scan.from_depth(np.ones(SHAPE, np.float32), CAMERA)
    positions = [np.array([np.sin(angle), 0, np.cos(angle)]) for angle in np.radians(degrees)]
    return [
        replace(scan, pose=compute_look_at_pose(position, np.zeros(3), np.array([0, 1, 0]))) for position in positions
    ]


def test_select_validation_views_is_an_arc_whatever_the_file_order():
    degrees = np.random.default_rng(0).permutation(20) * 10
    selected = np.sort(degrees[select_validation_views(create_turntable(degrees), 0.2)])
    assert np.diff(selected).tolist() == [10, 10, 10]


def test_select_validation_views_prefers_separated_group():
    assert select_validation_views(create_turntable([0, 10, 20, 120, 130, 30, 40, 50, 60, 70]), 0.2) == [3, 4]
