"""Enforce multi-view consistency of masks, so that one wrong mask cannot carve away the object."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.photogrammetry.lattice import ProjectedLattice
from scanmend.inference.voxels.views import CameraSource, GridBounds, crop_object, estimate_initial_bounds

_DILATION_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, kw_only=True)
class ConsistencyConfig:
    """Parameters of the multi-view consistency check of masks."""

    min_image_count: int = 5
    """With fewer non-empty masks, a majority against one mask is unreliable."""
    bounds_margin_factor: float = 1.15
    lattice_resolutions: tuple[int, ...] = (40, 80)
    """The coarse pass tightens the initial bounds, which outliers in the masks enlarge."""
    max_outlier_fraction: float = 0.4
    """Fraction of the masks that may wrongly exclude a point."""
    inconsistent_area_fraction: float = 0.06
    """A mask is inconsistent if repairing it changes more than this fraction of the object's area."""
    contour_tolerance: float = 1.2
    """Coarse pixels by which a mask may differ from the solid's silhouette."""


_DEFAULT_CONFIG = ConsistencyConfig()


def _estimate_bounds(images: ImageSet, indices: Collection[int], margin_factor: float) -> GridBounds:
    """Estimate the object's bounds from the images at `indices`, which must have cameras and non-empty masks."""
    crop_projections = []
    for index in indices:
        camera = images.photos[index].camera
        assert camera
        crop_projections.append(crop_object(images.get_image(index)).pixel_to_crop @ camera.projection)
    bounds = estimate_initial_bounds(np.stack(crop_projections), CameraSource.CALIBRATED)
    return GridBounds(bounds.centre, margin_factor * bounds.side)


def enforce_mask_consistency(
    images: ImageSet, trusted_indices: Collection[int] | None = None, *, config: ConsistencyConfig = _DEFAULT_CONFIG
) -> tuple[dict[int, np.ndarray], list[int]]:
    """Return repaired H x W uint8 masks by image index, and the indices of the masks that were inconsistent.

    Masks at `trusted_indices`, by default those that the user edited, never change. A mask from a file changes only if
    it is inconsistent.
    """
    masks = {index: images.get_mask(index) for index in images.active_indices if images.photos[index].camera}
    nonempty_indices = [index for index, mask in masks.items() if mask.max() > 127]
    if len(nonempty_indices) < config.min_image_count:
        return {}, []
    photos = {index: images.photos[index] for index in masks}
    fixed_indices = [
        index
        for index in masks
        if (_is_user_edited(images, index) if trusted_indices is None else index in trusted_indices)
    ]
    bounds = _estimate_bounds(images, nonempty_indices, config.bounds_margin_factor)
    for resolution in config.lattice_resolutions:
        lattice = ProjectedLattice(photos, bounds, resolution)
        coarse_masks = {
            index: lattice.downsample_mask(
                index, photos[index].undistort_image(mask), extends_outside=_touches_border(mask)
            )
            for index, mask in masks.items()
        }
        solid = _select_object_points(
            lattice, coarse_masks, fixed_indices, int(config.max_outlier_fraction * len(masks))
        )
        if not solid.any():
            return {}, []
        bounds = lattice.compute_bounds(solid)

    repaired_masks, inconsistent_indices = {}, []
    for index in sorted(masks.keys() - fixed_indices):
        mask = masks[index]
        silhouette = lattice.to_image(index, lattice.compute_silhouette(index, solid))
        repaired = _repair_mask(mask, silhouette, config.contour_tolerance)
        changed_area = np.count_nonzero(repaired != mask)
        is_inconsistent = changed_area > config.inconsistent_area_fraction * np.count_nonzero(repaired)
        if is_inconsistent:
            inconsistent_indices.append(index)
        if is_inconsistent or photos[index].source_mask is None:
            repaired_masks[index] = repaired
    return repaired_masks, inconsistent_indices


def _touches_border(mask: np.ndarray) -> bool:
    return bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())


def _is_user_edited(images: ImageSet, index: int) -> bool:
    """Return whether the user has changed the mask of image `index`."""
    if images.corrected_masks is None:
        return False
    return not np.array_equal(images.get_mask(index) > 127, images.photos[index].mask > 127)


def _select_object_points(
    lattice: ProjectedLattice, masks: dict[int, np.ndarray], trusted_indices: list[int], max_outlier_count: int
) -> np.ndarray:
    """Return a boolean selection of the object's points, after removing the impossible ones from `lattice`.

    The selection starts with the points inside all coarse `masks`. A point that some masks exclude is added if it
    explains uncovered foreground in a greater number of masks. Points with fewer exclusions are tried first.
    """
    exclusion_counts = np.sum(
        [~masks[index][pixels] for index, pixels in lattice.pixels.items()], axis=0, dtype=np.int16
    )
    is_possible = exclusion_counts <= max_outlier_count
    for index in trusted_indices:
        is_possible &= masks[index][lattice.pixels[index]]
    lattice.retain_points(is_possible)
    exclusion_counts = exclusion_counts[is_possible]

    solid = exclusion_counts == 0
    for exclusion_count in range(1, max_outlier_count + 1):
        candidates = np.flatnonzero(exclusion_counts == exclusion_count)
        support_counts = np.zeros(len(candidates), np.int16)
        for index, pixels in lattice.pixels.items():
            explained = cv2.dilate(lattice.to_image(index, lattice.compute_silhouette(index, solid)), _DILATION_KERNEL)
            support_counts += (masks[index] & np.append(explained == 0, False))[pixels[candidates]]
        solid[candidates[support_counts > exclusion_count]] = True
    return solid


def _repair_mask(mask: np.ndarray, silhouette: np.ndarray, tolerance: float) -> np.ndarray:
    """Return `mask` corrected to the coarse `silhouette`, except within `tolerance` coarse pixels of its contour."""
    size = mask.shape[1], mask.shape[0]
    kernel_size = 2 * math.ceil(tolerance * size[0] / silhouette.shape[1]) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size))
    expected = (cv2.resize(silhouette * np.uint8(255), size) > 127).view(np.uint8)
    missing = cv2.morphologyEx(expected & (mask < 128), cv2.MORPH_OPEN, kernel)
    return np.where(missing, np.uint8(255), mask * cv2.dilate(expected, kernel))
