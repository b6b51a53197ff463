"""Convert a scan's layer to a prediction. These functions are values for `Task.decode_layer`."""

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import MASK_VALUE
from scanmend.app.core.parts import is_part
from scanmend.app.core.prediction import InstancePrediction, MaskPrediction
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.prediction_options import PredictionOptions


def get_threshold(options: PredictionOptions) -> float:
    """Return the threshold of `options`, which `Model.predict` always sets, or else 0.5."""
    return 0.5 if options.threshold is None else options.threshold


def decode_mask(scan: Scan, values: np.ndarray, _metadata: LayerMetadata, options: PredictionOptions) -> MaskPrediction:
    """Convert H x W `values`, a mask layer or float probabilities. Pixels without a point get probability 0."""
    probability = values if values.dtype.kind == "f" else values == MASK_VALUE
    return MaskPrediction(probability.astype(np.float32) * scan.valid, get_threshold(options))


def decode_instances(
    _scan: Scan, values: np.ndarray, metadata: LayerMetadata, options: PredictionOptions
) -> InstancePrediction:
    """Convert the H x W instance ids `values`. An instance without the attribute "score" has score 1."""
    scores = {
        instance_id: float(attributes["score"])
        for instance_id, attributes in metadata.attributes.items()
        if "score" in attributes
    }
    instance_ids = values * is_part(values)
    return InstancePrediction.from_instance_ids(instance_ids, get_threshold(options), metadata.classes, scores)
