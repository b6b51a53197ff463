"""Keyboard shortcuts, and the dialog that edits them."""

from collections.abc import Mapping

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QGridLayout, QKeySequenceEdit, QScrollArea, QWidget

from scanmend.widgets.session import preferences
from scanmend.widgets.session.commands import Command
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

_COLUMN_COUNT = 3
_MOUSE_HINT = (
    "Left button: the tool; Shift erases.  Right: pan or orbit.  Middle, or Space and drag: pan.  Wheel: zoom."
)


def bind_shortcuts(commands: Mapping[str, Command], actions: Mapping[str, QAction]) -> None:
    """Set the shortcuts and tooltips of `actions`. A custom shortcut is removed from commands that default to it."""
    custom_shortcuts = preferences.load_preference("keys")
    for name, command in commands.items():
        keys = (
            [custom_shortcuts[name]]
            if name in custom_shortcuts
            else [key for key in command.shortcuts.split("; ") if key not in custom_shortcuts.values()]
        )
        actions[name].setShortcuts([QKeySequence(key) for key in keys if key])
        shortcut_text = actions[name].shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        actions[name].setToolTip(command.text.rstrip("…") + (f"  ({shortcut_text})" if shortcut_text else ""))


class ShortcutDialog(FormDialog):
    """Lists the shortcut of each of `commands`, and lets the user rebind it."""

    def __init__(self, parent: QWidget, commands: Mapping[str, Command], actions: Mapping[str, QAction]) -> None:
        super().__init__(parent, "Keys", "Apply", self._save_shortcuts)
        self._commands, self._actions = commands, actions
        self.fields = {
            name: QKeySequenceEdit(action.shortcut(), maximumSequenceLength=1) for name, action in actions.items()
        }
        content, scroll_area = QWidget(), QScrollArea(widgetResizable=True)
        grid, row_count = QGridLayout(content), -(-len(commands) // _COLUMN_COUNT)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(18)
        for index, (name, field) in enumerate(self.fields.items()):
            field.setFixedWidth(115)
            field.keySequenceChanged.connect(lambda keys, name=name: self._clear_conflicts(name, keys))
            grid.addWidget(
                theme.create_label(commands[name].text.rstrip("…")), index % row_count, index // row_count * 2
            )
            grid.addWidget(field, index % row_count, index // row_count * 2 + 1)
        scroll_area.setWidget(content)
        self.form.addRow(scroll_area)
        self.form.addRow(
            theme.create_row(
                theme.create_label(_MOUSE_HINT, "quiet"),
                theme.create_button("Defaults", self._reset_shortcuts),
                stretch_index=0,
            )
        )
        self.resize(1040, 660)
        self.accept_button.setFocus()

    def _get_default_shortcut(self, name: str) -> QKeySequence:
        return QKeySequence(self._commands[name].shortcuts.split("; ")[0])

    def _clear_conflicts(self, name: str, keys: QKeySequence) -> None:
        for other_name, field in self.fields.items():
            if other_name != name and not keys.isEmpty() and field.keySequence() == keys:
                field.clear()

    def _reset_shortcuts(self) -> None:
        for name, field in self.fields.items():
            field.setKeySequence(self._get_default_shortcut(name))

    def _save_shortcuts(self) -> None:
        keys = {name: field.keySequence() for name, field in self.fields.items()}
        preferences.save_preference(
            "keys", {name: key.toString() for name, key in keys.items() if key != self._get_default_shortcut(name)}
        )
        bind_shortcuts(self._commands, self._actions)
