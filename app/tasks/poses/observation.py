"""Conversion of a scan to the input of the pose search."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.rectification import rectify_labels, rectify_scan
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals, fit_plane
from scanmend.app.tasks.prediction_options import PredictionOptions, SupportsPredict
from scanmend.inference.artefacts.components import estimate_noise
from scanmend.inference.geometry.kernels import compute_log_depth
from scanmend.inference.parts.features import compute_height_above_plane
from scanmend.inference.poses.scene import ObservedScene, compute_image_edges, convert_to_lab

_MIN_SEGMENT_SCORE = 0.05
_MAX_BLOCK_RANGE = 2
"""In pixel footprints of the downsampled scan."""


@dataclass(frozen=True, kw_only=True)
class ObservationConfig:
    """Parameters of the noise and floor estimates. Heights and noise are in pixel footprints."""

    min_pixel_count: int = 450_000
    min_diameter_pixels: float = 44
    """A scan is downsampled for as long as it keeps that many pixels, and the smallest mesh spans this many."""
    min_noise: float = 1.3
    """The calibration and the mesh are never more accurate than this."""
    pixel_noise_factor: float = 3
    ripple_factor: float = 2
    """The noise is at least these multiples of the pixel-to-pixel noise, and of the floor's median absolute height."""
    max_ripple_height: float = 5
    normal_window_noise_limits: tuple[float, float] = (0.2, 0.45)
    """The pixel-to-pixel noise at which the window for normals increases from 3 to 5, and from 5 to 7 pixels."""
    floor_thickness_factor: float = 1.5
    """Points within this multiple of the noise from the dominant plane are on it."""
    min_floor_fraction: float = 0.01
    """The fraction of all pixels that must be on the dominant plane and in no segment."""
    min_floor_point_count: int = 100
    below_floor_factor: float = 3
    max_below_floor_fraction: float = 0.1
    """The plane is not a floor if more of the segments' points are `below_floor_factor` times the noise below it."""
    max_segmented_floor_fraction: float = 0.5
    hollow_depth_factor: float = 10
    max_hollow_fraction: float = 0.12
    """Nor is it if more of the points within its convex hull are `hollow_depth_factor` times the noise below it."""


DEFAULT_OBSERVATION_CONFIG = ObservationConfig()


def choose_stride(scan: Scan, min_diameter: float, *, config: ObservationConfig = DEFAULT_OBSERVATION_CONFIG) -> int:
    """Return the `stride` at which to observe `scan`, for meshes of at least `min_diameter` metres."""
    max_stride = min_diameter / scan.point_spacing / config.min_diameter_pixels
    return max(int(min(max_stride, np.sqrt(scan.depth.size / config.min_pixel_count))), 1)


