"""The filter, order and selection of the item list."""

from collections.abc import Collection, Hashable, Mapping
from enum import StrEnum

import numpy as np
from PySide6.QtCore import QObject, Signal

from scanmend.app.core.layer_types import VOXELS
from scanmend.app.io.items import Item
from scanmend.app.review.item_index import Facet, ItemIndex, sort_indices
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import Measure, ProjectScores
from scanmend.widgets.session.statuses import NOTES_SCOPE
from scanmend.widgets.session.workspace import Workspace

_MAX_EXPANDED_ITEM_COUNT = 100
"""In a larger project, the directories are collapsed until they contain the current item."""


class SortOrder(StrEnum):
    """The orders of the list. Each value is its title."""

    NAME = "By name"
    SCORE = "Worst first"
    TIME = "Newest first"
    SUSPICION = "Label errors first"
    DIFFERENCE = "Score difference"


class ItemListing(QObject):
    """Computes the rows of the list, and sets `Workspace.ordered_items`. Masks are over `index.tree.items`.

    Edits do not filter or sort again, so rows never move while the user labels.
    """

    rows_changed = Signal()
    selection_changed = Signal()
    current_row_changed = Signal()
    menu_requested = Signal(object)
    """Emitted with a `QMenu`, to which extensions add the commands for the selected items."""

    def __init__(self, workspace: Workspace, predictor: Predictor, project_scores: ProjectScores) -> None:
        super().__init__(workspace)
        self.text = ""
        self.filters: dict[Facet, set[str]] = {}
        self.sort_order = SortOrder.NAME
        self.is_reversed = False
        self.baseline_model_name = ""
        """The model whose score `SortOrder.DIFFERENCE` subtracts from the current model's."""
        self.tree = project_scores.index.tree
        self.rows = self._indices = np.zeros(0, np.intp)
        """As in `ItemTree`. Only the order by name has directory rows."""
        self.match_mask = self.selection_mask = self.collapsed_mask = np.zeros(0, bool)
        self._workspace, self._predictor, self._scores = workspace, predictor, project_scores
        self._anchor_item: Item | None = None
        self._current_item: Item | None = None
        self._scopes: list[Hashable] = []
        workspace.project_opened.connect(self._on_project_opened)
        for signal in (workspace.items_changed, project_scores.scores_reset):
            signal.connect(self._refresh_and_show)
        workspace.item_changed.connect(self._on_item_changed)
        predictor.changed.connect(self._on_predictor_changed)

    @property
    def index(self) -> ItemIndex:
        """The index of the open project."""
        return self._scores.index

    @property
    def selected_items(self) -> list[Item]:
        """The selected items, in the order of the list."""
        return self.index.get_items(self._indices[self.selection_mask[self._indices]])

    def count_values(self, facet: Facet) -> dict[str, int]:
        """Return the number of items with each value of `facet`, in the displayed layer and for the current model."""
        return self.index.count_values(self._list_scopes(), facet)

    def match_filters(self, filters: Mapping[Facet, Collection[str]]) -> np.ndarray:
        """Return the mask of the items that `filters` would list."""
        return self.index.match_query(self._list_scopes(), filters)

    def set_query(self, filters: Mapping[Facet, Collection[str]], sort_order: SortOrder, text: str = "") -> None:
        """List the items whose name contains `text` and that match `filters`, in `sort_order`."""
        self.filters = {facet: set(values) for facet, values in filters.items() if values}
        self.is_reversed &= sort_order is self.sort_order
        self.sort_order, self.text = sort_order, text
        self._refresh_and_show()

    def show_next_match(self, filters: Mapping[Facet, Collection[str]]) -> bool:
        """List only the items that match `filters`, and show the next one, or the first if the filter is new.

        If there is none, clear that filter and return False.
        """
        previous_index = self.index.find_index(self._workspace.item)
        is_continued = self.filters == {facet: set(values) for facet, values in filters.items()}
        if not self.match_filters(filters).any():
            if is_continued:
                self.set_query({}, self.sort_order, self.text)
            return False
        self.set_query(filters, self.sort_order)
        ranks = np.flatnonzero((self._indices == previous_index) & is_continued) + 1
        self._workspace.show_item(self._workspace.ordered_items[ranks[0] % len(self._indices) if len(ranks) else 0])
        return True

    def refresh_rows(self) -> None:
        """Filter and sort the items again."""
        if self.tree is not self.index.tree:
            self._adopt_tree()
        self._scopes = self._list_scopes()
        self.match_mask = self.index.match_query(self._scopes, self.filters, self.text)
        self.selection_mask = self.selection_mask & self.match_mask
        self._indices = sort_indices(self.match_mask, self._get_sort_columns(), is_reversed=self.is_reversed)
        self._workspace.ordered_items = self.index.get_items(self._indices)
        self._update_rows()

    def toggle_directory(self, directory_index: int) -> None:
        """Collapse or expand `tree.directories[directory_index]`."""
        self.collapsed_mask[directory_index] ^= True
        self._update_rows()

    def set_all_collapsed(self, is_collapsed: bool) -> None:
        """Collapse or expand every directory."""
        self.collapsed_mask[:] = is_collapsed
        self._update_rows()

    def find_row(self, item: Item | None) -> int | None:
        """Return the position of `item` in `rows`, or None if it has no row."""
        if (index := self.index.find_index(item)) is None:
            return None
        positions = np.flatnonzero(self.rows == index)
        return int(positions[0]) if len(positions) else None

    def select_row(self, position: int, *, toggle: bool = False, extend: bool = False) -> None:
        """Select the item or directory at `rows[position]`, and show a single item.

        `toggle` inverts it and retains the other rows. `extend` selects the range from the last clicked item.
        """
        mask = self._get_row_mask(position)
        if extend and (anchor := self.index.find_index(self._anchor_item)) is not None:
            mask[anchor] = True
            ranks = np.flatnonzero(mask[self._indices])
            mask[self._indices[ranks[0] : ranks[-1]]] = True
        elif (row := int(self.rows[position])) >= 0:
            if not toggle:
                self._workspace.show_item(self.tree.items[row])
            self._anchor_item = self.tree.items[row]
        if toggle:
            is_removed = not extend and self.is_row_selected(position)
            mask = self.selection_mask & ~mask if is_removed else self.selection_mask | mask
        self.set_selection(mask)

    def is_row_selected(self, position: int) -> bool:
        """Return whether the item at `rows[position]`, or every listed item of that directory, is selected."""
        span = self._get_row_span(position)
        return bool((self.selection_mask[span] == self.match_mask[span]).all())

    def set_selection(self, mask: np.ndarray) -> None:
        """Select the listed items in `mask`."""
        self.selection_mask = mask & self.match_mask
        self.selection_changed.emit()

    def _get_row_span(self, position: int) -> slice:
        row = int(self.rows[position])
        return (
            slice(row, row + 1)
            if row >= 0
            else slice(self.tree.directories[~row].start, self.tree.directories[~row].stop)
        )

    def _get_row_mask(self, position: int) -> np.ndarray:
        mask = np.zeros(len(self.index), bool)
        mask[self._get_row_span(position)] = True
        return mask

    def _list_tasks(self) -> tuple[str, str]:
        return self._predictor.scan_task, VOXELS.name

    def _list_model_scopes(self, measure: Measure) -> list[Hashable]:
        return [(measure, self._predictor.model_names[task]) for task in self._list_tasks()]

    def _list_scopes(self) -> list[Hashable]:
        return [*self._list_tasks(), NOTES_SCOPE, *self._list_model_scopes(Measure.SUSPICION)]

    def _get_sort_columns(self) -> list[np.ndarray]:
        def get_column(scopes: Collection[Hashable]) -> np.ndarray:
            return np.fmax.reduce([self.index.get_column(scope) for scope in scopes])

        def get_measure(measure: Measure) -> np.ndarray:
            return get_column(self._list_model_scopes(measure))

        match self.sort_order:
            case SortOrder.SCORE:
                return [get_measure(Measure.SCORE), -get_measure(Measure.UNCERTAINTY)]
            case SortOrder.TIME:
                return [-get_column(self._list_tasks())]
            case SortOrder.SUSPICION:
                is_approved = self.match_filters({Facet.STATUS: ["approved"]})
                return [np.where(is_approved, -get_measure(Measure.SUSPICION), np.nan)]
            case SortOrder.DIFFERENCE:
                return [get_measure(Measure.SCORE) - get_column([(Measure.SCORE, self.baseline_model_name)])]
        return []

    def _update_rows(self) -> None:
        is_tree = self.sort_order is SortOrder.NAME
        self.rows = self.tree.list_rows(self.match_mask, self.collapsed_mask) if is_tree else self._indices
        self.rows_changed.emit()

    def _adopt_tree(self) -> None:
        """Transfer the selection and the collapsed directories to the index's new tree."""
        selected_items = [self.tree.items[index] for index in np.flatnonzero(self.selection_mask)]
        states = {entry.path: state for entry, state in zip(self.tree.directories, self.collapsed_mask, strict=True)}
        self.tree, is_large = self.index.tree, len(self.index) > _MAX_EXPANDED_ITEM_COUNT
        self.collapsed_mask = np.array([states.get(entry.path, is_large) for entry in self.tree.directories], bool)
        self.selection_mask = np.zeros(len(self.index), bool)
        self.selection_mask[[index for index in map(self.index.find_index, selected_items) if index is not None]] = True

    def _refresh_and_show(self) -> None:
        self.refresh_rows()
        if self._workspace.item is None and self._workspace.ordered_items:
            self._workspace.show_item(self._workspace.ordered_items[0])

    def _on_project_opened(self) -> None:
        self.text, self.filters, self._anchor_item, self._current_item = "", {}, None, None
        self.sort_order, self.is_reversed, self.baseline_model_name = SortOrder.NAME, False, ""
        self.tree, self.selection_mask = ItemIndex().tree, np.zeros(0, bool)
        self.collapsed_mask = np.zeros(0, bool)
        self.refresh_rows()

    def _on_predictor_changed(self) -> None:
        if self._scopes != self._list_scopes() and (self.filters or self.sort_order is not SortOrder.NAME):
            self.refresh_rows()

    def _on_item_changed(self) -> None:
        item = self._workspace.item
        if item == self._current_item or (index := self.index.find_index(item)) is None:
            return
        self._current_item = self._anchor_item = item
        if self.collapsed_mask[ancestors := self.tree.find_ancestors(index)].any():
            self.collapsed_mask[ancestors] = False
            self._update_rows()
        self.set_selection(np.arange(len(self.index)) == index)
        self.current_row_changed.emit()
