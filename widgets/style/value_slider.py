"""A slider that displays its value."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractSlider, QSlider, QWidget

from scanmend.widgets.style import theme


class ValueSlider(QSlider):
    """A horizontal slider from `minimum` to `maximum` inclusive, which calls `on_value_changed`.

    `value_label` shows `format_value(value)`, even while the slider's signals are blocked.
    """

    def __init__(
        self, minimum: int, maximum: int, on_value_changed: Callable[[int], object], format_value: Callable[[int], str]
    ) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._format_value = format_value
        self.value_label = theme.create_label()
        self.value_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setRange(minimum, maximum)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.valueChanged.connect(on_value_changed)

    def create_row(self) -> QWidget:
        """Lay out the slider with `value_label` after it."""
        return theme.create_row(self, self.value_label, stretch_index=0)

    def sliderChange(self, change: QAbstractSlider.SliderChange) -> None:
        super().sliderChange(change)
        # A constant width keeps the handle under the pointer during a drag.
        self.value_label.setMinimumWidth(self.fontMetrics().horizontalAdvance(self._format_value(self.maximum())))
        self.value_label.setText(self._format_value(self.value()))
