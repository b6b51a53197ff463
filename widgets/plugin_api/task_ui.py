"""The user interface of a task. `TASK_UIS` in `widgets/main_window/registry.py` lists them."""

from collections.abc import Iterable
from typing import Any, ClassVar

from PySide6.QtWidgets import QMenu

from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.session.editing import EditController
from scanmend.widgets.tools.tool import Tool
from scanmend.widgets.views.layer_drawing import LayerDrawing
from scanmend.widgets.views.presenter import Presenter


class TaskUI(Extension):
    """An extension whose tools and sections are available only while its task is the current one."""

    name: str
    """The name of the task and of its layer."""
    supports_click_tool: ClassVar[bool] = False
    """Whether its edit controller implements `apply_mask`, which the click tool requires."""

    def __init__(self, context: AppContext, presenter: Presenter, edit_controller: EditController) -> None:
        super().__init__(context)
        self.presenter = presenter
        self.edit_controller = edit_controller

    def is_active(self) -> bool:
        """Return whether an item is loaded and this task is the current one."""
        return self.context.has_item() and self.context.predictor.task == self.name

    def create_tools(self) -> Iterable[Tool]:
        """Return the task's tools in toolbar order. The first must be named "select"."""
        raise NotImplementedError

    def describe_prediction(self, prediction: Any, /) -> str:
        """Return a short summary of a `prediction` that has no labels to be scored against, such as "12 parts"."""
        return ""

    def populate_context_menu(self, menu: QMenu, pixel: int | None, /) -> None:
        """Add entries to the context `menu` of a right click on the flat index `pixel`."""


class ScanTaskUI(TaskUI):
    """The user interface of a task on scans. It shares the scan views, and draws its layer with `drawing`."""

    def __init__(self, context: AppContext, drawing: LayerDrawing, edit_controller: EditController) -> None:
        super().__init__(context, context.scan_presenter, edit_controller)
        context.scan_presenter.drawings[self.name] = drawing
