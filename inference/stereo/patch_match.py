"""PatchMatch stereo: find for each pixel the local plane with the best photo-consistency in neighbouring views.

A plane is parametrised by its inverse depth at the pixel, and the gradient of that per column and per row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled, inlined

STRIDE = 2
"""Depth is estimated at every second row and column."""
_PATCH_RADIUS = 2
_SAMPLE_SPACING = 1.5
"""Distance in pixels between the 5 x 5 samples of a patch."""
_SAMPLE_COUNT = (2 * _PATCH_RADIUS + 1) ** 2
_BORDER_PIXELS = 12
_MIN_CONTRAST = 1.0
"""Standard deviation of grey levels below which a patch is textureless."""
_NO_MATCH_COST = 2.0
_CONVERGED_COST = 0.04
_MAX_COST = 0.45
"""A cost is 1 minus the normalised cross-correlation, averaged over the two best-matching neighbours."""
_PYRAMID = ((4 * STRIDE, 5), (2 * STRIDE, 3), (STRIDE, 2))
"""The stride and the sweep count of each level, from coarse to fine."""
_MIN_AREA_RATIO = 0.2
"""A view is skipped if the patch's projected area shrinks below this, as on a plane that is seen edge-on."""
_MAX_SLOPE = 5
"""Tangent of the steepest plane that is tried."""
_FRONT_MARGIN = 4
"""Distance in front of the enclosing surface that is still searched, in pixel widths."""
# The candidate planes of a pixel, in order: its current plane, two neighbours' planes, a random plane, perturbations.
_CURRENT, _VERTICAL_NEIGHBOUR, _HORIZONTAL_NEIGHBOUR, _RANDOM, _LAST_REQUIRED, _CANDIDATE_COUNT = 0, 1, 2, 3, 5, 8


class StereoView(NamedTuple):
    """A square crop around the object in one photo, with its camera. All views of an image set have the same size."""

    grey: np.ndarray
    """S x S float32, from 0 to 255."""
    projection: np.ndarray
    """3 x 4, from the world to (column, row, 1) times depth."""

    @property
    def camera_position(self) -> np.ndarray:
        """The camera's position in the world frame."""
        return -np.linalg.solve(self.projection[:, :3], self.projection[:, 3])


def estimate_depth(
    reference: StereoView, neighbours: Sequence[StereoView], front_inverse_depth: np.ndarray, search_depth: float
) -> np.ndarray:
    """Return the S / STRIDE x S / STRIDE depth map of `reference` in world units, with 0 where no plane matches.

    `front_inverse_depth` is the S x S inverse depth of a surface that encloses the object, and 0 outside it. The search
    covers `search_depth` world units behind that surface.
    """
    inverse_projection = np.linalg.inv(reference.projection[:, :3])
    warps = np.array(
        [
            np.column_stack(
                [
                    neighbour.projection[:, :3] @ inverse_projection,
                    neighbour.projection @ np.append(reference.camera_position, 1),
                ]
            )
            for neighbour in neighbours
        ],
        np.float32,
    )
    neighbour_images = np.stack([neighbour.grey for neighbour in neighbours])
    focal_length = float(np.linalg.norm(np.cross(reference.projection[0, :3], reference.projection[2, :3])))
    gradients = [
        cv2.Sobel(front_inverse_depth, cv2.CV_32F, *orders, ksize=3, scale=1 / 8) for orders in ((1, 0), (0, 1))
    ]
    initial_planes = np.dstack([front_inverse_depth, *gradients])

    planes = np.zeros((0, 0, 3), np.float32)
    for stride, sweep_count in _PYRAMID:
        coarse_planes, planes = planes, initial_planes[::stride, ::stride].copy()
        if coarse_planes.size:
            coarse_planes = coarse_planes.repeat(2, axis=0).repeat(2, axis=1)[: len(planes), : len(planes)]
            planes = np.where(coarse_planes[..., :1] > 0, coarse_planes, planes)
        costs = _optimise_planes(
            reference.grey,
            neighbour_images,
            warps,
            front_inverse_depth,
            planes,
            stride,
            sweep_count,
            search_depth,
            focal_length,
        )
    return np.where(costs < _MAX_COST, 1 / planes[..., 0].clip(1e-9), 0).astype(np.float32)


