"""The Click tool's section of the right-hand panel: the source of its masks, and the last click's alternatives."""

from collections.abc import Callable
from enum import Enum

from PySide6.QtWidgets import QVBoxLayout, QWidget

from scanmend.widgets.style import theme

TOOL_NAME = "click"
NEXT_MASK_SHORTCUT = "Shift+Z"


class MaskSource(Enum):
    """What the masks for the current scan are computed from. Each value is its description."""

    NO_IMAGE = "Masks follow the depth, as this scan has no image."
    SAM_UNAVAILABLE = "Masks follow the depth alone. For the image too, choose Model > Use images for clicks."
    SAM_LOADING = "SAM is loading… Until it is ready, masks follow the depth alone."
    SAM_READY = "SAM is ready. Masks follow the image and the depth."


class ClickSection(QWidget):
    """Shows a `MaskSource`, and a button that calls `on_next_mask`."""

    def __init__(self, on_next_mask: Callable[[], object]) -> None:
        super().__init__()
        self.source: MaskSource | None = None
        self._source_label = theme.create_label(role="quiet", wrap=True)
        self._loading_label = theme.create_label(MaskSource.SAM_LOADING.value, role="warning", wrap=True)
        self._index_label = theme.create_label()
        button = theme.create_button(f"Next mask ({NEXT_MASK_SHORTCUT})", on_next_mask)
        self._alternatives_row = theme.create_row(self._index_label, button, stretch_index=0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self._source_label, self._loading_label, self._alternatives_row):
            layout.addWidget(widget)
            widget.hide()

    def show_state(self, source: MaskSource | None, mask_index: int, mask_count: int) -> None:
        """Show `source`, unless it is None, and which of the last click's `mask_count` masks is applied."""
        self.source = source
        self._source_label.setText(source.value if source else "")
        self._source_label.setVisible(source not in (None, MaskSource.SAM_LOADING))
        self._loading_label.setVisible(source is MaskSource.SAM_LOADING)
        self._index_label.setText(f"Mask {mask_index + 1} of {mask_count}")
        self._alternatives_row.setVisible(mask_count > 1)