def downsample_scan(scan: Scan, stride: int) -> Scan:
    """Return the pinhole `scan` with one pixel for each square of `stride` pixels, which has a point if any has."""
    if stride == 1:
        return scan
    height, width = (size // stride for size in scan.shape)

    def compute_block_means(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image[: height * stride, : width * stride], (width, height), interpolation=cv2.INTER_AREA)

    means = compute_block_means(scan.depth) / np.maximum(compute_block_means(scan.valid.astype(np.float32)), 1e-6)
    # A mean across a depth step would be a point in mid-air.
    maxima = cv2.dilate(scan.depth, np.ones((stride, stride), np.uint8), anchor=(0, 0))[::stride, ::stride][
        :height, :width
    ]
    is_step = maxima - means > _MAX_BLOCK_RANGE * stride * scan.point_spacing
    image = None if scan.picture is None else compute_block_means(scan.picture)
    return Scan(np.where(is_step, maxima, means), scan.camera.scale_intrinsics(1 / stride), image)


def build_observation(
    scan: Scan,
    part_model: SupportsPredict,
    excluded_mask: np.ndarray | None = None,
    stride: int = 1,
    *,
    config: ObservationConfig = DEFAULT_OBSERVATION_CONFIG,
) -> ObservedScene:
    """Segment `scan` with `part_model`, and estimate its normals, noise and floor, on the rectified pixel grid.

    The H x W `excluded_mask` marks points that cannot be on a part. Each pixel of the result is a square of `stride`
    pixels of that grid.
    """
    # The pose search indexes its images by the pinhole equations. Rectifying leaves the camera frame unchanged.
    excluded_mask = None if excluded_mask is None else rectify_labels(scan, excluded_mask)
    scan = downsample_scan(rectify_scan(scan), stride)
    if excluded_mask is not None:
        excluded_mask = excluded_mask[::stride, ::stride][: scan.shape[0], : scan.shape[1]]
    return observe_segmented_scan(scan, segment_scan(scan, part_model), excluded_mask, config=config)


def segment_scan(scan: Scan, part_model: SupportsPredict) -> np.ndarray:
    """Return the H x W instance ids that `part_model` finds in `scan`, including the unlikely ones."""
    return part_model.predict(scan, PredictionOptions(threshold=_MIN_SEGMENT_SCORE)).values


def observe_segmented_scan(
    scan: Scan,
    segments: np.ndarray,
    excluded_mask: np.ndarray | None = None,
    *,
    config: ObservationConfig = DEFAULT_OBSERVATION_CONFIG,
) -> ObservedScene:
    """Return the observation of a pinhole `scan` with H x W `segments`. See `build_observation`."""
    camera = scan.camera
    if excluded_mask is not None:
        segments = segments * ~excluded_mask
    is_background = scan.valid & (segments == 0)
    heights = compute_height_above_plane(scan.depth, scan.valid, camera.focal_length)

    # A consumer camera's low-frequency ripple far exceeds its pixel-to-pixel noise, and is measurable on the floor.
    pixel_noise = estimate_noise(compute_log_depth(scan.depth, camera.focal_length))
    ripple_heights = np.abs(heights[::4, ::4][is_background[::4, ::4]])
    ripple_heights = ripple_heights[ripple_heights < config.max_ripple_height]
    ripple = float(np.median(ripple_heights)) if len(ripple_heights) else 0
    noise = max(config.min_noise, config.pixel_noise_factor * pixel_noise, config.ripple_factor * ripple)

    # A scan of a single object also has a dominant plane, but that is no floor, and points behind it are usable.
    floor_thickness = config.floor_thickness_factor * noise
    floor_area = np.count_nonzero(is_background & (np.abs(heights) < floor_thickness))
    has_floor = floor_area > config.min_floor_fraction * scan.depth.size
    is_above_floor = heights > floor_thickness if has_floor else scan.valid
    is_usable = scan.valid & ((segments > 0) | is_above_floor)
    low_noise, high_noise = config.normal_window_noise_limits
    image = convert_to_lab(scan.picture)
    is_searchable = ~_find_empty_margin(scan)
    return ObservedScene(
        depth=scan.depth,
        normals=compute_normals(scan, 3 if pixel_noise < low_noise else 5 if pixel_noise < high_noise else 7),
        segments=segments,
        segment_sizes=np.bincount(segments[scan.valid]),
        usable=is_usable if excluded_mask is None else is_usable & ~excluded_mask,
        searchable=is_searchable if excluded_mask is None else is_searchable & ~excluded_mask,
        image=image,
        edges=compute_image_edges(image, scan.shape),
        floor=_fit_floor(scan, heights, segments, noise, config) if has_floor else np.zeros(4),
        intrinsics=np.array([camera.fx, camera.fy, camera.cx, camera.cy]),
        noise=noise * scan.point_spacing,
    )


def _find_empty_margin(scan: Scan) -> np.ndarray:
    """Return the H x W mask of the regions that reach the border and have neither points nor image content.

    They are outside the scanner's field of view, and must not be taken for the hole that a shiny part leaves.
    """
    is_empty = ~scan.valid if scan.intensity is None else ~scan.valid & (scan.intensity == 0)
    components = cv2.connectedComponents(np.pad(is_empty, 1, constant_values=True).view(np.uint8), connectivity=4)[1]
    return components[1:-1, 1:-1] == components[0, 0]


def _fit_floor(
    scan: Scan, heights: np.ndarray, segments: np.ndarray, noise: float, config: ObservationConfig
) -> np.ndarray:
    """Return the dominant plane's four coefficients, or zeros if it lies on the segments or in front of them."""
    is_on_plane = scan.valid & (np.abs(heights) < noise)
    segment_heights = heights[scan.valid & (segments > 0)]
    if (
        is_on_plane.sum() < config.min_floor_point_count
        or not len(segment_heights)
        or (segment_heights < -config.below_floor_factor * noise).mean() > config.max_below_floor_fraction
        or segments[is_on_plane].astype(bool).mean() > config.max_segmented_floor_fraction
    ):
        return np.zeros(4)
    # The tops of equal parts are coplanar too, but the real floor shows between them.
    flat_pixels = cv2.findNonZero(cv2.erode(is_on_plane[::2, ::2].astype(np.uint8), np.ones((3, 3), np.uint8)))
    if flat_pixels is not None:
        hull_mask = cv2.fillConvexPoly(np.zeros(scan.shape, np.uint8), 2 * cv2.convexHull(flat_pixels), 1) > 0
        if (heights[hull_mask & scan.valid] < -config.hollow_depth_factor * noise).mean() > config.max_hollow_fraction:
            return np.zeros(4)
    centroid, downward_normal = fit_plane(scan, np.flatnonzero(is_on_plane), 3)
    return np.append(-downward_normal, centroid @ downward_normal)
