"""Routes the mouse events of all views to the active tool, or to panning, orbiting and zooming."""

from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, Qt, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QWheelEvent

from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style.theme import WARNING
from scanmend.widgets.tools.tool import Gesture, Tool, ToolRegistry
from scanmend.widgets.views.base import View, create_pen
from scanmend.widgets.views.canvas import CanvasImage

Button = Qt.MouseButton
EventType = QEvent.Type
_CLICK_TOLERANCE_PX = 4
"""The maximum pointer movement between press and release that counts as a click."""
_ZOOM_FACTOR_PER_NOTCH = 0.82
"""The zoom factor for one notch of the mouse wheel."""
_HOVER_DELAY_MS = 60
"""How long the pointer must be stationary in a 3D view before the point under it is picked."""
_WHEEL_NOTCH_DELTA = 120
_MARKER_RADIUS_PX = 5.0
"""The radius of the circle that marks the hovered pixel in the other views."""


class NavigationController(QObject):
    """Moves a view's viewpoint: dragging with any button pans or orbits, and the wheel zooms."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_panning = False
        """Whether Space is held."""
        self._views: dict[QObject, View] = {}
        self._last_position = QPointF()

    def attach_view(self, view: View) -> None:
        """Start handling the mouse events of `view`."""
        self._views[view] = view
        view.setMouseTracking(True)
        view.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QWheelEvent):
            self._views[watched].zoom_at_position(
                _ZOOM_FACTOR_PER_NOTCH ** (event.angleDelta().y() / _WHEEL_NOTCH_DELTA), event.position()
            )
        elif isinstance(event, QMouseEvent):
            self.handle_mouse_event(self._views[watched], event)
            self._last_position = event.position()
        return isinstance(event, QWheelEvent | QMouseEvent)

    def handle_mouse_event(self, view: View, event: QMouseEvent) -> None:
        """Pan or orbit `view` if `event` is a drag."""
        if event.type() == EventType.MouseMove and event.buttons() != Button.NoButton:
            view.drag_viewpoint(
                event.position() - self._last_position,
                pan=self.is_panning or bool(event.buttons() & Button.MiddleButton),
            )


class PointerController(NavigationController):
    """Sends left-button events to the active tool, and tracks the hovered pixel."""

    hover_changed = Signal()
    context_menu_requested = Signal(object, QPoint)
    """Emitted on a right click, with the flat pixel index or None, and the global screen position."""

    def __init__(self, workspace: Workspace, editing: EditSession, tool_registry: ToolRegistry) -> None:
        super().__init__(workspace)
        self.pixel: int | None = None
        """The flat index of the hovered pixel, which all views mark."""
        self.image: CanvasImage | None = None
        """The canvas image that `pixel` indexes."""
        self.gesture: Gesture | None = None
        self._workspace, self._editing, self._tool_name = workspace, editing, editing.tool
        self._tool_registry = tool_registry
        self._hover_tool: Tool | None = None
        self._hovered_view: View | None = None
        self._press_position: QPointF | None = None
        self._right_press_position = QPointF()
        self._hover_timer = QTimer(self, singleShot=True, interval=_HOVER_DELAY_MS)
        self._hover_timer.timeout.connect(self._update_hover)
        workspace.document_closing.connect(self._on_document_closing)
        editing.selection_changed.connect(self._on_selection_changed)
        editing.edit_committed.connect(self._on_edit_committed)

    def attach_view(self, view: View) -> None:
        super().attach_view(view)
        view.paint_pointer = partial(self._paint_pointer, view)

    @property
    def size_option(self) -> str:
        """The name of the option that gives the brush diameter in the hovered view."""
        return (self._hovered_view or View).size_option

    def cancel_gesture(self) -> None:
        """Discard the active gesture. Pixels that it has already painted are committed."""
        self._editing.commit_edit()
        self.gesture = self._press_position = None
        self._update_views()

    def confirm_gesture(self) -> None:
        """Complete the active gesture, such as an open polygon, unless the button is still pressed."""
        if self.gesture and self._press_position is None:
            gesture, self.gesture = self.gesture, None
            gesture.on_confirm()
            self._update_views()

    def remove_last_vertex(self) -> None:
        """Remove the last vertex of the active gesture."""
        if self.gesture and self._press_position is None:
            del self.gesture.path[-1:]
            self.gesture = self.gesture if self.gesture.path else None
            self._update_views()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == EventType.Leave:
            self._hovered_view = None
            self._update_hover()
        return super().eventFilter(watched, event)

    def handle_mouse_event(self, view: View, event: QMouseEvent) -> None:
        event_type, xy, gesture = event.type(), view.map_to_coordinates(event.position()), self.gesture
        self._hovered_view = view
        if event_type == EventType.MouseButtonPress:
            view.window().setFocus()
        if event.button() == Button.RightButton:
            self._handle_right_button(view, event)
        if event_type == EventType.MouseButtonDblClick and gesture and gesture.path:
            self.confirm_gesture()
        elif (
            event_type in (EventType.MouseButtonPress, EventType.MouseButtonDblClick)
            and event.button() == Button.LeftButton
        ):
            self._handle_left_press(view, event, xy)
        elif (
            event_type == EventType.MouseButtonRelease
            and event.button() == Button.LeftButton
            and gesture
            and self._press_position is not None
        ):
            self._press_position = None
            if gesture.on_release():
                self.gesture = None
        elif event_type == EventType.MouseMove and gesture and self._press_position is not None:
            if gesture.is_draggable:
                gesture.on_drag(xy)
            elif (event.position() - self._press_position).manhattanLength() > _CLICK_TOLERANCE_PX:
                self.gesture = self._press_position = None
        else:
            super().handle_mouse_event(view, event)
        self._last_position = event.position()
        if view.is_2d:
            self._update_hover()
        elif event.buttons() == Button.NoButton:
            self._hover_timer.start()  # debounced: picking in 3D requires a pass over the cloud
        view.update()

    def _handle_right_button(self, view: View, event: QMouseEvent) -> None:
        """Request the context menu on a right click, but not after a right drag."""
        if event.type() != EventType.MouseButtonRelease:
            self._right_press_position = event.position()
        elif (
            event.position() - self._right_press_position
        ).manhattanLength() <= _CLICK_TOLERANCE_PX and self._workspace.document:
            self.context_menu_requested.emit(
                view.pick_pixel(view.map_to_coordinates(event.position())), event.globalPosition().toPoint()
            )

    def _handle_left_press(self, view: View, event: QMouseEvent, xy: np.ndarray) -> None:
        editing = self._editing
        tool = self._tool_registry.active_tool
        gesture_factory = tool.gestures.get(type(view))
        if self.is_panning or self._workspace.document is None or view.canvas.image is None or gesture_factory is None:
            return
        if tool.is_editing_tool and not editing.check_labels_visible():
            return
        if self.gesture is None or self.gesture.view is not view:
            modifiers = Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier
            self.gesture = gesture_factory(editing, view, bool(event.modifiers() & modifiers))
        self._press_position = event.position()
        self.gesture.is_double_click = event.type() == EventType.MouseButtonDblClick
        self.gesture.on_press(xy)

    def _update_hover(self) -> None:
        pixel = (
            self._hovered_view.pick_pixel(self._hovered_view.map_to_coordinates(self._last_position))
            if self._hovered_view
            else None
        )
        if pixel != self.pixel or self._hovered_view is None:
            self.pixel = pixel
            self.image = self._hovered_view.canvas.image if self._hovered_view else None
            self._notify_hover(self._hovered_view)
            self.hover_changed.emit()
            self._update_views()

    def _notify_hover(self, view: View | None) -> None:
        """Call the active tool's `on_hover`. If `view` is None, notify the last hovered tool that the pointer left."""
        tool = self._tool_registry.active_tool if view else self._hover_tool
        self._hover_tool = tool if view else None
        if tool and tool.on_hover:
            tool.on_hover(view, self.pixel if view else None)

    def _on_document_closing(self) -> None:
        self.pixel = None
        self._notify_hover(None)
        self.cancel_gesture()
        self.hover_changed.emit()

    def _on_selection_changed(self) -> None:
        if self._tool_name != self._editing.tool:
            self._tool_name = self._editing.tool
            self._notify_hover(None)
            self.cancel_gesture()
        for view in self._views.values():
            view.setCursor(Qt.CursorShape.ArrowCursor if self._tool_name == "select" else Qt.CursorShape.CrossCursor)
        self._update_views()

    def _on_edit_committed(self) -> None:
        for view in self._views.values():
            view.on_edit_committed()

    def _update_views(self) -> None:
        for view in self._views.values():
            view.update()

    def _paint_pointer(self, view: View, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        is_hovered = view is self._hovered_view
        if self.gesture and self.gesture.view is view:
            painter.setPen(create_pen(WARNING, 1.5))
            self.gesture.paint_preview(painter, self._last_position if is_hovered else None)
        radius, centre = _MARKER_RADIUS_PX, None
        if is_hovered and type(view) in self._tool_registry.active_tool.brush_views:
            centre = self._last_position
            boundary_xy = view.map_to_coordinates(centre) + self._editing.options[view.size_option] / 2
            radius = (view.map_to_position(boundary_xy) - centre).x()
        elif not is_hovered and view.canvas.image is self.image and self.pixel is not None:
            centre = None if (xy := view.locate_pixel(self.pixel)) is None else view.map_to_position(xy)
        if centre is not None:
            for colour, width in (("#101010", 3), ("white", 1.2)):
                painter.setPen(create_pen(colour, width))
                painter.drawEllipse(centre, radius, radius)
