"""Reduce the multi-channel output of a semantic segmentation network to the outputs of a task."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from scanmend.inference.label_values import ANY_PART

type ChannelSelection = int | Literal["argmax"]

_ASPECT_RATIO_TOLERANCE = 0.1


def move_channels_first(maps: np.ndarray, input_shape: tuple[int, int]) -> np.ndarray:
    """Return the output `maps` as C x H x W. The spatial axes are those with the aspect ratio of `input_shape`."""
    maps = maps[0] if maps.ndim == 4 and len(maps) == 1 else maps
    if maps.ndim == 2:
        return maps[None]
    if maps.ndim == 3:
        candidates = maps, np.moveaxis(maps, -1, 0)
        for candidate in sorted(candidates, key=lambda candidate: candidate.shape[1:] != input_shape):
            aspect_ratio = candidate.shape[1] * input_shape[1] / (candidate.shape[2] * input_shape[0])
            if abs(aspect_ratio - 1) < _ASPECT_RATIO_TOLERANCE:
                return candidate
    raise ValueError(f"an output of shape {maps.shape} is not an image of the input, which has shape {input_shape}")


def select_probability(maps: np.ndarray, channel: ChannelSelection, *, is_logits: bool) -> np.ndarray:
    """Return the H x W probability of `channel` in the C x H x W `maps`. Logits of several channels get a softmax.

    With "argmax", the result exceeds 0.5 exactly where a channel other than the background, 0, is the largest.
    """
    if channel != "argmax" and channel >= len(maps):
        raise ValueError(f"the card selects channel {channel}, but the output has channels 0 to {len(maps) - 1}")
    probabilities = _convert_to_probabilities(maps, is_logits=is_logits)
    if channel != "argmax" or len(maps) == 1:
        return probabilities[0 if channel == "argmax" else channel]
    foreground = probabilities[1:].max(axis=0)
    return foreground / np.maximum(foreground + probabilities[0], np.finfo(np.float32).tiny)


def label_components(
    maps: np.ndarray, channel: ChannelSelection, classes: Sequence[str], *, is_logits: bool
) -> dict[str, np.ndarray]:
    """Return `ids`, `scores` and `labels`, with one instance for each connected region of a class in `maps`.

    `classes` names the foreground channels, with or without a first entry for the background.
    """
    probability = select_probability(maps, channel, is_logits=is_logits)
    has_classes = channel == "argmax" and len(maps) > 1
    class_map = maps.argmax(axis=0) if has_classes else probability > 0.5
    has_background_name = len(maps) > 1 and len(classes) == len(maps)
    ids = np.zeros(class_map.shape, np.int32)
    labels: list[int] = []
    for class_index in np.unique(class_map[class_map > 0]).tolist():
        is_member = class_map == class_index
        count, components = cv2.connectedComponents(is_member.view(np.uint8))
        ids[is_member] = components[is_member] + len(labels)
        channel_index = class_index if channel == "argmax" else channel
        label = max(channel_index - (not has_background_name), 0) if len(classes) > 1 or has_classes else 0
        labels += [label] * (count - 1)
    if len(labels) >= ANY_PART:
        raise ValueError(f"the output has {len(labels):,} connected regions, but the limit is {ANY_PART - 1:,}")
    scores = np.bincount(ids.ravel(), probability.ravel())[1:] / np.bincount(ids.ravel())[1:]
    outputs: dict[str, np.ndarray] = {"ids": ids, "scores": scores}
    if classes or len(maps) > 2:
        outputs["labels"] = np.array(labels, int)
    return outputs


def _convert_to_probabilities(maps: np.ndarray, *, is_logits: bool) -> np.ndarray:
    maps = maps.astype(np.float32)
    if not is_logits:
        return maps
    if len(maps) == 1:
        return 0.5 + 0.5 * np.tanh(maps / 2)
    exponentials = np.exp(maps - maps.max(axis=0))
    return exponentials / exponentials.sum(axis=0)
