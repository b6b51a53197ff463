"""The two-stage artefact network: a frozen coarse stage, and a refinement stage that classifies single pixels."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.artefacts.coarse.network import CoarseNetwork, compute_cell_logits
from scanmend.inference.artefacts.refinement.batches import RefinementBatch, create_batch
from scanmend.inference.artefacts.refinement.features import (
    CONTEXT_FEATURE_COUNT,
    CONTEXT_RESOLUTION_CHANNEL,
    PIXEL_FEATURE_COUNT,
    PIXEL_RESOLUTION_CHANNEL,
    PIXEL_SEGMENT_CHANNEL,
)
from scanmend.inference.artefacts.refinement.predictor import TwoStagePredictor
from scanmend.inference.artefacts.refinement.tiles import GOOD, UNGRADED, TileCache
from scanmend.inference.networks.layers import build_mlp
from scanmend.inference.networks.unet import UNet
from scanmend.inference.training.examples import Example, Sampler

_CELL_WIDTH = 8
_CLASS_WEIGHTS = (1.0, 1.0, 3.0, 1.0)
"""Loss weights of `GOOD`, `MILD`, `SEVERE` and `UNGRADED`."""
_CELL_CLASS_WEIGHTS = (1.0, 1.0, 4.0, 2.0)
_CELL_LOSS_SCALE = 1 / 1000
_SEVERE_ODDS_FACTOR = 2.0
"""Multiplies the odds of a severe error in the final probability, because missing one costs more."""
_HIGH_RESOLUTION_LOGIT_BIAS = -0.8
"""Simulated close-ups have more errors than real ones. With this, one threshold meets the budget at all resolutions."""
_FRAGMENT_LOGIT_BIAS = 3.0
"""Added to the logits of small detached fragments at high resolution, where losing one costs very little surface."""
_FRAGMENT_FEATURE_START, _FRAGMENT_FEATURE_END = 0.7, 1.2
"""The segment size features, of about 220 and 30 points, between which that bias rises from 0 to its full value."""
_CANDIDATE_LOGIT_BIAS = 1.5
"""Added to the candidate logits at high resolution, where more of the errors are attached and hard to see in cells."""


class Refiner(nn.Module):
    """A small U-Net that proposes candidate cells, and a perceptron that classifies their pixels.

    The perceptron gets no embedding from the U-Net, which would fit simulated shapes and transfer less well.
    """

    def __init__(self, widths: Sequence[int] = (16, 24, 32), hidden: Sequence[int] = (96, 64, 64)) -> None:
        super().__init__()
        self.body = UNet(CONTEXT_FEATURE_COUNT, widths, down=(0, 1, 2), up=(1, 1))
        self.upsample = nn.Conv2d(widths[0], 4 * _CELL_WIDTH, 1)
        self.cell_projection = nn.Linear(CONTEXT_FEATURE_COUNT, _CELL_WIDTH)
        self.candidate_head = nn.Linear(_CELL_WIDTH, 1)
        self.classifier = build_mlp(PIXEL_FEATURE_COUNT, *hidden, 2)
        nn.init.constant_(self.candidate_head.bias, -2.5)
        nn.init.constant_(self.classifier.get_parameter(f"{len(self.classifier) - 1}.bias"), -3.5)

    def compute_candidate_logits(self, context: Tensor) -> Tensor:
        """Map B x h x w x C `context` to the B x h x w logits that a cell contains an artefact."""
        level = self.body(context.permute(0, 3, 1, 2))[0]
        return compute_cell_logits(context, level, self.upsample, self.cell_projection, self.candidate_head)

    def forward(self, context: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the candidate logits, and the N x 3 log probabilities of `GOOD`, `MILD` and `SEVERE`."""
        return self.compute_candidate_logits(context), F.pad(self.classifier(features), (1, 0)).log_softmax(1)


