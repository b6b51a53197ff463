"""The colour palette, and factories for small widgets that are used throughout the window."""

from collections.abc import Callable, Iterable
from functools import cache

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QKeyEvent, QPalette
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QToolButton,
    QWidget,
)

from scanmend.resources import ROOT
from scanmend.widgets.style.icons import GlyphIconEngine

TEXT = "#e4e7ec"
MUTED = "#9aa3b2"
DISABLED = "#666e7b"
ACCENT = "#56b4e9"
PANEL = "#23272e"
FIELD = "#1a1d22"
BUTTON = "#30353e"
HIGHLIGHT = "#2d5a8c"
SUCCESS = "#3cc9a0"
WARNING = "#f0c05a"
ERROR = "#ff8a5c"
_CONSUMES_KEYS_PROPERTY = "consumesKeys"


def apply_theme(application: QApplication) -> None:
    """Apply the dark palette to `application`."""
    if not application.findChild(_ShortcutBlocker):
        _ShortcutBlocker(application)
    application.setStyle("Fusion")
    palette, roles = QPalette(QColor(BUTTON), QColor(PANEL)), QPalette.ColorRole
    colours = {
        roles.Base: FIELD,
        roles.Highlight: HIGHLIGHT,
        roles.PlaceholderText: MUTED,
        roles.Link: ACCENT,
        roles.Accent: ACCENT,
    }
    for role, colour in colours.items():
        palette.setColor(role, QColor(colour))
    for role in (roles.WindowText, roles.Text, roles.ButtonText, roles.HighlightedText):
        palette.setColor(role, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(DISABLED))
    application.setPalette(palette)


def apply_style_sheet(window: QWidget) -> None:
    """Style `window` and its dialogs. Call it last: a styled widget is styled again whenever its parent changes."""
    window.setStyleSheet((ROOT / "theme.qss").read_text())


@cache
def create_icon(name: str, colour: str = TEXT) -> QIcon:
    """Create the Material Design icon `name`, such as "brush"."""
    return QIcon(GlyphIconEngine(name, colour, DISABLED))


def create_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Create a plain-text label, so that file and class names are never parsed as HTML.

    `role` selects a rule of the style sheet.
    """
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


def create_button(text: str, on_click: Callable[[], object]) -> QPushButton:
    """Create a push button that calls `on_click`, and that a mouse click does not focus."""
    widget = QPushButton(text, autoDefault=False)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: on_click())
    return widget


def create_combo_box(texts: Iterable[str] = ()) -> QComboBox:
    """Create a combo box of `texts`. It never takes keyboard focus, so that the tool shortcuts keep working."""
    widget = QComboBox()
    widget.addItems(list(texts))
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    return widget


def create_check_box(text: str, checked: bool = False) -> QCheckBox:
    """Create a check box that a mouse click does not focus."""
    widget = QCheckBox(text)
    widget.setChecked(checked)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


class _ShortcutBlocker(QObject):
    """An event filter that stops keys without Ctrl from triggering the window's shortcuts."""

    def __init__(self, application: QApplication) -> None:
        super().__init__(application)
        application.focusChanged.connect(self._filter_focused_field)

    def _filter_focused_field(self, _previous: QWidget | None, field: QWidget | None) -> None:
        # Filtering each field from its creation would pass hundreds of layout events through Python at start-up.
        if field and field.property(_CONSUMES_KEYS_PROPERTY):
            field.installEventFilter(self)

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(event.isAccepted() or not event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        return False


def configure_text_input(field: QLineEdit | QAbstractSpinBox) -> None:
    """Make `field` consume plain keys, so that Enter finishes the input instead of approving the item."""
    field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
    field.setProperty(_CONSUMES_KEYS_PROPERTY, True)
    field.editingFinished.connect(field.clearFocus)


def create_action_button(action: QAction, *, show_text: bool = False) -> QToolButton:
    """Create a button for `action`, with its text beside the icon if `show_text`."""
    widget = QToolButton()
    widget.setDefaultAction(action)
    if show_text:
        widget.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return widget


def create_tool_button(action: QAction) -> QToolButton:
    """Create a toolbar button for `action`, with its text under the icon."""
    widget = create_action_button(action)
    widget.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
    widget.setIconSize(QSize(18, 18))
    widget.setProperty("role", "tool")
    return widget


def create_action_check_box(action: QAction) -> QCheckBox:
    """Create a check box that mirrors and triggers the checkable `action`."""
    widget = create_check_box(action.text())
    widget.clicked.connect(action.trigger)
    action.toggled.connect(widget.setChecked)
    return widget


def create_row(*widgets: QWidget, stretch_index: int | None = None) -> QWidget:
    """Lay out `widgets` horizontally.

    The widget at `stretch_index`, or else a trailing spacer, takes the extra width.
    """
    container = QWidget()
    layout = QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch_index))
    if stretch_index is None:
        layout.addStretch()
    return container


def set_combo_items(combo_box: QComboBox, names: list[str], current: str) -> None:
    """Set the items of `combo_box` to `names`, unless they are already equal, and select `current`."""
    if names != [combo_box.itemText(row) for row in range(combo_box.count())]:
        combo_box.clear()
        combo_box.addItems(names)
    combo_box.setCurrentText(current)
