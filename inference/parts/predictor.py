"""Predict part instances by running the subgraphs of a `PartNetwork`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scanmend.inference.networks.subgraphs import SubgraphRunner, sigmoid, to_numpy
from scanmend.inference.parts import link_features, scale
from scanmend.inference.parts.features import NetworkInput, append_image_features, compute_network_input
from scanmend.inference.parts.fragments import Fragments, measure_fragments
from scanmend.inference.parts.grouping import (
    PairConfig,
    compute_group_features,
    compute_log_sizes,
    merge_fragments,
    select_pairs,
)
from scanmend.inference.parts.watershed import split_foreground
from scanmend.inference.parts.windows import OUTPUT_STRIDES, predict_in_region

_, _EMBEDDING_STRIDE, _CLASS_FEATURE_STRIDE = OUTPUT_STRIDES


@dataclass(frozen=True, kw_only=True)
class PredictorConfig:
    """Parameters of `PartPredictor`."""

    foreground_threshold: float = 0.4
    min_coarse_score: float = 0.15
    """Score that an instance of the coarse pass needs for its area to influence the stride."""
    stride_factor: float = 0.8
    """Segmentation is most accurate at a slightly higher resolution than the mean of training."""
    pooling_stride: int = 7
    """Embeddings are pooled over every `pooling_stride`-th pixel of a fragment."""
    min_subsampled_area: int = 60
    """A fragment with fewer pixels is pooled over all of them."""
    max_mirrored_pixels: int = 130_000
    """With a linker, a pass of at most this size averages the maps of the image and of its mirror image."""
    linker_pass_count: int = 2
    merge_margin: float = 1
    """With a linker, the first pass merges only pairs above this logit, because no later pass can split a group."""
    link_margin: float = 2
    """The linker's threshold on the logit of two fragments that each score as a whole part; it is 0 for two pieces.

    A false merge spoils two parts, and a false split only one.
    """
    pairs: PairConfig = field(default_factory=PairConfig)


class Instances(NamedTuple):
    """N part instances, in order of decreasing score."""

    ids: np.ndarray
    """H x W uint16 instance ids from 1 to N, with 0 for background."""
    scores: np.ndarray
    """N predicted mask IoUs. Index `i` belongs to id `i + 1`."""
    classes: np.ndarray
    """N class indices."""


class Grouping(NamedTuple):
    """K fragments, merged into G groups. The logits are tensors or arrays, depending on what ran the subgraphs."""

    fragments: Fragments
    pairs: tuple[np.ndarray, np.ndarray]
    """Indices of the larger and of the smaller fragment of each of P pairs."""
    affinity_logits: Any
    groups: np.ndarray
    """K group indices."""
    quality_logits: Any
    class_logits: Any | None
    """G x C, or None if the network has one class."""


@dataclass(frozen=True)
class PartPredictor:
    """Segments depth images with NumPy code between the subgraphs that `run_subgraph` executes."""

    run_subgraph: SubgraphRunner
    has_classes: bool
    has_linker: bool = False
    has_image_input: bool = False
    config: PredictorConfig = field(default_factory=PredictorConfig, kw_only=True)

    def predict(self, depth: np.ndarray, focal_length: float, picture: np.ndarray | None = None) -> Instances:
        """Segment H x W `depth`, in metres with 0 for no point. `focal_length` is in pixels.

        `picture` is the scan's image, which only a network with an image input reads.
        A coarse pass measures the size of the parts, which determines the resolution of the second pass.
        """
        coarse_stride = scale.select_coarse_stride(depth.size)
        instances, filled_depth = self._predict_at_stride(depth, focal_length, picture, coarse_stride)
        areas = np.bincount(instances.ids.ravel(), minlength=len(instances.scores) + 1)[1:] * coarse_stride**2
        confident_areas = areas[instances.scores > self.config.min_coarse_score]
        stride = scale.select_stride(confident_areas, depth.size, self.config.stride_factor)
        if stride != coarse_stride:
            region = None
            if stride < coarse_stride:
                # At a higher resolution the bin exceeds the receptive field, and its floor gives false positives.
                region = scale.make_part_neighbourhood_mask(instances.ids, depth.shape, coarse_stride, stride)
            instances, filled_depth = self._predict_at_stride(depth, focal_length, picture, stride, region)
        return instances._replace(ids=scale.upsample_ids(instances.ids, filled_depth, depth, stride))

    def iterate_groupings(
        self, maps: Any, embeddings: Any, class_features: Any, network_input: NetworkInput
    ) -> Iterator[Grouping]:
        """Split the outputs of `PartNetwork.predict_dense` into fragments, and yield the result of each merging pass.

        Each pass starts from the groups of the previous one, which can have an affinity that their fragments lacked.
        Nothing is yielded if there is no foreground.
        """
        maps = to_numpy(maps)
        region_ids = split_foreground(maps, (maps[0] > self.config.foreground_threshold) & network_input.is_covered)
        scores = None
        for pass_index in range(1 + (self.config.linker_pass_count if self.has_linker else 1)):
            fragments = measure_fragments(region_ids, maps, network_input.log_depth, network_input.features)
            if not len(fragments.areas):
                return
            grouping = self._group_fragments(fragments, embeddings, class_features, network_input, scores)
            yield grouping
            if pass_index and grouping.groups.max() + 1 == len(grouping.groups):
                return
            region_ids = np.append(grouping.groups + 1, 0)[fragments.labels]
            area_order = np.argsort(-np.bincount(grouping.groups, fragments.areas), kind="stable")
            scores = sigmoid(grouping.quality_logits)[area_order]

    def _group_fragments(
        self,
        fragments: Fragments,
        embeddings: Any,
        class_features: Any,
        network_input: NetworkInput,
        scores: np.ndarray | None,
    ) -> Grouping:
        """Run one merging pass on `fragments`, and score the groups.

        `scores` has each fragment's predicted IoU from the previous pass, or is None in the first pass.
        """
        uses_linker = self.has_linker and scores is not None
        shapes = link_features.measure_shapes(fragments, network_input) if uses_linker else None
        is_required = link_features.select_axial_pairs(fragments, shapes) if shapes else False
        larger, smaller, pair_features = select_pairs(fragments, is_required, config=self.config.pairs)
        samples = self._sample_pixels(fragments, _EMBEDDING_STRIDE, embeddings.shape[2])
        fragment_embeddings, affinity_logits = self.run_subgraph(
            "score_pairs", embeddings, *samples, larger, smaller, pair_features
        )
        if shapes:
            shape_features = link_features.compute_link_features(fragments, shapes, network_input, larger, smaller)
            fragment_embeddings, affinity_logits = self.run_subgraph(
                "link_fragments",
                fragment_embeddings,
                link_features.compute_node_features(fragments, shapes, network_input),
                larger,
                smaller,
                np.hstack([pair_features, shape_features]),
                affinity_logits,
            )

        logits = to_numpy(affinity_logits)
        if not self.has_linker:
            merge_logits = logits
        elif scores is None:
            merge_logits = logits - self.config.merge_margin
        else:
            merge_logits = logits - self.config.link_margin * np.minimum(scores[larger], scores[smaller]) ** 2
        groups = merge_fragments(fragments.areas, larger, smaller, merge_logits).astype(np.int64)
        group_features = compute_group_features(fragments, groups, larger, smaller, logits)
        area_fractions = (fragments.areas / np.bincount(groups, fragments.areas)[groups])[:, None].astype(np.float32)
        group_embeddings, quality_logits = self.run_subgraph(
            "score_groups", fragment_embeddings, area_fractions, groups, group_features
        )
        class_logits = None
        if self.has_classes:
            log_sizes = compute_log_sizes(fragments, groups, network_input.focal_length)
            samples = self._sample_pixels(fragments, _CLASS_FEATURE_STRIDE, class_features.shape[2])
            [class_logits] = self.run_subgraph(
                "classify_groups", class_features, *samples, area_fractions, groups, group_embeddings, log_sizes
            )
        return Grouping(fragments, (larger, smaller), affinity_logits, groups, quality_logits, class_logits)

    def _predict_at_stride(
        self,
        depth: np.ndarray,
        focal_length: float,
        picture: np.ndarray | None,
        stride: int,
        region: np.ndarray | None = None,
    ) -> tuple[Instances, np.ndarray]:
        """Return the instances inside the mask `region` and the depth with holes filled, all three at `stride`."""
        downsampled = scale.downsample_depth(depth, stride)
        empty_result = Instances(np.zeros(downsampled.shape, np.uint16), np.zeros(0), np.zeros(0, int)), downsampled
        if not downsampled.any():
            return empty_result
        picture = None if picture is None else picture[::stride, ::stride]
        network_input, (maps, embeddings, class_features) = self._run_unet(
            downsampled, focal_length / stride, picture, region
        )
        if self.has_linker and region is None and downsampled.size <= self.config.max_mirrored_pixels:
            mirrored_picture = None if picture is None else picture[:, ::-1]
            _, (mirrored_maps, *_) = self._run_unet(
                downsampled[:, ::-1].copy(), focal_length / stride, mirrored_picture
            )
            maps = (to_numpy(maps) + _mirror_maps(to_numpy(mirrored_maps))) / 2
        if region is not None:
            network_input = network_input._replace(is_covered=network_input.is_covered & region)
        groupings = deque(self.iterate_groupings(maps, embeddings, class_features, network_input), maxlen=1)
        if not groupings:
            return empty_result
        [grouping] = groupings
        scores = sigmoid(grouping.quality_logits)
        class_logits = grouping.class_logits
        classes = np.zeros(len(scores), int) if class_logits is None else to_numpy(class_logits).argmax(1)
        group_image = np.append(grouping.groups, len(scores))[grouping.fragments.labels]
        point_counts = np.bincount(group_image[downsampled > 0], minlength=len(scores))[: len(scores)]
        nonempty_groups = np.flatnonzero(point_counts)  # a group can consist of filled holes only
        order = nonempty_groups[np.argsort(-scores[nonempty_groups], kind="stable")]
        id_by_group = np.zeros(len(scores) + 1, np.uint16)
        id_by_group[order] = np.arange(1, len(order) + 1)
        filled_depth = downsampled.ravel()[network_input.nearest_indices]
        return Instances(id_by_group[group_image], scores[order], classes[order]), filled_depth

    def _run_unet(
        self, depth: np.ndarray, focal_length: float, picture: np.ndarray | None, region: np.ndarray | None = None
    ) -> tuple[NetworkInput, tuple[Any, ...]]:
        """Return the input and the outputs of `PartNetwork.predict_dense`, for images at the working resolution."""
        network_input = compute_network_input(depth, focal_length)
        features = (
            append_image_features(network_input.features, picture) if self.has_image_input else network_input.features
        )
        return network_input, predict_in_region(partial(self.run_subgraph, "predict_dense"), features, region)

    def _sample_pixels(
        self, fragments: Fragments, map_stride: int, map_width: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample pixels of each fragment, for pooling a feature map that is `map_stride` times coarser.

        Returns each sample's flat index in the map, each sample's fragment index, and each fragment's sample count.
        """
        pixels = np.flatnonzero(fragments.labels >= 0)
        labels = fragments.labels.ravel()[pixels].astype(np.int64)
        is_sampled = fragments.areas[labels] < self.config.min_subsampled_area
        is_sampled[:: self.config.pooling_stride] = True
        rows, columns = np.divmod(pixels[is_sampled], fragments.labels.shape[1])
        sample_counts = np.bincount(labels[is_sampled], minlength=len(fragments.areas)).clip(1).astype(np.float32)
        return rows // map_stride * map_width + columns // map_stride, labels[is_sampled], sample_counts


def _mirror_maps(maps: np.ndarray) -> np.ndarray:
    """Return the 5 x H x W `maps` of the horizontally mirrored image."""
    mirrored = maps[..., ::-1].copy()
    mirrored[1] = np.roll(mirrored[1], -1, axis=1)  # a right boundary becomes that of the pixel to the left
    mirrored[3] *= -1
    return mirrored
