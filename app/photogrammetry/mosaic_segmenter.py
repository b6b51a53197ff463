"""Segment the mosaic of an image set from clicks and boxes."""

from functools import lru_cache

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.editing.sam_predictor import SamPredictor
from scanmend.app.io.sam_weights import find_sam, load_sam
from scanmend.app.photogrammetry.mask_propagation import propagate_mask
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.inference.sam.prompt import Pixel, Prompt


class MosaicSegmenter:
    """Segments the images of a set with an installed SAM, which embeds each image when it is first prompted."""

    def __init__(self, images: ImageSet) -> None:
        self._images = images
        self._get_predictor = lru_cache(maxsize=4)(self._create_predictor)

    def predict_mask(self, prompt: Prompt) -> np.ndarray:
        """Return a boolean mask of the mosaic for a `prompt` in mosaic pixels.

        Only the image that contains the box's centre, or else the first click, is segmented.
        """
        mosaic = np.zeros(self._images.shape, bool)
        anchor = np.reshape(prompt.box, (2, 2)).mean(axis=0) if prompt.box else prompt.positive_points[0]
        for index, (x, y, width, height) in enumerate(self._images.tiles.values()):
            if x <= anchor[0] < x + width and y <= anchor[1] < y + height:
                image_prompt = _translate_prompt(prompt, (x, y), (width, height))
                self._images.get_tile(mosaic, index)[:] = self._get_predictor(index).segment_object(image_prompt)
        return mosaic

    def propagate_mask(
        self, index: int, mask: np.ndarray, progress_callback: ProgressCallback = ignore_progress
    ) -> np.ndarray:
        """Return a uint8 mosaic of masks, propagated from the H x W boolean `mask` of image `index`."""
        return propagate_mask(self._images, index, mask, self._get_predictor, progress_callback)

    def _create_predictor(self, index: int) -> SamPredictor:
        if (model_directory := find_sam()) is None:
            raise ScanmendError("Clicks on photos need SAM. Choose Model > Use images for clicks.")
        return SamPredictor(load_sam(model_directory), self._images.photos[index].pixels[..., :3])


def _translate_prompt(prompt: Prompt, origin: Pixel, size: Pixel) -> Prompt:
    """Convert `prompt` from mosaic pixels to those of the tile at `origin`, clamped to its (width, height) `size`."""

    def translate_points(clicks: tuple[Pixel, ...]) -> tuple[Pixel, ...]:
        return tuple((x, y) for x, y in (np.reshape(clicks, (-1, 2)) - origin).clip(0, np.subtract(size, 1)).tolist())

    corners = translate_points((prompt.box[:2], prompt.box[2:])) if prompt.box else None
    return Prompt(
        translate_points(prompt.positive_points),
        translate_points(prompt.negative_points),
        (*corners[0], *corners[1]) if corners else None,
    )
