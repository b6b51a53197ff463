"""Lower the scores of instances that look unlike the best instances of their mesh.

A plastic screw can have nearly the shape of a steel pin, but the copies of one part are mostly of one material.
"""

from collections.abc import Sequence

import numpy as np

from scanmend.inference.poses.occupancy import Hypothesis

_QUANTILES = (0.15, 0.5, 0.85)
_COLOUR_SCALE = 0.2
"""Descriptors that are this far apart have a similarity of 1 / e."""
_CHROMA_OFFSET = 60
_MIN_GROUP_SIZE = 3
_PRIOR_COUNT = 2
"""A group's mean logit is shrunk as if it had this many more members with a logit of 0."""
_DEFICIT_FACTOR = 3
_MAX_PENALTY = 4
"""The logit falls by that multiple of the amount by which its group scores below the best one, up to this limit."""


def penalise_lookalikes(instances: Sequence[Hypothesis], image: np.ndarray) -> list[Hypothesis]:
    """Return the `instances` of one mesh, with lower logits outside the best group of similar colours in `image`."""
    if not image.size or len(instances) <= _MIN_GROUP_SIZE:
        return list(instances)
    descriptors = np.array([describe_colours(image.reshape(-1, 3)[instance.visible_pixels]) for instance in instances])
    similarities = np.exp(-np.square((descriptors[:, None] - descriptors) / _COLOUR_SCALE).sum(axis=2))
    logits = np.array([instance.logit for instance in instances])
    weights = similarities * [instance.score for instance in instances]
    group_sizes = weights.sum(axis=1)
    group_logits = weights @ logits / (group_sizes + _PRIOR_COUNT)
    best = group_logits.argmax()
    if group_sizes[best] < _MIN_GROUP_SIZE:
        return list(instances)
    # The light varies across a bin, so it is enough to resemble one member of the best group.
    memberships = np.minimum(2 * similarities[:, similarities[best] > 0.5].max(axis=1), 1)
    penalties = (1 - memberships) * np.minimum(_DEFICIT_FACTOR * (group_logits[best] - group_logits), _MAX_PENALTY)
    return [
        instance._replace(logit=float(logit)) for instance, logit in zip(instances, logits - penalties, strict=True)
    ]


def describe_colours(colours: np.ndarray) -> np.ndarray:
    """Return the log lightness, its spread and the relative chroma of N x 3 CIELAB `colours`."""
    lightness = np.quantile(colours[:, 0], _QUANTILES) + _CHROMA_OFFSET
    chroma = np.median(colours[:, 1:], axis=0) / lightness[1]
    return np.concatenate([[np.log(lightness[1]) / 4], np.diff(np.log(lightness)) / 2, chroma])
