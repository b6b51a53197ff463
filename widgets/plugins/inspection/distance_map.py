"""The distance from the current scan to another scan or to a mesh."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.inspection.results import DOCK_NAME, HISTOGRAM_BIN_COUNT, ResultDock, ResultInputs
from scanmend.widgets.session.file_output import start_save_job
from scanmend.widgets.session.tolerance import TOLERANCE_MM
from scanmend.widgets.views.heat_map import HeatMap

if TYPE_CHECKING:
    from scanmend.app.inspection.distances import DistanceMap

_OVERLAY_NAME = "inspection"
_DISTANCE_RANGE_TOLERANCES = 4
"""The half-width of the distance histogram, in multiples of the tolerance."""


class DistanceMapController:
    """Computes a distance map in a background job, draws it as a heat map, and saves it."""

    def __init__(self, context: AppContext, results: ResultDock) -> None:
        self._context = context
        self._results = results
        self._distance_map: DistanceMap | None = None
        self._map_inputs = ResultInputs()

    def measure_distances_to(self, path: Path) -> None:
        """Show the distances from the current scan to the scan or mesh at `path`."""
        workspace, scan = self._context.workspace, self._get_scan()
        project, item = workspace.project, workspace.item
        assert project is not None and item

        def compute_distances(_progress_callback: ProgressCallback) -> DistanceMap:
            from scanmend.app.workflows.compare_scans import create_distance_function

            return create_distance_function(project, path)(item, scan)

        self._start_distance_job(ResultInputs(scan), compute_distances)

    def show_distance_map(self) -> None:
        """Draw and summarise the last distance map at the current tolerance."""
        distances, inputs = self._distance_map, self._map_inputs
        tolerance = self._context.display.style.get_setting(TOLERANCE_MM)
        if distances is None:
            return

        def summarise_distances() -> tuple[HeatMap, str, tuple[np.ndarray, np.ndarray]]:
            text = (
                "{points:,} points, {within:.1%} within the tolerance\nMean {mean_mm:.3f} mm, RMS {rms_mm:.3f} mm\n"
                "Median {median_mm:.3f} mm, 95% within {p95_mm:.3f} mm\nLargest {max_mm:.3f} mm"
            ).format(**distances.compute_statistics(tolerance))
            limit_mm = _DISTANCE_RANGE_TOLERANCES * tolerance
            histogram = np.histogram(
                distances.known_distances.clip(-limit_mm, limit_mm), HISTOGRAM_BIN_COUNT, (-limit_mm, limit_mm)
            )
            return HeatMap.from_distances(distances.millimetres, tolerance), text, histogram

        def show_summary(result: tuple[HeatMap, str, tuple[np.ndarray, np.ndarray]]) -> None:
            heat_map, text, histogram = result
            if self._results.begin_result(inputs):
                self._results.panel.show_histogram(text, "Distance (clipped to the plotted range)", *histogram)
                self._context.scan_presenter.primary_canvas.set_overlay(_OVERLAY_NAME, heat_map)

        self._context.workspace.background_worker.submit_request(DOCK_NAME, summarise_distances, show_summary)

    def hide_overlay(self) -> None:
        """Remove the heat map from the views."""
        self._context.scan_presenter.primary_canvas.set_overlay(_OVERLAY_NAME, None)

    def clear_outdated_map(self) -> None:
        """Discard the distance map if its inputs have changed."""
        if self._distance_map and not self._results.is_current(self._map_inputs):
            self._distance_map = None
            self._results.panel.save_button.setEnabled(False)
            self.hide_overlay()

    def save_csv(self, path: Path) -> None:
        """Write the last distance map to `path`, in a background job."""
        distances = self._distance_map
        assert distances
        start_save_job(self._context.workspace, "Saving", path, lambda: write_bytes(path, distances.to_csv()))

    def _get_scan(self) -> Scan:
        assert self._context.workspace.scan
        return self._context.workspace.scan

    def _start_distance_job(
        self, inputs: ResultInputs, compute_distances: Callable[[ProgressCallback], DistanceMap]
    ) -> None:
        def on_result(distances: DistanceMap) -> None:
            if self._results.is_current(inputs):
                self._distance_map, self._map_inputs = distances, inputs
                self._results.show_dock()
                self._results.panel.save_button.setEnabled(True)
                self.show_distance_map()

        self._context.workspace.jobs.start_job("Measuring distances", compute_distances, on_result)
