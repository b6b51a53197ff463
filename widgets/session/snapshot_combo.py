"""The choice between the current labels and a snapshot."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox
from shiboken6 import isValid

from scanmend.widgets.session.workspace import Workspace


class SnapshotCombo(QComboBox):
    """Offers the current labels and the project's snapshots, which it lists in the background."""

    listed = Signal()

    def __init__(self, workspace: Workspace, selected_name: str | None = None) -> None:
        super().__init__()
        self.addItem("The current labels", None)
        if selected_name:
            self.addItem(selected_name, selected_name)
            self.setCurrentIndex(1)
        if (project := workspace.project) is not None:
            workspace.background_worker.submit_request(object(), project.list_snapshots, self._add_names)

    @property
    def snapshot_name(self) -> str | None:
        """The name of the selected snapshot, or None for the current labels."""
        return self.currentData()

    def _add_names(self, names: list[str]) -> None:
        if isValid(self):  # its dialog may have closed
            for name in names:
                if self.findData(name) < 0:
                    self.addItem(name, name)
            self.listed.emit()
