"""The interface through which a task draws its layer over a scan or a cloud. For a cloud, H x W stands for N."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.prediction import Prediction
from scanmend.widgets.session.display import Style
from scanmend.widgets.views.canvas import ScanCanvas


@dataclass(frozen=True, eq=False)
class LayerSnapshot:
    """A snapshot of labels or of a prediction, which a worker thread may read while editing continues."""

    values: np.ndarray | None
    """H x W, or None for a layer with no per-pixel values."""
    metadata: LayerMetadata
    prediction: Prediction | None = None
    """The source prediction, or None for labels."""

    @property
    def pixels(self) -> np.ndarray:
        """The H x W `values` of a layer that is known to have them."""
        assert self.values is not None
        return self.values


@dataclass(frozen=True, eq=False)
class OverlayMetrics:
    """The scores and overlay data that are computed off the GUI thread."""

    scores: dict[str, float] = field(default_factory=dict)
    error_map: np.ndarray | None = None
    """H x W error codes, in the order of `ERROR_COLOURS`."""
    primary_overlay_data: Any = None
    """The argument of `LayerDrawing.update_overlays` for the primary canvas."""
    prediction_overlay_data: Any = None
    """The argument of `LayerDrawing.update_overlays` for the prediction canvas, in compare mode."""


class LayerDrawing:
    """Draws one task's layer; the base class draws nothing.

    A per-pixel layer overrides `get_colour_table`, and a layer of shapes overrides `update_overlays`.
    """

    error_kinds: tuple[str, ...] = ("right", "false", "missed")

    def get_label_values(self, labels: Labels, layer: str) -> np.ndarray | None:
        """Return the H x W values of `layer` in `labels`, uncopied, so that a stroke is visible immediately."""
        return labels.get(layer)

    def get_prediction_values(self, prediction: Prediction, /) -> np.ndarray | None:
        """Return the H x W values of `prediction`, or None if it has none."""
        return prediction.values

    def snapshot_labels(self, labels: Labels, layer: str) -> LayerSnapshot:
        """Return a copy of `layer` in `labels` for a worker thread."""
        values = self.get_label_values(labels, layer)
        return LayerSnapshot(None if values is None else values.copy(), labels.metadata[layer])

    def get_colour_table(self, canvas: ScanCanvas, style: Style, /) -> np.ndarray | None:
        """Return the colour table for `canvas`, or None to blend nothing. Returning the same array avoids a redraw."""
        return None

    def get_hidden_value(self, style: Style, /) -> int | None:
        """Return the layer value whose points are hidden in 3D under `style`, if any."""
        return None

    def compute_error_map(
        self, scan: ScanOrCloud, ground_truth: np.ndarray, prediction: np.ndarray, /
    ) -> np.ndarray | None:
        """Return H x W error codes, in the order of `ERROR_COLOURS`, for H x W `prediction` against `ground_truth`."""
        return None

    def compute_metrics(
        self, scan: ScanOrCloud, primary: LayerSnapshot | None, prediction: LayerSnapshot | None, style: Style, /
    ) -> OverlayMetrics:
        """Compute scores and overlay data. Runs on a worker thread after each change.

        `primary` is the content of the primary canvas, and `prediction` is scored against it if both are given.
        """
        return OverlayMetrics()

    def update_overlays(self, canvas: ScanCanvas, overlay_data: Any, style: Style, /) -> None:
        """Set the overlays of `canvas` from its `overlay_data` in `OverlayMetrics`, or remove them if that is None.

        It is called again when the selection or the style changes, and with None when another task becomes active.
        """
