"""The user interface of a task that has none of its own."""

from collections.abc import Iterable

import numpy as np

from scanmend.app.core.layer_types import MASK_VALUE
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.tasks.registry import RegisteredTask
from scanmend.app.visualization.overlays import build_overlay_table, compute_error_map
from scanmend.inference.label_values import UNKNOWN
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import ScanTaskUI
from scanmend.widgets.session.display import Style
from scanmend.widgets.session.documents import PointDocument
from scanmend.widgets.session.editing import EditController
from scanmend.widgets.tools import scan_tools
from scanmend.widgets.tools.options import MARK_UNKNOWN
from scanmend.widgets.tools.tool import Tool
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.layer_drawing import LayerDrawing, LayerSnapshot, OverlayMetrics


class MaskEditController(EditController):
    """Paints valid points as set or unknown, and erases them to 0."""

    def create_editor(self, document: PointDocument) -> MaskEditor:
        return self.editing.create_editor(MaskEditor, editable_mask=document.sample.valid)

    def paint_pixels(self, editor: MaskEditor, indices: np.ndarray, *, erase: bool, commit: bool) -> None:
        editor.paint_pixels(indices, 0 if erase else UNKNOWN if MARK_UNKNOWN.get_value(self.editing) else MASK_VALUE)


class DefaultDrawing(LayerDrawing):
    """Blends the layer of `task` in the colours of its palette, and scores it with the task's metrics."""

    def __init__(self, task: RegisteredTask) -> None:
        self._task = task

    def get_colour_table(self, canvas: ScanCanvas, style: Style) -> np.ndarray:
        return build_overlay_table(self._task.layer_type.palette, style.opacity * style.overlay)

    def compute_error_map(self, scan: ScanOrCloud, ground_truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return compute_error_map(ground_truth, prediction, scan.valid)

    def compute_metrics(
        self, scan: ScanOrCloud, primary: LayerSnapshot | None, prediction: LayerSnapshot | None, style: Style
    ) -> OverlayMetrics:
        if not (primary and prediction and prediction.prediction):
            return OverlayMetrics()
        metrics = self._task.metrics
        return OverlayMetrics(metrics.compute_scores(scan, primary.pixels, primary.metadata, prediction.prediction))


class DefaultTaskUI(ScanTaskUI):
    """Displays, accepts and approves the layer of `task`. A mask layer can also be painted."""

    def __init__(self, context: AppContext, task: RegisteredTask) -> None:
        self.name = task.name
        self._is_mask = not task.layer_type.has_instances
        controller_type = MaskEditController if self._is_mask else EditController
        super().__init__(context, DefaultDrawing(task), controller_type(context.editing))

    def create_tools(self) -> Iterable[Tool]:
        return scan_tools.SCAN_TOOLS if self._is_mask else [scan_tools.SELECT]
