"""Match the ground-truth instances of an id image with the predicted ones."""

from typing import NamedTuple

import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.inference.label_values import ANY_PART


class InstanceMatches(NamedTuple):
    """The overlap table of ground-truth instances (rows) and predicted ones (columns), without the background."""

    true_ids: np.ndarray
    predicted_ids: np.ndarray
    intersections: np.ndarray
    true_areas: np.ndarray
    predicted_areas: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    """With `rows`, the pairs that maximise the sum of F-measures."""


def match_instances(ground_truth: np.ndarray, predicted: np.ndarray, valid: np.ndarray) -> InstanceMatches:
    """Match instances by the Hungarian method, over the `valid` pixels with known ground truth. All are H x W."""
    from scipy.optimize import linear_sum_assignment

    predicted = predicted * (predicted < ANY_PART)
    is_counted = valid & (ground_truth < ANY_PART) & ((ground_truth | predicted) > 0)
    true_values, predicted_values = ground_truth[is_counted], predicted[is_counted]
    (true_ids, rows_by_id), (predicted_ids, columns_by_id) = _compact_ids(true_values), _compact_ids(predicted_values)
    table = np.zeros((len(true_ids), len(predicted_ids)), np.int64)
    for chunk in iterate_chunks(len(true_values)):
        cells = rows_by_id[true_values[chunk]] * len(predicted_ids) + columns_by_id[predicted_values[chunk]]
        table += np.bincount(cells, minlength=table.size).reshape(table.shape)
    intersections, true_areas, predicted_areas = table[1:, 1:], table.sum(axis=1)[1:], table.sum(axis=0)[1:]
    rows, columns = linear_sum_assignment(-intersections / (true_areas[:, None] + predicted_areas))
    overlaps = intersections[rows, columns] > 0
    return InstanceMatches(
        true_ids[1:], predicted_ids[1:], intersections, true_areas, predicted_areas, rows[overlaps], columns[overlaps]
    )


def _compact_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique `ids`, always with 0, and a table of the index into them of each id."""
    is_present = np.zeros(int(ids.max(initial=0)) + 1, bool)
    is_present[ids] = True
    is_present[0] = True
    return np.flatnonzero(is_present), np.cumsum(is_present) - 1
