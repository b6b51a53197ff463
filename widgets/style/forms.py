"""The base class of form dialogs."""

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from scanmend.widgets.style import theme

_MIN_WIDTH_PX = 460


class FormDialog(QDialog):
    """A dialog of form fields with Cancel and an accept button, which reads `accept_text` and calls `on_accepted`."""

    def __init__(self, parent: QWidget, title: str, accept_text: str, on_accepted: Callable[[], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(_MIN_WIDTH_PX)
        self.form, self.body = QFormLayout(), QHBoxLayout()
        self.body.addLayout(self.form, 1)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.accept_button = buttons.addButton(accept_text, QDialogButtonBox.ButtonRole.AcceptRole)
        self.accept_button.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(on_accepted)
        layout = QVBoxLayout(self)
        layout.addLayout(self.body)
        layout.addWidget(buttons)

    def add_path_field(
        self, caption: str, initial_path: Path | None = None, placeholder: str = "", *, allow_files: bool = False
    ) -> QLineEdit:
        """Add a row with a path field and a directory chooser, plus a file chooser if `allow_files`.

        Return the field.
        """
        field = QLineEdit(str(initial_path or ""), placeholderText=placeholder)

        def set_selected_path(selected_path: str) -> None:
            field.setText(selected_path or field.text())
            field.editingFinished.emit()

        buttons = [
            theme.create_button(
                "Folder…", lambda: set_selected_path(QFileDialog.getExistingDirectory(self, caption, field.text()))
            )
        ]
        if allow_files:
            buttons.append(
                theme.create_button(
                    "File…", lambda: set_selected_path(QFileDialog.getOpenFileName(self, caption, field.text())[0])
                )
            )
        self.form.addRow(caption, theme.create_row(field, *buttons, stretch_index=0))
        return field

    def require_field(self, field: QLineEdit) -> None:
        """Disable the accept button while `field` is empty."""
        field.textChanged.connect(lambda text: self.accept_button.setEnabled(bool(text.strip())))
        self.accept_button.setEnabled(bool(field.text()))


def parse_path_field(field: QLineEdit) -> Path:
    """Return the path in `field`, with surrounding whitespace removed and `~` expanded."""
    # Unlike `Path.expanduser`, this leaves a ~name of an unknown user unchanged.
    return Path(os.path.expanduser(field.text().strip()))  # noqa: PTH111
