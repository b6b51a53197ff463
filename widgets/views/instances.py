"""Drawing of an instance layer, such as parts, over a scan: colours, contours, names and boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PySide6.QtCore import QObject, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPixmap, QPolygonF
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import Colour
from scanmend.app.core.labels import Labels, get_ground_truth
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.parts import DEFAULT_CLASS, Part, measure_parts
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scores import Scores
from scanmend.app.visualization.instance_colours import assign_distinct_colours, assign_matched_colours
from scanmend.app.visualization.overlays import build_overlay_table, compute_error_map
from scanmend.widgets.session.display import Style
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.views.base import create_pen, draw_text_label
from scanmend.widgets.views.canvas import ActorBuilder, Overlay, ScanCanvas
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.layer_drawing import LayerDrawing, LayerSnapshot, OverlayMetrics
from scanmend.widgets.views.view_3d import BOX_EDGES

_SELECTION_COLOUR = (255, 255, 255)
_CONTOUR_DARKENING_PERCENT = 260
_CONTOUR_TOLERANCE_PX = 0.6
_MIN_CONTOUR_AREA_FRACTION = 0.02
"""Contours smaller than this fraction of their instance are omitted, because a scan has many small holes."""
_MIN_NAMED_WIDTH_PX = 36
"""The minimum on-screen width of an instance whose class name is drawn."""


@dataclass(frozen=True, eq=False)
class InstanceSummary:
    """The measurements, colours, contours and attributes of the instances on one canvas, keyed by instance id."""

    parts: list[Part]
    colours: dict[int, Colour]
    contours: dict[int, list[QPolygonF]]
    attributes: Mapping[int, Mapping[str, Any]]


@dataclass(frozen=True)
class _InstanceOverlay(Overlay):
    summary: InstanceSummary
    selection: tuple[int, ...]
    has_all_boxes: bool
    has_all_contours: bool
    _pixmap_cache: dict[object, QPixmap] = field(default_factory=dict, compare=False)
    """The last rendering, keyed by the view's size and zoom. Contours are slower to draw than the scan."""

    def _get_colour(self, part: Part) -> Colour:
        return _SELECTION_COLOUR if part.id in self.selection else self.summary.colours[part.id]

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if not isinstance(view, ImageView):
            return
        pixel_ratio = view.devicePixelRatioF()
        key = view.visible_rect.getRect(), view.size().toTuple(), pixel_ratio
        if key not in self._pixmap_cache:
            pixmap = QPixmap(view.size() * pixel_ratio)
            pixmap.setDevicePixelRatio(pixel_ratio)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as pixmap_painter:
                pixmap_painter.setFont(painter.font())
                self._paint_parts(pixmap_painter, view)
            self._pixmap_cache.clear()
            self._pixmap_cache[key] = pixmap
        painter.drawPixmap(0, 0, self._pixmap_cache[key])

    def _paint_parts(self, painter: QPainter, view: ImageView) -> None:
        parts = [part for part in self.summary.parts if self.has_all_contours or part.id in self.selection]
        painter.save()
        painter.setTransform(view.get_transform(), combine=True)
        for part in sorted(parts, key=lambda part: part.id in self.selection):
            is_selected = part.id in self.selection
            painter.setPen(
                create_pen("white", 2)
                if is_selected
                else create_pen(QColor(*self._get_colour(part)).darker(_CONTOUR_DARKENING_PERCENT))
            )
            for contour in self.summary.contours.get(part.id, ()):
                painter.drawPolygon(contour)
        painter.restore()
        has_several_classes = len({part.name for part in self.summary.parts}) > 1
        for part in parts:
            assert part.box
            area = view.map_box_to_widget(part.box)
            if self.has_all_boxes or not part.pixel_count:
                line_style = Qt.PenStyle.SolidLine if part.pixel_count else Qt.PenStyle.DashLine
                painter.setPen(create_pen(QColor(*self._get_colour(part)), 1, line_style))
                painter.drawRect(area)
            is_name_visible = part.id in self.selection or (has_several_classes and area.width() > _MIN_NAMED_WIDTH_PX)
            if part.name != DEFAULT_CLASS and is_name_visible:
                width = painter.fontMetrics().horizontalAdvance(part.name)
                draw_text_label(painter, area.center() - QPointF(width / 2, 7), part.name)

    def get_actor_builders(self) -> Sequence[ActorBuilder]:
        return [self._create_box_actor] if self._collect_boxes() else []

    def _collect_boxes(self) -> list[tuple[np.ndarray, Colour]]:
        parts = (part for part in self.summary.parts if self.has_all_boxes or part.id in self.selection)
        return [(part.box3d.corners, self._get_colour(part)) for part in parts if part.box3d]

    def _create_box_actor(self) -> Any:
        from scanmend.widgets.views.renderer import create_lines_actor

        boxes = self._collect_boxes()
        lines = np.concatenate([BOX_EDGES + 8 * index for index in range(len(boxes))])
        colours = np.repeat(np.array([colour for _, colour in boxes], np.uint8), 8, axis=0)
        return create_lines_actor(np.concatenate([corners for corners, _ in boxes]), lines, colours)


@lru_cache(maxsize=8)
def _build_colour_table(colours: tuple[tuple[int, Colour], ...], opacity: float) -> np.ndarray:
    default_table = build_overlay_table(PARTS.palette, opacity)
    table = default_table.copy()
    for instance_id, colour in colours:
        table[instance_id, :3] = np.array(colour) * (table[instance_id, 3] / 255)
    return default_table if np.array_equal(table, default_table) else table


