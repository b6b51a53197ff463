"""The Runs tab of the Training dock."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QWidget

from scanmend.app.models.model_card import ModelCard
from scanmend.widgets.panels.tables import create_table, fill_table


def get_parent_name(card: ModelCard) -> str | None:
    """Return the name of the model that `card` was fine-tuned from, or None if it was trained from scratch."""
    return card.parent.rpartition(" ")[0] if card.parent else None


class TrainingResults(QWidget):
    """Lists the project's training runs, and the selected run's held-out scores before and after training."""

    comparison_requested = Signal(str, str)
    """Emitted with the names of a run and of the held-out item that was clicked."""

    def __init__(self, get_current_model: Callable[[str], str]) -> None:
        super().__init__()
        self.run_table = create_table("Model", "From", "Minutes", "Items", "Before", "After")
        self.run_table.setSelectionMode(self.run_table.SelectionMode.ExtendedSelection)
        self.run_table.setToolTip("Ctrl+click several runs to overlay their curves")
        self.validation_table = create_table("Held out (click to compare)", "Before", "After")
        self.cards: dict[str, ModelCard] = {}
        self._get_current_model = get_current_model
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.run_table, 1)
        layout.addWidget(self.validation_table, 1)
        self.run_table.itemSelectionChanged.connect(self._show_validation_scores)
        self.validation_table.cellClicked.connect(
            lambda row, _: self.comparison_requested.emit(
                self.current_run_name,
                self.validation_table.item(row, 0).text(),  # type: ignore[union-attr]
            )
        )

    @property
    def current_run_name(self) -> str | None:
        """The name of the run in the current row, or None."""
        return (
            list(self.cards)[self.run_table.currentRow()]
            if 0 <= self.run_table.currentRow() < len(self.cards)
            else None
        )

    @property
    def selected_run_names(self) -> list[str]:
        """The names of the runs in all selected rows."""
        return [name for row, name in enumerate(self.cards) if self.run_table.selectionModel().isRowSelected(row)]

    def show_runs(self, cards: dict[str, ModelCard], selected_name: str | None) -> None:
        """List `cards` by model name, and select the run `selected_name`, or else the last."""
        self.cards = cards
        rows = [
            (
                name,
                get_parent_name(card) or "scratch",
                f"{card.training.get('seconds', 0) / 60:.1f}",
                len(card.training_sample_hashes),
                card.scores.get("before"),
                card.scores.get("after"),
            )
            for name, card in cards.items()
        ]
        fill_table(self.run_table, rows)
        self.run_table.selectRow(list(cards).index(selected_name) if selected_name in cards else len(cards) - 1)
        self._show_validation_scores()

    def mark_current_model(self) -> None:
        """Mark the row of each task's current model."""
        for row, (name, card) in enumerate(self.cards.items()):
            if cell := self.run_table.item(row, 0):
                cell.setText(name + " (current)" * (name == self._get_current_model(card.task)))

    def _show_validation_scores(self) -> None:
        held_out = self.cards[self.current_run_name].scores.get("held_out", {}) if self.current_run_name else {}
        fill_table(self.validation_table, [(name, pair["before"], pair["after"]) for name, pair in held_out.items()])
