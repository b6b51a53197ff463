"""Panels for finished training runs: their curves, and their networks."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Self

import numpy as np
import pyqtgraph as pg
import safetensors
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QPlainTextEdit, QVBoxLayout, QWidget

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.text import read_text
from scanmend.app.models.model_card import WEIGHTS_FILENAME
from scanmend.app.visualization.overlays import get_instance_colour
from scanmend.app.workflows.training.destination import PARAMETERS_FILENAME
from scanmend.app.workflows.training.history import METRIC_TITLES, PERCENTILES, Snapshot, read_history
from scanmend.widgets.panels.plots import Plot
from scanmend.widgets.panels.tables import create_table, fill_table
from scanmend.widgets.style import theme

_DEFAULT_VARIANT_PARAMETERS = {
    "TRAIN": {"ENCODER_MODE": "RESIDUAL", "DECODER_MODE": "RESIDUAL", "RNN_MODE": "GRU", "WIDTH": 0.25}
}


@dataclass(frozen=True)
class TrainingRun:
    """A training run's history, tensor shapes by name, and the text of its `params.json`."""

    history: list[Snapshot]
    shapes: dict[str, list[int]]
    parameters: str

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the run that produced the model in `directory`."""
        with (
            wrap_read_errors(directory / WEIGHTS_FILENAME),
            safetensors.safe_open(directory / WEIGHTS_FILENAME, "numpy") as file,
        ):
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        with wrap_read_errors(directory / PARAMETERS_FILENAME):
            parameters = (
                read_text(directory / PARAMETERS_FILENAME) if (directory / PARAMETERS_FILENAME).exists() else ""
            )
        return cls(read_history(directory), shapes, parameters)


class RunCurves(QWidget):
    """Plots each run in its own colour: solid for the held-out items, and dashed for the training items."""

    def __init__(self) -> None:
        super().__init__()
        self.plots = {name: Plot(title, "steps") for name, title in METRIC_TITLES.items()}
        self.setToolTip("Solid: held-out items. Dashed: training items.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for plot in self.plots.values():
            layout.addWidget(plot)

    def show_runs(self, runs: Mapping[str, TrainingRun]) -> None:
        """Replace the curves with those of `runs`, keyed by model name."""
        if runs:
            self.plots["loss"].view.addLegend(labelTextColor=theme.TEXT, offset=(-4, 4))
        for metric, plot in self.plots.items():
            plot.clear_items()
            for index, (name, run) in enumerate(runs.items(), 1):
                for split, line_style in (("training", Qt.PenStyle.DashLine), ("validation", Qt.PenStyle.SolidLine)):
                    points = [
                        (snapshot.steps, metrics[metric])
                        for snapshot in run.history
                        if metric in (metrics := getattr(snapshot, split))
                    ]
                    pen = pg.mkPen(get_instance_colour(index), width=2, style=line_style)
                    plot.view.plot(
                        np.reshape(points, (-1, 2)), pen=pen, name=escape(name) if split == "validation" else None
                    )


class RunNetwork(QWidget):
    """Displays a run's layers, one layer's weight percentiles by step, and editable parameters for a variant."""

    variant_requested = Signal(str)
    """Emitted with the edited text of `params.json`."""

    def __init__(self) -> None:
        super().__init__()
        self._run = TrainingRun([], {}, "")
        self._layer_names: list[str] = []
        self.layer_table = create_table("Layer", "Shape", "Parameters", stretch=False)
        self.weight_plot = Plot("Weights", "steps")
        self.weight_plot.setToolTip(
            f"The percentiles {', '.join(map(str, PERCENTILES))} of the selected layer's weights"
        )
        self.parameters_editor = QPlainTextEdit(json.dumps(_DEFAULT_VARIANT_PARAMETERS, indent=1))
        self.train_button = theme.create_button(
            "Train from scratch", lambda: self.variant_requested.emit(self.parameters_editor.toPlainText())
        )
        settings = QVBoxLayout()
        settings.addWidget(self.parameters_editor)
        settings.addWidget(self.train_button)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.layer_table, 2)
        layout.addWidget(self.weight_plot, 1)
        layout.addLayout(settings, 1)
        self.layer_table.itemSelectionChanged.connect(self._plot_weight_percentiles)

    def show_run(self, run: TrainingRun) -> None:
        """Display `run`. Parameters that the user has edited are not overwritten."""
        self._run = run
        parameter_counts: dict[str, int] = {}
        for name, shape in run.shapes.items():
            layer = name.removesuffix(".weight").removesuffix(".bias")
            parameter_counts[layer] = parameter_counts.get(layer, 0) + math.prod(shape)
        self._layer_names = list(parameter_counts)
        rows = [
            (name, "×".join(map(str, run.shapes.get(f"{name}.weight", ()))), f"{count:,}")
            for name, count in parameter_counts.items()
        ]
        fill_table(self.layer_table, [*rows, ("All", "", f"{sum(parameter_counts.values()):,}")])
        self.layer_table.selectRow(0)
        self._plot_weight_percentiles()
        if run.parameters and not self.parameters_editor.document().isModified():
            self.parameters_editor.setPlainText(run.parameters)

    def _plot_weight_percentiles(self) -> None:
        self.weight_plot.clear_items()
        row = self.layer_table.currentRow()
        layer = self._layer_names[row] if 0 <= row < len(self._layer_names) else ""
        history = [snapshot for snapshot in self._run.history if layer in snapshot.weights]
        for index, percentile in enumerate(PERCENTILES if history else ()):
            pen = pg.mkPen(theme.ACCENT, width=2 if percentile == 50 else 1)
            self.weight_plot.view.plot(
                [snapshot.steps for snapshot in history],
                [snapshot.weights[layer][index] for snapshot in history],
                pen=pen,
            )
