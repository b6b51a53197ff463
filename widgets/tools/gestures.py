"""Gestures for any canvas image. Each converts presses and drags to a set of pixels, and paints it."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter, QPolygonF

from scanmend.app.core.layer_metadata import Box
from scanmend.app.editing import selection
from scanmend.app.io.labels.polygons import round_box
from scanmend.widgets.tools.options import INCLUDE_OCCLUDED
from scanmend.widgets.tools.tool import Gesture

HANDLE_RADIUS_PX = 7
"""The distance in screen pixels within which an edge or a vertex can be grabbed."""


class Brush(Gesture):
    """Paints while it is dragged. The whole stroke is one undo step."""

    def on_press(self, xy: np.ndarray) -> None:
        self.path = [xy]
        self.on_drag(xy)

    def on_drag(self, xy: np.ndarray) -> None:
        indices = self.get_stroke_pixels(xy)
        self.path = [xy]
        self.paint_pixels(indices, commit=False)

    def get_stroke_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Return the flat pixel indices under the stroke from the previous position to the view coordinates `xy`."""
        diameter = self.editing.options[self.view.size_option]
        return self.view.get_stroke_pixels(
            self.path[0], xy, diameter, include_occluded=INCLUDE_OCCLUDED.get_value(self.editing)
        )

    def on_release(self) -> bool:
        self.editing.commit_edit()
        return True


class Lasso(Gesture):
    """Paints the pixels inside a freehand contour."""

    def get_enclosed_pixels(self) -> np.ndarray:
        """Return the flat pixel indices inside `path`."""
        return self.view.get_polygon_pixels(
            np.array(self.path), include_occluded=INCLUDE_OCCLUDED.get_value(self.editing)
        )

    def on_release(self) -> bool:
        self.on_confirm()
        return True

    def on_confirm(self) -> None:
        if len(self.path) > 2:
            self.paint_pixels(self.get_enclosed_pixels())


class Polygon(Lasso):
    """A lasso whose vertices are clicked. A click on the first vertex closes it."""

    def on_press(self, xy: np.ndarray) -> None:
        map_to_position = self.view.map_to_position
        self._is_closed = (
            len(self.path) > 2
            and (map_to_position(xy) - map_to_position(self.path[0])).manhattanLength() < HANDLE_RADIUS_PX
        )
        if not self._is_closed:
            self.path.append(xy)

    def on_drag(self, xy: np.ndarray) -> None:
        if self.path and not self._is_closed:
            self.path[-1] = xy

    def on_release(self) -> bool:
        return self._is_closed and super().on_release()

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        vertices = [self.view.map_to_position(xy) for xy in self.path]
        painter.drawPolyline(QPolygonF([*vertices, *([pointer] if pointer else [])]))
        for vertex in vertices:
            painter.drawEllipse(vertex, 2.5, 2.5)


class ScreenBox(Lasso):
    """A lasso that is the rectangle between the first and the last position."""

    def get_vertices(self) -> np.ndarray:
        """Return the 4 x 2 corners in view coordinates."""
        (x0, y0), (x1, y1) = self.path[0], self.path[-1]
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])

    def on_confirm(self) -> None:
        if np.all(self.path[0] != self.path[-1]):
            include_occluded = INCLUDE_OCCLUDED.get_value(self.editing)
            self.paint_pixels(self.view.get_polygon_pixels(self.get_vertices(), include_occluded=include_occluded))

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        painter.drawPolygon(QPolygonF([self.view.map_to_position(xy) for xy in self.get_vertices()]))


class Rectangle(Gesture):
    """Paints a rectangle that is dragged in a 2D view."""

    def on_press(self, xy: np.ndarray) -> None:
        self.edges = np.tile(xy, 2)
        """(x0, y0, x1, y1) in image coordinates, in either order along each axis."""
        self.dragged_edges = np.array([False, False, True, True])
        """A mask of the `edges` that follow the pointer."""

    def on_drag(self, xy: np.ndarray) -> None:
        self.edges = np.where(self.dragged_edges, np.tile(xy, 2), self.edges)

    def on_release(self) -> bool:
        corners = self.edges.reshape(2, 2)
        box = round_box(*corners.min(axis=0), *corners.max(axis=0))
        if min(box[2:]):
            self.on_box_drawn(box)
        return True

    def on_box_drawn(self, box: Box) -> None:
        """Handle the finished `box`, which is (x, y, width, height) in image pixels."""
        assert self.view.canvas.image
        self.paint_pixels(selection.select_rectangle(self.view.canvas.image.shape, box))

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        painter.drawRect(QRectF(*(self.view.map_to_position(corner) for corner in self.edges.reshape(2, 2))))


class Click(Gesture):
    """Acts on the clicked pixel. Dragging moves the viewpoint instead."""

    is_draggable = False

    def on_release(self) -> bool:
        if (pixel := self.view.pick_pixel(self.path[0])) is not None:
            self.on_click(pixel)
        return True

    def on_click(self, pixel: int) -> None:
        """Handle a click on the flat index `pixel`."""
        raise NotImplementedError
