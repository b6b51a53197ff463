"""The model, view and painting of the rows of the item list."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QImage, QMouseEvent, QPainter
from PySide6.QtWidgets import QHeaderView, QMenu, QStyledItemDelegate, QTableView

from scanmend.widgets.panels.thumbnails import THUMBNAIL_PIXEL_RATIO, THUMBNAIL_SIZE
from scanmend.widgets.session.item_listing import ItemListing
from scanmend.widgets.style import theme

Index = QModelIndex | QPersistentModelIndex
Align = Qt.AlignmentFlag
STATUS_COLOURS = {
    "approved": theme.SUCCESS,
    "submitted": theme.ACCENT,
    "draft": theme.WARNING,
    "rejected": theme.ERROR,
    "outdated": theme.ERROR,
    "unreadable": theme.ERROR,
}
_THUMBNAIL_BACKGROUND = "#121418"
_MARGIN_PX = 4
_INDENT_PX = 7
_MAX_INDENT_COUNT = 4
_ICON_SIZE_PX = 15
_PROGRESS_HEIGHT_PX = 3


@dataclass(frozen=True)
class RowContent:
    """The plain texts and images of an item's row, or of a directory's if `is_collapsed` is not None."""

    name: str
    detail: str
    tooltip: str
    depth: int = 0
    status: str = ""
    score_text: str = ""
    icons: tuple[tuple[str, str], ...] = ()
    """The name and colour of each icon after the name."""
    is_current: bool = False
    is_collapsed: bool | None = None
    status_fractions: tuple[tuple[str, float], ...] = ()
    """The fraction of a directory's items that has each status."""


class _RowModel(QAbstractListModel):
    def __init__(self, view: ItemView) -> None:
        super().__init__(view)
        self._view = view
        self._row_count = 0

    def reset_rows(self, row_count: int) -> None:
        """Replace all rows."""
        self.beginResetModel()
        self._row_count = row_count
        self.endResetModel()

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else self._row_count

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.ToolTipRole:
            return f'<p style="white-space:pre">{escape(self._view.describe_row(index.row()).tooltip)}</p>'
        return self._view.describe_row(index.row()).name if role == Qt.ItemDataRole.DisplayRole else None


class _RowDelegate(QStyledItemDelegate):
    def __init__(self, view: ItemView) -> None:
        super().__init__(view)
        self._view = view

    def paint(self, painter: QPainter, option: Any, index: Index) -> None:
        content, area = self._view.describe_row(index.row()), QRect(option.rect)
        listing = self._view.listing
        if listing.is_row_selected(index.row()) and (content.is_collapsed is None or listing.selection_mask.sum() > 1):
            painter.fillRect(area, option.palette.highlight())
        elif content.is_collapsed is not None:
            painter.fillRect(area.adjusted(0, 1, 0, 0), theme.PANEL)
        if content.is_current:
            painter.fillRect(QRect(area.left(), area.top(), 2, area.height()), theme.ACCENT)
        indent = _INDENT_PX * min(content.depth, _MAX_INDENT_COUNT)
        area.adjust(_MARGIN_PX + indent, _MARGIN_PX, -_MARGIN_PX, -_MARGIN_PX)
        if content.is_collapsed is None:
            _paint_item(painter, area, content, self._view.request_thumbnail(index.row()))
        else:
            _paint_directory(painter, area, content)


def _draw_line(painter: QPainter, area: QRect, alignment: Qt.AlignmentFlag, text: str, colour: str) -> None:
    """Draw `text` on one line. Its middle is elided, because names differ at either end."""
    painter.setPen(QColor(colour))
    line = painter.fontMetrics().elidedText(" ".join(text.splitlines()), Qt.TextElideMode.ElideMiddle, area.width())
    painter.drawText(area, alignment, line)


