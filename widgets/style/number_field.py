"""A compact numeric field, of which three fit side by side in the inspector."""

from collections.abc import Callable

from PySide6.QtWidgets import QDoubleSpinBox, QSizePolicy

from scanmend.widgets.style import theme

_MIN_WIDTH_PX = 48


def create_number_field(minimum: float, maximum: float, on_entered: Callable[[float], object]) -> QDoubleSpinBox:
    """Create a field with two decimals that calls `on_entered` with each finished entry."""
    field = QDoubleSpinBox(minimum=minimum, maximum=maximum)
    field.setKeyboardTracking(False)
    field.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
    field.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    field.setMinimumWidth(_MIN_WIDTH_PX)
    theme.configure_text_input(field)
    field.valueChanged.connect(on_entered)
    return field
