"""Run the U-Net only on windows around a region, which in a large scan is often a small fraction of the image."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from scanmend.inference.networks.subgraphs import to_numpy

OUTPUT_STRIDES = (1, 4, 8)
"""The pixels per cell of each output of `PartNetwork.predict_dense`."""
_CELL_SIZE = OUTPUT_STRIDES[-1]
_CONTEXT_CELLS = 3
"""The margin of a window around its component of the region."""
_MAX_AREA_FRACTION = 0.7
"""If the windows together are larger than this fraction of the image, the whole image is run instead."""

type DensePredictor = Callable[[np.ndarray], tuple[Any, ...]]


def predict_in_region(
    predict_dense: DensePredictor, features: np.ndarray, region: np.ndarray | None
) -> tuple[Any, ...]:
    """Return the outputs of `predict_dense` for H x W x C `features`. They are valid only in a given `region`."""
    if region is None:
        return predict_dense(features)
    component_ids, boxes = _find_components(region)
    if not len(boxes) or boxes[:, 2:].prod(axis=1).sum() > _MAX_AREA_FRACTION * component_ids.size:
        return predict_dense(features)
    outputs: list[np.ndarray] = []
    for component_id, (left, top, width, height) in enumerate(boxes.tolist(), 1):
        cells = np.s_[top : top + height, left : left + width]
        window_outputs = [*map(to_numpy, predict_dense(features[_scale_slices(cells, _CELL_SIZE)]))]
        outputs = outputs or [
            np.zeros((len(output), *(-(-length // stride) for length in region.shape)), np.float32)
            for output, stride in zip(window_outputs, OUTPUT_STRIDES, strict=True)
        ]
        for output, window_output, stride in zip(outputs, window_outputs, OUTPUT_STRIDES, strict=True):
            # Bounding boxes can overlap, and another component may lie at the border of this one.
            factor = _CELL_SIZE // stride
            mask = (component_ids[cells] == component_id).repeat(factor, axis=0).repeat(factor, axis=1)
            target = output[:, *_scale_slices(cells, factor)]
            np.copyto(target, window_output, where=mask[: target.shape[1], : target.shape[2]])
    return tuple(outputs)


def _find_components(region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the component id of each cell near `region`, and N x 4 boxes in cells: left, top, width and height."""
    cell_kernel = np.ones((_CELL_SIZE, _CELL_SIZE), np.uint8)
    is_occupied = cv2.dilate(region.astype(np.uint8), cell_kernel, anchor=(0, 0))[::_CELL_SIZE, ::_CELL_SIZE]
    is_near = cv2.dilate(is_occupied, np.ones((2 * _CONTEXT_CELLS + 1,) * 2, np.uint8))
    _, component_ids, statistics, _ = cv2.connectedComponentsWithStats(is_near)
    return component_ids, statistics[1:, :4]


def _scale_slices(slices: tuple[slice, ...], factor: int) -> tuple[slice, ...]:
    return tuple(slice(factor * axis_slice.start, factor * axis_slice.stop) for axis_slice in slices)
