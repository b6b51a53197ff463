"""Use any Python object that has a method `predict` as a model."""

import threading
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, Protocol, cast

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.prediction import Prediction
from scanmend.app.models.external.outputs import convert_outputs
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task

DEFAULT_THRESHOLD = 0.5
_prediction_lock = threading.RLock()
"""Batches predict on several threads, and a user's object need not be thread-safe."""


class PythonPredictor(Protocol):
    """A user's model. It may also have the attributes `threshold` and `classes`."""

    def predict(self, item: Any, /) -> Any:
        """Return an array, a mapping of arrays by output name, or a `Prediction`."""


def wrap_object(predictor: PythonPredictor, task_name: str, name: str, model_id: str, description: str) -> Model:
    """Return a model of the task `task_name` that calls `predictor.predict`, on one thread at a time."""
    if not callable(getattr(predictor, "predict", None)):
        raise ScanmendError(f"An object of type {type(predictor).__name__} is not a model: it has no method `predict`.")
    task = get_task(task_name)
    threshold = float(getattr(predictor, "threshold", DEFAULT_THRESHOLD))
    card = ModelCard(task.name, threshold, description, classes=list(getattr(predictor, "classes", ())))
    default_output_key = "ids" if task.layer_type.has_instances else "probability"

    def predict_sample(sample: Any, options: PredictionOptions) -> Prediction:
        outputs = _call_predictor(predictor, name, sample)
        if is_dataclass(outputs):  # The prediction of another model, whose own threshold has been applied.
            prediction = cast(Prediction, outputs)
            return task.decode_layer(sample, prediction.values, prediction.metadata, options)
        return convert_outputs(
            name, card, sample, outputs if isinstance(outputs, Mapping) else {default_output_key: outputs}
        )

    return Model(name, model_id, card, predict_sample)


def _call_predictor(predictor: PythonPredictor, name: str, sample: Any) -> Any:
    try:
        with _prediction_lock:
            return predictor.predict(sample)
    except Exception as error:
        raise ScanmendError(f"The model {name} raised {type(error).__name__}: {error}") from error
