"""The input and outputs of a segmentation model that Ultralytics has exported to ONNX."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from scanmend.app.core.scan import Scan
from scanmend.app.visualization.overlays import draw_depth, draw_image

_MIN_SCORE = 0.02
_MAX_BOX_IOU = 0.5
_MAX_DETECTION_COUNT = 1000
_PADDING_VALUE = 114
_BOX_COLUMN_COUNT = 4


class UltralyticsCard(BaseModel):
    """The optional sidecar card. The field names are its keys."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: Literal["parts"] = "parts"
    threshold: float = Field(default=0.25, ge=0, le=1)
    """The default is Ultralytics' own."""
    classes: list[str] = []
    """Replaces the class names in the ONNX file."""
    description: str = "An Ultralytics segmentation model"


def is_ultralytics_export(metadata: Mapping[str, str]) -> bool:
    """Return whether `metadata`, the custom metadata of an ONNX file, was written by Ultralytics."""
    return {"task", "names", "imgsz", "stride"} <= metadata.keys()


@dataclass(frozen=True)
class UltralyticsInterface:
    """Letterboxes a scan's image, and decodes the detections and mask prototypes to instances."""

    classes: list[str]
    input_shape: tuple[int, int]
    """The height and width of the graph's input."""
    batch_size: int
    is_greyscale: bool

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """Parse the custom `metadata` of the ONNX file, or raise `ValueError`."""
        if metadata["task"] != "segment":
            raise ValueError(
                f"the Ultralytics task is {metadata['task']!r}, which gives no instance masks. Export a 'segment' model"
            )
        try:
            names, (height, width) = ast.literal_eval(metadata["names"]), ast.literal_eval(metadata["imgsz"])
            classes = [str(names[index]) for index in range(len(names))]
        except (SyntaxError, TypeError, LookupError) as error:
            raise ValueError(f"the metadata `names` or `imgsz` is invalid ({error})") from error
        return cls(classes, (int(height), int(width)), int(metadata.get("batch", 1)), metadata.get("channels") == "1")

    def compute_input(self, scan: Scan) -> np.ndarray:
        """Return the N x C x H x W input from 0 to 1. It shows the image that `export --format yolo` writes."""
        image = np.ascontiguousarray((draw_depth if scan.picture is None else draw_image)(scan)[..., :3])
        size, (left, top) = self._compute_letterbox(scan.shape)
        padded = np.full((*self.input_shape, 3), _PADDING_VALUE, np.uint8)
        padded[top : top + size[1], left : left + size[0]] = cv2.resize(image, size.tolist())
        channels = cv2.cvtColor(padded, cv2.COLOR_RGB2GRAY)[None] if self.is_greyscale else np.moveaxis(padded, -1, 0)
        return np.repeat(channels[None] / np.float32(255), self.batch_size, axis=0)

    def decode_outputs(
        self, detections: np.ndarray, prototypes: np.ndarray, scan_shape: tuple[int, int]
    ) -> dict[str, np.ndarray]:
        """Return `ids`, `scores` and `labels` for the graph's two outputs. Higher scores overwrite lower ones."""
        prototypes = prototypes[0].astype(np.float32)
        boxes, scores, labels, coefficients = self._select_detections(detections[0].astype(np.float32), len(prototypes))
        size, offset = self._compute_letterbox(scan_shape)
        scale = size / scan_shape[::-1]
        prototype_scale = np.array(prototypes.shape[:0:-1]) / self.input_shape[::-1]
        corners = np.ceil((boxes.reshape(-1, 2, 2) - offset) / scale - 0.5).clip(0, scan_shape[::-1]).astype(int)
        ids = np.zeros(scan_shape, np.uint16)
        for index in reversed(range(len(scores))):
            first_corner, last_corner = corners[index]
            if (last_corner <= first_corner).any():
                continue
            # Only the pixels inside the box are sampled from the low-resolution logits.
            origin = ((first_corner + 0.5) * scale + offset) * prototype_scale - 0.5
            logits = cv2.warpAffine(
                np.tensordot(coefficients[index], prototypes, 1),
                np.column_stack([np.diag(scale * prototype_scale), origin]),
                (last_corner - first_corner).tolist(),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            ids[first_corner[1] : last_corner[1], first_corner[0] : last_corner[0]][logits > 0] = index + 1
        return {"ids": ids, "scores": scores, "labels": labels}

    def _compute_letterbox(self, scan_shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (width, height) of the resized image, and its (left, top) in the input."""
        scan_size, input_size = np.array(scan_shape[::-1]), np.array(self.input_shape[::-1])
        size = np.maximum(np.round(scan_size * (input_size / scan_size).min()), 1).astype(int)
        return size, (input_size - size) // 2

    def _select_detections(self, table: np.ndarray, coefficient_count: int) -> tuple[np.ndarray, ...]:
        """Return the corner boxes, scores, class indices and mask coefficients, by descending score.

        A raw `table` has a column for each anchor. After the graph's own suppression it has a row for each detection.
        """
        raw_field_count = _BOX_COLUMN_COUNT + len(self.classes) + coefficient_count
        if table.shape[1] == _BOX_COLUMN_COUNT + 2 + coefficient_count:
            boxes, scores, labels = table[:, :4], table[:, 4], table[:, 5].astype(int)
            indices = np.flatnonzero(scores > _MIN_SCORE)
        elif len(table) == raw_field_count:
            table = table.T
            class_scores = table[:, _BOX_COLUMN_COUNT:-coefficient_count]
            scores, labels = class_scores.max(axis=1), class_scores.argmax(axis=1)
            top_left, sizes = table[:, :2] - table[:, 2:4] / 2, table[:, 2:4]
            boxes = np.hstack([top_left, top_left + sizes])
            rectangles = np.hstack([top_left, sizes]).tolist()
            retained = cv2.dnn.NMSBoxesBatched(rectangles, scores.tolist(), labels.tolist(), _MIN_SCORE, _MAX_BOX_IOU)
            indices = np.array(retained, int).ravel()
        else:
            raise ValueError(f"detections of shape {table.shape} do not fit {len(self.classes)} classes")
        indices = indices[np.argsort(-scores[indices], kind="stable")][:_MAX_DETECTION_COUNT]
        return boxes[indices], scores[indices], labels[indices], table[indices, -coefficient_count:]
