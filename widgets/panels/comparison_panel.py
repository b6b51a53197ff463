"""The panel that compares models on the approved items."""

import copy
from collections.abc import Callable
from html import escape
from pathlib import Path

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QHeaderView,
    QListWidget,
    QListWidgetItem,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from scanmend.app.io.items import Item
from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.registry import list_models, load_model
from scanmend.app.project.project import Project
from scanmend.app.tasks.parts.task import SAM_INPUTS
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.visualization.overlays import get_instance_colour
from scanmend.app.workflows.compare_models import ModelComparison
from scanmend.app.workflows.evaluate import evaluate, merge_reports
from scanmend.app.workflows.report import render_html_report
from scanmend.widgets.panels.plots import Plot
from scanmend.widgets.panels.tables import create_table, fill_table
from scanmend.widgets.session.file_output import start_save_job
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme

_FIRST_MODEL_COLUMN = 2
_MAX_TITLE_WIDTH_PX = 160
"""A longer row title is elided, so that the columns of two models stay visible."""
_MAX_WORST_ITEMS = 50
_MAX_VIEW_COUNT = 400


class ComparisonPanel(QWidget):
    """A table of metrics by model. Clicking a cell lists its worst items, and clicking an item opens it."""

    def __init__(self, workspace: Workspace, predictor: Predictor, show_errors: Callable[[], object]) -> None:
        super().__init__()
        self._workspace = workspace
        self._predictor = predictor
        self._show_errors = show_errors
        self._result: tuple[ModelComparison, Project, list[str]] | None = None
        self._worst_items: tuple[str, list[Item]] = "", []
        self._model_list_key = "", ""

        self.model_list = QListWidget()
        self.model_list.setMaximumWidth(165)
        self.view_count_field = QSpinBox(minimum=0, maximum=_MAX_VIEW_COUNT, suffix=" views")
        self.view_count_field.setSpecialValueText("All views")
        self.report_button = theme.create_button("Report…", self._prompt_for_report_path)
        self.table = create_table("", stretch=False)
        self.table.setSelectionBehavior(self.table.SelectionBehavior.SelectItems)
        self.worst_items_table = create_table("Worst first", "Score")
        self.curve_plot = Plot("By threshold", "recall", "precision")

        controls = QVBoxLayout()
        for widget in (
            self.model_list,
            self.view_count_field,
            theme.create_row(theme.create_button("Compare", self._compare_models), self.report_button),
        ):
            controls.addWidget(widget)
        layout = QHBoxLayout(self)
        layout.addLayout(controls)
        for widget, stretch in ((self.table, 12), (self.worst_items_table, 3), (self.curve_plot, 4)):
            layout.addWidget(widget, stretch)

        self.table.cellClicked.connect(self._show_worst_items)
        self.worst_items_table.cellClicked.connect(lambda row, _: self._open_item(row))
        workspace.project_opened.connect(self._reset_state)
        predictor.changed.connect(self._list_models)
        predictor.model_list_changed.connect(lambda: self._list_models(force=True))
        self._reset_state()

    def save_report(self, path: Path) -> None:
        """Write the last comparison to `path` as HTML, in a background job."""
        assert self._result
        comparison, project, _ = self._result
        start_save_job(
            self._workspace,
            "Writing the report",
            path,
            lambda: write_bytes(path, render_html_report(comparison, project)),
        )

    def _clear_results(self) -> None:
        self._result = None
        self.report_button.setEnabled(False)
        for table in (self.table, self.worst_items_table):
            table.setRowCount(0)
        self.curve_plot.clear_items()

    def _reset_state(self) -> None:
        self._clear_results()
        self._list_models(force=True)

    def _list_models(self, *, force: bool = False) -> None:
        project, task, current_name = self._workspace.project, self._predictor.task, self._predictor.model_name
        if not force and self._model_list_key == (task, current_name):
            return
        is_same_task = self._model_list_key[0] == task
        if not is_same_task:
            self._clear_results()
        checked_names = self._get_checked_names() if is_same_task else []
        self._model_list_key = task, current_name
        self.view_count_field.setVisible(get_task(task).uses_image_sets)

        def on_models_listed(cards: dict[str, ModelCard]) -> None:
            # A model that needs SAM is listed only once it is current, because selecting it confirms the download.
            names = [name for name, card in cards.items() if card.task == task and card.inputs != SAM_INPUTS]
            self.model_list.clear()
            for name in dict.fromkeys([*names, *checked_names, current_name]):
                list_item = QListWidgetItem(name, self.model_list)
                list_item.setCheckState(
                    Qt.CheckState.Checked if name in (current_name, *checked_names) else Qt.CheckState.Unchecked
                )

        self._workspace.background_worker.submit_request("compared", lambda: list_models(project), on_models_listed)

    def _get_checked_names(self) -> list[str]:
        list_items = map(self.model_list.item, range(self.model_list.count()))
        return [list_item.text() for list_item in list_items if list_item.checkState() == Qt.CheckState.Checked]

    def _compare_models(self) -> None:
        workspace, task = self._workspace, self._predictor.task
        names, thresholds = self._get_checked_names() or [self._predictor.model_name], dict(self._predictor.thresholds)
        assert workspace.project is not None
        project = copy.copy(workspace.project)
        project.views = self.view_count_field.value() or None

        def evaluate_models(progress_callback: ProgressCallback) -> ModelComparison:
            workspace.flush_writes()
            models = [load_model(name, task, project).at(thresholds.get(name)) for name in names]
            comparison = ModelComparison(
                [evaluate(project, model, sweep=True, progress_callback=progress_callback) for model in models]
            )
            comparison.build_table()  # computes the confidence intervals off the GUI thread
            return comparison

        workspace.document_closing.emit()
        workspace.jobs.start_job(
            "Comparing models", evaluate_models, lambda comparison: self._show_comparison(comparison, project, names)
        )

    def _show_comparison(self, comparison: ModelComparison, project: Project, names: list[str]) -> None:
        self._result = comparison, project, names
        header, *rows = comparison.build_table(use_titles=True)
        self.table.setColumnCount(len(header))
        self.table.setHorizontalHeaderLabels(header)
        fill_table(self.table, rows)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        self.table.setColumnWidth(0, min(self.table.sizeHintForColumn(0), _MAX_TITLE_WIDTH_PX))
        self.worst_items_table.setRowCount(0)
        self.curve_plot.clear_items()
        self.curve_plot.view.addLegend(labelTextColor=theme.TEXT, offset=(4, -4))
        for model_index, (name, curve) in enumerate(
            zip(header[_FIRST_MODEL_COLUMN:], comparison.compute_curves(), strict=True), 1
        ):
            colour = get_instance_colour(model_index)
            marker_style = {"symbol": "o", "symbolSize": 5, "symbolBrush": colour, "symbolPen": None}
            self.curve_plot.view.plot(
                curve[:, 1], curve[:, 2], pen=pg.mkPen(colour, width=2), name=escape(name), **marker_style
            )
        self.report_button.setEnabled(True)
        self._workspace.show_report(merge_reports(comparison.evaluations))
        if not rows:
            self._workspace.show_message("There is no approved item that is outside the training data of every model.")

    def _show_worst_items(self, row: int, column: int) -> None:
        assert self._result
        comparison, _, names = self._result
        model_index = max(column - _FIRST_MODEL_COLUMN, 0)
        if metric_summary := list(comparison.rows.values())[row][model_index]:
            worst_items = metric_summary.worst_items[:_MAX_WORST_ITEMS]
            self._worst_items = names[model_index], [item for item, _ in worst_items]
            fill_table(self.worst_items_table, [(item.name, value) for item, value in worst_items])
            self._open_item(0)

    def _open_item(self, row: int) -> None:
        assert self._result
        name, items = self._worst_items
        self.worst_items_table.selectRow(row)
        self._predictor.preview_model(name, self._result[0].evaluations[0].model.card.task)
        self._workspace.show_item(items[row])
        self._show_errors()

    def _prompt_for_report_path(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save the report", "report.html", "Web pages (*.html)")[0]:
            self.save_report(Path(name))
