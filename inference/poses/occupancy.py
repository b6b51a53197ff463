"""Hypotheses, and the images that record which pixels the accepted ones explain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Hypothesis(NamedTuple):
    """A scored pose of one mesh."""

    mesh_index: int
    """Index of the mesh's template."""
    pose: np.ndarray
    """4 x 4 mesh-to-camera transform, in metres."""
    logit: float
    """The log odds that the pose is correct."""
    visible_pixels: np.ndarray
    """Flat indices of the unoccluded pixels of the mesh, sampled every `stride` rows and columns."""
    visible_depths: np.ndarray
    """The depth of the mesh at each of `visible_pixels`."""
    stride: int
    depth_fit: float = 0
    """From 0 to 1: how closely the points on the silhouette lie to the mesh. It is low if they are few."""

    @property
    def score(self) -> float:
        """The probability that the pose is correct."""
        return 0.5 + 0.5 * math.tanh(self.logit / 2)


class Occupancy(NamedTuple):
    """H x W images of the instances around a hypothesis."""

    ids: np.ndarray
    """The int32 id of the frontmost instance, or 0 for none."""
    depth: np.ndarray
    """The float32 depth of that instance."""
    ignored_id: int = 0
    """The instance that the hypothesis would replace. It is no neighbour."""

    def ignore_rival(self, hypothesis: Hypothesis, min_fraction: float) -> Occupancy:
        """Return a copy that ignores the instance on most of `hypothesis`, if it covers `min_fraction` of it."""
        counts = np.bincount(self.ids.ravel()[hypothesis.visible_pixels], minlength=2)[1:]
        is_covered = counts.max() > min_fraction * len(hypothesis.visible_pixels)
        return self._replace(ignored_id=int(counts.argmax()) + 1 if is_covered else 0)


def build_occupancy(shape: tuple[int, ...], instances: Sequence[Hypothesis]) -> Occupancy:
    """Return the occupancy of `instances` in an image of `shape`. The instance at index i has id i + 1."""
    ids, depth = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for instance_id, instance in enumerate(instances, 1):
        rows, columns = expand_pixels(instance, shape)
        current_depth, instance_depth = depth[rows, columns], instance.visible_depths[:, None, None]
        is_in_front = (current_depth == 0) | (instance_depth < current_depth)
        ids[rows, columns] = np.where(is_in_front, instance_id, ids[rows, columns])
        depth[rows, columns] = np.where(is_in_front, instance_depth, current_depth)
    return Occupancy(ids, depth)


def expand_pixels(hypothesis: Hypothesis, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the N x S x 1 rows and N x 1 x S columns of a square of `hypothesis.stride` around each visible pixel."""
    rows, columns = np.divmod(hypothesis.visible_pixels, shape[1])
    offsets = np.arange(hypothesis.stride) - hypothesis.stride // 2
    return (
        (rows[:, None, None] + offsets[:, None]).clip(0, shape[0] - 1),
        (columns[:, None, None] + offsets).clip(0, shape[1] - 1),
    )
