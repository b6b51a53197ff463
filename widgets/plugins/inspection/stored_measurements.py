"""Circle and cylinder fits, and the measurements that are stored with the current scan."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.inspection.named_measurements import (
    Measurement,
    MeasurementKind,
    MeasurementResult,
    delete_measurement,
    evaluate_measurement,
    evaluate_stored_measurements,
    store_measurement,
)
from scanmend.widgets.panels.tables import fill_table
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.inspection.annotations import Annotation, AnnotationOverlay
from scanmend.widgets.plugins.inspection.results import (
    DOCK_NAME,
    HISTOGRAM_BIN_COUNT,
    Histogram,
    ResultDock,
    ResultInputs,
)
from scanmend.widgets.style import theme

if TYPE_CHECKING:
    from scanmend.widgets.panels.inspection_panel import InspectionPanel


class StoredMeasurements:
    """Lists and draws the current scan's named measurements while the dock is visible."""

    def __init__(self, context: AppContext, results: ResultDock) -> None:
        self._context, self._results = context, results
        self._scan: Scan | None = None
        """The scan whose measurements were last requested."""
        self._stored_results: dict[str, MeasurementResult] = {}

    def connect_panel(self, panel: InspectionPanel) -> None:
        """Handle the signals of the newly created `panel`."""
        panel.store_requested.connect(self.store_displayed_measurement)
        panel.delete_requested.connect(self.delete_selected_measurement)
        panel.visible_page_changed.connect(self._follow_scan)
        self._context.workspace.item_changed.connect(self._follow_scan)

    def fit_shape(self, kind: MeasurementKind, pixels: np.ndarray) -> None:
        """Fit a circle or a cylinder to the flat indices `pixels` of the current scan, and show it."""
        scan, measurement = self._context.workspace.scan, Measurement(kind, np.unique(pixels))
        assert scan

        def show_fit(result: MeasurementResult) -> None:
            assert result.residuals is not None
            text = "\n".join([f"{kind.capitalize()}: {result.summary}", *result.details])
            counts, edges = np.histogram(1000 * result.residuals, min(HISTOGRAM_BIN_COUNT, len(result.residuals) // 4))
            overlay = AnnotationOverlay(
                [Annotation(result.summary, result.top_vertex, result.polylines, theme.WARNING)]
            )
            inputs = ResultInputs(scan, measurement=measurement)
            self._results.show_histogram(inputs, Histogram(text, "Radial residual", counts, edges), overlay)

        worker = self._context.workspace.background_worker
        worker.submit_request(DOCK_NAME, partial(evaluate_measurement, scan, measurement), show_fit)

    def store_displayed_measurement(self) -> None:
        """Store the panel's measurement under the name in its field, or else under a numbered name."""
        workspace, panel, measurement = self._context.workspace, self._results.panel, self._results.measurement
        project, item, scan = workspace.project, workspace.item, workspace.scan
        if project is None or item is None or scan is None or measurement is None:
            return
        default_names = (
            f"{measurement.kind.capitalize()} {index}" for index in range(1, len(self._stored_results) + 2)
        )
        name = panel.name_field.text().strip() or next(
            name for name in default_names if name not in self._stored_results
        )

        def on_stored() -> None:
            panel.name_field.clear()
            self._results.clear_result()
            panel.show_page(panel.measurement_table)

        self._update_measurements(name, partial(store_measurement, project, item, scan, name, measurement), on_stored)

    def delete_selected_measurement(self) -> None:
        """Delete the measurement in the table's selected row."""
        project, item = self._context.workspace.project, self._context.workspace.item
        rows = self._results.panel.measurement_table.selectionModel().selectedRows()
        if project is not None and item and rows:
            name = list(self._stored_results)[rows[0].row()]
            self._update_measurements(name, partial(delete_measurement, project, item, name))

    def _follow_scan(self) -> None:
        scan = self._context.workspace.scan if self._results.panel.isVisible() else None
        if scan is not self._scan:
            self._scan = scan
            self._show_measurements({})
        if scan:
            self._update_measurements(None, lambda: None)

    def _update_measurements(
        self, name: str | None, change: Callable[[], object], on_changed: Callable[[], object] = lambda: None
    ) -> None:
        """Run `change` to the measurement `name` as a background request, and then list the measurements again."""
        workspace = self._context.workspace
        project, item, scan = workspace.project, workspace.item, workspace.scan
        assert project is not None and item and scan

        def apply_change() -> dict[str, MeasurementResult]:
            change()
            return evaluate_stored_measurements(project, item, scan)

        def on_evaluated(results: dict[str, MeasurementResult]) -> None:
            if scan is self._scan:
                self._show_measurements(results)
                on_changed()

        workspace.background_worker.submit_request(("measurements", item, name), apply_change, on_evaluated)

    def _show_measurements(self, results: dict[str, MeasurementResult]) -> None:
        self._stored_results = results
        rows = [[name, result.kind, result.summary, "; ".join(result.details)] for name, result in results.items()]
        fill_table(self._results.panel.measurement_table, rows)
        annotations = [
            Annotation(f"{name}: {result.summary}", result.top_vertex, result.polylines, theme.ACCENT)
            for name, result in results.items()
            if result.polylines
        ]
        overlay = AnnotationOverlay(annotations) if annotations else None
        self._context.scan_presenter.primary_canvas.set_overlay("measurements", overlay)
