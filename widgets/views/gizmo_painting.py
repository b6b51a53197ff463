"""Paint the handles of a `Gizmo`."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPolygonF

from scanmend.app.editing.gizmo import Gizmo, Handle
from scanmend.widgets.views.base import create_pen

_AXIS_COLOURS = "#ff6b6b", "#7ddc5a", "#5aa9ff"
_BORDER_COLOUR = "#101010"
_MARKER_RADIUS_PX = 4.5
_ARROW_HEAD_PX = 11


def paint_gizmo(painter: QPainter, gizmo: Gizmo, active_handle: Handle | None) -> None:
    """Paint the handles of `gizmo`, with `active_handle` highlighted."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for handle, positions in reversed(gizmo.handles.items()):
        colour = "white" if handle.kind in ("plane", "depth") else _AXIS_COLOURS[handle.axis]
        colour, width = ("yellow", 3) if handle == active_handle else (colour, 1.6)
        painter.setBrush(QColor(colour))
        for pen in (create_pen(_BORDER_COLOUR, width + 1.6), create_pen(colour, width)):
            painter.setPen(pen)
            _paint_handle(painter, handle, positions)


def _paint_handle(painter: QPainter, handle: Handle, positions: np.ndarray) -> None:
    point, radius = QPointF(*positions[-1]), _MARKER_RADIUS_PX
    match handle.kind:
        case "plane":
            painter.drawEllipse(point, radius / 2, radius / 2)
        case "face":
            painter.drawRect(QRectF(point - QPointF(radius, radius), point + QPointF(radius, radius)))
        case "depth":
            for direction in (-1, 1):
                tip, left, right = (
                    positions[0] + np.array([(0, 2 * direction), (-0.8, direction), (0.8, direction)]) * radius
                )
                painter.drawPolygon(_create_polygon(np.array([tip, left, right])))
        case "arrow":
            x, y = (positions[-1] - positions[0]) * _ARROW_HEAD_PX / np.linalg.norm(positions[-1] - positions[0])
            painter.drawLine(QPointF(*positions[0]), point)
            head = np.array([(0, 0), (-x - y / 3, x / 3 - y), (y / 3 - x, -x / 3 - y)])
            painter.drawPolygon(_create_polygon(positions[-1] + head))
        case "ring":
            for arc in np.split(positions, np.flatnonzero(np.diff(np.isnan(positions[:, 0]))) + 1):
                if not np.isnan(arc[0, 0]):
                    painter.drawPolyline(_create_polygon(arc))


def _create_polygon(positions: np.ndarray) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in positions.tolist()])
