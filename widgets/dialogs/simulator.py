"""The Simulate scans dialog."""

from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Literal

import numpy as np
from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox, QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.layer_types import PARTS, get_layer_type
from scanmend.app.io.meshes.mesh_files import list_mesh_files
from scanmend.app.simulation.sensors import SENSORS
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.visualization.overlays import build_overlay_table, draw_depth
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog, parse_path_field
from scanmend.widgets.tools.pointer import NavigationController
from scanmend.widgets.views.base import create_captioned_pane
from scanmend.widgets.views.canvas import Canvas
from scanmend.widgets.views.image_view import ImageView

if TYPE_CHECKING:
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.scanner import SimulatedScan

_LAYOUTS: dict[str, Literal["mixed", "bin", "table", "turntable"]] = {
    "Bins and tables": "mixed",
    "Bins": "bin",
    "Tables": "table",
    "Turntable": "turntable",
}
_PREVIEW_OPACITY = 0.55
_ARTEFACT_RANGE_RATIO = 10
"""The ratio of the maximum artefact fraction, which the user sets, to the minimum."""


def _list_meshes(mesh_directory: Path) -> tuple[Path, ...]:
    with wrap_read_errors(mesh_directory):
        return tuple(list_mesh_files(mesh_directory).paths.values())


class SimulatorDialog(FormDialog):
    """Simulates a project, and passes its directory to `open_path`. It previews the first scan live."""

    def __init__(self, parent: QWidget, workspace: Workspace, open_path: Callable[[Path], object]) -> None:
        super().__init__(parent, "Simulate scans", "Simulate and open", self._start_simulation)
        self._workspace, self._open_path = workspace, open_path
        self.layout_combo, self.sensor_combo = (
            theme.create_combo_box(_LAYOUTS),
            theme.create_combo_box((*SENSORS, "mixed")),
        )
        self.min_parts_field, self.max_parts_field = QSpinBox(maximum=300, value=10), QSpinBox(maximum=300, value=40)
        self.artefact_rate_field = QDoubleSpinBox(
            maximum=50, value=3, decimals=1, prefix="up to ", suffix=" % of points"
        )
        self.scan_count_field, self.seed_field = (
            QSpinBox(minimum=1, maximum=100_000, value=20),
            QSpinBox(maximum=999_999),
        )
        self.overlay_combo = theme.create_combo_box(("Artefacts", "Parts"))
        self.mesh_directory_field = self.add_path_field("Meshes", placeholder="Built-in shapes")
        rows = {
            "Scene": self.layout_combo,
            "Sensor": self.sensor_combo,
            "Parts": theme.create_row(self.min_parts_field, theme.create_label("to"), self.max_parts_field),
        }
        for text, field in (
            rows
            | {
                "Artefacts": self.artefact_rate_field,
                "Scans": self.scan_count_field,
                "Seed": self.seed_field,
                "Preview": self.overlay_combo,
            }
        ).items():
            self.form.addRow(text, field)
        self.output_directory_field = self.add_path_field("To", Path.home() / "simulated-scans")
        self.require_field(self.output_directory_field)
        self.canvas = Canvas(self)
        view = ImageView(self.canvas)
        view.setMinimumSize(520, 390)
        NavigationController(self).attach_view(view)
        pane, self.caption = create_captioned_pane(view)
        self.body.addWidget(pane, 2)
        self.resize(1000, 480)
        for combo_box in (self.layout_combo, self.sensor_combo, self.overlay_combo):
            combo_box.currentIndexChanged.connect(self._request_preview)
        for spin_box in (self.min_parts_field, self.max_parts_field, self.artefact_rate_field, self.seed_field):
            spin_box.valueChanged.connect(self._request_preview)
        # Not on textChanged: a partial path such as / would start a search of the whole disk.
        self.mesh_directory_field.editingFinished.connect(self._request_preview)
        self._closed = Event()  # the preview's callbacks can outlive the dialog
        self.finished.connect(lambda _: self._closed.set())
        self._request_preview()

    def _get_simulation_factory(self) -> Callable[[], SimulationConfig]:
        """Read the fields, and return a function that builds their configuration on a worker thread."""
        mesh_field = self.mesh_directory_field
        mesh_directory = parse_path_field(mesh_field) if mesh_field.text().strip() else None
        layout, sensor = _LAYOUTS[self.layout_combo.currentText()], self.sensor_combo.currentText()
        scan_count, seed = self.scan_count_field.value(), self.seed_field.value()
        min_part_count, max_part_count = sorted((self.min_parts_field.value(), self.max_parts_field.value()))
        artefact_fraction = self.artefact_rate_field.value() / 100

        def create_config() -> SimulationConfig:
            from scanmend.app.simulation.config import SimulationConfig

            return SimulationConfig(
                layout=layout,
                count=scan_count,
                seed=seed,
                sensor=sensor,
                parts=(min_part_count, max_part_count),
                artefacts=(artefact_fraction / _ARTEFACT_RANGE_RATIO, artefact_fraction),
                meshes=_list_meshes(mesh_directory) if mesh_directory else (),
            )

        return create_config

    def _request_preview(self) -> None:
        create_simulation, layer, closed = (
            self._get_simulation_factory(),
            self.overlay_combo.currentText().lower(),
            self._closed,
        )

        def simulate_first_scan() -> tuple[SimulatedScan, np.ndarray]:
            simulated = create_simulation().simulate_scan(0)
            return simulated, draw_depth(simulated.scan)

        def show_preview(result: tuple[SimulatedScan, np.ndarray]) -> None:
            if not closed.is_set():
                simulated, base_image = result
                self.canvas.set_image(
                    simulated.scan,
                    base_image,
                    simulated.parts if layer == PARTS.name else simulated.artefacts,
                    build_overlay_table(get_layer_type(layer).palette, _PREVIEW_OPACITY),
                )
                artefact_fraction = (simulated.kinds > 0).sum() / max(simulated.scan.valid.sum(), 1)
                self.caption.setText(
                    f"The first scan: {format_count(len(simulated.scene.parts), 'part')}, "
                    f"{artefact_fraction:.1%} artefacts"
                )

        def show_error(error_message: str) -> None:
            if not closed.is_set():
                self.canvas.clear_image(error_message)
                self.caption.setText("No preview")

        self.caption.setText("Simulating…")
        self._workspace.background_worker.submit_request("preview", simulate_first_scan, show_preview, show_error)

    def _start_simulation(self) -> None:
        create_simulation, output_directory = (
            self._get_simulation_factory(),
            parse_path_field(self.output_directory_field),
        )
        workspace, open_path = self._workspace, self._open_path

        def write_project(progress_callback: ProgressCallback) -> BatchReport:
            from scanmend.app.simulation.output import simulate_project

            return simulate_project(create_simulation(), output_directory, progress_callback)

        workspace.jobs.start_job(
            "Simulating",
            write_project,
            lambda report: workspace.show_report(report) if report.errors else open_path(output_directory),
        )
