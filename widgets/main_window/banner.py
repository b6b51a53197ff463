"""The message banner."""

from PySide6.QtCore import QElapsedTimer, QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QToolButton, QWidget

from scanmend.widgets.style import theme

_TIMEOUT_MS = 8000
_MIN_DISPLAY_MS = 3000
"""A message is displayed at least this long, because the action that caused it may also have succeeded in part."""
_MAX_MESSAGE_LENGTH = 1500
_MARGIN_PX = 12


class Banner(QFrame):
    """Displays messages over the bottom of `parent`. It is not modal, and it never resizes the views."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._parent = parent
        parent.installEventFilter(self)
        self.setObjectName("banner")
        self.message_label = theme.create_label(wrap=True)
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        close_button = QToolButton()
        close_button.setIcon(theme.create_icon("close"))
        close_button.clicked.connect(self.hide)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 4, 4, 4)
        layout.addWidget(self.message_label, 1)
        layout.addWidget(close_button, 0, Qt.AlignmentFlag.AlignTop)
        self._hide_timer = QTimer(self, singleShot=True)
        self._display_timer = QElapsedTimer()
        self._hide_timer.timeout.connect(self.hide)
        self.hide()

    def show_message(self, message: str, is_error: bool) -> None:
        """Display `message`. An error or a multi-line message stays until `expire_message`; others time out."""
        self.message_label.setText(message[:_MAX_MESSAGE_LENGTH])
        self.setProperty("problem", is_error)
        self.style().polish(self)
        self._update_geometry()
        # Only a native window can cover the OpenGL window of a 3D view.
        self.setAttribute(Qt.WidgetAttribute.WA_DontCreateNativeAncestors)
        self.setAttribute(Qt.WidgetAttribute.WA_NativeWindow)
        self.show()
        self.raise_()
        self._display_timer.start()
        if is_error or "\n" in message:
            self._hide_timer.stop()
        else:
            self._hide_timer.start(_TIMEOUT_MS)

    def expire_message(self) -> None:
        """Hide the message, because a later action has succeeded."""
        if self.isVisible():
            self._hide_timer.start(max(_MIN_DISPLAY_MS - self._display_timer.elapsed(), 0))

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    def _update_geometry(self) -> None:
        width = self._parent.width() - 2 * _MARGIN_PX
        height = self.heightForWidth(width)
        self.setGeometry(_MARGIN_PX, self._parent.height() - height - _MARGIN_PX, width, height)
