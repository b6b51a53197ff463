"""The places at which a prediction contradicts the labels, each with a kind and the model's confidence."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from scanmend.app.core.instance_matching import InstanceMatches, match_instances
from scanmend.app.core.layer_types import MASK_VALUE, MaskLayerType
from scanmend.app.core.prediction import Prediction

MIN_SUSPICION = 0.2
"""An item is suggested for a second review if its suspicion is at least this."""
_MIN_MASK_ERROR_FRACTION = 0.1
"""Missed or false elements are a disagreement if they are this fraction of the union of the two masks."""
_MASK_PRIOR_COUNT = 50
"""The number of agreeing elements that are added to the union, so that a few specks are no disagreement."""
_MIN_CONTAINED_FRACTION = 0.5
"""An instance belongs to another, or to the background, if more than this fraction of it lies there."""
_MIN_EXACT_IOU = 0.75
_FULL_WEIGHT_AREA_RATIO = 0.25
"""An instance that is smaller than this multiple of the median instance lowers the confidence in proportion."""
_MIN_WEIGHT = 0.1


class ErrorKind(StrEnum):
    """The way in which a prediction differs from the labels, on the assumption that the labels are right."""

    MISSED = "missed"
    FALSE = "false"
    MERGED = "merged"
    SPLIT = "split"
    WRONG_BOUNDARY = "wrong boundary"
    WRONG_CLASS = "wrong class"
    WRONG_POSE = "wrong pose"


LABEL_ERROR_DESCRIPTIONS = {
    ErrorKind.MISSED: "labelled where the model finds nothing",
    ErrorKind.FALSE: "not labelled where the model finds something",
    ErrorKind.MERGED: "one object has several labels",
    ErrorKind.SPLIT: "one label covers several objects",
    ErrorKind.WRONG_BOUNDARY: "the boundary differs",
    ErrorKind.WRONG_CLASS: "the class differs",
    ErrorKind.WRONG_POSE: "the pose differs",
}
"""What each kind means if the model is right instead."""
_LABEL_ERROR_WEIGHTS = {ErrorKind.MERGED: 0.6, ErrorKind.SPLIT: 0.8}
"""Models confidently merge and split touching objects, so these kinds are weaker evidence against the labels."""


@dataclass(frozen=True)
class Disagreement:
    """One difference between a prediction and the labels."""

    kind: ErrorKind
    confidence: float
    """From 0 to 1: the model's certainty, times the extent of the difference."""
    instance_ids: tuple[int, ...] = ()
    """The labelled instances that are involved."""

    @property
    def suspicion(self) -> float:
        """From 0 to 1: how strongly the difference suggests that the labels are wrong, and not the model."""
        return self.confidence * _LABEL_ERROR_WEIGHTS.get(self.kind, 1)


def find_mask_disagreements(truth: np.ndarray, prediction: Prediction, valid: np.ndarray) -> list[Disagreement]:
    """Compare the mask layer `truth` with `prediction` over the `valid` elements. All have one shape."""
    is_known = valid & (truth != MaskLayerType.unknown_value)
    is_true, is_predicted = (truth == MASK_VALUE) & is_known, (prediction.values == MASK_VALUE) & is_known
    union_count = np.count_nonzero(is_true | is_predicted) + _MASK_PRIOR_COUNT
    certainties_by_kind = {
        ErrorKind.MISSED: 1 - prediction.probability[is_true & ~is_predicted],
        ErrorKind.FALSE: prediction.probability[is_predicted & ~is_true],
    }
    return [
        Disagreement(kind, float(np.square(certainties).sum() / union_count))
        for kind, certainties in certainties_by_kind.items()
        if len(certainties) >= _MIN_MASK_ERROR_FRACTION * union_count
    ]


