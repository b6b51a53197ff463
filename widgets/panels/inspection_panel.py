"""The dock that displays measurements."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QTableWidget,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from scanmend.app.tasks.poses.deviation_table import PART_COLUMNS
from scanmend.widgets.panels.plots import Plot
from scanmend.widgets.panels.tables import create_table
from scanmend.widgets.style import theme
from scanmend.widgets.style.value_slider import ValueSlider

SLAB_AXES = ("Height above the floor", "X", "Y", "Z")
_SLIDER_STEP_COUNT = 200
_PLACEHOLDER = (
    "Measure a line (T), draw around a region (Shift+T), or fit a circle or a cylinder from the Inspect menu."
)


class InspectionPanel(QWidget):
    """Has pages for the last measurement, the parts and the stored measurements, with the slab and the tolerance."""

    slab_changed = Signal(int, float, float)
    """Emitted with the new value of `slab`."""

    visible_page_changed = Signal()
    """Emitted when the panel is shown or hidden, and when another page is selected."""
    distances_save_requested = Signal()
    parts_save_requested = Signal()
    store_requested = Signal()
    delete_requested = Signal()
    report_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.result_label = theme.create_label(_PLACEHOLDER, wrap=True)
        self.result_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.result_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.plot = Plot("")
        self.axis_combo = theme.create_combo_box(SLAB_AXES)
        self.lower_slider, self.upper_slider = (
            ValueSlider(
                0, _SLIDER_STEP_COUNT, self._emit_slab_changed, lambda value: f"{value / _SLIDER_STEP_COUNT:.1%}"
            )
            for _ in range(2)
        )
        with QSignalBlocker(self.upper_slider):
            self.upper_slider.setValue(_SLIDER_STEP_COUNT)
        self.tolerance_field = QDoubleSpinBox(minimum=0.01, maximum=1000, prefix="± ", suffix=" mm", singleStep=0.5)
        self.tolerance_field.setKeyboardTracking(False)
        theme.configure_text_input(self.tolerance_field)
        self.save_button = theme.create_button("Save as CSV…", self.distances_save_requested.emit)
        self.save_button.setEnabled(False)
        self.axis_combo.activated.connect(self._emit_slab_changed)

        form = QFormLayout()
        form.addRow("Slab along", self.axis_combo)
        form.addRow("From", self.lower_slider.create_row())
        form.addRow("To", self.upper_slider.create_row())
        form.addRow("Tolerance", self.tolerance_field)
        form.addRow(theme.create_button("Write a report…", self.report_requested.emit))
        self.pages = QTabWidget(documentMode=True)
        self.pages.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.pages.addTab(self._create_result_page(), "Result")
        self.pages.addTab(self._create_parts_page(), "Parts")
        self.pages.addTab(self._create_measurements_page(), "Measurements")
        self.pages.currentChanged.connect(self.visible_page_changed)
        layout = QHBoxLayout(self)
        layout.addWidget(self.pages, 7)
        layout.addLayout(form, 2)

    def showEvent(self, event: QShowEvent) -> None:
        self.visible_page_changed.emit()

    def hideEvent(self, event: QHideEvent) -> None:
        self.visible_page_changed.emit()

    def show_page(self, widget: QWidget) -> None:
        """Select the page that contains `widget`."""
        self.pages.setCurrentIndex(
            next(i for i in range(self.pages.count()) if self.pages.widget(i) is widget.parent())
        )

    @property
    def slab(self) -> tuple[int, float, float]:
        """The index into `SLAB_AXES`, and the slab's two bounds as fractions of the scan's extent on that axis."""
        low, high = sorted(
            (self.lower_slider.value() / _SLIDER_STEP_COUNT, self.upper_slider.value() / _SLIDER_STEP_COUNT)
        )
        return self.axis_combo.currentIndex(), low, high

    def clear_result(self) -> None:
        """Replace the measurement with the placeholder text."""
        self._reset_plot(_PLACEHOLDER, "", "", "", invert_y=False)

    def show_profile(self, text: str, distances_mm: np.ndarray, depths_mm: np.ndarray) -> None:
        """Display `text`, and plot `depths_mm` against `distances_mm` along the measured line."""
        self.show_page(self.plot)
        self._reset_plot(text, "Depth along the line", "mm", "depth, mm", invert_y=True)
        self.plot.view.plot(distances_mm, depths_mm, pen=pg.mkPen(theme.ACCENT, width=2), connect="finite")

    def show_histogram(self, text: str, title: str, counts: np.ndarray, edges: np.ndarray) -> None:
        """Display `text`, and plot N point `counts` between N + 1 bin `edges` in millimetres."""
        self.show_page(self.plot)
        self._reset_plot(text, title, "mm", "points", invert_y=False)
        self.plot.view.plot(edges, counts, stepMode="center", fillLevel=0, brush=theme.ACCENT, pen=None)

    def _create_result_page(self) -> QWidget:
        self.name_field = QLineEdit(placeholderText="Name")
        theme.configure_text_input(self.name_field)
        self.name_field.returnPressed.connect(self.store_requested)
        self.store_button = theme.create_button("Keep with the scan", self.store_requested.emit)
        self.store_button.setEnabled(False)
        column = QVBoxLayout()
        column.addWidget(self.result_label, 1)
        column.addWidget(theme.create_row(self.name_field, self.store_button, self.save_button, stretch_index=0))
        page = QWidget()
        layout = QHBoxLayout(page)
        layout.addLayout(column, 1)
        layout.addWidget(self.plot, 1)
        return page

    def _create_parts_page(self) -> QWidget:
        self.part_table = create_table(*PART_COLUMNS, stretch=False)
        self.part_summary_label = theme.create_label(wrap=True)
        self.save_parts_button = theme.create_button("Save points as CSV…", self.parts_save_requested.emit)
        self.save_parts_button.setEnabled(False)
        return _create_table_page(self.part_table, self.part_summary_label, self.save_parts_button)

    def _create_measurements_page(self) -> QWidget:
        self.measurement_table = create_table("Name", "Kind", "Value", "Details", stretch=False)
        self.delete_button = theme.create_button("Delete", self.delete_requested.emit)
        return _create_table_page(self.measurement_table, self.delete_button)

    def _reset_plot(self, text: str, title: str, x_label: str, y_label: str, *, invert_y: bool) -> None:
        self.result_label.setText(text)
        self.plot.view.clear()
        self.plot.view.setTitle(title, color=theme.TEXT, size="9pt")
        for orientation, label in (("bottom", x_label), ("left", y_label)):
            self.plot.view.getAxis(orientation).setLabel(label, color=theme.MUTED)
        self.plot.view.invertY(invert_y)
        self.plot.view.enableAutoRange()

    def _emit_slab_changed(self, _value: int) -> None:
        self.slab_changed.emit(*self.slab)


def _create_table_page(table: QTableWidget, *side_widgets: QWidget) -> QWidget:
    table.horizontalHeader().setStretchLastSection(True)
    column = QVBoxLayout()
    for widget in side_widgets:
        column.addWidget(widget)
    column.addStretch()
    page = QWidget()
    layout = QHBoxLayout(page)
    layout.addWidget(table, 5)
    layout.addLayout(column, 1)
    return page
