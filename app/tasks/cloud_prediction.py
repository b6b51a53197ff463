"""Apply a model for depth images to a point cloud, through virtual views."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scanmend.app.core.point_cloud import PointCloud, sample_indices
from scanmend.app.core.prediction import InstancePrediction, MaskPrediction
from scanmend.app.core.scan import Scan
from scanmend.app.core.view_planning import MAX_RENDERED_POINT_COUNT, plan_viewpoints
from scanmend.app.core.virtual_view import VirtualView, render_view
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.inference.label_values import ANY_PART

_POINTS_PER_JOB = 1 << 18
_MATCHING_POINT_COUNT = 300_000
_MIN_MATCH_IOU = 0.4
"""Two views show one instance if its masks have this IoU, over the points that both views show."""
_MIN_MATCH_POINT_COUNT = 5
_MAIN_VIEW_WEIGHT = 1.5
_BACKGROUND_SCORE = 0.4
"""A view's vote for the background counts as much as its vote for an instance of this score."""
_MAX_FILL_DISTANCE_PX = 12
"""A point that no view shows takes the instance of a visible point within this many pixel footprints."""
_NOT_VISIBLE = -1


def predict_views[Output](
    cloud: PointCloud, predict_scan: Callable[[Scan], Output]
) -> tuple[list[VirtualView], list[Output]]:
    """Render `cloud` from its planned viewpoints, and return the views with the result of `predict_scan` for each."""
    indices = sample_indices(cloud.valid, MAX_RENDERED_POINT_COUNT)

    def predict_view(pose: np.ndarray) -> tuple[VirtualView, Output]:
        view = render_view(cloud, indices, pose)
        return view, predict_scan(view.scan)

    results = list(parallel_map_strict(predict_view, plan_viewpoints(cloud)))
    return [view for view, _ in results], [prediction for _, prediction in results]


def average_probabilities(
    cloud: PointCloud, mask: np.ndarray, views: Sequence[VirtualView], predictions: Sequence[MaskPrediction]
) -> np.ndarray:
    """Return each point's mean probability over the `views` that show it. It is 0 outside the boolean `mask`."""
    probability = np.zeros(cloud.shape, np.float32)

    def average_chunk(chunk: slice) -> None:
        indices = chunk.start + np.flatnonzero(mask[chunk])
        points = cloud.get_points_at(indices)
        totals, view_counts = np.zeros((2, len(points)), np.float32)
        for view, prediction in zip(views, predictions, strict=True):
            pixels = view.locate_points(points)
            totals += prediction.probability.take(pixels) * (pixels >= 0)
            view_counts += pixels >= 0
        probability[indices] = totals / np.maximum(view_counts, 1)

    _process_chunks(cloud, average_chunk)
    return probability


def predict_mask_in_views(cloud: PointCloud, predict_scan: Callable[[Scan], MaskPrediction]) -> MaskPrediction:
    """Return each point's mean probability over the views that show it, or 0 if none does."""
    views, predictions = predict_views(cloud, predict_scan)
    return MaskPrediction(average_probabilities(cloud, cloud.valid, views, predictions), predictions[0].threshold)


class _Candidates(NamedTuple):
    """The instances of all views in one numbering, in which 0 is the background."""

    views: Sequence[VirtualView]
    id_images: list[np.ndarray]
    view_indices: np.ndarray
    scores: np.ndarray
    classes: list[str]

    def look_up_ids(self, points: np.ndarray) -> np.ndarray:
        """Return the V x N id that each view gives to the N x 3 `points`, or `_NOT_VISIBLE`."""
        pixels = [view.locate_points(points) for view in self.views]
        return np.stack(
            [np.where(row >= 0, ids.take(row), _NOT_VISIBLE) for row, ids in zip(pixels, self.id_images, strict=True)]
        )


def predict_instances_in_views(
    cloud: PointCloud, predict_scan: Callable[[Scan], InstancePrediction]
) -> InstancePrediction:
    """Segment each view, join the instances that overlap between views, and let the views vote on each point."""
    views, predictions = predict_views(cloud, predict_scan)
    candidates = _collect_candidates(views, predictions)
    sampled_ids = candidates.look_up_ids(cloud.get_points_at(sample_indices(cloud.valid, _MATCHING_POINT_COUNT)))
    group_ids = _join_candidates(sampled_ids, candidates.view_indices)
    view_weights = np.array([_MAIN_VIEW_WEIGHT, *[1] * (len(views) - 1)], np.float32)[:, None]
    instance_ids, is_visible = np.zeros(cloud.shape, np.uint16), np.zeros(cloud.shape, bool)

    def vote_on_points(chunk: slice) -> None:
        ids = candidates.look_up_ids(cloud.points[chunk])
        weights, groups = candidates.scores[ids] * view_weights * (ids != _NOT_VISIBLE), group_ids[ids]
        totals = np.stack([(weights * (groups == row)).sum(axis=0) for row in groups])
        is_visible[chunk] = (ids != _NOT_VISIBLE).any(axis=0) & cloud.valid[chunk]
        instance_ids[chunk] = np.take_along_axis(groups, totals.argmax(axis=0)[None], 0)[0] * is_visible[chunk]

    _process_chunks(cloud, vote_on_points)
    _fill_hidden_points(cloud, instance_ids, is_visible, _MAX_FILL_DISTANCE_PX * views[0].scan.point_spacing)

    areas = np.bincount(sampled_ids[sampled_ids > 0], minlength=len(group_ids)) + 1
    scores = np.bincount(group_ids, areas * candidates.scores) / np.bincount(group_ids, areas)
    # The member with the most evidence comes last, and so names its group.
    classes = {int(group_ids[index]): candidates.classes[index] for index in np.argsort(areas * candidates.scores)}
    return InstancePrediction.from_instance_ids(
        instance_ids, predictions[0].threshold, classes, dict(enumerate(scores.tolist()))
    )


