import numpy as np
import pytest
from objects import compute_iou
from sam_stubs import IMAGE_OBJECTS, ObjectSam
from scenes import LEFT, RIGHT, SHAPE, create_mask

from scanmend import Camera, Scan
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.tasks.parts.colour_predictor import refine_with_sam

HALVES = IMAGE_OBJECTS[1:]
LABEL = np.s_[58:82, 100:130]


def refine_parts(heights, scored_windows, sam):
    """Refine parts of the classes "class 1" and so on, in a scan of blocks at (window, metres) `heights`."""
    depth = np.ones(SHAPE, np.float32)
    for window, height in heights:
        depth[window] -= height
    scan = Scan.from_depth(depth, Camera(fx=500, fy=500, cx=80, cy=60), depth_scale=1)
    part_ids = np.zeros(SHAPE, np.uint16)
    for part_id, (window, _) in enumerate(scored_windows, 1):
        part_ids[window] = part_id
    scores = {part_id: score for part_id, (_, score) in enumerate(scored_windows, 1)}
    parts = InstancePrediction.from_instance_ids(part_ids, 0.2, {key: f"class {key}" for key in scores}, scores)
    return refine_with_sam(scan, parts, lambda: sam)


def assert_instances(prediction, windows):
    assert prediction.values.max() == len(windows)
    for window in windows:
        assert compute_iou(prediction.values == prediction.values[window][10, 10], create_mask(window)) > 0.93


@pytest.mark.parametrize("image_objects", [(LABEL, RIGHT), HALVES], ids=["label", "two_colours"])
def test_refine_with_sam_keeps_doubtful_part_without_inner_depth_edge(image_objects):
    assert_instances(refine_parts([(RIGHT, 0.1)], [(RIGHT, 0.6)], ObjectSam(image_objects)), [RIGHT])


def test_refine_with_sam_splits_part_along_depth_jump():
    flush_neighbour = np.s_[50:90, 70:90]  # hides one side of the part from the depth
    prediction = refine_parts(
        [(flush_neighbour, 0.1), (HALVES[0], 0.1), (HALVES[1], 0.05)], [(RIGHT, 0.6)], ObjectSam()
    )
    assert_instances(prediction, HALVES)
    assert set(prediction.classes.values()) == {"class 1"}


def test_refine_with_sam_keeps_stepped_part_whose_whole_outline_is_sharp():
    assert_instances(refine_parts([(HALVES[0], 0.1), (HALVES[1], 0.05)], [(RIGHT, 0.6)], ObjectSam()), [RIGHT])


def test_refine_with_sam_splits_part_if_depth_resolves_no_edges():
    assert_instances(refine_parts([], [(RIGHT, 0.9)], ObjectSam()), HALVES)


def test_refine_with_sam_merges_fragments_and_keeps_classes():
    fragments = [(np.s_[50:90, 90:105], 0.7), (np.s_[50:90, 105:140], 0.6), (LEFT, 0.9)]
    prediction = refine_parts([], fragments, ObjectSam([LEFT, RIGHT]))
    assert_instances(prediction, [LEFT, RIGHT])
    assert [prediction.classes[prediction.values[pixel]] for pixel in ((70, 95), (50, 40))] == ["class 2", "class 3"]


def test_refine_with_sam_returns_confident_and_weak_parts_without_prompting():
    prediction = refine_parts([(RIGHT, 0.1)], [(RIGHT, 0.95), (LEFT, 0.1)], sam=None)
    assert np.array_equal(prediction.candidate_ids, create_mask(RIGHT, value=1) + create_mask(LEFT, value=2))
    assert prediction.scores == {1: 0.95, 2: 0.1}
