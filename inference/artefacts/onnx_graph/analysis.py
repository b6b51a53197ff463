"""`artefacts.analysis` on tensors. A component's label is the flat index of its first pixel."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.artefacts import analysis, components, planes
from scanmend.inference.artefacts.onnx_graph.operations import (
    NO_POINT,
    compute_quantile,
    create_indices,
    sample_rows,
    shift_image,
    split_blocks,
    sum_by_label,
)
from scanmend.inference.artefacts.onnx_graph.union_find import find_roots
from scanmend.inference.artefacts.planes import BLOCK_SIZE

PixelPairs = tuple[Tensor, Tensor]
"""Two vectors of flat pixel indices."""


class ScanTensors(NamedTuple):
    """The fields of `ScanAnalysis`, with the values of components given for each of H x W pixels."""

    log_depth: Tensor
    valid: Tensor
    labels: Tensor
    point_counts: Tensor
    log_sizes: Tensor
    """H x W x 2."""
    planes: Tensor
    intensity: Tensor
    max_step: Tensor
    near_depth: Tensor
    far_depth: Tensor


def analyse_scan(depth: Tensor, focal_length: Tensor, intensity: Tensor) -> ScanTensors:
    """Analyse H x W `depth`. `focal_length` is in pixels, and H x W `intensity` is all zeros if there is none."""
    valid = (depth > 0) & (depth < float("inf"))
    log_depth = torch.where(valid, torch.where(valid, depth, 1.0).log() * focal_length, NO_POINT)
    max_step = analysis.MIN_STEP + analysis.STEP_NOISE_FACTOR * _estimate_noise(log_depth)
    pixel_indices = create_indices(valid.flatten())
    neighbours = [find_level_pairs(log_depth, valid, *step, max_step) for step in ((0, 1), (1, 0))]
    labels = find_roots(pixel_indices, *map(torch.cat, zip(*neighbours, strict=True))).reshape_as(log_depth)
    point_counts = _count_points(labels, valid)
    cluster_sizes = compute_merged_sizes(labels, valid, _find_pairs_across_holes(log_depth, valid, max_step))
    is_large = cluster_sizes >= analysis.MIN_LARGE_CLUSTER_SIZE
    near_depth, far_depth = (
        compute_quantile(log_depth[::8, ::8][is_large[::8, ::8]], percentile / 100, log_depth.min())
        for percentile in analysis.DEPTH_RANGE_PERCENTILES
    )
    sizes = torch.stack([point_counts, cluster_sizes], -1)
    return ScanTensors(
        log_depth=log_depth,
        valid=valid,
        labels=labels,
        point_counts=point_counts,
        log_sizes=sizes.clamp(1, analysis.MAX_SIZE).log() / analysis.LOG_SIZE_DIVISOR,
        planes=_fit_local_planes(log_depth, is_large),
        intensity=intensity,
        max_step=max_step,
        near_depth=near_depth,
        far_depth=far_depth,
    )


def find_level_pairs(log_depth: Tensor, mask: Tensor, step_y: int, step_x: int, max_step: Tensor) -> PixelPairs:
    """Pair each pixel in `mask` with the one at (`step_y`, `step_x`), if their depths differ by under `max_step`."""
    is_level = mask & ((shift_image(log_depth, step_y, step_x, NO_POINT) - log_depth).abs() < max_step)
    indices = is_level.flatten().nonzero()[:, 0]
    return indices, indices + (step_y * log_depth.shape[1] + step_x)


def compute_merged_sizes(labels: Tensor, valid: Tensor, pairs: list[PixelPairs]) -> Tensor:
    """Merge the components of H x W `labels` that `pairs` connect, and return each pixel's new point count."""
    flat_labels = labels.flatten()
    first, second = (flat_labels[torch.cat(indices)] for indices in zip(*pairs, strict=True))
    return _count_points(find_roots(create_indices(flat_labels), first, second)[labels], valid)