@compiled
def _optimise_planes(
    grey: np.ndarray,
    neighbour_images: np.ndarray,
    warps: np.ndarray,
    front_inverse_depth: np.ndarray,
    planes: np.ndarray,
    stride: int,
    sweep_count: int,
    search_depth: float,
    focal_length: float,
) -> np.ndarray:
    """Improve `planes` in place by propagation and random search in alternating sweeps, and return their costs."""
    np.random.seed(0)
    size = len(planes)
    costs = np.full((size, size), _NO_MATCH_COST, np.float32)
    patch = np.empty(_SAMPLE_COUNT, np.float32)
    for sweep in range(sweep_count):
        direction = 1 if sweep % 2 == 0 else -1
        for index in range(size * size):
            row, column = divmod(index if direction > 0 else size * size - 1 - index, size)
            x, y = column * stride, row * stride
            if front_inverse_depth[y, x] <= 0 or not _read_patch(grey, x, y, patch):
                planes[row, column, 0] = 0
                continue
            front_depth = 1 / front_inverse_depth[y, x]
            unit_gradient = front_inverse_depth[y, x] / focal_length  # the gradient of a plane tilted by 45°
            plane = planes[row, column]
            for candidate in range(_CURRENT if sweep == 0 else _CURRENT + 1, _CANDIDATE_COUNT):
                inverse_depth, gradient_x, gradient_y = plane[0], plane[1], plane[2]
                if candidate in (_VERTICAL_NEIGHBOUR, _HORIZONTAL_NEIGHBOUR):
                    source_row = row - direction * (candidate == _VERTICAL_NEIGHBOUR)
                    source_column = column - direction * (candidate == _HORIZONTAL_NEIGHBOUR)
                    if not (0 <= source_row < size and 0 <= source_column < size):
                        continue
                    inverse_depth, gradient_x, gradient_y = planes[source_row, source_column]
                    inverse_depth += (
                        direction * stride * (gradient_y if candidate == _VERTICAL_NEIGHBOUR else gradient_x)
                    )
                elif candidate == _RANDOM:
                    if costs[row, column] < 4 * _CONVERGED_COST:
                        continue
                    inverse_depth = 1 / (front_depth + search_depth * np.random.random() ** 2)
                    gradient_x, gradient_y = unit_gradient * np.random.randn(), unit_gradient * np.random.randn()
                elif candidate > _RANDOM:
                    if candidate > _LAST_REQUIRED and costs[row, column] < _CONVERGED_COST:
                        break
                    step = 0.5 ** (candidate % 4) * stride / 4
                    inverse_depth += 2 * unit_gradient * step * np.random.randn()
                    gradient_x += 0.5 * unit_gradient * min(step, 1) * np.random.randn()
                    gradient_y += 0.5 * unit_gradient * min(step, 1) * np.random.randn()
                if not (
                    front_depth - _FRONT_MARGIN * front_depth / focal_length
                    < 1 / max(inverse_depth, 1e-9)
                    < front_depth + search_depth
                ):
                    continue
                if gradient_x * gradient_x + gradient_y * gradient_y > _MAX_SLOPE**2 * unit_gradient * unit_gradient:
                    continue
                cost = _compute_cost(patch, neighbour_images, warps, x, y, inverse_depth, gradient_x, gradient_y)
                if cost < costs[row, column]:
                    costs[row, column] = cost
                    plane[0], plane[1], plane[2] = inverse_depth, gradient_x, gradient_y
    return costs


@inlined
def _sample_bilinear(grey: np.ndarray, x: float | np.float32, y: float | np.float32) -> float:
    """Interpolate the image `grey` at (x, y), which must be at least one pixel inside it."""
    column, row = np.uint32(x), np.uint32(y)
    right, below = column + np.uint32(1), row + np.uint32(1)
    fraction_x, fraction_y = np.float32(x - np.float32(column)), np.float32(y - np.float32(row))
    upper = grey[row, column] + fraction_x * (grey[row, right] - grey[row, column])
    lower = grey[below, column] + fraction_x * (grey[below, right] - grey[below, column])
    return upper + fraction_y * (lower - upper)