def find_instance_disagreements(
    truth: np.ndarray, true_classes: Mapping[int, str] | None, prediction: Prediction, valid: np.ndarray
) -> list[Disagreement]:
    """Compare the instance ids `truth` with `prediction` over the `valid` elements. All have one shape.

    If `true_classes` is None, classes are not compared.
    """
    matches = match_instances(truth, prediction.values, valid)
    areas = np.concatenate([matches.true_areas, matches.predicted_areas])
    if not len(areas):
        return []
    full_weight_area = _FULL_WEIGHT_AREA_RATIO * np.median(areas)
    scores = np.array([prediction.scores[instance_id] for instance_id in matches.predicted_ids.tolist()])
    candidate_scores = np.bincount(truth[valid], prediction.probability[valid])[matches.true_ids] / matches.true_areas
    class_pairs = None if true_classes is None else (true_classes, prediction.classes)
    return [
        Disagreement(kind, float(certainty * min(area / full_weight_area, 1)), tuple(matches.true_ids[rows].tolist()))
        for kind, certainty, area, rows in _compare_instances(matches, scores, candidate_scores, class_pairs)
        if area >= _MIN_WEIGHT * full_weight_area
    ]


def _compare_instances(
    matches: InstanceMatches,
    scores: np.ndarray,
    candidate_scores: np.ndarray,
    class_pairs: tuple[Mapping[int, str], Mapping[int, str]] | None,
) -> Iterator[tuple[ErrorKind, float, int, list[int]]]:
    """Yield the kind, certainty, area and labelled rows of each difference.

    `scores` has the score of each predicted instance, and `candidate_scores` the mean score under each labelled one.
    """
    true_fractions = matches.intersections / matches.true_areas[:, None]
    predicted_fractions = matches.intersections / matches.predicted_areas
    explained_rows: set[int] = set()
    for row, area in enumerate(matches.true_areas):
        pieces = np.flatnonzero(predicted_fractions[row] > _MIN_CONTAINED_FRACTION)
        if (uncovered_fraction := 1 - true_fractions[row].sum()) > _MIN_CONTAINED_FRACTION:
            explained_rows.add(row)
            yield ErrorKind.MISSED, uncovered_fraction * (1 - candidate_scores[row]), area, [row]
        elif len(pieces) > 1:
            explained_rows.add(row)
            second, first = pieces[np.argsort(matches.intersections[row, pieces])[-2:]]
            yield ErrorKind.SPLIT, min(scores[[first, second]]), matches.intersections[row, second], [row]
    for column, area in enumerate(matches.predicted_areas):
        pieces = np.flatnonzero(true_fractions[:, column] > _MIN_CONTAINED_FRACTION)
        if (unlabelled_fraction := 1 - predicted_fractions[:, column].sum()) > _MIN_CONTAINED_FRACTION:
            yield ErrorKind.FALSE, unlabelled_fraction * scores[column], area, []
        elif len(pieces) > 1:
            explained_rows.update(pieces.tolist())
            yield ErrorKind.MERGED, scores[column], np.sort(matches.intersections[pieces, column])[-2], pieces.tolist()
    for row, column in zip(matches.rows.tolist(), matches.columns.tolist(), strict=True):
        intersection, area = matches.intersections[row, column], matches.true_areas[row]
        iou = intersection / (area + matches.predicted_areas[column] - intersection)
        if iou < _MIN_EXACT_IOU and row not in explained_rows:
            yield ErrorKind.WRONG_BOUNDARY, scores[column] * min(2 * (1 - iou), 1), area, [row]
        if class_pairs and iou > _MIN_CONTAINED_FRACTION:
            true_class = class_pairs[0].get(int(matches.true_ids[row]))
            if true_class != class_pairs[1].get(int(matches.predicted_ids[column])):
                yield ErrorKind.WRONG_CLASS, scores[column] * iou, area, [row]


def compute_suspicion(disagreements: Iterable[Disagreement]) -> float:
    """Return the highest suspicion of `disagreements`, so that one wrong instance among many right ones counts."""
    return max((disagreement.suspicion for disagreement in disagreements), default=0.0)


def select_label_error(disagreements: Iterable[Disagreement]) -> Disagreement | None:
    """Return the most suspicious of `disagreements`, or None if it is below `MIN_SUSPICION`."""
    candidates = (entry for entry in disagreements if entry.suspicion >= MIN_SUSPICION)
    return max(candidates, key=lambda entry: entry.suspicion, default=None)
