"""The controls that filter and sort the item list."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QLineEdit, QMenu, QToolButton, QVBoxLayout, QWidget

from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.registry import list_models
from scanmend.app.review.item_index import NO_LABELS, Facet
from scanmend.app.tasks.parts.task import SAM_INPUTS
from scanmend.widgets.session.item_listing import ItemListing, SortOrder
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import Measure, ProjectScores
from scanmend.widgets.session.statuses import OUTDATED
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme

_STATUSES = (NO_LABELS, "draft", "submitted", "rejected", "approved", "skipped", OUTDATED)
_FACET_TITLES = {
    Facet.STATUS: "Status",
    Facet.AUTHOR: "Author",
    Facet.TAG: "Tag",
    Facet.CLASS: "Class",
    Facet.ERROR: "Kind of error",
    Facet.SPLIT: "Pinned to",
    Facet.FLAG: "Needs attention",
}
_MAX_MENU_TEXT_LENGTH = 60


def format_menu_text(text: str) -> str:
    """Return user-supplied `text` so that a menu shows it literally, without a mnemonic or a shortcut column."""
    return " ".join(text.split())[:_MAX_MENU_TEXT_LENGTH].replace("&", "&&")


def create_icon_button(icon: str, tooltip: str) -> QToolButton:
    """Create a button that has only the Material Design `icon`."""
    button = QToolButton()
    button.setToolTip(tooltip)
    button.setIcon(theme.create_icon(icon))
    return button


class ItemFilters(QWidget):
    """Edits the query of `listing`. Several values of one facet are alternatives, and different facets all apply."""

    def __init__(
        self, workspace: Workspace, predictor: Predictor, project_scores: ProjectScores, listing: ItemListing
    ) -> None:
        super().__init__()
        self._workspace, self._predictor, self._scores, self._listing = workspace, predictor, project_scores, listing
        self.search_field = QLineEdit(placeholderText="Filter by name", clearButtonEnabled=True)
        theme.configure_text_input(self.search_field)
        self.filter_menu = QMenu(self)
        self.filter_button = create_icon_button("filter-variant", "Filter by status, author, tag, class or error")
        self.sort_combo, self.baseline_combo = theme.create_combo_box(SortOrder), theme.create_combo_box()
        self.baseline_combo.setPlaceholderText("Choose a model")
        self.reverse_button = create_icon_button("swap-vertical", "Reverse the order")
        self.reverse_button.setCheckable(True)
        self.filter_label = theme.create_label(role="warning", wrap=True)
        self.filter_label.setMinimumWidth(1)
        self.clear_button = create_icon_button("close", "Clear the filters")
        self._baseline_row = theme.create_row(theme.create_label("minus"), self.baseline_combo, stretch_index=1)
        self._filter_row = theme.create_row(self.filter_label, self.clear_button, stretch_index=0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(theme.create_row(self.search_field, self.filter_button, stretch_index=0))
        layout.addWidget(theme.create_row(self.sort_combo, self.reverse_button, stretch_index=0))
        layout.addWidget(self._baseline_row)
        layout.addWidget(self._filter_row)

        self.search_field.textChanged.connect(self._apply_controls)
        self.sort_combo.currentIndexChanged.connect(self._apply_controls)
        self.baseline_combo.textActivated.connect(self.select_baseline_model)
        self.reverse_button.clicked.connect(self._reverse_order)
        self.clear_button.clicked.connect(lambda: listing.set_query({}, listing.sort_order))
        self.filter_button.clicked.connect(self.show_filter_menu)
        listing.rows_changed.connect(self._update_controls)
        self._is_updating = False
        self._update_controls()

    def show_filter_menu(self) -> None:
        """Open `filter_menu`, with a submenu of each facet's values and their item counts."""
        for submenu in self.filter_menu.findChildren(QMenu):
            submenu.deleteLater()
        self.filter_menu.clear()
        for facet, title in _FACET_TITLES.items():
            submenu, selected = self.filter_menu.addMenu(title), self._listing.filters.get(facet, set())
            counts = self._listing.count_values(facet)
            if facet is Facet.STATUS:
                counts[NO_LABELS] = len(self._listing.index) - sum(counts.values())
            for value in _STATUSES if facet is Facet.STATUS else dict.fromkeys([*counts, *selected]):
                text = f"{format_menu_text(value)}\t{counts.get(value, 0)}"
                action = submenu.addAction(text, partial(self._toggle_value, facet, value))
                action.setCheckable(True)
                action.setChecked(value in selected)
            if facet is Facet.ERROR and not self._scores.item_scores:
                submenu.addAction("Predict all, to find the errors", self._scores.predict_all)
            submenu.setEnabled(not submenu.isEmpty())
        self.filter_menu.popup(self.filter_button.mapToGlobal(self.filter_button.rect().bottomLeft()))

    def select_baseline_model(self, name: str) -> None:
        """Sort by the current model's score minus that of `name`, after scoring the labelled items that lack one."""
        listing = self._listing
        listing.baseline_model_name = name
        listing.refresh_rows()
        is_labelled = listing.match_mask & ~listing.match_filters({Facet.STATUS: [NO_LABELS, OUTDATED]})
        masks = {
            model_name: is_labelled & np.isnan(listing.index.get_column((Measure.SCORE, model_name)))
            for model_name in (self._predictor.model_name, name)
        }
        if names := [model_name for model_name, mask in masks.items() if mask.any()]:
            self._scores.predict_items(listing.index.get_items(np.any([*masks.values()], axis=0)), names)

    def _toggle_value(self, facet: Facet, value: str) -> None:
        listing = self._listing
        filters = listing.filters | {facet: listing.filters.get(facet, set()) ^ {value}}
        listing.set_query(filters, listing.sort_order, listing.text)

    def _reverse_order(self, is_reversed: bool) -> None:
        self._listing.is_reversed = is_reversed
        self._listing.refresh_rows()

    def _apply_controls(self) -> None:
        if self._is_updating:
            return
        sort_order, project = list(SortOrder)[self.sort_combo.currentIndex()], self._workspace.project
        if sort_order is SortOrder.DIFFERENCE and sort_order is not self._listing.sort_order:
            self._workspace.background_worker.submit_request(
                "baselines", partial(list_models, project), self._set_models
            )
        self._listing.set_query(self._listing.filters, sort_order, self.search_field.text())

    def _set_models(self, cards: dict[str, ModelCard]) -> None:
        """Offer the task's models, except those that need the user's consent to download SAM."""
        predictor = self._predictor
        names = [name for name, card in cards.items() if card.task == predictor.task and card.inputs != SAM_INPUTS]
        names = [
            name for name in dict.fromkeys([*names, *self._scores.list_model_names()]) if name != predictor.model_name
        ]
        theme.set_combo_items(self.baseline_combo, names, self._listing.baseline_model_name)

    def _update_controls(self) -> None:
        listing, self._is_updating = self._listing, True
        if self.search_field.text() != listing.text:
            self.search_field.setText(listing.text)
        self.sort_combo.setCurrentText(listing.sort_order)
        self._is_updating = False
        self.reverse_button.setEnabled(listing.sort_order is not SortOrder.NAME)
        self.reverse_button.setChecked(listing.is_reversed)
        self._baseline_row.setVisible(listing.sort_order is SortOrder.DIFFERENCE)
        descriptions = (
            f"{_FACET_TITLES[facet]}: {' or '.join(sorted(values))}" for facet, values in listing.filters.items()
        )
        self.filter_label.setText("\n".join(descriptions))
        self._filter_row.setVisible(bool(listing.filters))
