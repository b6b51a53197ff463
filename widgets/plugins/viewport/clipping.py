"""The interactive clipping box of the 3D views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.palettes import SKY
from scanmend.app.core.point_source import PointSource, sample_valid_indices
from scanmend.app.editing.clipping_box import ClippingBox
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import ActorBuilder, Overlay
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.scan_presenter import ScanPresenter
from scanmend.widgets.views.view_3d import BOX_EDGES

_NAME = "clipping_box"
_HANDLE_RADIUS_PX = 6
_GRAB_RADIUS_PX = 10
_MIN_FORESHORTENING = 0.2
"""A face whose axis is foreshortened more than this on screen cannot follow the pointer, and has no handle."""


def _locate_handles(box: ClippingBox, view: CloudView) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return, by face, the (x, y) position of each handle in `view` and its movement in pixels per metre."""
    if (orbit := view.orbit) is None:
        return {}
    size, step = (view.width(), view.height()), 1e-3 * orbit.distance
    positions, depths = orbit.project_points(box.face_centres, *size)
    velocities = (
        orbit.project_points(box.face_centres + step * box.axes.repeat(2, axis=0), *size)[0] - positions
    ) / step
    min_speed = _MIN_FORESHORTENING * orbit.compute_intrinsics(*size).fx / orbit.distance
    faces = np.flatnonzero((depths > 0) & (np.linalg.norm(velocities, axis=1) > min_speed))
    return {face: (positions[face], velocities[face]) for face in faces.tolist()}


@dataclass(frozen=True)
class _BoxOverlay(Overlay):
    box: ClippingBox

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if isinstance(view, CloudView):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(create_pen("white", 1.5))
            painter.setBrush(QColor(*SKY))
            for position, _ in _locate_handles(self.box, view).values():
                painter.drawEllipse(QPointF(*position), _HANDLE_RADIUS_PX, _HANDLE_RADIUS_PX)

    def get_actor_builders(self) -> Sequence[ActorBuilder]:
        return [self._build_actor]

    def _build_actor(self) -> Any:
        from scanmend.widgets.views.renderer import create_lines_actor

        return create_lines_actor(self.box.corners, BOX_EDGES, np.full((8, 3), SKY, np.uint8))


class ClippingController(QObject):
    """Clips the 3D views of `presenter` to one box, whose faces are dragged by their handles with any tool."""

    def __init__(self, presenter: ScanPresenter, parent: QObject) -> None:
        super().__init__(parent)
        self.box: ClippingBox | None = None
        self._presenter = presenter
        self._source: PointSource | None = None
        self._mask: np.ndarray | None = None
        """The points of `_source` inside the box, once they are computed."""
        self._drag: tuple[ClippingBox, int, np.ndarray, np.ndarray] | None = None
        """At the press: the box, the face, the pointer position, and the handle's pixels per metre."""
        self._worker = Worker("clipping", self)
        for canvas in presenter.canvases:
            canvas.pixels_changed.connect(self._on_pixels_changed)

    def toggle_box(self) -> None:
        """Remove the box, or create one around the current points."""
        for view in self._presenter.cloud_views:
            view.installEventFilter(self)  # the last filter runs first, so the handles take precedence over the tools
        self._set_box(None if self.box else self._fit_box())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not self.box or not isinstance(event, QMouseEvent) or not isinstance(watched, CloudView):
            return False
        xy = np.array(event.position().toTuple())
        if self._drag:
            box, face, start, velocity = self._drag
            if event.type() == QEvent.Type.MouseMove:
                self._set_box(box.move_face(face, float((xy - start) @ velocity / (velocity @ velocity))))
            if not event.buttons() & Qt.MouseButton.LeftButton:
                self._drag = None
            return True
        is_press = event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
        if is_press and event.button() == Qt.MouseButton.LeftButton:
            handles = _locate_handles(self.box, watched)
            distances = {face: np.linalg.norm(position - xy) for face, (position, _) in handles.items()}
            if distances and distances[face := min(distances, key=lambda face: distances[face])] <= _GRAB_RADIUS_PX:
                self._drag = self.box, face, xy, handles[face][1]
        return self._drag is not None

    def _fit_box(self) -> ClippingBox | None:
        orbit = self._presenter.cloud_views[0].orbit
        return ClippingBox.from_source(self._source, orbit.up) if self._source and orbit else None

    def _on_pixels_changed(self, indices: np.ndarray | None) -> None:
        source = self._presenter.primary_canvas.point_source
        if source is not self._source:
            self._source, self._mask, self._drag = source, None, None
            if self.box and source:  # the box persists through the scans of one setup
                is_empty = not self.box.contains_points(source.get_points_at(sample_valid_indices(source))).any()
                self._set_box(self._fit_box() if is_empty else self.box)
        elif indices is None and self.box:  # a canvas of compare mode may have received the source only now
            self._update_canvases()

    def _set_box(self, box: ClippingBox | None) -> None:
        self.box, source = box, self._source
        if box is None or source is None:
            self._worker.cancel_requests()
            self._mask = None
        else:

            def apply_mask(mask: np.ndarray) -> None:
                if source is self._source:
                    self._mask = mask
                    self._update_canvases()

            self._worker.submit_request(0, lambda: box.contains_points(source.points), apply_mask)
        self._update_canvases()

    def _update_canvases(self) -> None:
        for canvas in self._presenter.canvases:
            is_clipped = self.box is not None and self._source is not None and canvas.point_source is self._source
            canvas.set_overlay(_NAME, _BoxOverlay(self.box) if self.box and is_clipped else None)
            canvas.set_clip_mask(self._mask if is_clipped else None, _NAME)
