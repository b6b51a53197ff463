"""Fit work areas: oriented boxes that stand on the floor of the workcell."""

from collections.abc import Sequence

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import fit_plane
from scanmend.app.project.settings import WorkArea

_MIN_SCAN_POINT_COUNT = 100
_MIN_SELECTED_POINT_COUNT = 20
_MAX_SAMPLE_COUNT = 50_000
_MAP_RESOLUTION = 200
"""Pixels along the longer edge of the height map."""
_MAP_PADDING = 6
_LEVEL_COUNT = 14
"""The number of heights at which the map is searched for a closed rim."""
_MIN_BIN_AREA_FRACTION = 0.03
"""An enclosed region that covers less of the map is a gap between parts."""
_MIN_BIN_AREA_RATIO = 0.3
"""The minimum area of a further bin, relative to the largest."""
_HEADROOM_RATIO = 0.5
"""The height of the work area above the rim, relative to the bin's depth."""
_FLOOR_MARGIN_PX = 10
"""The depth of the work area below the floor, in point spacings."""


def fit_work_area(scan: Scan, pixels: np.ndarray) -> WorkArea:
    """Return the box around the points at the flat indices `pixels`, with headroom for a pile."""
    pixels = pixels[scan.valid.ravel()[pixels]]
    if len(pixels) < _MIN_SELECTED_POINT_COUNT:
        raise ScanmendError(f"A work area needs {_MIN_SELECTED_POINT_COUNT} points, and {len(pixels)} are enclosed.")
    axes = _estimate_floor_axes(scan)
    points = scan.get_points_at(pixels[:: len(pixels) // _MAX_SAMPLE_COUNT | 1]) @ axes
    top, bottom = np.percentile(points[:, 2], (0.5, 99.5))
    points = points[(points[:, 2] >= top) & (points[:, 2] <= bottom)]
    headroom = max(_HEADROOM_RATIO * (bottom - top), np.ptp(points[:, :2], axis=0).min() / 2)
    return _fit_box(axes, points[:, :2], top - headroom, bottom + _FLOOR_MARGIN_PX * scan.point_spacing)


def add_work_area(work_areas: Sequence[WorkArea], new_area: WorkArea) -> tuple[WorkArea, ...]:
    """Return `new_area`, followed by those of `work_areas` that belong to other bins."""
    return new_area, *(work_area for work_area in work_areas if not _is_same_bin(work_area, new_area))


def find_work_areas(scan: Scan) -> tuple[WorkArea, ...]:
    """Return the interior of each bin, largest first: the regions that closed rims enclose in a height map."""
    axes = _estimate_floor_axes(scan)
    points = scan.points[::2, ::2][scan.valid[::2, ::2]] @ axes
    low, high = np.percentile(points, (0.3, 99.7), axis=0)
    pixel_size = (high - low)[:2].max() / _MAP_RESOLUTION
    columns, rows = (
        ((points[:, :2] - low[:2]) / pixel_size).astype(int).clip(-2, _MAP_RESOLUTION + 2) + _MAP_PADDING
    ).T
    depth_map = np.full((_MAP_RESOLUTION + 2 * _MAP_PADDING + 1,) * 2, high[2], np.float32)
    np.minimum.at(depth_map, (rows, columns), points[:, 2])
    rims: list[tuple[float, np.ndarray]] = []
    for level in np.linspace(low[2], high[2], _LEVEL_COUNT + 2)[1:-1]:
        walls = cv2.morphologyEx((depth_map < level).view(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
        contours, hierarchy = cv2.findContours(walls, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for contour, (*_, parent) in zip(contours, hierarchy[0] if contours else (), strict=True):
            if parent >= 0 and (area := cv2.contourArea(contour)) >= _MIN_BIN_AREA_FRACTION * _MAP_RESOLUTION**2:
                rims.append((area, contour[:, 0]))
    if not rims:
        raise ScanmendError("No closed rim of a bin shows in this scan. Draw the work area in the window.")
    rims.sort(key=lambda rim: -rim[0])
    top, bottom = low[2] - _HEADROOM_RATIO * (high[2] - low[2]), high[2] + _FLOOR_MARGIN_PX * scan.point_spacing
    work_areas: list[WorkArea] = []
    for area, contour in rims:
        work_area = _fit_box(axes, (contour + 0.5 - _MAP_PADDING) * pixel_size + low[:2], top, bottom)
        if area >= _MIN_BIN_AREA_RATIO * rims[0][0] and not any(_is_same_bin(work_area, other) for other in work_areas):
            work_areas.append(work_area)
    return tuple(work_areas)


def _is_same_bin(first: WorkArea, second: WorkArea) -> bool:
    """Return whether, seen from above, either box contains the other's centre."""
    offset = np.subtract(first.centre, second.centre)
    return any((np.abs(offset @ box.axes) < np.divide(box.size, 2))[:2].all() for box in (first, second))


def _estimate_floor_axes(scan: Scan) -> np.ndarray:
    """Return a rotation whose columns are two axes in the floor and its normal, which points away from the camera."""
    if (point_count := np.count_nonzero(scan.valid)) < _MIN_SCAN_POINT_COUNT:
        raise ScanmendError(f"A work area needs a scan with {_MIN_SCAN_POINT_COUNT} points, not {point_count}.")
    normal = fit_plane(scan, np.flatnonzero(scan.valid), 1)[1]
    x_axis = np.cross((0, 1, 0), normal)
    x_axis /= np.linalg.norm(x_axis)
    return np.column_stack([x_axis, np.cross(normal, x_axis), normal])


def _fit_box(axes: np.ndarray, points: np.ndarray, top: float, bottom: float) -> WorkArea:
    """Return the smallest box around N x 2 `points` in the frame `axes`, from `top` to `bottom` along its z axis."""
    (x, y), (length, width), degrees = cv2.minAreaRect((1000 * points).astype(np.float32))
    rotation = cv2.Rodrigues(np.array([0, 0, np.radians(degrees)]))[0]
    centre = axes @ (x / 1000, y / 1000, (top + bottom) / 2)
    size = np.maximum((length / 1000, width / 1000, bottom - top), 1e-3)
    return WorkArea(centre=centre.tolist(), size=size.tolist(), axes=(axes @ rotation).tolist())
