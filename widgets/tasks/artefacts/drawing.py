"""Drawing of the artefacts layer."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPolygonF
from PySide6.QtWidgets import QWidget

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.palettes import VERMILION
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.tasks.artefacts.metrics import score_artefacts
from scanmend.app.visualization.overlays import build_overlay_table, compute_error_map
from scanmend.inference.label_values import ARTEFACT
from scanmend.widgets.session.display import Setting, Style
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import Overlay, ScanCanvas
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.layer_drawing import LayerDrawing, LayerSnapshot, OverlayMetrics

HIDE_ARTEFACTS = Setting("hide_artefacts", False)
_MAX_MARKED_AREA_PX = 6
_MARKER_WIDTH_PX = 2.5
_MAX_MARKER_COUNT = 5000


@lru_cache(maxsize=4)
def _build_colour_table(opacity: float, *, hide_artefacts: bool) -> np.ndarray:
    table = build_overlay_table(ARTEFACTS.palette, opacity).copy()
    if hide_artefacts:
        table[ARTEFACT] = (*BACKGROUND_COLOUR, 255)
    return table


@dataclass(frozen=True, eq=False)
class _SmallComponentMarkers(Overlay):
    """Dots on the connected components that are too small to see while the scan is zoomed out."""

    centres: QPolygonF

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if isinstance(view, ImageView) and view.get_transform().m11() < _MARKER_WIDTH_PX:
            painter.setPen(create_pen(QColor(*VERMILION), _MARKER_WIDTH_PX))
            painter.drawPoints(view.get_transform().map(self.centres))


def _mark_small_components(snapshot: LayerSnapshot | None) -> _SmallComponentMarkers | None:
    if snapshot is None or snapshot.pixels.ndim != 2:
        return None
    _, _, stats, centres = cv2.connectedComponentsWithStats((snapshot.pixels == ARTEFACT).view(np.uint8))
    small_centres = centres[1:][stats[1:, cv2.CC_STAT_AREA] <= _MAX_MARKED_AREA_PX] + 0.5
    return _SmallComponentMarkers(
        QPolygonF([QPointF(x, y) for x, y in small_centres[:: len(small_centres) // _MAX_MARKER_COUNT + 1].tolist()])
    )


class ArtefactDrawing(LayerDrawing):
    """Blends the artefact mask over the scan, or hides its points if `HIDE_ARTEFACTS` is set."""

    def get_colour_table(self, canvas: ScanCanvas, style: Style) -> np.ndarray:
        return _build_colour_table(style.opacity * style.overlay, hide_artefacts=style.get_setting(HIDE_ARTEFACTS))

    def get_hidden_value(self, style: Style) -> int | None:
        return ARTEFACT if style.get_setting(HIDE_ARTEFACTS) else None

    def compute_error_map(self, scan: ScanOrCloud, ground_truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return compute_error_map(ground_truth, prediction, scan.valid)

    def compute_metrics(
        self, scan: ScanOrCloud, primary: LayerSnapshot | None, prediction: LayerSnapshot | None, style: Style
    ) -> OverlayMetrics:
        scores = score_artefacts(primary.pixels, prediction.pixels, scan.valid) if primary and prediction else {}
        return OverlayMetrics(
            scores,
            None,
            _mark_small_components(primary),
            _mark_small_components(prediction if style.is_comparing else None),
        )

    def update_overlays(self, canvas: ScanCanvas, markers: _SmallComponentMarkers | None, style: Style) -> None:
        canvas.set_overlay(
            "small_components", markers if style.overlay and not style.get_setting(HIDE_ARTEFACTS) else None
        )
