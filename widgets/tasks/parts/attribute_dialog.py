"""The Attributes dialog."""

import json
from typing import Any

from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

_EMPTY_ROW_COUNT = 5


class AttributeDialog(FormDialog):
    """Edits the custom attributes of the selected parts, starting from those of the last selected one."""

    def __init__(self, parent: QWidget, editing: EditSession) -> None:
        super().__init__(parent, "Attributes", "Apply", self._save_attributes)
        self._editing = editing
        attributes_by_part = editing.editor.metadata.attributes
        self._initial_values = attributes_by_part.get(editing.selection[-1], {})
        names = list(
            dict.fromkeys(
                [*self._initial_values, *(name for attributes in attributes_by_part.values() for name in attributes)]
            )
        )
        self.table = QTableWidget(len(names) + _EMPTY_ROW_COUNT, 2)
        self.table.setHorizontalHeaderLabels(["Name", "Value"])
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().hide()
        for row, name in enumerate(names):
            self.table.setItem(row, 0, QTableWidgetItem(name))
            self.table.setItem(row, 1, QTableWidgetItem(self._format_value(name)))
        self.form.addRow(self.table)
        self.form.addRow(
            theme.create_label("These apply to every selected part. Rows with no value are ignored.", "quiet")
        )

    def _format_value(self, name: str) -> str:
        value = self._initial_values.get(name, "")
        return value if isinstance(value, str) else json.dumps(value)

    def _save_attributes(self) -> None:
        values: dict[str, Any] = {}
        for row in range(self.table.rowCount()):
            name, text = (cell.text().strip() if (cell := self.table.item(row, column)) else "" for column in (0, 1))
            if name and text:  # an unedited value keeps its JSON type
                values[name] = self._initial_values[name] if text == self._format_value(name) else text
        selected_count = len(self._editing.selection)
        self._editing.apply_selection_edit(
            PartEditor, lambda editor, parts: editor.set_attributes(parts, values), retained_count=selected_count
        )
