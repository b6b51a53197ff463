"""The 2D view. It paints directly from the canvas's memory, and repaints only the changed region."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QTransform

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.core.layer_metadata import Box
from scanmend.app.editing import selection
from scanmend.app.io.labels.polygons import fill_polygon
from scanmend.widgets.views.base import View, draw_message
from scanmend.widgets.views.canvas import Canvas

_MIN_ZOOM_MARGIN_PX = 40
"""The minimum margin, in image pixels, around a box that is zoomed to."""
_MIN_VISIBLE_WIDTH_PX = 4
"""The visible width, in image pixels, at the maximum zoom."""
_MAX_VISIBLE_WIDTH_RATIO = 20
"""The visible width, relative to the image's longer edge, at the minimum zoom."""


class ImageView(View):
    """A 2D view. Its viewpoint is the rectangle, in image pixels, that must be visible."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(canvas)
        self.visible_rect = QRectF(0, 0, 1, 1)
        self._shape = 0, 0
        canvas.pixels_changed.connect(self._on_pixels_changed)
        canvas.overlay_changed.connect(self._on_overlay_changed)
        self._on_pixels_changed(None)

    @property
    def viewpoint(self) -> QRectF:
        return self.visible_rect

    def fit_to_content(self) -> None:
        self.set_viewpoint(QRectF(0, 0, self._shape[1] or 1, self._shape[0] or 1))

    def set_viewpoint(self, rect: QRectF) -> None:
        """Make at least `rect`, in image pixels, visible at any widget size."""
        self.visible_rect = rect
        self.update()

    def zoom_to_box(self, box: Box) -> None:
        """Zoom to `box`, which is (x, y, width, height) in image pixels."""
        margin = max(*box[2:], _MIN_ZOOM_MARGIN_PX)
        self.set_viewpoint(QRectF(*box).adjusted(-margin, -margin, margin, margin))

    def get_transform(self) -> QTransform:
        """Return the transform from image coordinates to widget positions."""
        scale = min(self.width() / self.visible_rect.width(), self.height() / self.visible_rect.height())
        offset = QRectF(self.rect()).center() - self.visible_rect.center() * scale
        return QTransform(scale, 0, 0, scale, offset.x(), offset.y())

    def map_to_coordinates(self, position: QPointF) -> np.ndarray:
        return np.array(self.get_transform().inverted()[0].map(position).toTuple())

    def map_to_position(self, xy: np.ndarray) -> QPointF:
        return self.get_transform().map(QPointF(*xy))

    def map_box_to_widget(self, box: Box) -> QRectF:
        """Convert `box`, which is (x, y, width, height) in image pixels, to a rectangle in the widget."""
        return self.get_transform().mapRect(QRectF(*box))

    def locate_pixel(self, pixel: int) -> np.ndarray | None:
        return np.array(divmod(pixel, self._shape[1])[::-1]) + 0.5

    def pick_pixel(self, xy: np.ndarray) -> int | None:
        is_inside = self.canvas.image and 0 <= xy[0] < self._shape[1] and 0 <= xy[1] < self._shape[0]
        return int(xy[1]) * self._shape[1] + int(xy[0]) if is_inside else None

    def get_stroke_pixels(
        self, start: np.ndarray, end: np.ndarray, diameter: float, *, include_occluded: bool
    ) -> np.ndarray:
        return selection.select_stroke(self._shape, start, end, diameter)

    def get_polygon_pixels(self, vertices: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        return fill_polygon(vertices, self._shape)

    def drag_viewpoint(self, offset: QPointF, *, pan: bool) -> None:
        self._move_viewpoint(self.visible_rect.translated(-offset / self.get_transform().m11()))

    def zoom_at_position(self, factor: float, position: QPointF) -> None:
        rect, anchor = self.visible_rect, QPointF(*self.map_to_coordinates(position))
        if _MIN_VISIBLE_WIDTH_PX < rect.width() * factor < _MAX_VISIBLE_WIDTH_RATIO * max(self._shape):
            self._move_viewpoint(QRectF(anchor + (rect.topLeft() - anchor) * factor, rect.size() * factor))

    def _move_viewpoint(self, rect: QRectF) -> None:
        self.set_viewpoint(rect)
        self.viewpoint_changed.emit(rect)

    def _on_overlay_changed(self, _name: str) -> None:
        self.update()

    def _on_pixels_changed(self, indices: np.ndarray | None) -> None:
        if self.canvas.image and len(self.canvas.image.shape) != 2:
            return  # a point cloud has no 2D pane
        if indices is not None:
            rows, columns = np.divmod(indices.astype(np.int32), self._shape[1])
            dirty_rect = QRectF(QPointF(columns.min() - 1, rows.min() - 1), QPointF(columns.max() + 2, rows.max() + 2))
            self.update(self.get_transform().mapRect(dirty_rect).toAlignedRect())
            return
        if (image := self.canvas.image) and image.shape != self._shape:
            self._shape = image.shape[0], image.shape[1]
            self.fit_to_content()
        self.update()

    def paintEvent(self, _event: object) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(*BACKGROUND_COLOUR))
            if self.canvas.image is None:
                draw_message(painter, QRectF(self.rect()), self.canvas.message)
                return
            transform, pixels = self.get_transform(), self.canvas.pixels
            image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBX8888)
            painter.setRenderHint(
                QPainter.RenderHint.SmoothPixmapTransform, transform.m11() * self.devicePixelRatioF() < 1
            )
            painter.drawImage(transform.mapRect(QRectF(image.rect())), image)
            self.paint_overlays(painter)
