"""An overlay of lines and labels at pixel coordinates of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QMarginsF, QPointF, QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from scanmend.widgets.views.base import create_pen, draw_text_label
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView

_LABEL_PADDING = QMarginsF(4, 3, 4, 3)


class Annotation(NamedTuple):
    """The N x 2 `polylines` in `colour`, and `text` above `anchor`. Coordinates are the (x, y) of pixel centres."""

    text: str
    anchor: np.ndarray
    polylines: Sequence[np.ndarray]
    colour: str


@dataclass(frozen=True, eq=False)
class AnnotationOverlay(Overlay):
    """Draws `annotations` in the 2D view."""

    annotations: Sequence[Annotation]

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if not isinstance(view, ImageView):
            return
        for annotation in self.annotations:
            painter.setPen(create_pen(annotation.colour, 2))
            for polyline in annotation.polylines:
                painter.drawPolyline([view.map_to_position(xy + 0.5) for xy in polyline])
        occupied_areas: list[QRectF] = []
        for annotation in (annotation for annotation in self.annotations if annotation.text):
            size = painter.fontMetrics().size(0, annotation.text).toSizeF().grownBy(_LABEL_PADDING)
            area = QRectF(view.map_to_position(annotation.anchor) - QPointF(size.width() / 2, size.height()), size)
            while any(area.intersects(other) for other in occupied_areas):
                area.translate(0, -size.height())
            occupied_areas.append(area)
            draw_text_label(painter, area.marginsRemoved(_LABEL_PADDING).topLeft(), annotation.text)
