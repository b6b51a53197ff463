"""The dialog for a workcell's camera-to-robot matrix."""

from collections.abc import Callable

import numpy as np
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.robot_frame import (
    METRES_PER_ROBOT_UNIT,
    Matrix,
    describe_camera_position,
    parse_camera_to_robot,
)
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog


class RobotFrameDialog(FormDialog):
    """Edits `matrix`, which is 4 x 4 in metres. `on_accepted` receives the new one, or None if the text is empty."""

    def __init__(self, parent: QWidget, matrix: Matrix | None, on_accepted: Callable[[Matrix | None], object]) -> None:
        super().__init__(parent, "Camera-to-robot matrix", "Save", lambda: on_accepted(self._parse_matrix()))
        self.matrix_field = QPlainTextEdit(placeholderText="Paste the 4 × 4 matrix, row by row.")
        if matrix:
            rows = np.array(matrix)
            rows[:3, 3] *= 1000
            self.matrix_field.setPlainText("\n".join("  ".join(f"{value:z.9g}" for value in row) for row in rows))
        self.unit_combo = theme.create_combo_box(METRES_PER_ROBOT_UNIT)
        self.status_label = theme.create_label(wrap=True)
        self.form.addRow("Matrix", self.matrix_field)
        self.form.addRow("Translation in", self.unit_combo)
        self.form.addRow(self.status_label)
        self.matrix_field.textChanged.connect(self._validate_matrix)
        self.unit_combo.currentIndexChanged.connect(self._validate_matrix)
        self._validate_matrix()

    def _parse_matrix(self) -> Matrix | None:
        text = self.matrix_field.toPlainText()
        return parse_camera_to_robot(text, self.unit_combo.currentText()) if text.strip() else None

    def _validate_matrix(self) -> None:
        try:
            matrix = self._parse_matrix()
        except ScanmendError as error:
            self.status_label.setText(error.text)
            self.accept_button.setEnabled(False)
            return
        no_matrix_text = "Without a matrix, poses are exported in the camera's frame only."
        self.status_label.setText(describe_camera_position(matrix) if matrix else no_matrix_text)
        self.accept_button.setEnabled(True)
