"""An organized point cloud."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind, describe_assumptions, find_assumption
from scanmend.app.core.camera import Camera, transform_points
from scanmend.app.core.camera_fit import fit_viewpoint
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.units import choose_cloud_unit, choose_unit

MAX_POINT_COUNT = 64_000_000
"""Far more than any scanner produces. A file that declares more is rejected before memory is allocated."""
FIT_SAMPLE_SIZE = 3000
"""The approximate number of points to which a camera or a unit is fitted."""
_DEPTH_SAMPLE_SIZE = 20_000
_MIN_VALID_SAMPLE_SIZE = 100
_BACKGROUND_DEPTH = 1e9
"""Renderers give at least this depth to a ray that hits nothing."""
MAX_COORDINATE = 1e12
"""Some programs mark a missing point with the largest float. No map coordinate is this large, even in millimetres."""
_WHITE_PERCENTILE = 99.5
_NOMINAL_CAMERA = Assumption(
    AssumptionKind.NOMINAL_CAMERA, "camera: no calibration, so a nominal one with a 53 degree view"
)
_PANORAMA = Assumption(AssumptionKind.PANORAMA, "camera: a panorama, so depth is the distance from the scanner")
_MIRRORED_GRID = Assumption(
    AssumptionKind.MIRRORED_GRID, "frame: the grid is a mirror image of the points, and is shown as it is stored"
)


@dataclass(frozen=True, eq=False)
class Scan:
    """H x W points in the camera frame, in metres. Create one with `from_depth` or `from_points`."""

    depth: np.ndarray
    """H x W float32 z, or for a panorama the distance from the scanner; 0 where there is no point."""
    camera: Camera
    """For a cloud, the camera that fits its grid best."""
    picture: np.ndarray | None = None
    """H x W intensity or H x W x 3 RGB, uint8."""
    pose: np.ndarray | None = None
    """4 x 4 camera-to-world."""
    assumptions: tuple[Assumption, ...] = ()
    """The guesses that the reader made, where the source states nothing."""
    cloud: np.ndarray | None = None
    """H x W x 3 points as measured, if the source contains more than depth."""
    source_transform: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4 x 4 from the camera frame to the source file's frame, in metres. It is a reflection for a mirrored grid."""
    metres_per_unit: float = 1.0
    """Metres per unit of the source file."""
    source_pixels: np.ndarray | None = None
    """For each point of the source file, its flat pixel index, or -1 if it is occluded. None is raster order."""
    path: Path | None = None
    """The source file, if the scan is an item of a project."""
    confidence: np.ndarray | None = None
    """H x W float32: the scanner's quality value for each point, on the vendor's own scale."""

    @classmethod
    def from_depth(
        cls,
        depth: np.ndarray,
        camera: Camera | None = None,
        *,
        depth_scale: float | None = None,
        picture: np.ndarray | None = None,
    ) -> Self:
        """Create a scan from an H x W `depth` image, in which 0, 65535, NaN and infinity are invalid.

        `depth_scale` is metres per unit. It is guessed if None, and a missing `camera` is replaced by a nominal one.
        `picture` is an aligned H x W or H x W x 3 RGB image.
        """
        if depth.ndim != 2 or not depth.size or depth.dtype.kind not in "uif":
            raise ScanmendError(
                f"a depth image must be H x W numbers, not {depth.dtype} of shape {depth.shape}", shape=depth.shape
            )
        check_point_count(depth.size)
        values = depth.astype(np.float32, order="C")
        # Blender writes the largest float16 for the background, and conversion to float32 preserves that value.
        is_saturated = (values == 65535) | ((values == np.finfo(np.float16).max) & (depth.dtype.kind == "f"))
        np.putmask(values, ~((values > 0) & (values < _BACKGROUND_DEPTH)) | is_saturated, 0)
        depth_scale, assumptions = choose_unit(
            depth_scale, _sample_valid_depths(values), is_integer=depth.dtype.kind != "f"
        )
        if depth_scale != 1:
            values *= np.float32(depth_scale)
        if camera is None:
            camera = Camera.from_focal_length(depth.shape, max(depth.shape))
            assumptions = (*assumptions, _NOMINAL_CAMERA)
        return cls(
            values,
            camera,
            convert_scan_image(picture, depth.shape),
            assumptions=assumptions,
            metres_per_unit=depth_scale,
        )

    @classmethod
    def from_points(
        cls, points: np.ndarray, *, depth_scale: float | None = None, picture: np.ndarray | None = None
    ) -> Self:
        """Create a scan from H x W x 3 `points` in any frame, in which (0, 0, 0), NaN and infinity are invalid.

        The camera is fitted to the grid. `depth_scale` and `picture` are as in `from_depth`.
        """
        if points.ndim != 3 or points.shape[2] != 3 or not points.size or points.dtype.kind not in "uif":
            raise ScanmendError(
                f"an organized cloud must be H x W x 3 numbers, not {points.dtype} of shape {points.shape}",
                shape=points.shape,
            )
        shape = points.shape[:2]
        check_point_count(shape[0] * shape[1])
        cloud: np.ndarray = points.astype(np.float32, order="C")
        l1_norms = cv2.transform(np.abs(cloud), np.ones((1, 3))).reshape(shape)
        valid = (l1_norms > 0) & (l1_norms < MAX_COORDINATE)
        valid_indices = np.flatnonzero(valid)
        rows, columns = np.divmod(valid_indices[:: len(valid_indices) // FIT_SAMPLE_SIZE | 1], shape[1])
        sample = points[rows, columns].astype(np.float64)
        viewpoint = fit_viewpoint(sample, np.column_stack([columns, rows]), shape)
        metres_per_unit, assumptions = choose_cloud_unit(depth_scale, sample, viewpoint)
        if not np.array_equal(viewpoint.pose, np.eye(4)):
            # Far from the origin, only float64 has millimetre precision.
            source_points = points.astype(np.float64) if points.itemsize > 4 else cloud
            source_points[~valid] = 0
            cloud = transform_points(np.linalg.inv(viewpoint.pose), source_points).astype(np.float32, copy=False)
        if metres_per_unit != 1:
            cloud *= np.float32(metres_per_unit)
        if not viewpoint.is_panorama:
            valid &= cloud[..., 2] > 0
        cloud = cv2.copyTo(cloud, valid.view(np.uint8))
        depth = np.linalg.norm(cloud, axis=2) if viewpoint.is_panorama else np.ascontiguousarray(cloud[..., 2])
        assumptions += (_PANORAMA,) * viewpoint.is_panorama + (_MIRRORED_GRID,) * viewpoint.is_mirrored
        return cls(
            depth,
            viewpoint.camera,
            convert_scan_image(picture, shape),
            None,
            assumptions,
            cloud,
            scale_translation(viewpoint.pose, metres_per_unit),
            metres_per_unit,
        )

    @property
    def assumed(self) -> tuple[str, ...]:
        """The descriptions of `assumptions`, for display."""
        return describe_assumptions(self.assumptions)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the grid."""
        return self.depth.shape[0], self.depth.shape[1]

    @cached_property
    def valid(self) -> np.ndarray:
        """The H x W boolean mask of pixels that have a point."""
        return self.depth > 0

    @cached_property
    def point_map(self) -> np.ndarray | None:
        """The H x W x 3 points, or None if the pinhole equations give them from `depth` and they are not stored."""
        return self.camera.unproject_depth(self.depth) if self.cloud is None and self.camera.distortion else self.cloud

    @property
    def points(self) -> np.ndarray:
        """The H x W x 3 float32 points in the camera frame, in metres; (0, 0, 0) at invalid pixels."""
        return self.camera.unproject_depth(self.depth) if self.point_map is None else self.point_map

    def get_points_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the N x 3 points at the flat pixel `indices`."""
        if self.point_map is not None:
            return self.point_map.reshape(-1, 3)[indices]
        rows, columns = np.divmod(indices, self.shape[1])
        return self.camera.unproject_pixels(columns, rows, self.depth.ravel()[indices])

    def crop_region(self, rows: slice, columns: slice) -> Scan:
        """Return the points in the rectangle `rows` x `columns` as a scan."""
        camera = self.camera.crop_intrinsics(columns.indices(self.shape[1])[0], rows.indices(self.shape[0])[0])
        cloud = None if self.cloud is None else self.cloud[rows, columns]
        return Scan(np.ascontiguousarray(self.depth[rows, columns]), camera, cloud=cloud)

    @property
    def intensity(self) -> np.ndarray | None:
        """`picture` as H x W uint8 greyscale, or None if there is no image."""
        if self.picture is None or self.picture.ndim == 2:
            return self.picture
        return cv2.cvtColor(self.picture, cv2.COLOR_RGB2GRAY)

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """The 1st and 99th percentiles of the valid depths, in metres."""
        sample = _sample_valid_depths(self.depth)
        near, far = np.percentile(sample, (1, 99)).tolist() if len(sample) else (1.0, 2.0)
        return near, max(far, near * 1.001)

    @cached_property
    def median_depth(self) -> float:
        """The median depth, in metres."""
        sample = _sample_valid_depths(self.depth)
        return float(np.median(sample)) if len(sample) else 1.0

    @property
    def point_spacing(self) -> float:
        """The distance between neighbouring points at the median depth, in metres."""
        return self.median_depth / min(self.camera.fx, self.camera.fy)

    @property
    def is_calibrated(self) -> bool:
        """Whether the camera is known. With the nominal camera, x and y are wrong by an unknown factor."""
        return find_assumption(self.assumptions, AssumptionKind.NOMINAL_CAMERA) is None

    def require_calibration(self, purpose: str) -> None:
        """Raise `ScanmendError` unless `is_calibrated`. `purpose` is the subject of the message."""
        if not self.is_calibrated:
            raise ScanmendError(f"{purpose} needs the true camera.", hint=Hint.PROVIDE_CALIBRATION)

    def require_camera(self, purpose: str) -> None:
        """Raise `ScanmendError` unless the camera is a calibrated pinhole. `purpose` is the subject of the message."""
        self.require_calibration(purpose)
        if find_assumption(self.assumptions, AssumptionKind.PANORAMA):
            raise ScanmendError(f"{purpose} needs a pinhole camera, and a panorama has none.")


def check_point_count(point_count: int) -> None:
    """Raise `ScanmendError` if `point_count` exceeds `MAX_POINT_COUNT`."""
    if point_count > MAX_POINT_COUNT:
        raise ScanmendError(
            f"the data declares {point_count:,} points, but the limit is {MAX_POINT_COUNT:,}", point_count=point_count
        )


def _sample_valid_depths(depth: np.ndarray) -> np.ndarray:
    """Return a strided sample of the positive values of `depth`, or all of them if few are positive."""
    strided_depths = depth.ravel()[:: depth.size // _DEPTH_SAMPLE_SIZE | 1]
    return (
        strided_depths[strided_depths > 0]
        if np.count_nonzero(strided_depths) > _MIN_VALID_SAMPLE_SIZE
        else depth[depth > 0]
    )


def scale_translation(pose: np.ndarray, metres_per_unit: float) -> np.ndarray:
    """Return a copy of the 4 x 4 `pose` with its translation multiplied by `metres_per_unit`."""
    scaled_pose = pose.copy()
    scaled_pose[:3, 3] *= metres_per_unit
    return scaled_pose


def convert_scan_image(image: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """Convert `image` to uint8, and reject it unless its height and width equal `shape`.

    Other dtypes are scaled so that only the brightest highlights are clipped.
    """
    if image is None:
        return None
    if image.shape not in (shape, (*shape, 3)):
        raise ScanmendError(f"the image has shape {image.shape}, but the scan has shape {shape}", shape=image.shape)
    if image.dtype == np.uint8:
        return np.ascontiguousarray(image)
    values = np.nan_to_num(image.astype(np.float32), posinf=0)
    white_level = float(np.percentile(values[(slice(None, None, 4),) * len(shape)], _WHITE_PERCENTILE)) or 1.0
    return np.clip(values * (255 / white_level), 0, 255).astype(np.uint8)
