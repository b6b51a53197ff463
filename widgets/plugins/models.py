"""The Model menu."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtWidgets import QFileDialog, QWidget

from scanmend.widgets.plugin_api.extension import Dock, Extension
from scanmend.widgets.session.commands import Command, Menus


class ModelExtension(Extension):
    """Adds the commands and docks that score, compare, train and load models."""

    def create_menus(self) -> Menus:
        context = self.context
        has_project = context.has_project
        toggle_summary = partial(context.toggle_dock, "summary")
        toggle_comparison = partial(context.toggle_dock, "comparison")
        toggle_training = partial(context.toggle_dock, "training")
        predict_all = context.project_scores.predict_all
        return {
            "Model": [
                Command(
                    "predict_all",
                    "Predict all",
                    "playlist-play",
                    "Ctrl+P",
                    predict_all,
                    has_project,
                    button_text="Predict all",
                ),
                Command(
                    "summary",
                    "Summary",
                    "chart-scatter-plot",
                    "Ctrl+M",
                    toggle_summary,
                    has_project,
                    button_text="Summary",
                ),
                Command(
                    "comparison",
                    "Compare models, and report",
                    "table-large",
                    "Ctrl+Shift+M",
                    toggle_comparison,
                    has_project,
                ),
                Command(
                    "suggest", "Suggest what to label", "lightbulb-outline", "U", self._show_suggested_item, has_project
                ),
                Command(
                    "training",
                    "Training",
                    "school-outline",
                    "Ctrl+T",
                    toggle_training,
                    has_project,
                    button_text="Training",
                ),
                None,
                Command(
                    "load_model",
                    "Use a folder of a model or of predictions…",
                    "folder-cog-outline",
                    "",
                    self._prompt_for_model_directory,
                    has_project,
                ),
                Command(
                    "load_model_file",
                    "Use an ONNX file or a file of predictions…",
                    "",
                    "",
                    self._prompt_for_model_file,
                    has_project,
                ),
            ]
        }

    def create_docks(self) -> Iterable[Dock]:
        return [
            Dock("summary", "Summary", self._create_summary_panel),
            Dock("comparison", "Comparison", self._create_comparison_panel),
            Dock("training", "Training", self._create_training_panel),
        ]

    def _create_summary_panel(self) -> QWidget:
        from scanmend.widgets.panels.summary import SummaryPanel

        return SummaryPanel(self.context.workspace, self.context.predictor, self.context.project_scores)

    def _create_comparison_panel(self) -> QWidget:
        from scanmend.widgets.panels.comparison_panel import ComparisonPanel

        context = self.context
        return ComparisonPanel(
            context.workspace, context.predictor, partial(context.display.update_style, view_layout="compare_2d")
        )

    def _create_training_panel(self) -> QWidget:
        from scanmend.widgets.panels.training_panel import TrainingPanel

        context = self.context
        show_comparison = partial(context.display.update_style, view_layout="compare_2d")
        return TrainingPanel(context.workspace, context.predictor, context.project_scores, show_comparison)

    def _show_suggested_item(self) -> None:
        scores = self.context.project_scores
        if item := scores.suggest_item():
            self.context.workspace.show_item(item)
        else:
            self.context.workspace.show_message(
                "All are approved or skipped." if scores.item_scores else "Predict all first."
            )

    def _prompt_for_model_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(
            self.context.window, "A model's folder, or a folder of predictions"
        ):
            self.context.predictor.try_select_model(directory)

    def _prompt_for_model_file(self) -> None:
        file_filter = "Models and predictions (*.onnx *.json *.csv)"
        if name := QFileDialog.getOpenFileName(self.context.window, "An ONNX file, or predictions", "", file_filter)[0]:
            self.context.predictor.try_select_model(name)
