"""Propagate the mask of one image to all the others, with SAM and the cameras."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.photo import Photo
from scanmend.app.editing.sam_predictor import SamPredictor
from scanmend.app.photogrammetry.lattice import ProjectedLattice
from scanmend.app.photogrammetry.mask_consistency import enforce_mask_consistency
from scanmend.app.photogrammetry.preprocessing import ensure_cameras
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.inference.sam.prompt import Prompt
from scanmend.inference.voxels.views import GridBounds

PredictorFactory = Callable[[int], SamPredictor]
"""Returns the SAM predictor of the image at an index."""


@dataclass(frozen=True, kw_only=True)
class PropagationConfig:
    """Parameters of mask propagation."""

    lattice_resolution: int = 64
    bounds_margin_factor: float = 1.7
    """Edge length of the search volume, relative to the object's size in the source image."""
    click_count: int = 5
    """Click prompts per image. Several are needed because some miss a thin object."""
    min_candidate_score: float = 0.5
    """Predicted IoU that a candidate mask must exceed."""
    min_carving_consistency: float = 0.8
    """Consistency that a mask must exceed to constrain the remaining images."""


_DEFAULT_CONFIG = PropagationConfig()


def propagate_mask(
    images: ImageSet,
    source_index: int,
    mask: np.ndarray,
    get_predictor: PredictorFactory,
    progress_callback: ProgressCallback = ignore_progress,
    *,
    config: PropagationConfig = _DEFAULT_CONFIG,
) -> np.ndarray:
    """Return a uint8 mosaic of masks, propagated from the H x W boolean `mask` of the image at `source_index`.

    Images are visited in order of similarity of view direction. In each, SAM is prompted where the visual hull
    projects, and the candidate that is most consistent with the earlier masks is selected.
    """
    images = ensure_cameras(images, progress_callback)
    photos = {index: photo for index, photo in enumerate(images.photos) if photo.camera}
    if source_index not in photos:
        raise ScanmendError(
            f"Cannot propagate the mask of {images.photos[source_index].name}: "
            "no camera could be estimated for that image. Mask each image separately."
        )
    if not mask.any():
        raise ScanmendError(f"The mask of {images.photos[source_index].name} is empty. Select the object in it first.")
    masks = {source_index: mask * np.uint8(255)}
    lattice = ProjectedLattice(
        photos, _estimate_bounds(mask, source_index, photos, config.bounds_margin_factor), config.lattice_resolution
    )
    coarse_masks: dict[int, np.ndarray] = {}

    def carve_with_mask(index: int) -> None:
        coarse_masks[index] = lattice.downsample_mask(index, photos[index].undistort_image(masks[index]))
        # Dilate the mask before carving, to tolerate small errors in it.
        dilated = cv2.dilate(lattice.to_image(index, coarse_masks[index]), np.ones((3, 3), np.uint8))
        lattice.retain_points(np.append(dilated > 0, True)[lattice.pixels[index]])

    carve_with_mask(source_index)
    for index in progress_callback(_order_by_similarity(source_index, photos), len(photos) - 1):
        candidates = list(_generate_candidates(lattice, index, get_predictor(index), config))
        consistencies = [
            _compute_consistency(lattice, coarse_masks, index, photos[index].undistort_image(candidate))
            for candidate in candidates
        ]
        masks[index] = candidates[int(np.argmax(consistencies))] if candidates else images.get_mask(index)
        if max(consistencies, default=0) > config.min_carving_consistency:
            carve_with_mask(index)
    # Stored masks count as user-edited and are never repaired, so repair SAM's errors now.
    masks |= enforce_mask_consistency(images.replace_masks(masks), trusted_indices=[source_index])[0]
    return images.assemble_mask_mosaic({images.photos[index].name: image_mask for index, image_mask in masks.items()})


def _estimate_bounds(mask: np.ndarray, source_index: int, photos: dict[int, Photo], margin_factor: float) -> GridBounds:
    """Return bounds on the ray through the centre of `mask`, at the depth closest to all cameras' optical axes."""
    camera = photos[source_index].camera
    assert camera
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    ray = np.linalg.solve(camera.projection[:, :3], (x + width / 2, y + height / 2, 1))
    planes = np.concatenate([photo.camera.pose[:2] for photo in photos.values() if photo.camera])
    slopes, offsets = planes[:, :3] @ ray, planes @ np.append(camera.position, 1)
    depth = abs(slopes @ offsets) / (slopes @ slopes)
    return GridBounds(
        camera.position + depth * ray, float(margin_factor * max(width, height) * depth / camera.focal_length)
    )


def _order_by_similarity(source_index: int, photos: dict[int, Photo]) -> Iterator[int]:
    """Yield the other image indices, each time the one whose view direction is closest to that of a visited image."""
    directions = {index: photo.camera.pose[2, :3] for index, photo in photos.items() if photo.camera}
    similarities = {
        index: direction @ directions[source_index] for index, direction in directions.items() if index != source_index
    }
    while similarities:
        next_index = max(similarities, key=similarities.__getitem__)
        del similarities[next_index]
        similarities = {
            index: max(similarity, directions[index] @ directions[next_index])
            for index, similarity in similarities.items()
        }
        yield next_index


def _generate_candidates(
    lattice: ProjectedLattice, index: int, predictor: SamPredictor, config: PropagationConfig
) -> Iterator[np.ndarray]:
    """Yield H x W uint8 masks for the bounding box of the lattice's projection, and for clicks where it is densest."""
    width, height = lattice.sizes[index]
    counts = np.bincount(lattice.pixels[index], minlength=width * height + 1)[:-1].reshape(height, width)
    thickness = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 1)
    x, y, box_width, box_height = cv2.boundingRect((thickness > 0.5).view(np.uint8))
    if not box_width:
        return
    scale = predictor.shape[1] / width
    prompts = [Prompt(box=(x * scale, y * scale, (x + box_width) * scale - 1, (y + box_height) * scale - 1))]
    for _ in range(config.click_count):
        column, row = cv2.minMaxLoc(thickness)[3]
        click = (column + 0.5) * scale - 0.5, (row + 0.5) * predictor.shape[0] / height - 0.5
        prompts.append(Prompt((click,)))
        cv2.circle(thickness, (column, row), max(box_width, box_height) // 8 + 1, 0, cv2.FILLED)
    for prompt in prompts:
        for candidate in predictor.predict_candidates(prompt):
            if candidate.score > config.min_candidate_score:
                yield candidate.to_mask(predictor.shape) * np.uint8(255)


def _compute_consistency(
    lattice: ProjectedLattice, coarse_masks: dict[int, np.ndarray], index: int, mask: np.ndarray
) -> float:
    """Score from 0 to 1 how well the points that `mask` retains cover both it and the earlier `coarse_masks`."""
    candidate = lattice.downsample_mask(index, mask)
    retained_points = candidate[lattice.pixels[index]]

    def compute_coverage(image_index: int, coarse_mask: np.ndarray) -> float:
        return np.count_nonzero(coarse_mask & lattice.compute_silhouette(image_index, retained_points)) / max(
            int(np.count_nonzero(coarse_mask)), 1
        )

    return float(
        compute_coverage(index, candidate)
        * np.mean([compute_coverage(image_index, coarse_mask) for image_index, coarse_mask in coarse_masks.items()])
    )
