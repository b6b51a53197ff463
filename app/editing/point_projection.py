"""A z-buffer of the points for a 3D view.

Millions of points project onto a few hundred thousand pixels. Finding the frontmost point here is many times faster
than drawing all points with software OpenGL, and the same buffer serves picking and selection.
"""

from functools import cached_property, partial

import cv2
import numpy as np

from scanmend.app.core.point_source import PointSource
from scanmend.app.core.scan import Scan
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.utils.parallel import get_cpu_count, parallel_map_strict
from scanmend.inference.geometry.kernels import compiled, inlined

_EMPTY_ENTRY = 0x7F800000_FFFFFFFF
"""Infinite depth and the index -1. A z-buffer entry has a float32 depth in its upper 32 bits and a flat point index in
its lower 32 bits, so the minimum entry is the frontmost point."""
_OCCLUSION_TOLERANCE = 8
"""Point spacings behind the frontmost point within which a point is visible, as on a steep surface."""
_GAP_WIDTH = 1.5
"""The width of the gaps between points that still occlude, in point spacings."""
_MAX_GAP_PIXELS = 24
_PICK_RADIUS = 7
"""The maximum distance from a click to the picked point, in view pixels."""
_PICK_TIE_RADIUS = 1.5
"""Points within this many view pixels of a click are ranked by depth alone."""
_MAX_BAND_COUNT = 4
_CLOUD_ROW_LENGTH = 2048
"""The number of stored points that are projected at once, so that the results stay in the CPU cache."""
_NO_VALUES = np.zeros(0, np.float32)

type _Points = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]
"""Flat depths or an empty array, flat coordinates or an empty array, the flat mask of drawn points, a 3 x 4 matrix, and
the row length. The matrix maps to the view frame from the coordinates, or from (column, row, 1) times depth."""
type _Intrinsics = tuple[float, float, int, int]
"""The focal length, the distance of an orthographic view or else 0, and the view's width and height."""


