"""The Help > First steps dialog."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTextBrowser, QVBoxLayout, QWidget

from scanmend.resources import ROOT


class GuideDialog(QDialog):
    """Displays the first-steps guide. It is modeless, so that the user can follow the steps in the window."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("First steps")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.text = QTextBrowser()
        self.text.setMarkdown((ROOT / "first-steps.md").read_text(encoding="utf-8"))
        QVBoxLayout(self).addWidget(self.text)
        self.resize(560, 620)
