import numpy as np
from objects import compute_iou, create_camera_poses, write_image_set

from scanmend import read_image_set
from scanmend.app.editing.sam_predictor import MaskCandidate
from scanmend.app.photogrammetry.mask_propagation import propagate_mask


class AmbiguousPredictor:
    """Returns three candidates for every prompt: a part of the object, the object, and the whole image."""

    def __init__(self, mask):
        self.shape = mask.shape
        detail = mask * (np.arange(len(mask))[:, None] > 62)
        self.candidates = [
            MaskCandidate(candidate - np.float32(127), 0.9) for candidate in (detail, mask, np.full_like(mask, 255))
        ]

    def predict_candidates(self, _prompt):
        return self.candidates


def test_propagate_mask_selects_same_object_in_every_image(tmp_path):
    images = read_image_set(write_image_set(tmp_path / "thing"))
    mosaic = propagate_mask(images, 3, images.get_mask(3) > 0, lambda index: AmbiguousPredictor(images.get_mask(index)))
    assert (
        min(compute_iou(images.get_tile(mosaic, index), images.get_mask(index)) for index in images.active_indices) == 1
    )


def test_propagate_mask_repairs_image_with_only_partial_candidate(tmp_path):
    images = read_image_set(write_image_set(tmp_path / "thing", create_camera_poses(10)))
    predictors = {index: AmbiguousPredictor(images.get_mask(index)) for index in images.active_indices}
    del predictors[6].candidates[1:]
    assert compute_iou(predictors[6].candidates[0].logits > 0, images.get_mask(6)) < 0.8
    mosaic = propagate_mask(images, 3, images.get_mask(3) > 0, predictors.__getitem__)
    assert compute_iou(images.get_tile(mosaic, 6), images.get_mask(6)) > 0.85
