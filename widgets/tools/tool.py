"""The tool interface. Tasks and extensions list their tools, which drive the toolbar, the options and the pointer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter, QPolygonF

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan
from scanmend.app.editing.cloud_regions import DEFAULT_MAX_GAP_IN_SPACINGS, CloudRegions
from scanmend.app.editing.regions import RegionSelector, ScanRegions
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.views.base import View
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.image_view import ImageView


class Gesture:
    """One use of a tool in one view. It lasts until `on_release` returns True, or until it is confirmed.

    Each `xy` is in the view's coordinates. `has_modifier` is whether Shift or Ctrl was held at the first press.
    """

    is_draggable = True
    """Whether the gesture receives drags. If not, dragging moves the viewpoint."""
    is_double_click = False
    """Whether the latest press was the second of a double click."""

    def __init__(self, editing: EditSession, view: View, has_modifier: bool) -> None:
        self.editing = editing
        self.view = view
        self.has_modifier = has_modifier
        self.path: list[np.ndarray] = []

    def on_press(self, xy: np.ndarray) -> None:
        """Handle a left-button press at `xy`."""
        self.path.append(xy)

    def on_drag(self, xy: np.ndarray) -> None:
        """Handle a move to `xy` with the left button pressed."""
        self.path.append(xy)

    def on_release(self) -> bool:
        """Handle the button's release. Return False to receive the next press in this view too."""
        return True

    def on_confirm(self) -> None:
        """Handle Enter or a double click."""

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        """Draw the gesture over its view.

        `pointer` is the mouse's widget position, or None if it is outside the view.
        """
        painter.drawPolyline(QPolygonF([self.view.map_to_position(xy) for xy in self.path]))

    @property
    def scan(self) -> Scan:
        """The view's scan. Only valid in scan views, for a tool that has `needs_grid`."""
        canvas = self.view.canvas
        assert isinstance(canvas, ScanCanvas) and canvas.scan
        return canvas.scan

    def create_region_selector(self) -> RegionSelector:
        """Create the geometric selections of the view's scan or cloud."""
        view = self.view
        if isinstance(view, CloudView) and isinstance(view.canvas.image, PointCloud):
            assert view.orbit
            return CloudRegions(view.canvas.image, view.orbit.eye, MAX_GAP.get_value(self.editing))
        return ScanRegions(self.scan)

    @property
    def is_erasing(self) -> bool:
        """Whether the gesture erases: either the eraser is active or a modifier is held, but not both."""
        return self.has_modifier != (self.editing.tool == "eraser")

    def paint_pixels(self, indices: np.ndarray, *, commit: bool = True) -> None:
        """Paint or erase the flat pixel `indices` through the current task's `EditController`."""
        self.editing.paint_pixels(self.view.clip_pixels(indices), erase=self.is_erasing, commit=commit)


type GestureFactory = Callable[[EditSession, View, bool], Gesture]
"""A `Gesture` subclass, or a `partial` that binds its additional arguments."""


@dataclass(frozen=True)
class Option[Value]:
    """A tool setting. A boolean `default` gives it a check box, and a numeric one a spin box."""

    name: str
    text: str
    default: Value
    suffix: str = ""
    minimum: float = 0
    maximum: float = 1
    decimals: int = 0
    needs_cloud: bool = False
    """Whether it applies only to point clouds without a grid."""

    def get_value(self, editing: EditSession) -> Value:
        """Return the option's current value in `editing`."""
        return editing.options.get(self.name, self.default)


MAX_GAP = Option("gap", "Largest gap", DEFAULT_MAX_GAP_IN_SPACINGS, " × spacing", 1, 50, decimals=1, needs_cloud=True)
"""The longest step between connected points of a cloud."""


@dataclass(frozen=True)
class Tool:
    """The definition of a tool. Tools of different tasks that share a `name` share a button, an icon and a shortcut."""

    name: str
    title: str
    icon: str
    shortcut: str
    hint: str
    gestures: Mapping[type[View], GestureFactory] = field(default_factory=dict)
    """By the exact class of the view. In any other view, dragging moves the viewpoint."""
    options: tuple[Option[Any], ...] = ()
    is_editing_tool: bool = True
    """Whether it changes labels. If not, it also works while the labels are hidden."""
    brush_views: tuple[type[View], ...] = ()
    """The view classes in which the pointer is drawn as a circle of the brush's diameter."""
    has_button: bool = True
    """Whether it has a toolbar button. If not, a separate command activates it."""
    on_hover: Callable[[View | None, int | None], object] | None = None
    """Called with the hovered view and flat pixel index when they change, and with (None, None) on deactivation."""
    needs_grid: bool = True
    """Whether it is disabled for a point cloud without a grid."""
    needs_cloud: bool = False
    """Whether it serves only point clouds without a grid, in place of the tool of the same `name`."""


def bind_to_scan_views(gesture: GestureFactory) -> dict[type[View], GestureFactory]:
    """Return `Tool.gestures` that use `gesture` in both the 2D and the 3D view of a scan."""
    return {ImageView: gesture, CloudView: gesture}


class ToolRegistry:
    """The registry of every task's tools and their options."""

    def __init__(self, editing: EditSession) -> None:
        self._editing = editing
        self._tools_by_task: dict[str, dict[str, Tool]] = {}
        self._cloud_tools_by_task: dict[str, dict[str, Tool]] = {}
        self.tools_by_name: dict[str, Tool] = {}
        """The first tool that was registered under each name."""
        self.options: dict[str, Option[Any]] = {}

    def register_tool(self, task: str, tool: Tool) -> None:
        """Register `tool` for `task`, and initialise its options to their defaults."""
        if not tool.needs_grid:
            self._cloud_tools_by_task.setdefault(task, {})[tool.name] = tool
        if not tool.needs_cloud:
            self._tools_by_task.setdefault(task, {})[tool.name] = tool
            self.tools_by_name.setdefault(tool.name, tool)
        for option in tool.options:
            self.options[option.name] = option
            self._editing.options.setdefault(option.name, option.default)

    @property
    def task_tools(self) -> dict[str, Tool]:
        """The current task's tools, by name, including those that need a grid which the current item lacks."""
        return self._tools_by_task.get(self._editing.task, {})

    @property
    def available_tools(self) -> dict[str, Tool]:
        """The tools that the current task and item support, by name."""
        return self._cloud_tools_by_task[self._editing.task] if self._editing.has_cloud else self.task_tools

    @property
    def active_tool(self) -> Tool:
        """The selected tool, or the current task's first tool if the task does not support the selected one."""
        return self.available_tools.get(self._editing.tool) or next(iter(self.available_tools.values()))

    def resize_brush(self, name: str, factor: float) -> None:
        """Multiply the size option `name` by `factor`, changing it by at least 1 within its range."""
        option = self.options[name]
        size = round(option.get_value(self._editing) * factor + (0.5 if factor > 1 else -0.5))
        self._editing.set_option(name, int(min(max(size, option.minimum), option.maximum)))
