"""Rigid transforms as 4 x 4 matrices."""

import numpy as np


def make_rotation_about(centre: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the 4 x 4 transform that applies the 3 x 3 `rotation` about the point `centre`."""
    transform = np.eye(4)
    transform[:3] = np.column_stack([rotation, centre - rotation @ centre])
    return transform


def transform_points(transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply ... x 4 x 4 `transforms` to N x 3 `points`, and return ... x N x 3 points."""
    return points @ transforms[..., :3, :3].swapaxes(-1, -2) + transforms[..., None, :3, 3]
