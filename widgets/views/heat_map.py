"""A map of distances over a 2D view, with its legend."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.visualization.distance_colormap import DISTANCE_COLORMAP, map_distances_to_colours
from scanmend.widgets.views.base import draw_text_label
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView

_COLOUR_BAR_RECT = QRectF(12, 12, 220, 10)


def _convert_to_qimage(colours: np.ndarray) -> QImage:
    return QImage(colours.data, colours.shape[1], colours.shape[0], QImage.Format.Format_RGBA8888_Premultiplied).copy()


@dataclass(frozen=True, eq=False)
class HeatMap(Overlay):
    """An overlay that colours signed distances from -2 to +2 times `tolerance`, which is in millimetres."""

    image: QImage
    tolerance: float
    inlier_fraction: float
    """The fraction of the finite distances that are within `tolerance`."""

    is_background = True

    @classmethod
    def from_distances(cls, distances_mm: np.ndarray, tolerance: float) -> Self:
        """Create the overlay from H x W `distances_mm`, NaN where unknown, and a `tolerance` in millimetres."""
        inlier_fraction = np.count_nonzero(np.abs(distances_mm) <= tolerance) / max(np.isfinite(distances_mm).sum(), 1)
        return cls(
            _convert_to_qimage(map_distances_to_colours(distances_mm, tolerance)), tolerance, float(inlier_fraction)
        )

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if not isinstance(view, ImageView):
            return
        painter.drawImage(view.map_box_to_widget((0, 0, self.image.width(), self.image.height())), self.image)
        painter.drawImage(_COLOUR_BAR_RECT, _convert_to_qimage(DISTANCE_COLORMAP[None]))
        limit = 2 * self.tolerance
        legend = f"{-limit:g} to +{limit:g} mm · {self.inlier_fraction:.1%} within ±{self.tolerance:g} mm"
        draw_text_label(painter, _COLOUR_BAR_RECT.bottomLeft() + QPointF(4, 5), legend)
