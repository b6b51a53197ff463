"""The outputs of models for a scan or an image set. A prediction never changes labels by itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from scanmend.app.core.chunked import count_values
from scanmend.app.core.layer_metadata import Box, LayerMetadata
from scanmend.app.core.parts import DEFAULT_CLASS

_MIN_CANDIDATE_PROBABILITY = 0.02
_UNCERTAINTY_PRIOR_COUNT = 50
"""The number of certain pixels that are added, so that a few uncertain ones do not dominate the ranking."""


class Prediction(Protocol):
    """A model's output. It is a frozen dataclass, so that `dataclasses.replace` can change its threshold."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def threshold(self) -> float:
        """The probability or score above which a pixel or instance is in `values`."""

    @property
    def values(self) -> np.ndarray:
        """The thresholded result, with the shape and dtype of the task's layer."""

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a layer that adopts `values`."""

    @property
    def probability(self) -> np.ndarray:
        """The confidence from 0 to 1, in the shape of `values`."""

    @property
    def uncertainty(self) -> float:
        """A number from 0 to 1 that ranks items for review."""

    @property
    def classes(self) -> Mapping[int, str]:
        """The class name of each instance."""

    @property
    def scores(self) -> Mapping[int, float]:
        """The score of each instance, from 0 to 1."""


@dataclass(frozen=True, eq=False)
class MaskPrediction:
    """A float32 probability for each pixel or voxel. It is 0 where a scan has no point."""

    probability: np.ndarray
    threshold: float
    classes: Mapping[int, str] = field(default_factory=dict, kw_only=True)
    scores: Mapping[int, float] = field(default_factory=dict, kw_only=True)

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a layer that adopts `values`."""
        return LayerMetadata("prediction")

    @property
    def mask(self) -> np.ndarray:
        """The boolean array of the probabilities above `threshold`."""
        return self.probability > self.threshold

    @cached_property
    def values(self) -> np.ndarray:
        """`mask` as uint8 labels, with the values 0 and 255."""
        return self.mask.view(np.uint8) * np.uint8(255)

    @property
    def uncertainty(self) -> float:
        """Twice the expected error rate over the candidate pixels, from 0 to 1."""
        candidates = self.probability[self.probability > _MIN_CANDIDATE_PROBABILITY]
        return float(2 * np.minimum(candidates, 1 - candidates).sum() / (len(candidates) + _UNCERTAINTY_PRIOR_COUNT))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.mask, dtype)


@dataclass(frozen=True, eq=False)
class ForegroundPrediction(MaskPrediction):
    """The mosaic of an image set's masks before any correction."""

    tiles: Mapping[str, Box] = field(default_factory=dict)

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a layer that adopts `values`, with the mosaic's layout."""
        return LayerMetadata("prediction", tiles=self.tiles)


@dataclass(frozen=True, eq=False)
class InstancePrediction:
    """The instances in a scan, each with a class and a score."""

    candidate_ids: np.ndarray
    """The H x W uint16 ids of all candidates, numbered in order of descending score."""
    threshold: float
    classes: Mapping[int, str]
    scores: Mapping[int, float]

    @staticmethod
    def from_instance_ids(
        ids: np.ndarray, threshold: float, classes: Mapping[int, str], scores: Mapping[int, float]
    ) -> InstancePrediction:
        """Renumber the H x W `ids` by score. An id without pixels is dropped, and the default score is 1."""
        areas = count_values(ids)
        order = sorted((np.flatnonzero(areas[1:]) + 1).tolist(), key=lambda old_id: -scores.get(old_id, 1))
        new_ids = np.zeros(len(areas), np.uint16)
        new_ids[order] = np.arange(1, len(order) + 1)
        names = {new_id: classes.get(old_id, DEFAULT_CLASS) for new_id, old_id in enumerate(order, 1)}
        return InstancePrediction(
            new_ids[ids], threshold, names, {new_id: scores.get(old_id, 1.0) for new_id, old_id in enumerate(order, 1)}
        )

    @cached_property
    def values(self) -> np.ndarray:
        """The H x W uint16 ids of the instances that score above `threshold`."""
        return self.candidate_ids * (
            self.candidate_ids <= sum(score > self.threshold for score in self.scores.values())
        )

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a layer that adopts `values`, with the classes of its instances."""
        classes = {
            instance_id: name for instance_id, name in self.classes.items() if self.scores[instance_id] > self.threshold
        }
        return LayerMetadata("prediction", classes=classes)

    @property
    def probability(self) -> np.ndarray:
        """The H x W float32 score of the candidate at each pixel."""
        return np.array([0, *self.scores.values()], np.float32)[self.candidate_ids]

    @property
    def uncertainty(self) -> float:
        """One minus the mean score over the candidates' pixels."""
        scores = self.probability[self.candidate_ids > 0]
        return float(1 - scores.mean()) if len(scores) else 0.0
