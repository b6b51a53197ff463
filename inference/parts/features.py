"""Compute the part network's input features at the working resolution."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import apply_softsign, compiled, compute_log_depth, inlined

FEATURE_COUNT = 12
IMAGE_FEATURE_COUNT = 4
_MAX_HOLE_RADIUS = 5
"""Holes are filled up to this many pixels from the nearest point."""
_MAX_SLOPE_DIFFERENCE = 3
"""A pixel is at a depth edge if its two one-sided differences in log depth differ by this much."""


@dataclass(frozen=True, kw_only=True)
class PlaneConfig:
    """Parameters of the RANSAC fit of the dominant plane. Distances are in pixel widths."""

    sample_count: int = 1200
    hypothesis_count: int = 150
    inlier_threshold: float = 2
    behind_threshold: float = 4
    """A point that is further than this behind a plane counts against it."""
    behind_weight: float = 0.25


_DEFAULT_PLANE_CONFIG = PlaneConfig()


class NetworkInput(NamedTuple):
    """The network's input for one H x W depth image at the working resolution."""

    features: np.ndarray
    """H x W x 12: normal (3), depth differences (2), band-pass depth (3), plane height (2), hole flag, no-data flag."""
    log_depth: np.ndarray
    """H x W, from `compute_log_depth`, with holes filled."""
    nearest_indices: np.ndarray
    """H x W flat indices of the nearest pixel that has a point."""
    is_covered: np.ndarray
    """H x W mask of the pixels that have a point or lie in a small hole."""
    focal_length: float
    """Focal length in pixels of the working resolution."""


