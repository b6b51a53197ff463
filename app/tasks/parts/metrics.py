"""Metrics of predicted part ids, over the pixels that have valid depth and known ground truth."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.scores import Scores, compute_ratio
from scanmend.app.tasks.parts.average_precision import Detections, build_coco_records, compute_average_precision
from scanmend.inference.label_values import ANY_PART, UNKNOWN_PART

_MIN_CLASSIFIED_IOU = 0.5
"""Class accuracy counts the matched pairs of parts whose IoU exceeds this."""


def score_parts(true_ids: np.ndarray, predicted_ids: np.ndarray, valid: np.ndarray) -> Scores:
    """Return the overlap precision, recall and F-measure (Dave et al., 2019), and the foreground IoU.

    `true_ids`, `predicted_ids` and `valid` are H x W. Ground truth without instances gives only the foreground IoU.
    """
    is_known = valid & (true_ids != UNKNOWN_PART)
    true_foreground = (true_ids > 0) & is_known
    predicted_foreground = (predicted_ids > 0) & (predicted_ids != UNKNOWN_PART) & is_known
    foreground_iou = compute_ratio(
        np.count_nonzero(true_foreground & predicted_foreground),
        np.count_nonzero(true_foreground | predicted_foreground),
    )
    matching = match_instances(true_ids, predicted_ids, valid)
    if not len(matching.true_ids) and true_foreground.any():
        return {"foreground_iou": foreground_iou}
    matched_area = matching.intersections[matching.rows, matching.columns].sum()
    true_area, predicted_area = matching.true_areas.sum(), matching.predicted_areas.sum()
    return {
        "overlap_f": compute_ratio(2 * matched_area, true_area + predicted_area),
        "overlap_precision": compute_ratio(matched_area, predicted_area),
        "overlap_recall": compute_ratio(matched_area, true_area),
        "foreground_iou": foreground_iou,
    }


def compute_overlap_by_class(
    true_ids: np.ndarray, true_classes: Mapping[int, str], predicted_ids: np.ndarray, valid: np.ndarray
) -> Scores:
    """Return the overlap F-measure of each class in `true_classes`. A scan's only class has its overall score.

    An unmatched prediction counts against the class of the part that it overlaps most. If it overlaps none, it is
    divided between the classes in proportion to their areas.
    """
    matching = match_instances(true_ids, predicted_ids, valid)
    if not len(matching.true_ids):
        return {}
    class_names = np.array([true_classes.get(part_id, DEFAULT_CLASS) for part_id in matching.true_ids.tolist()])
    assigned_rows = matching.intersections.argmax(axis=0)
    assigned_rows[matching.columns] = matching.rows
    is_overlapping = matching.intersections.any(axis=0)
    background_ratio = matching.predicted_areas[~is_overlapping].sum() / matching.true_areas.sum()
    matched_areas = matching.intersections[matching.rows, matching.columns]
    scores = {}
    for class_name in np.unique(class_names).tolist():
        is_in_class = class_names == class_name
        true_area = matching.true_areas[is_in_class].sum()
        predicted_area = matching.predicted_areas[is_overlapping & is_in_class[assigned_rows]].sum()
        scores[class_name] = compute_ratio(
            2 * matched_areas[is_in_class[matching.rows]].sum(), true_area * (1 + background_ratio) + predicted_area
        )
    return scores


class PartMetricState(NamedTuple):
    """One scan's contribution to the metrics that are computed over a whole project."""

    detections: Detections
    correct_class_count: int = 0
    match_count: int = 0


def compute_metric_state(
    true_ids: np.ndarray, true_classes: Mapping[int, str] | None, prediction: InstancePrediction, valid: np.ndarray
) -> PartMetricState | None:
    """Return the state of one scan, or None if the H x W `true_ids` label only the foreground.

    If `true_classes` is None, the metrics are class-agnostic.
    """
    is_evaluated = valid & (true_ids < ANY_PART)
    if (true_ids == ANY_PART).any() and not (true_ids * is_evaluated).any():
        return None
    predicted_classes = {} if true_classes is None else prediction.classes
    shape = len(true_ids), true_ids.size // len(true_ids)  # A cloud is one column.
    detections = Detections(
        shape=shape,
        has_boxes=true_ids.ndim == 2,
        ground_truth=build_coco_records((true_ids * is_evaluated).reshape(shape), true_classes or {}, {}),
        predictions=build_coco_records(
            (prediction.candidate_ids * is_evaluated).reshape(shape), predicted_classes, prediction.scores
        ),
    )
    if true_classes is None:
        return PartMetricState(detections)
    matching = match_instances(true_ids, prediction.values, valid)
    intersections = matching.intersections[matching.rows, matching.columns]
    unions = matching.true_areas[matching.rows] + matching.predicted_areas[matching.columns] - intersections
    is_match = intersections > _MIN_CLASSIFIED_IOU * unions
    id_pairs = zip(
        matching.true_ids[matching.rows[is_match]], matching.predicted_ids[matching.columns[is_match]], strict=True
    )
    correct_class_count = sum(
        true_classes.get(true_id, DEFAULT_CLASS) == prediction.classes[predicted_id]
        for true_id, predicted_id in id_pairs
    )
    return PartMetricState(detections, correct_class_count, int(is_match.sum()))


def aggregate_metric_states(states: Sequence[PartMetricState]) -> Scores:
    """Return the box and mask AP over all `states`, and the class accuracy if any parts were classified."""
    scores = compute_average_precision([state.detections for state in states])
    if match_count := sum(state.match_count for state in states):
        scores["class_accuracy"] = sum(state.correct_class_count for state in states) / match_count
    return scores
