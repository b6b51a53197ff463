"""Stepping through the flagged regions of the artefacts layer."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QPointF, QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.parts import compute_bounding_box
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.editing.error_regions import list_connected_regions
from scanmend.inference.label_values import ARTEFACT
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.documents import PointDocument
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.image_view import ImageView

_OVERLAY_NAME = "flagged_region"
_MAX_PROJECTED_POINT_COUNT = 2000
_MARGIN_PX = 5


@dataclass(frozen=True, eq=False)
class _RegionBox(Overlay):
    """A rectangle around a region: its `box` in the image, or its N x 3 `points` in 3D."""

    box: Box | None
    points: np.ndarray

    @classmethod
    def from_indices(cls, sample: ScanOrCloud, indices: np.ndarray) -> _RegionBox:
        box = compute_bounding_box(indices, sample.shape[1]) if isinstance(sample, Scan) else None
        return cls(box, sample.get_points_at(indices[:: len(indices) // _MAX_PROJECTED_POINT_COUNT + 1]))

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if isinstance(view, ImageView) and self.box:
            area = view.map_box_to_widget(self.box)
        elif isinstance(view, CloudView) and view.orbit:
            positions, depths = view.orbit.project_points(self.points, view.width(), view.height())
            if (depths <= 0).any():
                return
            area = QRectF(QPointF(*positions.min(axis=0)), QPointF(*positions.max(axis=0)))
        else:
            return
        for colour, width in (("black", 3.5), ("white", 1.5)):
            painter.setPen(create_pen(colour, width))
            painter.drawRect(area.adjusted(-_MARGIN_PX, -_MARGIN_PX, _MARGIN_PX, _MARGIN_PX))


class RegionStepper(QObject):
    """Zooms to each flagged region in turn, largest first. An edit retains the order, so that no region is skipped."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.workspace)
        self._context = context
        self._regions: list[np.ndarray] = []
        """The flat indices of each region."""
        self._index = 0
        self._source_key: tuple[object, ...] = ()
        """The document and prediction for which `_regions` was requested."""
        for signal in (context.workspace.item_changed, context.predictor.changed):
            signal.connect(self._discard_outdated_regions)

    @property
    def has_region(self) -> bool:
        """Whether a region is current."""
        return bool(self._regions)

    @property
    def description(self) -> str:
        """The position and size of the current region."""
        if not self._regions:
            return "Flagged regions"
        return f"{self._index + 1} of {len(self._regions)}: {format_count(len(self._regions[self._index]), 'point')}"

    def step_region(self, offset: int) -> None:
        """Move `offset` regions. Past the last one, the regions are listed again from the current labels."""
        if self._regions and self._index + offset < len(self._regions):
            self._show_region(max(self._index + offset, 0))
            return
        context, document = self._context, self._context.workspace.document
        assert isinstance(document, PointDocument)
        self._source_key = key = self._get_source_key()
        is_flagged = context.editing.editor.values == ARTEFACT

        def on_regions_listed(regions: list[np.ndarray]) -> None:
            if key == self._get_source_key():
                self._regions = regions
                self._show_region(0)
                if not regions:
                    context.workspace.show_message("No point is flagged as an artefact.")

        list_regions = partial(list_connected_regions, document.sample, is_flagged)
        context.display.worker.submit_request(_OVERLAY_NAME, list_regions, on_regions_listed)

    def unflag_region(self) -> None:
        """Erase the current region from the labels."""
        self._context.editing.paint_pixels(self._regions[self._index], erase=True)

    def _get_source_key(self) -> tuple[object, ...]:
        predictor = self._context.predictor
        threshold = predictor.thresholds.get(predictor.model_name)
        return id(self._context.workspace.document), predictor.task, predictor.model_name, threshold

    def _discard_outdated_regions(self) -> None:
        if self._regions and self._source_key != self._get_source_key():
            self._regions = []
            self._context.scan_presenter.primary_canvas.set_overlay(_OVERLAY_NAME, None)

    def _show_region(self, index: int) -> None:
        presenter, document = self._context.scan_presenter, self._context.workspace.document
        self._index, overlay = index, None
        if self._regions and isinstance(document, PointDocument):
            overlay = _RegionBox.from_indices(document.sample, self._regions[index])
            lower, upper = overlay.points.min(axis=0), overlay.points.max(axis=0)
            presenter.zoom_to_box(overlay.box or (*lower, *(upper - lower)))
        presenter.primary_canvas.set_overlay(_OVERLAY_NAME, overlay)
        self._context.display.changed.emit()
