"""The deviation and the verdict of each posed part of the current scan."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QColor

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import POSES
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.deviation import PartDeviation, Verdict, exclude_artefacts, measure_parts, merge_distances
from scanmend.app.tasks.poses.deviation_table import PART_COLUMNS, format_part_row, format_verdict_counts
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.widgets.panels.tables import fill_table
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.inspection.annotations import Annotation, AnnotationOverlay
from scanmend.widgets.session.documents import ScanDocument
from scanmend.widgets.session.file_output import start_save_job
from scanmend.widgets.session.tolerance import TOLERANCE_MM
from scanmend.widgets.style import theme
from scanmend.widgets.views.heat_map import HeatMap

if TYPE_CHECKING:
    from scanmend.widgets.panels.inspection_panel import InspectionPanel

_VERDICT_COLOURS = {Verdict.PASS: theme.SUCCESS, Verdict.FAIL: theme.ERROR, Verdict.INSUFFICIENT: theme.WARNING}
_MARKER_ANGLES = np.linspace(0, 2 * np.pi, 17)
_MARKER = 5 * np.column_stack([np.cos(_MARKER_ANGLES), np.sin(_MARKER_ANGLES)])
"""A ring around the largest deviation of a part that fails, in pixels."""


def get_current_poses(context: AppContext) -> tuple[np.ndarray, LayerMetadata, str] | None:
    """Return the current scan's pose labels or, without any, its predicted poses, with their status.

    The instance ids are a copy, from which the approved artefacts are excluded.
    """
    if not isinstance(document := context.workspace.document, ScanDocument):
        return None
    labels = document.labels
    if metadata := labels.metadata.get(POSES.name):
        is_usable = POSES.name not in labels.outdated_layers and metadata.status != "rejected"
        return (exclude_artefacts(labels.values[POSES.name], labels), metadata, metadata.status) if is_usable else None
    prediction = context.predictor.get_current_prediction() if context.predictor.task == POSES.name else None
    return (
        None if prediction is None else (exclude_artefacts(prediction.values, labels), prediction.metadata, "predicted")
    )


class PartVerdicts:
    """Keeps the Parts tab of `panel` and its overlays current while that tab is visible."""

    def __init__(self, context: AppContext, panel: InspectionPanel) -> None:
        self._context, self._panel = context, panel
        self.parts: list[PartDeviation] = []
        self._inputs: tuple[Scan, object, float] | None = None
        """The scan, the poses and the tolerance that were last requested."""
        for signal in (context.display.changed, context.editing.edit_committed, panel.visible_page_changed):
            signal.connect(self.refresh_parts)
        panel.part_table.cellClicked.connect(self._select_part)

    def refresh_parts(self) -> None:
        """Measure the parts again if the scan, the poses or the tolerance have changed."""
        document = self._context.workspace.document
        poses = get_current_poses(self._context) if self._panel.part_table.isVisible() else None
        if poses is None or not isinstance(document, ScanDocument):
            self._inputs = None
            self._show_parts([], 0, None, "This scan has no current poses.")
            return
        (instance_ids, metadata, status), scan, workcell = poses, document.scan, document.workcell
        tolerance_mm = self._context.display.style.get_setting(TOLERANCE_MM)
        inputs = scan, (metadata.classes, metadata.attributes, status, np.count_nonzero(instance_ids)), tolerance_mm
        if self._inputs and self._inputs[0] is scan and self._inputs[1:] == inputs[1:]:
            return
        if not self._inputs or self._inputs[0] is not scan:
            self._show_parts([], 0, None, "Measuring…")
        self._inputs = inputs

        def measure_deviations() -> tuple[list[PartDeviation], HeatMap, str]:
            library = open_mesh_library(workcell.cad_path, workcell.mesh_settings)
            parts = measure_parts(scan, library, instance_ids, metadata)
            summary = format_verdict_counts(part.classify(tolerance_mm / 1000) for part in parts)
            distances_mm = 1000 * merge_distances(scan.shape, parts, fill_missing=True)
            return parts, HeatMap.from_distances(distances_mm, tolerance_mm), f"{summary}. The poses are {status}."

        def on_measured(result: tuple[list[PartDeviation], HeatMap, str]) -> None:
            if self._inputs is inputs:
                parts, heat_map, summary = result
                self._show_parts(parts, tolerance_mm, heat_map, summary)

        self._context.workspace.background_worker.submit_request("parts", measure_deviations, on_measured)

    def save_csv(self, path: Path) -> None:
        """Write the distance of each point of the displayed parts to `path`, in a background job."""
        from scanmend.app.inspection.distances import DistanceMap

        assert self._inputs
        distances = DistanceMap(self._inputs[0], 1000 * merge_distances(self._inputs[0].shape, self.parts))
        start_save_job(self._context.workspace, "Saving", path, lambda: write_bytes(path, distances.to_csv()))

    def _show_parts(
        self, parts: list[PartDeviation], tolerance_mm: float, heat_map: HeatMap | None, summary: str
    ) -> None:
        self._panel.part_summary_label.setText(summary)
        if not parts and not self.parts:
            return
        self.parts, table, markers = parts, self._panel.part_table, []
        fill_table(table, [format_part_row(part, tolerance_mm) for part in parts])
        for row, part in enumerate(parts):
            verdict, cell = part.classify(tolerance_mm / 1000), table.item(row, PART_COLUMNS.index("Result"))
            assert cell
            cell.setForeground(QColor(_VERDICT_COLOURS[verdict]))
            if verdict is Verdict.FAIL:
                pixel = np.array(part.deviation_pixel)
                markers.append(Annotation("", pixel, [pixel + _MARKER], theme.TEXT))
        self._panel.save_parts_button.setEnabled(bool(parts))
        canvas = self._context.scan_presenter.primary_canvas
        canvas.set_overlay("part_deviation", heat_map if parts else None)
        canvas.set_overlay("part_markers", AnnotationOverlay(markers) if markers else None)

    def _select_part(self, row: int, _column: int) -> None:
        if self._context.predictor.task == POSES.name:
            self._context.editing.set_selection([self.parts[row].pose.id])
