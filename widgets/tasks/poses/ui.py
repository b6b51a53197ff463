"""The poses task in the window."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QFileDialog, QMenu

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.parts import Part, is_part
from scanmend.app.project.project import Project
from scanmend.app.project.settings import MeshSettings
from scanmend.app.project.workcell import Workcell
from scanmend.app.tasks.poses.layer import LAYER
from scanmend.app.tasks.poses.mesh_library import MeshLibrary, open_mesh_library
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.panels.instance_table import Columns, InstanceTable
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import ScanTaskUI
from scanmend.widgets.plugin_api.workcell_update import update_workcell
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.documents import ScanDocument
from scanmend.widgets.session.tolerance import TOLERANCE_MM
from scanmend.widgets.style import theme
from scanmend.widgets.tasks.poses.drawing import MESH_STYLE, MESH_STYLES, SHOW_DEVIATION, PoseDrawing
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController
from scanmend.widgets.tasks.poses.handles import HandlesOverlay
from scanmend.widgets.tasks.poses.nudging import Nudger
from scanmend.widgets.tasks.poses.pose_fields import PoseFields
from scanmend.widgets.tasks.poses.tools import MOVE, PAIRS, TOOLS
from scanmend.widgets.tools.tool import Tool

_ANY_MESH = "Any part"
_GRADE_SYMBOLS = {"good": "✓", "uncertain": "?", "bad": "✗"}
_SELECTION_COMMANDS = ("snap", "flip", "reverse_poses", "duplicate_poses", "delete_poses")


def _read_library(workcell: Workcell) -> MeshLibrary:
    library = open_mesh_library(workcell.cad_path, workcell.mesh_settings)
    for mesh in library.values():
        load_shape(mesh)  # loads the mesh here, so that no gesture loads it on the GUI thread
    return library


class PosesUI(ScanTaskUI):
    """The pose tools, the CAD commands, the display controls, the numeric fields and the pose table."""

    name = LAYER
    display_settings = SHOW_DEVIATION, TOLERANCE_MM, MESH_STYLE
    supports_click_tool = True
    edit_controller: PoseEditController

    def __init__(self, context: AppContext) -> None:
        controller = PoseEditController(context)
        self.drawing = PoseDrawing(context, controller)
        super().__init__(context, self.drawing, controller)
        self._handles = HandlesOverlay(context, controller)
        self._library_document: ScanDocument | None = None
        """The document whose meshes were last requested."""
        context.workspace.project_opened.connect(self._clear_library)
        context.display.changed.connect(self._update_controls)
        context.editing.selection_changed.connect(self._on_selection_changed)

    def create_tools(self) -> Iterable[Tool]:
        return TOOLS

    def create_menus(self) -> Menus:
        context = self.context
        controller = self.edit_controller
        has_selection = self._has_selection

        def duplicate_poses() -> None:
            controller.duplicate_selected_poses()
            context.editing.set_tool(MOVE.name)

        def select_next_style() -> None:
            index = self.style_combo.currentIndex()
            context.display.update_style(mesh_style=MESH_STYLES[(index + 1) % len(MESH_STYLES)])

        return {
            "Edit": [
                Command(
                    "snap", "Snap the pose to the scan", "magnet", "J", controller.refine_selected_pose, has_selection
                ),
                Command(
                    "flip",
                    "Flip to the next likely pose",
                    "rotate-3d",
                    "X",
                    controller.flip_selected_pose,
                    has_selection,
                ),
                Command(
                    "reverse_poses",
                    "Swap the pose's ends",
                    "swap-horizontal",
                    "R",
                    controller.reverse_selected_poses,
                    has_selection,
                ),
                Command(
                    "duplicate_poses", "Duplicate poses", "content-duplicate", "Ctrl+D", duplicate_poses, has_selection
                ),
                *Nudger(context, controller).create_commands(has_selection),
                Command(
                    "delete_poses",
                    "Delete poses",
                    "trash-can-outline",
                    "Del",
                    controller.delete_selected_poses,
                    has_selection,
                ),
            ],
            "View": [
                context.create_toggle_command("deviation", "Deviation from CAD", "", "Shift+D", self.is_active),
                Command("mesh_style", "Next mesh style", "", "Shift+M", select_next_style, self.is_active),
            ],
            "Scan": [
                Command("derive", "Label parts and artefacts from poses", "", "", self._derive_labels, self.is_active)
            ],
            "Workcell": [
                Command(
                    "cad", "CAD meshes…", "folder-cog-outline", "", self._prompt_for_cad_directory, context.has_project
                ),
                Command(
                    "mesh_settings", "Mesh settings…", "tune", "", self._prompt_for_mesh_settings, self._has_meshes
                ),
            ],
        }

    def create_sections(self) -> Iterable[Section]:
        context = self.context
        self.mesh_combo = theme.create_combo_box()
        self.mesh_combo.activated.connect(self._on_mesh_selected)
        self.style_combo = theme.create_combo_box(f"{name.capitalize()} meshes" for name in MESH_STYLES)
        self.style_combo.activated.connect(lambda index: context.display.update_style(mesh_style=MESH_STYLES[index]))
        self.pose_fields = PoseFields(self.edit_controller)
        for signal in (self.drawing.summary_changed, context.editing.selection_changed):
            signal.connect(self.pose_fields.update_fields)
        self.tolerance_field = QDoubleSpinBox(prefix="± ", suffix=" mm", minimum=0.01, maximum=1000, singleStep=0.5)
        self.tolerance_field.setKeyboardTracking(False)
        theme.configure_text_input(self.tolerance_field)
        self.tolerance_field.valueChanged.connect(lambda value: context.display.update_style(tolerance=value))
        self.table = InstanceTable(context.editing, self.drawing, self._get_columns)
        self.table.zoom_requested.connect(context.scan_presenter.zoom_to_box)
        buttons = (theme.create_action_button(context.actions[name]) for name in _SELECTION_COMMANDS)
        cad_buttons = (theme.create_action_button(context.actions[name]) for name in ("mesh_settings", "cad"))
        return [
            Section(self.style_combo, is_above_model=True),
            Section(
                theme.create_row(
                    theme.create_action_check_box(context.actions["deviation"]), self.tolerance_field, stretch_index=0
                ),
                is_above_model=True,
            ),
            Section(theme.create_row(self.mesh_combo, *cad_buttons, stretch_index=0)),
            Section(theme.create_row(theme.create_label("Picking order", "heading"), *buttons, stretch_index=0)),
            Section(self.pose_fields),
            Section(self.table, is_stretchable=True),
        ]

    def describe_prediction(self, prediction: PosePrediction) -> str:
        return "\n".join([format_count(len(prediction), "pose"), *prediction.notes])

    def populate_context_menu(self, menu: QMenu, pixel: int | None) -> None:
        context, controller, document = self.context, self.edit_controller, self.context.workspace.document
        if pixel is None or document is None or not context.has_scan():
            return
        if instance_id := int(context.editing.editor.values.flat[pixel]):
            context.editing.set_selection([instance_id])
            menu.addActions([context.actions[name] for name in _SELECTION_COMMANDS])
        menu.addAction("Place a mesh here", partial(controller.place_at_pixel, pixel))
        if (part_ids := document.labels.get(PARTS.name)) is not None and is_part(part_ids.flat[pixel]):
            mask = np.equal(part_ids, part_ids.flat[pixel])
            menu.addAction("Fit a mesh to this part's mask", partial(controller.place_in_mask, mask))

    def set_cad_path(self, path: Path) -> None:
        """Load the meshes at `path` and, if that succeeds, make them the project's CAD meshes."""
        workspace = self.context.workspace
        project = workspace.project
        assert project is not None

        scan_path = workspace.scan.path if workspace.scan else None

        def store_path() -> None:
            _read_library(Workcell(cad_path=path))
            project.set_cad(path, project.find_workcell_directory(scan_path))

        def on_stored(_: None) -> None:
            workspace.save_settings()
            workspace.reload_documents()
            self.context.predictor.reload_models()
            self.context.predictor.set_task(LAYER)

        workspace.background_worker.submit_request("cad", store_path, on_stored)

    def _prompt_for_cad_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self.context.window, "A folder of CAD meshes"):
            self.set_cad_path(Path(directory))

    def _has_meshes(self) -> bool:
        document = self.context.workspace.document
        return isinstance(document, ScanDocument) and document.workcell.cad_path is not None

    def _prompt_for_mesh_settings(self) -> None:
        from scanmend.widgets.tasks.poses.mesh_dialog import MeshDialog

        context, document = self.context, self.context.workspace.document
        assert isinstance(document, ScanDocument)

        def store_settings(mesh_settings: Mapping[str, MeshSettings], project: Project, directory: Path) -> str:
            project.set_mesh_settings(mesh_settings, directory)
            return f"The mesh settings of {directory.name} are stored."

        def apply_settings(mesh_settings: Mapping[str, MeshSettings]) -> None:
            if mesh_settings:
                update_workcell(context, partial(store_settings, mesh_settings))

        context.workspace.background_worker.submit_request(
            "mesh_settings",
            partial(_read_library, document.workcell),
            lambda library: MeshDialog(context.window, library, apply_settings).open(),
        )

    def _derive_labels(self) -> None:
        from scanmend.app.workflows.generate_labels import derive_labels

        self.context.workspace.run_project_job(
            "Labelling from poses",
            lambda project, progress_callback: derive_labels(project, LAYER, progress_callback=progress_callback),
            changes_labels=True,
        )

    def _has_selection(self) -> bool:
        return self.is_active() and bool(self.context.editing.selection)

    def _on_selection_changed(self) -> None:
        if self.context.editing.tool != PAIRS.name or not self.context.editing.selection:
            self.edit_controller.clear_point_pairs()

    def _list_mesh_names(self) -> dict[str | None, str]:
        """Return the entries of `mesh_combo`, by file stem."""
        library = self.edit_controller.library
        meshes = library.list_enabled_meshes() if library else []
        return {None: _ANY_MESH} | {mesh.name: mesh.display_name for mesh in meshes}

    def _on_mesh_selected(self, row: int) -> None:
        self.edit_controller.mesh_name = [*self._list_mesh_names()][row]
        self.context.editing.set_tool("place")

    def _get_columns(self) -> Columns:
        poses, assessments = self.drawing.poses, self.drawing.assessments

        def format_fit(part: Part) -> str:
            if (assessment := assessments.get(part.id)) is None:
                return "…"
            if assessment.colliding_ids:
                return f"hits {assessment.colliding_ids[0]}"
            return f"{assessment.score:.2f} {_GRADE_SYMBOLS[assessment.grade]}"

        return {"Visible": lambda part: f"{poses[part.id].visible:.0%}", "Fit": format_fit}

    def _clear_library(self) -> None:
        self._library_document = self.edit_controller.library = self.edit_controller.mesh_name = None

    def _request_library(self, document: ScanDocument) -> None:
        """Load the meshes of `document`. The model reports any error in them."""
        cad_path = document.workcell.cad_path
        if self._library_document and self._library_document.workcell.cad_path != cad_path:
            self._clear_library()
        self._library_document = document

        def on_loaded(library: MeshLibrary) -> None:
            if document is self._library_document:
                self.edit_controller.library = library
                if self.edit_controller.mesh_name not in self._list_mesh_names():
                    self.edit_controller.mesh_name = None
                self.drawing.update_poses()
                self._update_controls()

        self.context.workspace.background_worker.submit_request(
            "meshes", partial(_read_library, document.workcell), on_loaded, str
        )

    def _update_controls(self) -> None:
        has_handles = self.is_active() and self.context.has_scan()
        self.context.scan_presenter.primary_canvas.set_overlay("handles", self._handles if has_handles else None)
        if not self.is_active():
            return
        document = self.context.workspace.document
        if isinstance(document, ScanDocument) and document is not self._library_document:
            self._request_library(document)
        mesh_names = self._list_mesh_names()
        theme.set_combo_items(self.mesh_combo, [*mesh_names.values()], _ANY_MESH)
        self.mesh_combo.setCurrentIndex([*mesh_names].index(self.edit_controller.mesh_name))
        self.style_combo.setCurrentText(f"{self.context.display.style.get_setting(MESH_STYLE).capitalize()} meshes")
        with QSignalBlocker(self.tolerance_field):
            self.tolerance_field.setValue(self.context.display.style.get_setting(TOLERANCE_MM))
