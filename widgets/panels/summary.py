"""The panel that summarises the current model's scores over the project."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.core.scores import average_scores
from scanmend.app.tasks.registry import get_task
from scanmend.app.workflows.evaluate import SWEEP_THRESHOLDS, average_by_view_count
from scanmend.widgets.panels.plots import Plot
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import ProjectScores
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme


class SummaryPanel(QWidget):
    """Plots the scores by item, precision against recall, and a threshold sweep. Clicking a point opens its item."""

    def __init__(self, workspace: Workspace, predictor: Predictor, project_scores: ProjectScores) -> None:
        super().__init__()
        self._workspace, self._predictor, self._project_scores = workspace, predictor, project_scores
        self.summary_label = theme.create_label()
        self.score_plot = Plot("Scores", "worst first")
        self.precision_recall_plot = Plot("Precision against recall", "recall", "precision")
        self.threshold_plot = Plot("Mean score against threshold", "threshold")
        self._displayed_scores: object = None
        plots = QHBoxLayout()
        for plot in (self.score_plot, self.precision_recall_plot, self.threshold_plot):
            plots.addWidget(plot)
        layout = QVBoxLayout(self)
        layout.addWidget(
            theme.create_row(
                self.summary_label, theme.create_button("Predict all", project_scores.predict_all), stretch_index=0
            )
        )
        layout.addLayout(plots)
        for signal in (project_scores.scores_reset, predictor.changed):
            signal.connect(self._update_plots)
        self._update_plots()

    def _update_plots(self) -> None:
        item_scores, task = self._project_scores.item_scores, get_task(self._predictor.task)
        if item_scores is self._displayed_scores:
            return
        self._displayed_scores = item_scores
        scored_items = [
            item_score.evaluation
            for item_score in item_scores.values()
            if item_score.evaluation and item_score.is_approved and not item_score.evaluation.exclusion_reason
        ]
        metric = next((name for entry in scored_items for name in entry.scores), "")
        scored_items = sorted(
            (entry for entry in scored_items if metric in entry.scores), key=lambda entry: entry.scores[metric]
        )
        for plot in (self.score_plot, self.precision_recall_plot, self.threshold_plot):
            plot.clear_items()
        if not scored_items:
            self.summary_label.setText(
                f"No approved {task.noun} is outside this model's training data."
                if item_scores
                else "Predict all to score the model on the approved labels."
            )
            return
        scores, items = (
            np.array([entry.scores[metric] for entry in scored_items]),
            [entry.item for entry in scored_items],
        )
        title = task.metrics.get_title(metric)
        self.summary_label.setText(
            f"{title} on {format_count(len(scores), f'approved {task.noun}')}: "
            f"minimum {scores.min():.3f}, mean {scores.mean():.3f}, maximum {scores.max():.3f}"
        )
        self.score_plot.view.addItem(pg.InfiniteLine(scores.mean(), 0, pen=pg.mkPen(theme.WARNING)))
        self.score_scatter = self._add_scatter(self.score_plot, np.arange(1, len(scores) + 1), scores, items)
        means = [
            average_scores([entry.sweep[index] for entry in scored_items]) for index in range(len(SWEEP_THRESHOLDS))
        ]
        self.threshold_plot.view.plot(
            SWEEP_THRESHOLDS, [mean[metric] for mean in means], pen=pg.mkPen(theme.WARNING, width=2)
        )
        by_views = average_by_view_count(scored_items)
        self.precision_recall_plot.view.setTitle(
            "Mean IoU by number of views" if by_views else "Precision against recall"
        )
        self.precision_recall_plot.view.setLabels(
            bottom="views" if by_views else "recall", left="IoU" if by_views else "precision"
        )
        if by_views:
            line_style = {"pen": pg.mkPen(theme.WARNING, width=2), "symbol": "o", "symbolSize": 7}
            self.precision_recall_plot.view.plot(
                list(by_views), [mean[metric] for mean in by_views.values()], **line_style
            )
        elif metric == task.metrics.main_name:
            precision, recall = list(scored_items[0].scores)[1:3]
            self.precision_recall_plot.view.plot(
                [mean[recall] for mean in means],
                [mean[precision] for mean in means],
                pen=pg.mkPen(theme.WARNING, width=2),
            )
            self._add_scatter(
                self.precision_recall_plot,
                *([entry.scores[name] for entry in scored_items] for name in (recall, precision)),
                items,
            )  # type: ignore[call-arg]

    def _add_scatter(self, plot: Plot, x_values: Any, y_values: Any, items: list[Any]) -> pg.ScatterPlotItem:
        points = pg.ScatterPlotItem(
            x_values, y_values, data=items, size=9, brush=theme.ACCENT, pen=None, hoverable=True, hoverSize=13, tip=None
        )
        points.sigClicked.connect(lambda _plot, spots, _event: self._workspace.show_item(spots[0].data()))
        plot.view.addItem(points)
        return points
