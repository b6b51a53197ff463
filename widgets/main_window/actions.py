"""The commands that every task shares. Tasks and extensions add their own to these menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMessageBox

from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.tasks.registry import list_task_names
from scanmend.widgets.main_window.pane_grid import PaneGrid
from scanmend.widgets.main_window.project_opener import ProjectOpener
from scanmend.widgets.main_window.toolbox import group_tools
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.tools.tool import Tool, ToolRegistry

MENU_TITLES = ("File", "Edit", "Tools", "View", "Scan", "Review", "Inspect", "Workcell", "Model", "Help")
MAIN_TOOLBAR_COMMANDS = (
    *("open_folder", "export", None, "undo", "redo", None, "previous", "next", "approve", "skip", None),
    *("both", "compare_2d", "compare_3d", None, "overlay", "fit", "side", None),
    *("predict_all", "summary", "training"),
)
"""The names of the commands on the main toolbar. None is a separator."""


_BRUSH_SHRINK_FACTOR = 0.8
_BRUSH_GROW_FACTOR = 1.25


class SharedCommands:
    """Creates the commands that all tasks share. Dialogs are imported lazily, to keep start-up fast."""

    def __init__(
        self, context: AppContext, opener: ProjectOpener, panes: PaneGrid, tool_registry: ToolRegistry
    ) -> None:
        self._context = context
        self._opener = opener
        self._panes = panes
        self._tool_registry = tool_registry

    def create_menus(self, show_shortcuts: Callable[[], object]) -> Menus:
        """Return the commands by menu title. `show_shortcuts` opens the shortcut dialog."""
        return {
            "File": self._create_file_menu(),
            "Edit": self._create_edit_menu(),
            "Tools": self._create_tools_menu(),
            "View": self._create_view_menu(),
            "Scan": self._create_scan_menu(),
            "Help": [
                Command("guide", "First steps", "help-circle-outline", "Shift+F1", self._show_guide),
                Command("keys", "Keys…", "keyboard-outline", "?", show_shortcuts),
                Command("about", "About Scanmend", "", "", self._show_about),
            ],
        }

    def _create_file_menu(self) -> list[Command | None]:
        context = self._context
        opener = self._opener

        def open_export_dialog() -> None:
            from scanmend.widgets.dialogs.import_export import ExportDialog

            ExportDialog(context.window, context.workspace).open()

        def open_import_dialog() -> None:
            from scanmend.widgets.dialogs.import_export import ImportDialog

            ImportDialog(context.window, context.workspace).open()

        def open_unpack_dialog() -> None:
            from scanmend.widgets.dialogs.import_export import UnpackDialog

            UnpackDialog(context.window, context.workspace, opener.open_paths).open()

        def open_simulator_dialog() -> None:
            from scanmend.widgets.dialogs.simulator import SimulatorDialog

            SimulatorDialog(context.window, context.workspace, opener.open_paths).open()

        return [
            Command("open_folder", "Open folder…", "folder-open-outline", "Ctrl+O", opener.prompt_for_directory),
            Command("open_files", "Open files…", "file-outline", "Ctrl+Shift+O", opener.prompt_for_files),
            Command("unpack", "Unpack a recording…", "package-variant", "", open_unpack_dialog),
            Command("demo", "Open the demo", "play-circle-outline", "", opener.open_demo),
            Command("simulate", "Simulate scans…", "cube-outline", "", open_simulator_dialog),
            None,
            Command("import", "Import labels…", "import", "Ctrl+I", open_import_dialog, context.has_project),
            Command(
                "export", "Export…", "export", "Ctrl+E", open_export_dialog, context.has_project, button_text="Export"
            ),
            None,
            Command("quit", "Quit", "", "Ctrl+Q", context.window.close),
        ]

    def _create_edit_menu(self) -> list[Command | None]:
        context = self._context
        workspace = context.workspace
        editing = context.editing

        def can_undo() -> object:
            return workspace.document and (
                workspace.document.labels.undo_stack or workspace.document.labels.has_open_step
            )

        def can_redo() -> object:
            return workspace.document and workspace.document.labels.redo_stack

        def cancel_or_deselect() -> None:
            if context.pointer.gesture:
                context.pointer.cancel_gesture()
            else:
                editing.set_selection([])

        redo = partial(editing.undo_edit, redo=True)
        accept = partial(editing.apply_task_edit, LayerEditor, LayerEditor.accept_all)
        clear = partial(editing.apply_task_edit, LayerEditor, LayerEditor.clear_layer)
        get_prediction = context.predictor.get_current_prediction
        return [
            Command("undo", "Undo", "undo", "Ctrl+Z", editing.undo_edit, can_undo, is_auto_repeating=True),
            Command("redo", "Redo", "redo", "Ctrl+Shift+Z; Ctrl+Y", redo, can_redo, is_auto_repeating=True),
            None,
            Command("accept_all", "Accept the whole prediction", "check-all", "Shift+Y", accept, get_prediction),
            Command("clear", "Remove this layer's labels", "layers-remove", "", clear, context.has_labels),
            Command(
                "take_back",
                "Remove the last vertex",
                "",
                "Backspace",
                context.pointer.remove_last_vertex,
                context.has_item,
            ),
            Command("escape", "Cancel or deselect", "", "Esc", cancel_or_deselect, context.has_item),
        ]

    def _create_tools_menu(self) -> list[Command | None]:
        context = self._context
        tool_registry = self._tool_registry

        def create_tool_command(tool: Tool) -> Command:
            def is_available() -> bool:
                return context.has_project() and tool.name in tool_registry.available_tools

            def is_active() -> bool:
                return tool_registry.active_tool.name == tool.name

            select_tool = partial(context.editing.set_tool, tool.name)
            return Command(tool.name, tool.title, tool.icon, tool.shortcut, select_tool, is_available, is_active)

        def resize_brush(factor: float) -> None:
            tool_registry.resize_brush(context.pointer.size_option, factor)

        shrink, grow = partial(resize_brush, _BRUSH_SHRINK_FACTOR), partial(resize_brush, _BRUSH_GROW_FACTOR)
        commands: list[Command | None] = []
        for names in group_tools(tool_registry).values():
            commands += [*(create_tool_command(tool_registry.tools_by_name[name]) for name in names), None]
        return [
            *commands,
            Command("smaller", "Smaller brush", "", "[", shrink, context.has_project, is_auto_repeating=True),
            Command("larger", "Larger brush", "", "]", grow, context.has_project, is_auto_repeating=True),
        ]

    def _create_view_menu(self) -> list[Command | None]:
        context = self._context
        panes = self._panes

        def create_layer_command(shortcut_digit: int, task: str) -> Command:
            def has_items() -> object:
                return context.workspace.project is not None and context.workspace.project.list_task_items(task)

            def is_current_task() -> bool:
                return context.predictor.task == task

            select_task = partial(context.predictor.set_task, task)
            return Command(
                task,
                f"{task.capitalize()} layer",
                "",
                f"Ctrl+{shortcut_digit}",
                select_task,
                has_items,
                is_current_task,
            )

        return [
            *(create_layer_command(shortcut_digit, task) for shortcut_digit, task in enumerate(list_task_names(), 1)),
            None,
            context.create_layout_command("both", "2D and 3D", "view-split-vertical", "F1", "2D+3D"),
            context.create_layout_command("image", "2D only", "image-outline", "F2"),
            context.create_layout_command("cloud", "3D only", "rotate-orbit", "F3"),
            context.create_layout_command("compare_2d", "Compare in 2D", "compare", "C", "Compare"),
            context.create_layout_command("compare_3d", "Compare in 3D", "view-column-outline", "Shift+C", "In 3D"),
            None,
            Command(
                "fit", "Fit", "fit-to-screen-outline", "Ctrl+F", panes.fit_views, context.has_item, button_text="Fit"
            ),
            Command(
                "side",
                "Side view",
                "rotate-3d-variant",
                "Q",
                panes.show_side_view,
                context.has_item,
                button_text="Side",
            ),
            None,
            context.create_toggle_command("overlay", "Overlay", "layers-outline", "V"),
            context.create_toggle_command("boxes", "Boxes and cameras", "cube-scan", "O"),
        ]

    def _create_scan_menu(self) -> list[Command | None]:
        context = self._context
        workspace = context.workspace

        def confirm_or_approve() -> None:
            """Enter closes a polygon if one is open."""
            if context.pointer.gesture and context.pointer.gesture.path:
                context.pointer.confirm_gesture()
            else:
                context.editing.set_review_status("approved")

        def is_scan() -> object:
            """Include an unreadable scan, which the correct unit or intrinsics may fix."""
            return workspace.item and not workspace.item.is_image_set

        def open_camera_dialog() -> None:
            from scanmend.widgets.dialogs.camera import CameraDialog

            CameraDialog(context.window, workspace).open()

        show_previous = partial(workspace.step_item, -1)
        show_next = partial(workspace.step_item, 1)
        skip = partial(context.editing.set_review_status, "skipped")
        return [
            Command(
                "previous",
                "Previous",
                "chevron-left",
                "A; Left; Up",
                show_previous,
                context.has_project,
                is_auto_repeating=True,
            ),
            Command(
                "next",
                "Next",
                "chevron-right",
                "D; Right; Down",
                show_next,
                context.has_project,
                is_auto_repeating=True,
            ),
            Command(
                "approve",
                "Approve",
                "check-circle-outline",
                "Return; Enter",
                confirm_or_approve,
                context.has_item,
                button_text="Approve",
            ),
            Command("skip", "Skip", "debug-step-over", "K", skip, context.has_item, button_text="Skip"),
            Command(
                "next_error",
                "Zoom to the next error",
                "magnify-scan",
                "N",
                self._panes.zoom_to_next_error,
                context.has_labels,
            ),
            None,
            Command("camera", "Camera and unit…", "camera-outline", "", open_camera_dialog, is_scan),
        ]

    def _show_guide(self) -> None:
        from scanmend.widgets.dialogs.guide import GuideDialog

        GuideDialog(self._context.window).show()

    def _show_about(self) -> None:
        from importlib.metadata import metadata

        package = metadata("scanmend")
        QMessageBox.about(self._context.window, "Scanmend", f"Scanmend {package['Version']}\n\n{package['Summary']}.")
