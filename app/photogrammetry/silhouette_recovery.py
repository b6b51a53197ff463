"""Recover an image set's cameras from its silhouettes alone."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scanmend import resources
from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.photogrammetry.camera_estimate import CameraEstimate, EstimationMethod, Rejection
from scanmend.app.photogrammetry.silhouette_views import (
    REJECTIONS,
    SilhouetteViews,
    place_views,
    select_reference_views,
)
from scanmend.app.photogrammetry.upright import normalise_world_frame
from scanmend.app.utils.progress import ProgressCallback, ignore_progress, name_stage
from scanmend.inference.silhouettes.placement import Failure
from scanmend.inference.silhouettes.search import MIN_TURNTABLE_VIEW_COUNT, Seed, iterate_solutions
from scanmend.inference.voxels.alignment import refine_estimated_cameras
from scanmend.inference.voxels.views import crop_object

_MIN_SEED_CAMERA_COUNT = 4


def recover_from_silhouettes(
    photos: Sequence[Photo],
    masks: Sequence[np.ndarray],
    seed_cameras: Mapping[int, PhotoCamera],
    progress_callback: ProgressCallback = ignore_progress,
) -> CameraEstimate:
    """Fit cameras to the H x W uint8 `masks` of `photos`. `seed_cameras`, by image index, need not be right.

    The cameras of a symmetric object are returned with a rejection, because they still give its shape.
    """
    views = SilhouetteViews(photos, masks, {})
    if len(views) < MIN_TURNTABLE_VIEW_COUNT:
        return CameraEstimate(EstimationMethod.SILHOUETTES, rejection=Rejection.NO_SILHOUETTES)
    reference_views = select_reference_views(range(len(views)))
    image_indices = [views.image_indices[view] for view in reference_views]
    solutions = iterate_solutions(
        views.silhouettes.select_views(reference_views),
        _create_seed(views, reference_views, seed_cameras),
        partial(_guess_rotations, [(photos[index], masks[index]) for index in image_indices]),
    )
    rejection = Rejection.INCONSISTENT
    for solution in name_stage(progress_callback, "Fitting cameras to the silhouettes")(solutions, 0):
        if solution and solution.failure in (None, Failure.AMBIGUOUS):
            break
        if solution and solution.failure is Failure.IMPRECISE:
            rejection = Rejection.IMPRECISE
    else:
        return CameraEstimate(EstimationMethod.SILHOUETTES, rejection=rejection)

    view_rejections = {
        int(reference_views[index]): REJECTIONS[failure] for index, failure in solution.view_failures.items()
    }
    poses = dict(zip(reference_views.tolist(), solution.cameras.poses, strict=True))
    focal_scale = solution.cameras.focal_scale
    if not solution.failure:
        poses = {view: pose for view, pose in poses.items() if view not in view_rejections}
        pending_views = [view for view in range(len(views)) if view not in reference_views]
        placed_poses, new_rejections = place_views(views, pending_views, poses, progress_callback, focal_scale)
        poses, view_rejections = poses | placed_poses, view_rejections | new_rejections
    cameras = {views.image_indices[view]: views.create_camera(view, poses[view], focal_scale) for view in sorted(poses)}
    rejections = views.list_rejections(view_rejections, range(len(photos)))
    set_rejection = solution.failure and REJECTIONS[solution.failure]
    return CameraEstimate(EstimationMethod.SILHOUETTES, _align_to_first_camera(cameras), set_rejection, rejections)


def _create_seed(views: SilhouetteViews, view_indices: np.ndarray, cameras: Mapping[int, PhotoCamera]) -> Seed | None:
    """Return the seed of the views at `view_indices` from `cameras`, by image index, or None if they are too few."""
    known_views = [view for view in view_indices.tolist() if views.image_indices[view] in cameras]
    if len(known_views) < _MIN_SEED_CAMERA_COUNT:
        return None
    cameras = normalise_world_frame(cameras)
    known_cameras = {view: cameras[views.image_indices[view]] for view in known_views}
    focal_scale = np.median(
        [
            camera.focal_length / views.create_camera(view, camera.pose).focal_length
            for view, camera in known_cameras.items()
        ]
    )
    camera_set = views.create_camera_set(
        {view: camera.pose for view, camera in known_cameras.items()}, float(focal_scale)
    )
    return camera_set.select_views(view_indices), np.searchsorted(view_indices, known_views)


def _guess_rotations(masked_photos: list[tuple[Photo, np.ndarray]]) -> np.ndarray:
    """Return V x 3 x 3 rotations from the bundled pose network, so that they do not depend on the selected model."""
    from safetensors.torch import load_file

    from scanmend.inference.voxels.pose_network import PoseNetwork

    model_directory = resources.MODELS / "voxels"
    network = PoseNetwork(*json.loads((model_directory / "card.json").read_bytes())["architecture"]["poses"]).eval()
    weights = load_file(model_directory / "weights.safetensors")
    network.load_state_dict({name: weights[f"poses.{name}"] for name in network.state_dict()})
    images = [np.dstack([photo.pixels[..., :3], mask]) for photo, mask in masked_photos]
    crops = [crop_object(image) for image in images]
    projections = refine_estimated_cameras(*network.estimate_cameras(crops), images, crops)
    return np.stack([PhotoCamera.from_projection(projection).pose[:, :3] for projection in projections])


def _align_to_first_camera(cameras: Mapping[int, PhotoCamera]) -> dict[int, PhotoCamera]:
    """Return `cameras` in the world of `normalise_world_frame`, rotated about Y so that the first one is on +Z."""
    cameras = normalise_world_frame(cameras)
    x, _, z = cameras[min(cameras)].position
    sine, cosine = np.sin(np.arctan2(x, z)), np.cos(np.arctan2(x, z))
    transform = np.array([[cosine, 0, sine, 0], [0, 1, 0, 0], [-sine, 0, cosine, 0], [0, 0, 0, 1]])
    return {index: replace(camera, pose=camera.pose @ transform) for index, camera in cameras.items()}
