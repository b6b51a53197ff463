"""The preview of a mask that has not been applied yet."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QImage, QPainter, QPolygonF
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import Colour
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.scan import Scan
from scanmend.app.visualization.instance_colours import has_contrast
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.view_3d import View3D

_COLOURS = (255, 255, 255), (255, 0, 200)
"""The first, unless the image under the mask is too similar to it."""
_FILL_ALPHA = 96
_TARGET_POINT_COUNT = 1500


@dataclass(frozen=True, eq=False)
class MaskPreview(Overlay):
    """A translucent overlay of a mask: an image of its bounding box in 2D, and sampled points in 3D."""

    image: QImage
    box: Box
    points: np.ndarray
    """N x 3 points sampled from the mask, in metres in the camera frame."""
    colour: Colour

    @classmethod
    def from_mask(cls, mask: np.ndarray, scan: Scan | None, background: np.ndarray | None) -> Self | None:
        """Create the preview of the H x W boolean `mask`, or return None if it is empty.

        `scan` gives the 3D points, and `background` is the H x W x 4 photo to stand out from, if one is displayed.
        """
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return None
        cropped_mask = mask[y : y + height, x : x + width].view(np.uint8)
        boundary = cropped_mask > cv2.erode(cropped_mask, np.ones((3, 3), np.uint8), borderValue=(0,))
        mean_colour = (
            (0, 0, 0) if background is None else cv2.mean(background[y : y + height, x : x + width], cropped_mask)[:3]
        )
        colour = next((colour for colour in _COLOURS if has_contrast(colour, mean_colour)), _COLOURS[0])
        palette = np.array([(0, 0, 0, 0), (*colour, _FILL_ALPHA), (*colour, 255)], np.uint8)
        colours = palette[cropped_mask + boundary]
        image = QImage(colours.data, width, height, QImage.Format.Format_RGBA8888).copy()
        pixels = np.flatnonzero(mask & scan.valid) if scan else np.zeros(0, int)
        points = scan.get_points_at(pixels[:: len(pixels) // _TARGET_POINT_COUNT | 1]) if scan else np.zeros((0, 3))
        return cls(image, (x, y, width, height), points, colour)

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if isinstance(view, ImageView):
            painter.drawImage(view.map_box_to_widget(self.box), self.image)
        elif isinstance(view, View3D) and view.orbit:
            painter.setPen(create_pen(QColor(*self.colour), 2))
            positions = view.orbit.project_points(self.points, view.width(), view.height())[0]
            painter.drawPoints(QPolygonF([QPointF(x, y) for x, y in positions.tolist()]))
