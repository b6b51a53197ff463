"""The coarse stage's network.

A U-Net reads the scan in cells and proposes those that may contain an artefact. A perceptron then classifies the
patches of those cells, each together with the mean embedding of its connected component.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.artefacts.coarse.batches import CoarseBatch, create_batch
from scanmend.inference.artefacts.coarse.cell_features import CELL_FEATURE_COUNT
from scanmend.inference.artefacts.coarse.container_features import CONTAINER_FEATURE_COUNT
from scanmend.inference.artefacts.coarse.point_features import POINT_FEATURE_COUNT
from scanmend.inference.artefacts.coarse.predictor import CANDIDATE_LOGIT, CoarsePredictor
from scanmend.inference.networks.base import Network
from scanmend.inference.networks.layers import build_mlp, sum_by_group
from scanmend.inference.networks.unet import UNet
from scanmend.inference.training.examples import Example, Sampler

_CELL_WIDTH = 12
_EMBEDDING_WIDTH = 48
_CELL_LOSS_WEIGHT = 0.35
_ARTEFACT_CELL_WEIGHT = 4
"""A missed cell loses its artefacts, whereas a false candidate only costs time."""
_ARTEFACT_POINT_WEIGHT = 1.5
_NON_CANDIDATE_WEIGHT = 0.002
"""The loss weight of a patch whose cell is no candidate, and which prediction would therefore skip."""
_CELL_COUNT_OFFSET = 150
_POINT_COUNT_OFFSET = 400
"""A scan's loss is divided by its count of artefact cells or points plus these. Scores are means over scans, so a scan
with few artefacts must weigh about as much as one with many."""


def compute_cell_logits(
    cells: Tensor, level: Tensor, upsample: nn.Module, projection: nn.Module, head: nn.Module
) -> Tensor:
    """Return B x h x w logits from B x h x w x C `cells` and a U-Net `level` of half their resolution.

    `upsample` gives each position of `level` the channels of 2 x 2 cells, to add to their `projection`.
    """
    batch_size, height, width = cells.shape[:3]
    projected = projection(cells.flatten(0, 2))  # On a matrix, ONNX Runtime fuses the product and the bias.
    channel_count = projected.shape[-1]
    blocks = upsample(level).permute(0, 2, 3, 1)
    blocks = blocks.reshape(batch_size, blocks.shape[1], -1, 2, 2 * channel_count).transpose(2, 3)
    upsampled = blocks.reshape(batch_size, 2 * blocks.shape[1], -1, channel_count)[:, :height, :width]
    return head(projected.add_(upsampled.flatten(0, 2)).relu_()).reshape(batch_size, height, width)


class CoarseNetwork(Network):
    """The argument names are keys in model cards, and the layer names are keys in weight files.

    With `sheets`, the network gets container features and classifies cell-sized patches. Without, it classifies each
    point, which is slower.
    """

    batch_size = 3

    def __init__(self, widths: Sequence[int] = (24, 48, 64, 64), hidden: int = 96, sheets: bool = False) -> None:
        super().__init__()
        self._uses_patches = sheets
        self._context_level_count = 3 if sheets else 1
        self._patch_feature_count = POINT_FEATURE_COUNT + CONTAINER_FEATURE_COUNT * sheets
        input_width = self._patch_feature_count + sum(widths[: self._context_level_count])
        self.body = UNet(CELL_FEATURE_COUNT, widths, down=(1, 1, 2, 2), up=(1, 1, 1))
        self.spread = nn.Conv2d(widths[0], 4 * _CELL_WIDTH, 1)  # upsampling
        self.local = nn.Linear(CELL_FEATURE_COUNT, _CELL_WIDTH)  # cell projection
        self.suspicion = nn.Linear(_CELL_WIDTH, 1)  # candidate head
        self.point = build_mlp(input_width, hidden, 64, _EMBEDDING_WIDTH)  # patch encoder
        self.verdict = build_mlp(2 * _EMBEDDING_WIDTH, 64, 1)  # classifier head
        nn.init.constant_(self.suspicion.bias, -3.5)

    @property
    def coarse_predictor(self) -> CoarsePredictor:
        return CoarsePredictor(self.run_subgraph, self._uses_patches)

    @torch.inference_mode()
    def predict(self, *arguments: Any) -> np.ndarray:
        """Run `CoarsePredictor.predict` in torch."""
        return self.coarse_predictor.predict(*arguments)

    def encode_cells(self, cells: Tensor) -> tuple[Tensor, ...]:
        """Subgraph: map one scan's h x w x 20 `cells` to h x w candidate logits and the context levels."""
        logits, levels = self._encode_batch(cells[None])
        return logits[0], *levels

    def embed_patches(self, features: Tensor, positions: Tensor, *levels: Tensor) -> tuple[Tensor]:
        """Subgraph: embed N patches' `features` with the `levels` at 3 x N `positions` (scan, cell row and column)."""
        scans, rows, columns = positions.unbind()
        inputs = [features]
        for depth, level in enumerate(levels, 1):
            indices = (scans * level.shape[1] + rows // 2**depth) * level.shape[2] + columns // 2**depth
            inputs.append(level.flatten(0, 2).index_select(0, indices))
        return (self.point(torch.cat(inputs, 1)).relu_(),)

    def classify_patches(self, embeddings: Tensor, component_embeddings: Tensor) -> tuple[Tensor]:
        """Subgraph: map N patches' `embeddings` and the means of their components to N logits."""
        return (self.verdict(torch.cat([embeddings, component_embeddings], 1))[:, 0],)

    def sample_batch(self, draw: Sampler[Example], rng: np.random.Generator) -> Any:
        return create_batch([draw(rng) for _ in range(self.batch_size)], self.coarse_predictor, rng)

    def compute_loss(self, batch: Any) -> Tensor:
        """Return the cross-entropy of the cells and the patches of a `CoarseBatch`. Unknown points are ignored."""
        assert isinstance(batch, CoarseBatch)
        cells, cell_targets, cell_mask, features, positions, components, targets, labelled_counts, sampling_weights = (
            map(self.to_tensor, batch)
        )
        cell_targets = cell_targets.float()
        cell_logits, levels = self._encode_batch(cells.float())
        cell_weights = cell_mask * (1 + (_ARTEFACT_CELL_WEIGHT - 1) * cell_targets)
        cell_losses = (cell_weights * _compute_divergence(cell_logits, cell_targets)).sum((1, 2))
        cell_losses /= (cell_targets.sum((1, 2)) + _CELL_COUNT_OFFSET) * _ARTEFACT_CELL_WEIGHT

        candidate_probability = 1 / (1 + math.exp(-CANDIDATE_LOGIT))
        is_candidate = (torch.maximum(cell_logits.detach().sigmoid(), cell_targets) > candidate_probability)[
            tuple(positions)
        ]
        (embeddings,) = self.embed_patches(features.float(), positions, *levels)
        # As in prediction, only candidates contribute to their component's mean.
        pooling_weights = (sampling_weights * torch.where(is_candidate, 1, 1e-7))[:, None]
        sums = sum_by_group(torch.cat([embeddings * pooling_weights, pooling_weights], 1), components, len(components))
        sums = sums.index_select(0, components)
        (logits,) = self.classify_patches(embeddings, sums[:, :-1] / sums[:, -1:])

        point_counts = sampling_weights * torch.where(is_candidate, 1, _NON_CANDIDATE_WEIGHT) * labelled_counts
        patch_losses = (
            point_counts * (1 + (_ARTEFACT_POINT_WEIGHT - 1) * targets) * _compute_divergence(logits, targets)
        )
        scan_sums = sum_by_group(torch.stack([patch_losses, point_counts * targets], 1), positions[0], len(cells))
        point_losses, artefact_counts = scan_sums.unbind(1)
        return (_CELL_LOSS_WEIGHT * cell_losses + point_losses / (artefact_counts + _POINT_COUNT_OFFSET)).mean()

    def _encode_batch(self, cells: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Map B x h x w x 20 `cells` to B x h x w candidate logits and the context levels, with channels last."""
        levels = self.body(cells.permute(0, 3, 1, 2))
        logits = compute_cell_logits(cells, levels[0], self.spread, self.local, self.suspicion)
        return logits, [level.permute(0, 2, 3, 1) for level in levels[: self._context_level_count]]


def _compute_divergence(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the binary cross-entropy minus the entropy of `targets`, which is 0 where the two agree."""
    entropy = torch.special.entr(targets) + torch.special.entr(1 - targets)
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none") - entropy
