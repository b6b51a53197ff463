"""The model section of the right-hand panel."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QFormLayout, QWidget

from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.registry import list_models
from scanmend.app.tasks.parts.task import SAM_INPUTS
from scanmend.app.tasks.registry import get_task
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.value_slider import ValueSlider

_LABELS_ENTRY = "The labels"
_DEFAULT_THRESHOLD = 0.5


class ModelPanel(QWidget):
    """Selects the model and its threshold, and displays its scores on the current item."""

    def __init__(
        self,
        workspace: Workspace,
        predictor: Predictor,
        display: Display,
        describe_prediction: Callable[[object], str],
        ensure_sam_available: Callable[[Callable[[], object]], object],
    ) -> None:
        """`describe_prediction` summarises a prediction. `ensure_sam_available` calls back once SAM is installed."""
        super().__init__()
        self._describe_prediction = describe_prediction
        self._ensure_sam_available = ensure_sam_available
        self._workspace, self._predictor, self._display = workspace, predictor, display
        self._cards: dict[str, ModelCard] = {}
        self.model_combo, self.comparison_combo = theme.create_combo_box(), theme.create_combo_box()
        self.threshold_slider = ValueSlider(
            1, 99, lambda value: predictor.set_threshold(value / 100), lambda value: f"{value / 100:.2f}"
        )
        self.scores_label = theme.create_label(role="quiet", wrap=True)
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(4)
        form.addRow(theme.create_label("Prediction", "heading"))
        form.addRow("Model", self.model_combo)
        form.addRow("Against", self.comparison_combo)
        form.addRow("Threshold", self.threshold_slider.create_row())
        form.addRow(self.scores_label)
        self.model_combo.activated.connect(lambda: self._on_model_selected(self.model_combo.currentText()))
        self.comparison_combo.activated.connect(
            lambda row: predictor.set_comparison_model(self.comparison_combo.currentText() if row else None)
        )
        for signal in (workspace.project_opened, predictor.model_list_changed):
            signal.connect(self._list_models)
        display.changed.connect(self._update_controls)

    def _on_model_selected(self, name: str) -> None:
        select_model = partial(self._predictor.select_model, name, self._predictor.task)
        if name in self._cards and self._cards[name].inputs == SAM_INPUTS:
            self._ensure_sam_available(select_model)
            self._update_controls()
        else:
            select_model()

    def _is_applicable(self, card: ModelCard) -> bool:
        scan = self._workspace.scan
        has_image = scan is not None and scan.picture is not None
        return card.task == self._predictor.task and (has_image or card.inputs != SAM_INPUTS)

    def _list_models(self) -> None:
        project = self._workspace.project
        self._workspace.background_worker.submit_request("models", lambda: list_models(project), self._on_models_listed)

    def _on_models_listed(self, cards: dict[str, ModelCard]) -> None:
        self._cards = cards
        self._update_controls()

    def _update_controls(self) -> None:
        predictor, scores = self._predictor, self._display.scores
        names = list(
            dict.fromkeys(
                [*(name for name, card in self._cards.items() if self._is_applicable(card)), predictor.model_name]
            )
        )
        theme.set_combo_items(self.model_combo, names, predictor.model_name)
        theme.set_combo_items(
            self.comparison_combo, [_LABELS_ENTRY, *names], predictor.comparison_model_name or _LABELS_ENTRY
        )
        self._form.setRowVisible(self.comparison_combo, self._display.style.is_comparing)
        card = self._cards.get(predictor.model_name) or (predictor.model and predictor.model.card)
        threshold = predictor.thresholds.get(predictor.model_name, card.threshold if card else _DEFAULT_THRESHOLD)
        with QSignalBlocker(self.threshold_slider):
            self.threshold_slider.setValue(round(100 * threshold))
        get_title = get_task(predictor.task).metrics.get_title
        text = " · ".join(f"{get_title(name)} {value:.3f}".replace(" ", "\xa0") for name, value in scores.items())
        prediction = predictor.get_prediction()
        if not scores and prediction:
            text = self._describe_prediction(prediction)
        self.scores_label.setText(predictor.load_errors.get(predictor.model_name, text))
