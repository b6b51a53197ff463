"""The card that maps samples to the inputs of a third-party ONNX graph, and names its outputs."""

from collections.abc import Mapping
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.app.models.external import channels
from scanmend.app.tasks.registry import get_task

_IMAGE_OUTPUT_KEYS = ("probability", "logits", "ids", "masks")


class InputSpec(BaseModel):
    """One graph input: the data of `source`, times `scale` plus `offset`, with its axes in the order of `layout`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    source: Literal["depth", "points", "normals", "picture", "intensity", "confidence", "focal", "pictures"]
    layout: Literal["HW", "HWC", "CHW", "NHW", "NHWC", "NCHW", "NVCHW", "NVHWC"] | None = None
    scale: float | list[float] = 1
    offset: float | list[float] = 0


class InterfaceCard(BaseModel):
    """The content of a third-party model's JSON card. The field names are its keys."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: str
    inputs: dict[str, InputSpec]
    outputs: dict[Literal["probability", "logits", "ids", "masks", "scores", "labels"], str]
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The width and height that the graph requires, if they are fixed."""
    channel: NonNegativeInt | Literal["argmax"] = "argmax"
    """Which channel of a scan's `probability` or `logits` is the target, if the output has several."""
    threshold: float = Field(default=0.5, ge=0, le=1)
    classes: list[str] = []
    description: str = ""

    def compute_inputs(self, sample: Any) -> dict[str, np.ndarray]:
        """Return the graph's inputs for `sample`, a scan or an image set, by input name."""
        return {name: _compute_input(sample, spec, self.size) for name, spec in self.inputs.items()}

    def select_outputs(self, graph_outputs: Mapping[str, np.ndarray], sample: Any) -> dict[str, np.ndarray]:
        """Return `graph_outputs` under the keys of `outputs`, with images resized to the shape of a scan `sample`."""
        outputs: dict[str, np.ndarray] = {key: graph_outputs[name] for key, name in self.outputs.items()}
        if not isinstance(sample, Scan):
            return outputs
        if key := next((key for key in ("logits", "probability") if key in outputs), None):
            maps = channels.move_channels_first(outputs.pop(key), self.size[::-1] if self.size else sample.shape)
            is_logits = key == "logits"
            if not get_task(self.task).layer_type.has_instances:
                outputs["probability"] = channels.select_probability(maps, self.channel, is_logits=is_logits)
            elif not outputs.keys() & {"ids", "masks"}:
                outputs = channels.label_components(maps, self.channel, self.classes, is_logits=is_logits)
        if self.size:
            outputs |= {
                key: _resize_nearest(outputs[key], sample.shape) for key in _IMAGE_OUTPUT_KEYS if key in outputs
            }
        return outputs


def _compute_input(sample: Any, spec: InputSpec, size: tuple[int, int] | None) -> np.ndarray:
    if isinstance(sample, Scan) == (spec.source == "pictures"):
        raise ScanmendError(
            f"The model's input source `{spec.source}` is not available for an item of type {type(sample).__name__}."
        )
    if spec.source == "focal":
        return np.array(sample.camera.focal_length * (size[0] / sample.shape[1] if size else 1))
    if spec.source == "pictures":
        images = (sample.get_image(index)[..., :3] for index in sample.active_indices)
        values = np.stack(
            [cv2.resize(image, size or sample.photos[0].size, interpolation=cv2.INTER_AREA) for image in images]
        )
    else:
        values = _get_scan_image(sample, spec.source)
        values = cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT) if size else values
        values = values.reshape(1, *values.shape[:2], -1)
    return _apply_layout(values * np.array(spec.scale, np.float32) + np.array(spec.offset, np.float32), spec)


def _apply_layout(values: np.ndarray, spec: InputSpec) -> np.ndarray:
    """Reorder V x H x W x C `values`. The view axis V becomes the batch axis N if the layout has no V."""
    layout = spec.layout or ("HW" if values.shape[-1] == 1 else "HWC")
    if "C" not in layout:
        if values.shape[-1] > 1:
            raise ScanmendError(f"The input `{spec.source}` has three channels, but its layout {layout} has no C.")
        values = values[..., 0]
    elif layout.endswith("CHW"):
        values = np.moveaxis(values, -1, 1)
    return values[None] if "V" in layout else values if "N" in layout else values[0]


def _get_scan_image(scan: Scan, source: str) -> np.ndarray:
    if source == "normals":
        return compute_normals(scan)
    if source in ("intensity", "confidence") and getattr(scan, source) is None:
        return np.zeros(scan.shape, np.uint8)
    if source == "picture" and scan.picture is None:
        raise ScanmendError("The model's input source is `picture`, but the scan has no colour or intensity image.")
    image = getattr(scan, source)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if source == "picture" and image.ndim == 2 else image


def _resize_nearest(maps: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize the last two axes of `maps` to `shape`, by nearest-neighbour sampling."""
    if maps.ndim < 2:
        return maps
    rows, columns = (
        ((np.arange(new_size) + 0.5) * old_size / new_size).astype(int)
        for old_size, new_size in zip(maps.shape[-2:], shape, strict=True)
    )
    return maps[..., rows[:, None], columns]
