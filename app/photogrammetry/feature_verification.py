"""Verify COLMAP's cameras against the silhouettes, and place the photos that it could not register."""

from collections.abc import Mapping, Sequence

import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.photogrammetry.camera_estimate import CameraEstimate, EstimationMethod, Rejection
from scanmend.app.photogrammetry.camera_recovery import Reconstruction
from scanmend.app.photogrammetry.mask_consistency import enforce_mask_consistency
from scanmend.app.photogrammetry.silhouette_views import SilhouetteViews, place_views, select_reference_views
from scanmend.app.photogrammetry.upright import normalise_world_frame
from scanmend.app.utils.progress import ProgressCallback, name_stage
from scanmend.inference.silhouettes.adjustment import compute_rotation_angles
from scanmend.inference.silhouettes.placement import THOROUGH_CONFIG, ReferenceShape

_MIN_VIEW_COUNT = 4
_MAX_ERROR = 0.02
"""The median tangency residual, in object radii. Automatic masks alone can cause 0.015."""
_MIN_COVERAGE = 0.86
_MIN_CONSISTENT_FRACTION = 0.65
_MIN_POINT_COUNT = 40
"""If a camera with this many 3D points contradicts its mask, the mask is the likelier error."""


class _RegisteredViews:
    """The silhouettes of all photos, with the shape that the registered ones reconstruct."""

    def __init__(
        self, views: SilhouetteViews, cameras: Mapping[int, PhotoCamera], progress_callback: ProgressCallback
    ) -> None:
        self._views, self._progress_callback = views, progress_callback
        poses = {view: cameras[index].pose for view, index in enumerate(views.image_indices) if index in cameras}
        self._centre, self._radius = views.create_camera_set(poses).select_views(list(poses)).locate_object()
        origin = np.append(self._centre, 1) / self._radius
        poses = {view: np.column_stack([pose[:, :3], pose @ origin]) for view, pose in poses.items()}
        shape = ReferenceShape(views.create_camera_set(poses), select_reference_views(poses))
        self._consistent_poses = {
            view: poses[view]
            for view in name_stage(progress_callback, "Verifying the cameras")(poses, len(poses))
            if shape.is_pose_consistent(view, poses[view])
        }
        self.consistent_indices = {views.image_indices[view] for view in self._consistent_poses}
        self.is_consistent = (
            shape.error < _MAX_ERROR
            and shape.coverage > _MIN_COVERAGE
            and len(self._consistent_poses) >= _MIN_CONSISTENT_FRACTION * len(poses)
        )

    def place_photos(self, image_indices: set[int]) -> tuple[dict[int, PhotoCamera], dict[int, Rejection]]:
        """Place the photos at `image_indices`. Return the cameras and the rejections, by image index."""
        views = self._views
        pending_views = [view for view, index in enumerate(views.image_indices) if index in image_indices]
        poses, rejections = place_views(views, pending_views, self._consistent_poses, self._progress_callback)
        cameras = {}
        for view, pose in poses.items():
            world_pose = np.column_stack([pose[:, :3], pose @ np.append(-self._centre, self._radius)])
            cameras[views.image_indices[view]] = views.create_camera(view, world_pose)
        return cameras, views.list_rejections(rejections, image_indices)


def verify_reconstruction(
    photos: Sequence[Photo],
    masks: Sequence[np.ndarray],
    reconstruction: Reconstruction,
    progress_callback: ProgressCallback,
) -> CameraEstimate:
    """Return the cameras of `reconstruction` with those of the placed photos, or a rejection without cameras."""
    cameras = normalise_world_frame(reconstruction.cameras)
    views = SilhouetteViews(photos, masks, cameras)
    if len(cameras.keys() & views.image_indices) < max(_MIN_VIEW_COUNT, len(cameras) / 2):
        return CameraEstimate(EstimationMethod.FEATURES, rejection=Rejection.NO_SILHOUETTES)
    registered_views = _RegisteredViews(views, cameras, progress_callback)
    if not registered_views.is_consistent:
        return CameraEstimate(EstimationMethod.FEATURES, rejection=Rejection.INCONSISTENT)

    placed_cameras, rejections = registered_views.place_photos(cameras.keys() - registered_views.consistent_indices)
    for index in [*placed_cameras, *rejections]:
        if reconstruction.point_counts[index] < _MIN_POINT_COUNT:
            del cameras[index]
        elif index in placed_cameras and _is_similar(placed_cameras[index], cameras[index]):
            del placed_cameras[index]  # features are the more accurate
    cameras |= placed_cameras

    if unregistered_indices := set(range(len(photos))) - reconstruction.cameras.keys():
        repaired_views = SilhouetteViews(photos, _repair_masks(photos, masks, cameras), cameras)
        new_cameras, new_rejections = _RegisteredViews(repaired_views, cameras, progress_callback).place_photos(
            unregistered_indices
        )
        placed_cameras, rejections = placed_cameras | new_cameras, rejections | new_rejections
    return CameraEstimate(EstimationMethod.FEATURES, cameras | placed_cameras, None, rejections, tuple(placed_cameras))


def _is_similar(first: PhotoCamera, second: PhotoCamera) -> bool:
    return bool(compute_rotation_angles(first.pose[None], second.pose[None]).item() < THOROUGH_CONFIG.rival_angle)


def _repair_masks(
    photos: Sequence[Photo], masks: Sequence[np.ndarray], cameras: Mapping[int, PhotoCamera]
) -> list[np.ndarray]:
    """Return `masks` after the multi-view repair of those with `cameras`, so that more views constrain the shape."""
    photos = [
        photo.replace_camera(camera=cameras[index]) if index in cameras else photo for index, photo in enumerate(photos)
    ]
    images = ImageSet("", tuple(photos), tuple(sorted(cameras))).replace_masks(dict(enumerate(masks)))
    repaired_masks = enforce_mask_consistency(images, trusted_indices=())[0]
    return [repaired_masks.get(index, mask) for index, mask in enumerate(masks)]