@compiled
def _read_patch(grey: np.ndarray, x: int, y: int, patch: np.ndarray) -> bool:
    """Fill `patch` with zero-mean, unit-norm samples around (x, y). Return False at the border or without texture."""
    if not (_BORDER_PIXELS <= x < len(grey) - _BORDER_PIXELS and _BORDER_PIXELS <= y < len(grey) - _BORDER_PIXELS):
        return False
    for index in range(_SAMPLE_COUNT):
        row, column = divmod(index, 2 * _PATCH_RADIUS + 1)
        patch[index] = _sample_bilinear(
            grey, x + _SAMPLE_SPACING * (column - _PATCH_RADIUS), y + _SAMPLE_SPACING * (row - _PATCH_RADIUS)
        )
    mean = patch.mean()
    sum_of_squares = 0.0
    for index in range(_SAMPLE_COUNT):
        patch[index] -= mean
        sum_of_squares += patch[index] ** 2
    patch *= np.float32(1 / np.sqrt(sum_of_squares + 1e-9))
    return sum_of_squares > _SAMPLE_COUNT * _MIN_CONTRAST**2


@compiled
def _compute_cost(
    patch: np.ndarray,
    neighbour_images: np.ndarray,
    warps: np.ndarray,
    x: int,
    y: int,
    inverse_depth: float,
    gradient_x: float,
    gradient_y: float,
) -> float:
    """Return the matching cost of the normalised `patch` at (x, y), for a plane's inverse depth and gradient."""
    best_cost = second_cost = _NO_MATCH_COST
    for view in range(len(neighbour_images)):
        grey, warp = neighbour_images[view], warps[view]
        scale = 1 / (warp[2, 0] * x + warp[2, 1] * y + warp[2, 2] + warp[2, 3] * inverse_depth)
        u = (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2] + warp[0, 3] * inverse_depth) * scale
        v = (warp[1, 0] * x + warp[1, 1] * y + warp[1, 2] + warp[1, 3] * inverse_depth) * scale
        # Over a patch this small, the plane's homography is approximately affine.
        depth_x, depth_y = warp[2, 0] + warp[2, 3] * gradient_x, warp[2, 1] + warp[2, 3] * gradient_y
        u_x = np.float32(_SAMPLE_SPACING * scale * (warp[0, 0] + warp[0, 3] * gradient_x - u * depth_x))
        v_x = np.float32(_SAMPLE_SPACING * scale * (warp[1, 0] + warp[1, 3] * gradient_x - v * depth_x))
        u_y = np.float32(_SAMPLE_SPACING * scale * (warp[0, 1] + warp[0, 3] * gradient_y - u * depth_y))
        v_y = np.float32(_SAMPLE_SPACING * scale * (warp[1, 1] + warp[1, 3] * gradient_y - v * depth_y))
        extent = _PATCH_RADIUS * max(abs(u_x) + abs(u_y), abs(v_x) + abs(v_y)) + 2
        is_inside = extent < u < len(grey) - extent and extent < v < len(grey) - extent
        if not is_inside or u_x * v_y - u_y * v_x < _MIN_AREA_RATIO:
            continue
        total = sum_of_squares = product = np.float32(0)
        for row in range(2 * _PATCH_RADIUS + 1):
            sample_u = np.float32(u + u_y * (row - _PATCH_RADIUS) - u_x * _PATCH_RADIUS)
            sample_v = np.float32(v + v_y * (row - _PATCH_RADIUS) - v_x * _PATCH_RADIUS)
            for column in range(2 * _PATCH_RADIUS + 1):
                value = _sample_bilinear(grey, sample_u, sample_v) - np.float32(128)
                total += value
                sum_of_squares += value * value
                product += value * patch[row * (2 * _PATCH_RADIUS + 1) + column]
                sample_u += u_x
                sample_v += v_x
        cost = 1 - product / np.sqrt(max(float(sum_of_squares - total * total / _SAMPLE_COUNT), 1.0))
        best_cost, second_cost = min(best_cost, cost), min(second_cost, max(best_cost, cost))
    return (best_cost + second_cost) / 2
