"""The cell, point and container features of `artefacts.coarse`, on tensors."""

import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.artefacts.analysis import CELL_SIZE
from scanmend.inference.artefacts.coarse import container_features, point_features
from scanmend.inference.artefacts.onnx_graph.analysis import ScanTensors, compute_plane_offsets
from scanmend.inference.artefacts.onnx_graph.operations import (
    NO_POINT,
    apply_softsign,
    create_indices,
    shift_image,
    split_blocks,
)
from scanmend.inference.artefacts.planes import BLOCK_SIZE, PLANE_COVERAGE, PLANE_RESIDUAL


def sum_cells(image: Tensor) -> Tensor:
    """Sum H x W `image` over each of H/4 x W/4 cells."""
    return split_blocks(image.float(), CELL_SIZE, 0).sum(-1)


def compute_cell_features(scan: ScanTensors) -> tuple[Tensor, Tensor]:
    """Return the H/4 x W/4 x 20 features and H/4 x W/4 x 4 summaries of the cells of `scan`."""
    log_depth, max_step = scan.log_depth, scan.max_step

    def compute_minimum(image: Tensor) -> Tensor:
        return split_blocks(torch.where(scan.valid, image, NO_POINT), CELL_SIZE, NO_POINT).amin(-1)

    # The fill values make every difference at the border of the scan far larger than a depth edge.
    right, below = (shift_image(log_depth, *step, 3 * NO_POINT) for step in ((0, 1), (1, 0)))
    steps = right - log_depth, below - log_depth
    gradient_x, gradient_y = (sum_cells(torch.where(step.abs() < max_step, step, 0.0)) for step in steps)
    edges_x, edges_y = (sum_cells((step.abs() >= max_step) & (step.abs() < NO_POINT / 2)) for step in steps)
    curvature = (log_depth + shift_image(log_depth, 0, 2, 9 * NO_POINT) - right - right).abs()
    roughness = sum_cells(torch.where(curvature < 2 * max_step, curvature, 0.0))
    count = sum_cells(scan.valid)
    min_depth, max_depth = compute_minimum(log_depth), -compute_minimum(-log_depth)
    mid_depth = (min_depth + max_depth) / 2
    sizes = split_blocks(torch.where(scan.valid, scan.log_sizes[..., 0], -1.0), CELL_SIZE, -1)
    max_size, largest_position = sizes.max(-1, keepdim=True)
    largest_label = split_blocks(scan.labels.float(), CELL_SIZE, 0).gather(2, largest_position)
    inverse_norm = (count * count + gradient_x * gradient_x + gradient_y * gradient_y).clamp(min=1).rsqrt()
    y, x = (CELL_SIZE * create_indices(count, axis) + 2 for axis in (0, 1))
    near_offsets, planes = compute_plane_offsets(scan, y, x, min_depth)
    mid_depths = torch.where(count > 0, mid_depth, NO_POINT)
    neighbours = F.pad(mid_depths, (1, 0), value=NO_POINT)[:, :-1], F.pad(mid_depths, (0, 0, 1, 0), value=NO_POINT)[:-1]
    values = (
        count / CELL_SIZE**2,
        gradient_x * inverse_norm,
        gradient_y * inverse_norm,
        apply_softsign(roughness / count.clamp(min=1), 0.5 * max_step),
        apply_softsign(edges_x + edges_y, 3),
        apply_softsign(max_depth - min_depth, 8 * max_step),
        2.2 - 2 * compute_minimum(scan.log_sizes[..., 0]),
        2.2 - 2 * max_size[..., 0],
        2.2 - 2 * compute_minimum(scan.log_sizes[..., 1]),
        apply_softsign(near_offsets[..., 1], 4 * max_step),
        apply_softsign(compute_plane_offsets(scan, y, x, max_depth)[0][..., 1], 4 * max_step),
        apply_softsign(compute_plane_offsets(scan, y, x, mid_depth)[0][..., 2], 60),
        apply_softsign(planes[..., 1, PLANE_RESIDUAL], 2 * max_step),
        apply_softsign(max_depth - scan.far_depth, 30),
        apply_softsign(min_depth - scan.near_depth, 30),
        apply_softsign(max_step - 3, 2).expand_as(count),
        *(torch.where(other < NO_POINT, apply_softsign(mid_depth - other, 20), 0.0) for other in neighbours),
    )
    has_points = count[..., None] > 0
    intensity = _describe_intensity(scan, scan.intensity[::CELL_SIZE, ::CELL_SIZE])
    cells = torch.cat([intensity, torch.where(has_points, torch.stack(values, -1), 0.0)], -1)
    summaries = torch.cat([min_depth[..., None], max_depth[..., None], max_size, largest_label], -1)
    return cells, torch.where(has_points, summaries, NO_POINT)