def _process_chunks(cloud: PointCloud, process_chunk: Callable[[slice], None]) -> None:
    starts = range(0, len(cloud.points), _POINTS_PER_JOB)
    list(parallel_map_strict(process_chunk, (slice(start, start + _POINTS_PER_JOB) for start in starts)))


def _collect_candidates(views: Sequence[VirtualView], predictions: Sequence[InstancePrediction]) -> _Candidates:
    id_images, view_indices, scores, classes = [], [-1], [_BACKGROUND_SCORE], [""]
    for view_index, prediction in enumerate(predictions):
        # Ids are in order of descending score, so the limit drops the worst candidates.
        instance_count = min(len(prediction.scores), (ANY_PART - 1) // len(views))
        ids = prediction.candidate_ids.astype(np.int32)
        id_images.append(np.where((ids > 0) & (ids <= instance_count), ids + len(scores) - 1, 0))
        view_indices += [view_index] * instance_count
        scores += [prediction.scores[instance_id] for instance_id in range(1, instance_count + 1)]
        classes += [prediction.classes[instance_id] for instance_id in range(1, instance_count + 1)]
    return _Candidates(views, id_images, np.array(view_indices), np.array(scores, np.float32), classes)


def _join_candidates(ids: np.ndarray, view_indices: np.ndarray) -> np.ndarray:
    """Return the group of each candidate, given the V x N `ids` of sampled points. Group 0 is the background.

    The best matches are joined first. A group has at most one candidate of a view, so no chain of matches can merge
    instances that a view tells apart.
    """
    candidate_count = len(view_indices)
    matches: list[tuple[float, int, int]] = []
    for first_ids, second_ids in combinations(ids.astype(np.int64), 2):
        is_shared = (first_ids != _NOT_VISIBLE) & (second_ids != _NOT_VISIBLE)
        first_shared, second_shared = first_ids[is_shared], second_ids[is_shared]
        pairs, overlaps = np.unique(first_shared * candidate_count + second_shared, return_counts=True)
        firsts, seconds = np.divmod(pairs, candidate_count)
        ious = overlaps / (np.bincount(first_shared)[firsts] + np.bincount(second_shared)[seconds] - overlaps)
        is_match = (firsts > 0) & (seconds > 0) & (ious >= _MIN_MATCH_IOU) & (overlaps >= _MIN_MATCH_POINT_COUNT)
        matches += zip(*(column[is_match].tolist() for column in (ious * overlaps, firsts, seconds)), strict=True)
    group_ids = np.arange(candidate_count)
    for _, first, second in sorted(matches, reverse=True):
        is_member = (group_ids == group_ids[first]) | (group_ids == group_ids[second])
        if len(set(view_indices[is_member].tolist())) == np.count_nonzero(is_member):
            group_ids[is_member] = group_ids[first]
    return np.unique(group_ids, return_inverse=True)[1]


def _fill_hidden_points(
    cloud: PointCloud, instance_ids: np.ndarray, is_visible: np.ndarray, max_distance: float
) -> None:
    """Give each valid point that is not visible the id of the nearest visible one within `max_distance` metres."""
    from scanmend.inference.geometry.kd_tree import build_kd_tree

    visible_indices = sample_indices(is_visible, _MATCHING_POINT_COUNT)
    if not len(visible_indices):
        return
    tree = build_kd_tree(cloud.get_points_at(visible_indices), is_visible[visible_indices])

    def fill_points(chunk: slice) -> None:
        hidden_indices = chunk.start + np.flatnonzero(cloud.valid[chunk] & ~is_visible[chunk])
        distances, neighbours = tree.find_nearest(cloud.get_points_at(hidden_indices))
        instance_ids[hidden_indices] = instance_ids[visible_indices[neighbours[:, 0]]] * (
            distances[:, 0] <= max_distance
        )

    _process_chunks(cloud, fill_points)
