"""The part segmentation network.

A U-Net predicts foreground, boundaries and each pixel's offset to its instance's centre. A watershed splits the
foreground into fragments. Multilayer perceptrons then predict which fragments belong to one instance, even across an
occluder, and each instance's mask quality and class. An optional linker revises those affinities from the fragments' 3D
shapes, and an optional encoder adds the scan's image.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.networks.base import Network
from scanmend.inference.networks.layers import build_mlp, sum_by_group
from scanmend.inference.networks.unet import UNet
from scanmend.inference.parts.features import FEATURE_COUNT, IMAGE_FEATURE_COUNT, NetworkInput
from scanmend.inference.parts.grouping import GROUP_FEATURE_COUNT, PAIR_FEATURE_COUNT
from scanmend.inference.parts.image_encoder import ImageEncoder
from scanmend.inference.parts.linker import Linker
from scanmend.inference.parts.losses import (
    LossConfig,
    compute_contrastive_loss,
    compute_dense_loss,
    compute_grouping_loss,
)
from scanmend.inference.parts.predictor import Instances, PartPredictor
from scanmend.inference.parts.tiles import UNKNOWN_ID, TileBatch, make_tiles, mirror_tiles
from scanmend.inference.training.examples import Example, Sampler

_OFFSET_SCALE_PIXELS = 16
_EMBEDDING_WIDTH = 32
_MIRROR_PROBABILITIES = {2: 0.5, 1: 0.25}
"""Probability of mirroring a training batch, by axis."""


class DenseOutputs(NamedTuple):
    """The U-Net's outputs for B images of H x W pixels."""

    maps: Tensor
    """B x 5 x H x W: logits of foreground, right boundary and lower boundary, then the centre offset (x, y)."""
    embeddings: Tensor
    """B x 32 x H/4 x W/4, which are pooled over fragments."""
    class_features: Tensor
    """B x C x H/8 x W/8 inputs of the classifier."""

    def unbatch_outputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the outputs for the first image, with the logits in `maps` converted to probabilities."""
        return _apply_sigmoid(self.maps[0]), self.embeddings[0], self.class_features[0]


class PartNetwork(Network):
    """Segments a depth image into part instances.

    `widths` are the channel counts of the U-Net's five or six levels, and `classes` is the class count. The layer names
    are keys in weight files: `maps` and `detail` are the dense heads, and `same`, `quality` and `classify` are the
    affinity, mask quality and class heads. `linker` adds a `Linker`, and `image` an `ImageEncoder`.
    """

    batch_size = 3
    loss_config = LossConfig()
    neutral_modules = ("linker", "image")

    def __init__(
        self,
        widths: Sequence[int] = (24, 48, 80, 112, 128),
        classes: int = 1,
        *,
        linker: bool = False,
        image: bool = False,
    ) -> None:
        super().__init__()
        level_count = len(widths)
        self.body = UNet(
            FEATURE_COUNT, widths, down=(1, 1, 2, 2, 2, 2)[:level_count], up=(1, 2, 2, 1, 1)[: level_count - 1]
        )
        self.maps = nn.Conv2d(widths[0], 4 * 3, 2, padding=1)
        self.detail = nn.Conv2d(widths[1], 2 + _EMBEDDING_WIDTH, 1)
        self.same = build_mlp(3 * _EMBEDDING_WIDTH + PAIR_FEATURE_COUNT, 96, 48, 1)
        self.quality = build_mlp(_EMBEDDING_WIDTH + GROUP_FEATURE_COUNT, 48, 1)
        self._class_feature_width = widths[2]
        self.classify = build_mlp(widths[2] + _EMBEDDING_WIDTH + 2, 96, classes) if classes > 1 else None
        self.linker = Linker(_EMBEDDING_WIDTH) if linker else None
        self.image = ImageEncoder(widths[0]) if image else None

    @property
    def feature_count(self) -> int:
        """The number of input channels."""
        return FEATURE_COUNT + (IMAGE_FEATURE_COUNT if self.image else 0)

    def forward(self, features: Tensor) -> DenseOutputs:
        """Run the U-Net and the dense heads on B x H x W x `feature_count` `features`."""
        height, width = features.shape[1:3]
        channels = features.permute(0, 3, 1, 2)
        level_offset, logit_offset = self.image(channels[:, FEATURE_COUNT:]) if self.image else (None, None)
        levels = self.body(channels[:, :FEATURE_COUNT] if self.image else channels, level_offset)
        maps = F.pixel_shuffle(self.maps(levels[0]).contiguous(), 2)[..., 1 : height + 1, 1 : width + 1]
        if logit_offset is not None:
            maps = maps + logit_offset
        detail = self.detail(levels[1])
        offsets = F.interpolate(detail[:, :2].contiguous() * _OFFSET_SCALE_PIXELS, scale_factor=4.0, mode="bilinear")
        return DenseOutputs(torch.cat([maps, offsets[..., :height, :width]], 1), detail[:, 2:], levels[2])

    @property
    def predictor(self) -> PartPredictor:
        """A predictor that runs this network's subgraphs in torch."""
        return PartPredictor(self.run_subgraph, self.classify is not None, bool(self.linker), bool(self.image))

    @torch.inference_mode()
    def predict(self, depth: np.ndarray, focal_length: float, picture: np.ndarray | None = None) -> Instances:
        """Segment H x W `depth`, in metres with 0 for no point. `focal_length` is in pixels."""
        return self.predictor.predict(depth, focal_length, picture)

    def sample_batch(self, draw: Sampler[Example], rng: np.random.Generator) -> TileBatch[np.ndarray]:
        """Sample `batch_size` examples with `draw`, and make an augmented tile of each."""
        return make_tiles([draw(rng) for _ in range(self.batch_size)], rng, has_image_input=bool(self.image))

    def compute_loss(self, batch: TileBatch[Any]) -> Tensor:
        """Return the sum of the dense, contrastive and grouping losses of `batch`."""
        config = self.loss_config
        tiles = TileBatch(*map(self.to_tensor, batch))
        for axis, probability in _MIRROR_PROBABILITIES.items():
            if self.training and torch.rand(()) < probability:
                tiles = mirror_tiles(tiles, axis)
        features, log_depth, ids, classes, focal_length = (field[: config.grouping_tile_count].cpu() for field in tiles)
        with self.enable_mixed_precision():
            outputs = self(tiles.features.float())
        maps, embeddings, class_features = (output.float() for output in outputs)
        loss = compute_dense_loss(maps, tiles, config=config) + compute_contrastive_loss(
            embeddings, tiles.ids, config=config
        )
        grouped_embeddings = embeddings[: config.grouping_tile_count]
        for index, tile_ids in enumerate(ids.numpy()):
            network_input = NetworkInput(
                features[index].float().numpy(),
                log_depth[index].numpy(),
                np.empty(0),
                tile_ids != UNKNOWN_ID,
                float(focal_length[index]),
            )
            probability_maps = _apply_sigmoid(maps[index].detach())
            groupings = self.predictor.iterate_groupings(
                probability_maps, grouped_embeddings[index], class_features[index], network_input
            )
            for grouping in groupings if self.linker else islice(groupings, 1):
                tile_loss = compute_grouping_loss(grouping, tile_ids, classes[index].numpy(), config=config)
                loss = loss + tile_loss * config.grouping_weight / len(ids)
        return loss

    def predict_dense(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Subgraph: return the unbatched `DenseOutputs` of H x W x C `features`, with probabilities for logits."""
        return self.forward(features[None]).unbatch_outputs()

    def score_pairs(
        self,
        embeddings: Tensor,
        cell_indices: Tensor,
        fragment_indices: Tensor,
        sample_counts: Tensor,
        larger_indices: Tensor,
        smaller_indices: Tensor,
        pair_features: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Subgraph: return the K x 32 mean embeddings of the fragments, and the affinity logit of each of P pairs."""
        fragment_embeddings = _pool_fragments(embeddings, cell_indices, fragment_indices, sample_counts)
        larger, smaller = (
            fragment_embeddings.index_select(0, larger_indices),
            fragment_embeddings.index_select(0, smaller_indices),
        )
        return fragment_embeddings, self.same(torch.cat([larger, smaller, (larger - smaller).abs(), pair_features], 1))[
            :, 0
        ]

    def link_fragments(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Subgraph: revise the outputs of `score_pairs`. The `inputs` are those of `Linker.forward`."""
        assert self.linker
        return self.linker.forward(*inputs)

    def score_groups(
        self, fragment_embeddings: Tensor, area_fractions: Tensor, groups: Tensor, group_features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Subgraph: return the G x 32 mean embeddings of the groups, and the logit of each group's mask IoU."""
        group_embeddings = sum_by_group(fragment_embeddings * area_fractions, groups, group_features.shape[0])
        return group_embeddings, self.quality(torch.cat([group_embeddings, group_features], 1))[:, 0]

    def classify_groups(
        self,
        class_features: Tensor,
        cell_indices: Tensor,
        fragment_indices: Tensor,
        sample_counts: Tensor,
        area_fractions: Tensor,
        groups: Tensor,
        group_embeddings: Tensor,
        log_sizes: Tensor,
    ) -> tuple[Tensor]:
        """Subgraph: return G x C class logits."""
        assert self.classify
        pooled = sum_by_group(
            _pool_fragments(class_features, cell_indices, fragment_indices, sample_counts) * area_fractions,
            groups,
            group_embeddings.shape[0],
        )
        return (
            self.classify(
                torch.cat([F.layer_norm(pooled, (self._class_feature_width,)), group_embeddings, log_sizes], 1)
            ),
        )


def _apply_sigmoid(maps: Tensor) -> Tensor:
    """Convert the three logit channels of 5 x H x W `maps` to probabilities."""
    return torch.cat([maps[:3].sigmoid(), maps[3:]])


def _pool_fragments(
    feature_map: Tensor, cell_indices: Tensor, fragment_indices: Tensor, sample_counts: Tensor
) -> Tensor:
    """Return the K x C means of a C x h x w `feature_map` over the sampled pixels of each fragment."""
    values = feature_map.permute(1, 2, 0).flatten(0, 1).index_select(0, cell_indices)
    return sum_by_group(values, fragment_indices, sample_counts.shape[0]) / sample_counts[:, None]
