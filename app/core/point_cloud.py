"""A point cloud without a pixel grid."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

import numpy as np

from scanmend.app.core.assumptions import Assumption, describe_assumptions
from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import FIT_SAMPLE_SIZE, MAX_COORDINATE, Scan, check_point_count, convert_scan_image
from scanmend.app.core.units import choose_cloud_unit

if TYPE_CHECKING:
    from scanmend.inference.geometry.kd_tree import KdTree

CHUNK_SIZE = 1 << 16
"""The number of points that a loop converts at once, so that its temporary arrays stay in the processor's cache."""
_MAX_ORIGIN_DISTANCE_IN_EXTENTS = 100
"""Further from the origin, float32 would resolve less than about 1e-5 of the cloud's extent."""
_SAMPLE_SIZE = 30_000
_SPACING_QUERY_COUNT = 200
_SPACING_NEIGHBOUR_COUNT = 8


@dataclass(frozen=True, eq=False)
class PointCloud:
    """N points in the order of their source. Its label layers have shape (N,). Create one with `from_points`.

    The local frame has the source's axes. It also has the source's origin, unless that is too distant for float32.
    """

    points: np.ndarray
    """N x 3 contiguous float32 in the local frame, in metres; (0, 0, 0) where a point is not `valid`."""
    valid: np.ndarray
    """N booleans: false where the source marks a missing point with (0, 0, 0), NaN or infinity."""
    colours: np.ndarray | None = None
    """N x 3 uint8 RGB. Intensities are grey."""
    pose: np.ndarray | None = None
    """4 x 4 local-to-world."""
    assumptions: tuple[Assumption, ...] = ()
    """The guesses that the reader made, where the source states nothing."""
    source_transform: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4 x 4 translation from the local frame to the source file's frame, in metres."""
    metres_per_unit: float = 1.0
    """Metres per unit of the source file."""
    path: Path | None = None
    """The source file, if the cloud is an item of a project."""
    confidence: np.ndarray | None = None
    """N float32: the scanner's quality value for each point, on the vendor's own scale."""

    @classmethod
    def from_points(
        cls, points: np.ndarray, *, depth_scale: float | None = None, colours: np.ndarray | None = None
    ) -> Self:
        """Create a cloud from N x 3 `points` in any frame, in which (0, 0, 0), NaN and infinity are invalid.

        `depth_scale` is metres per unit, and is guessed if None. `colours` is N x 3 RGB or N intensities.
        """
        if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "uif":
            raise ScanmendError(
                f"a point cloud must be N x 3 numbers, not {points.dtype} of shape {points.shape}", shape=points.shape
            )
        check_point_count(len(points))
        valid = find_valid_points(points)
        sample = points[sample_indices(valid, FIT_SAMPLE_SIZE)].astype(np.float64)
        metres_per_unit, assumptions = choose_cloud_unit(depth_scale, sample)
        origin = _choose_origin(sample)
        local_points = np.empty((len(points), 3), np.float32)
        with np.errstate(all="ignore"):
            for chunk in iterate_chunks(len(points), CHUNK_SIZE):
                local_points[chunk] = points[chunk] - origin if origin.any() else points[chunk]
        local_points[np.flatnonzero(~valid)] = 0
        if metres_per_unit != 1:
            local_points *= np.float32(metres_per_unit)
        if (colours := convert_scan_image(colours, valid.shape)) is not None and colours.ndim == 1:
            colours = np.repeat(colours[:, None], 3, axis=1)
        source_transform = np.eye(4)
        source_transform[:3, 3] = origin * metres_per_unit
        return cls(local_points, valid, colours, None, assumptions, source_transform, metres_per_unit)

    @property
    def assumed(self) -> tuple[str, ...]:
        """The descriptions of `assumptions`, for display."""
        return describe_assumptions(self.assumptions)

    @property
    def shape(self) -> tuple[int]:
        """The shape of a label layer: one value for each point of the source, valid or not."""
        return (len(self.points),)

    @property
    def picture(self) -> np.ndarray | None:
        """`colours`, under the name that it has in a `Scan`."""
        return self.colours

    @property
    def depth(self) -> NoReturn:
        """Raises `ScanmendError`, so that a program or plugin that expects a `Scan` fails with the reason."""
        self.require_camera("A depth image")

    @property
    def camera(self) -> NoReturn:
        """Raises `ScanmendError`, as `depth` does."""
        self.require_camera("A camera")

    @property
    def is_calibrated(self) -> bool:
        """Always true: the points are measured in all three dimensions."""
        return True

    def require_calibration(self, purpose: str) -> None:
        """Do nothing, because a cloud needs no calibration."""

    def require_camera(self, purpose: str) -> NoReturn:
        """Raise `ScanmendError`, because a cloud has no camera. `purpose` is the subject of the message."""
        name = self.path.name if self.path else "this"
        raise ScanmendError(
            f"{purpose} needs a scan with a pixel grid, but {name} is a point cloud without one. "
            "Use the scanner's depth images or organized clouds.",
            path=self.path,
        )

    def get_points_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the M x 3 points at `indices`."""
        return self.points.take(indices, axis=0)

    @cached_property
    def neighbour_index(self) -> KdTree:
        """The search tree of the valid points. The first access builds it, which takes seconds for a large cloud."""
        from scanmend.inference.geometry.kd_tree import build_kd_tree

        return build_kd_tree(self.points, self.valid)

    def release_neighbour_index(self) -> None:
        """Free the memory of `neighbour_index`, which exceeds that of the points. Its next use builds it again."""
        vars(self).pop("neighbour_index", None)

    @cached_property
    def sampled_points(self) -> np.ndarray:
        """A repeatable random sample of about 30,000 valid points at most, for statistics."""
        return self.get_points_at(sample_indices(self.valid, _SAMPLE_SIZE))

    @cached_property
    def bounds(self) -> np.ndarray:
        """The 2 x 3 first and 99th percentiles along each axis, in metres: a bounding box that ignores outliers."""
        return np.percentile(self.sampled_points, (1, 99), axis=0) if len(self.sampled_points) else np.zeros((2, 3))

    @cached_property
    def point_spacing(self) -> float:
        """The median square root of the surface area per point, in metres. For a regular grid, this is its pitch."""
        # Duplicates would give a spacing of 0. Comparing one projection is much faster than comparing rows.
        sample = self.sampled_points[np.unique(self.sampled_points @ np.sqrt([2, 3, 5]), return_index=True)[1]]
        neighbour_count = min(_SPACING_NEIGHBOUR_COUNT, len(sample) - 1)
        if neighbour_count < 1:
            return 1.0
        coordinates = np.ascontiguousarray(sample.T)
        squared_radii = [
            np.partition(np.square(coordinates - query[:, None]).sum(axis=0), neighbour_count)[neighbour_count]
            for query in sample[:: len(sample) // _SPACING_QUERY_COUNT | 1]
        ]
        sampled_fraction = len(self.sampled_points) / np.count_nonzero(self.valid)
        return float(np.sqrt(np.pi * np.median(squared_radii) / neighbour_count * sampled_fraction))


ScanOrCloud = Scan | PointCloud
"""The data of a file item. Code that takes either uses only `shape`, `valid`, `points` and flat indices."""


def describe_shape(shape: tuple[int, ...]) -> str:
    """Return the `shape` of a scan as "W x H", and that of a cloud as its point count."""
    return f"{shape[0]:,} points without a grid" if len(shape) == 1 else f"{shape[1]} x {shape[0]}"


def find_valid_points(points: np.ndarray) -> np.ndarray:
    """Return whether each of the N x 3 `points` is finite and is not (0, 0, 0)."""
    valid = np.empty(len(points), bool)
    with np.errstate(all="ignore"):
        for chunk in iterate_chunks(len(points), CHUNK_SIZE):
            x, y, z = points[chunk].T
            l1_norms = np.abs(x, dtype=np.float32) + np.abs(y, dtype=np.float32) + np.abs(z, dtype=np.float32)
            valid[chunk] = (l1_norms > 0) & (l1_norms < MAX_COORDINATE)
    return valid


def sample_indices(valid: np.ndarray, sample_size: int) -> np.ndarray:
    """Return about `sample_size` distinct indices at which `valid` is true. A stride would alias with scan lines."""
    valid_count = int(np.count_nonzero(valid))
    if valid_count <= sample_size:
        return np.flatnonzero(valid)
    indices = np.random.default_rng(0).choice(len(valid), sample_size * len(valid) // valid_count, replace=False)
    return np.sort(indices[valid[indices]])


def _choose_origin(sample: np.ndarray) -> np.ndarray:
    """Return the origin of the local frame for the N x 3 `sample`, in the frame and unit of the source."""
    if not len(sample):
        return np.zeros(3)
    lower, centre, upper = np.percentile(sample, (1, 50, 99), axis=0)
    is_distant = np.linalg.norm(centre) > _MAX_ORIGIN_DISTANCE_IN_EXTENTS * np.linalg.norm(upper - lower)
    return centre if is_distant else np.zeros(3)
