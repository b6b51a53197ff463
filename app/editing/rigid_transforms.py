"""Construct the 4 x 4 rigid transforms that interactive edits apply."""

import cv2
import numpy as np

from scanmend.inference.poses.transforms import make_rotation_about

_ROTATION_PRIOR_WEIGHT = 1e-3
"""The weight of the identity rotation in `align_point_pairs`, relative to the spread of the points."""
_GIMBAL_LOCK_COSINE = 1e-6


def make_translation(offset: np.ndarray) -> np.ndarray:
    """Return the translation by the 3D vector `offset`."""
    transform = np.eye(4)
    transform[:3, 3] = offset
    return transform


def make_axis_rotation(centre: np.ndarray, rotation_vector: np.ndarray) -> np.ndarray:
    """Return the rotation about the point `centre` by `rotation_vector`, whose length is the angle in radians."""
    return make_rotation_about(centre, cv2.Rodrigues(np.asarray(rotation_vector, float))[0])


def align_point_pairs(source_points: np.ndarray, target_points: np.ndarray) -> np.ndarray:
    """Return the least-squares transform of N x 3 `source_points` onto `target_points` (Kabsch algorithm).

    Where the pairs leave the rotation undetermined, as one or two do, it is the smallest that fits.
    """
    source_centre, target_centre = source_points.mean(axis=0), target_points.mean(axis=0)
    covariance = (target_points - target_centre).T @ (source_points - source_centre)
    left, singular_values, right = np.linalg.svd(covariance)
    if singular_values[1] <= _ROTATION_PRIOR_WEIGHT * singular_values[0]:
        left, _, right = np.linalg.svd(covariance + np.eye(3) * (_ROTATION_PRIOR_WEIGHT * singular_values[0] or 1))
    rotation = left * (1, 1, np.linalg.det(left @ right)) @ right
    return make_translation(target_centre - source_centre) @ make_rotation_about(source_centre, rotation)


def compose_pose(translation: np.ndarray, angles_degrees: np.ndarray) -> np.ndarray:
    """Return the pose that rotates about the fixed x, y and z axes in that order, and then adds `translation`."""
    x, y, z = (make_axis_rotation(np.zeros(3), vector) for vector in np.diag(np.radians(angles_degrees)))
    return make_translation(translation) @ z @ y @ x


def compute_euler_angles(pose: np.ndarray) -> np.ndarray:
    """Return the `angles_degrees` of `compose_pose` for the 4 x 4 `pose`."""
    cosine_y = np.hypot(pose[0, 0], pose[1, 0])
    y = np.arctan2(-pose[2, 0], cosine_y)
    if cosine_y < _GIMBAL_LOCK_COSINE:
        return np.degrees([np.arctan2(-pose[1, 2], pose[1, 1]), y, 0])
    return np.degrees([np.arctan2(pose[2, 1], pose[2, 2]), y, np.arctan2(pose[1, 0], pose[0, 0])])
