"""Make training tiles for the part network: crops at the working resolution that are large enough to show a bin."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from scanmend.inference.label_values import ANY_PART, ARTEFACT, UNKNOWN_PART
from scanmend.inference.parts.features import append_image_features, compute_network_input
from scanmend.inference.parts.scale import select_stride
from scanmend.inference.training.examples import Example

TILE_SHAPE = (256, 320)
"""(height, width) in pixels."""
MAX_PARTS_PER_TILE = 255
"""Any further parts in a tile are labelled `FOREGROUND_ID`."""
UNKNOWN_ID = -1
FOREGROUND_ID = -2
"""The id of foreground whose instance is not known."""


@dataclass(frozen=True, kw_only=True)
class AugmentationConfig:
    """Parameters of the random augmentation of a training tile."""

    max_log_stride_change: float = 0.45
    max_log_focal_change: float = 0.07
    part_centring_probability: float = 0.75
    max_shift_pixels: int = 60
    artefact_removal_probability: float = 0.6
    median_filter_probability: float = 0.2
    max_median_change: float = 3
    """The median filter skips pixels whose depth it would change by this many pixel widths."""
    image_dropout_probability: float = 0.1
    max_log_exposure_change: float = 0.3
    max_log_colour_balance_change: float = 0.06


_DEFAULT_CONFIG = AugmentationConfig()


class TileBatch[Array](NamedTuple):
    """B tiles of H x W pixels, as NumPy arrays or as tensors."""

    features: Array
    """B x H x W x C float16."""
    log_depth: Array
    ids: Array
    """B x H x W int16: 0 for background, instance ids from 1, `UNKNOWN_ID` or `FOREGROUND_ID`."""
    classes: Array
    """B x 256 class indices by instance id, with -1 for unknown."""
    focal_lengths: Array
    """B focal lengths in pixels."""


def make_tiles(
    examples: list[Example],
    rng: np.random.Generator,
    *,
    has_image_input: bool = False,
    config: AugmentationConfig = _DEFAULT_CONFIG,
) -> TileBatch[np.ndarray]:
    """Make one augmented tile from each of the `examples`, with image features if `has_image_input`."""
    tiles = [_make_tile(example, has_image_input, rng, config) for example in examples]
    return TileBatch(*map(np.stack, zip(*tiles, strict=True)))


def mirror_tiles(tiles: TileBatch[Tensor], axis: int) -> TileBatch[Tensor]:
    """Mirror `tiles` vertically (`axis` 1) or horizontally (`axis` 2), and negate the features that change sign."""
    features, log_depth, ids = (images.flip(axis) for images in tiles[:3])
    normal_channel = 2 - axis
    difference_channel = normal_channel + 3
    features[..., normal_channel] *= -1
    features[..., difference_channel] = -features[..., difference_channel].roll(-1, axis)
    return tiles._replace(features=features, log_depth=log_depth, ids=ids)


def _make_tile(
    example: Example, has_image_input: bool, rng: np.random.Generator, config: AugmentationConfig
) -> TileBatch[np.ndarray]:
    """Make one tile, without the batch axis."""
    if has_image_input and example.picture is not None:
        example = example.flip_randomly(rng, transpose_probability=0.5)
    assert example.classes is not None
    depth, ids, focal_length, picture = _downsample_example(example, rng, config)
    padding = [(0, max(tile_length - length, 0)) for tile_length, length in zip(TILE_SHAPE, depth.shape, strict=True)]
    network_input = compute_network_input(
        np.pad(depth, padding),
        focal_length * np.exp(rng.uniform(-config.max_log_focal_change, config.max_log_focal_change)),
    )
    features = network_input.features
    if has_image_input:
        features = append_image_features(features, _augment_picture(picture, padding, rng, config))
    ids = np.where(network_input.is_covered, np.pad(ids, padding).ravel()[network_input.nearest_indices], UNKNOWN_ID)
    part_pixels = np.flatnonzero(ids > 0)
    is_centred_on_part = len(part_pixels) and rng.random() < config.part_centring_probability
    centre_index = rng.choice(part_pixels) if is_centred_on_part else rng.integers(ids.size)
    shift = rng.integers(-config.max_shift_pixels, config.max_shift_pixels + 1, 2)
    corner = np.array(divmod(centre_index, ids.shape[1])) - np.array(TILE_SHAPE) // 2 + shift
    top, left = corner.clip(0, np.array(ids.shape) - TILE_SHAPE)
    window = np.s_[top : top + TILE_SHAPE[0], left : left + TILE_SHAPE[1]]

    ids = ids[window]
    present_ids = np.flatnonzero(np.bincount(ids[ids > 0]))[:MAX_PARTS_PER_TILE]
    id_map = np.full(max(ids.max(), 0) + 1, FOREGROUND_ID)
    id_map[present_ids] = np.arange(1, len(present_ids) + 1)
    classes = np.full(MAX_PARTS_PER_TILE + 1, -1)
    classes[1 : len(present_ids) + 1] = example.classes[present_ids]
    return TileBatch(
        torch.from_numpy(features[window]).half().numpy(),  # many times faster than numpy's conversion
        network_input.log_depth[window],
        np.where(ids > 0, id_map[ids.clip(0)], ids).astype(np.int16),
        classes,
        np.array(network_input.focal_length),
    )


def _augment_picture(
    picture: np.ndarray | None, padding: list[tuple[int, int]], rng: np.random.Generator, config: AugmentationConfig
) -> np.ndarray | None:
    """Return `picture` with `padding` and a random exposure and colour balance, or at times None."""
    if picture is None or rng.random() < config.image_dropout_probability:
        return None
    log_gains = config.max_log_colour_balance_change * rng.uniform(-1, 1, picture.shape[2:])
    gains = np.exp(log_gains + config.max_log_exposure_change * rng.uniform(-1, 1), dtype=np.float32)
    return np.pad((picture * gains).clip(0, 255).astype(np.uint8), [*padding, (0, 0)][: picture.ndim])


def _downsample_example(
    example: Example, rng: np.random.Generator, config: AugmentationConfig
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray | None]:
    """Return depth, instance ids, focal length and picture at about the stride that prediction would select."""
    assert example.parts is not None
    areas = np.bincount(example.parts[::2, ::2].ravel())[1:ANY_PART] * 4
    stride = select_stride(
        areas,
        example.depth.size,
        float(np.exp(rng.uniform(-config.max_log_stride_change, config.max_log_stride_change))),
    )
    top, left = rng.integers(stride, size=2)
    downsampled = example.map_images(lambda image: image[top::stride, left::stride])
    assert downsampled.parts is not None
    depth = downsampled.depth.copy()
    ids = downsampled.parts.astype(np.int32)
    ids[downsampled.parts == UNKNOWN_PART] = UNKNOWN_ID
    ids[downsampled.parts == ANY_PART] = FOREGROUND_ID
    if downsampled.artefacts is not None:
        ids[downsampled.artefacts == ARTEFACT] = 0
        if rng.random() < config.artefact_removal_probability:
            depth[downsampled.artefacts == ARTEFACT] = 0
    if rng.random() < config.median_filter_probability:  # many sensors smooth their depth, which rounds off creases
        median = cv2.medianBlur(depth, 3)
        is_close = np.abs(median - depth) < config.max_median_change * stride * depth / example.focal_length
        depth = np.where((median > 0) & is_close, median, depth)
    if not depth.any():
        depth[0, 0] = 1
        ids[0, 0] = UNKNOWN_ID
    return depth, ids, example.focal_length / stride, downsampled.picture
