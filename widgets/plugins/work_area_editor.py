"""Draws the work areas of the current scan's workcell, and lets the user move, rotate and resize them."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.core.palettes import YELLOW
from scanmend.app.core.parts import Box3D
from scanmend.app.editing.gizmo import Gizmo, Handle
from scanmend.app.project.project import Project
from scanmend.app.project.settings import WorkArea
from scanmend.app.tasks.workcell_filter import convert_to_box, convert_to_work_area
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.workcell_update import update_workcell
from scanmend.widgets.session.documents import ScanDocument
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.style import theme
from scanmend.widgets.style.number_field import create_number_field
from scanmend.widgets.tools.tool import Gesture, Tool, bind_to_scan_views
from scanmend.widgets.views.base import View, create_pen, draw_text_label
from scanmend.widgets.views.canvas import ActorBuilder, Overlay
from scanmend.widgets.views.gizmo_painting import paint_gizmo
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.projection import get_projection
from scanmend.widgets.views.view_3d import BOX_EDGES

ADJUST_TOOL_NAME = "adjust_work_area"
_OVERLAY_NAME = "work_area"
_HINT = "Click a work area. Drag a square to move that face, an arrow to move the box, or a ring to rotate it."
_MAX_SIZE_MM = 100_000

type WorkAreas = tuple[WorkArea, ...]


@dataclass(frozen=True)
class _WorkAreaOverlay(Overlay):
    work_areas: WorkAreas
    editor: WorkAreaEditor

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if (scan := self.editor.context.workspace.scan) is None:
            return
        projection, gesture = get_projection(view, scan.camera), self.editor.context.pointer.gesture
        drag = gesture if isinstance(gesture, _AdjustGesture) else None
        for index, box in enumerate(map(convert_to_box, self.work_areas)):
            is_selected = self.editor.is_active and index == self.editor.selected_index
            box = drag.box if is_selected and drag and drag.box else box
            corners, depths = projection.project_points(box.corners)
            if (depths > 0).all() and (is_selected or isinstance(view, ImageView)):
                line_style = Qt.PenStyle.SolidLine if is_selected else Qt.PenStyle.DashLine
                painter.setPen(create_pen(theme.WARNING, 1 + is_selected, line_style))
                for start, end in corners[BOX_EDGES].tolist():
                    painter.drawLine(QPointF(*start), QPointF(*end))
            if is_selected:
                paint_gizmo(painter, Gizmo(box, projection, is_resizable=True), drag.handle if drag else None)
            if self.editor.is_active:
                size_text = " x ".join(f"{1000 * length:.0f}" for length in box.size)
                draw_text_label(painter, QPointF(*corners.min(axis=0).clip(min=8)), f"{size_text} mm")

    def get_actor_builders(self) -> Sequence[ActorBuilder]:
        return [partial(_build_box_actor, convert_to_box(work_area)) for work_area in self.work_areas]


def _build_box_actor(box: Box3D) -> Any:
    from scanmend.widgets.views.renderer import create_lines_actor

    return create_lines_actor(box.corners, BOX_EDGES, np.full((8, 3), YELLOW, np.uint8))


class _AdjustGesture(Gesture):
    """Drags a handle of the selected work area, or else selects the one under the pointer."""

    def __init__(self, editor: WorkAreaEditor, editing: EditSession, view: View, has_modifier: bool) -> None:
        super().__init__(editing, view, has_modifier)
        self.handle: Handle | None = None
        self.box: Box3D | None = None
        """The selected work area after the drag so far."""
        self._editor = editor

    def on_press(self, xy: np.ndarray) -> None:
        editor = self._editor
        if editor.context.workspace.scan is None:
            return
        self._start = np.array(self.view.map_to_position(xy).toTuple())
        projection = get_projection(self.view, self.scan.camera)
        gizmos = [Gizmo(convert_to_box(area), projection, is_resizable=True) for area in editor.work_areas]
        if editor.selected_index < len(gizmos):
            self._gizmo = gizmos[editor.selected_index]
            self.handle = self._gizmo.pick_handle(self._start)
        if self.handle is None:
            hulls = (
                cv2.convexHull(projection.project_points(gizmo.box.corners)[0].astype(np.float32, order="C"))
                for gizmo in gizmos
            )
            inside_distances = [cv2.pointPolygonTest(hull, self._start.tolist(), True) for hull in hulls]
            if max(inside_distances, default=0) > 0:
                editor.select_work_area(int(np.argmax(inside_distances)))
        self.is_draggable = self.handle is not None

    def on_drag(self, xy: np.ndarray) -> None:
        if self.handle:
            end = np.array(self.view.map_to_position(xy).toTuple())
            self.box = self._gizmo.compute_box(self.handle, self._start, end)
            self._editor.repaint_views()

    def on_release(self) -> bool:
        if self.box:
            self._editor.replace_selected_box(self.box)
        return True


class WorkAreaEditor(QObject):
    """Stores each change at once. Work areas are no labels, so its tool has an undo history of its own."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.workspace)
        self.context = context
        self.selected_index = 0
        self.work_areas: WorkAreas = ()
        """Those of the current scan, including a change that is still being stored."""
        self.tool = Tool(
            ADJUST_TOOL_NAME,
            "Work areas",
            "selection",
            "",
            _HINT,
            bind_to_scan_views(partial(_AdjustGesture, self)),
            is_editing_tool=False,
            has_button=False,
        )
        self.size_fields = [create_number_field(1, _MAX_SIZE_MM, partial(self._set_size, axis)) for axis in range(3)]
        """In millimetres."""
        delete_button = theme.create_button("Delete", self._delete_selected)
        self.panel = theme.create_row(*self.size_fields, theme.create_label("mm", "quiet"), delete_button)
        self.panel.hide()
        for field, name in zip(self.size_fields, ("Length", "Width", "Height"), strict=True):
            field.setToolTip(name)
            field.setDecimals(1)
        self._document: Callable[[], object] = lambda: None
        """A weak reference to the document that `work_areas` came from."""
        self._directory: Path | None = None
        self._undo_stack: list[WorkAreas] = []
        self._redo_stack: list[WorkAreas] = []
        context.window.installEventFilter(self)
        context.display.changed.connect(self._update_views)
        context.editing.selection_changed.connect(self._update_views)

    @property
    def is_active(self) -> bool:
        """Whether its tool is the current one."""
        return self.context.editing.tool == ADJUST_TOOL_NAME

    def select_work_area(self, index: int) -> None:
        """Give the work area at `index` the handles."""
        self.selected_index = index
        self._update_views()

    def replace_selected_box(self, box: Box3D | None) -> None:
        """Replace the selected work area with `box`, or with None delete it."""
        index, replacement = self.selected_index, [convert_to_work_area(box)] if box else []
        work_areas = *self.work_areas[:index], *replacement, *self.work_areas[index + 1 :]
        self._store_with_history(work_areas, self._undo_stack, self._redo_stack.clear)

    def store_work_areas(self, compute_work_areas: Callable[[], WorkAreas]) -> bool:
        """Store the result of `compute_work_areas`, which runs as a job. Return False if another job is running."""

        def store_result(project: Project, directory: Path) -> str:
            work_areas = compute_work_areas()
            project.set_work_areas(work_areas, directory)
            return (
                f"{directory.name} has {format_count(len(work_areas), 'work area') if work_areas else 'no work areas'}."
            )

        return update_workcell(self.context, store_result)

    def replace_work_areas(self, compute_work_areas: Callable[[], WorkAreas]) -> None:
        """Like `store_work_areas`, as an undo step."""
        if self.store_work_areas(compute_work_areas):
            self._undo_stack.append(self.work_areas)
            self._redo_stack.clear()

    def repaint_views(self) -> None:
        """Repaint the primary 2D and 3D views."""
        for group in self.context.scan_presenter.view_groups:
            group[0].update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """While the tool is active, take the keys for undo, redo and delete from the labels."""
        if not isinstance(event, QKeyEvent) or event.type() == QEvent.Type.KeyRelease or not self.is_active:
            return False
        keys, actions = QKeySequence(event.keyCombination()), self.context.actions
        if keys in actions["undo"].shortcuts():
            callback = partial(self._restore_step, self._undo_stack, self._redo_stack)
        elif keys in actions["redo"].shortcuts():
            callback = partial(self._restore_step, self._redo_stack, self._undo_stack)
        elif event.key() == Qt.Key.Key_Delete:
            callback = partial(self._delete_selected)
        else:
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            callback()
        return True

    def _delete_selected(self) -> None:
        if self.work_areas:
            self.replace_selected_box(None)

    def _restore_step(self, source: list[WorkAreas], destination: list[WorkAreas]) -> None:
        if source:
            self._store_with_history(source[-1], destination, source.pop)

    def _store_with_history(
        self, work_areas: WorkAreas, history: list[WorkAreas], on_accepted: Callable[[], object]
    ) -> None:
        """Store and display `work_areas`, and append the present ones to `history`."""
        if self.context.has_scan() and self.store_work_areas(lambda: work_areas):
            on_accepted()
            history.append(self.work_areas)
            self.work_areas = work_areas
        self._update_views()

    def _set_size(self, axis: int, size_mm: float) -> None:
        box = convert_to_box(self.work_areas[self.selected_index])
        growth = size_mm / 1000 - box.size[axis]
        # The third axis points into the floor, on which the box keeps standing.
        centre = box.centre - (axis == 2) * box.axes[:, 2] * growth / 2
        self.replace_selected_box(replace(box, centre=centre, size=box.size + np.eye(3)[axis] * growth))

    def _update_views(self) -> None:
        document = self.context.workspace.document
        if document and document is not self._document():
            self._document = weakref.ref(document)
            self.work_areas = document.workcell.work_areas if isinstance(document, ScanDocument) else ()
            if document.item.path.parent != self._directory:  # it may have another workcell
                self._directory, self._undo_stack, self._redo_stack = document.item.path.parent, [], []
        self.selected_index = min(self.selected_index, max(len(self.work_areas) - 1, 0))
        has_areas = document is not None and bool(self.work_areas)
        is_visible = has_areas and (self.is_active or self.context.display.style.overlay)
        overlay = _WorkAreaOverlay(self.work_areas, self) if is_visible else None
        self.context.scan_presenter.primary_canvas.set_overlay(_OVERLAY_NAME, overlay)
        self.panel.setVisible(self.is_active and bool(self.work_areas))
        if self.is_active and has_areas:
            self.repaint_views()
            for field, length in zip(self.size_fields, self.work_areas[self.selected_index].size, strict=True):
                if round(1000 * length, field.decimals()) != field.value():  # keeps what the user is typing
                    with QSignalBlocker(field):
                        field.setValue(1000 * length)
