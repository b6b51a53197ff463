"""The context and pixel features of `artefacts.refinement`, on tensors."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.artefacts.analysis import CELL_SIZE, MIN_STEP
from scanmend.inference.artefacts.coarse.cell_features import COVERAGE_CHANNEL, NORMAL_X_CHANNEL, NORMAL_Y_CHANNEL
from scanmend.inference.artefacts.onnx_graph.analysis import (
    ScanTensors,
    compute_merged_sizes,
    compute_plane_offsets,
    find_level_pairs,
)
from scanmend.inference.artefacts.onnx_graph.coarse_features import sum_cells
from scanmend.inference.artefacts.onnx_graph.operations import (
    NO_POINT,
    apply_softsign,
    compute_quantile,
    create_indices,
    sample_rows,
    split_blocks,
)
from scanmend.inference.artefacts.planes import PLANE_COVERAGE, PLANE_RESIDUAL
from scanmend.inference.artefacts.refinement import features, projector

_RING_X, _RING_Y, _UNIT_X, _UNIT_Y = map(
    torch.tensor, (features.RING_X, features.RING_Y, features.UNIT_X, features.UNIT_Y)
)


class RefinementTensors(NamedTuple):
    """The fields of `RefinementInputs`. `encoded_probability` and `segment_sizes` are H x W."""

    scan: ScanTensors
    encoded_probability: Tensor
    segment_sizes: Tensor
    resolution: Tensor
    projector_x: Tensor
    projector_y: Tensor
    white_level: Tensor
    confidence: Tensor
    median_confidence: Tensor


def compute_refinement_inputs(
    scan: ScanTensors, focal_length: Tensor, coarse_probability: Tensor, confidence: Tensor
) -> RefinementTensors:
    """Analyse `scan` for the refinement stage. H x W `confidence` is all zeros if there is none."""
    max_step, max_size = scan.max_step + features.SEGMENT_STEP_MARGIN, features.MAX_SEGMENT_SIZE
    steps = (0, 1), (1, 0), (1, 1), (1, -1)
    pairs = [find_level_pairs(scan.log_depth, scan.valid, *step, max_step) for step in steps]
    sizes = compute_merged_sizes(scan.labels, scan.valid, pairs)
    direction_x, direction_y = (_count_votes(image, scan.max_step) for image in (scan.log_depth, scan.log_depth.T))
    is_horizontal = (projector.HORIZONTAL_PRIOR * direction_x.abs() >= direction_y.abs()).float()
    offset = features.MIN_PROBABILITY
    odds = (coarse_probability + offset) / (1 - coarse_probability + offset)
    confidence = _orient_confidence(confidence, scan.valid)
    is_sampled, zero = scan.valid[::4, ::4], torch.tensor(0.0)
    return RefinementTensors(
        scan=scan,
        encoded_probability=torch.where(coarse_probability > 0, (odds / offset).log() / 6, 0.0),
        segment_sizes=(1 - sizes.clamp(1, max_size).log() / math.log(max_size)) * scan.valid.float(),
        resolution=((focal_length / features.MEDIUM_FOCAL_LENGTH).log() / math.log(2) * 1.5).clamp(-1, 1),
        projector_x=direction_x * is_horizontal,
        projector_y=direction_y * (1 - is_horizontal),
        white_level=compute_quantile(scan.intensity[::4, ::4][is_sampled], features.WHITE_PERCENTILE / 100, zero),
        confidence=confidence,
        median_confidence=compute_quantile(confidence[::4, ::4][is_sampled], 0.5, zero),
    )


def compute_context_features(inputs: RefinementTensors, cells: Tensor) -> Tensor:
    """Extend the coarse stage's h x w x 20 `cells` to the refinement stage's h x w x 24."""
    scan, channels = inputs.scan, list(cells.unbind(-1))
    count = channels[COVERAGE_CHANNEL] * CELL_SIZE**2
    intensity, confidence = (
        sum_cells(torch.where(scan.valid, image, 0.0)) / count.clamp(min=1)
        for image in (scan.intensity, inputs.confidence)
    )
    channels[:2] = _mask_missing(inputs.white_level, [3 * apply_softsign(intensity, 0.3 * inputs.white_level) - 2])
    channels[features.CONTEXT_RESOLUTION_CHANNEL] = inputs.resolution.expand_as(count)
    channels += [
        split_blocks(inputs.encoded_probability, CELL_SIZE, 0).amax(-1),
        2 * split_blocks(inputs.segment_sizes, CELL_SIZE, 0).amax(-1),
        2 * (channels[NORMAL_X_CHANNEL] * inputs.projector_x + channels[NORMAL_Y_CHANNEL] * inputs.projector_y),
        _mask_missing(inputs.median_confidence, [2 * apply_softsign(confidence, inputs.median_confidence) - 1])[1],
    ]
    return torch.where(count[..., None] > 0, torch.stack(channels, -1), 0.0)


def compute_pixel_features(inputs: RefinementTensors, y: Tensor, x: Tensor) -> Tensor:
    """Describe the points in N rows `y` and columns `x` by `PIXEL_FEATURE_COUNT` x N numbers."""
    scan, margin = inputs.scan, features.RING_RADII[-1]
    ring_pixels = y[:, None, None] + (_RING_Y + margin), x[:, None, None] + (_RING_X + margin)
    steps = F.pad(scan.log_depth, (margin,) * 4, value=NO_POINT)[ring_pixels] - scan.log_depth[y, x][:, None, None]
    gradient_x, gradient_y, slope_features = _describe_slopes(inputs, steps[:, :2].flatten(1))
    projector_cosines = _UNIT_X * inputs.projector_x + _UNIT_Y * inputs.projector_y
    ring_features = _describe_rings(
        scan, steps, gradient_x[:, None, None], gradient_y[:, None, None], projector_cosines
    )

    intensity, white_level = scan.intensity[y, x], inputs.white_level
    neighbours, centre = F.pad(scan.intensity, (margin,) * 4)[ring_pixels], intensity[:, None, None]
    contrasts = apply_softsign((neighbours - centre) / (neighbours + centre + 0.06 * white_level), 0.3)
    contrasts = torch.where(steps < NO_POINT / 2, contrasts, 0.0)
    ring_intensities = (
        0.5 * contrasts.sum(2),
        2 * contrasts.amax(2).clamp(min=0),
        (contrasts * projector_cosines).sum(2),
    )
    intensity_features = [
        3 * apply_softsign(intensity, 0.5 * white_level) - 1.5,
        2 - 2 * apply_softsign(intensity, 0.08 * white_level),
        *(values[:, ring] for ring in range(len(features.RING_RADII)) for values in ring_intensities),
    ]
    confidence_feature = 4 * apply_softsign(inputs.confidence[y, x], inputs.median_confidence) - 2
    return torch.cat(
        [
            torch.stack([*_describe_points(inputs, y, x), *slope_features]),
            ring_features.flatten(1).T,
            torch.stack(_mask_missing(white_level, intensity_features)),
            torch.stack(_mask_missing(inputs.median_confidence, [confidence_feature])),
        ]
    )


def _mask_missing(level: Tensor, channels: list[Tensor]) -> list[Tensor]:
    """Prepend a presence flag to the `channels` of an optional input. All are 0 if its `level` is 0."""
    return [torch.where(level > 0, channel, 0.0) for channel in (torch.full_like(channels[0], 0.5), *channels)]


def _orient_confidence(confidence: Tensor, valid: Tensor) -> Tensor:
    confidence = torch.where((confidence > 0) & (confidence < float("inf")), confidence, 0.0)
    values, is_point, is_interior = confidence[::4, 1:-1], valid[::4, 1:-1], valid[::4, :-2] & valid[::4, 2:]
    interior, border = (
        compute_quantile(values[is_point & mask], 0.5, torch.tensor(0.0)) for mask in (is_interior, ~is_interior)
    )
    inverted = interior / torch.maximum(confidence, 0.01 * interior)
    return torch.where((border > interior) & (interior > 0), inverted, confidence)


def _count_votes(log_depth: Tensor, max_step: Tensor) -> Tensor:
    lines = sample_rows(log_depth, projector.SAMPLED_LINE_COUNT)
    # The padding marks the end of each line, and keeps the selection from being empty.
    padded = F.pad(lines, (0, 2), value=-NO_POINT).flatten()
    is_point = padded < NO_POINT
    depths, positions = padded[is_point], create_indices(padded)[is_point]
    step, distance = depths[1:] - depths[:-1], (positions[1:] - positions[:-1]).float()
    is_pair, height = torch.minimum(depths[1:], depths[:-1]) > -NO_POINT, step.abs()
    is_unshadowed = is_pair & (height > torch.maximum(projector.MIN_UNSHADOWED_SLOPE * distance, max_step))
    fits_baseline = (projector.MIN_BASELINE_RATIO * height < distance) & (
        distance < projector.MAX_BASELINE_RATIO * height
    )
    is_shadowed = is_pair & ~is_unshadowed & (distance > projector.MIN_SHADOW_WIDTH) & fits_baseline
    votes = is_unshadowed.float() - is_shadowed.float()
    return (votes * step.sign()).sum() / (votes.abs().sum() + projector.PRIOR_VOTE_COUNT)


def _describe_points(inputs: RefinementTensors, y: Tensor, x: Tensor) -> list[Tensor]:
    scan = inputs.scan
    depth = scan.log_depth[y, x]
    rows = [
        inputs.encoded_probability[y, x],
        2 * inputs.segment_sizes[y, x],
        *(2 - 2.4 * scan.log_sizes[y, x]).clamp(min=0).unbind(1),
        apply_softsign(scan.max_step - MIN_STEP, 1).expand_as(depth),
        apply_softsign((depth - scan.far_depth).clamp(min=0) - (scan.near_depth - depth).clamp(min=0), 20),
        inputs.resolution.expand_as(depth),
    ]
    offsets, planes = compute_plane_offsets(scan, y, x, depth)
    for window, (offset, plane) in enumerate(zip(offsets.unbind(1), planes.unbind(1), strict=True)):
        rows += [
            2 * apply_softsign(offset, 5 * 3**window),
            apply_softsign(offset.abs(), 2 * plane[:, PLANE_RESIDUAL] + 2),
            plane[:, PLANE_COVERAGE],
        ]
    return rows


def _describe_slopes(inputs: RefinementTensors, steps: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Fit depth gradients to the N x 16 `steps` of the two inner rings. Return those in x and y, and five features."""
    is_level = steps.abs() < inputs.scan.max_step + features.SEGMENT_STEP_MARGIN
    weights, z = is_level.float(), torch.where(is_level, steps, 0.0)
    x, y = _RING_X[:2].flatten().float(), _RING_Y[:2].flatten().float()
    xx, xy, yy = (weights * x * x).sum(1) + 0.3, (weights * x * y).sum(1), (weights * y * y).sum(1) + 0.3
    xz, yz = (z * x).sum(1), (z * y).sum(1)
    gradient_x, gradient_y = (xz * yy - yz * xy) / (xx * yy - xy * xy), (yz * xx - xz * xy) / (xx * yy - xy * xy)
    squared_residual = ((z * z).sum(1) - gradient_x * xz - gradient_y * yz).clamp(min=0)
    residual = (squared_residual / (weights.sum(1) + 0.5)).sqrt()
    rows = [
        2 * apply_softsign((gradient_x * gradient_x + gradient_y * gradient_y).sqrt(), 1.5),
        3 * apply_softsign(gradient_x * inputs.projector_x + gradient_y * inputs.projector_y, 1),
        2 * apply_softsign((gradient_x * inputs.projector_y - gradient_y * inputs.projector_x).abs(), 1),
        2 * apply_softsign(residual, 0.5),
        2 * apply_softsign(residual, inputs.scan.max_step - MIN_STEP + 0.1),
    ]
    return gradient_x, gradient_y, rows


