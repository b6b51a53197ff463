"""The predictors of both stages on tensors, as one module to trace."""

import torch
from torch import Tensor

from scanmend.inference.artefacts.analysis import CELL_SIZE, LOG_SIZE_DIVISOR
from scanmend.inference.artefacts.coarse import predictor
from scanmend.inference.artefacts.coarse.network import CoarseNetwork
from scanmend.inference.artefacts.onnx_graph import coarse_features, refinement_features
from scanmend.inference.artefacts.onnx_graph.analysis import ScanTensors, analyse_scan
from scanmend.inference.artefacts.onnx_graph.operations import NO_POINT, split_blocks, sum_by_label
from scanmend.inference.artefacts.refinement.network import TwoStageNetwork
from scanmend.inference.artefacts.refinement.predictor import CANDIDATE_CELL_LOGIT


class ArtefactGraph(torch.nn.Module):
    """`network` with its features, and the `threshold` of its mask."""

    def __init__(self, network: CoarseNetwork, threshold: float) -> None:
        super().__init__()
        self.network = network
        self.threshold = threshold

    def predict_mask(
        self, depth: Tensor, focal_length: Tensor, intensity: Tensor, confidence: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the H x W mask and probability. `intensity` and `confidence` are zeros if the scan has none.

        `confidence` may be any shape that broadcasts to H x W `depth`.
        """
        network = self.network
        scan = analyse_scan(depth, focal_length, intensity)
        cells, summaries = coarse_features.compute_cell_features(scan)
        probability = _classify_patches(network, scan, cells, summaries)
        if isinstance(network, TwoStageNetwork):
            confidence = torch.zeros_like(depth) + (0 if confidence is None else confidence)
            inputs = refinement_features.compute_refinement_inputs(scan, focal_length, probability, confidence)
            probability = _classify_pixels(network, inputs, cells)
        return probability > self.threshold, probability


def _classify_patches(network: CoarseNetwork, scan: ScanTensors, cells: Tensor, summaries: Tensor) -> Tensor:
    cell_logits, *levels = network.encode_cells(cells)
    uses_patches = network.coarse_predictor.uses_patches
    points, first_points, weights = _list_points(scan, cell_logits > predictor.CANDIDATE_LOGIT)
    first_points = first_points if uses_patches else points
    patches = points[(points == first_points).nonzero()[:, 0]]
    y, x = _unravel_indices(scan, patches)
    features = coarse_features.compute_point_features(scan, summaries, y, x)
    if uses_patches:
        features = torch.cat([features, coarse_features.compute_container_features(scan, y, x)], 1)
    (embeddings,) = network.embed_patches(features, torch.stack([0 * y, y // CELL_SIZE, x // CELL_SIZE]), *levels)

    all_labels, valid = scan.labels.flatten(), scan.valid.flatten().float()
    labels = all_labels[patches]
    patch_counts = sum_by_label(labels, torch.ones_like(embeddings[:, 0]), valid)
    groups = (patch_counts > 0).long().cumsum(0)[labels] - 1
    sums = torch.zeros_like(embeddings).scatter_add(0, groups[:, None].expand_as(embeddings), embeddings)
    (logits,) = network.classify_patches(embeddings, sums[groups] / patch_counts[labels, None])

    probabilities = torch.zeros_like(valid).scatter(0, patches, logits.sigmoid())[first_points] * weights
    labels = all_labels[points]
    min_counts = predictor.MIN_CLASSIFIED_FRACTION * (LOG_SIZE_DIVISOR * scan.log_sizes[..., 0]).exp().flatten()
    means = sum_by_label(labels, probabilities, valid) / torch.maximum(sum_by_label(labels, weights, valid), min_counts)
    if uses_patches:
        is_uniform = scan.point_counts.flatten()[points] <= predictor.MAX_UNIFORM_COMPONENT_SIZE
        probabilities = torch.where(is_uniform, means[labels], probabilities)
    propagated = torch.where(means > predictor.MIN_PROPAGATED_PROBABILITY, means, 0.0)[all_labels]
    return (propagated.scatter(0, points, probabilities) * valid).reshape_as(scan.log_depth)


def _classify_pixels(network: TwoStageNetwork, inputs: refinement_features.RefinementTensors, cells: Tensor) -> Tensor:
    scan = inputs.scan
    (cell_logits,) = network.find_candidate_cells(refinement_features.compute_context_features(inputs, cells))
    points, _, weights = _list_points(scan, cell_logits > CANDIDATE_CELL_LOGIT)
    y, x = _unravel_indices(scan, points)
    features = refinement_features.compute_pixel_features(inputs, y, x)
    (logits,) = network.classify_pixels(features)
    probabilities = torch.where(weights > 0, logits.sigmoid(), 0.0)
    return torch.zeros_like(scan.log_depth.flatten()).scatter(0, points, probabilities).reshape_as(scan.log_depth)


def _unravel_indices(scan: ScanTensors, indices: Tensor) -> tuple[Tensor, Tensor]:
    y = indices // scan.log_depth.shape[1]
    return y, indices - y * scan.log_depth.shape[1]


def _list_points(scan: ScanTensors, cell_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the flat indices of the points in `cell_mask`, those of their patches' first points, and weights of 1.

    ONNX Runtime rejects empty tensors in some operators, so an empty list becomes the first pixel, with weight 0.
    """
    is_listed = (split_blocks(scan.log_depth, CELL_SIZE, NO_POINT) < NO_POINT) & cell_mask[..., None]
    positions = is_listed.nonzero()
    count = positions.new_ones(positions.shape[0]).sum()
    row, column, offset = torch.cat([positions, positions.new_zeros(1, 3)])[: count.clamp(min=1)].unbind(1)

    def compute_indices(offset: Tensor) -> Tensor:
        y, x = row * CELL_SIZE + offset // CELL_SIZE, column * CELL_SIZE + offset % CELL_SIZE
        return y * scan.log_depth.shape[1] + x

    points = compute_indices(offset)
    is_same_patch = split_blocks(scan.labels, CELL_SIZE, -1)[row, column] == scan.labels.flatten()[points][:, None]
    return points, compute_indices(is_same_patch.float().argmax(1)), (count > 0).float().expand_as(points)