def _paint_item(painter: QPainter, area: QRect, content: RowContent, thumbnail: QImage | None) -> None:
    thumbnail_rect = QRect(area.topLeft(), THUMBNAIL_SIZE)
    painter.fillRect(thumbnail_rect, _THUMBNAIL_BACKGROUND)
    if thumbnail:
        target_rect = QRect(thumbnail_rect.topLeft(), thumbnail.size() / THUMBNAIL_PIXEL_RATIO)
        target_rect.moveCenter(thumbnail_rect.center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(target_rect, thumbnail)
    padding = -1 if content.detail else 5
    area = area.adjusted(THUMBNAIL_SIZE.width() + 2 * _MARGIN_PX, padding, 0, -padding)
    name_area = QRect(area)
    for name, colour in content.icons:
        name_area.adjust(0, 0, -_ICON_SIZE_PX, 0)
        theme.create_icon(name, colour).paint(painter, name_area.right() + 1, area.top(), _ICON_SIZE_PX, _ICON_SIZE_PX)
    _draw_line(painter, name_area, Align.AlignTop, content.name, theme.TEXT)
    _draw_line(painter, area, Align.AlignVCenter, content.detail, theme.MUTED)
    _draw_line(painter, area, Align.AlignBottom | Align.AlignRight, content.score_text, theme.TEXT)
    _draw_line(painter, area, Align.AlignBottom, content.status, STATUS_COLOURS.get(content.status, theme.MUTED))


def _paint_directory(painter: QPainter, area: QRect, content: RowContent) -> None:
    area = area.adjusted(0, 2, 0, -2)
    icon = theme.create_icon("chevron-right" if content.is_collapsed else "chevron-down")
    icon.paint(painter, area.left(), area.top(), _ICON_SIZE_PX, _ICON_SIZE_PX)
    area.adjust(_ICON_SIZE_PX + _MARGIN_PX, 0, 0, 0)
    _draw_line(painter, area, Align.AlignTop, content.name, theme.TEXT)
    _draw_line(painter, area.adjusted(0, 0, 0, -2 * _MARGIN_PX), Align.AlignBottom, content.detail, theme.MUTED)
    bar = QRect(area.left(), area.bottom() - _PROGRESS_HEIGHT_PX, area.width(), _PROGRESS_HEIGHT_PX)
    painter.fillRect(bar, theme.BUTTON)
    for status, fraction in content.status_fractions:
        width = round(fraction * area.width())
        painter.fillRect(QRect(bar.left(), bar.top(), width, bar.height()), STATUS_COLOURS[status])
        bar.translate(width, 0)


class ItemView(QTableView):
    """Displays `ItemListing.rows`. A table queries only the visible rows, and a list or tree view all of them."""

    def __init__(
        self,
        listing: ItemListing,
        describe_row: Callable[[int], RowContent],
        request_thumbnail: Callable[[int], QImage | None],
    ) -> None:
        super().__init__()
        self.listing, self.describe_row, self.request_thumbnail = listing, describe_row, request_thumbnail
        self._model = _RowModel(self)
        self.setModel(self._model)
        self.setItemDelegate(_RowDelegate(self))
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(THUMBNAIL_SIZE.height() + 2 * _MARGIN_PX)
        self.setShowGrid(False)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        listing.rows_changed.connect(self._reset_rows)
        listing.selection_changed.connect(self.viewport().update)

    def create_selection_menu(self) -> QMenu:
        """Create the menu of the commands for the selected items."""
        listing, menu = self.listing, QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        listing.menu_requested.emit(menu)
        if listing.tree.directories:
            menu.addAction("Expand all", lambda: listing.set_all_collapsed(False))
            menu.addAction("Collapse all", lambda: listing.set_all_collapsed(True))
        return menu

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (position := self.rowAt(round(event.position().y()))) < 0:
            return
        toggle = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        extend = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        row = int(self.listing.rows[position])
        if event.button() == Qt.MouseButton.RightButton:
            if not self.listing.is_row_selected(position):
                self.listing.select_row(position)
        elif row < 0 and not (toggle or extend):
            self.listing.toggle_directory(~row)
        else:
            self.listing.select_row(position, toggle=toggle, extend=extend)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.create_selection_menu().popup(event.globalPos())

    def _reset_rows(self) -> None:
        scroll_position = self.verticalScrollBar().value()
        self._model.reset_rows(len(self.listing.rows))
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll_position)