class TwoStageNetwork(CoarseNetwork):
    """`CoarseNetwork` with frozen weights, followed by a `Refiner` whose arguments are `refinement`."""

    batch_size = 8

    def __init__(self, refinement: dict[str, Any], **coarse_architecture: Any) -> None:
        super().__init__(**coarse_architecture)
        super().requires_grad_(False)
        self.refiner = Refiner(**refinement)
        self._tile_cache = TileCache()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` on the refinement stage only."""
        self.refiner.requires_grad_(requires_grad)
        return self

    @torch.inference_mode()
    def predict(self, *arguments: Any) -> np.ndarray:
        """Run `TwoStagePredictor.predict` in torch."""
        return TwoStagePredictor(self.coarse_predictor).predict(*arguments)

    def find_candidate_cells(self, context: Tensor) -> tuple[Tensor]:
        """Subgraph: map one scan's h x w x C `context` to h x w candidate logits."""
        bias = _CANDIDATE_LOGIT_BIAS * context[..., CONTEXT_RESOLUTION_CHANNEL].relu()
        return (self.refiner.compute_candidate_logits(context[None])[0] + bias,)

    def classify_pixels(self, features: Tensor) -> tuple[Tensor]:
        """Subgraph: map C x N `features` to N artefact logits, from the odds of `MILD` and of `SEVERE`."""
        logits = self.refiner.classifier(features.T)
        smallness = (features[PIXEL_SEGMENT_CHANNEL] - _FRAGMENT_FEATURE_START) / (
            _FRAGMENT_FEATURE_END - _FRAGMENT_FEATURE_START
        )
        bias = _HIGH_RESOLUTION_LOGIT_BIAS + _FRAGMENT_LOGIT_BIAS * smallness.clamp(0, 1)
        bias = bias * features[PIXEL_RESOLUTION_CHANNEL].relu()
        return (logits[:, 0] + F.softplus(logits[:, 1] - logits[:, 0] + math.log(_SEVERE_ODDS_FACTOR)) + bias,)

    @torch.no_grad()
    def sample_batch(self, draw: Sampler[Example], rng: np.random.Generator) -> RefinementBatch:
        predictor = TwoStagePredictor(self.coarse_predictor)
        examples = [draw(rng) for _ in range(self.batch_size)]
        choices = [self._tile_cache.get_tiles(example, predictor, rng) for example in examples]
        tiles = [choice[rng.integers(len(choice))] for choice in choices]
        return create_batch(tiles, [example.is_rehearsal for example in examples], rng)

    def compute_loss(self, batch: RefinementBatch) -> Tensor:
        """Return the cross-entropy of the pixels and the cells. Rehearsed tiles follow the teacher, if there is one."""
        context, features = self.to_tensor(batch.context).float(), self.to_tensor(batch.features).float()
        cell_classes, classes = self.to_tensor(batch.cell_classes).long(), self.to_tensor(batch.classes)
        cell_logits, log_probabilities = self.refiner(context, features)
        cell_targets = (cell_classes > GOOD).float()
        cell_weights = context.new_tensor(_CELL_CLASS_WEIGHTS)[cell_classes] * (cell_classes >= 0)
        class_weights = context.new_tensor(_CLASS_WEIGHTS)[classes]
        # An ungraded artefact is mild or severe.
        label_likelihoods = torch.cat([log_probabilities, log_probabilities[:, 1:].logsumexp(1, keepdim=True)], 1)
        pixel_losses = -label_likelihoods.gather(1, classes[:, None])[:, 0] * class_weights
        if self.teacher is not None:
            with torch.no_grad():
                teacher_cell_logits, teacher_log_probabilities = self.teacher.refiner(context, features)
            is_rehearsal = self.to_tensor(batch.is_rehearsal)
            cell_targets = torch.where(is_rehearsal[:, None, None], teacher_cell_logits.sigmoid(), cell_targets)
            cell_weights = torch.where(is_rehearsal[:, None, None], cell_weights.sign(), cell_weights)
            # Labels do not grade artefacts, so the teacher says which of them are severe.
            grade_losses = _compute_divergence(log_probabilities[:, 1:], teacher_log_probabilities[:, 1:])
            pixel_losses = torch.where(
                is_rehearsal[self.to_tensor(batch.tile_indices)],
                _compute_divergence(log_probabilities, teacher_log_probabilities),
                pixel_losses + grade_losses * (classes == UNGRADED),
            )
        cell_loss = F.binary_cross_entropy_with_logits(cell_logits, cell_targets, cell_weights, reduction="sum")
        return ((pixel_losses * self.to_tensor(batch.weights)).sum() + _CELL_LOSS_SCALE * cell_loss) / len(context)


def _compute_divergence(logits: Tensor, target_logits: Tensor) -> Tensor:
    """Return the N Kullback-Leibler divergences of N x K `logits` from `target_logits`."""
    return F.kl_div(logits.log_softmax(1), target_logits.log_softmax(1), reduction="none", log_target=True).sum(1)
