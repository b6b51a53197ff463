"""Edits of a mask layer: the artefacts of a scan, or the foreground of an image set."""

from dataclasses import dataclass, field

import numpy as np

from scanmend.app.core.chunked import gather_values
from scanmend.app.editing.pixel_editor import PixelEditor

_SAMPLE_STRIDE = 1000


@dataclass(frozen=True, eq=False)
class MaskEditor(PixelEditor):
    """Paints an H x W uint8 mask layer."""

    editable_mask: np.ndarray = field(kw_only=True)
    """H x W booleans: the pixels that can take a non-zero value, such as those with valid depth."""

    def paint_pixels(self, indices: np.ndarray, value: int) -> None:
        """Assign `value` to the flat pixel `indices`. A non-zero `value` applies only within `editable_mask`."""
        if value and not (is_editable := gather_values(self.editable_mask.ravel(), indices)).all():
            indices = indices[is_editable]
        values = self.values.ravel()
        # For millions of indices, a sample usually shows that something changes.
        if any((values[indices[::stride]] != value).any() for stride in (_SAMPLE_STRIDE, 1)):
            self._apply_change(indices, value, self.metadata)

    def _paint_predicted_value(self, indices: np.ndarray, predicted_value: int) -> None:
        self.paint_pixels(indices, predicted_value)
