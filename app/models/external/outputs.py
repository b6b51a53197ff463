"""Validate the outputs of an external model, and convert them to a prediction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.prediction import Prediction
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task
from scanmend.inference.label_values import ANY_PART

OUTPUT_KEYS = ("probability", "logits", "ids", "masks", "scores", "labels")


def convert_outputs(model_name: str, card: ModelCard, sample: Any, outputs: Mapping[str, Any]) -> Prediction:
    """Convert `outputs`, arrays under some of `OUTPUT_KEYS`, to the prediction for `sample`. Other keys are ignored."""
    task = get_task(card.task)
    try:
        arrays = {key: _convert_to_array(value) for key, value in outputs.items() if key in OUTPUT_KEYS}
        values, metadata = (
            _decode_instances(arrays, card.classes)
            if task.layer_type.has_instances
            else (_decode_probability(arrays), LayerMetadata("prediction"))
        )
    except (ValueError, TypeError) as error:
        raise ScanmendError(f"The model {model_name} returned invalid outputs: {error}.") from error
    expected_shape = (len(values) if values.ndim else 0,) * 3 if task.uses_image_sets else sample.shape
    if values.shape != expected_shape:
        requirement = "a cubic grid" if task.uses_image_sets else f"{expected_shape[0]} rows of {expected_shape[1]}"
        raise ScanmendError(
            f"The model {model_name} returned an array of shape {values.shape}, but the item requires {requirement}."
        )
    return task.decode_layer(sample, values, metadata, PredictionOptions(threshold=card.threshold))


def _convert_to_array(value: Any) -> np.ndarray:
    """Convert `value`, which may be a torch tensor on any device and with gradients."""
    return value.numpy(force=True) if hasattr(value, "requires_grad") else np.asarray(value)


def _decode_probability(arrays: dict[str, np.ndarray]) -> np.ndarray:
    if "logits" in arrays:
        values = 0.5 + 0.5 * np.tanh(arrays["logits"].astype(np.float32) / 2)
    elif "probability" in arrays:
        values = arrays["probability"].astype(np.float32)
    else:
        raise ValueError(f"expected `probability` or `logits`, but the keys are {list(arrays)}")
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"`probability` must be between 0 and 1, but ranges from {values.min():g} to {values.max():g}")
    return values.squeeze()


def _decode_instances(arrays: dict[str, np.ndarray], classes: Sequence[str]) -> tuple[np.ndarray, LayerMetadata]:
    scores = arrays["scores"].astype(float).ravel() if "scores" in arrays else None
    if "ids" in arrays:
        ids = arrays["ids"].squeeze()
        if ids.dtype.kind not in "uib" or not 0 <= ids.min() <= ids.max() < ANY_PART:
            raise ValueError(
                f"`ids` must be integers from 0 to {ANY_PART - 1:,}, but are {ids.dtype} up to {ids.max()}"
            )
        instance_count = int(ids.max())
    elif "masks" in arrays and arrays["masks"].ndim > 2:
        masks = arrays["masks"].reshape(-1, *arrays["masks"].shape[-2:])
        instance_count = len(masks)
        ids = np.zeros(masks.shape[1:], np.uint16)
        for index in (
            np.argsort(scores) if scores is not None and len(scores) == instance_count else range(instance_count)
        ):
            ids[masks[index] > 0.5] = index + 1  # higher scores overwrite lower ones
    else:
        raise ValueError(f"expected H x W `ids` or N x H x W `masks`, but the keys are {list(arrays)}")

    labels = (
        arrays["labels"].ravel().tolist()
        if "labels" in arrays
        else [classes[0] if classes else DEFAULT_CLASS] * instance_count
    )
    scores = np.ones(instance_count) if scores is None else scores
    if min(len(scores), len(labels)) < instance_count or not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError(
            f"`labels` and `scores` need an entry for each of {instance_count} instances, with scores from 0 to 1"
        )
    class_names = [
        classes[label] if isinstance(label, int) and 0 <= label < len(classes) else str(label) for label in labels
    ]
    attributes = {instance_id: {"score": score} for instance_id, score in enumerate(scores.tolist(), 1)}
    return ids.astype(np.uint16), LayerMetadata(
        "prediction", classes=dict(enumerate(class_names, 1)), attributes=attributes
    )
