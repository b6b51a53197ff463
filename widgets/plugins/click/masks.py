"""Compute the Click tool's masks for a document. These functions run on worker threads."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.io.sam_weights import find_sam, load_sam
from scanmend.app.models.registry import load_part_model
from scanmend.app.project.project import Project
from scanmend.inference.sam.prompt import Prompt
from scanmend.widgets.session.documents import Document, ImageSetDocument, ScanDocument

if TYPE_CHECKING:
    from scanmend.app.photogrammetry.mosaic_segmenter import MosaicSegmenter
    from scanmend.app.workflows.segmenter import Segmenter

_CACHE_KEY = "click"
_MAX_PHOTO_FRACTION = 0.9
"""The largest fraction of a photo that a click may select. A photo often shows one object from close up."""


def prepare_segmenter(project: Project | None, document: ScanDocument) -> None:
    """Run the part model on the scan of `document`, and SAM too if it is installed and the scan has an image."""
    segmenter = _get_segmenter(project, document)
    if document.scan.picture is not None and not segmenter.uses_image and (sam_directory := find_sam()):
        segmenter.attach_sam(load_sam(sam_directory))


def is_sam_attached(document: ScanDocument) -> bool:
    """Return whether `prepare_segmenter` has finished with SAM for `document`. Any thread may call this."""
    return _CACHE_KEY in document.tool_cache and document.tool_cache[_CACHE_KEY].uses_image


def get_mosaic_segmenter(document: ImageSetDocument) -> MosaicSegmenter:
    """Return the segmenter of the image set of `document`, which is created on first use."""
    from scanmend.app.photogrammetry.mosaic_segmenter import MosaicSegmenter

    return document.tool_cache.setdefault(_CACHE_KEY, MosaicSegmenter(document.image_set))


def iterate_masks(
    project: Project | None, document: Document, prompt: Prompt, first_mask: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield the H x W mask for `prompt`, and then its alternatives. See `Segmenter.iterate_masks`."""
    if isinstance(document, ScanDocument):
        yield from _get_segmenter(project, document).iterate_masks(
            prompt.positive_points, prompt.negative_points, prompt.box, first_mask=first_mask
        )
        return
    from scanmend.app.tasks.parts.geometry_segmenter import is_background

    assert isinstance(document, ImageSetDocument)
    images = document.image_set
    mask = get_mosaic_segmenter(document).predict_mask(prompt)
    tiles = (images.get_tile(mask, index) for index in range(len(images.photos)))
    is_rejected = prompt.box is None and any(is_background(tile, _MAX_PHOTO_FRACTION) for tile in tiles)
    yield np.zeros_like(mask) if is_rejected else mask


def _get_segmenter(project: Project | None, document: ScanDocument) -> Segmenter:
    from scanmend.app.workflows.segmenter import Segmenter

    part_model = load_part_model(project)
    if _CACHE_KEY not in document.tool_cache:
        document.tool_cache.setdefault(_CACHE_KEY, Segmenter(document.scan, use_picture=False, part_model=part_model))
    segmenter: Segmenter = document.tool_cache[_CACHE_KEY]
    segmenter.set_part_model(part_model)
    return segmenter
