"""The dialogs that merge a copy of the project, take a snapshot, and list the changes since one."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget
from shiboken6 import isValid

from scanmend.app.project.project import Project
from scanmend.app.project.project_snapshots import Difference
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.workflows.merge import merge_projects
from scanmend.widgets.panels.tables import create_table, fill_table
from scanmend.widgets.session.snapshot_combo import SnapshotCombo
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog, parse_path_field

_MAX_LISTED_CHANGES = 2000
_PREFERENCES: tuple[Literal["ours", "theirs"] | None, ...] = (None, "ours", "theirs")


class MergeDialog(FormDialog):
    """Merges a colleague's copy into the project, in a background job."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Merge a colleague's copy", "Merge", self._start_merge)
        self._workspace = workspace
        self.source_field = self.add_path_field("From", placeholder="Their copy of this folder. It is not changed")
        self.require_field(self.source_field)
        self.conflict_combo = theme.create_combo_box(("Keep both, to settle later", "Keep ours", "Take theirs"))
        self.form.addRow("If both changed a layer", self.conflict_combo)

    def _start_merge(self) -> None:
        source, prefer = parse_path_field(self.source_field), _PREFERENCES[self.conflict_combo.currentIndex()]

        def merge(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            report = merge_projects(project, source, prefer, progress_callback)
            if report.errors and any(map(project.list_conflicts, project.list_labelled_candidates())):
                report.notes.insert(0, "Choose Review > Settle the next conflict.")
            return report

        self._workspace.run_project_job("Merging", merge, changes_labels=True)


class SnapshotDialog(FormDialog):
    """Freezes the labels and the split under a name, in a background job."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Take a snapshot", "Take", self._start_snapshot)
        self._workspace = workspace
        self.name_field = QLineEdit(placeholderText="Such as v1")
        self.form.addRow("Name", self.name_field)
        hint = "A snapshot freezes the labels and the split. Export and training can use it later."
        self.form.addRow(theme.create_label(hint, "quiet", wrap=True))
        self.require_field(self.name_field)
        self.name_field.setFocus()

    def _start_snapshot(self) -> None:
        name = self.name_field.text().strip()

        def create_snapshot(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            return BatchReport(
                f"Took the snapshot {name} of", "labelled item", project.create_snapshot(name, progress_callback)
            )

        self._workspace.run_project_job("Taking a snapshot", create_snapshot)


class DiffDialog(QDialog):
    """Lists the layers that differ between two versions. Clicking one shows its item."""

    def __init__(self, parent: QWidget, workspace: Workspace, show_layer: Callable[[str, str], object]) -> None:
        """`show_layer` receives the names of an item and of a layer."""
        super().__init__(parent)
        self.setWindowTitle("Changes since a snapshot")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(520, 420)
        self.form = QFormLayout(self)
        self._workspace = workspace
        self._rows: list[tuple[str, str, str]] = []
        self.old_combo, self.new_combo = SnapshotCombo(workspace), SnapshotCombo(workspace)
        self.summary_label = theme.create_label("There is no snapshot yet.", "quiet", wrap=True)
        self.table = create_table("Item", "Layer", "Change")
        self.form.addRow("From", self.old_combo)
        self.form.addRow("To", self.new_combo)
        self.form.addRow(self.table)
        self.form.addRow(self.summary_label)
        self.old_combo.removeItem(0)
        self.old_combo.listed.connect(lambda: self.old_combo.setCurrentIndex(self.old_combo.count() - 1))
        for combo in (self.old_combo, self.new_combo):
            combo.currentIndexChanged.connect(self._request_changes)
        self.table.cellClicked.connect(lambda row, _: show_layer(*self._rows[row][:2]))
        workspace.project_opened.connect(self.close)

    def _request_changes(self) -> None:
        workspace, project = self._workspace, self._workspace.project
        old_name, new_name = self.old_combo.snapshot_name, self.new_combo.snapshot_name
        if project is None or old_name is None:
            return

        def list_changes() -> Difference:
            workspace.flush_writes()
            return project.diff_snapshots(old_name, new_name)

        self.summary_label.setText("Comparing…")
        workspace.background_worker.submit_request("diff", list_changes, self._show_changes)

    def _show_changes(self, difference: Difference) -> None:
        if not isValid(self):
            return
        self._rows = [(change.name, change.layer, change.change) for change in difference.changes]
        self._rows += [(pin.name, "", f"pinned to {pin.new}" if pin.new else "unpinned") for pin in difference.pins]
        fill_table(self.table, self._rows[:_MAX_LISTED_CHANGES])
        counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(row[2] for row in self._rows).items())
        note = f" The first {_MAX_LISTED_CHANGES:,} are listed." * (len(self._rows) > _MAX_LISTED_CHANGES)
        self.summary_label.setText(f"{counts or 'No changes'}.{note}")
