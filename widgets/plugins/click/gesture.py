"""The Click tool's gesture: a click is a point prompt, and a drag is a box prompt."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from scanmend.widgets.plugins.click.applier import MaskApplier
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.tools.tool import Gesture
from scanmend.widgets.views.base import View

_MIN_BOX_DRAG_PX = 8
"""The minimum drag distance that makes a box prompt instead of a point prompt."""


class PromptGesture(Gesture):
    """Passes its prompt to `applier`. With the modifier, a click corrects the last mask."""

    def __init__(self, applier: MaskApplier, editing: EditSession, view: View, has_modifier: bool) -> None:
        super().__init__(editing, view, has_modifier)
        self._applier = applier

    def on_release(self) -> bool:
        corners = self.path[0], self.path[-1]
        if (
            self.view.map_to_position(corners[0]) - self.view.map_to_position(corners[1])
        ).manhattanLength() < _MIN_BOX_DRAG_PX:
            if (pixel := self.view.pick_pixel(corners[0])) is not None:
                self._applier.segment_at_pixel(pixel, is_correction=self.has_modifier, view=self.view)
        else:
            (left, top), (right, bottom) = corners
            vertices = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            self._applier.segment_in_box(self.view.get_polygon_pixels(vertices, include_occluded=False), self.view)
        return True

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        painter.drawRect(QRectF(self.view.map_to_position(self.path[0]), self.view.map_to_position(self.path[-1])))