def _describe_rings(
    scan: ScanTensors, steps: Tensor, gradient_x: Tensor, gradient_y: Tensor, projector_cosines: Tensor
) -> Tensor:
    """Return N x 5 x 11 features of the N x 5 x 8 depth `steps` on each point's rings."""
    radii = torch.tensor(features.RING_RADII).float()[:, None]
    residual_scale = 0.5 + 0.5 * radii
    opposite_steps = torch.cat([steps[..., 4:], steps[..., :4]], 2)
    is_point = (steps < NO_POINT / 2).float()
    is_hole, is_opposite_point = 1 - is_point, (opposite_steps < NO_POINT / 2).float()
    residuals = steps - gradient_x * _RING_X.float() - gradient_y * _RING_Y.float()
    is_edge = is_point * (torch.minimum(steps.abs(), residuals.abs()) > scan.max_step + 1.5 * radii).float()
    residuals = (is_point - is_edge) * apply_softsign(residuals, residual_scale)
    curvatures = is_point * is_opposite_point * apply_softsign(steps + opposite_steps, residual_scale)
    values = (
        0.25 * is_hole.sum(2),
        0.5 * (is_hole * projector_cosines).sum(2),
        0.5 * (is_hole * apply_softsign(gradient_x * _UNIT_X + gradient_y * _UNIT_Y, 1)).sum(2),
        0.5 * (is_edge * (steps < 0).float()).sum(2),
        0.5 * (is_edge * (steps > 0).float()).sum(2),
        0.5 * residuals.sum(2),
        0.5 * residuals.abs().sum(2),
        0.5 * (is_point * apply_softsign(steps, 2 * radii) * projector_cosines).sum(2),
        2 * curvatures.amin(2).clamp(max=0),
        2 * curvatures.amax(2).clamp(min=0),
        0.25 * (is_hole * (1 - is_opposite_point)).sum(2),
    )
    return torch.stack(values, 2)
