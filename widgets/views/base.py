"""The base class of the 2D and 3D views, so that each tool and overlay is written once for both."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QLabel, QSizePolicy, QVBoxLayout, QWidget

from scanmend.widgets.style import theme
from scanmend.widgets.views.canvas import Canvas

_MIN_VIEW_SIZE_PX = 80
_MESSAGE_MARGIN_PX = 24
_MAX_LABEL_SIZE = QPointF(400, 200)
_LABEL_BACKGROUND = QColor(26, 29, 34, 215)


class View(QWidget):
    """A widget that displays a canvas.

    A position is a `QPointF` in the widget. Coordinates are an (x, y) array: in image pixels for a 2D view, and equal
    to the position for a 3D view. A pixel is a flat index into the canvas image.
    """

    viewpoint_changed = Signal(object)
    """Emitted with the new `viewpoint` when the user pans, orbits or zooms."""
    is_2d = True
    """Whether this is a 2D view."""
    size_option = "size"
    """The name of the tool option that gives the brush diameter in this view."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self.canvas = canvas
        self.paint_pointer: Callable[[QPainter], None] = lambda _: None
        """A callback that paints the pointer and the active gesture above all overlays."""
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(_MIN_VIEW_SIZE_PX, _MIN_VIEW_SIZE_PX)

    @property
    def viewpoint(self) -> Any:
        """The value that `set_viewpoint` takes to show the same region in another view of this class."""
        raise NotImplementedError

    def set_viewpoint(self, viewpoint: Any, /) -> None:
        """Set the viewpoint without emitting `viewpoint_changed`."""
        raise NotImplementedError

    def fit_to_content(self) -> None:
        """Set a viewpoint from which the whole content is visible."""

    def drag_viewpoint(self, offset: QPointF, *, pan: bool) -> None:
        """Apply a mouse drag of `offset` screen pixels. A 3D view orbits unless `pan` is true."""
        raise NotImplementedError

    def zoom_at_position(self, factor: float, position: QPointF) -> None:
        """Zoom about the widget `position`. A `factor` below 1 zooms in."""
        raise NotImplementedError

    def map_to_coordinates(self, position: QPointF) -> np.ndarray:
        """Convert a widget `position` to (x, y) view coordinates."""
        return np.array(position.toTuple())

    def map_to_position(self, xy: np.ndarray) -> QPointF:
        """Convert the view coordinates `xy` to a widget position."""
        return QPointF(*xy)

    def locate_pixel(self, pixel: int) -> np.ndarray | None:
        """Return the view coordinates of the flat index `pixel`, or None if it cannot be projected."""
        return None

    def pick_pixel(self, xy: np.ndarray) -> int | None:
        """Return the flat pixel index at the view coordinates `xy`, or None if there is none."""
        return None

    def get_stroke_pixels(
        self, start: np.ndarray, end: np.ndarray, diameter: float, *, include_occluded: bool
    ) -> np.ndarray:
        """Return the flat pixel indices under a stroke from `start` to `end`.

        `start`, `end` and `diameter` are in view coordinates. In 3D, `include_occluded` adds the hidden points.
        """
        raise NotImplementedError

    def get_polygon_pixels(self, vertices: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        """Return the flat pixel indices inside the polygon `vertices`, N x 2 in view coordinates."""
        raise NotImplementedError

    def clip_pixels(self, indices: np.ndarray) -> np.ndarray:
        """Return the flat `indices` without those that this view clips. A tool that grows a region applies it."""
        return indices

    def on_edit_committed(self) -> None:
        """Release any state that was cached for the duration of a stroke."""

    def paint_overlays(self, painter: QPainter) -> None:
        """Paint the canvas's overlays, background ones first, and then the pointer."""
        for overlay in sorted(
            self.canvas.overlays.values(), key=lambda overlay: (not overlay.is_background, overlay.is_foreground)
        ):
            painter.save()
            overlay.paint(painter, self)
            painter.restore()
        self.paint_pointer(painter)


def create_pen(colour: QColor | str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    """Create a cosmetic pen: `width` is in screen pixels at any zoom."""
    cosmetic_pen = QPen(QColor(colour), width, style)
    cosmetic_pen.setCosmetic(True)
    return cosmetic_pen


def draw_message(painter: QPainter, area: QRectF, message: str) -> None:
    """Draw `message` centred and wrapped in `area`."""
    painter.setPen(QColor(theme.MUTED))
    margin = _MESSAGE_MARGIN_PX
    text_area = area.adjusted(margin, margin, -margin, -margin)
    painter.drawText(text_area, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, message)


def draw_text_label(painter: QPainter, top_left: QPointF, text: str) -> None:
    """Draw `text` in white on a dark background, at the widget position `top_left`."""
    area = painter.boundingRect(QRectF(top_left, top_left + _MAX_LABEL_SIZE), text).adjusted(-4, -2, 4, 2)
    painter.fillRect(area, _LABEL_BACKGROUND)
    painter.setPen(create_pen("white"))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)


def create_captioned_pane(view: QWidget, text: str = "") -> tuple[QWidget, QLabel]:
    """Create a pane with `view` under a caption that reads `text`, and return the pane and the caption."""
    pane = QWidget()
    caption = theme.create_label(text, "caption")
    caption.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    layout = QVBoxLayout(pane)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    layout.addWidget(caption)
    layout.addWidget(view, 1)
    return pane, caption