def compute_point_features(scan: ScanTensors, summaries: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Describe the points in N rows `y` and columns `x` by N x 88 numbers."""
    depth, max_step = scan.log_depth[y, x], scan.max_step
    margin = point_features.RING_RADII[-1]
    padded = F.pad(scan.log_depth, (margin,) * 4, value=NO_POINT)
    step_y, step_x = torch.tensor(point_features.DIRECTIONS).unbind(1)

    def get_steps(radius: int) -> Tensor:
        return padded[y[:, None] + (margin + radius * step_y), x[:, None] + (margin + radius * step_x)] - depth[:, None]

    adjacent = torch.stack([get_steps(-1), get_steps(1)], -1)
    is_point = (adjacent < NO_POINT / 2).float()
    adjacent_features = torch.cat([2 * apply_softsign(adjacent, 2 * max_step) * is_point, 0.5 * is_point], -1)
    columns = []
    for radius in point_features.RING_RADII:
        forward, backward = get_steps(radius), get_steps(-radius)
        steps, tolerance = torch.cat([forward, backward], 1), max_step + 0.8 * (radius - 1)
        columns += [
            1 - apply_softsign((forward + backward).abs().amin(1), tolerance),
            1 - apply_softsign(steps.abs().amin(1), 2 * tolerance),
            (steps.abs() <= tolerance).float().sum(1) / 6,
            (steps < -tolerance).float().sum(1) / 4,
            ((steps > tolerance) & (steps < NO_POINT / 2)).float().sum(1) / 4,
        ]
    offsets, planes = compute_plane_offsets(scan, y, x, depth)
    for offset, plane in zip(offsets.unbind(1), planes.unbind(1), strict=True):
        columns += [
            2 * apply_softsign(offset, 40),
            apply_softsign(offset.abs(), 2 * max_step),
            apply_softsign(offset.abs(), 3 * plane[:, PLANE_RESIDUAL] + max_step),
            apply_softsign(plane[:, PLANE_RESIDUAL], 2 * max_step),
            apply_softsign(plane[:, PLANE_COVERAGE], 0.2),
        ]
    columns += [
        *(2.2 - 2 * scan.log_sizes[y, x]).unbind(1),
        apply_softsign(depth - scan.far_depth, 30),
        apply_softsign(depth - scan.near_depth, 30),
        apply_softsign(max_step - 3, 2).expand_as(depth),
        apply_softsign((depth - scan.far_depth).clamp(min=0), 2 * max_step),
        *_describe_intensity(scan, scan.intensity[y, x]).unbind(1),
        *_describe_other_components(scan, summaries, y, x),
    ]
    return torch.cat([adjacent_features.flatten(1), torch.stack(columns, 1)], 1)


def compute_container_features(scan: ScanTensors, y: Tensor, x: Tensor) -> Tensor:
    """Describe the points in N rows `y` and columns `x` by N x 30 numbers."""
    margin, scale = container_features.SEARCH_RANGES[-1][1], container_features.OFFSET_SCALE
    planes = F.pad(scan.planes, (0, 0, 0, 0, margin, margin, margin, margin))
    is_covered = (planes[:, :, 0, PLANE_COVERAGE] > container_features.MIN_COVERAGE).float()
    directions = torch.tensor(point_features.DIRECTIONS)
    step_y, step_x = torch.cat([directions, -directions]).unbind(1)
    depth = scan.log_depth[y, x][:, None]
    y, x = y[:, None] + margin * BLOCK_SIZE, x[:, None] + margin * BLOCK_SIZE
    columns = []
    for start, stop in container_features.SEARCH_RANGES:
        ray = torch.arange(start, stop)
        hits = is_covered[
            y[..., None] // BLOCK_SIZE + step_y[:, None] * ray, x[..., None] // BLOCK_SIZE + step_x[:, None] * ray
        ]
        is_hit, distance = hits.amax(2) > 0, start + hits.argmax(2)
        row, column = y // BLOCK_SIZE + distance * step_y, x // BLOCK_SIZE + distance * step_x
        small, medium, _ = planes[row, column].unbind(2)
        offset = depth - small[..., 0] - BLOCK_SIZE / 2 * (small[..., 1] + small[..., 2])
        rise = medium[..., 1] * (x - column * BLOCK_SIZE) + medium[..., 2] * (y - row * BLOCK_SIZE)
        columns += _summarise_hits(offset, depth - medium[..., 0] - rise, is_hit, scale, scan.max_step)
        fraction = distance[:, 4:].float() / (distance[:, 4:] + distance[:, :4]).float()
        chord = offset[:, 4:] + (offset[:, :4] - offset[:, 4:]) * fraction
        columns += _summarise_hits(chord, chord, is_hit[:, :4] & is_hit[:, 4:], scale / 2, scan.max_step)
    return torch.stack(columns, 1)


def _describe_intensity(scan: ScanTensors, values: Tensor) -> Tensor:
    relative = apply_softsign(values / (scan.intensity[::8, ::8].mean() + 1) - 1, 1)
    return torch.stack([torch.full_like(relative, 0.5), relative], -1) * (scan.intensity.max() > 0).float()


def _describe_other_components(scan: ScanTensors, summaries: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
    # Consecutive points of one component within four pixels of a row share the features of the first.
    labels, run = scan.labels[y, x], (y * scan.labels.shape[1] + x) // CELL_SIZE
    starts_run = torch.cat([run.new_ones(1), ((run[1:] != run[:-1]) | (labels[1:] != labels[:-1])).long()])
    depth = scan.log_depth[y, x][starts_run.nonzero()[:, 0][starts_run.cumsum(0) - 1]][:, None]
    margin = max(radius for radius, _ in point_features.NEIGHBOURHOODS)
    padded = F.pad(summaries, (0, 0, margin, margin, margin, margin), value=NO_POINT)
    columns = []
    for radius, stride in point_features.NEIGHBOURHOODS:
        step_y, step_x = torch.cartesian_prod(*[torch.arange(-radius, radius + 1, stride)] * 2).unbind(1)
        window = padded[y[:, None] // CELL_SIZE + (step_y + margin), x[:, None] // CELL_SIZE + (step_x + margin)]
        min_depth, max_depth, log_size, label = window.unbind(-1)
        is_other = (min_depth < NO_POINT) & (label != labels.float()[:, None])
        near_step, far_step = min_depth - depth, max_depth - depth
        step = torch.where(near_step.abs() < far_step.abs(), near_step, far_step)
        slope = step.abs() / (scan.max_step + CELL_SIZE * torch.maximum(step_y.abs(), step_x.abs()))
        count = is_other.float().sum(1)
        masks = slope < 0.5, slope < 2, (slope >= 1) & (step < 0), (slope >= 1) & (step > 0)
        level, sloped, front, behind = ((mask & is_other).float().sum(1) / count.clamp(min=1) for mask in masks)
        min_step = torch.where(is_other, step.abs(), 1e6).amin(1) * count.clamp(max=1)
        columns += [
            *(2 * apply_softsign(count, 8), 2 * level, sloped, front, behind),
            1.5 * torch.where(is_other & (slope < 1), log_size, 0.0).amax(1),
            2 * apply_softsign(min_step, 2 * scan.max_step),
            2 * torch.where(is_other, apply_softsign(step, 25), 0.0).sum(1) / count.clamp(min=1),
        ]
    return columns


def _summarise_hits(offset: Tensor, residual: Tensor, is_hit: Tensor, scale: float, max_step: Tensor) -> list[Tensor]:
    """Return each row's fraction of hits, their minimum and maximum offset, and their minimum and mean residual."""
    count = is_hit.float().sum(1)
    values = (
        is_hit.float().mean(1),
        2 * apply_softsign(torch.where(is_hit, offset, NO_POINT).amin(1), container_features.OFFSET_SCALE),
        2 * apply_softsign(torch.where(is_hit, offset, -NO_POINT).amax(1), container_features.OFFSET_SCALE),
        apply_softsign(torch.where(is_hit, residual.abs(), NO_POINT).amin(1), 2 * max_step),
        2 * torch.where(is_hit, apply_softsign(residual, scale), 0.0).sum(1) / count.clamp(min=1),
    )
    return [value * count.clamp(max=1) for value in values]
