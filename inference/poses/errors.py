"""Pose error functions, as the BOP benchmark defines them (Hodaň et al., 2020)."""

import numpy as np
from scipy.spatial import KDTree

from scanmend.inference.poses.transforms import transform_points

VSD_OCCLUSION_TOLERANCE = 0.015
"""Distance in metres by which the scan must be in front of a surface to occlude it (BOP's delta)."""


def compute_adds(estimate: np.ndarray, ground_truth: np.ndarray, points: np.ndarray) -> float:
    """Return ADD-S in metres: the mean distance from each ground-truth point to the nearest estimated point.

    `estimate` and `ground_truth` are 4 x 4 mesh-to-camera poses, and `points` is N x 3 in the mesh frame.
    """
    return float(KDTree(transform_points(estimate, points)).query(transform_points(ground_truth, points))[0].mean())


def compute_mssd(estimate: np.ndarray, ground_truth: np.ndarray, points: np.ndarray, symmetries: np.ndarray) -> float:
    """Return the maximum symmetry-aware surface distance (MSSD) between two 4 x 4 poses, in metres.

    `points` is N x 3 in the mesh frame; the convex hull's vertices suffice. `symmetries` is S x 4 x 4.
    """
    return float(
        np.linalg.norm(
            transform_points(estimate, points) - transform_points(ground_truth @ symmetries, points), axis=-1
        )
        .max(-1)
        .min()
    )


def compute_mspd(
    estimate: np.ndarray,
    ground_truth: np.ndarray,
    points: np.ndarray,
    symmetries: np.ndarray,
    focal_lengths: np.ndarray,
) -> float:
    """Return the maximum symmetry-aware projection distance (MSPD) between two 4 x 4 poses, in pixels.

    `focal_lengths` is (fx, fy) in pixels. `points` and `symmetries` are as for MSSD.
    """
    estimate_xy, ground_truth_xy = (
        points_camera[..., :2] / points_camera[..., 2:]
        for points_camera in (transform_points(estimate, points), transform_points(ground_truth @ symmetries, points))
    )
    return float(np.linalg.norm((estimate_xy - ground_truth_xy) * focal_lengths, axis=-1).max(-1).min())


def compute_visibility_mask(
    rendered: np.ndarray, measured: np.ndarray, occlusion_tolerance: float = VSD_OCCLUSION_TOLERANCE
) -> np.ndarray:
    """Return the H x W mask of pixels where the `rendered` depth is not occluded by the `measured` depth.

    Both are in metres, with 0 for no surface. A pixel without a measurement counts as visible.
    """
    return (rendered > 0) & ((rendered - measured <= occlusion_tolerance) | (measured == 0))


def compute_vsd(
    estimate: np.ndarray, ground_truth: np.ndarray, measured: np.ndarray, tolerances: np.ndarray
) -> np.ndarray:
    """Return the visible surface discrepancy (VSD), from 0 to 1, for each of the `tolerances` in metres.

    `estimate`, `ground_truth` and `measured` are H x W distances from the camera in metres, with 0 for no surface.
    """
    ground_truth_mask = compute_visibility_mask(ground_truth, measured)
    estimated_mask = compute_visibility_mask(estimate, measured) | (ground_truth_mask & (estimate > 0))
    union_size = np.count_nonzero(ground_truth_mask | estimated_mask)
    differences = np.abs(estimate - ground_truth)[ground_truth_mask & estimated_mask]
    return 1 - (differences < tolerances[:, None]).sum(axis=1) / union_size if union_size else np.ones(len(tolerances))
