"""The Classes dialog."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog, QFileDialog, QListWidget, QListWidgetItem, QWidget
from shiboken6 import isValid

from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.io.labels.class_names import read_class_names
from scanmend.app.project.classes import assign_class_colours, set_classes
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.visualization.overlays import get_instance_colour
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

_COLOUR_ROLE, _ORIGINAL_NAME_ROLE = Qt.ItemDataRole.DecorationRole, Qt.ItemDataRole.UserRole


class ClassDialog(FormDialog):
    """Adds, renames, recolours and deletes the project's classes. `names` are the classes in use."""

    def __init__(self, parent: QWidget, workspace: Workspace, names: list[str]) -> None:
        super().__init__(parent, "Classes", "Apply", self._save_classes)
        assert workspace.project is not None
        self._workspace, self.class_list = workspace, QListWidget()
        for name, colour in assign_class_colours(workspace.project, names).items():
            self._append_class(name, QColor(colour)).setData(_ORIGINAL_NAME_ROLE, name)
        self._deleted_names: list[str] = []
        actions = {
            "Add": self.add_class,
            "Delete": self.delete_class,
            "Colour…": self._prompt_for_colour,
            "Load…": self._prompt_for_file,
        }
        buttons = (theme.create_button(text, action) for text, action in actions.items())
        self.form.addRow(self.class_list)
        self.form.addRow(theme.create_row(*buttons))
        self.form.addRow(
            theme.create_label(
                "Double-click a class to rename it in every scan. The parts of a deleted class become “part”. "
                "The keys 1 to 9 select classes in this order.",
                "quiet",
                wrap=True,
            )
        )

    def add_class(self) -> None:
        """Append a class, and start editing its name."""
        class_number = self.class_list.count() + 1
        self.class_list.editItem(
            self._append_class(f"class {class_number}", QColor(*get_instance_colour(class_number)))
        )

    def delete_class(self) -> None:
        """Remove the selected class from the list."""
        if (entry := self.class_list.takeItem(self.class_list.currentRow())) and entry.data(_ORIGINAL_NAME_ROLE):
            self._deleted_names.append(entry.data(_ORIGINAL_NAME_ROLE))

    def load_classes(self, path: Path) -> None:
        """Append the classes that are named in the file at `path`, except those already listed."""

        def add_missing_classes(names: dict[int, str]) -> None:
            for name in names.values() if isValid(self) else ():
                if not self.class_list.findItems(name, Qt.MatchFlag.MatchFixedString | Qt.MatchFlag.MatchCaseSensitive):
                    self._append_class(name, QColor(*get_instance_colour(self.class_list.count() + 1)))

        self._workspace.background_worker.submit_request(
            "classes", partial(read_class_names, path), add_missing_classes
        )

    def _prompt_for_file(self) -> None:
        file_filter = "One name per line, YOLO's data.yaml or COCO (*.txt *.names *.yaml *.yml *.json)"
        if name := QFileDialog.getOpenFileName(self, "Load classes", "", file_filter)[0]:
            self.load_classes(Path(name))

    def _append_class(self, name: str, colour: QColor) -> QListWidgetItem:
        entry = QListWidgetItem(name, self.class_list)
        entry.setData(_COLOUR_ROLE, colour)
        entry.setFlags(entry.flags() | Qt.ItemFlag.ItemIsEditable)
        return entry

    def _prompt_for_colour(self) -> None:
        if (entry := self.class_list.currentItem()) and (
            colour := QColorDialog.getColor(entry.data(_COLOUR_ROLE), self)
        ).isValid():
            entry.setData(_COLOUR_ROLE, colour)

    def _save_classes(self) -> None:
        entries = [self.class_list.item(row) for row in range(self.class_list.count())]
        class_rows = [
            (
                entry.data(_ORIGINAL_NAME_ROLE),
                entry.text().strip() or entry.data(_ORIGINAL_NAME_ROLE),
                entry.data(_COLOUR_ROLE).name(),
            )
            for entry in entries
        ]
        renames = {old_name: new_name for old_name, new_name, _ in class_rows if old_name and old_name != new_name}
        renames |= dict.fromkeys(self._deleted_names, DEFAULT_CLASS)
        colours = {new_name: colour for _, new_name, colour in class_rows if new_name}

        def update_classes(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            return set_classes(project, colours, renames, progress_callback)

        self._workspace.run_project_job("Changing classes", update_classes, changes_labels=True)
