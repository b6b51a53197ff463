"""The key to the colours of a view."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import Colour
from scanmend.app.core.scan import Scan
from scanmend.app.visualization.overlays import DEPTH_COLORMAP, PROBABILITY_COLORMAP
from scanmend.inference.label_values import ANY_PART, ARTEFACT, UNKNOWN, UNKNOWN_PART
from scanmend.widgets.style.theme import TEXT
from scanmend.widgets.views.canvas import Overlay, ScanCanvas
from scanmend.widgets.views.view_3d import View3D

_MARGIN_PX = 8
_PADDING_PX = 6
_SWATCH_WIDTH_PX = 30
_BACKGROUND = QColor(26, 29, 34, 200)
_GRADIENT_STOP_COUNT = 15
_INSTANCE_SWATCH_COUNT = 5
_SURFACE_GREY = 150
"""The base colour over which the swatch of a translucent label is blended."""

type LegendEntry = tuple[str, tuple[Colour, ...]]
"""A text, and the colours of its swatch from left to right."""


@dataclass(frozen=True)
class Legend(Overlay):
    """A list of colours in the top right corner of a 3D view, or of the 2D view if `is_in_2d`."""

    entries: tuple[LegendEntry, ...]
    is_in_2d: bool = False

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if not (self.is_in_2d or isinstance(view, View3D)) or not self.entries:
            return
        metrics = painter.fontMetrics()
        row_height = metrics.height() + 2
        width = max(metrics.horizontalAdvance(text) for text, _ in self.entries) + _SWATCH_WIDTH_PX + 3 * _PADDING_PX
        left = view.width() - _MARGIN_PX - width
        painter.fillRect(QRectF(left, _MARGIN_PX, width, len(self.entries) * row_height + _PADDING_PX), _BACKGROUND)
        painter.setPen(QColor(TEXT))
        for row, (text, colours) in enumerate(self.entries):
            top, step = _MARGIN_PX + _PADDING_PX / 2 + row * row_height, _SWATCH_WIDTH_PX / len(colours)
            for index, colour in enumerate(colours):
                swatch = QRectF(left + _PADDING_PX + index * step, top + 4, step, row_height - 8)
                painter.fillRect(swatch, QColor(*colour))
            text_area = QRectF(left + _SWATCH_WIDTH_PX + 2 * _PADDING_PX, top, width, row_height)
            painter.drawText(text_area, Qt.AlignmentFlag.AlignVCenter, text)


def list_base_entries(canvas: ScanCanvas, display_mode: str) -> list[LegendEntry]:
    """Return the entry of the colour map of `display_mode`, if it has one."""
    if display_mode == "probability":
        return [("probability 0 to 1", _sample_colormap(PROBABILITY_COLORMAP))]
    if display_mode == "normals":
        return [("normal x, y, z", ((255, 128, 128), (128, 255, 128), (128, 128, 255)))]
    if display_mode != "depth":
        return []
    if not isinstance(canvas.image, Scan):
        return [("near to far", _sample_colormap(DEPTH_COLORMAP))]
    near, far = canvas.image.depth_range
    return [(f"{1000 * near:,.0f} to {1000 * far:,.0f} mm", _sample_colormap(DEPTH_COLORMAP))]


def list_label_entries(canvas: ScanCanvas, layer_name: str) -> list[LegendEntry]:
    """Return the entries of the values that `canvas` blends over its base colours, which belong to `layer_name`."""
    if canvas.values is None:
        return []
    values_by_text: dict[str, list[int]] = (
        {layer_name: [ARTEFACT], "unknown": [UNKNOWN]}
        if canvas.values.dtype == np.uint8
        else {layer_name: [*range(1, _INSTANCE_SWATCH_COUNT + 1)], "any part": [ANY_PART], "unknown": [UNKNOWN_PART]}
    )
    entries = []
    for text, values in values_by_text.items():
        colours = canvas.colour_table[values].astype(int)  # premultiplied
        if colours[:, 3].any() and canvas.hidden_value not in values:
            entries.append((text, _convert_colours(colours[:, :3] + _SURFACE_GREY * (255 - colours[:, 3:]) // 255)))
    return entries


def _sample_colormap(colormap: np.ndarray) -> tuple[Colour, ...]:
    return _convert_colours(colormap[np.linspace(1, 255, _GRADIENT_STOP_COUNT).astype(int), :3])


def _convert_colours(colours: np.ndarray) -> tuple[Colour, ...]:
    return tuple((red, green, blue) for red, green, blue in colours.tolist())
