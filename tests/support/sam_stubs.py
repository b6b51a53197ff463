"""Stubs of `SamPredictor` for the image of `create_blocks_scan`."""

import cv2
import numpy as np
from scenes import LEFT, SHAPE, create_mask

from scanmend.app.editing.sam_predictor import MaskCandidate, SamPredictor

IMAGE_OBJECTS = LEFT, np.s_[50:90, 90:115], np.s_[50:90, 115:140]
"""The windows of the objects in the colour image, where the right block is two objects."""


class ObjectSam(SamPredictor):
    """Returns three candidates: nine pixels, the first of `windows`, and the whole image.

    The first two are at the click, or at the centre of the box.
    """

    def __init__(self, windows=IMAGE_OBJECTS):
        self.shape = SHAPE
        self.predict_candidates = self.refine_candidates
        self._masks = [create_mask(window) for window in windows]

    def downsample_mask(self, mask):
        return cv2.resize(mask.astype(np.float32), (256, 256), interpolation=cv2.INTER_AREA)

    def refine_candidates(self, prompt, previous=None):
        x, y = map(round, np.reshape(prompt.box, (2, 2)).mean(0) if prompt.box else prompt.positive_points[0])
        object_mask = next((mask for mask in self._masks if mask[y, x]), create_mask())
        masks = create_mask(np.s_[y - 1 : y + 2, x - 1 : x + 2]), object_mask, np.ones(SHAPE)
        return [
            MaskCandidate(20 * self.downsample_mask(mask > 0) - 10, score)
            for mask, score in zip(masks, (0.5, 0.95, 0.9), strict=True)
        ]


class WholeImageSam(SamPredictor):
    """Returns the whole image as its only candidate."""

    def __init__(self):
        self.shape = SHAPE
        self.predict_candidates = lambda _: [MaskCandidate(np.ones(SHAPE, np.float32), 1)]

    def downsample_mask(self, mask):
        return mask.astype(np.float32)
