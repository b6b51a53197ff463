"""The parts task in the window."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtWidgets import QMenu

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.parts import Part
from scanmend.app.core.prediction import Prediction
from scanmend.app.project.classes import assign_class_colours
from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.panels.instance_table import Columns, InstanceTable
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import ScanTaskUI
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.style import theme
from scanmend.widgets.tasks.parts.attribute_dialog import AttributeDialog
from scanmend.widgets.tasks.parts.class_dialog import ClassDialog
from scanmend.widgets.tasks.parts.drawing import COLOUR_BY_CLASS, PartDrawing
from scanmend.widgets.tasks.parts.edit_controller import PART_CLASS, PartEditController
from scanmend.widgets.tasks.parts.tools import TOOLS, find_part_at_pixel
from scanmend.widgets.tools.tool import Tool

_NON_PAINTING_TOOLS = ("select", "eraser", "split", "accept", "measure")
"""The names of the tools that cannot create a part."""


class PartsUI(ScanTaskUI):
    """The part tools, the class commands and the instance table."""

    name = PARTS.name
    supports_click_tool = True
    display_settings = (COLOUR_BY_CLASS,)
    edit_controller: PartEditController

    def __init__(self, context: AppContext) -> None:
        drawing = PartDrawing(context)
        super().__init__(context, drawing, PartEditController(context.editing))
        self.drawing = drawing

    def create_tools(self) -> Iterable[Tool]:
        return TOOLS

    def create_menus(self) -> Menus:
        editing = self.context.editing
        merge = partial(editing.apply_selection_edit, PartEditor, PartEditor.merge_parts, retained_count=1)
        delete = partial(editing.apply_selection_edit, PartEditor, PartEditor.delete_parts)
        return {
            "Edit": [
                Command("new_part", "New part", "plus-box-outline", "M", self._start_new_part, self.is_active),
                Command("merge", "Merge parts", "call-merge", "J", merge, partial(self._has_selection, 2)),
                Command("delete", "Delete parts", "trash-can-outline", "Del", delete, partial(self._has_selection, 1)),
                Command("select_all", "Select all parts", "", "Ctrl+A", self._select_all, self.is_active),
                Command(
                    "attributes",
                    "Attributes…",
                    "",
                    "Ctrl+Return",
                    self._edit_attributes,
                    partial(self._has_selection, 1),
                ),
                None,
                Command(
                    "classes", "Classes…", "tag-multiple-outline", "", self._edit_classes, self.context.has_project
                ),
                *map(self._create_class_command, range(1, 10)),
            ],
            "View": [
                self.context.create_toggle_command("by_class", "Colour parts by class", "palette-outline", "Shift+V")
            ],
        }

    def populate_context_menu(self, menu: QMenu, pixel: int | None) -> None:
        editing = self.context.editing
        part = None if pixel is None else find_part_at_pixel(editing.get_editor(PartEditor), pixel)
        if part and part not in editing.selection:
            editing.set_selection([part])
        if editing.selection:
            classes = menu.addMenu("Class")
            for class_number, name in enumerate(self.list_class_names(), 1):
                text = name.replace("&", "&&").replace("\t", " ") + (f"\t{class_number}" if class_number < 10 else "")
                classes.addAction(text, partial(self.edit_controller.set_class, name))
            menu.addActions([self.context.actions[name] for name in ("attributes", "merge", "delete")])
        menu.addActions([self.context.actions[name] for name in ("new_part", "classes")])

    def create_sections(self) -> Iterable[Section]:
        context = self.context
        self.class_combo = theme.create_combo_box()
        self.class_combo.activated.connect(lambda: self.edit_controller.set_class(self.class_combo.currentText()))
        self.table = InstanceTable(context.editing, self.drawing, self._get_columns)
        self.table.zoom_requested.connect(context.scan_presenter.zoom_to_box)
        buttons = (
            theme.create_action_button(context.actions[name]) for name in ("classes", "new_part", "merge", "delete")
        )
        for signal in (context.display.changed, context.editing.selection_changed):
            signal.connect(self._update_class_combo)
        return [
            Section(theme.create_label("Parts", "heading")),
            Section(theme.create_row(self.class_combo, *buttons, stretch_index=0)),
            Section(self.table, is_stretchable=True),
        ]

    def describe_prediction(self, prediction: Prediction) -> str:
        return format_count(len(prediction.metadata.classes), "part")

    def list_class_names(self) -> list[str]:
        """Return the project's classes in order, followed by any others that the labels or the model use."""
        context = self.context
        project = context.workspace.project
        model = context.predictor.model
        layers = (layers[self.name] for layers in context.project_scores.metadata.values() if self.name in layers)
        names = {name for metadata in layers for name in metadata.classes.values()}
        names |= {*(model.card.classes if model else ()), PART_CLASS.get_value(context.editing)}
        names |= {*context.editing.editor.metadata.classes.values()} if self.is_active() else set()
        return [] if project is None else [*assign_class_colours(project, names)]

    def _create_class_command(self, class_number: int) -> Command:
        def is_enabled() -> bool:
            return self.is_active() and class_number <= self.class_combo.count()

        def select_class() -> None:
            self.edit_controller.set_class(self.class_combo.itemText(class_number - 1))

        return Command(
            f"class_{class_number}",
            f"Class {class_number}",
            "",
            str(class_number),
            select_class,
            is_enabled,
            is_in_menu=False,
        )

    def _get_columns(self) -> Columns:
        scan = self.context.workspace.scan

        def format_size(part: Part) -> str:
            if part.box3d and scan and not scan.is_calibrated:
                return "needs true camera"
            return "×".join(f"{1000 * length:.0f}" for length in part.box3d.size) if part.box3d else "box only"

        if self.context.has_labels(self.name):
            return {
                "Points" if scan is None else "Pixels": lambda part: f"{part.pixel_count:,}",
                "Size, mm": format_size,
            }
        return {"Score": lambda part: f"{part.score:.2f}", "Size, mm": format_size}

    def _select_all(self) -> None:
        self.context.editing.set_selection(part.id for part in self.drawing.current_summary.parts)

    def _edit_attributes(self) -> None:
        AttributeDialog(self.context.window, self.context.editing).open()

    def _has_selection(self, min_count: int) -> bool:
        return self.is_active() and len(self.context.editing.selection) >= min_count

    def _start_new_part(self) -> None:
        editing = self.context.editing
        editing.set_selection([])
        if editing.tool in _NON_PAINTING_TOOLS:
            editing.set_tool("brush")

    def _edit_classes(self) -> None:
        ClassDialog(self.context.window, self.context.workspace, self.list_class_names()).open()

    def _update_class_combo(self) -> None:
        editing = self.context.editing
        if self.is_active():
            classes = editing.editor.metadata.classes
            selected_classes = [classes[part] for part in editing.selection if part in classes]
            theme.set_combo_items(
                self.class_combo, self.list_class_names(), (selected_classes or [PART_CLASS.get_value(editing)])[-1]
            )
