"""The table of the current scan's instances."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QItemSelectionModel, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from scanmend.app.core.parts import Part
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.views.instances import InstanceDrawing

type Columns = Mapping[str, Callable[[Part], str]]
"""Maps a column title to a function that formats an instance's value."""


class InstanceTable(QTableWidget):
    """Lists id, class and the columns from `get_columns`. Its selected rows mirror the editing selection."""

    zoom_requested = Signal(object)
    """Emitted with the box of a double-clicked instance, as `ScanPresenter.zoom_to_box` takes it."""

    def __init__(self, editing: EditSession, drawing: InstanceDrawing, get_columns: Callable[[], Columns]) -> None:
        super().__init__(0, 2)
        self._editing = editing
        self._drawing = drawing
        self._get_columns = get_columns
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.horizontalHeader().setMinimumSectionSize(20)
        self.horizontalHeader().setResizeContentsPrecision(20)
        self.horizontalHeader().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setMinimumHeight(110)
        self.itemSelectionChanged.connect(self._on_rows_selected)
        self.cellDoubleClicked.connect(lambda row, _: self._request_zoom(drawing.current_summary.parts[row]))
        drawing.summary_changed.connect(self._populate_rows)
        editing.selection_changed.connect(self._sync_selection)
        self._populate_rows()

    def _populate_rows(self) -> None:
        summary = self._drawing.current_summary
        columns = self._get_columns()
        with QSignalBlocker(self):
            self.setColumnCount(2 + len(columns))
            self.setHorizontalHeaderLabels(["Id", "Class", *columns])
            self.setRowCount(len(summary.parts))
            for row, part in enumerate(summary.parts):
                texts = f"■ {part.id}", part.name, *(format_cell(part) for format_cell in columns.values())
                cells = [QTableWidgetItem(text) for text in texts]
                cells[0].setForeground(QColor(*summary.colours[part.id]))
                for column, cell in enumerate(cells):
                    if column > 1:
                        cell.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                    self.setItem(row, column, cell)
        for column in (0, *range(2, self.columnCount())):
            self.resizeColumnToContents(column)
        self._sync_selection()

    def _request_zoom(self, part: Part) -> None:
        if part.box:
            self.zoom_requested.emit(part.box)
        elif part.box3d:
            lower, upper = part.box3d.corners.min(axis=0), part.box3d.corners.max(axis=0)
            self.zoom_requested.emit((*lower, *(upper - lower)))

    def _on_rows_selected(self) -> None:
        parts = self._drawing.current_summary.parts
        self._editing.set_selection(parts[index.row()].id for index in self.selectionModel().selectedRows())

    def _sync_selection(self) -> None:
        flags = QItemSelectionModel.SelectionFlag
        rows = {
            row for row, part in enumerate(self._drawing.current_summary.parts) if part.id in self._editing.selection
        }
        if rows != {index.row() for index in self.selectionModel().selectedRows()}:
            with QSignalBlocker(self):
                self.clearSelection()
                for row in rows:
                    self.selectionModel().select(self.model().index(row, 0), flags.Select | flags.Rows)
                    self.scrollTo(self.model().index(row, 0))
