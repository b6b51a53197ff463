"""Reconstruction of an image set as voxels in its cameras' world frame, with any model that predicts a grid."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.voxel_grid import UNIT_CUBE, compute_voxel_centres, resample_grid
from scanmend.app.photogrammetry.preprocessing import ensure_cameras, preprocess_image_set
from scanmend.app.tasks.voxels.canonical_frame import IDENTITY_TRANSFORM, CanonicalTransform, rotate_grid
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.app.utils.progress import MODEL_PROGRESS
from scanmend.inference.voxels import alignment, hull
from scanmend.inference.voxels.views import (
    GRID_RESOLUTION,
    CameraSource,
    GridBounds,
    Views,
    crop_object,
    estimate_initial_bounds,
)

type GridPredictor = Callable[[Views], tuple[np.ndarray, GridBounds]]
"""Maps views to an occupancy probability grid and its bounds, in the canonical frame."""
type CameraEstimator = Callable[[list[np.ndarray]], np.ndarray]
"""Maps N RGBA images to N x 3 x 4 projections."""

_CAMERA_WARNINGS = {
    CameraSource.CALIBRATED: "cameras: fitted to the silhouettes as on a turntable, but NOT VERIFIED",
    CameraSource.ESTIMATED: "cameras: estimated by the pose network, NOT VERIFIED and possibly tens of degrees out",
}
_MIN_OBJECT_ALPHA = 60
"""An image whose alpha channel (0 to 255) nowhere exceeds this contains no object."""
_MIN_TURNTABLE_IMAGE_COUNT = 3
_MIN_DEPTH_RATIO = 0.1
"""The minimum depth of the object's centre in each camera, as a fraction of the grid's edge length."""
_MAX_PARALLEL_SPREAD = 0.1
"""View directions whose components differ by at most this are parallel."""
_CROP_EDGE_LENGTH = 1.8
"""The grid's edge length in crop coordinates (-1 to 1), when the views do not determine depth."""
_MIN_CARVED_PROBABILITY = 0.02
"""Voxels with a lower probability are not tested against the silhouettes."""


def resolve_cameras(
    image_set: ImageSet, estimate_cameras: CameraEstimator | None
) -> tuple[dict[int, np.ndarray], CameraSource]:
    """Return 3 x 4 projections by image index, and their source: the set's own, a turntable fit or `estimate_cameras`.

    Unless `image_set` has cameras, an image that contains no object gets no projection.
    """
    if image_set.has_cameras:
        cameras = {index: photo.camera.projection for index, photo in enumerate(image_set.photos) if photo.camera}
        return cameras, CameraSource.CENTRED if image_set.is_centred else CameraSource.CALIBRATED
    images_by_index = _load_object_images(image_set, range(len(image_set.photos)))
    images = [*images_by_index.values()]
    revolution_fractions = np.array([*images_by_index]) / len(image_set.photos)
    source = CameraSource.CALIBRATED
    if image_set.turntable and len(images) >= _MIN_TURNTABLE_IMAGE_COUNT:
        if len(sizes := {photo.size for photo in image_set.photos}) > 1:
            raise ScanmendError(
                f"The images of {image_set.name} have {len(sizes)} different sizes, but a turntable requires one.",
                path=Path(image_set.name),
            )
        projections = alignment.fit_turntable(images, revolution_fractions)[0]
    elif estimate_cameras is None:
        raise ScanmendError(
            f"{image_set.name} has no cameras, which this model requires. "
            "Add a camera file, or mark it as a turntable.",
            path=Path(image_set.name),
        )
    elif (turntable_projections := alignment.detect_turntable(images, revolution_fractions)) is not None:
        projections = turntable_projections
    else:
        projections, source = estimate_cameras(images), CameraSource.ESTIMATED
    return dict(zip(images_by_index, projections, strict=True)), source


def create_camera_estimator(network: Any) -> CameraEstimator:
    """Create an estimator that runs the pose head of the lifting `network`, and refines its cameras."""

    def estimate_cameras(images: list[np.ndarray]) -> np.ndarray:
        crops = [crop_object(image) for image in images]
        rotations, cameras = network.poses.estimate_cameras(crops)
        return alignment.refine_estimated_cameras(rotations, cameras, images, crops)

    return estimate_cameras


