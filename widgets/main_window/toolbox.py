"""The column of tool buttons."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolBar

from scanmend.widgets.style import theme
from scanmend.widgets.tools.tool import ToolRegistry

_TOOL_GROUPS = {
    "Pick": ("click", "select", "accept"),
    "Pose": ("place", "move", "pairs"),
    "Draw": ("brush", "eraser", "lasso", "polygon", "box", "split"),
    "Grow": ("fill", "wand", "plane", "whole"),
    "Inspect": ("measure",),
}
_DEFAULT_GROUP_TITLE = "Other"


def group_tools(tool_registry: ToolRegistry) -> dict[str, list[str]]:
    """Return the names of the tools that have a button, by group title, in display order."""
    names = [name for name, tool in tool_registry.tools_by_name.items() if tool.has_button]
    groups = {title: [name for name in group if name in names] for title, group in _TOOL_GROUPS.items()}
    grouped_names = {name for group in groups.values() for name in group}
    return groups | {_DEFAULT_GROUP_TITLE: [name for name in names if name not in grouped_names]}


class Toolbox(QToolBar):
    """Shows the `actions` of the current task's tools, under the titles of their groups."""

    def __init__(self, tool_registry: ToolRegistry, actions: Mapping[str, QAction]) -> None:
        super().__init__("Tools", movable=False)
        self._tool_registry = tool_registry
        self._entries: list[tuple[QAction, list[str]]] = []
        """Each title or button, with the names of the tools for which it is visible."""
        for title, names in group_tools(tool_registry).items():
            label = theme.create_label(title.upper(), "group")
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            self._entries.append((self.addWidget(label), names))
            self._entries += [(self.addWidget(theme.create_tool_button(actions[name])), [name]) for name in names]

    def update_buttons(self) -> None:
        """Hide the tools that the current task lacks, and the titles of empty groups."""
        for entry, names in self._entries:
            entry.setVisible(any(name in self._tool_registry.task_tools for name in names))