def compute_plane_offsets(scan: ScanTensors, y: Tensor, x: Tensor, log_depth: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ... x 3 offsets of `log_depth` at pixels (`y`, `x`) from their planes, and the ... x 3 x 5 planes."""
    local_planes = scan.planes[y // BLOCK_SIZE, x // BLOCK_SIZE]
    depth, gradient_x, gradient_y, _, coverage = local_planes.unbind(-1)
    rise = gradient_x * (x % BLOCK_SIZE)[..., None].float() + gradient_y * (y % BLOCK_SIZE)[..., None].float()
    return torch.where(coverage > 0, log_depth[..., None] - depth - rise, 0.0), local_planes


def _count_points(labels: Tensor, valid: Tensor) -> Tensor:
    weights = valid.flatten().float()
    return sum_by_label(labels.flatten(), weights, weights)[labels]


def _estimate_noise(log_depth: Tensor) -> Tensor:
    rows = sample_rows(log_depth, components.NOISE_ROW_COUNT)
    left, middle, right = rows[:, :-8:3], rows[:, 4:-4:3], rows[:, 8::3]
    differences = (left + right - 2 * middle).abs()[torch.maximum(torch.maximum(left, right), middle) < NO_POINT]
    return compute_quantile(differences, components.NOISE_QUANTILE, torch.tensor(0.0)) / 2


def _find_pairs_across_holes(log_depth: Tensor, valid: Tensor, max_step: Tensor) -> list[PixelPairs]:
    pairs = []
    for step_y, step_x in ((0, 1), (1, 0)):
        precedes_hole = valid
        for gap in range(2, components.MAX_CLUSTER_GAP + 1):
            skipped = shift_image(log_depth, (gap - 1) * step_y, (gap - 1) * step_x, NO_POINT)
            precedes_hole = precedes_hole & (skipped >= NO_POINT)
            pairs.append(find_level_pairs(log_depth, precedes_hole, gap * step_y, gap * step_x, max_step + gap))
    return pairs


def _fit_local_planes(log_depth: Tensor, is_large: Tensor) -> Tensor:
    stride = planes.SAMPLE_STRIDE
    block_size = BLOCK_SIZE // stride
    weights = is_large[::stride, ::stride].double()
    z = torch.where(is_large, log_depth, 0.0)[::stride, ::stride].double()
    y, x = (stride * create_indices(weights, axis).double() for axis in (0, 1))
    terms = torch.ones_like(x), x, y, z, x * x, x * y, y * y, x * z, y * z, z * z
    moments = torch.stack([split_blocks(term * weights, block_size, 0).sum(-1) for term in terms])
    top, left = y[::block_size, ::block_size], x[::block_size, ::block_size]
    return torch.stack([_solve_planes(moments, size, top, left) for size in planes.WINDOW_SIZES], 2)


def _solve_planes(moments: Tensor, window_size: int, top: Tensor, left: Tensor) -> Tensor:
    sums = F.pad(moments, (window_size // 2 + 1, window_size // 2) * 2).cumsum(1)
    sums = (sums[:, window_size:] - sums[:, :-window_size]).cumsum(2)
    sums = sums[:, :, window_size:] - sums[:, :, :-window_size]
    _, x, y, z, xx, xy, yy, xz, yz, zz = (sums / sums[0].clamp(min=0.5)).unbind()
    xx, xy, yy = xx - x * x + planes.RIDGE, xy - x * y, yy - y * y + planes.RIDGE
    xz, yz, zz = xz - x * z, yz - y * z, zz - z * z
    gradient_x, gradient_y = (xz * yy - yz * xy) / (xx * yy - xy * xy), (yz * xx - xz * xy) / (xx * yy - xy * xy)
    corner_depth = z + gradient_x * (left - x) + gradient_y * (top - y)
    residual = (zz - gradient_x * xz - gradient_y * yz).clamp(min=0).sqrt()
    coverage = sums[0] * planes.SAMPLE_STRIDE**2 / (BLOCK_SIZE * window_size) ** 2
    fields = torch.stack([corner_depth, gradient_x, gradient_y, residual, coverage], -1).float()
    return torch.where(sums[0, ..., None] > 0.5, fields, 0.0)
