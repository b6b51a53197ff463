"""Opens one photo of the mosaic for editing its mask."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QRectF, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.core.layer_metadata import Box
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView

_MAX_SIZE_PX = 8192
"""The longer side at which a photo is displayed. Qt rasterises larger images slowly."""
_SURROUNDING_OPACITY = 225
"""Of the background colour over the other photos, out of 255."""


@dataclass(frozen=True, eq=False)
class _PhotoOverlay(Overlay):
    """Dims all but one tile, and draws that photo at full size under its mask."""

    is_background = True
    box: Box
    pixels: np.ndarray | None
    """H x W x 4 RGBA, or None until they are read."""

    def paint(self, painter: QPainter, view: QWidget) -> None:
        assert isinstance(view, ImageView)
        tile, surroundings = view.map_box_to_widget(self.box), QPainterPath()
        surroundings.addRect(QRectF(view.rect()))
        surroundings.addRect(tile)
        painter.fillPath(surroundings, QColor(*BACKGROUND_COLOUR, _SURROUNDING_OPACITY))
        if self.pixels is None:
            return
        height, width = self.pixels.shape[:2]
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, tile.width() < width)
        painter.fillRect(tile, QColor(*BACKGROUND_COLOUR))
        painter.drawImage(tile, QImage(self.pixels.data, width, height, QImage.Format.Format_RGBA8888))
        if (values := view.canvas.values) is not None:
            x, y, width, height = self.box
            colours = view.canvas.colour_table.take(values[y : y + height, x : x + width], axis=0)
            painter.drawImage(tile, QImage(colours.data, width, height, QImage.Format.Format_RGBA8888_Premultiplied))


class PhotoViewer(QObject):
    """Holds which photo of the current image set is open, and shows it alone in the mosaic's view."""

    changed = Signal()

    def __init__(self, workspace: Workspace, display: Display, mosaic_view: ImageView) -> None:
        super().__init__(mosaic_view)
        self.index: int | None = None
        """The index of the open photo."""
        self._workspace, self._display, self._view = workspace, display, mosaic_view
        self._previous_layout, self._document = display.style.view_layout, workspace.document
        workspace.item_changed.connect(self._close_if_replaced)

    @property
    def box(self) -> Box | None:
        """The open photo's (x, y, width, height) in the mosaic."""
        image_set = self._workspace.image_set
        if self.index is None or image_set is None or self.index >= len(image_set.photos):
            return None
        return image_set.tiles[image_set.photos[self.index].name]

    def open_photo(self, index: int | None) -> None:
        """Fill the window with the photo at `index`, or return to the mosaic and the previous layout if it is None."""
        image_set, display = self._workspace.image_set, self._display
        if index == self.index:
            return
        if self.index is None:
            self._previous_layout = display.style.view_layout
        self.index, self._document = index, self._workspace.document
        if index is None or image_set is None or (box := self.box) is None:
            self._view.canvas.set_overlay("photo", None)
            self._view.fit_to_content()
            view_layout = display.style.view_layout
            display.update_style(view_layout=self._previous_layout if view_layout == "image" else view_layout)
        else:
            overlay, photo = _PhotoOverlay(box, None), image_set.photos[index]
            self._view.canvas.set_overlay("photo", overlay)
            self._view.set_viewpoint(QRectF(*box))
            display.update_style(view_layout="image")
            scale = min(_MAX_SIZE_PX / max(photo.full_size), 1)
            size = round(photo.full_size[0] * scale), round(photo.full_size[1] * scale)
            self._workspace.background_worker.submit_request(
                "photo", lambda: np.ascontiguousarray(photo.read_pixels(size)), partial(self._show_pixels, overlay)
            )
        self.changed.emit()

    def step_photo(self, offset: int) -> None:
        """Open the photo that is `offset` after the open one, wrapping around."""
        if self.index is not None and (image_set := self._workspace.image_set):
            self.open_photo((self.index + offset) % len(image_set.photos))

    def _show_pixels(self, overlay: _PhotoOverlay, pixels: np.ndarray) -> None:
        if self._view.canvas.overlays.get("photo") is overlay:
            self._view.canvas.set_overlay("photo", _PhotoOverlay(overlay.box, pixels))

    def _close_if_replaced(self) -> None:
        if self._document is not self._workspace.document:
            self.open_photo(None)
