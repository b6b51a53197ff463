"""Loss functions of the part network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.parts.predictor import Grouping
from scanmend.inference.parts.tiles import MAX_PARTS_PER_TILE, UNKNOWN_ID, TileBatch

_HOLE_CHANNEL = 10
"""Index of the feature that marks pixels whose depth was filled in."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """Weights and parameters of the loss terms. A `_smoothing` is added to a denominator."""

    foreground_weight: float = 1.5
    hole_pixel_weight: float = 0.3
    boundary_and_vote_weight: float = 4
    vote_size_smoothing: float = 10
    contrastive_weight: float = 0.3
    contrastive_sample_count: int = 256
    contrastive_channel_count: int = 12
    contrastive_range: float = 12
    """Distance over which a pair's weight falls by a factor of e, in feature cells of four pixels."""
    contrastive_bias: float = 5
    contrastive_slope: float = 2.5
    grouping_weight: float = 0.4
    """Multiplies the sum of the affinity, quality and class terms."""
    grouping_tile_count: int = 3
    """Tiles per batch that are split into fragments, which runs on one CPU core."""
    affinity_weight: float = 1.2
    affinity_area_exponent: float = 0.75
    affinity_smoothing: float = 1000
    group_area_exponent: float = 0.25
    quality_weight: float = 0.1
    quality_smoothing: float = 5
    class_weight: float = 2
    class_smoothing: float = 3
    min_class_iou: float = 0.3


def compute_dense_loss(maps: Tensor, tiles: TileBatch[Tensor], *, config: LossConfig) -> Tensor:
    """Return the foreground, boundary and centre vote loss of B x 5 x H x W `maps`.

    The targets are computed on the device, to keep that work out of the data loader's processes.
    """
    ids = tiles.ids.long()
    pixel_weights = (ids != UNKNOWN_ID) * torch.where(
        tiles.features[..., _HOLE_CHANNEL] > 0, config.hole_pixel_weight, 1
    )
    foreground_loss = F.binary_cross_entropy_with_logits(maps[:, 0], (ids != 0).float(), pixel_weights)
    boundary_loss = _compute_boundary_loss(maps[:, 1], ids, 2) + _compute_boundary_loss(maps[:, 2], ids, 1)
    vote_loss = _compute_vote_loss(maps[:, 3:], ids.clamp(min=0), config.vote_size_smoothing)
    return config.foreground_weight * foreground_loss + config.boundary_and_vote_weight * (boundary_loss + vote_loss)


def _compute_boundary_loss(logits: Tensor, ids: Tensor, axis: int) -> Tensor:
    """Return the loss of B x H x W boundary `logits` along `axis`. A boundary between two parts has double weight."""
    length = ids.shape[axis] - 1
    current_ids = ids.narrow(axis, 0, length)
    next_ids = ids.narrow(axis, 1, length)
    is_boundary = current_ids != next_ids
    weights = ((current_ids >= 0) & (next_ids >= 0)) * (1.0 + (is_boundary & (current_ids > 0) & (next_ids > 0)))
    return F.binary_cross_entropy_with_logits(logits.narrow(axis, 0, length), is_boundary.float(), weights)


def _compute_vote_loss(offsets: Tensor, ids: Tensor, size_smoothing: float) -> Tensor:
    """Return the loss of B x 2 x H x W `offsets` from each pixel to its instance's centre, relative to its size."""
    batch_size, height, width = ids.shape
    rows, columns = torch.meshgrid(*(torch.arange(n, device=ids.device) for n in (height, width)), indexing="ij")
    terms = torch.stack([columns, rows, torch.ones_like(rows)]).flatten(1).float().expand(batch_size, -1, -1)
    index = ids.flatten(1)[:, None].expand(-1, 3, -1)
    # Background pixels get one slot per column, because a single slot would serialise the GPU's atomic additions.
    slots = torch.where(index > 0, index, MAX_PARTS_PER_TILE + 1 + columns.flatten())
    instance_sums = (
        terms.new_zeros(batch_size, 3, MAX_PARTS_PER_TILE + 1 + width).scatter_add_(2, slots, terms).gather(2, slots)
    )
    areas = instance_sums[:, 2:]
    errors = F.smooth_l1_loss(offsets.flatten(2), instance_sums[:, :2] / areas - terms[:, :2], reduction="none")
    return (errors * (index[:, :1] > 0) / (areas.sqrt() + size_smoothing)).mean()


