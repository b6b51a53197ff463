"""Edits that apply to any label layer. Each joins the open undo step, which `Labels.commit_step` closes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata, ReviewStatus
from scanmend.app.core.layer_types import get_layer_type
from scanmend.app.core.prediction import Prediction

EMPTY_INDICES = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class LayerEditor:
    """Edits the layer named `layer` of `labels`, and passes each `Edit` to `on_edit`."""

    labels: Labels
    layer: str
    prediction: Prediction | None = None
    """The current prediction. If the layer has no labels, the first edit initialises it from this."""
    model_id: str = ""
    """The id of the model that made `prediction`."""
    on_edit: Callable[[Edit], None] = lambda _: None

    @property
    def values(self) -> np.ndarray:
        """The displayed values: the labels, else the prediction, else zeros."""
        if (label_values := self.labels.get(self.layer)) is not None:
            return label_values
        if self.prediction:
            return self.prediction.values
        return np.zeros(self.labels.shape, get_layer_type(self.layer).dtype)

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of `values`."""
        if self.layer in self.labels.metadata:
            return self.labels.metadata[self.layer]
        return replace(self.prediction.metadata, model=self.model_id) if self.prediction else LayerMetadata("drawn")

    def accept_all(self) -> None:
        """Replace the layer with `prediction`, if there is one."""
        if self.prediction:
            metadata = replace(self.prediction.metadata, model=self.model_id)
            self.on_edit(self.labels.assign_layer(self.layer, self.prediction.values, metadata))

    def set_review_status(self, status: ReviewStatus) -> None:
        """Give the layer `status`, after initialising it from `prediction` if it has no labels."""
        self._initialise_from_prediction()
        self.on_edit(self.labels.set_pixels(self.layer, EMPTY_INDICES, 0, self.metadata.replace_status(status)))

    def clear_layer(self) -> None:
        """Delete the layer's labels, so that `values` is the prediction again."""
        self.on_edit(self.labels.clear_layer(self.layer))

    def _initialise_from_prediction(self) -> None:
        if self.layer not in self.labels.metadata:
            self.accept_all()

    def _apply_change(self, indices: np.ndarray, value: np.ndarray | int, metadata: LayerMetadata) -> None:
        """Assign `value` to the flat `indices`, and store `metadata` with the origin "drawn"."""
        self._initialise_from_prediction()
        status = "draft" if metadata.status == "skipped" else metadata.status
        self.on_edit(
            self.labels.set_pixels(self.layer, indices, value, replace(metadata, origin="drawn", status=status))
        )
