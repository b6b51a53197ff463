"""Validate an array from a caller's code as a layer of labels."""

from collections.abc import Mapping
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from scanmend.app.core.chunked import count_values
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata, ReviewStatus
from scanmend.app.core.layer_types import LayerType
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.inference.label_values import ANY_PART


def check_status(status: str) -> None:
    """Raise `ScanmendError` unless `status` is a `ReviewStatus`."""
    if status not in get_args(ReviewStatus):
        raise ScanmendError(f"There is no status {status!r}. Choose from {', '.join(get_args(ReviewStatus))}.")


def list_instance_ids(values: np.ndarray) -> list[int]:
    """Return the ids that occur in the instance layer `values`, without the background and the reserved values."""
    return [index for index in np.flatnonzero(count_values(values)).tolist() if 0 < index < ANY_PART]


def convert_classes(classes: Mapping[int, str]) -> dict[int, str]:
    """Return `classes` with built-in types, or raise `ScanmendError` unless it maps instance ids to names."""
    if not isinstance(classes, Mapping):
        raise ScanmendError(f"`classes` must map instance ids to class names, but is a {type(classes).__name__}.")
    for instance_id, name in classes.items():
        if not isinstance(instance_id, int | np.integer) or not isinstance(name, str) or not name.strip():
            raise ScanmendError(f"`classes` must map instance ids to class names, but has {instance_id!r}: {name!r}.")
    return {int(instance_id): str(name) for instance_id, name in classes.items()}


def create_layer(
    layer_type: LayerType, values: ArrayLike, valid: np.ndarray, classes: Mapping[int, str], status: ReviewStatus
) -> tuple[np.ndarray, LayerMetadata]:
    """Convert `values` to a layer of an item whose validity mask is `valid`.

    An instance that is missing from `classes` gets the default class, and entries without an instance are dropped.
    """
    check_status(status)
    array, classes = np.asarray(values), convert_classes(classes)
    if not layer_type.is_image_layer:
        raise ScanmendError(f"The layer {layer_type.name} cannot be written from an array. Use import_labels.")
    if array.shape != valid.shape or array.dtype.kind not in "uib":
        raise ScanmendError(
            f"`values` must be integers or booleans of shape {valid.shape}, not {array.dtype} of shape {array.shape}."
        )
    if array.dtype.kind == "i" and array.min() < 0:
        raise ScanmendError(f"`values` has the negative value {array.min()}. Unknown is {layer_type.unknown_value}.")
    if classes and not layer_type.has_instances:
        raise ScanmendError(f"The layer {layer_type.name} is a mask, and has no classes.")
    layer_values = layer_type.decode_image(array, valid, "`values`")
    instance_ids = list_instance_ids(layer_values) if layer_type.has_instances else []
    names = {instance_id: classes.get(instance_id, DEFAULT_CLASS) for instance_id in instance_ids}
    return layer_values, LayerMetadata("imported", status, classes=names)