def reconstruct_voxels(
    image_set: ImageSet, predict_grid: GridPredictor, estimate_cameras: CameraEstimator | None, threshold: float
) -> VoxelPrediction:
    """Resolve the cameras of `image_set`, and run `predict_grid` on its active images in the canonical frame."""
    image_set = preprocess_image_set(ensure_cameras(image_set, MODEL_PROGRESS.get()))
    images_by_index = _load_object_images(image_set, image_set.active_indices)
    images = [*images_by_index.values()]
    cameras, camera_source = resolve_cameras(image_set, estimate_cameras)
    projections = np.stack([cameras[index] for index in images_by_index])
    transform = IDENTITY_TRANSFORM
    if camera_source is CameraSource.CALIBRATED:
        transform = _estimate_canonical_transform(image_set.name, images, projections)
    views = Views(images, transform.transform_projections(projections), camera_source)
    probability, bounds = predict_grid(views)
    if image_set.resolution > GRID_RESOLUTION:
        probability = _upsample_with_silhouettes(probability, bounds, views, image_set.resolution)
    probability, bounds = transform.transform_grid(probability, bounds)
    estimation_warnings = () if image_set.has_cameras else (_CAMERA_WARNINGS[camera_source],)
    return VoxelPrediction(
        probability,
        threshold,
        cube=bounds,
        has_world_frame=image_set.has_world_frame,
        cameras=cameras,
        up=transform.rotation[:, 1],
        notes=(*image_set.notes, *estimation_warnings),
        camera_warnings=(*image_set.camera_warnings, *estimation_warnings),
        has_exact_cameras=camera_source is not CameraSource.ESTIMATED,
    )


def reconstruct_without_cameras(
    image_set: ImageSet, predict_grid: Callable[[Sequence[np.ndarray]], np.ndarray], threshold: float
) -> VoxelPrediction:
    """Run `predict_grid`, which maps RGBA images to a grid with Y up and takes no cameras.

    The result fills the unit cube. If `image_set` has cameras, they determine only its up axis.
    """
    images_by_index, transform = _load_object_images(image_set, image_set.active_indices), IDENTITY_TRANSFORM
    if image_set.has_cameras and not image_set.is_centred:
        cameras = resolve_cameras(image_set, None)[0]
        transform = CanonicalTransform.from_cameras(np.stack([cameras[index] for index in images_by_index]), UNIT_CUBE)
    probability = resample_grid(predict_grid([*images_by_index.values()]), UNIT_CUBE, UNIT_CUBE, image_set.resolution)
    return VoxelPrediction(
        rotate_grid(probability, transform.rotation), threshold, UNIT_CUBE, up=transform.rotation[:, 1]
    )


def _load_object_images(image_set: ImageSet, indices: Sequence[int]) -> dict[int, np.ndarray]:
    """Return the RGBA images at `indices` that contain the object, by index."""
    images = {
        index: image for index in indices if (image := image_set.get_image(index))[..., 3].max() > _MIN_OBJECT_ALPHA
    }
    if not images:
        raise ScanmendError(
            f"No object can be separated from the background in {image_set.name}. Paint its mask on one image.",
            path=Path(image_set.name),
        )
    return images


def _estimate_canonical_transform(
    set_name: str, images: list[np.ndarray], projections: np.ndarray
) -> CanonicalTransform:
    """Estimate the object's bounds and up axis from N RGBA `images` and their N x 3 x 4 `projections`."""
    crop_projections = np.stack([crop_object(image).pixel_to_crop for image in images]) @ projections
    bounds = estimate_initial_bounds(crop_projections, CameraSource.CALIBRATED)
    min_depth = (projections[:, 2] @ np.append(bounds.centre, 1)).min()
    if min_depth < _MIN_DEPTH_RATIO * bounds.side + 1e-9:
        if np.ptp(projections[:, 2, :3], axis=0).max() > _MAX_PARALLEL_SPREAD:
            raise ScanmendError(f"The cameras of {set_name} do not all face the object. Their poses may be inverted.")
        # Parallel views do not determine depth, so the object is positioned at depth 1.
        projection = crop_projections[0, :, :3]
        centre = bounds.centre + np.linalg.solve(projection, (0, 0, 1)) * (1 - min_depth)
        bounds = GridBounds(centre, _CROP_EDGE_LENGTH / float(np.linalg.norm(np.cross(projection[0], projection[2]))))
    return CanonicalTransform.from_cameras(projections, bounds)


def _upsample_with_silhouettes(
    probability: np.ndarray, bounds: GridBounds, views: Views, resolution: int
) -> np.ndarray:
    """Resample `probability` to `resolution`, and carve it with the silhouettes of `views` if their cameras are exact.

    The coarse grid contains every voxel that the object intersects, so it overestimates the volume.
    """
    upsampled = resample_grid(probability, bounds, bounds, resolution)
    if views.camera_source is not CameraSource.ESTIMATED:
        voxels = np.argwhere(upsampled > _MIN_CARVED_PROBABILITY)
        hull_distances = hull.compute_hull_distance(views, compute_voxel_centres(voxels, bounds, resolution))
        distances_in_voxels = hull_distances * (resolution / bounds.side)
        upsampled[*voxels.T] = np.minimum(upsampled[*voxels.T], np.clip(0.5 - 0.5 * distances_in_voxels, 0, 1))
    return upsampled
