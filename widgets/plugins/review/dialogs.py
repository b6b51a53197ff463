"""The dialogs that ask for a text or for tags."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog


class TextDialog(FormDialog):
    """Asks for one line of text, and passes it to `on_entered` without surrounding white space."""

    def __init__(
        self, parent: QWidget, title: str, accept_text: str, hint: str, on_entered: Callable[[str], object]
    ) -> None:
        super().__init__(parent, title, accept_text, lambda: on_entered(self.field.text().strip()))
        self.field = QLineEdit()
        self.hint_label = theme.create_label(hint, "quiet", wrap=True)
        self.form.addRow(self.field)
        self.form.addRow(self.hint_label)
        self.field.setFocus()


class TagDialog(FormDialog):
    """Edits the tags of several items, and passes the added and the removed ones to `on_changed`.

    `item_tags` has the tags of each item. A tag that only some have is partly checked, and then stays as it is.
    """

    def __init__(
        self,
        parent: QWidget,
        item_tags: Sequence[Iterable[str]],
        project_tags: Iterable[str],
        on_changed: Callable[[list[str], list[str]], object],
    ) -> None:
        title = "Tags" if len(item_tags) == 1 else f"Tags of {len(item_tags):,} items"
        super().__init__(parent, title, "Apply", self._report_changes)
        self._on_changed, self._counts = on_changed, Counter(tag for tags in item_tags for tag in tags)
        self.field = QLineEdit(placeholderText="New tags, separated by commas")
        self.tag_list = QListWidget()
        self._entries = {
            tag: QListWidgetItem(tag, self.tag_list) for tag in dict.fromkeys([*project_tags, *self._counts])
        }
        states = {0: Qt.CheckState.Unchecked, len(item_tags): Qt.CheckState.Checked}
        for tag, entry in self._entries.items():
            entry.setCheckState(states.get(self._counts[tag], Qt.CheckState.PartiallyChecked))
        self.form.addRow(self.field)
        self.form.addRow(self.tag_list)
        self.form.setRowVisible(self.tag_list, bool(self._entries))
        self.field.setFocus()

    def _report_changes(self) -> None:
        states = {tag: entry.checkState() for tag, entry in self._entries.items()}
        states |= {tag.strip(): Qt.CheckState.Checked for tag in self.field.text().split(",") if tag.strip()}
        added_tags = [tag for tag, state in states.items() if state == Qt.CheckState.Checked]
        removed_tags = [tag for tag, state in states.items() if state == Qt.CheckState.Unchecked and self._counts[tag]]
        if added_tags or removed_tags:
            self._on_changed(added_tags, removed_tags)
