"""The interface through which an extension adds commands, tools, sections and docks to the window."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QWidget

from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.commands import Menus
from scanmend.widgets.session.display import Setting
from scanmend.widgets.tools.tool import Tool


@dataclass(frozen=True)
class Dock:
    """A panel that is hidden until `AppContext.toggle_dock` is called with `name`.

    At most one dock of each `area` is visible.
    """

    name: str
    title: str
    widget_factory: Callable[[], QWidget]
    """Called when the dock is first shown, so slow imports belong in it."""
    area: Qt.DockWidgetArea = Qt.DockWidgetArea.BottomDockWidgetArea


class Extension(QObject):
    """The base class of extensions. Each `create_` method is called while the window is built.

    A `Worker` whose parent is the extension is closed with the window.
    """

    display_settings: ClassVar[tuple[Setting[Any], ...]] = ()
    """The extension's display settings. They are read with `Style.get_setting` and stored with each project."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.workspace)
        self.context = context

    @property
    def is_idle(self) -> bool:
        """False while one of the extension's timers is pending."""
        return True

    def create_menus(self) -> Menus:
        """Return the commands to add, keyed by a title in `MENU_TITLES`."""
        return {}

    def create_tools_for_task(self, task_ui: Any, /) -> Iterable[Tool]:
        """Return the tools to add to the `TaskUI` `task_ui`, usually by its `supports_click_tool` or `presenter`."""
        return ()

    def create_sections(self) -> Iterable[Section]:
        """Return the widgets to add to the right-hand panel."""
        return ()

    def create_docks(self) -> Iterable[Dock]:
        """Return the dockable panels to add."""
        return ()
