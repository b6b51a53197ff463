"""Building blocks of the networks' heads."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def build_mlp(*widths: int) -> nn.Sequential:
    """Build a multilayer perceptron with these layer `widths`, and a ReLU after every layer but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def sum_by_group(values: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Sum N x C `values` by their N indices in `groups`, and return `group_count` x C sums."""
    sums = values.new_zeros(group_count, values.shape[1])
    if torch.onnx.is_in_onnx_export():  # the exported `index_add` would keep only one value per group
        return sums.scatter_add(0, groups[:, None].expand_as(values), values)
    return sums.index_add_(0, groups, values)
