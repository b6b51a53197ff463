"""The Progress tab of the Training dock."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QHBoxLayout, QWidget

from scanmend.app.models.network_model import read_model, wrap_network
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.scan_renderer import get_renderer
from scanmend.app.visualization.overlays import get_instance_colour
from scanmend.widgets.panels.plots import Plot
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.views.base import create_captioned_pane
from scanmend.widgets.views.canvas import Canvas, PlainImage
from scanmend.widgets.views.image_view import ImageView

_LOSS_SMOOTHING = 0.9
"""The previous value's weight in the exponential moving average of the training loss."""
_REDRAW_INTERVAL_S = 1
_MAX_CURVE_POINTS = 500
_MIN_LAYER_PARAMETERS = 2000
"""Smaller tensors, such as biases, get no histogram."""
_MAX_HISTOGRAM_COUNT = 6
_HISTOGRAM_BIN_COUNT = 40


class TrainingPlots(QWidget):
    """Plots the active run's loss and score, its weight histograms, and its prediction on the current item."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        title = f'<font color="{theme.ACCENT}">Loss</font>, <font color="{theme.WARNING}">held out</font>'
        self._loss_plot = Plot(title, "seconds")
        self._score_plot = Plot("Held-out score", "seconds")
        self.weight_plot = Plot("Weights by layer", has_y_axis=False)
        self.sample_canvas = Canvas(self)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            self._loss_plot,
            self._score_plot,
            self.weight_plot,
            create_captioned_pane(ImageView(self.sample_canvas), "Latest checkpoint")[0],
        ):
            layout.addWidget(widget, 1)
        self.clear_plots()

    def clear_plots(self) -> None:
        """Reset the curves' data, the histograms and the sample prediction."""
        self._history: dict[str, list[tuple[float, float]]] = {
            name: [] for name in ("loss", "validation_loss", "score")
        }
        self._last_draw_seconds = -1.0
        self.sample_canvas.clear_image()
        self._curves: dict[str, pg.PlotDataItem] = {}
        for plot in (self._loss_plot, self._score_plot, self.weight_plot):
            plot.clear_items()

    def add_progress(self, progress: dict[str, Any]) -> None:
        """Append `progress`, the fields of a `TrainingProgress`, to the curves."""
        for name, points in self._history.items():
            if (value := progress[name]) is not None:
                if points and name == "loss":
                    value = _LOSS_SMOOTHING * points[-1][1] + (1 - _LOSS_SMOOTHING) * value
                points.append((progress["seconds"], value))
        if progress["checkpoint"] or progress["seconds"] > self._last_draw_seconds + _REDRAW_INTERVAL_S:
            self._last_draw_seconds = progress["seconds"]
            self._curves = self._curves or self._create_curves()
            for name, points in self._history.items():
                self._curves[name].setData(np.array(points[:: len(points) // _MAX_CURVE_POINTS + 1]).reshape(-1, 2))

    def show_checkpoint(self, checkpoint: Path) -> None:
        """Load the model directory `checkpoint` in the background, and display its weights and prediction."""
        document = self._workspace.document

        def read_checkpoint() -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray | None]:
            model = read_model(checkpoint)
            assert model.network is not None
            layers = [
                weight.detach().cpu().numpy()
                for weight in model.network.parameters()
                if weight.numel() > _MIN_LAYER_PARAMETERS
            ]
            histograms = [
                np.histogram(layer, _HISTOGRAM_BIN_COUNT, density=True)
                for layer in layers[:: len(layers) // _MAX_HISTOGRAM_COUNT + 1]
            ]
            task = get_task(model.card.task)
            if document is None or document.item.is_image_set != task.uses_image_sets:
                return histograms, None
            torch_model = wrap_network("", "", model.card, model.network)  # skips the ONNX export
            image = get_renderer(task).render_layer(document.sample, torch_model.predict(document.sample).values)
            return histograms, cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)

        def show_result(result: tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray | None]) -> None:
            histograms, image = result
            self.weight_plot.clear_items()
            for index, (density, edges) in enumerate(histograms, 1):
                self.weight_plot.view.plot(edges, density, stepMode="center", pen=pg.mkPen(get_instance_colour(index)))
            if image is not None:
                self.sample_canvas.set_image(PlainImage((image.shape[0], image.shape[1])), image, None, None)

        # Errors are ignored: a run that has just finished deletes its checkpoint, and its model is displayed instead.
        self._workspace.background_worker.submit_request("checkpoint", read_checkpoint, show_result, lambda _: None)

    def _create_curves(self) -> dict[str, pg.PlotDataItem]:
        marker_style = {"symbol": "o", "symbolSize": 6, "symbolPen": None}
        return {
            "loss": self._loss_plot.view.plot(pen=theme.ACCENT),
            "validation_loss": self._loss_plot.view.plot(pen=theme.WARNING, symbolBrush=theme.WARNING, **marker_style),
            "score": self._score_plot.view.plot(pen=theme.SUCCESS, symbolBrush=theme.SUCCESS, **marker_style),
        }
