"""The Inspect menu and its tools."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QFileDialog

from scanmend.app.core.layer_types import POSES
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.inspection.named_measurements import Measurement, MeasurementKind
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Dock, Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.inspection.distance_map import DistanceMapController
from scanmend.widgets.plugins.inspection.line_tool import MeasureLine
from scanmend.widgets.plugins.inspection.part_verdicts import PartVerdicts
from scanmend.widgets.plugins.inspection.results import DOCK_NAME, ResultDock, ResultInputs
from scanmend.widgets.plugins.inspection.slab import ClippingSlab
from scanmend.widgets.plugins.inspection.statistics import InspectRegion, summarise_region, summarise_repeatability
from scanmend.widgets.plugins.inspection.stored_measurements import StoredMeasurements
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.tolerance import TOLERANCE_MM, ToleranceStore
from scanmend.widgets.tools.options import INCLUDE_OCCLUDED
from scanmend.widgets.tools.tool import Tool, bind_to_scan_views

if TYPE_CHECKING:
    from scanmend.widgets.panels.inspection_panel import InspectionPanel

_FIT_TOOLS = (
    (MeasurementKind.CIRCLE, "diameter-variant", "Draw around a hole or a round face, with a margin."),
    (MeasurementKind.CYLINDER, "cylinder", "Draw around the curved surface of a shaft or a bore."),
)


class InspectionExtension(Extension):
    """Adds the Inspect menu, the measuring tools, the clipping slab and the results dock."""

    display_settings = (TOLERANCE_MM,)

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._tolerance_store = ToleranceStore(context.workspace, context.display)
        self.results = ResultDock(context, self._create_panel)
        self.distances = DistanceMapController(context, self.results)
        self.measurements = StoredMeasurements(context, self.results)
        self._slab = ClippingSlab(context)
        context.workspace.item_changed.connect(self._clear_outdated_results)
        context.editing.edit_committed.connect(self._clear_outdated_results)
        context.workspace.item_changed.connect(self._slab.clip_new_scan)

    def create_docks(self) -> Iterable[Dock]:
        return [Dock(DOCK_NAME, "Inspection", lambda: self.results.panel)]

    def create_tools_for_task(self, task_ui: TaskUI) -> Iterable[Tool]:
        if task_ui.presenter is not self.context.scan_presenter:
            return ()
        line = bind_to_scan_views(partial(MeasureLine, self.results))
        region = bind_to_scan_views(partial(InspectRegion, self.inspect_region))
        line_hint = "Drag from one point to another. Inspect > Results shows the depth along the line."
        region_hint = "Draw around a region for its plane, flatness, fill rate and noise."
        return [
            Tool("measure", "Measure", "ruler", "T", line_hint, line, is_editing_tool=False),
            Tool(
                "region",
                "Inspect a region",
                "angle-acute",
                "",
                region_hint,
                region,
                (INCLUDE_OCCLUDED,),
                is_editing_tool=False,
                has_button=False,
            ),
            *(
                Tool(
                    kind.value,
                    f"Fit a {kind}",
                    icon,
                    "",
                    hint,
                    bind_to_scan_views(partial(InspectRegion, partial(self.measurements.fit_shape, kind))),
                    is_editing_tool=False,
                    has_button=False,
                )
                for kind, icon, hint in _FIT_TOOLS
            ),
        ]

    def create_menus(self) -> Menus:
        context, has_scan = self.context, self.context.has_scan
        views = [
            Command(
                f"view_{direction}",
                f"Orthographic {direction} view",
                "",
                f"Alt+{shortcut_digit}",
                partial(self._show_orthographic_view, direction),
                lambda: has_scan() or context.editing.has_cloud,
            )
            for shortcut_digit, direction in enumerate(("top", "front", "side"), 1)
        ]
        return {
            "Inspect": [
                Command(
                    DOCK_NAME,
                    "Results and clipping slab",
                    "chart-bell-curve",
                    "Ctrl+R",
                    partial(context.toggle_dock, DOCK_NAME),
                    has_scan,
                ),
                *views,
                None,
                Command(
                    "inspect_region",
                    "Plane, fill rate and noise of a region",
                    "",
                    "Shift+T",
                    partial(context.editing.set_tool, "region"),
                    has_scan,
                ),
                *(
                    Command(
                        f"fit_{kind}", f"Fit a {kind}", "", "", partial(context.editing.set_tool, kind.value), has_scan
                    )
                    for kind, _, _ in _FIT_TOOLS
                ),
                Command(
                    "inspect_scan",
                    "Plane, fill rate and noise of the scan",
                    "",
                    "",
                    partial(self.inspect_region, None),
                    has_scan,
                ),
                Command(
                    "repeats",
                    "Fill rate and noise over this folder's scans",
                    "",
                    "",
                    self._measure_repeatability,
                    has_scan,
                ),
                None,
                Command(
                    "distances", "Distance to another scan or a mesh…", "", "", self._prompt_for_reference, has_scan
                ),
                Command(
                    "cad_distances",
                    "Pass or fail each part against CAD",
                    "",
                    "",
                    self._show_part_verdicts,
                    has_scan,
                ),
                Command(
                    "hide_distances",
                    "Hide the distance map",
                    "",
                    "",
                    self.distances.hide_overlay,
                    has_scan,
                ),
                None,
                Command("inspection_report", "Write a report…", "", "", self._open_report_dialog, has_scan),
            ]
        }

    def inspect_region(self, pixels: np.ndarray | None) -> None:
        """Show the plane fit, fill rate and noise of the flat indices `pixels`, or of the whole scan if None."""
        workspace = self.context.workspace
        scan = workspace.scan
        assert scan
        plane = Measurement(MeasurementKind.PLANE, np.arange(scan.valid.size) if pixels is None else np.unique(pixels))
        show_result = partial(self.results.show_histogram, ResultInputs(scan, measurement=plane))
        workspace.background_worker.submit_request(DOCK_NAME, partial(summarise_region, scan, pixels), show_result)

    def _create_panel(self) -> InspectionPanel:
        from scanmend.widgets.panels.inspection_panel import InspectionPanel

        panel, display = InspectionPanel(), self.context.display
        self.part_verdicts = PartVerdicts(self.context, panel)
        self.measurements.connect_panel(panel)
        panel.slab_changed.connect(self._slab.set_bounds)
        panel.distances_save_requested.connect(partial(self._prompt_for_csv_path, self.distances.save_csv))
        panel.parts_save_requested.connect(partial(self._prompt_for_csv_path, self.part_verdicts.save_csv))
        panel.report_requested.connect(self._open_report_dialog)

        def on_tolerance_changed(tolerance_mm: float) -> None:
            if tolerance_mm != display.style.get_setting(TOLERANCE_MM):
                display.update_style(tolerance=tolerance_mm)
            if not panel.part_table.isVisible():
                self.distances.show_distance_map()

        def show_tolerance() -> None:
            panel.tolerance_field.setValue(display.style.get_setting(TOLERANCE_MM))

        show_tolerance()
        panel.tolerance_field.valueChanged.connect(on_tolerance_changed)
        display.style_changed.connect(show_tolerance)
        return panel

    def _show_part_verdicts(self) -> None:
        if not self.context.has_labels(POSES.name):
            self.context.predictor.set_task(POSES.name)
        self.distances.hide_overlay()
        self.results.show_dock()
        self.results.panel.show_page(self.results.panel.part_table)

    def _open_report_dialog(self) -> None:
        from scanmend.widgets.plugins.inspection.report_dialog import ReportDialog

        if self.context.has_scan():
            ReportDialog(self.context).open()

    def _clear_outdated_results(self) -> None:
        self.distances.clear_outdated_map()
        self.results.clear_outdated_result()

    def _show_orthographic_view(self, direction: str) -> None:
        cloud_views, source = (
            self.context.scan_presenter.cloud_views,
            self.context.scan_presenter.primary_canvas.point_source,
        )
        assert source
        cloud_views.set_viewpoint((cloud_views[0].orbit or OrbitCamera.from_source(source)).align_to_axis(direction))

    def _measure_repeatability(self) -> None:
        workspace = self.context.workspace
        project, item = workspace.project, workspace.item
        assert project is not None and item
        items = [other_item for other_item in project if other_item.path.parent == item.path.parent]
        show_result = partial(self.results.show_histogram, ResultInputs(directory=item.path.parent))
        workspace.jobs.start_job("Reading the scans", partial(summarise_repeatability, project, items), show_result)

    def _prompt_for_reference(self) -> None:
        if name := QFileDialog.getOpenFileName(self.context.window, "A scan, or a mesh in the scan's frame")[0]:
            self.distances.measure_distances_to(Path(name))

    def _prompt_for_csv_path(self, save_csv: Callable[[Path], object]) -> None:
        if name := QFileDialog.getSaveFileName(
            self.results.panel, "Save the distances", "distances.csv", "Tables (*.csv)"
        )[0]:
            save_csv(Path(name))
