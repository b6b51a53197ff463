"""The 3D view of a point source.

VTK draws every point through one set of actors. They contain all points if OpenGL can draw that many in a frame, and
otherwise the frontmost point of each pixel, which gives the same image. In motion, those pixels are coarser.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PySide6.QtCore import QRect, QTimer
from PySide6.QtGui import QPainter

from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.point_source import PointSource
from scanmend.app.core.scan import Scan
from scanmend.app.editing import selection
from scanmend.app.editing.level_of_detail import PointSubset, SamplePyramid
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.io.labels.polygons import fill_polygon
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.frame_camera import FrameCamera
from scanmend.widgets.views.point_style import PointStyle
from scanmend.widgets.views.scale_bar import draw_scale_bar
from scanmend.widgets.views.view_3d import View3D

if TYPE_CHECKING:
    from scanmend.app.editing.point_projection import PointProjection
    from scanmend.widgets.views.frame_renderer import FrameRenderer
    from scanmend.widgets.views.point_batches import PointBatches

_MIN_FRAMED_SPACINGS = 40
"""The minimum extent, in point spacings, that zooming to points shows."""
_FRAMING_MARGIN_FACTOR = 1.5
"""The extent of the view relative to the points that it zooms to."""
_FRAMING_SAMPLE_SIZE = 20_000
_SIMILAR_DEPTH_RATIOS = 0.8, 1.25
"""The range of depth ratios within which consecutive scans share a viewpoint."""
_OVERLAY_DEPTH_BIAS = 5
"""How far a mesh or box may lie behind the points and stay visible, in point spacings or screen pixels."""
_REFINE_DELAY_MS = 140
"""The delay between a coarse frame and the complete frame, during which further movement may arrive."""
_MAX_SAMPLE_SPACING_PX = 0.55
"""The point spacing of a sample, in rendered pixels, up to which a coarse frame has few holes."""
_MAX_UNSAMPLED_COUNT = 1_000_000
"""The source size above which a frame in motion is coarse even at full resolution."""


class PointBudget(NamedTuple):
    """The point counts that an OpenGL implementation can afford."""

    resident_count: int
    """A source up to this size is uploaded whole and once, and a camera movement changes only matrices."""
    coarse_count: int
    """The number of points in a coarse frame of a larger source."""
    batch_size: int


SOFTWARE_BUDGET = PointBudget(resident_count=50_000, coarse_count=65_000, batch_size=12_000)
HARDWARE_BUDGET = PointBudget(resident_count=8_500_000, coarse_count=600_000, batch_size=500_000)


class _Detail(NamedTuple):
    """The arguments from which the frontmost points of a frame are computed."""

    frame: FrameCamera
    visibility_version: int
    is_complete: bool


class CloudView(View3D):
    """Displays a `ScanCanvas` as coloured points. World coordinates are metres in the frame of its point source."""

    canvas: ScanCanvas

    def __init__(self, canvas: ScanCanvas) -> None:
        super().__init__(canvas)
        self.point_style = PointStyle()
        self.up_override: np.ndarray | None = None
        self.point_batches: PointBatches | None = None
        self._source: PointSource | None = None
        self._initial_orbit: OrbitCamera | None = None
        self._cached_projection: tuple[tuple[object, ...], PointProjection] | None = None
        self._worker = Worker("cloud", self)
        self._budget = SOFTWARE_BUDGET
        self._visibility_key: tuple[object, ...] = ()
        self._visibility_version = 0
        """Incremented whenever the set of visible points changes."""
        self._subset: PointSubset | None = None
        """The contents of `point_batches`, if they belong to `_source`."""
        self._requested_detail: _Detail | None = None
        self._drawn_detail: _Detail | None = None
        self._covered_fraction = 0.6
        """The fraction of the pixels that had a point in the last frame."""
        self._samples: SamplePyramid | None = None
        self._refine_timer = QTimer(self, singleShot=True, interval=_REFINE_DELAY_MS)
        self._refine_timer.timeout.connect(self._request_complete_frame)
        canvas.pixels_changed.connect(self._on_pixels_changed)
        self._on_pixels_changed(None)

    @property
    def is_idle(self) -> bool:
        return super().is_idle and self.canvas.is_idle and not self._refine_timer.isActive() and self._worker.is_idle

    def set_point_style(self, style: PointStyle) -> None:
        """Redraw the points in `style`."""
        if style != self.point_style:
            self.point_style = style
            self._redraw_frame()

    def set_up_direction(self, up: np.ndarray | None) -> None:
        """Orbit about the unit vector `up`, or about the estimated up direction of each source if it is None."""
        if up is not self.up_override:
            self.up_override = up
            if self._source:
                self._initial_orbit = self._create_initial_orbit(self._source)
                self.fit_to_content()

    def fit_to_content(self) -> None:
        if self._initial_orbit:
            self.set_viewpoint(self._initial_orbit)

    def zoom_to_box(self, box: Box) -> None:
        """Zoom to the points inside `box`, which is (x, y, width, height) in scan pixels."""
        if isinstance(self._source, Scan):
            self.zoom_to_points(selection.select_rectangle(self._source.shape, box))

    def zoom_to_points(self, indices: np.ndarray) -> None:
        """Zoom to the valid points among the flat `indices`, without turning."""
        if self._source and self.orbit and len(indices := indices[self._source.valid.ravel()[indices]]):
            points = self._source.get_points_at(indices[:: len(indices) // _FRAMING_SAMPLE_SIZE + 1])
            extent = np.ptp(points @ self.orbit.axes[:, :2], axis=0).max()
            size = max(float(extent), _MIN_FRAMED_SPACINGS * self.point_spacing)
            distance = _FRAMING_MARGIN_FACTOR * size / min(self.orbit.half_fov_tangents)
            self.set_viewpoint(replace(self.orbit, target=np.median(points, axis=0).astype(float), distance=distance))

    def locate_pixel(self, pixel: int) -> np.ndarray | None:
        if not self._source or not self.orbit or not self._source.valid.flat[pixel]:
            return None
        positions, depths = self.orbit.project_points(
            self._source.get_points_at(np.array([pixel])), self.width(), self.height()
        )
        return positions[0] if depths[0] > 0 else None

    def pick_pixel(self, xy: np.ndarray) -> int | None:
        return projection.pick_point(*xy) if (projection := self._get_projection()) else None

    def get_stroke_pixels(
        self, start: np.ndarray, end: np.ndarray, diameter: float, *, include_occluded: bool
    ) -> np.ndarray:
        view_pixels = selection.select_stroke((self.height(), self.width()), start, end, diameter)
        return self._select_points(view_pixels, include_occluded=include_occluded)

    def get_polygon_pixels(self, vertices: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        view_pixels = fill_polygon(vertices, (self.height(), self.width()))
        return self._select_points(view_pixels, include_occluded=include_occluded)

    def clip_pixels(self, indices: np.ndarray) -> np.ndarray:
        clip_mask = self.canvas.clip_mask
        return indices if clip_mask is None else indices[clip_mask.ravel()[indices]]

    def on_edit_committed(self) -> None:
        """Invalidate the projection. During a stroke, the points that it hides still occlude those behind them."""
        if self.canvas.hidden_value is not None:
            self._cached_projection = None

    def paint_overlays(self, painter: QPainter) -> None:
        if self.orbit:
            draw_scale_bar(painter, self.orbit, self.width(), self.height())
        super().paint_overlays(painter)

    def release_renderer(self) -> None:
        self._refine_timer.stop()
        self._worker.cancel_requests()
        super().release_renderer()
        self.point_batches = self._subset = None

    def _select_points(self, view_pixels: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        if projection := self._get_projection():
            return projection.select_points(view_pixels, include_occluded=include_occluded)
        return np.zeros(0, np.int32)

    def _get_projection(self) -> PointProjection | None:
        """Return the projection at the widget's logical size, for picking; or None if no points are displayed."""
        from scanmend.app.editing.point_projection import PointProjection

        if not self._source or not self.orbit or self.error_message:
            return None
        key = self.orbit, self.width(), self.height()
        if self._cached_projection is None or self._cached_projection[0] != key:
            self._cached_projection = key, PointProjection(self._source, self.canvas.get_visible_mask(), *key)
        return self._cached_projection[1]

    def _on_pixels_changed(self, indices: np.ndarray | None) -> None:
        canvas, previous_source = self.canvas, self._source
        self._source, self.message = canvas.point_source, canvas.message
        visibility_key = self._source, canvas.hidden_value, canvas.clip_mask
        has_new_visibility = canvas.hidden_value is not None or any(
            new is not old for new, old in zip(visibility_key, self._visibility_key or (0, 0, 0), strict=True)
        )
        self._visibility_key = visibility_key
        if self._source is not previous_source:
            self._replace_source(previous_source)
        if has_new_visibility and indices is None:
            self._cached_projection = None
        if self._subset is not None and self.point_batches and (not has_new_visibility or self._is_resident):
            self._recolour_points(self.point_batches, indices)
        if has_new_visibility:
            self._visibility_version += 1
            self.request_frame()

    def _replace_source(self, previous_source: PointSource | None) -> None:
        source = self._source
        self._worker.cancel_requests()
        self._samples = SamplePyramid(source) if source else None
        self._subset = self._frame = self._requested_detail = self._drawn_detail = self._initial_orbit = None
        if source is None:
            return
        self.point_spacing = source.point_spacing
        self._initial_orbit = orbit = self._create_initial_orbit(source)
        # Scans from the same camera share the viewpoint, so that a side view persists while stepping through them.
        min_ratio, max_ratio = _SIMILAR_DEPTH_RATIOS
        is_same_setup = (
            isinstance(source, Scan)
            and isinstance(previous_source, Scan)
            and previous_source.camera == source.camera
            and min_ratio < previous_source.median_depth / source.median_depth < max_ratio
        )
        if is_same_setup and self.orbit:
            # Posed views of one camera differ in their up direction.
            orbit = replace(self.orbit, scene_radius=orbit.scene_radius, up=orbit.up)
        self.orbit = orbit

    def _create_initial_orbit(self, source: PointSource) -> OrbitCamera:
        orbit = OrbitCamera.from_source(source)
        return orbit if self.up_override is None else orbit.set_up_direction(self.up_override)

    @property
    def _is_resident(self) -> bool:
        return self._source is not None and self._source.valid.size <= self._budget.resident_count

    def _has_geometry(self) -> bool:
        return self._source is not None

    def _prepare_frame(self, frame: FrameCamera, renderer: FrameRenderer) -> None:
        from scanmend.widgets.views.point_batches import PointBatches

        assert self._source is not None
        if self.point_batches is None:
            self._budget = SOFTWARE_BUDGET if renderer.is_software else HARDWARE_BUDGET
            self.point_batches = PointBatches(self._budget.batch_size)
        if not self._is_resident:
            self._request_coarse_frame(frame)
        elif self._subset is not None:
            self._draw_subset(frame)
        elif self._worker.is_idle or self._requested_detail is None:
            self._requested_detail = _Detail(frame, 0, is_complete=True)
            gather_points = partial(PointSubset.from_sample, self._source, self._budget.resident_count)
            self._worker.submit_request(0, gather_points, self._on_resident_points_gathered)

    def _on_resident_points_gathered(self, subset: PointSubset) -> None:
        self._set_subset(subset)
        self.request_frame()
        self._prefetch_projection()

    def _prefetch_projection(self) -> None:
        """Compute the projection for picking on the worker, so that the first hover does not block the window."""
        source, orbit, version = self._source, self.orbit, self._visibility_version
        key = orbit, self.width(), self.height()
        if source is None or orbit is None or (self._cached_projection and self._cached_projection[0] == key):
            return
        visible_mask = self.canvas.get_visible_mask()

        def project_points() -> PointProjection:
            from scanmend.app.editing.point_projection import PointProjection

            return PointProjection(source, visible_mask, orbit, *key[1:])

        self._worker.submit_request("picking", project_points, partial(self._cache_projection, key, version))

    def _cache_projection(self, key: tuple[object, ...], visibility_version: int, projection: PointProjection) -> None:
        """Store `projection` unless it is outdated, or a stroke in progress may be using one for the same `key`."""
        is_cached = self._cached_projection is not None and self._cached_projection[0] == key
        if visibility_version == self._visibility_version and not is_cached:
            self._cached_projection = key, projection

    def _request_coarse_frame(self, frame: FrameCamera) -> None:
        assert self._source is not None
        detail = _Detail(frame, self._visibility_version, is_complete=True)
        if detail == self._drawn_detail == self._requested_detail:
            self._draw_subset(frame)
            return
        if self._is_frame_hidden:  # the complete frame in progress is outdated
            self._frame = None
        point_count = self._covered_fraction * frame.width * frame.height
        downscale = max(math.ceil(math.sqrt(point_count / self._budget.coarse_count)), 1)
        is_complete = downscale == 1 and self._source.valid.size <= _MAX_UNSAMPLED_COUNT
        self._request_detail(detail._replace(frame=frame._replace(downscale=downscale), is_complete=is_complete))

    def _draw_layers(self, frame: FrameCamera, renderer: FrameRenderer) -> None:
        super()._draw_layers(frame, renderer)
        detail = self._drawn_detail
        if detail and detail is self._requested_detail and not detail.is_complete and not self._refine_timer.isActive():
            self._refine_timer.start()

    def _request_complete_frame(self) -> None:
        if (detail := self._requested_detail) and self.isVisible():
            self._request_detail(detail._replace(frame=detail.frame._replace(downscale=1), is_complete=True))

    def _request_detail(self, detail: _Detail) -> None:
        """Find the frontmost points on the worker thread, and then draw them."""
        source, visible_mask, frame = self._source, self.canvas.get_visible_mask(), detail.frame
        assert source is not None
        self._refine_timer.stop()
        self._worker.clear_queue()
        self._requested_detail = detail
        samples = None if detail.is_complete else self._samples
        max_spacing = _MAX_SAMPLE_SPACING_PX * frame.orbit.distance / frame.focal_length
        picking_key = frame.orbit, self.width(), self.height()

        def find_frontmost_points() -> tuple[PointSubset, PointProjection | None]:
            from scanmend.app.editing.point_projection import PointProjection

            if samples and (sample := samples.get_sample(max_spacing)):
                is_visible = sample.valid if visible_mask is source.valid else visible_mask.ravel()[sample.indices]
                projection = PointProjection(sample, is_visible, frame.orbit, *frame.render_size)
                return sample.select_points(projection.list_frontmost_points()), None
            projection = PointProjection(source, visible_mask, frame.orbit, *frame.render_size)
            subset = PointSubset.from_indices(source, projection.list_frontmost_points())
            return subset, projection if frame.render_size == picking_key[1:] else None

        def on_points_found(result: tuple[PointSubset, PointProjection | None]) -> None:
            subset, projection = result
            is_outdated = detail is not self._requested_detail
            if is_outdated and detail.is_complete and len(subset.indices) > 2 * self._budget.coarse_count:
                return  # drawing it would delay the coarse frame that replaces it
            if projection:
                self._cache_projection(picking_key, detail.visibility_version, projection)
            self._drawn_detail, self._covered_fraction = detail, len(subset.indices) / math.prod(frame.render_size)
            self._set_subset(subset)
            self._draw_subset(frame)
            if detail.is_complete and not is_outdated:
                self._prefetch_projection()

        self._worker.submit_request(0, find_frontmost_points, on_points_found)

    def _get_colours(self, indices: np.ndarray) -> np.ndarray:
        """Return the uint32 RGBA at the flat `indices`, which is 0 for a hidden point."""
        colours = self.canvas.pixels.view(np.uint32).ravel().take(indices) | np.uint32(0xFF000000)
        if self._is_resident:
            colours *= self.canvas.get_visible_mask(indices)
        return colours

    def _set_subset(self, subset: PointSubset) -> None:
        assert self.point_batches is not None
        self._subset = subset
        self.point_batches.set_subset(subset, self._get_colours)

    def _redraw_frame(self) -> None:
        if self._frame and self._subset is not None:
            self._draw_subset(self._frame)

    def _draw_subset(self, frame: FrameCamera) -> None:
        assert self.point_batches is not None and self._subset is not None
        point_size = self.point_style.compute_point_size(frame, self._subset.point_spacing, self.devicePixelRatioF())
        metres_per_pixel = frame.orbit.distance / frame.orbit.compute_intrinsics(self.width(), self.height()).fx
        depth_bias = _OVERLAY_DEPTH_BIAS * max(self.point_spacing, metres_per_pixel)
        self.point_batches.set_projection(frame, point_size, depth_bias)
        self._eye_dome_radius = point_size * self.point_style.has_eye_dome_lighting
        is_small = len(self._subset.indices) <= self._budget.resident_count
        self._begin_frame(frame, self.point_batches.actors, is_hidden=True, is_urgent=is_small or frame.downscale > 1)

    def _recolour_points(self, point_batches: PointBatches, indices: np.ndarray | None) -> None:
        """Upload the changed colours, and redraw only the actors and the region that contain them."""
        recoloured_points = point_batches.update_colours(self._get_colours, indices)
        if not recoloured_points or not (frame := self._frame):
            return
        assert self._subset is not None
        region = QRect(0, 0, *frame.render_size)
        if sum(map(len, recoloured_points.values())) <= SOFTWARE_BUDGET.coarse_count:
            positions = frame.orbit.project_points(np.concatenate([*recoloured_points.values()]), *frame.render_size)[0]
            positions = positions.clip(0, frame.render_size)
            margin = (
                self.point_style.compute_point_size(frame, self._subset.point_spacing, self.devicePixelRatioF()) + 1
            )
            lower, upper = positions.min(axis=0) - margin, positions.max(axis=0) + margin
            region &= QRect(*map(int, lower), *map(math.ceil, upper - lower))
        self._redraw_actors(recoloured_points, region)
