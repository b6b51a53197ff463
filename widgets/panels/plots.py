"""pyqtgraph plots in the window's theme."""

from functools import cached_property

import pyqtgraph as pg
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QVBoxLayout, QWidget

from scanmend.widgets.style import theme

_AXIS_COLOUR = "#4a515d"
_BUILD_INTERVAL_MS = 70
"""Longer than it takes to build and paint a plot."""


class Plot(QWidget):
    """A plot with `title` and optional axis labels.

    pyqtgraph needs tens of milliseconds for each plot, so it is built only once it is used or visible.
    """

    def __init__(self, title: str, x_label: str = "", y_label: str = "", *, has_y_axis: bool = True) -> None:
        super().__init__()
        self._title, self._axis_labels, self._has_y_axis = title, {"bottom": x_label, "left": y_label}, has_y_axis
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.setMinimumSize(150, 140)

    @property
    def is_built(self) -> bool:
        """Whether `view` exists."""
        return self._layout.count() > 0

    @cached_property
    def view(self) -> pg.PlotWidget:
        """The pyqtgraph widget."""
        view = pg.PlotWidget(self, background=theme.FIELD, enableMenu=False)
        view.setAntialiasing(True)
        view.setTitle(self._title, color=theme.TEXT, size="9pt")
        view.hideButtons()
        view.showAxis("left", self._has_y_axis)
        for orientation, text in self._axis_labels.items():
            axis = view.getAxis(orientation)
            axis.setTextPen(theme.MUTED)
            axis.setPen(_AXIS_COLOUR)
            axis.enableAutoSIPrefix(False)
            if text:
                axis.setLabel(text, color=theme.MUTED)
        self._layout.addWidget(view)
        return view

    def clear_items(self) -> None:
        """Remove all curves and points."""
        if self.is_built:
            self.view.clear()

    def showEvent(self, _event: object) -> None:
        """Build the plots of a panel at intervals, so that events are processed between them."""
        parent = self.parentWidget()
        assert parent
        delay_ms = _BUILD_INTERVAL_MS * parent.findChildren(Plot).index(self)
        QTimer.singleShot(delay_ms, self, lambda: self.view.show())
