"""The options of the active tool."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QWidget

from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.style import theme
from scanmend.widgets.tools.tool import Option, ToolRegistry


class ToolOptionsPanel(QWidget):
    """Contains a field for every registered option, and shows those of the active tool."""

    def __init__(self, editing: EditSession, predictor: Predictor, tool_registry: ToolRegistry) -> None:
        super().__init__()
        self._editing = editing
        self._tool_registry = tool_registry
        self._title_label = theme.create_label(role="heading")
        self._hint_label = theme.create_label(role="quiet", wrap=True)
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(4)
        self._form.addRow(self._title_label)
        self._form.addRow(self._hint_label)
        numeric_options_first = sorted(
            tool_registry.options.values(), key=lambda option: isinstance(option.default, bool)
        )
        self.fields = {option.name: self._add_field(option) for option in numeric_options_first}
        for signal in (editing.selection_changed, predictor.changed):
            signal.connect(self._update_fields)
        self._update_fields()

    def _add_field(self, option: Option[Any]) -> QDoubleSpinBox | QCheckBox:
        if isinstance(option.default, bool):
            check_box = theme.create_check_box(option.text)
            check_box.toggled.connect(partial(self._set_option, option))
            self._form.addRow(check_box)
            return check_box
        spin_box = QDoubleSpinBox(
            suffix=option.suffix, decimals=option.decimals, minimum=option.minimum, maximum=option.maximum
        )
        spin_box.setKeyboardTracking(False)
        theme.configure_text_input(spin_box)
        spin_box.valueChanged.connect(partial(self._set_option, option))
        self._form.addRow(option.text, spin_box)
        return spin_box

    def _set_option(self, option: Option[Any], value: float) -> None:
        self._editing.set_option(option.name, type(option.default)(value))

    def _update_fields(self) -> None:
        tool = self._tool_registry.active_tool
        self._title_label.setText(tool.title)
        self._hint_label.setText(tool.hint)
        option_names = {option.name for option in tool.options if self._editing.has_cloud or not option.needs_cloud}
        for name, field in self.fields.items():
            self._form.setRowVisible(field, name in option_names)
            value = self._editing.options[name]
            with QSignalBlocker(field):
                (field.setChecked if isinstance(field, QCheckBox) else field.setValue)(value)
