"""The Workcell menu: the work areas and the reference of the current scan's workcell."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QFileDialog

from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.models.work_area import add_work_area, find_work_areas, fit_work_area
from scanmend.app.project.project import Project
from scanmend.app.project.robot_frame import Matrix
from scanmend.app.project.settings import MeshSettings
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugin_api.workcell_update import update_workcell
from scanmend.widgets.plugins.work_area_editor import ADJUST_TOOL_NAME, WorkAreaEditor, WorkAreas
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.documents import ScanDocument
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.tools.gestures import Polygon
from scanmend.widgets.tools.tool import Tool, bind_to_scan_views
from scanmend.widgets.views.base import View

_TOOL_NAME = "work_area"


class _WorkAreaGesture(Polygon):
    def __init__(self, editor: WorkAreaEditor, editing: EditSession, view: View, has_modifier: bool) -> None:
        super().__init__(editing, view, has_modifier)
        self._editor = editor

    def get_enclosed_pixels(self) -> np.ndarray:
        return self.view.get_polygon_pixels(np.array(self.path), include_occluded=True)

    def paint_pixels(self, indices: np.ndarray, *, commit: bool = True) -> None:
        scan, editor = self.scan, self._editor
        editor.replace_work_areas(partial(_add_fitted_area, editor.work_areas, scan, indices))
        editor.selected_index = 0
        self.editing.set_tool(ADJUST_TOOL_NAME)


def _add_fitted_area(work_areas: WorkAreas, scan: Scan, pixels: np.ndarray) -> WorkAreas:
    return add_work_area(work_areas, fit_work_area(scan, pixels))


class WorkcellExtension(Extension):
    """Each command changes the workcell that the current scan belongs to."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.work_area_editor = WorkAreaEditor(context)
        self._questioned_meshes = set[Path | None]()
        """The files whose unit has been asked for since the project was opened."""
        context.workspace.project_opened.connect(self._questioned_meshes.clear)
        context.predictor.prediction_failed.connect(self._prompt_for_mesh_unit)

    def create_tools_for_task(self, task_ui: TaskUI) -> Iterable[Tool]:
        hint = "Click vertices around the region that can contain parts. Enter fits a box to the points inside."
        gestures = bind_to_scan_views(partial(_WorkAreaGesture, self.work_area_editor))
        tool = Tool(_TOOL_NAME, "Work area", "selection", "", hint, gestures, is_editing_tool=False, has_button=False)
        return [tool, self.work_area_editor.tool] if task_ui.presenter is self.context.scan_presenter else []

    def create_sections(self) -> Iterable[Section]:
        return [Section(self.work_area_editor.panel, is_above_model=True)]

    def create_menus(self) -> Menus:
        workspace, has_scan = self.context.workspace, self.context.has_scan
        draw_area = partial(self.context.editing.set_tool, _TOOL_NAME)
        adjust_areas = partial(self.context.editing.set_tool, ADJUST_TOOL_NAME)
        editor = self.work_area_editor

        def find_areas() -> None:
            assert workspace.scan
            editor.replace_work_areas(partial(find_work_areas, workspace.scan))
            adjust_areas()

        def use_current_scan() -> None:
            assert workspace.item
            self.set_reference(workspace.item.path)

        def use_all_scans() -> None:
            assert workspace.project is not None and workspace.item
            directory = workspace.item.path.parent
            self.set_reference(*(item.path for item in workspace.project if item.path.parent == directory))

        return {
            "Workcell": [
                Command("draw_area", "Draw a work area", "selection", "", draw_area, has_scan),
                Command("find_area", "Find the work areas from the bins' rims", "", "", find_areas, has_scan),
                Command(
                    "adjust_area",
                    "Adjust the work areas",
                    "",
                    "",
                    adjust_areas,
                    lambda: has_scan() and editor.work_areas,
                ),
                Command(
                    "clear_area", "Clear the work areas", "", "", partial(editor.replace_work_areas, tuple), has_scan
                ),
                None,
                Command("this_is_empty", "This scan shows the empty workcell", "", "", use_current_scan, has_scan),
                Command("empty_file", "Choose a scan of the empty workcell…", "", "", self._choose_reference, has_scan),
                Command(
                    "empty_from_all", "Estimate the empty workcell from these scans", "", "", use_all_scans, has_scan
                ),
                Command("clear_empty", "Clear the empty workcell", "", "", self.set_reference, has_scan),
                None,
                Command("robot_frame", "Camera-to-robot matrix…", "", "", self._prompt_for_robot_frame, has_scan),
                Command(
                    "separate_cell",
                    "Give this folder its own workcell",
                    "",
                    "",
                    self._create_separate_workcell,
                    self._is_in_subdirectory,
                ),
            ]
        }

    def set_reference(self, *paths: Path) -> None:
        """Estimate the reference from the scans at `paths`, or with no paths clear it."""

        def store_reference(project: Project, directory: Path) -> str:
            depth = project.read_reference(*paths, directory=directory) if paths else None
            project.set_reference(depth, directory)
            if depth is None:
                return f"The empty workcell of {directory.name} is cleared."
            return f"The empty workcell of {directory.name} has depth at {(depth > 0).mean():.0%} of the pixels."

        update_workcell(self.context, store_reference)

    def _prompt_for_robot_frame(self) -> None:
        from scanmend.widgets.dialogs.robot_frame import RobotFrameDialog

        def store_matrix(matrix: Matrix | None, project: Project, directory: Path) -> str:
            project.set_camera_to_robot(matrix, directory)
            return f"The camera-to-robot matrix of {directory.name} is {'set' if matrix else 'cleared'}."

        document = self.context.workspace.document
        assert isinstance(document, ScanDocument)
        RobotFrameDialog(
            self.context.window,
            document.workcell.camera_to_robot,
            lambda matrix: update_workcell(self.context, partial(store_matrix, matrix)),
        ).open()

    def _prompt_for_mesh_unit(self, item: Item, error: Exception) -> None:
        """Ask once for the unit of a mesh, if that is why the prediction for `item` has failed."""
        from scanmend.app.tasks.poses.unit_check import MeshUnitError
        from scanmend.widgets.dialogs.mesh_unit import MeshUnitDialog

        current_item = self.context.workspace.item
        has_same_workcell = current_item is not None and current_item.path.parent == item.path.parent
        if not isinstance(error, MeshUnitError) or not has_same_workcell or error.path in self._questioned_meshes:
            return
        self._questioned_meshes.add(error.path)
        name = str(error.values["mesh_name"])

        def store_unit(unit: float, project: Project, directory: Path) -> str:
            settings = project.get_workcell(item.path).mesh_settings.get(name, MeshSettings())
            project.set_mesh_settings({name: settings.model_copy(update={"unit": unit})}, directory)
            return f"The unit of the mesh {name} is set."

        MeshUnitDialog(
            self.context.window, error, lambda unit: update_workcell(self.context, partial(store_unit, unit))
        ).open()

    def _is_in_subdirectory(self) -> bool:
        item = self.context.workspace.item
        return item is not None and self.context.has_scan() and item.path.parent != item.directory

    def _create_separate_workcell(self) -> None:
        """Define a workcell with no work area or reference for the current scan's directory, unless it has one."""
        assert self.context.workspace.item
        scan_directory = self.context.workspace.item.path.parent

        def store_empty_settings(project: Project, directory: Path) -> str:
            if directory != scan_directory:
                project.set_work_areas((), scan_directory)
                project.set_reference(None, scan_directory)
            return f"{scan_directory.name} has its own workcell. The Workcell menu now changes only that."

        update_workcell(self.context, store_empty_settings)

    def _choose_reference(self) -> None:
        title = "The empty workcell, or several scans of the filled one"
        if file_names := QFileDialog.getOpenFileNames(self.context.window, title)[0]:
            self.set_reference(*map(Path, file_names))
