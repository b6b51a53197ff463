"""Execute a `Graph` with torch, for accelerators, which the CPU build of ONNX Runtime cannot use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from scanmend.inference.sam.graph import Graph
from scanmend.inference.sam.runtime import GraphFunction


def _apply_attention(queries: Tensor, keys: Tensor, values: Tensor, num_heads: int) -> Tensor:
    heads = (tensor.unflatten(2, (num_heads, -1)).transpose(1, 2) for tensor in (queries, keys, values))
    return F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "Concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "Conv": lambda image, weight, bias, strides, pads: F.conv2d(image, weight, bias, strides, pads[:2]),
    "Flatten": lambda tensor, axis: tensor.flatten(0, axis - 1),
    "Gelu": F.gelu,
    "Gemm": lambda rows, matrix, bias, **_: rows @ matrix.T + bias,
    "LayerNormalization": lambda rows, weight, bias, epsilon: F.layer_norm(rows, weight.shape, weight, bias, epsilon),
    "MatMul": torch.matmul,
    "MultiHeadAttention": _apply_attention,
    "Pad": lambda grid, pads: F.pad(grid, (0, 0, 0, pads[4], 0, pads[3])),
    "ReduceMax": lambda tensor, axes: tensor.amax(axes, keepdim=True),
    "Relu": F.relu,
    "Reshape": torch.reshape,
    "Sigmoid": torch.sigmoid,
    "Slice": lambda tensor, starts, ends: tensor[tuple(map(slice, starts, ends, strict=True))],
    "Softmax": lambda tensor, axis: tensor.softmax(axis),
    "Transpose": lambda tensor, perm: tensor.permute(perm),
}
"""The ONNX operators, in the forms that SAM's graphs use."""


def compile_with_torch(graph: Graph, device: torch.device) -> GraphFunction:
    """Return a thread-safe function that runs `graph` on `device`."""
    constants: dict[str, Any] = {
        name: array.tolist() if array.dtype == np.int64 else torch.tensor(array, device=device)
        for name, array in graph.constants.items()
    }
    last_consumers = {name: node for node in graph.nodes for name in node.inputs if name not in graph.output_names}

    @torch.inference_mode()
    def run_graph(*inputs: np.ndarray) -> list[np.ndarray]:
        values = constants | {
            name: torch.tensor(array, device=device) for name, array in zip(graph.input_names, inputs, strict=True)
        }
        for node in graph.nodes:
            values[node.output] = _OPERATORS[node.operator](*(values[name] for name in node.inputs), **node.attributes)
            for name in set(node.inputs):
                if last_consumers.get(name) is node:
                    del values[name]
        return [values[name].cpu().numpy() for name in graph.output_names]

    return run_graph
