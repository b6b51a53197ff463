"""The global search for cameras that fit a set of silhouettes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.silhouettes.adjustment import CameraSet
from scanmend.inference.silhouettes.local_search import anneal_cameras, initialise_cameras, optimise_cameras
from scanmend.inference.silhouettes.resection import find_pose_hypotheses, sample_rotations, sample_similar_rotations
from scanmend.inference.silhouettes.silhouettes import Silhouettes
from scanmend.inference.silhouettes.turntable import anneal_turntable, initialise_turntable
from scanmend.inference.silhouettes.verification import Solution, verify_cameras
from scanmend.inference.voxels.views import make_orbit_cameras

MIN_TURNTABLE_VIEW_COUNT = 8
MIN_FREE_VIEW_COUNT = 12
"""Fewer views have less than two residuals for each unknown."""
_INITIAL_FOCAL_SCALE = 1.3
_ROLLS = (0, np.pi / 2, -np.pi / 2)
_TURNTABLE_PATHS = ((1, (0.4,)), (0.5, (0.4,)))
_FREE_PATHS = ((1, (0.5,)), (0.5, (0.5,)), (2, (0.3, 0.7)), (2, (0.7, 0.3)), (3, (0.2, 0.5, 0.9)), (3, (0.9, 0.5, 0.2)))
"""Each path's number of revolutions, and the elevations of its equal parts in radians."""
_OPTIMISED_PATH_COUNT = 5
_MIN_SEED_VIEW_COUNT = 4
_MAX_SEED_ERROR = 0.03
"""In object radii."""
_GROWTH_FACTOR = 0.4
"""The views that one round adds to a seed, as a fraction of those that it has."""

type Seed = tuple[CameraSet, np.ndarray]
"""Cameras in a centred world with Y up, and the indices of those whose poses are known. Some can be wrong."""


def iterate_solutions(
    silhouettes: Silhouettes, seed: Seed | None, guess_rotations: Callable[[], np.ndarray]
) -> Iterator[Solution | None]:
    """Yield solutions with their verification, from the likeliest initialisation on, and None between long steps.

    The initialisations are a turntable, `seed`, paths around the object in the order of the views, and the V x 3 x 3
    result of `guess_rotations`, which needs no order.
    """
    turntables = [
        initialise_turntable(silhouettes, rotations, _INITIAL_FOCAL_SCALE)
        for path in _TURNTABLE_PATHS
        for rotations in _generate_path_rotations(len(silhouettes), *path)
    ]
    yield verify_cameras(anneal_turntable(min(turntables, key=lambda cameras: cameras.cost)), is_turntable=True)
    if len(silhouettes) < MIN_FREE_VIEW_COUNT:
        return
    if seed and (cameras := grow_seed(*seed)):
        yield verify_cameras(optimise_cameras(cameras), is_turntable=False)
    starts = []
    for path in _FREE_PATHS:
        for rotations in _generate_path_rotations(len(silhouettes), *path):
            starts.append(initialise_cameras(silhouettes, rotations, _INITIAL_FOCAL_SCALE))
        yield None
    for cameras in sorted(starts, key=lambda cameras: (cameras.is_planar, cameras.cost))[:_OPTIMISED_PATH_COUNT]:
        yield verify_cameras(optimise_cameras(cameras), is_turntable=False)
    cameras = initialise_cameras(silhouettes, guess_rotations(), _INITIAL_FOCAL_SCALE)
    yield verify_cameras(optimise_cameras(cameras), is_turntable=False)


def _generate_path_rotations(
    view_count: int, revolution_count: float, elevations: tuple[float, ...]
) -> Iterator[np.ndarray]:
    """Yield V x 3 x 3 rotations that are evenly spaced on a path, for both directions and each of `_ROLLS`."""
    azimuths = 2 * np.pi * revolution_count * np.arange(view_count) / view_count
    view_elevations = np.take(elevations, np.arange(view_count) * len(elevations) // view_count)
    for direction in (1, -1):
        poses = make_orbit_cameras(direction * azimuths, view_elevations, np.ones(view_count))
        for roll in _ROLLS:
            yield Rotation.from_rotvec((0, 0, roll)).as_matrix() @ poses[:, :, :3]


def grow_seed(cameras: CameraSet, known_indices: np.ndarray) -> CameraSet | None:
    """Place all views, starting from a consistent subset of `known_indices`. Return None if there is no such subset."""
    while len(known_indices) >= _MIN_SEED_VIEW_COUNT:
        errors = cameras.select_views(known_indices).view_errors
        if errors.max() < _MAX_SEED_ERROR:
            break
        known_indices = np.delete(known_indices, errors.argmax())
    else:
        return None
    while len(unknown_indices := np.setdiff1d(np.arange(len(cameras)), known_indices)):
        known_cameras = cameras.select_views(known_indices)
        known_cameras = (
            anneal_cameras(known_cameras) if len(known_indices) >= MIN_FREE_VIEW_COUNT else known_cameras.centre_world()
        )
        cameras = replace(cameras, poses=cameras.poses.copy(), focal_scale=known_cameras.focal_scale)
        cameras.poses[known_indices] = known_cameras.poses
        rotations = np.concatenate([sample_similar_rotations(known_cameras.poses, 60), sample_rotations(120)])
        hypotheses = [find_pose_hypotheses(cameras, index, known_indices, rotations, 0.01) for index in unknown_indices]
        cameras.poses[unknown_indices] = [view_hypotheses.poses[0] for view_hypotheses in hypotheses]
        order = np.argsort([view_hypotheses.costs[0] for view_hypotheses in hypotheses])
        known_indices = np.append(known_indices, unknown_indices[order[: round(_GROWTH_FACTOR * len(known_indices))]])
    return cameras
