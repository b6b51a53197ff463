"""Inputs of the refinement stage. Lengths are in log depth, where 1 is a pixel footprint.

A pixel's features do not change when the scan is mirrored or transposed: directions enter only as projections on the
local depth gradient and on the direction of the projector.
"""

from typing import Any, NamedTuple

import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE, MIN_STEP, ScanAnalysis
from scanmend.inference.artefacts.coarse.cell_features import (
    CELL_FEATURE_COUNT,
    COVERAGE_CHANNEL,
    NORMAL_X_CHANNEL,
    NORMAL_Y_CHANNEL,
)
from scanmend.inference.artefacts.components import compute_segment_sizes
from scanmend.inference.artefacts.planes import BLOCK_SIZE, PLANE_COVERAGE, PLANE_RESIDUAL, compute_plane_offset
from scanmend.inference.artefacts.refinement.projector import estimate_projector_direction
from scanmend.inference.geometry.kernels import NO_POINT, compiled

RING_RADII = (1, 2, 4, 7, 13)
"""Pixels from a point to each ring of eight neighbours."""
_RING_DIRECTIONS = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])
"""(y, x) steps. Entry `index + 4` is opposite to entry `index`."""
UNIT_Y, UNIT_X = np.ascontiguousarray(
    (_RING_DIRECTIONS / np.linalg.norm(_RING_DIRECTIONS, axis=1, keepdims=True)).T, np.float32
)
RING_Y, RING_X = np.ascontiguousarray(
    np.rint(np.multiply.outer(RING_RADII, [UNIT_Y, UNIT_X])).transpose(1, 0, 2), np.int64
)
_RING_FEATURE_COUNT = 11
_RING_INTENSITY_FEATURE_COUNT = 3
_POINT_FEATURE_COUNT = 21
_GEOMETRY_FEATURE_COUNT = _POINT_FEATURE_COUNT + _RING_FEATURE_COUNT * len(RING_RADII)
PIXEL_INTENSITY_CHANNELS = slice(
    _GEOMETRY_FEATURE_COUNT, _GEOMETRY_FEATURE_COUNT + 3 + _RING_INTENSITY_FEATURE_COUNT * len(RING_RADII)
)
PIXEL_FEATURE_COUNT = PIXEL_INTENSITY_CHANNELS.stop + 2
PIXEL_CONFIDENCE_CHANNELS = slice(PIXEL_INTENSITY_CHANNELS.stop, PIXEL_FEATURE_COUNT)
PIXEL_SEGMENT_CHANNEL, PIXEL_RESOLUTION_CHANNEL = 1, 6
_INTENSITY_START, _CONFIDENCE_START = PIXEL_INTENSITY_CHANNELS.start, PIXEL_CONFIDENCE_CHANNELS.start

CONTEXT_FEATURE_COUNT = CELL_FEATURE_COUNT + 4
CONTEXT_INTENSITY_CHANNELS = slice(0, 2)
CONTEXT_CONFIDENCE_CHANNELS = slice(CONTEXT_FEATURE_COUNT - 1, CONTEXT_FEATURE_COUNT)
CONTEXT_PROBABILITY_CHANNEL = CELL_FEATURE_COUNT
CONTEXT_RESOLUTION_CHANNEL = 16
"""Replaces the distance from the nearest surface, which depends on the extent of the scan."""

SEGMENT_STEP_MARGIN = 4.0
"""Added to a component's maximum step to give a segment's."""
MAX_SEGMENT_SIZE = 4000
"""Larger segments are all alike, so that the size of the scan does not matter."""
WHITE_PERCENTILE = 90
MEDIUM_FOCAL_LENGTH = 1400
MIN_PROBABILITY = 0.002


class RefinementInputs(NamedTuple):
    """What the refinement stage computes once for a scan."""

    scan: ScanAnalysis
    coarse_probability: np.ndarray
    """H x W, from the coarse stage."""
    segment_sizes: np.ndarray
    """For each component: the logarithmic size of its segment, from 1 for a single point to 0 for a large surface."""
    resolution: float
    """The focal length, from -1 to 1. Blur and scattering span more pixels at a higher resolution."""
    projector_x: float
    projector_y: float
    white_level: float
    """The intensity of well-lit points, or 0 if the scan has no intensity."""
    confidence: np.ndarray
    """H x W float32, or empty."""
    median_confidence: float
    """0 if the scan has no confidence."""


