"""The default renderer, which draws a layer over its scan."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import LayerType
from scanmend.app.core.palettes import Palette
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.view_planning import render_main_view
from scanmend.app.project.project import Sample
from scanmend.app.tasks.base import Renderer, Task
from scanmend.app.visualization.overlays import ERROR_PALETTE, compute_error_map, draw_preview


@dataclass(frozen=True)
class ScanRenderer:
    """A `Renderer` that uses the palette of `layer_type`."""

    layer_type: LayerType

    def render_layer(self, item: ScanOrCloud, values: np.ndarray) -> np.ndarray:
        """Return the RGB image of the scan `item` with `values` as an overlay."""
        return _draw_layers(item, [(self.layer_type.palette, values)])[0]

    def render_comparison(
        self, item: ScanOrCloud, truth: np.ndarray, metadata: LayerMetadata, prediction: Prediction
    ) -> list[np.ndarray]:
        """Return RGB images of the ground truth, the prediction and the errors."""
        palette, errors = self.layer_type.palette, compute_error_map(truth, prediction.values, item.valid)
        return _draw_layers(item, [(palette, truth), (palette, prediction.values), (ERROR_PALETTE, errors)])


def _draw_layers(item: ScanOrCloud, layers: list[tuple[Palette, np.ndarray]]) -> list[np.ndarray]:
    """Return an RGB image of each of `layers` over the scan `item`, or over the main view of a cloud."""
    if not isinstance(item, PointCloud):
        return [draw_preview(item, palette, values) for palette, values in layers]
    view = render_main_view(item)
    return [draw_preview(view.scan, palette, view.gather_values(values)) for palette, values in layers]


def get_renderer(task: Task[Sample, Prediction]) -> Renderer[Sample, Prediction]:
    """Return the renderer of `task`. Only a task on scans can use the default."""
    return task.renderer or cast(Renderer[Sample, Prediction], ScanRenderer(task.layer_type))
