"""The main window."""

import textwrap
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol

from PySide6.QtCore import QByteArray, QPoint, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QStackedWidget, QToolBar

from scanmend.widgets.dialogs.shortcuts import ShortcutDialog, bind_shortcuts
from scanmend.widgets.main_window.actions import MAIN_TOOLBAR_COMMANDS, MENU_TITLES, SharedCommands
from scanmend.widgets.main_window.banner import Banner
from scanmend.widgets.main_window.banner_controller import BannerController
from scanmend.widgets.main_window.pane_grid import PaneGrid
from scanmend.widgets.main_window.project_opener import ProjectOpener
from scanmend.widgets.main_window.registry import EXTENSIONS, create_task_uis
from scanmend.widgets.main_window.status_bar import StatusBar
from scanmend.widgets.main_window.toolbox import Toolbox
from scanmend.widgets.main_window.welcome import WelcomePage
from scanmend.widgets.panels.inspector import EVERY_TASK, Inspector
from scanmend.widgets.panels.item_list import ItemList
from scanmend.widgets.panels.model_panel import ModelPanel
from scanmend.widgets.panels.tool_options import ToolOptionsPanel
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.session import preferences
from scanmend.widgets.session.commands import Command
from scanmend.widgets.session.directory_watcher import DirectoryWatcher
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.documents import GRID_REQUIRED
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.item_listing import ItemListing
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import ProjectScores
from scanmend.widgets.session.trainer import Trainer
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.tools.pointer import PointerController
from scanmend.widgets.tools.tool import ToolRegistry
from scanmend.widgets.views.canvas import Canvas
from scanmend.widgets.views.scan_presenter import ScanPresenter
from scanmend.widgets.views.view_3d import View3D

Area = Qt.DockWidgetArea
_DEFAULT_WINDOW_SIZE = QSize(1500, 900)
_BOTTOM_DOCK_HEIGHT_PX = 250
_SIDE_DOCK_WIDTHS_PX = [245, 300]
_TOOLTIP_LINE_LENGTH = 60
_PLOT_IMPORT_DELAY_MS = 3000
"""By then the first prediction and the 3D view have usually loaded."""


class _AsyncComponent(Protocol):
    @property
    def is_idle(self) -> bool: ...