def find_nearest_valid_pixels(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index of the nearest pixel with a point, and its distance, for each pixel of H x W `depth`."""
    holes = (depth <= 0).view(np.uint8)
    distance, nearest_labels = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.flatnonzero(holes == 0)[np.asarray(nearest_labels, np.intp) - 1], distance


def compute_network_input(depth: np.ndarray, focal_length: float) -> NetworkInput:
    """Compute the features of H x W `depth`, which must contain a point. `focal_length` is in pixels."""
    nearest_indices, hole_distance = find_nearest_valid_pixels(depth)
    filled = depth.ravel()[nearest_indices]
    log_depths = compute_log_depth(filled, focal_length)
    blurred = cv2.blur(log_depths, (3, 3)), cv2.blur(log_depths, (15, 15)), cv2.blur(log_depths, (61, 61))
    plane_height = compute_height_above_plane(filled, depth > 0, focal_length)
    return NetworkInput(
        _stack_features(log_depths, *blurred, plane_height, hole_distance),
        log_depths,
        nearest_indices,
        hole_distance <= _MAX_HOLE_RADIUS,
        focal_length,
    )


def decode_normals(normal_features: np.ndarray) -> np.ndarray:
    """Return the normals, which face the camera, that the first three features encode, for a ... x 3 array."""
    return normal_features * (1 / 1.5, 1 / 1.5, -0.5) - (0, 0, 0.5)


def append_image_features(features: np.ndarray, picture: np.ndarray | None) -> np.ndarray:
    """Append luma, two chroma channels and a presence flag to H x W x 12 `features`.

    `picture` is H x W grey or H x W x 3 RGB, uint8. If it is None, the four channels are 0.
    """
    extended = np.pad(features, ((0, 0), (0, 0), (0, IMAGE_FEATURE_COUNT)))
    if picture is not None:
        rgb = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        extended[..., FEATURE_COUNT:-1] = (cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb) - np.float32(128)) / (64, 24, 24)
        extended[..., -1] = 1
    return extended


def compute_height_above_plane(
    depth: np.ndarray, valid: np.ndarray, focal_length: float, *, config: PlaneConfig = _DEFAULT_PLANE_CONFIG
) -> np.ndarray:
    """Return each pixel's height above the dominant plane of H x W `depth`, in pixel widths.

    The dominant plane has many inliers and few points behind it, as a table or a bin's floor does. `valid` is the H x W
    mask of pixels with a point, and `focal_length` is in pixels.
    """
    height, width = depth.shape
    valid_indices = np.flatnonzero(valid)
    rows, columns = np.divmod(valid_indices[:: len(valid_indices) // config.sample_count | 1], width)
    scale = float(np.median(depth[rows, columns]))
    # A plane is linear in inverse depth.
    rays = np.column_stack(
        [(columns - width / 2) / focal_length, (rows - height / 2) / focal_length, np.ones(len(rows))]
    )
    inverse_depth = scale / depth[rows, columns]
    triples = np.random.default_rng(0).integers(len(rows), size=(config.hypothesis_count, 3))
    planes = np.linalg.solve(rays[triples] + 1e-7 * np.eye(3), inverse_depth[triples, None])[..., 0]
    offsets = (inverse_depth - planes.astype(np.float32) @ rays.T.astype(np.float32)) * focal_length
    is_inlier = np.abs(offsets) < config.inlier_threshold
    behind_counts = (offsets < -config.behind_threshold).sum(axis=1)
    inliers = is_inlier[(is_inlier.sum(axis=1) - config.behind_weight * behind_counts).argmax()]
    plane = np.linalg.lstsq(rays[inliers], inverse_depth[inliers])[0]
    column_terms = (plane[0] * (np.arange(width) - width / 2) / focal_length).astype(np.float32)
    row_terms = (plane[1] * (np.arange(height) - height / 2) / focal_length + plane[2]).astype(np.float32)
    return (1 - (column_terms + row_terms[:, None]) * depth / scale) * np.float32(
        focal_length / (np.linalg.norm(plane) + 1e-9)
    )


@inlined
def _estimate_slope(backward: float, forward: float) -> float:
    """Return the central difference, or at a depth edge the smaller one-sided difference."""
    if abs(backward - forward) < _MAX_SLOPE_DIFFERENCE:
        return (backward + forward) / 2
    return backward if abs(backward) < abs(forward) else forward


@compiled
def _stack_features(
    log_depths: np.ndarray,
    fine_blur: np.ndarray,
    medium_blur: np.ndarray,
    coarse_blur: np.ndarray,
    plane_height: np.ndarray,
    hole_distance: np.ndarray,
) -> np.ndarray:
    """Assemble the H x W x 12 features from H x W images. The trained weights depend on every scale factor here."""
    height, width = log_depths.shape
    features = np.empty((height, width, FEATURE_COUNT), np.float32)
    for y in range(height):
        for x in range(width):
            centre = log_depths[y, x]
            left, right = centre - log_depths[y, max(x - 1, 0)], log_depths[y, min(x + 1, width - 1)] - centre
            up, down = centre - log_depths[max(y - 1, 0), x], log_depths[min(y + 1, height - 1), x] - centre
            gradient_x, gradient_y = _estimate_slope(left, right), _estimate_slope(up, down)
            length = np.sqrt(1 + gradient_x * gradient_x + gradient_y * gradient_y)
            coverage = 1.0 if hole_distance[y, x] <= _MAX_HOLE_RADIUS else 0.0
            values = (
                1.5 * gradient_x / length,
                1.5 * gradient_y / length,
                2 / length - 1,
                2 * apply_softsign(right, 8),
                2 * apply_softsign(down, 8),
                2 * apply_softsign(centre - fine_blur[y, x], 1),
                2 * apply_softsign(centre - medium_blur[y, x], 5),
                2 * apply_softsign(centre - coarse_blur[y, x], 20),
                apply_softsign(plane_height[y, x], 2),
                2 * apply_softsign(plane_height[y, x], 50),
                1.0 if hole_distance[y, x] else 0.0,
            )
            for channel, value in enumerate(values):
                features[y, x, channel] = value * coverage
            features[y, x, 11] = 1 - coverage
    return features
