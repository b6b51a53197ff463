"""The Measure tool."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter

from scanmend.app.core.scan import Scan
from scanmend.app.inspection.line_measurement import LineMeasurement, measure_line
from scanmend.app.inspection.named_measurements import Measurement, MeasurementKind
from scanmend.widgets.plugins.inspection.results import ResultDock, ResultInputs
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.tools.tool import Gesture
from scanmend.widgets.views.base import View, draw_text_label

_END_MARKER_RADIUS = 4.0


class MeasureLine(Gesture):
    """Measures a distance. The line stays visible until the next gesture, with rings at the measured points."""

    def __init__(self, results: ResultDock, editing: EditSession, view: View, has_modifier: bool) -> None:
        super().__init__(editing, view, has_modifier)
        self._results = results
        self._requested_pixels: list[int | None] = []
        self._measurement: LineMeasurement | None = None

    def on_press(self, xy: np.ndarray) -> None:
        self._requested_pixels = [self.view.pick_pixel(xy)]
        self.on_drag(xy)

    def on_drag(self, xy: np.ndarray) -> None:
        start, end = self._requested_pixels[0], self.view.pick_pixel(xy)
        self._requested_pixels = [start, end]
        if start is None or end is None or not self.scan.is_calibrated:
            self._measurement = None
        else:
            self._measurement = measure_line(self.scan, start, end)

    def on_release(self) -> bool:
        self._show_profile()
        return False

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        requested_ends = self._locate_pixels(self._requested_pixels)
        measured_ends = self._locate_pixels(self._measurement.end_pixels if self._measurement else ())
        if len(measured_ends) == 2:
            painter.drawLine(*measured_ends)
        for position in measured_ends:
            painter.drawEllipse(position, _END_MARKER_RADIUS, _END_MARKER_RADIUS)
        if len(requested_ends) == 2 and requested_ends != measured_ends:
            dotted_pen = painter.pen()
            dotted_pen.setStyle(Qt.PenStyle.DotLine)
            painter.setPen(dotted_pen)
            painter.drawLine(*requested_ends)
        if anchor := (requested_ends[-1] if requested_ends else pointer):
            values, warnings = _format_measurement(self.scan, self._measurement)
            text = "\n".join([*warnings, " · ".join(values)])
            max_x = self.view.width() - painter.fontMetrics().size(0, text).width() - 8
            draw_text_label(painter, QPointF(max(min(anchor.x() + 12, max_x), 4), anchor.y() + 8), text)

    def _show_profile(self) -> None:
        """Show the measurement in the dock, with the coordinates of the ends if either was moved."""
        measurement = self._measurement
        ends = Measurement(MeasurementKind.DISTANCE, np.array(measurement.end_pixels)) if measurement else None
        if not self._results.begin_result(ResultInputs(self.scan, measurement=ends)):
            return
        values, warnings = _format_measurement(self.scan, measurement)
        if measurement and warnings:
            start, end = (", ".join(f"{1000 * value:.1f}" for value in point) for point in measurement.points[[0, -1]])
            values.append(f"From ({start}) to ({end}) mm")
        distances, depths = measurement.profile if measurement else (np.zeros(0), np.zeros(0))
        self._results.panel.show_profile("\n".join([*warnings, *values]), 1000 * distances, 1000 * depths)

    def _locate_pixels(self, pixels: Iterable[int | None]) -> list[QPointF]:
        coordinates = (self.view.locate_pixel(pixel) for pixel in pixels if pixel is not None)
        return [self.view.map_to_position(xy) for xy in coordinates if xy is not None]


def _format_measurement(scan: Scan, measurement: LineMeasurement | None) -> tuple[list[str], list[str]]:
    """Return the measured values, and a warning for each end that had to be moved."""
    if not scan.is_calibrated:
        return ["Measuring needs the true camera.\nChoose Scan > Camera and unit."], []
    if measurement is None:
        return ["No distance: drag between two points that have depth."], []
    offset = 1000 * measurement.offset
    values = [f"{np.linalg.norm(offset):.1f} mm"]
    values += [f"d{axis} {length:+.1f}" for axis, length in zip("XYZ", offset, strict=True)]
    counts = zip(("start", "end"), measurement.skipped_counts, strict=True)
    return values, [f"Shortened by {count} px: the {end} has no depth." for end, count in counts if count]