class PointProjection:
    """The points of `source` within `visible_mask`, projected into a view of `width` x `height` pixels."""

    def __init__(
        self, source: PointSource, visible_mask: np.ndarray, orbit: OrbitCamera, width: int, height: int
    ) -> None:
        self.shape = height, width
        focal_length = orbit.compute_intrinsics(width, height).fx
        self._pixel_size = orbit.distance / focal_length
        self._point_spacing = source.point_spacing
        self._points = _get_kernel_points(source, visible_mask, orbit)
        row_count = -(-visible_mask.size // self._points[4])
        self._intrinsics = focal_length, orbit.distance * orbit.is_orthographic, width, height
        self._row_ranges = np.empty((row_count, 2), np.int64)
        """The lowest and highest flat view pixel of each row of points."""
        self._z_buffer, *other_buffers = parallel_map_strict(
            partial(_compute_z_buffer, self._points, self._intrinsics, self._row_ranges),
            _split_rows(np.arange(row_count)),
        )
        for other_buffer in other_buffers:
            np.minimum(self._z_buffer, other_buffer, out=self._z_buffer)

    def list_frontmost_points(self) -> np.ndarray:
        """Return the flat index of the frontmost point of each view pixel that has one, in raster order."""
        return self._z_buffer[self._z_buffer != _EMPTY_ENTRY] & 0xFFFFFFFF

    def select_points(self, view_pixels: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        """Return the flat point indices of the points that project onto the flat indices `view_pixels`."""
        if not len(view_pixels):
            return np.zeros(0, np.int32)
        max_depths = np.zeros(self.shape[0] * self.shape[1], np.float32)
        tolerance = _OCCLUSION_TOLERANCE * max(self._point_spacing, self._pixel_size)
        max_depths[view_pixels] = (
            np.finfo(np.float32).max if include_occluded else self._occluder_depths[view_pixels] + tolerance
        )
        first_pixels, last_pixels = self._row_ranges.T
        rows = np.flatnonzero((first_pixels <= view_pixels.max()) & (last_pixels >= view_pixels.min()))
        select_points = partial(_select_points_by_depth, self._points, self._intrinsics, max_depths)
        return np.concatenate([*parallel_map_strict(select_points, _split_rows(rows))])

    def pick_point(self, x: float, y: float) -> int | None:
        """Return the flat point index of the frontmost point at view pixel (`x`, `y`), or of a nearby one, or None."""
        left, top = max(int(x) - _PICK_RADIUS, 0), max(int(y) - _PICK_RADIUS, 0)
        window = self._z_buffer[top : max(int(y) + _PICK_RADIUS + 1, 0), left : max(int(x) + _PICK_RADIUS + 1, 0)]
        rows, columns = np.nonzero(window != _EMPTY_ENTRY)
        distances = np.maximum(np.hypot(left + columns - int(x), top + rows - int(y)), _PICK_TIE_RADIUS)
        if not len(distances) or distances.min() > _PICK_RADIUS:
            return None
        return int(window[rows, columns][distances <= distances.min()].min() & 0xFFFFFFFF)

    @cached_property
    def _occluder_depths(self) -> np.ndarray:
        """The frontmost depth at each flat view pixel, with the gaps between neighbouring points closed."""
        kernel_size = int(min(_GAP_WIDTH * self._point_spacing / self._pixel_size, _MAX_GAP_PIXELS) / 2 + 1) * 2 + 1
        depths = np.ascontiguousarray(self._z_buffer.view(np.float32)[:, 1::2])
        return cv2.morphologyEx(depths, cv2.MORPH_OPEN, np.ones((kernel_size, kernel_size), np.uint8)).ravel()


def _split_rows(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, min(get_cpu_count(), _MAX_BAND_COUNT))


def _get_kernel_points(source: PointSource, visible_mask: np.ndarray, orbit: OrbitCamera) -> _Points:
    transform = np.column_stack([orbit.axes.T, -orbit.axes.T @ orbit.eye])
    if isinstance(source, Scan) and source.point_map is None:
        transform[:, :3] = transform[:, :3] @ np.linalg.inv(source.camera.matrix)
        return source.depth.ravel(), _NO_VALUES, visible_mask.ravel(), transform.astype(np.float32), source.shape[1]
    return _NO_VALUES, source.points.ravel(), visible_mask.ravel(), transform.astype(np.float32), _CLOUD_ROW_LENGTH


@inlined
def _load_row(points: _Points, row: int, row_coordinates: np.ndarray) -> int:
    """Write the points of `row` to the 3 x L `row_coordinates`, and return their number."""
    depths, coordinates, visible, _, row_length = points
    start = row * row_length
    point_count = min(row_length, len(visible) - start)
    xs, ys, zs = row_coordinates[0], row_coordinates[1], row_coordinates[2]
    if len(coordinates):
        row_values = coordinates[3 * start :]
        for column in range(np.uint64(point_count)):  # an unsigned index needs no wraparound test, so this vectorises
            first = np.uint64(3) * column
            xs[column], ys[column] = row_values[first], row_values[first + np.uint64(1)]
            zs[column] = row_values[first + np.uint64(2)]
    else:
        row_values = depths[start:]
        for index in range(point_count):
            z = row_values[index]
            xs[index], ys[index], zs[index] = np.float32(np.int32(index)) * z, np.float32(row) * z, z
    return point_count


@compiled
def _project_row(
    points: _Points,
    intrinsics: _Intrinsics,
    row: int,
    row_coordinates: np.ndarray,
    view_pixels: np.ndarray,
    view_depths: np.ndarray,
) -> int:
    """Write the flat view pixel (or -1) and depth of each point in `row` to `view_pixels` and `view_depths`.

    Return the number of points in the row. `row_coordinates` is 3 x L scratch memory.
    """
    point_count = _load_row(points, row, row_coordinates)
    xs, ys, zs = row_coordinates[0], row_coordinates[1], row_coordinates[2]
    visible, transform = points[2][row * points[4] :], points[3]
    (xx, xy, xz, x0), (yx, yy, yz, y0), (zx, zy, zz, z0) = transform[0], transform[1], transform[2]
    focal_length, orthographic_distance = np.float32(intrinsics[0]), np.float32(intrinsics[1])
    width, height = np.float32(intrinsics[2]), np.float32(intrinsics[3])
    stride, half = np.int32(intrinsics[2]), np.float32(0.5)
    for column in range(point_count):
        x, y, z = xs[column], ys[column], zs[column]
        view_z = zx * x + zy * y + zz * z + z0
        scale = focal_length / (orthographic_distance if orthographic_distance else max(view_z, np.float32(1e-9)))
        u = (xx * x + xy * y + xz * z + x0) * scale + half * width
        v = (yx * x + yy * y + yz * z + y0) * scale + half * height
        is_visible = visible[column] & (view_z > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
        view_pixels[column] = np.int32(np.int32(v) * stride + np.int32(u)) if is_visible else np.int32(-1)
        view_depths[column] = view_z
    return point_count


@compiled
def _compute_z_buffer(points: _Points, intrinsics: _Intrinsics, row_ranges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the z-buffer of `rows`, in the view's shape, and write the range of their view pixels to `row_ranges`."""
    row_length, width, height = points[4], intrinsics[2], intrinsics[3]
    z_buffer = np.full(height * width + 1, _EMPTY_ENTRY, np.int64)  # index -1 receives the invisible points
    view_pixels, view_depths = np.empty(row_length, np.int32), np.empty(row_length, np.float32)
    row_coordinates = np.empty((3, row_length), np.float32)
    depth_bits = view_depths.view(np.int32)
    for row in rows:
        point_count = _project_row(points, intrinsics, row, row_coordinates, view_pixels, view_depths)
        first_pixel, last_pixel = np.uint32(height * width), np.int32(-1)
        for column in range(point_count):  # as an unsigned number, -1 is never the minimum
            first_pixel = min(first_pixel, np.uint32(view_pixels[column]))
            last_pixel = max(last_pixel, view_pixels[column])
        row_ranges[row, 0], row_ranges[row, 1] = first_pixel, last_pixel
        for column in range(point_count):
            entry = np.int64(depth_bits[column]) << 32 | row * row_length + column
            z_buffer[view_pixels[column]] = min(z_buffer[view_pixels[column]], entry)
    return z_buffer[:-1].reshape(height, width)


@compiled
def _select_points_by_depth(
    points: _Points, intrinsics: _Intrinsics, max_depths: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the flat indices of the points in `rows` whose depth is at most `max_depths` at their view pixel."""
    row_length = points[4]
    view_pixels, view_depths = np.empty(row_length, np.int32), np.empty(row_length, np.float32)
    row_coordinates = np.empty((3, row_length), np.float32)
    selected_indices = np.empty(len(rows) * row_length, np.int32)
    selected_count = 0
    for row in rows:
        for column in range(_project_row(points, intrinsics, row, row_coordinates, view_pixels, view_depths)):
            # No branch, because it would be unpredictable for a cloud in random order.
            selected_indices[selected_count] = row * row_length + column
            selected_count += (view_pixels[column] >= 0) & (view_depths[column] <= max_depths[view_pixels[column]])
    return selected_indices[:selected_count].copy()
