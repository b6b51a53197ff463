"""The conversion between photos with cameras and the arrays of the silhouette solvers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.photogrammetry.camera_estimate import Rejection
from scanmend.app.photogrammetry.camera_recovery import DEFAULT_FOCAL_RATIO
from scanmend.app.utils.progress import ProgressCallback, name_stage
from scanmend.inference.silhouettes.adjustment import CameraSet, aim_cameras
from scanmend.inference.silhouettes.colour_consistency import ColourConsistency, sample_chromaticities
from scanmend.inference.silhouettes.placement import Failure, ReferenceShape
from scanmend.inference.silhouettes.silhouettes import Silhouettes

_MAX_REFERENCE_COUNT = 36
"""More views are subsampled, because the residuals grow with the square of their number."""
_MIN_SILHOUETTE_AREA_PX = 400
REJECTIONS = {failure: Rejection[failure.name] for failure in Failure}


class SilhouetteViews:
    """The photos that show a silhouette. A view index counts only those, and an image index all photos."""

    def __init__(
        self, photos: Sequence[Photo], masks: Sequence[np.ndarray], calibrated_cameras: Mapping[int, PhotoCamera]
    ) -> None:
        """A photo has the intrinsics of one of `calibrated_cameras` with the same lens, or else those of EXIF."""
        lens_keys = [(photo.read_lens(), photo.size) for photo in photos]
        cameras_by_lens = {lens_keys[index]: camera for index, camera in calibrated_cameras.items()}
        self.image_indices: list[int] = []
        self._lenses: list[PhotoCamera] = []
        self._photos, self._masks = photos, list[np.ndarray]()
        for index, (photo, mask, key) in enumerate(zip(photos, masks, lens_keys, strict=True)):
            lens = calibrated_cameras.get(index) or cameras_by_lens.get(key) or _create_nominal_camera(photo)
            mask = photo.replace_camera(camera=lens).undistort_image(mask)
            if np.count_nonzero(mask > 127) >= _MIN_SILHOUETTE_AREA_PX:
                self.image_indices.append(index)
                self._lenses.append(lens)
                self._masks.append(mask)
        self.silhouettes = Silhouettes.from_masks(self._masks, [lens.intrinsics for lens in self._lenses])

    def __len__(self) -> int:
        return len(self.image_indices)

    def create_camera_set(self, poses: Mapping[int, np.ndarray], focal_scale: float = 1) -> CameraSet:
        """Return all views, with 3 x 4 `poses` by view index. The other views get arbitrary poses."""
        rotations = np.tile(np.eye(3), (len(self), 1, 1))
        all_poses = aim_cameras(self.silhouettes, np.arange(len(self)), rotations, focal_scale)
        all_poses[list(poses)] = list(poses.values())
        return CameraSet(self.silhouettes, all_poses, focal_scale)

    def create_camera(self, view_index: int, pose: np.ndarray, focal_scale: float = 1) -> PhotoCamera:
        """Return the camera of view `view_index`, with the 3 x 4 `pose`."""
        lens = self._lenses[view_index]
        return replace(lens, intrinsics=lens.intrinsics * (focal_scale, focal_scale, 1), pose=pose)

    def sample_colours(self, view_index: int) -> np.ndarray:
        """Return the chromaticities in the window of view `view_index`."""
        lens = self._lenses[view_index]
        photo = self._photos[self.image_indices[view_index]]
        image = photo.replace_camera(camera=lens).undistort_image(photo.pixels)[..., :3]
        window_to_image = self.silhouettes.get_window_transform(view_index, lens.intrinsics)
        return sample_chromaticities(image, self._masks[view_index], window_to_image)

    def list_rejections(
        self, rejections: Mapping[int, Rejection], image_indices: Iterable[int]
    ) -> dict[int, Rejection]:
        """Return `rejections` by image index and not by view index, and those `image_indices` without a silhouette."""
        missing = dict.fromkeys(set(image_indices) - set(self.image_indices), Rejection.NO_SILHOUETTES)
        return missing | {self.image_indices[view]: rejection for view, rejection in rejections.items()}


def _create_nominal_camera(photo: Photo) -> PhotoCamera:
    width, height = photo.size
    focal_length = (photo.read_lens()[1] or DEFAULT_FOCAL_RATIO) * math.hypot(width, height)
    intrinsics = np.array([[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]])
    return PhotoCamera(intrinsics, np.eye(3, 4), photo.size)


def select_reference_views(view_indices: Iterable[int]) -> np.ndarray:
    """Return at most `_MAX_REFERENCE_COUNT` of `view_indices`, evenly spaced."""
    indices = np.array(sorted(view_indices), int)
    count = min(len(indices), _MAX_REFERENCE_COUNT)
    return indices[np.arange(count) * len(indices) // max(count, 1)]


def place_views(
    views: SilhouetteViews,
    pending_views: Sequence[int],
    confirmed_poses: Mapping[int, np.ndarray],
    progress_callback: ProgressCallback,
    focal_scale: float = 1,
) -> tuple[dict[int, np.ndarray], dict[int, Rejection]]:
    """Place `pending_views` against the shape from `confirmed_poses`. Return the poses and the rejections.

    All indices are view indices. A rejected view is tried again while the newly placed ones improve the shape.
    """
    poses, rejections = dict(confirmed_poses), dict.fromkeys(pending_views, Rejection.INCONSISTENT)
    track_progress = name_stage(progress_callback, "Placing the remaining photos")
    get_colours = cache(views.sample_colours)
    while rejections and poses:
        cameras, reference_indices = views.create_camera_set(poses, focal_scale), select_reference_views(poses)
        shape = ReferenceShape(cameras, reference_indices)
        colours = ColourConsistency(shape.hull, cameras.poses, reference_indices, get_colours)
        rejection_count = len(rejections)
        for index in track_progress(list(rejections), rejection_count):
            placement = colours.resolve_placement(index, shape.place_view(index).resolve_by_neighbours(index, poses))
            if placement.failure:
                rejections[index] = REJECTIONS[placement.failure]
            else:
                poses[index] = placement.poses[0]
                del rejections[index]
        if len(rejections) == rejection_count:
            break
    return {index: poses[index] for index in pending_views if index not in rejections}, rejections
