"""The overlay of the masks that the last click could also have meant."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPolygonF
from PySide6.QtWidgets import QWidget

from scanmend.widgets.views.base import create_pen, draw_text_label
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView

_CONTOUR_TOLERANCE_PX = 0.8


@dataclass(frozen=True, eq=False)
class AlternativesOverlay(Overlay):
    """The numbered, dashed outline of each mask in the 2D view, except that of the mask at `applied_index`."""

    outlines: tuple[QPolygonF, ...]
    applied_index: int = 0

    @classmethod
    def from_masks(cls, masks: list[np.ndarray]) -> Self:
        """Trace the largest connected component of each of the non-empty H x W boolean `masks`."""
        outlines = []
        for mask in masks:
            contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            vertices = cv2.approxPolyDP(max(contours, key=cv2.contourArea), _CONTOUR_TOLERANCE_PX, closed=True)
            outlines.append(QPolygonF([QPointF(x + 0.5, y + 0.5) for x, y in vertices[:, 0].tolist()]))
        return cls(tuple(outlines))

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if not isinstance(view, ImageView):
            return
        for index, outline in enumerate(self.outlines):
            if index != self.applied_index:
                polygon = view.get_transform().map(outline)
                # Black and white together are visible on any image.
                for pen in (create_pen("black", 1.5), create_pen("white", 1.5, Qt.PenStyle.DashLine)):
                    painter.setPen(pen)
                    painter.drawPolygon(polygon)
                # Outlines often share a stretch, so each number sits at a different fraction of its outline.
                draw_text_label(painter, polygon.at(polygon.size() * index // len(self.outlines)), str(index + 1))
