"""Features of a point's position relative to the large surfaces around it, such as a bin's floor, walls and rim.

A ghost resembles any other surface, but lies behind the container. The wall in front of it is often too dark to be
measured, so the nearest large surface is searched for across the hole, in eight directions. The chord between two
opposite hits approximates the missing wall.
"""

import numpy as np

from scanmend.inference.artefacts.analysis import ScanAnalysis
from scanmend.inference.artefacts.coarse.point_features import DIRECTIONS
from scanmend.inference.artefacts.planes import (
    BLOCK_SIZE,
    PLANE_COVERAGE,
    PLANE_DEPTH,
    PLANE_GRADIENT_X,
    PLANE_GRADIENT_Y,
)
from scanmend.inference.geometry.kernels import NO_POINT, apply_softsign, compiled, inlined

SEARCH_RANGES = ((2, 5), (5, 12), (12, 28))
"""Distances in blocks at which a surface is searched for. The far ranges extend beyond a large ghost."""
MIN_COVERAGE = 0.1
"""The fraction of a block's smallest window that large surfaces must cover. Transparent walls are sparse."""
OFFSET_SCALE = 20
"""A typical distance, in log depth, of a ghost from the surface that it replaces."""
_RANGE_FEATURE_COUNT = 10
CONTAINER_FEATURE_COUNT = _RANGE_FEATURE_COUNT * len(SEARCH_RANGES)


@compiled
def compute_container_features(scan: ScanAnalysis, indices: np.ndarray) -> np.ndarray:
    """Describe the points at N flat pixel `indices` by N x 30 numbers. An offset is positive behind a surface."""
    features = np.zeros((len(indices), CONTAINER_FEATURE_COUNT), np.float32)
    planes, log_depth = scan.planes, scan.log_depth
    range_features = np.zeros(_RANGE_FEATURE_COUNT, np.float32)
    is_covered = planes[:, :, 0, PLANE_COVERAGE] > MIN_COVERAGE
    for point, index in enumerate(indices):
        y, x = divmod(index, log_depth.shape[1])
        for range_index, search_range in enumerate(SEARCH_RANGES):
            range_features[:] = 0
            _describe_range(planes, log_depth[y, x], scan.max_step, is_covered, y, x, search_range, range_features)
            for channel in range(_RANGE_FEATURE_COUNT):
                features[point, _RANGE_FEATURE_COUNT * range_index + channel] = range_features[channel]
    return features


@inlined
def _describe_range(
    planes: np.ndarray,
    depth: float,
    max_step: float,
    is_covered: np.ndarray,
    y: int,
    x: int,
    search_range: tuple[int, int],
    output: np.ndarray,
) -> None:
    """Write five numbers on the surfaces in `search_range`, and five on the chords between them."""
    hit_count = chord_count = 0
    min_offset = min_residual = min_chord_offset = min_chord_distance = NO_POINT
    max_offset = max_chord_offset = -NO_POINT
    residual_sum = chord_offset_sum = 0.0
    for step_y, step_x in DIRECTIONS:
        opposite_distance = 0
        opposite_offset = np.float32(0)
        for sign in (1, -1):
            distance = _find_surface(
                is_covered, y // BLOCK_SIZE, x // BLOCK_SIZE, sign * step_y, sign * step_x, search_range
            )
            if not distance:
                continue
            row = y // BLOCK_SIZE + distance * sign * step_y
            column = x // BLOCK_SIZE + distance * sign * step_x
            gradient_sum = planes[row, column, 0, PLANE_GRADIENT_X] + planes[row, column, 0, PLANE_GRADIENT_Y]
            offset = depth - planes[row, column, 0, PLANE_DEPTH] - np.float32(BLOCK_SIZE / 2) * gradient_sum
            # The residual is the point's distance from that surface's plane, extrapolated to the point.
            residual = depth - planes[row, column, 1, PLANE_DEPTH]
            residual -= planes[row, column, 1, PLANE_GRADIENT_X] * np.float32(x - column * BLOCK_SIZE)
            residual -= planes[row, column, 1, PLANE_GRADIENT_Y] * np.float32(y - row * BLOCK_SIZE)
            hit_count += 1
            min_offset = min(min_offset, offset)
            max_offset = max(max_offset, offset)
            min_residual = min(min_residual, abs(residual))
            residual_sum += apply_softsign(residual, OFFSET_SCALE)
            if opposite_distance:
                chord_offset = offset + (opposite_offset - offset) * np.float32(distance) / np.float32(
                    distance + opposite_distance
                )
                chord_count += 1
                min_chord_offset = min(min_chord_offset, chord_offset)
                max_chord_offset = max(max_chord_offset, chord_offset)
                min_chord_distance = min(min_chord_distance, abs(chord_offset))
                chord_offset_sum += apply_softsign(chord_offset, OFFSET_SCALE / 2)
            opposite_distance = distance
            opposite_offset = offset
    if hit_count:
        output[0] = hit_count / 8
        output[1] = 2 * apply_softsign(min_offset, OFFSET_SCALE)
        output[2] = 2 * apply_softsign(max_offset, OFFSET_SCALE)
        output[3] = apply_softsign(min_residual, 2 * max_step)
        output[4] = 2 * residual_sum / hit_count
    if chord_count:
        output[5] = chord_count / 4
        output[6] = 2 * apply_softsign(min_chord_offset, OFFSET_SCALE)
        output[7] = 2 * apply_softsign(max_chord_offset, OFFSET_SCALE)
        output[8] = apply_softsign(min_chord_distance, 2 * max_step)
        output[9] = 2 * chord_offset_sum / chord_count


@inlined
def _find_surface(
    is_covered: np.ndarray, row: int, column: int, step_y: int, step_x: int, search_range: tuple[int, int]
) -> int:
    """Return the distance in steps to the first covered block within `search_range`, or 0 if there is none."""
    for distance in range(search_range[0], search_range[1]):
        v = row + distance * step_y
        u = column + distance * step_x
        if not (0 <= v < is_covered.shape[0] and 0 <= u < is_covered.shape[1]):
            break
        if is_covered[v, u]:
            return distance
    return 0
