"""The base class of editors whose layer is painted pixel by pixel."""

from abc import ABC, abstractmethod

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.editing.layer_editor import EMPTY_INDICES, LayerEditor


class PixelEditor(LayerEditor, ABC):
    """An editor of an H x W layer that can accept the prediction within a region."""

    def accept_prediction(self, indices: np.ndarray) -> None:
        """Copy the prediction into the labels at the flat pixel `indices` only."""
        if self.prediction is None:
            return
        if self.layer not in self.labels.metadata:
            # Without an empty layer, the first change would copy the whole prediction.
            self.on_edit(self.labels.set_pixels(self.layer, EMPTY_INDICES, 0, LayerMetadata("drawn")))
        predicted_values = self.prediction.values.ravel()[indices]
        for value in np.unique(predicted_values).tolist():
            self._paint_predicted_value(indices[predicted_values == value], value)

    @abstractmethod
    def _paint_predicted_value(self, indices: np.ndarray, predicted_value: int) -> None:
        """Label the flat pixel `indices`, at all of which the prediction is `predicted_value`."""
