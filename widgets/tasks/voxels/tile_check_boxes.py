"""The check box and name that are drawn on each image of a mosaic."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.core.layer_metadata import Box
from scanmend.widgets.style.theme import ACCENT, BUTTON, TEXT, WARNING
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView

_MIN_CAPTIONED_WIDTH_PX = 160


@dataclass(frozen=True)
class TileCheckBoxes(Overlay):
    """An overlay that marks which images the reconstruction uses."""

    tiles: tuple[tuple[str, Box, bool], ...]
    """Each image's name, its (x, y, width, height) in the mosaic, and whether it is used."""
    dropped_indices: tuple[int, ...] = ()
    """The images that cannot be used, because they have no camera."""

    def paint(self, painter: QPainter, view: QWidget) -> None:
        assert isinstance(view, ImageView)
        for index, (name, box, is_used) in enumerate(self.tiles):
            tile, is_dropped = view.map_box_to_widget(box), index in self.dropped_indices
            _draw_check_box(painter, tile, name, is_used and not is_dropped)
            if is_dropped:
                _draw_dropped_label(painter, tile)


def _draw_dropped_label(painter: QPainter, tile: QRectF) -> None:
    painter.setPen(create_pen(WARNING, 2))
    painter.drawRect(tile.adjusted(1, 1, -1, -1))
    text = "Dropped: no camera" if tile.width() > _MIN_CAPTIONED_WIDTH_PX else "Dropped"
    label = painter.boundingRect(tile, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, text)
    painter.fillRect(label.adjusted(-4, 0, 4, 0), WARNING)
    painter.setPen(create_pen("#101418"))
    painter.drawText(label, text)


def _draw_check_box(painter: QPainter, tile: QRectF, name: str, is_used: bool) -> None:
    box = QRectF(tile.left() + 3, tile.top() + 3, 13, 13)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillRect(box, ACCENT if is_used else BUTTON)
    if is_used:
        painter.setPen(create_pen("#101418", 2))
        painter.drawPolyline([box.topLeft() + QPointF(x, y) for x, y in ((3, 7), (5.5, 10), (10, 3))])
    if tile.width() > _MIN_CAPTIONED_WIDTH_PX:
        caption = painter.boundingRect(box.adjusted(17, 0, tile.width() - 24, 0), Qt.AlignmentFlag.AlignVCenter, name)
        painter.fillRect(caption.adjusted(-2, 0, 2, 0), QColor(*BACKGROUND_COLOUR, 170))
        painter.setPen(create_pen(TEXT))
        painter.drawText(caption, Qt.AlignmentFlag.AlignVCenter, name)
