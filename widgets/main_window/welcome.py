"""The page that is shown while no project is open."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from scanmend.widgets.style import theme

_MAX_RECENT_PROJECTS = 6


class WelcomePage(QWidget):
    """Buttons for the open and demo `actions`, and links that pass one of `recent_paths` to `open_path`."""

    def __init__(
        self, actions: Mapping[str, QAction], recent_paths: list[str], open_path: Callable[[Path], object]
    ) -> None:
        super().__init__()
        logo = theme.create_label()
        logo.setPixmap(theme.create_icon("cube-scan", theme.ACCENT).pixmap(72, 72))
        buttons = []
        for name, text in (("open_folder", "Open a folder"), ("open_files", "Open files"), ("demo", "Try the demo")):
            buttons.append(theme.create_button(f" {text}", actions[name].trigger))
            buttons[-1].setIcon(actions[name].icon())
            buttons[-1].setMinimumSize(150, 38)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        layout.addStretch(2)
        widgets = [
            logo,
            theme.create_label("Scanmend", "title"),
            theme.create_label("Drop a folder of depth images, point clouds or photos here.", "quiet"),
        ]
        widgets += [theme.create_row(*buttons), *([theme.create_label("Recent", "heading")] if recent_paths else [])]  # type: ignore[list-item]
        for widget in (*widgets, *(_create_link(path, open_path) for path in recent_paths[:_MAX_RECENT_PROJECTS])):
            layout.addWidget(widget, 0, Qt.AlignmentFlag.AlignHCenter)
        layout.addStretch(3)


def _create_link(path: str, open_path: Callable[[Path], object]) -> QPushButton:
    link = theme.create_button(path.replace("&", "&&"), partial(open_path, Path(path)))
    link.setFlat(True)
    link.setStyleSheet(f"color: {theme.ACCENT}")
    return link
