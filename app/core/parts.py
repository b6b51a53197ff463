"""Measure the parts in an image of instance ids."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.inference.label_values import ANY_PART, BACKGROUND

DEFAULT_CLASS = "part"
_MAX_COMPARED_ID_COUNT = 8
"""For more ids, a lookup table is faster than one comparison for each."""
_BOX_SAMPLE_COUNT = 2000
_OUTLIER_QUANTILE = 0.97
_OUTLIER_DISTANCE_FACTOR = 1.5
"""A point is an outlier beyond this multiple of the `_OUTLIER_QUANTILE` of the distances from the centroid."""


@dataclass(frozen=True, eq=False)
class Box3D:
    """An oriented box in the camera frame, in metres. The columns of `axes` correspond to `size`, longest first."""

    centre: np.ndarray
    size: np.ndarray
    axes: np.ndarray

    @property
    def corners(self) -> np.ndarray:
        """The 8 x 3 corners. Bit k of a corner's index selects its side along axis k."""
        sides = (np.arange(8)[:, None] >> np.arange(3) & 1) - 0.5
        return self.centre + (sides * self.size) @ self.axes.T


@dataclass(frozen=True, eq=False)
class Part:
    """An instance with its class, score, 2D box in pixels, and 3D box if it has valid points."""

    id: int
    name: str
    """The class name."""
    score: float
    pixel_count: int
    box: Box | None
    """None in a point cloud."""
    box3d: Box3D | None

    def to_json(self) -> dict[str, Any]:
        """Return the part's entry in an exported instance table."""
        return {
            "id": self.id,
            "class": self.name,
            "score": round(self.score, 4),
            "pixel_count": self.pixel_count,
            "box": self.box,
            "box3d": self.box3d and {key: value.round(6).tolist() for key, value in vars(self.box3d).items()},
        }


def is_part(ids: np.ndarray) -> np.ndarray:
    """Return where `ids` identify an instance, and not background or a reserved value."""
    return (ids != BACKGROUND) & (ids < ANY_PART)


def compute_instance_mask(ids: np.ndarray, instance_ids: Iterable[int]) -> np.ndarray:
    """Return where the H x W `ids` are in `instance_ids`, in one pass for any number of them."""
    table = np.zeros(1 << 16, np.uint8)
    table[list(instance_ids)] = 1
    return cv2.LUT(ids, table).view(bool)


def find_instance_pixels(ids: np.ndarray, instance_ids: Iterable[int]) -> np.ndarray:
    """Return the flat indices at which `ids` are in `instance_ids`, without a temporary array of their size."""
    flat_ids, instance_ids = ids.ravel(), [*map(int, instance_ids)]
    chunk_indices = []
    for chunk in iterate_chunks(len(flat_ids)):
        chunk_ids = flat_ids[chunk]
        if 0 < len(instance_ids) <= _MAX_COMPARED_ID_COUNT:
            mask = reduce(np.logical_or, (chunk_ids == instance_id for instance_id in instance_ids))
        else:
            mask = compute_instance_mask(chunk_ids, instance_ids)
        chunk_indices.append(np.flatnonzero(mask) + chunk.start)
    return np.concatenate(chunk_indices)


def iterate_instance_pixels(ids: np.ndarray, within: np.ndarray | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each id in the H x W `ids` with its flat pixel indices: for all instances, or in the mask `within`."""
    flat_ids, pieces = ids.ravel(), defaultdict[int, list[np.ndarray]](list)
    for chunk in iterate_chunks(len(flat_ids)):
        chunk_ids = flat_ids[chunk]
        indices = np.flatnonzero(is_part(chunk_ids) if within is None else within.ravel()[chunk])
        indices = indices[np.argsort(chunk_ids[indices], kind="stable")]
        if len(indices):
            boundaries = np.flatnonzero(np.diff(chunk_ids[indices])) + 1
            for pixels in np.split((indices + chunk.start).astype(np.uint32), boundaries):
                pieces[int(flat_ids[pixels[0]])].append(pixels)
    for instance_id in sorted(pieces):
        yield instance_id, np.concatenate(pieces.pop(instance_id), dtype=np.intp)


def compute_bounding_box(pixels: np.ndarray, width: int) -> Box:
    """Return the bounding box of the flat indices `pixels` in an image of `width`."""
    rows, columns = np.divmod(pixels, width)
    x, y = int(columns.min()), int(rows.min())
    return x, y, int(columns.max()) - x + 1, int(rows.max()) - y + 1


def measure_part(scan: ScanOrCloud, instance_id: int, pixels: np.ndarray, name: str, score: float) -> Part:
    """Measure the instance of class `name` that covers the flat indices `pixels` of `scan`."""
    sampled_pixels = pixels[:: len(pixels) // _BOX_SAMPLE_COUNT | 1]
    box3d = _fit_oriented_box(scan.get_points_at(sampled_pixels[scan.valid.ravel()[sampled_pixels]]))
    box = None if isinstance(scan, PointCloud) else compute_bounding_box(pixels, scan.shape[1])
    return Part(instance_id, name, score, len(pixels), box, box3d)


def measure_parts(
    scan: ScanOrCloud,
    ids: np.ndarray,
    classes: Mapping[int, str],
    scores: Mapping[int, float] | None = None,
    boxes: Mapping[int, Box] | None = None,
) -> list[Part]:
    """Measure the instances in the H x W `ids`, and add those of `boxes` that have no mask. The default score is 1."""
    parts = {
        instance_id: Part(instance_id, classes.get(instance_id, DEFAULT_CLASS), 1, 0, box, None)
        for instance_id, box in (boxes or {}).items()
    }
    for instance_id, pixels in iterate_instance_pixels(ids):
        parts[instance_id] = measure_part(
            scan, instance_id, pixels, classes.get(instance_id, DEFAULT_CLASS), (scores or {}).get(instance_id, 1.0)
        )
    return [parts[instance_id] for instance_id in sorted(parts)]


def _fit_oriented_box(points: np.ndarray) -> Box3D | None:
    """Fit a box to the N x 3 `points` without their outliers: PCA gives one axis, and a minimum rectangle two."""
    if not len(points):
        return None
    centroid = points.mean(axis=0, dtype=np.float64)
    offsets = points - centroid
    squared_distances = np.einsum("ij,ij->i", offsets, offsets)
    rank = int(_OUTLIER_QUANTILE * (len(squared_distances) - 1))
    offsets = offsets[squared_distances <= _OUTLIER_DISTANCE_FACTOR**2 * np.partition(squared_distances, rank)[rank]]
    axes = np.linalg.eigh(offsets.T @ offsets)[1][:, ::-1]
    angle = np.radians(cv2.minAreaRect((offsets @ axes[:, :2] * 1000).astype(np.float32))[2])
    axes = axes @ np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    local_points = axes.T @ offsets.T
    low, high = local_points.min(axis=1), local_points.max(axis=1)
    centre, order = centroid + axes @ (low + high) / 2, np.argsort(low - high)
    axes = axes[:, order]
    axes[:, 2] *= np.sign(np.linalg.det(axes))
    return Box3D(centre, (high - low)[order], axes)
