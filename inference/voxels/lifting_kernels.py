"""Compiled CPU forms of the operations in `lifting`. They pool the views without storing a volume for each.

`points` is 4 x N homogeneous voxel centres, and `projections` is B x V x 3 x 4, from them to crop coordinates.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from scanmend.inference.geometry.kernels import compiled, inlined

MIN_DEPTH = 0.05
"""Depths are clamped to this before the perspective division, in grid edge lengths."""
MAX_VOTE_DISTANCE = 1.5
"""Distance outside a silhouette, in voxels, at which a view's vote against a voxel saturates."""


def pool_features(maps: Tensor, slope: Tensor, projections: Tensor, points: Tensor) -> Tensor:
    """Return the B x 2C x N mean and maximum over the views of B x V x C x S x S `maps`, plus `slope` times depth.

    Each view's values are rectified before pooling. The result is differentiable in `maps` and `slope`.
    """
    return _FeaturePooling.apply(maps.permute(0, 1, 3, 4, 2).float(), slope, projections, points).mT.to(maps.dtype)


def pool_distances(distances: Tensor, scales: Tensor, projections: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the B x 1 x N maximum and clipped sum over the views of B x V x 1 x S x S `distances`.

    Each sample is first multiplied by its depth, and by its view's entry in the B x V `scales`.
    """
    pooled = torch.from_numpy(_pool_distances(*map(_to_array, (distances[:, :, 0], scales, projections, points))))
    return pooled[:, :1], pooled[:, 1:]


class _FeaturePooling(torch.autograd.Function):
    """Maps B x V x S x S x C features to B x N x 2C."""

    @staticmethod
    def forward(context: Any, maps: Tensor, slope: Tensor, projections: Tensor, points: Tensor) -> Tensor:
        context.inputs = [_to_array(tensor) for tensor in (maps, slope, projections, points)]
        pooled, context.max_views = _pool_features(*context.inputs)
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        map_gradient, slope_gradient = _scatter_gradient(_to_array(gradients[0]), context.max_views, *context.inputs)
        return torch.from_numpy(map_gradient), torch.from_numpy(slope_gradient).sum(0), None, None


def _to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().contiguous().numpy()


@inlined
def _project_points(matrix: np.ndarray, points: np.ndarray, size: int, samples: np.ndarray) -> None:
    """Fill the 3 x N `samples` with the column, row and depth of `points`, in a map of `size` x `size` pixels."""
    half_size, max_position = np.float32(size / 2), np.float32(size - 1.00001)
    for axis in range(3):
        weight_x, weight_y, weight_z, offset = matrix[axis, 0], matrix[axis, 1], matrix[axis, 2], matrix[axis, 3]
        for index in range(points.shape[1]):
            samples[axis, index] = (
                weight_x * points[0, index] + weight_y * points[1, index] + weight_z * points[2, index] + offset
            )
    for axis in range(2):
        for index in range(points.shape[1]):
            position = samples[axis, index] / max(samples[2, index], np.float32(MIN_DEPTH)) * half_size
            samples[axis, index] = min(max(position + (half_size - np.float32(0.5)), np.float32(0)), max_position)


@inlined
def _compute_bilinear_weights(samples: np.ndarray, index: int) -> tuple[Any, ...]:
    """Return the row and column of a sample's upper left pixel, and the weights of its four pixels in raster order."""
    column, row = np.uint32(samples[0, index]), np.uint32(samples[1, index])
    u, v = samples[0, index] - np.float32(column), samples[1, index] - np.float32(row)
    return row, column, np.float32(1) - u - v + u * v, u - u * v, v - u * v, u * v


@compiled
def _pool_distances(maps: np.ndarray, scales: np.ndarray, projections: np.ndarray, points: np.ndarray) -> np.ndarray:
    pooled = np.zeros((len(maps), 2, points.shape[1]), np.float32)
    samples = np.empty((3, points.shape[1]), np.float32)
    for item in range(len(maps)):
        for view in range(maps.shape[1]):
            _project_points(projections[item, view], points, maps.shape[2], samples)
            image = maps[item, view]
            for index in range(points.shape[1]):
                row, column, a, b, c, d = _compute_bilinear_weights(samples, index)
                value = a * image[row, column] + b * image[row, column + 1]
                value += c * image[row + 1, column] + d * image[row + 1, column + 1]
                value *= samples[2, index] * scales[item, view]
                pooled[item, 0, index] = max(pooled[item, 0, index], value) if view else value
                pooled[item, 1, index] += min(max(value, np.float32(0)), np.float32(MAX_VOTE_DISTANCE))
    return pooled


@inlined
def _sample_features(
    image: np.ndarray, samples: np.ndarray, index: int, slope: np.ndarray, depth: float, values: np.ndarray
) -> None:
    """Fill the C `values` with the features of the S x S x C `image` at a sample, plus `slope` times `depth`."""
    row, column, a, b, c, d = _compute_bilinear_weights(samples, index)
    for channel in range(len(values)):
        upper = a * image[row, column, channel] + b * image[row, column + 1, channel]
        lower = c * image[row + 1, column, channel] + d * image[row + 1, column + 1, channel]
        values[channel] = upper + lower + slope[channel] * depth


@compiled
def _pool_features(
    maps: np.ndarray, slope: np.ndarray, projections: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the B x N x 2C pooled features, and the B x N x C index of the view that has each maximum."""
    view_count, channel_count, point_count = maps.shape[1], len(slope), points.shape[1]
    pooled = np.zeros((len(maps), point_count, 2, channel_count), np.float32)
    max_views = np.zeros((len(maps), point_count, channel_count), np.int32)
    samples, values = np.empty((3, point_count), np.float32), np.empty(channel_count, np.float32)
    mean_weight = np.float32(1 / view_count)
    for item in range(len(maps)):
        for view in range(view_count):
            _project_points(projections[item, view], points, maps.shape[2], samples)
            image, centre_depth = maps[item, view], projections[item, view, 2, 3]
            for index in range(point_count):
                _sample_features(image, samples, index, slope, samples[2, index] - centre_depth, values)
                for channel in range(channel_count):
                    pooled[item, index, 0, channel] += max(values[channel], np.float32(0)) * mean_weight
                for channel in range(channel_count):
                    value, maximum = values[channel], pooled[item, index, 1, channel]
                    max_views[item, index, channel] = max(
                        max_views[item, index, channel], np.int32(view * (value > maximum))
                    )
                    pooled[item, index, 1, channel] = max(value, maximum)
    return pooled.reshape(len(maps), point_count, 2 * channel_count), max_views


@compiled
def _scatter_gradient(
    gradient: np.ndarray,
    max_views: np.ndarray,
    maps: np.ndarray,
    slope: np.ndarray,
    projections: np.ndarray,
    points: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient of `maps`, and each item's of `slope`, from the `gradient` of the pooled features."""
    view_count, channel_count, point_count = maps.shape[1], len(slope), points.shape[1]
    map_gradient, slope_gradient = np.zeros_like(maps), np.zeros((len(maps), channel_count), np.float32)
    samples, values = np.empty((3, point_count), np.float32), np.empty(channel_count, np.float32)
    mean_weight = np.float32(1 / view_count)
    for item in range(len(maps)):
        for view in range(view_count):
            _project_points(projections[item, view], points, maps.shape[2], samples)
            image, image_gradient = maps[item, view], map_gradient[item, view]
            for index in range(point_count):
                depth = samples[2, index] - projections[item, view, 2, 3]
                _sample_features(image, samples, index, slope, depth, values)
                for channel in range(channel_count):
                    is_maximum = np.float32(max_views[item, index, channel] == view)
                    total = gradient[item, index, channel] * mean_weight
                    total += gradient[item, index, channel_count + channel] * is_maximum
                    values[channel] = total * np.float32(values[channel] > 0)
                for channel in range(channel_count):
                    slope_gradient[item, channel] += values[channel] * depth
                row, column, a, b, c, d = _compute_bilinear_weights(samples, index)
                for y, x, weight in ((0, 0, a), (0, 1, b), (1, 0, c), (1, 1, d)):
                    for channel in range(channel_count):
                        image_gradient[np.uint32(row + y), np.uint32(column + x), channel] += values[channel] * weight
    return map_gradient, slope_gradient