class MainWindow(QMainWindow):
    """Creates and connects the session, the task interfaces, the extensions, the views and the panels."""

    def __init__(self) -> None:
        super().__init__()
        self.workspace = workspace = Workspace(self)
        DirectoryWatcher(workspace)
        self.predictor = predictor = Predictor(workspace)
        self.display = display = Display(workspace, predictor)
        self.editing = editing = EditSession(workspace, predictor, display)
        self.project_scores = ProjectScores(workspace, predictor, editing, display)
        self.item_listing = ItemListing(workspace, predictor, self.project_scores)
        self.tool_registry = ToolRegistry(editing)
        self.pointer = PointerController(workspace, editing, self.tool_registry)
        self.scan_presenter = ScanPresenter(workspace, predictor, display, editing)
        self.context = AppContext(
            self,
            workspace,
            predictor,
            display,
            editing,
            self.project_scores,
            self.item_listing,
            self.pointer,
            self.scan_presenter,
            self.toggle_dock,
        )
        self.actions_by_name = self.context.actions
        self.task_uis = create_task_uis(self.context)
        self.extensions = [extension_type(self.context) for extension_type in EXTENSIONS]
        self._register_extensions()
        self._pages = QStackedWidget()
        self.panes = PaneGrid(self.context, self.task_uis)
        self.banner = Banner(self._pages)
        self.opener = ProjectOpener(self.context, self.banner)
        self._tooltip_state: object = None
        self._build_actions()
        self.item_list = ItemList(workspace, predictor, self.project_scores, self.item_listing)
        self.inspector = self._build_inspector()
        self.status_bar = StatusBar(workspace, editing, self.pointer)
        self.setStatusBar(self.status_bar)
        self._build_layout()
        BannerController(self.context, self.banner)
        workspace.project_opened.connect(self._show_project)
        workspace.item_changed.connect(self._show_title)
        self.pointer.context_menu_requested.connect(self._show_context_menu)
        for signal in (display.changed, editing.selection_changed, editing.edit_committed, self.project_scores.changed):
            signal.connect(self._update_actions)
        self._update_actions()
        theme.apply_style_sheet(self)
        QTimer.singleShot(_PLOT_IMPORT_DELAY_MS, self, self._preload_plot_library)
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setWindowTitle("Scanmend")
        self.setWindowIcon(theme.create_icon("cube-scan", theme.ACCENT))

    @property
    def is_idle(self) -> bool:
        """Whether all requested loading, prediction, scoring and drawing has finished."""
        components: list[_AsyncComponent] = [self.workspace, self.predictor, self.editing, self.panes]
        components += [*self.findChildren(Extension), *self.findChildren(Worker), *self.findChildren(View3D)]
        components += self.findChildren(Canvas)
        return all(component.is_idle for component in components)

    def toggle_dock(self, name: str) -> None:
        """Show or hide the extension dock `name`, and hide the other extension docks of its area."""
        dock = self.docks[name]
        area = self._extension_docks[name].area
        if dock.widget() is None:
            dock.setWidget(self._extension_docks[name].widget_factory())
        should_show = not dock.isVisible()
        for other_dock in self._extension_docks.values():
            if other_dock.area == area:
                self.docks[other_dock.name].hide()
        dock.setVisible(should_show)  # last, because two visible docks would widen the window
        self.resizeDocks([dock], [_BOTTOM_DOCK_HEIGHT_PX], Qt.Orientation.Vertical)

    def _preload_plot_library(self) -> None:
        """Import pyqtgraph and pydantic on a worker, so that the first dock with a plot does not block the window."""
        self.workspace.background_worker.submit_request(
            "plots", partial(import_module, "scanmend.widgets.panels.training_panel"), id
        )

    def _register_extensions(self) -> None:
        for name, task in self.task_uis.items():
            self.editing.controllers_by_task[name] = task.edit_controller
            for tool in task.create_tools():
                self.tool_registry.register_tool(name, tool)
        for name, task in self.task_uis.items():
            for extension in self.extensions:
                for tool in extension.create_tools_for_task(task):
                    self.tool_registry.register_tool(name, tool)
        all_extensions = [*self.task_uis.values(), *self.extensions]
        for extension in all_extensions:
            self.display.add_settings(extension.display_settings)
        self._extension_docks = {dock.name: dock for extension in all_extensions for dock in extension.create_docks()}

    def _build_actions(self) -> None:
        shared = SharedCommands(self.context, self.opener, self.panes, self.tool_registry).create_menus(
            self._show_shortcuts
        )
        self._menus = {title: self.menuBar().addMenu(f"&{title}") for title in MENU_TITLES}
        for menu in self._menus.values():
            menu.setToolTipsVisible(True)
        self.commands: dict[str, Command] = {}
        for menus in (shared, *(extension.create_menus() for extension in (*self.task_uis.values(), *self.extensions))):
            for title, commands in menus.items():
                for command in (None, *commands):
                    if command:
                        self._add_command(self._menus[title], command)
                    else:
                        self._menus[title].addSeparator()
        bind_shortcuts(self.commands, self.actions_by_name)

    def _add_command(self, menu: QMenu, command: Command) -> None:
        self.commands[command.name] = command
        self.actions_by_name[command.name] = action = QAction(command.text, self)
        (menu if command.is_in_menu else self).addAction(action)
        action.setCheckable(command.is_checked is not None)
        action.setAutoRepeat(command.is_auto_repeating)
        action.setIconText(command.button_text)
        if command.icon:
            action.setIcon(theme.create_icon(command.icon))
        action.triggered.connect(lambda: command.callback())
        action.triggered.connect(self._update_actions)

    def _build_inspector(self) -> Inspector:
        sections = {name: [*task.create_sections()] for name, task in self.task_uis.items()}
        sections[EVERY_TASK] = [section for extension in self.extensions for section in extension.create_sections()]
        model = ModelPanel(
            self.workspace, self.predictor, self.display, self._describe_prediction, self._ensure_sam_available
        )
        tool = ToolOptionsPanel(self.editing, self.predictor, self.tool_registry)
        return Inspector(self.workspace, self.predictor, self.display, model, tool, sections)

    def _describe_prediction(self, prediction: object) -> str:
        return self.task_uis[self.predictor.task].describe_prediction(prediction)

    def _ensure_sam_available(self, on_available: Callable[[], object]) -> None:
        from scanmend.widgets.dialogs.sam import ensure_sam_available

        ensure_sam_available(self, self.workspace, on_available, required=True)

    def _show_shortcuts(self) -> None:
        dialog = ShortcutDialog(self, self.commands, self.actions_by_name)
        dialog.accepted.connect(self._update_tooltips)
        dialog.open()

    def _show_context_menu(self, pixel: int | None, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.task_uis[self.predictor.task].populate_context_menu(menu, pixel)
        menu.addSeparator()
        menu.addActions([self.actions_by_name[name] for name in ("undo", "fit", "approve")])
        menu.popup(position)

    def _build_layout(self) -> None:
        self._pages.addWidget(
            WelcomePage(self.actions_by_name, preferences.list_recent_projects(), self.opener.open_paths)
        )
        self._pages.addWidget(self.panes)
        self.setCentralWidget(self._pages)

        main_toolbar = QToolBar("Main", movable=False, iconSize=QSize(22, 22))
        for name in MAIN_TOOLBAR_COMMANDS:
            if name is None:
                main_toolbar.addSeparator()
            else:
                main_toolbar.addWidget(
                    theme.create_action_button(
                        self.actions_by_name[name], show_text=bool(self.commands[name].button_text)
                    )
                )
        self.toolbox = Toolbox(self.tool_registry, self.actions_by_name)
        self._toolbars = {main_toolbar: Qt.ToolBarArea.TopToolBarArea, self.toolbox: Qt.ToolBarArea.LeftToolBarArea}
        for toolbar, toolbar_area in self._toolbars.items():
            toolbar.setObjectName(toolbar.windowTitle())
            self.addToolBar(toolbar_area, toolbar)
        self.docks: dict[str, QDockWidget] = {}
        for name, area, widget in (
            ("scans", Area.LeftDockWidgetArea, self.item_list),
            ("labels", Area.RightDockWidgetArea, self.inspector),
        ):
            self._add_dock(name, name.capitalize(), area).setWidget(widget)
            self._menus["View"].addAction(self.docks[name].toggleViewAction())
        for dock in self._extension_docks.values():
            self._add_dock(dock.name, dock.title, dock.area)
        self.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        for component in (*self._toolbars, *self.docks.values()):
            component.hide()
        self.resize(_DEFAULT_WINDOW_SIZE.boundedTo(self.screen().availableSize()))
        self.restoreGeometry(preferences.open_settings().value("geometry", QByteArray()))  # type: ignore[arg-type]

    def _add_dock(self, name: str, title: str, area: Qt.DockWidgetArea) -> QDockWidget:
        self.docks[name] = dock = QDockWidget(title)
        dock.setObjectName(name)
        self.addDockWidget(area, dock)
        return dock

    def _show_title(self) -> None:
        project = self.workspace.project
        item = self.workspace.item
        names = [self.workspace.document.title] if self.workspace.document else [item.name] if item else []
        self.setWindowTitle(" - ".join([*names, *([] if project is None else [project.directory.name]), "Scanmend"]))

    def _show_project(self) -> None:
        self._show_title()
        if self._pages.currentWidget() is not self.panes:
            self._pages.setCurrentWidget(self.panes)
            self.banner.raise_()
            side_docks = [self.docks["scans"], self.docks["labels"]]
            for component in (*self._toolbars, *side_docks):
                component.show()
            self.resizeDocks(side_docks, _SIDE_DOCK_WIDTHS_PX, Qt.Orientation.Horizontal)
            self.restoreState(preferences.open_settings().value("layout", QByteArray()))  # type: ignore[arg-type]
        self.setFocus()

    def _update_actions(self) -> None:
        for name, command in self.commands.items():
            self.actions_by_name[name].setEnabled(bool(command.is_enabled()))
            if command.is_checked:
                self.actions_by_name[name].setChecked(command.is_checked())
        if self._tooltip_state != (state := (self.predictor.task, self.editing.has_cloud)):
            self._tooltip_state = state
            self.toolbox.update_buttons()
            self._update_tooltips()

    def _update_tooltips(self) -> None:
        tools = self.tool_registry.task_tools | self.tool_registry.available_tools
        for name, command in self.commands.items():
            needs_grid = command.is_enabled == self.context.has_scan or name in tools
            action = self.actions_by_name[name]
            reasons = [GRID_REQUIRED] if needs_grid and self.editing.has_cloud and not action.isEnabled() else []
            hint = tools[name].hint if name in tools else command.hint
            action.setToolTip(
                "\n".join([action.toolTip().partition("\n")[0], *textwrap.wrap(hint, _TOOLTIP_LINE_LENGTH), *reasons])
            )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self.pointer.is_panning |= event.key() == Qt.Key.Key_Space

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self.pointer.is_panning &= event.key() != Qt.Key.Key_Space or event.isAutoRepeat()

    def focusOutEvent(self, _event: object) -> None:
        self.pointer.is_panning = False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        self.opener.open_paths(*(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.opener.prepare_to_close():
            event.ignore()
            return
        preferences.open_settings().setValue("geometry", self.saveGeometry())
        if self.workspace.project is not None:
            for name in self._extension_docks:
                self.docks[name].hide()
            preferences.open_settings().setValue("layout", self.saveState())
        self.hide()
        for trainer in self.findChildren(Trainer):
            trainer.kill_process()
        for view in self.findChildren(View3D):
            view.release_renderer()
        self.workspace.close()
        for worker in self.findChildren(Worker):
            worker.close()