def compute_refinement_inputs(
    scan: ScanAnalysis, coarse_probability: np.ndarray, confidence: np.ndarray | None
) -> RefinementInputs:
    """Analyse `scan` for the refinement stage. `confidence` is H x W, on any scale."""
    sizes = compute_segment_sizes(scan.log_depth, scan.labels, scan.point_counts, scan.max_step + SEGMENT_STEP_MARGIN)
    confidence = np.zeros((0, 0), np.float32) if confidence is None else _orient_confidence(confidence, scan.labels)
    return RefinementInputs(
        scan,
        coarse_probability,
        (1 - np.log(sizes.clip(1, MAX_SEGMENT_SIZE)) / np.log(MAX_SEGMENT_SIZE)).astype(np.float32),
        float(np.clip(np.log2(scan.focal_length / MEDIUM_FOCAL_LENGTH) * 1.5, -1, 1)),
        *estimate_projector_direction(scan.log_depth, scan.max_step),
        _compute_percentile(scan.intensity, scan.labels, WHITE_PERCENTILE),
        confidence,
        _compute_percentile(confidence, scan.labels, 50),
    )


def _orient_confidence(confidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `confidence` as non-negative float32, inverted if necessary so that higher is better.

    Some vendors store a signal-to-noise ratio and others an estimated error. Either is worse beside a hole.
    """
    confidence = np.nan_to_num(confidence.astype(np.float32, order="C"), posinf=0).clip(0)
    values, valid = confidence[::4, 1:-1], labels[::4] > 0
    is_interior = valid[:, :-2] & valid[:, 2:]
    interior, border = values[valid[:, 1:-1] & is_interior], values[valid[:, 1:-1] & ~is_interior]
    if len(border) and len(interior) and np.median(border) > (median := np.median(interior)) > 0:
        return median / np.maximum(confidence, np.float32(0.01) * median)
    return confidence


def _compute_percentile(image: np.ndarray, labels: np.ndarray, percentile: float) -> float:
    """Return a percentile of `image` over a sample of the points, or 0 if there are none."""
    values = image[::4, ::4][labels[::4, ::4] > 0] if image.size else ()
    return float(np.percentile(values, percentile)) if len(values) else 0.0


@compiled
def _squash(value: Any, scale: Any) -> Any:
    """`kernels.apply_softsign` in single precision."""
    return np.float32(value) / (abs(np.float32(value)) + np.float32(scale))


@compiled
def _encode_probability(probability: Any) -> float:
    """Map a probability to a clipped logit that is 0 at probability 0 and about 2 at probability 1."""
    odds = (probability + MIN_PROBABILITY) / (1 - probability + MIN_PROBABILITY)
    return np.log(odds / MIN_PROBABILITY) / 6 if probability > 0 else 0.0


@compiled
def compute_context_features(inputs: RefinementInputs, cells: np.ndarray) -> np.ndarray:
    """Extend the coarse stage's h x w x 20 `cells` to h x w x `CONTEXT_FEATURE_COUNT`.

    The two intensity channels are replaced by ones that ignore pixels without a point, which some files blank. The new
    channels are the coarse probability, the smallest segment, the slope towards the projector and the confidence.
    """
    labels, intensity, confidence = inputs.scan.labels, inputs.scan.intensity, inputs.confidence
    coarse_probability, segment_sizes = inputs.coarse_probability, inputs.segment_sizes
    height, width = labels.shape
    context = np.zeros((cells.shape[0], cells.shape[1], CONTEXT_FEATURE_COUNT), np.float32)
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            point_count = cells[row, column, COVERAGE_CHANNEL] * CELL_SIZE**2
            if not point_count:
                continue
            max_probability = smallest_segment = intensity_sum = confidence_sum = np.float32(0)
            for y in range(row * CELL_SIZE, min(row * CELL_SIZE + CELL_SIZE, height)):
                for x in range(column * CELL_SIZE, min(column * CELL_SIZE + CELL_SIZE, width)):
                    label = np.uint32(labels[y, x])
                    if label:
                        max_probability = max(max_probability, coarse_probability[y, x])
                        smallest_segment = max(smallest_segment, segment_sizes[label])
                        if inputs.white_level:
                            intensity_sum += np.float32(intensity[y, x])
                        if inputs.median_confidence:
                            confidence_sum += confidence[y, x]
            for channel in range(COVERAGE_CHANNEL, CELL_FEATURE_COUNT):
                context[row, column, channel] = cells[row, column, channel]
            if inputs.white_level:
                context[row, column, 0] = 0.5
                context[row, column, 1] = 3 * _squash(intensity_sum / point_count, 0.3 * inputs.white_level) - 2
            slope = (
                cells[row, column, NORMAL_X_CHANNEL] * inputs.projector_x
                + cells[row, column, NORMAL_Y_CHANNEL] * inputs.projector_y
            )
            context[row, column, CELL_FEATURE_COUNT] = _encode_probability(max_probability)
            context[row, column, CELL_FEATURE_COUNT + 1] = 2 * smallest_segment
            context[row, column, CELL_FEATURE_COUNT + 2] = 2 * slope
            context[row, column, CONTEXT_RESOLUTION_CHANNEL] = inputs.resolution
            if inputs.median_confidence:
                context[row, column, CELL_FEATURE_COUNT + 3] = (
                    2 * _squash(confidence_sum / point_count, inputs.median_confidence) - 1
                )
    return context


_LANE_COUNT = 256
"""Pixels whose features are computed together, one in each vector lane."""


@compiled
def compute_pixel_features(inputs: RefinementInputs, indices: np.ndarray) -> np.ndarray:
    """Describe the points at N flat pixel `indices` by `PIXEL_FEATURE_COUNT` x N numbers."""
    scan = inputs.scan
    log_depth, intensity = scan.log_depth, scan.intensity
    height, width = log_depth.shape
    features = np.empty((PIXEL_FEATURE_COUNT, len(indices)), np.float32)
    block = np.zeros((PIXEL_FEATURE_COUNT, _LANE_COUNT), np.float32)
    steps = np.zeros((len(RING_RADII), 8, _LANE_COUNT), np.float32)
    contrasts = np.zeros_like(steps)
    gradients = np.zeros((2, _LANE_COUNT), np.float32)
    dark_level = np.float32(0.06 * inputs.white_level)
    for start in range(0, len(indices), _LANE_COUNT):
        block_indices = indices[start : start + _LANE_COUNT]
        for lane, index in enumerate(block_indices):
            y, x = divmod(index, width)
            for ring in range(len(RING_RADII)):
                for direction in range(8):
                    # A negative coordinate wraps to a large one, and so fails the same test.
                    row, column = np.uint32(y + RING_Y[ring, direction]), np.uint32(x + RING_X[ring, direction])
                    is_inside = row < height and column < width
                    steps[ring, direction, lane] = log_depth[row, column] - log_depth[y, x] if is_inside else NO_POINT
                    if dark_level and is_inside:
                        value, centre = np.float32(intensity[row, column]), np.float32(intensity[y, x])
                        contrasts[ring, direction, lane] = (value - centre) / (value + centre + dark_level)
        _describe_points(inputs, block_indices, block)
        _describe_slopes(inputs, steps, gradients, block)
        for ring in range(len(RING_RADII)):
            _describe_ring(
                inputs, ring, steps[ring], gradients, block[_POINT_FEATURE_COUNT + _RING_FEATURE_COUNT * ring :]
            )
            if dark_level:
                first_channel = _INTENSITY_START + 3 + _RING_INTENSITY_FEATURE_COUNT * ring
                _describe_ring_intensity(inputs, steps[ring], contrasts[ring], block[first_channel:])
        for channel in range(PIXEL_FEATURE_COUNT):
            for lane in range(len(block_indices)):
                features[channel, np.uint64(start + lane)] = block[channel, lane]
    return features


@compiled
def _describe_points(inputs: RefinementInputs, indices: np.ndarray, output: np.ndarray) -> None:
    """Write the features that need no neighbours: sizes, plane offsets, intensity and confidence."""
    scan = inputs.scan
    log_depth, labels, sizes, planes, intensity = (
        scan.log_depth,
        scan.labels,
        scan.log_sizes,
        scan.planes,
        scan.intensity,
    )
    coarse_probability, segment_sizes, confidence = inputs.coarse_probability, inputs.segment_sizes, inputs.confidence
    for lane, index in enumerate(indices):
        y, x = divmod(index, labels.shape[1])
        label, depth = labels[y, x], log_depth[y, x]
        output[0, lane] = _encode_probability(coarse_probability[y, x])
        output[PIXEL_SEGMENT_CHANNEL, lane] = 2 * segment_sizes[label]
        output[2, lane] = max(2 - 2.4 * sizes[label, 0], 0)
        output[3, lane] = max(2 - 2.4 * sizes[label, 1], 0)
        output[4, lane] = _squash(scan.max_step - MIN_STEP, 1)
        output[5, lane] = _squash(max(depth - scan.far_depth, 0) - max(scan.near_depth - depth, 0), 20)
        output[PIXEL_RESOLUTION_CHANNEL, lane] = inputs.resolution
        for window in range(3):
            plane_offset = compute_plane_offset(planes, window, y, x, depth)
            output[7 + 3 * window, lane] = 2 * _squash(plane_offset, 5 * 3**window)
            output[8 + 3 * window, lane] = _squash(
                abs(plane_offset), 2 * planes[y // BLOCK_SIZE, x // BLOCK_SIZE, window, PLANE_RESIDUAL] + 2
            )
            output[9 + 3 * window, lane] = planes[y // BLOCK_SIZE, x // BLOCK_SIZE, window, PLANE_COVERAGE]
        if inputs.white_level:
            output[_INTENSITY_START, lane] = 0.5
            output[_INTENSITY_START + 1, lane] = 3 * _squash(intensity[y, x], 0.5 * inputs.white_level) - 1.5
            output[_INTENSITY_START + 2, lane] = 2 - 2 * _squash(intensity[y, x], 0.08 * inputs.white_level)
        if inputs.median_confidence:
            output[_CONFIDENCE_START, lane] = 0.5
            output[_CONFIDENCE_START + 1, lane] = 4 * _squash(confidence[y, x], inputs.median_confidence) - 2


@compiled
def _describe_slopes(inputs: RefinementInputs, steps: np.ndarray, gradients: np.ndarray, output: np.ndarray) -> None:
    """Fit 2 x lanes depth `gradients` to the two inner rings, and write the slope and the residual."""
    max_step = np.float32(inputs.scan.max_step + SEGMENT_STEP_MARGIN)
    projector_x, projector_y = np.float32(inputs.projector_x), np.float32(inputs.projector_y)
    sums = np.zeros((7, _LANE_COUNT), np.float32)
    for ring in range(2):
        for direction in range(8):
            x, y = np.float32(RING_X[ring, direction]), np.float32(RING_Y[ring, direction])
            for lane in range(_LANE_COUNT):
                weight = np.float32(abs(steps[ring, direction, lane]) < max_step)
                step = weight * steps[ring, direction, lane]
                sums[0, lane] += weight * x * x
                sums[1, lane] += weight * x * y
                sums[2, lane] += weight * y * y
                sums[3, lane] += step * x
                sums[4, lane] += step * y
                sums[5, lane] += step * step
                sums[6, lane] += weight
    for lane in range(_LANE_COUNT):
        xx, xy, yy = sums[0, lane] + np.float32(0.3), sums[1, lane], sums[2, lane] + np.float32(0.3)
        gradient_x = (sums[3, lane] * yy - sums[4, lane] * xy) / (xx * yy - xy * xy)
        gradient_y = (sums[4, lane] * xx - sums[3, lane] * xy) / (xx * yy - xy * xy)
        gradients[0, lane], gradients[1, lane] = gradient_x, gradient_y
        slope = np.sqrt(gradient_x * gradient_x + gradient_y * gradient_y)
        squared_residual = max(sums[5, lane] - gradient_x * sums[3, lane] - gradient_y * sums[4, lane], np.float32(0))
        residual = np.sqrt(squared_residual / (sums[6, lane] + np.float32(0.5)))
        output[16, lane] = 2 * _squash(slope, 1.5)
        output[17, lane] = 3 * _squash(gradient_x * projector_x + gradient_y * projector_y, 1)
        output[18, lane] = 2 * _squash(abs(gradient_x * projector_y - gradient_y * projector_x), 1)
        output[19, lane] = 2 * _squash(residual, 0.5)
        output[20, lane] = 2 * _squash(residual, inputs.scan.max_step - MIN_STEP + 0.1)


@compiled
def _describe_ring(
    inputs: RefinementInputs, ring: int, steps: np.ndarray, gradients: np.ndarray, output: np.ndarray
) -> None:
    """Write `_RING_FEATURE_COUNT` rows on one ring's 8 x lanes depth `steps`: its holes, depth edges and curvature."""
    radius = np.float32(RING_RADII[ring])
    max_step = np.float32(inputs.scan.max_step + 1.5 * radius)
    residual_scale = np.float32(0.5 + 0.5 * radius)
    zero, quarter, half = np.float32(0), np.float32(0.25), np.float32(0.5)
    sums = np.zeros((_RING_FEATURE_COUNT, _LANE_COUNT), np.float32)
    for direction in range(8):
        unit_x, unit_y = UNIT_X[direction], UNIT_Y[direction]
        x, y = np.float32(RING_X[ring, direction]), np.float32(RING_Y[ring, direction])
        projector_cosine = np.float32(unit_x * inputs.projector_x + unit_y * inputs.projector_y)
        opposite = (direction + 4) % 8
        for lane in range(_LANE_COUNT):
            step, opposite_step = steps[direction, lane], steps[opposite, lane]
            is_point = np.float32(step < np.float32(NO_POINT / 2))
            is_hole = np.float32(1) - is_point
            residual = step - gradients[0, lane] * x - gradients[1, lane] * y
            is_edge = is_point * np.float32(min(abs(step), abs(residual)) > max_step)
            squashed_residual = (is_point - is_edge) * _squash(residual, residual_scale)
            curvature = (
                _squash(step + opposite_step, residual_scale)
                if max(step, opposite_step) < np.float32(NO_POINT / 2)
                else zero
            )
            recession = _squash(gradients[0, lane] * unit_x + gradients[1, lane] * unit_y, 1)
            sums[0, lane] += quarter * is_hole
            sums[1, lane] += half * is_hole * projector_cosine
            sums[2, lane] += half * is_hole * recession
            sums[3, lane] += half * is_edge * np.float32(step < 0)
            sums[4, lane] += half * is_edge * np.float32(step > 0)
            sums[5, lane] += half * squashed_residual
            sums[6, lane] += half * abs(squashed_residual)
            sums[7, lane] += half * is_point * _squash(step, 2 * radius) * projector_cosine
            sums[8, lane] = min(sums[8, lane], curvature + curvature)
            sums[9, lane] = max(sums[9, lane], curvature + curvature)
            sums[10, lane] += quarter * is_hole * np.float32(opposite_step > np.float32(NO_POINT / 2))
    for channel in range(_RING_FEATURE_COUNT):
        for lane in range(_LANE_COUNT):
            output[channel, lane] = sums[channel, lane]


@compiled
def _describe_ring_intensity(
    inputs: RefinementInputs, steps: np.ndarray, contrasts: np.ndarray, output: np.ndarray
) -> None:
    """Write the mean, the maximum and the slope towards the projector of one ring's 8 x lanes intensity `contrasts`."""
    output[:_RING_INTENSITY_FEATURE_COUNT] = 0
    for direction in range(8):
        projector_cosine = np.float32(UNIT_X[direction] * inputs.projector_x + UNIT_Y[direction] * inputs.projector_y)
        for lane in range(_LANE_COUNT):
            contrast = _squash(contrasts[direction, lane], 0.3) * np.float32(steps[direction, lane] < NO_POINT / 2)
            output[0, lane] += np.float32(0.5) * contrast
            output[1, lane] = max(output[1, lane], contrast + contrast)
            output[2, lane] += contrast * projector_cosine
