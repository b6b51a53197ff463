import numpy as np
import pytest
from scenes import LEFT, SHAPE, create_block_ids, create_mask

from scanmend.app.tasks.parts.average_precision import Detections, build_coco_records, compute_average_precision


def test_compute_average_precision_with_one_of_two_parts_detected():
    predictions = build_coco_records(create_mask(LEFT, value=1, dtype=np.uint16), {}, {1: 0.9})
    scores = compute_average_precision([Detections(SHAPE, build_coco_records(create_block_ids(), {}, {}), predictions)])
    assert scores == pytest.approx({"box_ap": 51 / 101, "mask_ap": 51 / 101})
