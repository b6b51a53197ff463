"""The clickable axes in the corner of a 3D view."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.widgets.views.base import create_pen

_AXIS_COLOURS = "#ee6688", "#3cc9a0", "#56b4e9"
_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])
_SIZE_PX = 84
_AXIS_LENGTH_PX = 27
_HANDLE_RADIUS_PX = 8
_NEGATIVE_HANDLE_ALPHA = 90


class OrientationWidget(QWidget):
    """Receives the clicks on the axes' handles. Its view paints it, because the OpenGL window covers all widgets."""

    direction_clicked = Signal(object)
    """Emitted with the unit 3D vector along which the camera is to be placed."""

    def __init__(self, view: QWidget) -> None:
        super().__init__(view)
        self._axes = np.eye(3)
        self._is_pressed = False
        self.resize(_SIZE_PX, _SIZE_PX)
        self.setMouseTracking(True)  # otherwise Qt does not propagate hover events to the view
        self.setToolTip("Click an axis to look along it")

    def paint_axes(self, painter: QPainter, orbit: OrbitCamera) -> None:
        """Paint the axes of the data's frame as seen from `orbit`. `painter` is in the view's coordinates."""
        self._axes = orbit.axes
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(self.pos())
        for index, centre in self._locate_handles():
            colour, is_positive = QColor(_AXIS_COLOURS[index % 3]), index < 3
            if is_positive:
                painter.setPen(create_pen(colour, 1.5 * painter.device().devicePixelRatioF()))
                painter.drawLine(QRectF(self.rect()).center(), centre)
            else:
                colour.setAlpha(_NEGATIVE_HANDLE_ALPHA)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour)
            radius = _HANDLE_RADIUS_PX if is_positive else _HANDLE_RADIUS_PX - 3
            painter.drawEllipse(centre, radius, radius)
            if is_positive:
                painter.setPen(QColor("black"))
                painter.drawText(
                    QRectF(self.rect()).translated(centre - QRectF(self.rect()).center()),
                    Qt.AlignmentFlag.AlignCenter,
                    "XYZ"[index],
                )
        painter.restore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Emit the direction of the nearest handle under the pointer. Other presses propagate to the view."""
        indices = [
            index
            for index, centre in self._locate_handles()
            if np.hypot(*(centre - event.position()).toTuple()) <= _HANDLE_RADIUS_PX
        ]
        self._is_pressed = bool(indices) and event.button() == Qt.MouseButton.LeftButton
        event.setAccepted(self._is_pressed)
        if self._is_pressed:
            direction = _DIRECTIONS[indices[-1]]
            is_current = np.allclose(direction, -self._axes[:, 2])  # it hides the opposite handle
            self.direction_clicked.emit(-direction if is_current else direction)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        event.setAccepted(self._is_pressed)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.setAccepted(self._is_pressed)
        self._is_pressed = False

    def _locate_handles(self) -> list[tuple[int, QPointF]]:
        """Return each handle's index in `_DIRECTIONS` and its position, from back to front."""
        offsets = _AXIS_LENGTH_PX * _DIRECTIONS @ self._axes
        centre = QRectF(self.rect()).center()
        return [(index, centre + QPointF(*offsets[index, :2])) for index in np.argsort(-offsets[:, 2]).tolist()]
