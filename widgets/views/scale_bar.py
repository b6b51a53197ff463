"""The scale bar in the corner of a 3D view."""

import math

from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter

from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.widgets.style.theme import TEXT
from scanmend.widgets.views.base import create_pen

_MAX_BAR_LENGTH_PX = 110


def draw_scale_bar(painter: QPainter, orbit: OrbitCamera, width: int, height: int) -> None:
    """Draw a scale bar in a view of `width` x `height` screen pixels.

    The scale is valid at the depth of `orbit.target`. World units are metres.
    """
    pixels_per_mm = orbit.compute_intrinsics(width, height).fx / orbit.distance / 1000
    decade = 10 ** math.floor(math.log10(_MAX_BAR_LENGTH_PX / pixels_per_mm))
    bar_length_mm = max(
        mantissa * decade for mantissa in (0.5, 1, 2, 5) if mantissa * decade * pixels_per_mm <= _MAX_BAR_LENGTH_PX
    )
    end = QPointF(width - 14, height - 12)
    start = end - QPointF(bar_length_mm * pixels_per_mm, 0)
    painter.setPen(create_pen(TEXT, 2))
    painter.drawLine(start, end)
    painter.drawText(start - QPointF(0, 5), f"{bar_length_mm:g} mm")
