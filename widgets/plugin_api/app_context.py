"""The services of the window that tasks and extensions depend on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMainWindow

from scanmend.widgets.session.commands import Command
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.item_listing import ItemListing
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import ProjectScores
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.tools.pointer import PointerController
from scanmend.widgets.views.scan_presenter import ScanPresenter


@dataclass(frozen=True)
class AppContext:
    """The session objects, views and actions that are passed to every extension."""

    window: QMainWindow
    """The parent for dialogs."""
    workspace: Workspace
    predictor: Predictor
    display: Display
    editing: EditSession
    project_scores: ProjectScores
    item_listing: ItemListing
    pointer: PointerController
    scan_presenter: ScanPresenter
    """The canvases and views of scans."""
    toggle_dock: Callable[[str], None]
    actions: dict[str, QAction] = field(default_factory=dict)
    """By command name. They exist by the time that sections and docks are created."""

    def has_project(self) -> bool:
        """Return whether a project is open."""
        return self.workspace.project is not None

    def has_item(self) -> bool:
        """Return whether the current item is loaded."""
        return self.workspace.document is not None

    def has_scan(self) -> bool:
        """Return whether the current item is a loaded scan."""
        return self.workspace.scan is not None

    def has_labels(self, layer: str | None = None) -> bool:
        """Return whether the current item has labels in `layer`, by default the current task's."""
        document = self.workspace.document
        return document is not None and (layer or self.predictor.task) in document.labels.metadata

    def create_toggle_command(
        self, name: str, text: str, icon: str, shortcuts: str, enabled: Callable[[], object] | None = None
    ) -> Command:
        """Create a checkable command that toggles the boolean display setting `name`."""

        def is_checked() -> bool:
            return bool(self.display.style.get_values()[name])

        def toggle_setting() -> None:
            self.display.update_style(**{name: not is_checked()})

        return Command(name, text, icon, shortcuts, toggle_setting, enabled or self.has_project, is_checked)

    def create_layout_command(self, name: str, text: str, icon: str, shortcuts: str, button: str = "") -> Command:
        """Create a checkable command that selects the view layout `name`, or the default if it is already current."""

        def is_current_layout() -> bool:
            return self.display.style.view_layout == name

        def toggle_layout() -> None:
            self.display.update_style(view_layout="both" if is_current_layout() else name)

        return Command(
            name, text, icon, shortcuts, toggle_layout, self.has_project, is_current_layout, button_text=button
        )
