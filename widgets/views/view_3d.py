"""A VTK view. Under software OpenGL it draws a frame in steps, so that the window stays responsive."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, QTimer
from PySide6.QtGui import QColor, QImage, QPainter

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.widgets.views.base import View, draw_message
from scanmend.widgets.views.canvas import ActorBuilder, Canvas
from scanmend.widgets.views.frame_camera import FrameCamera
from scanmend.widgets.views.opengl import NO_OPENGL_MESSAGE, load_vtk
from scanmend.widgets.views.orientation_widget import OrientationWidget

if TYPE_CHECKING:
    from scanmend.widgets.views.frame_renderer import FrameRenderer

_STEP_BUDGET_S = 0.025
"""The time that one rendering step may block the GUI thread."""
_VTK_POLL_INTERVAL_MS = 30
"""The interval at which to check whether VTK has loaded."""
_RADIANS_PER_PIXEL = 0.008
_ACTOR_POINT_SIZE_PX = 2
BOX_EDGES = np.array([(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit])
"""12 x 2 corner indices of a box's edges. The three bits of an index select the corner's x, y and z."""


class View3D(View):
    """The base class of the 3D views. It draws its geometry in batches, plus the actors of the canvas's overlays."""

    is_2d = False

    def __init__(self, canvas: Canvas | None = None) -> None:
        super().__init__(canvas or Canvas())
        self.orbit: OrbitCamera | None = None
        self.message = ""
        self.error_message = ""
        """The reason why nothing can be rendered, if there is one."""
        self.point_spacing = 0.0
        """Metres between neighbouring points."""
        self.frame_count = 0
        self.orientation_widget = OrientationWidget(self)
        self.orientation_widget.direction_clicked.connect(self._look_from_direction)
        self._batch_builders: Sequence[ActorBuilder] = ()
        self._batch_actors: list[Any] | None = None
        self._overlay_builders: dict[str, Sequence[ActorBuilder]] = {}
        self._overlay_actors: dict[str, list[Any]] = {}
        self._renderer: FrameRenderer | None = None
        self._frame: FrameCamera | None = None
        """The frame that the geometry layer contains or is accumulating."""
        self._pending_actors: list[Any] = []
        """The geometry that remains to be drawn into `_frame`."""
        self._dirty_region: QRect | None = None
        """The rendered pixels that `_pending_actors` change, or None for all."""
        self._actors_per_step = 1
        self._eye_dome_radius = 0
        self._is_frame_requested = self._is_urgent = self._has_deferred_start = False
        self._needs_clear = self._needs_overlays = self._needs_present = False
        self._is_frame_hidden = False
        """Whether `_frame` is withheld until all of its geometry is drawn."""
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._run_render_step)
        self.canvas.overlay_changed.connect(self._on_overlay_changed)

    @property
    def viewpoint(self) -> OrbitCamera | None:
        return self.orbit

    @property
    def is_idle(self) -> bool:
        """Whether no rendering is pending."""
        return not self._timer.isActive()

    def set_batches(self, builders: Sequence[ActorBuilder]) -> None:
        """Replace the geometry with the actors of `builders`, which are called lazily.

        A frame in motion may draw only the first few, so each should be a uniform subsample of the geometry.
        """
        self._remove_actors(self._batch_actors or ())
        self._batch_builders, self._batch_actors = builders, None
        self.request_frame()

    def set_overlay_actors(self, name: str, builders: Sequence[ActorBuilder]) -> None:
        """Replace the actors of the overlay `name` with those of `builders`. The geometry is not redrawn."""
        if builders or self._overlay_builders.get(name):
            self._overlay_builders[name] = builders
            self._remove_actors(self._overlay_actors.pop(name, ()))
            self._needs_overlays = True
            self._schedule_render_step()

    def set_viewpoint(self, orbit: OrbitCamera) -> None:
        if orbit is not self.orbit:
            self.orbit = orbit
            self.request_frame()

    def request_frame(self) -> None:
        """Schedule a redraw of the geometry."""
        self._is_frame_requested = True
        self._schedule_render_step()

    def update(self) -> None:  # type: ignore[override]
        """Schedule a repaint of the painted overlays."""
        if self._renderer and self._renderer.has_frame:
            self._needs_present = True
            self._schedule_render_step()
        else:
            super().update()

    def drag_viewpoint(self, offset: QPointF, *, pan: bool) -> None:
        if self.orbit:
            scale = 1 / self.orbit.compute_intrinsics(self.width(), self.height()).fx if pan else _RADIANS_PER_PIXEL
            self._move_viewpoint(
                (self.orbit.pan_view if pan else self.orbit.rotate_view)(offset.x() * scale, offset.y() * scale)
            )

    def zoom_at_position(self, factor: float, position: QPointF) -> None:
        if self.orbit:
            camera = self.orbit.compute_intrinsics(self.width(), self.height())
            normalised_xy = (position.x() - camera.cx) / camera.fx, (position.y() - camera.cy) / camera.fy
            self._move_viewpoint(self.orbit.zoom_view(factor, normalised_xy))

    def paint_overlays(self, painter: QPainter) -> None:
        if self.orbit:
            self.orientation_widget.paint_axes(painter, self.orbit)
        super().paint_overlays(painter)

    def release_renderer(self) -> None:
        """Free the OpenGL resources for good. This must be called before the application exits."""
        self._timer.stop()
        self.error_message = self.error_message or "Closed."
        if self._renderer:
            self._renderer.close()
        self._renderer, self._frame, self._batch_actors = None, None, None
        self._overlay_actors, self._pending_actors = {}, []

    def _has_geometry(self) -> bool:
        return bool(self._batch_builders)

    def _prepare_frame(self, frame: FrameCamera, renderer: FrameRenderer) -> None:
        """Respond to `request_frame` by calling `_begin_frame`, now or later."""
        if self._batch_actors is None:
            self._batch_actors = self._build_actors(self._batch_builders)
        self._begin_frame(frame, self._batch_actors)

    def _begin_frame(
        self, frame: FrameCamera, actors: Iterable[Any], *, is_hidden: bool = False, is_urgent: bool = False
    ) -> None:
        """Draw `actors` on an empty background.

        If `is_hidden`, the previous frame stays until all are drawn. If `is_urgent`, all are drawn in one step.
        """
        self._frame, self._pending_actors, self._dirty_region = frame, [*actors], None
        self._needs_clear, self._is_frame_hidden, self._is_urgent = True, is_hidden, is_urgent
        self._schedule_render_step()

    def _redraw_actors(self, actors: Iterable[Any], region: QRect) -> None:
        """Draw `actors` again in the current frame, after a colour change in the rendered pixels `region`."""
        if not self._pending_actors:
            self._dirty_region = region
        elif self._dirty_region is not None:
            self._dirty_region = self._dirty_region.united(region)
        self._pending_actors = [*dict.fromkeys([*self._pending_actors, *actors])]
        self._schedule_render_step()

    def _schedule_render_step(self) -> None:
        if not self._timer.isActive():
            self._timer.start(0)

    def _on_overlay_changed(self, name: str) -> None:
        overlay = self.canvas.overlays.get(name)
        self.set_overlay_actors(name, overlay.get_actor_builders() if overlay else ())
        self.update()

    def _move_viewpoint(self, orbit: OrbitCamera) -> None:
        self.set_viewpoint(orbit)
        self.viewpoint_changed.emit(orbit)

    def _look_from_direction(self, direction: np.ndarray) -> None:
        if self.orbit:
            self._move_viewpoint(self.orbit.look_from_direction(direction))

    def _build_actors(self, builders: Sequence[ActorBuilder]) -> list[Any]:
        actors = [builder() for builder in builders]
        for actor in actors:
            actor.GetProperty().SetPointSize(_ACTOR_POINT_SIZE_PX * self.devicePixelRatioF())
        return actors

    def _remove_actors(self, actors: Sequence[Any]) -> None:
        if self._renderer:
            self._renderer.remove_actors(actors)

    def _get_overlay_actors(self) -> list[Any]:
        for name in self._overlay_builders.keys() - self._overlay_actors.keys():
            self._overlay_actors[name] = self._build_actors(self._overlay_builders[name])
        return [actor for name in self._overlay_builders for actor in self._overlay_actors[name]]

    def _get_device_size(self) -> tuple[int, int]:
        size = self.size() * self.devicePixelRatioF()
        return size.width(), size.height()

    def _ensure_renderer(self) -> FrameRenderer | None:
        """Return the renderer, or None while VTK is loading or if rendering is impossible."""
        if self._renderer is None and not self.error_message:
            if not self._has_deferred_start:  # deferred once, so the 2D view paints first
                self._has_deferred_start = True
                self._timer.start(_VTK_POLL_INTERVAL_MS)
            elif error_message := load_vtk().result() or self._create_renderer():
                self.error_message = f"{error_message} Scans and images are still displayed."
        return self._renderer

    def _create_renderer(self) -> str:
        """Embed an OpenGL window and create its renderer. Return an error message, or an empty string."""
        from scanmend.widgets.views.frame_renderer import FrameRenderer

        self._renderer = FrameRenderer.embed_in_widget(self)
        if self._renderer is None:
            return NO_OPENGL_MESSAGE
        self._renderer.window.exposed.connect(self.update)
        return ""

    def _run_render_step(self) -> None:
        """Do the next part of the pending work, and present the result unless its frame is withheld."""
        if not self.isVisible():
            return
        if self._has_deferred_start and not load_vtk().done():  # The placeholder is not repainted on each poll.
            self._timer.start(_VTK_POLL_INTERVAL_MS)
            return
        renderer = self._ensure_renderer() if self.orbit and self._has_geometry() else None
        if renderer is None or self.orbit is None or not renderer.make_current():
            if self._renderer:
                self._renderer.discard_frame()
            self._frame = None
        else:
            if self._is_frame_requested:
                self._is_frame_requested = False
                self._prepare_frame(FrameCamera(self.orbit, *self._get_device_size()), renderer)
            if self._frame:
                self._draw_layers(self._frame, renderer)
        self._present_frame()

    def _draw_layers(self, frame: FrameCamera, renderer: FrameRenderer) -> None:
        has_new_geometry = bool(self._pending_actors) or self._needs_clear
        if has_new_geometry:
            self._draw_pending_actors(frame, renderer)
        if self._pending_actors:
            self._timer.start(1)
            if self._is_frame_hidden:
                return
        self._is_frame_hidden = False
        if has_new_geometry:
            renderer.shade_geometry(frame, self._eye_dome_radius, self._dirty_region)
        if has_new_geometry or self._needs_overlays:
            renderer.draw_overlays(frame, self._get_overlay_actors())
            self._needs_overlays, self._needs_present = False, True
            self.frame_count += 1

    def _draw_pending_actors(self, frame: FrameCamera, renderer: FrameRenderer) -> None:
        """Draw as many actors as fit the step budget. A graphics card takes all at once."""
        is_budgeted = renderer.is_software and not self._is_urgent
        count = self._actors_per_step if is_budgeted else len(self._pending_actors)
        actors, self._pending_actors = self._pending_actors[:count], self._pending_actors[count:]
        start_time = time.perf_counter()
        renderer.draw_geometry(frame, actors, clear=self._needs_clear)
        self._needs_clear = self._is_urgent = False
        if actors and renderer.is_software:
            affordable_count = int(len(actors) * _STEP_BUDGET_S / (time.perf_counter() - start_time))
            self._actors_per_step = min(max(affordable_count, 1), 2 * self._actors_per_step + 2)

    def _present_frame(self) -> None:
        renderer = self._renderer
        has_frame = renderer is not None and renderer.has_frame
        if renderer:
            renderer.window.container.setVisible(has_frame)
        self.orientation_widget.setVisible(has_frame)
        if renderer is None or not has_frame:
            super().update()
        elif self._needs_present:
            self._needs_present = False
            image = QImage(*self._get_device_size(), QImage.Format.Format_ARGB32_Premultiplied)
            image.fill(0)
            image.setDevicePixelRatio(self.devicePixelRatioF())
            with QPainter(image) as painter:
                painter.setFont(self.font())
                self.paint_overlays(painter)
            if renderer.make_current():
                renderer.present_frame(image)

    def resizeEvent(self, _event: object) -> None:
        if self._renderer:
            self._renderer.window.container.setGeometry(self.rect())
        self.orientation_widget.move(0, self.height() - self.orientation_widget.height())
        self.request_frame()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.DevicePixelRatioChange):
            self.request_frame()
        return super().event(event)

    def paintEvent(self, _event: object) -> None:
        """Paint the placeholder, or else what the OpenGL window shows, which `QWidget.grab` cannot capture."""
        renderer = self._renderer
        with QPainter(self) as painter:
            if renderer is None or not renderer.has_frame:
                painter.fillRect(self.rect(), QColor(*BACKGROUND_COLOUR))
                draw_message(painter, QRectF(self.rect()), self.error_message or self.message)
            elif renderer.make_current():
                painter.drawImage(self.rect(), renderer.read_image())
                self.paint_overlays(painter)
