import pytest
from objects import compute_iou
from sam_stubs import IMAGE_OBJECTS, ObjectSam, WholeImageSam
from scenes import LEFT, RIGHT, create_blocks_scan, create_mask

from scanmend import ScanmendError, Segmenter


@pytest.fixture
def segmenter():
    return Segmenter(create_blocks_scan())


def test_mask_from_clicks_and_box(segmenter):
    assert compute_iou(segmenter.mask([(40, 50)]), create_mask(LEFT)) > 0.95
    assert compute_iou(segmenter.mask([(40, 50), (110, 70)]), create_mask(LEFT, RIGHT)) > 0.95
    assert compute_iou(segmenter.mask(box=(85, 45, 145, 95)), create_mask(RIGHT)) > 0.95
    split_mask = segmenter.mask([(25, 50)], [(55, 50)])
    assert split_mask[50, 25] and not split_mask[50, 55]


@pytest.mark.parametrize(("inside", "message"), [([], "a pixel"), ([(500, 3)], "outside the scan")])
def test_mask_rejects_invalid_clicks(segmenter, inside, message):
    with pytest.raises(ScanmendError, match=message):
        segmenter.mask(inside)


def test_mask_with_sam_splits_coplanar_objects(segmenter):
    segmenter._sam_predictor = ObjectSam()
    assert compute_iou(segmenter.mask([(100, 70)]), create_mask(IMAGE_OBJECTS[1])) > 0.95


@pytest.mark.parametrize("sam_predictor", [None, WholeImageSam()], ids=["geometry", "sam"])
def test_mask_omits_background(segmenter, sam_predictor):
    segmenter._sam_predictor = sam_predictor
    assert not segmenter.mask([(80, 15)]).any()
    assert 1500 < segmenter.mask([(40, 50)]).sum() < 1700


def test_iterate_masks_yields_distinct_alternatives(segmenter):
    segmenter._sam_predictor = ObjectSam()
    first_mask, second_mask = segmenter.iterate_masks([(100, 70)])
    assert compute_iou(first_mask, create_mask(IMAGE_OBJECTS[1])) > 0.95
    assert compute_iou(second_mask, create_mask(RIGHT)) > 0.95


def test_iterate_masks_extends_chosen_alternative(segmenter):
    segmenter._sam_predictor = None
    chosen_mask = create_mask(IMAGE_OBJECTS[1]) > 0
    mask = next(segmenter.iterate_masks([(100, 70), (40, 50)], first_mask=chosen_mask))
    assert compute_iou(mask, create_mask(IMAGE_OBJECTS[1], LEFT)) > 0.95
