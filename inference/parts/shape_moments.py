"""Describe the 3D shape of fragments, and of unions of fragments, by additive moments.

A fragment's moments are the 10 x 10 sum of `v v^T` over its points, with `v = (1, point, normal, point x normal)`.
The moments of a union are the sum of its members' moments. Lengths are in pixel widths at the median depth.
"""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.parts.features import NetworkInput, decode_normals
from scanmend.inference.parts.fragments import Fragments

_POINT, _NORMAL, _MOMENT = slice(1, 4), slice(4, 7), slice(7, 10)
_MAX_SAMPLES_PER_FRAGMENT = 400
_NORMAL_REGULARISER = 1e-7
_DIRECTION_ANGLES = np.arange(8) * np.pi / 4
_SUPPORT_DIRECTIONS = np.stack([np.cos(_DIRECTION_ANGLES), np.sin(_DIRECTION_ANGLES), np.zeros(8)])


class ShapeDescriptors(NamedTuple):
    """The shapes of N point sets."""

    centroids: np.ndarray
    """N x 3."""
    deviations: np.ndarray
    """N x 3 standard deviations along the principal axes, in increasing order."""
    axes: np.ndarray
    """N x 3 x 3, with the principal axes as columns in the order of `deviations`."""
    normal_deviations: np.ndarray
    """N x 2: the two smaller root mean squares of the normals. One is 0 for a cylinder, and both for a plane."""
    revolution_residuals: np.ndarray
    """N root mean square distances by which the normal lines miss the best axis of revolution."""


def compute_moments(fragments: Fragments, network_input: NetworkInput) -> tuple[np.ndarray, np.ndarray]:
    """Return the K x 10 x 10 moments of K `fragments`, and K x 8 x 3 support points in the image plane."""
    labels, areas = fragments.labels.ravel(), fragments.areas.astype(np.intp)
    pixels = np.flatnonzero(labels >= 0)
    pixels = pixels[np.argsort(labels[pixels].astype(np.int16), kind="stable")]
    sample_counts = np.minimum(areas, _MAX_SAMPLES_PER_FRAGMENT)
    sample_starts = np.cumsum(sample_counts) - sample_counts
    sample_labels = np.repeat(np.arange(len(areas)), sample_counts)
    weights = areas / sample_counts
    ranks = (np.arange(len(sample_labels)) - sample_starts[sample_labels]) * weights[sample_labels]
    points, normals = _unproject_pixels(
        pixels[(np.cumsum(areas) - areas)[sample_labels] + ranks.astype(np.intp)], network_input
    )
    terms = np.column_stack([np.ones(len(points)), points, normals, np.cross(points, normals)])
    moments, support_points = np.empty((len(areas), 10, 10)), np.empty((len(areas), 8, 3))
    for index, block in enumerate(np.split(terms, sample_starts[1:])):
        moments[index] = block.T @ block
        support_points[index] = block[(block[:, _POINT] @ _SUPPORT_DIRECTIONS).argmax(axis=0), _POINT]
    return moments * weights[:, None, None], support_points


def describe_shapes(moments: np.ndarray) -> ShapeDescriptors:
    """Describe the point sets that have these N x 10 x 10 `moments`."""
    means = moments / moments[:, :1, :1]
    centroids = means[:, 0, _POINT]
    variances, axes = np.linalg.eigh(means[:, _POINT, _POINT] - centroids[:, :, None] * centroids[:, None])
    normal_products, mixed_products = means[:, _NORMAL, _NORMAL], means[:, _NORMAL, _MOMENT]
    # The normal lines of a surface of revolution form a linear line complex (Pottmann and Randrup, 1998). The Schur
    # complement eliminates the axis's position from that least-squares fit, which leaves its direction.
    residual_forms = means[:, _MOMENT, _MOMENT] - mixed_products.mT @ np.linalg.solve(
        normal_products + _NORMAL_REGULARISER * np.eye(3), mixed_products
    )
    return ShapeDescriptors(
        centroids,
        np.sqrt(variances.clip(0)),
        axes,
        np.sqrt(np.linalg.eigvalsh(normal_products)[:, :2].clip(0)),
        np.sqrt(np.linalg.eigvalsh(residual_forms)[:, 0].clip(0)),
    )


def _unproject_pixels(pixels: np.ndarray, network_input: NetworkInput) -> tuple[np.ndarray, np.ndarray]:
    """Return the N x 3 points and smoothed unit normals at N flat indices, with z = 0 at their median depth."""
    height, width = network_input.log_depth.shape
    focal_length = network_input.focal_length
    rows, columns = np.divmod(pixels, width)
    x, y = columns - width / 2, rows - height / 2
    log_depths = network_input.log_depth.ravel()[pixels].astype(float)
    depth_ratios = np.exp((log_depths - np.median(log_depths)) / focal_length)
    points = np.column_stack([x * depth_ratios, y * depth_ratios, focal_length * (depth_ratios - 1)])
    scaled_normals = cv2.blur(np.ascontiguousarray(network_input.features[..., :3]), (3, 3)).reshape(-1, 3)[pixels]
    normals = decode_normals(scaled_normals)
    normals[:, 2] -= (x * normals[:, 0] + y * normals[:, 1]) / focal_length
    return points, normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)
