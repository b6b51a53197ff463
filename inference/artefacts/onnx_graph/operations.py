"""Tensor operations that trace to standard ONNX operators for inputs of any size."""

import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.geometry import kernels

NO_POINT = float(kernels.NO_POINT)


def apply_softsign(values: Tensor, scale: Tensor | float) -> Tensor:
    """Map `values` into the range -1 to 1. A value equal to `scale` gives 0.5."""
    return values / (values.abs() + scale)


def create_indices(tensor: Tensor, axis: int = 0) -> Tensor:
    """Return each element's index along `axis` of `tensor`."""
    return torch.ones_like(tensor, dtype=torch.long).cumsum(axis) - 1


def shift_image(image: Tensor, step_y: int, step_x: int, fill_value: float) -> Tensor:
    """Return `image[y + step_y, x + step_x]` at each pixel, and `fill_value` outside. `step_y` is not negative."""
    padded = F.pad(image, (max(-step_x, 0), max(step_x, 0), 0, step_y), value=fill_value)[step_y:]
    return padded[:, step_x:] if step_x >= 0 else padded[:, :step_x]


def split_blocks(image: Tensor, size: int, fill_value: float) -> Tensor:
    """Reshape H x W `image` to H/size x W/size x size² blocks, padded with `fill_value`."""
    padding = (0, (size - image.shape[1] % size) % size, 0, (size - image.shape[0] % size) % size)
    padded = F.pad(image, padding, value=fill_value)
    row_count, column_count = padded.shape[0] // size, padded.shape[1] // size
    blocks = padded.reshape(row_count, size, column_count, size).transpose(1, 2)
    return blocks.reshape(row_count, column_count, size * size)


def sample_rows(image: Tensor, row_count: int) -> Tensor:
    """Return `image[:: max(len(image) // row_count, 1)]`."""
    indices = create_indices(image[:, 0])
    stride = ((indices[-1] + 1) // row_count).clamp(min=1)
    return image[(indices % stride == 0).nonzero()[:, 0]]


def sum_by_label(labels: Tensor, values: Tensor, template: Tensor) -> Tensor:
    """Sum N `values` by their N `labels`, into a vector as long as `template`."""
    return torch.zeros_like(template, dtype=values.dtype).scatter_add(0, labels, values)


def compute_quantile(values: Tensor, fraction: float, default: Tensor) -> Tensor:
    """Return the linearly interpolated quantile of the vector `values`, or `default` if it is empty."""
    last_index = torch.ones_like(values).sum().clamp(min=1) - 1
    ordered = torch.cat([values, values.new_full((1,), NO_POINT)]).sort().values
    lower_index = (fraction * last_index).floor()
    lower, upper = ordered[lower_index.long()], ordered[torch.minimum(lower_index + 1, last_index).long()]
    return torch.where(lower < NO_POINT, lower + (upper - lower) * (fraction * last_index - lower_index), default)
