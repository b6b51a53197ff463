"""Measure the fragments of a segmentation and the boundaries between them."""

from typing import NamedTuple

import numpy as np

from scanmend.inference.geometry.kernels import apply_softsign, compiled
from scanmend.inference.parts.bridges import measure_bridges
from scanmend.inference.parts.watershed import compute_boundary_map

# Columns of `Fragments.sums`. The position is (x, y, log depth), and a vote is a pixel's predicted instance centre.
AREA, POSITION, LOG_DEPTH, VOTE_X, VOTE_Y, VOTE_SQUARED, NORMAL, FOREGROUND, BOUNDARY = 0, 1, 3, 4, 5, 6, 7, 10, 11
_MAX_FRAGMENTS = 1500
_MIN_FRAGMENT_PIXELS = 3


class Fragments(NamedTuple):
    """Statistics of K fragments, which are indexed from 0 in order of decreasing area."""

    labels: np.ndarray
    """H x W fragment indices, with -1 for background."""
    sums: np.ndarray
    """K x 12 sums over each fragment's pixels. The constants of this module name the columns."""
    boxes: np.ndarray
    """K x 4 bounding boxes in pixels, as (min x, min y, -max x, -max y) so that a union is a minimum."""
    contacts: np.ndarray
    """K x K x 3 boundary sums: length, boundary probability, depth step. The diagonal is against the background."""
    bridge_sums: np.ndarray
    """K x K x 3, from `measure_bridges`."""

    @property
    def areas(self) -> np.ndarray:
        """K pixel counts."""
        return self.sums[:, AREA]


def measure_fragments(
    region_ids: np.ndarray, maps: np.ndarray, log_depth: np.ndarray, features: np.ndarray
) -> Fragments:
    """Measure the regions of H x W `region_ids`, in which 0 is background. Regions of a few pixels are dropped.

    `maps` is the network's 5 x H x W output, and `log_depth` and `features` are fields of its `NetworkInput`.
    """
    areas = np.bincount(region_ids.ravel(), minlength=1)
    areas[0] = 0
    retained_ids = np.flatnonzero(areas >= _MIN_FRAGMENT_PIXELS)
    retained_ids = retained_ids[np.argsort(-areas[retained_ids], kind="stable")][:_MAX_FRAGMENTS]
    index_by_id = np.full(len(areas), -1, np.int32)
    index_by_id[retained_ids] = np.arange(len(retained_ids))
    labels = index_by_id[region_ids]
    statistics = _accumulate_statistics(
        labels, len(retained_ids), maps, compute_boundary_map(maps), log_depth, features
    )
    return Fragments(labels, *statistics, measure_bridges(labels, len(retained_ids), log_depth, features))


@compiled
def _accumulate_statistics(
    labels: np.ndarray,
    fragment_count: int,
    maps: np.ndarray,
    boundary: np.ndarray,
    log_depth: np.ndarray,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `sums`, `boxes` and `contacts` of `Fragments`."""
    height, width = labels.shape
    sums, boxes = np.zeros((fragment_count, 12)), np.full((fragment_count, 4), 1e6)
    contacts = np.zeros((fragment_count, fragment_count, 3), np.float32)
    for y in range(height):
        for x in range(width):
            label = labels[y, x]
            for v, u, boundary_probability in ((y, x + 1, maps[1, y, x]), (y + 1, x, maps[2, y, x])):
                if v < height and u < width and labels[v, u] != label:
                    high = max(label, labels[v, u])
                    low = min(label, labels[v, u]) if min(label, labels[v, u]) >= 0 else high
                    contacts[low, high, 0] += 1
                    contacts[low, high, 1] += boundary_probability
                    contacts[low, high, 2] += apply_softsign(abs(log_depth[y, x] - log_depth[v, u]), 4)
            if label < 0:
                continue
            vote_x, vote_y = x + float(maps[3, y, x]), y + float(maps[4, y, x])
            for offset, term in enumerate((1.0, float(x), float(y), np.float64(log_depth[y, x]))):
                sums[label, AREA + offset] += term
            for offset, term in enumerate((vote_x, vote_y, vote_x**2 + vote_y**2)):
                sums[label, VOTE_X + offset] += term
            for axis in range(3):
                sums[label, NORMAL + axis] += features[y, x, axis]
            sums[label, FOREGROUND] += maps[0, y, x]
            sums[label, BOUNDARY] += boundary[y, x]
            for column, coordinate in enumerate((x, y, -x, -y)):
                boxes[label, column] = min(boxes[label, column], coordinate)
    return sums, boxes, contacts
