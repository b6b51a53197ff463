"""Numbered markers at elements of a layer, in the 2D and the 3D views."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.layer_metadata import Box
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.style import theme
from scanmend.widgets.views.base import View, create_pen
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.presenter import Presenter

_STEM_OFFSET = QPointF(10, -14)
_HEIGHT_PX = 18
_MAX_TEXT_WIDTH_PX = 190


@dataclass(frozen=True)
class Pin:
    """A marker with the plain `text` at the flat `index` of `layer`."""

    layer: str
    index: int
    text: str
    colour: str
    box: Box | None = None
    """A rectangle of scan pixels that 2D views outline too."""


@dataclass(frozen=True)
class _PinOverlay(Overlay):
    presenter: Presenter
    pins: tuple[Pin, ...]
    is_foreground = True

    def paint(self, painter: QPainter, view: QWidget) -> None:
        assert isinstance(view, View)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for pin in self.pins:
            if pin.box and isinstance(view, ImageView):
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.setPen(create_pen(pin.colour, 1.5))
                painter.drawRect(view.map_box_to_widget(pin.box).adjusted(-2, -2, 2, 2))
            if (xy := self.presenter.locate_element(view, pin.layer, pin.index)) is not None:
                _paint_pin(painter, view.map_to_position(xy), pin)


def _paint_pin(painter: QPainter, position: QPointF, pin: Pin) -> None:
    metrics, corner = painter.fontMetrics(), position + _STEM_OFFSET
    text = metrics.elidedText(" ".join(pin.text.split()), Qt.TextElideMode.ElideRight, _MAX_TEXT_WIDTH_PX)
    area = QRectF(
        corner.x() - _HEIGHT_PX / 2, corner.y() - _HEIGHT_PX, metrics.horizontalAdvance(text) + 12, _HEIGHT_PX
    )
    for colour, width in ((theme.FIELD, 3.5), (pin.colour, 1.5)):
        painter.setPen(create_pen(colour, width))
        painter.drawLine(position, corner)
    painter.setPen(create_pen(theme.FIELD))
    painter.setBrush(QColor(pin.colour))
    painter.drawEllipse(position, 3.5, 3.5)
    painter.drawRoundedRect(area, _HEIGHT_PX / 2, _HEIGHT_PX / 2)
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)


class PinDisplay:
    """Shows one named set of pins in the views of the current task."""

    def __init__(self, context: AppContext, name: str) -> None:
        self.presenters_by_task: dict[str, Presenter] = {}
        self._context, self._name = context, name

    @property
    def presenter(self) -> Presenter:
        """The presenter of the current task."""
        return self.presenters_by_task[self._context.predictor.task]

    def show_pins(self, pins: list[Pin]) -> None:
        """Replace the displayed pins. Call it after every redraw, because a new image removes a canvas's overlays."""
        overlay = _PinOverlay(self.presenter, tuple(pins)) if pins else None
        for group in self.presenter.view_groups:
            for view in group:
                view.canvas.set_overlay(self._name, overlay)

    def zoom_to_elements(self, indices: np.ndarray, shape: tuple[int, ...]) -> None:
        """Zoom every view to the flat `indices` of a layer of `shape`."""
        if len(shape) == 1:
            for view in self._context.scan_presenter.cloud_views:
                view.zoom_to_points(indices)
        else:
            self.presenter.zoom_to_box(compute_box(indices, shape))


def compute_box(indices: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the minimum corner and the size of the flat `indices` in `shape`. For an image, x comes first."""
    coordinates = np.array(np.unravel_index(indices, shape))[:: -1 if len(shape) == 2 else 1]
    return (*coordinates.min(axis=1).tolist(), *(np.ptp(coordinates, axis=1) + 1).tolist())