def _trace_contours(instance_ids: np.ndarray, part: Part) -> list[QPolygonF]:
    """Return the simplified contours of `part` in the H x W `instance_ids`, in image coordinates."""
    assert part.box
    x, y, width, height = part.box
    mask = (instance_ids[y : y + height, x : x + width] == part.id).view(np.uint8)
    closed = cv2.morphologyEx(np.pad(mask, 2), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    contours = cv2.findContours(closed, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygons = (
        cv2.approxPolyDP(contour, _CONTOUR_TOLERANCE_PX, closed=True)
        for contour in contours
        if cv2.contourArea(contour) > _MIN_CONTOUR_AREA_FRACTION * part.pixel_count
    )
    # Subtract the 2 pixels of padding, and add 0.5 to reach the pixel centre.
    return [QPolygonF([QPointF(u + x - 1.5, v + y - 1.5) for u, v in polygon[:, 0].tolist()]) for polygon in polygons]


class InstanceDrawing(QObject, LayerDrawing):
    """Draws an instance layer. A subclass implements `compute_scores`, and may override `get_fixed_colours`."""

    error_kinds = ("right", "false", "missed", "merged", "split")
    summary_changed = Signal()
    """Emitted when `current_summary` changes."""

    def __init__(self, editing: EditSession, primary_canvas: ScanCanvas) -> None:
        super().__init__(editing)
        self._editing = editing
        self._primary_canvas = primary_canvas
        self._summaries: dict[ScanCanvas, InstanceSummary | None] = {}

    @property
    def current_summary(self) -> InstanceSummary:
        """The instances on the primary canvas."""
        return self._summaries.get(self._primary_canvas) or InstanceSummary([], {}, {}, {})

    def compute_scores(self, scan: ScanOrCloud, ground_truth: LayerSnapshot, prediction: LayerSnapshot) -> Scores:
        """Return the task's metrics for `prediction` against `ground_truth`. Runs on a worker thread."""
        raise NotImplementedError

    def get_fixed_colours(self, snapshot: LayerSnapshot, style: Style) -> dict[int, Colour]:
        """Return the colours, by instance id, that must not be assigned automatically. Runs on a worker thread."""
        return {}

    def snapshot_labels(self, labels: Labels, layer: str) -> LayerSnapshot:
        values = get_ground_truth(labels, layer)
        return LayerSnapshot(values.copy() if values is labels.get(layer) else values, labels.metadata[layer])

    def get_colour_table(self, canvas: ScanCanvas, style: Style) -> np.ndarray:
        summary = self._summaries.get(canvas)
        return _build_colour_table(tuple(summary.colours.items()) if summary else (), style.opacity * style.overlay)

    def compute_error_map(self, scan: ScanOrCloud, ground_truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return compute_error_map(ground_truth, prediction, scan.valid)

    def compute_metrics(
        self, scan: ScanOrCloud, primary: LayerSnapshot | None, prediction: LayerSnapshot | None, style: Style
    ) -> OverlayMetrics:
        primary_summary = primary and self.summarise_instances(
            scan, primary, self.get_fixed_colours(primary, style), style
        )
        prediction_summary = None
        if prediction and style.is_comparing:
            matched = (
                assign_matched_colours(primary.pixels, primary_summary.colours, prediction.pixels, scan.valid)
                if primary and primary_summary
                else {}
            )
            prediction_summary = self.summarise_instances(
                scan, prediction, matched | self.get_fixed_colours(prediction, style), style
            )
        return OverlayMetrics(
            self.compute_scores(scan, primary, prediction) if primary and prediction else {},
            None,
            primary_summary,
            prediction_summary,
        )

    def update_overlays(self, canvas: ScanCanvas, summary: InstanceSummary | None, style: Style) -> None:
        selection = tuple(self._editing.selection) if canvas is self._primary_canvas else ()
        canvas.set_overlay(
            "instances", _InstanceOverlay(summary, selection, style.boxes, style.overlay) if summary else None
        )
        previous_summary = self._summaries.get(canvas)
        self._summaries[canvas] = summary
        if canvas is self._primary_canvas and summary is not previous_summary:
            self.summary_changed.emit()

    def summarise_instances(
        self, scan: ScanOrCloud, snapshot: LayerSnapshot, fixed_colours: dict[int, Colour], style: Style, /
    ) -> InstanceSummary:
        """Measure, colour and contour the instances of `snapshot`. Runs on a worker thread.

        `fixed_colours` maps instance ids to the colours that they must have.
        """
        metadata = snapshot.metadata
        scores = snapshot.prediction.scores if snapshot.prediction else {}
        parts = measure_parts(scan, snapshot.pixels, metadata.classes, scores, metadata.boxes)
        image = scan.picture if style.display_mode == "picture" and snapshot.pixels.ndim == 2 else None
        colour_image = image if image is not None and image.ndim == 3 else None
        colours = assign_distinct_colours(snapshot.pixels, (part.id for part in parts), fixed_colours, colour_image)
        contours = {part.id: _trace_contours(snapshot.pixels, part) for part in parts if part.pixel_count and part.box}
        return InstanceSummary(parts, colours, contours, metadata.attributes)
