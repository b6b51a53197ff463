"""The left-hand list of the project's items."""

import numpy as np
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QVBoxLayout, QWidget

from scanmend.app.io.items import Item
from scanmend.app.review.disagreement import LABEL_ERROR_DESCRIPTIONS
from scanmend.app.review.item_index import Facet
from scanmend.widgets.panels.item_filters import ItemFilters, create_icon_button
from scanmend.widgets.panels.item_rows import ItemView, RowContent
from scanmend.widgets.panels.thumbnails import ThumbnailCache
from scanmend.widgets.session.item_listing import ItemListing, SortOrder
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import Measure, ProjectScores
from scanmend.widgets.session.statuses import describe_authors
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme

_MAX_LISTED_MISSING_SOURCES = 4
_PROGRESS_STATUSES = ("approved", "submitted", "rejected", "draft")


class ItemList(QWidget):
    """Lists the items of `listing` with thumbnail, status and score, under its filter controls."""

    def __init__(
        self, workspace: Workspace, predictor: Predictor, project_scores: ProjectScores, listing: ItemListing
    ) -> None:
        super().__init__()
        self._workspace, self._predictor, self._scores, self._listing = workspace, predictor, project_scores, listing
        self._thumbnails = ThumbnailCache(workspace)
        self._status_counts: dict[str, np.ndarray] = {}
        """The number of listed items in each directory, by status. It is computed when a directory is painted."""
        self._displayed_query: object = None
        self.filters = ItemFilters(workspace, predictor, project_scores, listing)
        self.view = ItemView(listing, self.describe_row, self._request_thumbnail)
        self.count_label = theme.create_label(role="quiet")
        self.menu_button = create_icon_button("dots-horizontal", "Commands for the selected items")
        self.missing_sources_label = theme.create_label("", "quiet", wrap=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 4, 6, 0)
        footer = theme.create_row(self.count_label, self.menu_button, stretch_index=0)
        for widget in (self.filters, self.view, footer, self.missing_sources_label):
            layout.addWidget(widget)

        self.menu_button.clicked.connect(self._show_selection_menu)
        listing.rows_changed.connect(self._on_rows_changed)
        listing.selection_changed.connect(self._show_counts)
        listing.current_row_changed.connect(self._scroll_to_current_item)
        self._thumbnails.changed.connect(self.view.viewport().update)
        for signal in (project_scores.changed, predictor.changed, workspace.locks_changed):
            signal.connect(self._repaint_rows)

    def describe_item(self, item: Item) -> tuple[str, str]:
        """Return the status of `item`, and the text of the number that the list is sorted by, or else of its score."""
        status = "unreadable" if item in self._thumbnails.unreadable_items else self._scores.get_status(item)
        score, listing = self._scores.get_score(item), self._listing
        if listing.sort_order is SortOrder.DIFFERENCE:
            baseline = listing.index.get_number((Measure.SCORE, listing.baseline_model_name), item)
            return status, "" if score is None or baseline is None else f"{score - baseline:+.2f}"
        if listing.sort_order is SortOrder.SUSPICION:
            label_error = self._scores.get_label_error(item)
            return status, f"! {label_error.suspicion:.2f}" if label_error else ""
        entry = self._scores.item_scores.get(item)
        return status, f"{score:.2f}" if score is not None else f"? {entry.uncertainty:.2f}" if entry else ""

    def describe_row(self, position: int) -> RowContent:
        """Return the content of `ItemListing.rows[position]`."""
        row = int(self._listing.rows[position])
        return self._describe_item_row(row) if row >= 0 else self._describe_directory_row(~row)

    def _describe_item_row(self, index: int) -> RowContent:
        tree = self._listing.tree
        item, parent, is_tree = tree.items[index], tree.get_parent(index), self._listing.sort_order is SortOrder.NAME
        state = self._scores.get_state(item)
        metadata, notes = state.metadata.get(self._predictor.get_task_for_item(item)), state.notes
        label_error = self._scores.get_label_error(item)
        reason = LABEL_ERROR_DESCRIPTIONS[label_error.kind] if label_error else ""
        holder = self._workspace.lock_holders.get(item)
        marks = (
            (holder, "lock-outline", theme.WARNING, f"Locked by {holder}"),
            (state.conflicts, "source-merge", theme.ERROR, "Has a merge conflict"),
            (notes.open_comments, "comment-outline", theme.WARNING, f"Open comments: {len(notes.open_comments)}"),
            (label_error, "alert-outline", theme.ERROR, f"Likely label error: {reason}"),
            (notes.split, "pin-outline", theme.MUTED, f"Pinned to {notes.split}"),
        )
        tags = [f"#{tag}" for tag in notes.tags]
        details = ["" if is_tree or parent is None else parent.path, metadata.author if metadata else "", *tags]
        tooltip_lines = [item.name, *(describe_authors(metadata) if metadata else ()), " ".join(tags)]
        status, score_text = self.describe_item(item)
        return RowContent(
            tree.get_short_name(index),
            details[0] or " ".join(filter(None, details)),
            "\n".join(filter(None, [*tooltip_lines, *(text for is_set, _, _, text in marks if is_set)])),
            depth=parent.depth + 1 if parent and is_tree else 0,
            status=status,
            score_text=score_text,
            icons=tuple((icon, colour) for is_set, icon, colour, _ in marks if is_set),
            is_current=item == self._workspace.item,
        )

    def _describe_directory_row(self, index: int) -> RowContent:
        listing = self._listing
        directory = listing.tree.directories[index]
        self._status_counts = self._status_counts or {
            status: listing.tree.count_by_directory(
                listing.match_mask & listing.match_filters({Facet.STATUS: [status]})
            )
            for status in _PROGRESS_STATUSES
        }
        item_count = np.count_nonzero(listing.match_mask[directory.start : directory.stop])
        counts = {status: int(counts[index]) for status, counts in self._status_counts.items()}
        return RowContent(
            directory.name,
            f"{counts['approved']} of {item_count} approved",
            "\n".join([directory.path, *(f"{count} {status}" for status, count in counts.items() if count)]),
            depth=directory.depth,
            is_collapsed=bool(listing.collapsed_mask[index]),
            status_fractions=tuple((status, count / int(item_count)) for status, count in counts.items()),
        )

    def _request_thumbnail(self, position: int) -> QImage | None:
        return self._thumbnails.request_thumbnail(self._listing.tree.items[self._listing.rows[position]])

    def _repaint_rows(self) -> None:
        self._status_counts = {}
        self.view.viewport().update()

    def _on_rows_changed(self) -> None:
        missing, listing = self._workspace.missing_sources, self._listing
        names = ", ".join(missing[:_MAX_LISTED_MISSING_SOURCES]) + ", …" * (len(missing) > _MAX_LISTED_MISSING_SOURCES)
        self.missing_sources_label.setText(f"Labels are retained for {len(missing)} missing: {names}")
        self.missing_sources_label.setVisible(bool(missing))
        self._show_counts()
        self._repaint_rows()
        query = listing.text, listing.filters, listing.sort_order, listing.is_reversed, listing.baseline_model_name
        if query != self._displayed_query:
            self._displayed_query = query
            self.view.scrollToTop()
            if listing.sort_order is SortOrder.NAME:
                self._scroll_to_current_item()

    def _scroll_to_current_item(self) -> None:
        if (position := self._listing.find_row(self._workspace.item)) is not None:
            self.view.scrollTo(self.view.model().index(position, 0))

    def _show_counts(self) -> None:
        listing = self._listing
        listed_count, selected_count = map(np.count_nonzero, (listing.match_mask, listing.selection_mask))
        text = (
            f"{listed_count:,} of {len(listing.index):,}"
            if listed_count < len(listing.index)
            else f"{listed_count:,} in all"
        )
        self.count_label.setText(text + f" · {selected_count:,} selected" * int(selected_count > 1))

    def _show_selection_menu(self) -> None:
        self.view.create_selection_menu().popup(self.menu_button.mapToGlobal(self.menu_button.rect().topRight()))
