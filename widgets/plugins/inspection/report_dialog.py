"""The dialog that writes an inspection report."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QLineEdit

from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.project import Project
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.workflows.inspect_scans import ScanInspection, inspect_items, inspect_scan
from scanmend.app.workflows.inspection_report import InspectionReport
from scanmend.app.workflows.outputs import list_source_files
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.inspection.part_verdicts import get_current_poses
from scanmend.widgets.session.tolerance import TOLERANCE_MM
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog


class ReportDialog(FormDialog):
    """Asks for a title, the scans and a file, and writes the report in a background job."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.window, "Inspection report", "Save…", self._prompt_for_path)
        self._context = context
        self._tolerance_mm = context.display.style.get_setting(TOLERANCE_MM)
        self.title_field = QLineEdit("Inspection report")
        self.scope_combo = theme.create_combo_box(("This scan", "Those in the list"))
        self.form.addRow("Title", self.title_field)
        self.form.addRow("Scans", self.scope_combo)
        self.form.addRow("Tolerance", theme.create_label(f"±{self._tolerance_mm:g} mm"))

    def _prompt_for_path(self) -> None:
        title, is_single_scan = self.title_field.text(), self.scope_combo.currentIndex() == 0
        context, tolerance_mm = self._context, self._tolerance_mm
        if name := QFileDialog.getSaveFileName(context.window, "Save the report", "inspection.html", "HTML (*.html)")[
            0
        ]:
            _start_report_job(context, Path(name), InspectionReport(title, tolerance_mm), is_single_scan=is_single_scan)


def _start_report_job(context: AppContext, path: Path, html_report: InspectionReport, *, is_single_scan: bool) -> None:
    workspace = context.workspace
    item, scan = workspace.item, workspace.scan
    assert item and scan
    items = [item] if is_single_scan else [other for other in workspace.ordered_items if not other.is_image_set]
    # The displayed poses can differ from a new prediction, whose threshold is the model's default.
    poses = get_current_poses(context) if is_single_scan else None
    layer, status = (poses[:2], poses[2]) if poses else (None, None)

    def write_report(project: Project, progress_callback: ProgressCallback) -> BatchReport:
        if path in list_source_files(project):
            raise ScanmendError(f"Cannot replace {path}, which is a source file of a project. Choose another name.")
        report = BatchReport("Inspected", completed_count=int(layer is not None))
        inspections: Iterable[ScanInspection] = (
            [inspect_scan(project, item, scan, layer, status)]
            if layer
            else inspect_items(project, items, report, progress_callback)
        )
        for inspection in inspections:
            html_report.add_scan(inspection)
        if report.completed_count:
            write_bytes(path, html_report.to_html(len(report.errors)))
            report.notes.append(f"Saved {path}.")
        return report

    workspace.run_project_job("Writing the report", write_report)
