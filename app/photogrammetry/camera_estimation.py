"""Estimate an image set's cameras: from features where the silhouettes confirm them, and else from the silhouettes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.photo import Photo
from scanmend.app.photogrammetry.camera_cache import compute_digest, load_or_compute
from scanmend.app.photogrammetry.camera_estimate import CameraEstimate, EstimationMethod, Rejection
from scanmend.app.photogrammetry.camera_recovery import (
    MIN_RECOVERY_PHOTO_COUNT,
    Reconstruction,
    is_colmap_installed,
    reconstruct_from_features,
)
from scanmend.app.photogrammetry.upright import normalise_world_frame
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_MIN_IMAGE_SIZE = 200
"""Images whose longer side has fewer pixels contain too few features, and their silhouettes are too coarse."""
_MIN_TEXTURED_KEYPOINT_COUNT = 200
"""With fewer keypoints in the mean image, the silhouettes are tried before the slow features."""
_MIN_POINT_COUNT = 60
"""With fewer 3D points in the median image, a reconstruction only initialises the search for silhouette cameras."""
_RELIABLE_POINT_COUNT, _RELIABLE_KEYPOINT_COUNT = 150, 400
"""With fewer of either, the matches may be of similar corners, so that search must confirm the cameras."""
_MAX_DISAGREEMENT, _MAX_PHOTO_DISAGREEMENT = 3, 12
"""The median and the largest rotation, in degrees, between the cameras from features and those from silhouettes."""


def is_estimation_possible(photos: Sequence[Photo]) -> bool:
    """Return whether `photos` are many and large enough for `estimate_cameras`."""
    return len(photos) >= MIN_RECOVERY_PHOTO_COUNT and min(max(photo.full_size) for photo in photos) >= _MIN_IMAGE_SIZE


def estimate_cameras(images: ImageSet, progress_callback: ProgressCallback = ignore_progress) -> CameraEstimate:
    """Return the cameras of all photos of `images`. Results are cached under a hash of the pixels and the masks.

    A corrected mask is used only where the photo's own gives no verified camera, so that editing moves no camera that
    is verified.
    """
    photos = images.photos
    pixel_digest = compute_digest(parallel_map_strict(lambda photo: photo.pixels, photos))

    def estimate_with_masks(masks: list[np.ndarray]) -> CameraEstimate:
        key = f"estimate-{pixel_digest}-{compute_digest(mask > 127 for mask in masks)}-{is_colmap_installed():d}"
        run_estimation = partial(_run_estimation, photos, masks, pixel_digest, progress_callback)
        return CameraEstimate.from_json(load_or_compute(key, lambda: run_estimation().to_json()))

    masks = list(parallel_map_strict(lambda photo: photo.mask, photos))
    estimate = estimate_with_masks(masks)
    if images.corrected_masks is not None and (estimate.rejection or estimate.photo_rejections):
        for index in range(len(photos)) if estimate.rejection else estimate.photo_rejections:
            masks[index] = images.get_mask(index)
        estimate = estimate_with_masks(masks)
    # The fit of an evenly spaced turntable resolves what the silhouettes alone leave ambiguous.
    is_superseded = images.turntable and estimate.rejection and estimate.method is EstimationMethod.SILHOUETTES
    return replace(estimate, cameras={}) if is_superseded else estimate


def _run_estimation(
    photos: Sequence[Photo], masks: list[np.ndarray], pixel_digest: str, progress_callback: ProgressCallback
) -> CameraEstimate:
    # These modules import numba and SciPy, which a cached result does not need.
    from scanmend.app.photogrammetry.feature_verification import verify_reconstruction
    from scanmend.app.photogrammetry.silhouette_recovery import recover_from_silhouettes

    reconstruct = partial(reconstruct_from_features, photos, pixel_digest, progress_callback)
    reconstruction = reconstruct(is_affine=False)
    silhouette_estimate, has_rich_texture = None, reconstruction.keypoint_count >= _RELIABLE_KEYPOINT_COUNT
    if not reconstruction.is_complete:
        is_textureless = reconstruction.keypoint_count < _MIN_TEXTURED_KEYPOINT_COUNT
        if is_textureless and reconstruction.median_point_count < _MIN_POINT_COUNT:
            silhouette_estimate = recover_from_silhouettes(photos, masks, reconstruction.cameras, progress_callback)
            if not silhouette_estimate.rejection:
                return silhouette_estimate
        reconstruction = max(reconstruction, reconstruct(is_affine=True), key=_rank_reconstruction)

    feature_estimate = None
    if reconstruction.median_point_count >= _MIN_POINT_COUNT:
        feature_estimate = verify_reconstruction(photos, masks, reconstruction, progress_callback)
        is_reliable = has_rich_texture and reconstruction.median_point_count >= _RELIABLE_POINT_COUNT
        if is_reliable and not feature_estimate.rejection:
            return feature_estimate
    silhouette_estimate = silhouette_estimate or recover_from_silhouettes(
        photos, masks, reconstruction.cameras, progress_callback
    )
    if feature_estimate and not feature_estimate.rejection:
        return _cross_check_estimates(feature_estimate, silhouette_estimate)
    # Automatic masks fail on clutter, where features work best. Masks from files outweigh a partial reconstruction.
    has_mask_files = all(photo.source_mask is not None for photo in photos)
    is_refuted = has_mask_files and not reconstruction.is_complete
    if feature_estimate and silhouette_estimate.rejection and not is_refuted:
        return CameraEstimate(
            EstimationMethod.FEATURES, normalise_world_frame(reconstruction.cameras), Rejection.INCONSISTENT
        )
    return silhouette_estimate


def _cross_check_estimates(feature_estimate: CameraEstimate, silhouette_estimate: CameraEstimate) -> CameraEstimate:
    """Return `feature_estimate`, which rests on few points, with a rejection unless `silhouette_estimate` confirms it.

    Features fold the opposite sides of a plain symmetric object onto each other, and its silhouettes fit that too.
    """
    from scanmend.inference.silhouettes.adjustment import compute_rotation_errors

    indices = sorted(feature_estimate.cameras.keys() & silhouette_estimate.cameras.keys())
    if len(indices) < MIN_RECOVERY_PHOTO_COUNT:
        return replace(feature_estimate, rejection=Rejection.IMPRECISE)
    feature_poses, silhouette_poses = (
        np.stack([estimate.cameras[index].pose for index in indices])
        for estimate in (feature_estimate, silhouette_estimate)
    )
    errors = compute_rotation_errors(feature_poses, silhouette_poses)
    if np.median(errors) < _MAX_DISAGREEMENT and errors.max() < _MAX_PHOTO_DISAGREEMENT:
        return feature_estimate
    if silhouette_estimate.rejection:
        return replace(feature_estimate, rejection=Rejection.AMBIGUOUS)
    return silhouette_estimate


def _rank_reconstruction(reconstruction: Reconstruction) -> tuple[bool, int]:
    return reconstruction.median_point_count >= _MIN_POINT_COUNT, len(reconstruction.cameras)
