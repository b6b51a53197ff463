"""Preprocess an image set for reconstruction: estimate missing cameras, and make the masks consistent."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from scanmend.app.core.assumptions import Assumption, AssumptionKind, find_assumption
from scanmend.app.core.image_set import ImageSet
from scanmend.app.photogrammetry.camera_estimation import estimate_cameras, is_estimation_possible
from scanmend.app.photogrammetry.camera_notes import describe_estimate, format_photo_names
from scanmend.app.photogrammetry.mask_consistency import enforce_mask_consistency
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.utils.progress import ProgressCallback, ignore_progress, name_stage

if TYPE_CHECKING:
    from scanmend.inference.sam.model import Sam


def ensure_cameras(images: ImageSet, progress_callback: ProgressCallback = ignore_progress) -> ImageSet:
    """Return `images` with recovered cameras, unless it has cameras. Photos that get no camera become inactive.

    If the cameras cannot be recovered or verified, an `UNVERIFIED_CAMERAS` assumption gives the reason.
    """
    has_failed = find_assumption(images.assumptions, AssumptionKind.UNVERIFIED_CAMERAS) is not None
    if images.has_cameras or has_failed or not is_estimation_possible(images.photos):
        return images
    estimate = estimate_cameras(images, progress_callback)
    images = replace(images, assumptions=(*images.assumptions, *describe_estimate(estimate, images.photos)))
    if not (cameras := estimate.cameras):
        return images
    photos = tuple(
        photo.replace_camera(camera=cameras[index]) if index in cameras else photo
        for index, photo in enumerate(images.photos)
    )
    used_indices = tuple(index for index in images.active_indices if index in cameras) or tuple(sorted(cameras))
    return replace(images, photos=photos, active_indices=used_indices, has_recovered_cameras=True)


def preprocess_image_set(
    images: ImageSet,
    progress_callback: ProgressCallback = ignore_progress,
    get_sam: Callable[[], Sam | None] = lambda: None,
) -> ImageSet:
    """Return `images` with cameras and consistent masks. Renderings in the 3D-R2N2 layout are exact, and are unchanged.

    `get_sam` is called only if all masks are automatic and some are inconsistent. It may return None.
    """
    if images.is_preprocessed or images.is_centred:
        return images
    images = ensure_cameras(images, progress_callback)
    progress_callback = name_stage(progress_callback, "Computing the masks")
    list(progress_callback(parallel_map_strict(images.get_mask, images.active_indices), len(images.active_indices)))
    is_automatic = images.corrected_masks is None and all(
        images.photos[index].source_mask is None for index in images.active_indices
    )
    images, inconsistent_indices = _apply_reconciled_masks(images)
    assumptions = []
    if is_automatic and inconsistent_indices and (sam := get_sam()):
        from scanmend.app.photogrammetry.mask_refinement import refine_masks_with_sam

        images, inconsistent_indices = _apply_reconciled_masks(refine_masks_with_sam(images, sam, progress_callback))
        description = "masks: predicted by SAM, as the background is not uniform"
        assumptions.append(Assumption(AssumptionKind.PREDICTED_MASKS, description))
    if inconsistent_indices:
        names = format_photo_names(images.photos, inconsistent_indices)
        description = f"masks that were inconsistent with the other views, and were repaired: {names}"
        assumptions.append(Assumption(AssumptionKind.REPAIRED_MASKS, description))
    return replace(images, is_preprocessed=True, assumptions=(*images.assumptions, *assumptions))


def _apply_reconciled_masks(images: ImageSet) -> tuple[ImageSet, list[int]]:
    """Return `images` with repaired masks, and the indices of the masks that were inconsistent."""
    repaired_masks, inconsistent_indices = enforce_mask_consistency(images)
    if not repaired_masks:
        return images, inconsistent_indices
    return images.replace_masks(repaired_masks), inconsistent_indices