def compute_contrastive_loss(embeddings: Tensor, ids: Tensor, *, config: LossConfig) -> Tensor:
    """Return a loss that attracts the embeddings of one instance and repels those of nearby instances.

    `embeddings` is B x C x H/4 x W/4, and `ids` is B x H x W. It needs no fragments, so it applies to every tile.
    """
    sample_ids = ids[:, 2::4, 2::4].flatten(1)
    channel_count = config.contrastive_channel_count
    priorities = torch.rand(sample_ids.shape, device=sample_ids.device) + (sample_ids > 0)
    sample_indices = priorities.topk(config.contrastive_sample_count).indices
    sample_ids = sample_ids.gather(1, sample_indices)
    vectors = (
        embeddings[:, :channel_count].flatten(2).gather(2, sample_indices[:, None].expand(-1, channel_count, -1)).mT
    )
    squared_norms = vectors.square().sum(-1)
    distances = (squared_norms[:, None] + squared_norms[..., None] - 2 * vectors @ vectors.mT).clamp(min=1e-4).sqrt()
    positions = torch.stack([sample_indices // embeddings.shape[3], sample_indices % embeddings.shape[3]], -1).float()
    weights = (-torch.cdist(positions, positions) / config.contrastive_range).exp()
    weights = weights * (sample_ids[:, None] > 0) * (sample_ids[..., None] > 0)
    is_same_instance = (sample_ids[:, None] == sample_ids[..., None]).float()
    logits = config.contrastive_bias - config.contrastive_slope * distances
    total = F.binary_cross_entropy_with_logits(logits, is_same_instance, weights, reduction="sum")
    return config.contrastive_weight * total / (weights.sum() + 1)


def compute_grouping_loss(grouping: Grouping, ids: np.ndarray, classes: np.ndarray, *, config: LossConfig) -> Tensor:
    """Return the affinity, quality and class loss of the fragments that the network itself predicted for one tile.

    `ids` is the H x W ground truth, and `classes` has the class index of each id, or -1.
    """
    labels, areas = grouping.fragments.labels, grouping.fragments.areas
    present_ids, instance_indices = np.unique(ids.clip(0), return_inverse=True)
    overlap_indices = labels[labels >= 0] * len(present_ids) + instance_indices[labels >= 0]
    intersections = np.bincount(overlap_indices, minlength=len(areas) * len(present_ids)).reshape(len(areas), -1) * (
        present_ids > 0
    )
    majority_ids = np.where(intersections.max(axis=1) > areas / 2, present_ids[intersections.argmax(axis=1)], 0)

    larger, smaller = grouping.pairs
    affinity_losses = _compute_cross_entropy(
        grouping.affinity_logits, (majority_ids[larger] == majority_ids[smaller]) & (majority_ids[larger] > 0)
    )
    pair_weights = areas[smaller] ** config.affinity_area_exponent * (majority_ids[larger] + majority_ids[smaller] > 0)
    loss = config.affinity_weight * _compute_weighted_mean(affinity_losses, pair_weights, config.affinity_smoothing)

    group_intersections, group_areas = (
        np.zeros((len(grouping.quality_logits), len(present_ids))),
        np.bincount(grouping.groups, areas),
    )
    np.add.at(group_intersections, grouping.groups, intersections)
    iou = group_intersections / (group_areas[:, None] + np.bincount(instance_indices.ravel()) - group_intersections)
    group_weights = group_areas**config.group_area_exponent
    quality_losses = _compute_cross_entropy(grouping.quality_logits, iou.max(axis=1))
    loss = loss + config.quality_weight * _compute_weighted_mean(
        quality_losses, group_weights, config.quality_smoothing
    )
    if grouping.class_logits is None:
        return loss
    target_classes = classes[present_ids[iou.argmax(axis=1)]]
    class_losses = F.cross_entropy(
        grouping.class_logits, torch.from_numpy(target_classes.clip(0)).to(loss.device), reduction="none"
    )
    class_weights = group_weights * (target_classes >= 0) * (iou.max(axis=1) > config.min_class_iou)
    return loss + config.class_weight * _compute_weighted_mean(class_losses, class_weights, config.class_smoothing)


def _compute_cross_entropy(logits: Tensor, target: np.ndarray) -> Tensor:
    """Return the binary cross-entropy of each of the `logits`."""
    return F.binary_cross_entropy_with_logits(logits, logits.new_tensor(target), reduction="none")


def _compute_weighted_mean(losses: Tensor, weights: np.ndarray, smoothing: float) -> Tensor:
    """Return the weighted mean of `losses`. `smoothing` lowers the contribution of a tile with little total weight."""
    return (losses * losses.new_tensor(weights)).sum() / (weights.sum() + smoothing)
