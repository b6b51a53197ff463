"""A computation graph of ONNX operators, built directly from NumPy weights.

Importing torch and exporting a module would each take longer than SAM's encoder does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

type Operand = Value | np.ndarray


class Node(NamedTuple):
    """One operator call. Inputs and the output are value names."""

    operator: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


@dataclass(eq=False)
class Graph:
    """Nodes in execution order, over float32 inputs of any shape."""

    input_names: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    output_names: list[str] = field(default_factory=list)

    def add_input(self) -> Value:
        """Append a positional input."""
        self.input_names.append(f"input_{len(self.input_names)}")
        return Value(self, self.input_names[-1])

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Append a call of the ONNX `operator`. An array among `operands` becomes a constant."""
        input_names = []
        for operand in operands:
            if isinstance(operand, Value):
                input_names.append(operand.name)
            else:
                input_names.append(f"constant_{len(self.constants)}")
                self.constants[input_names[-1]] = np.ascontiguousarray(operand)
        self.nodes.append(Node(operator, tuple(input_names), f"value_{len(self.nodes)}", attributes))
        return Value(self, self.nodes[-1].output)

    def set_outputs(self, *values: Value) -> Graph:
        """Make `values` the positional outputs, and return this graph."""
        self.output_names = [value.name for value in values]
        return self


@dataclass(frozen=True, eq=False)
class Value:
    """A symbolic tensor. Each method appends a node to `graph`."""

    graph: Graph
    name: str

    def apply_operator(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Apply the ONNX `operator` to this value, followed by `operands`."""
        return self.graph.add_node(operator, self, *operands, **attributes)

    def __add__(self, other: Operand) -> Value:
        return self.apply_operator("Add", other)

    def __matmul__(self, other: Operand) -> Value:
        return self.apply_operator("MatMul", other)

    def reshape(self, *shape: int) -> Value:
        """Reshape, with at most one -1 in `shape`."""
        return self.apply_operator("Reshape", np.array(shape, np.int64))

    def transpose(self, *axes: int) -> Value:
        """Permute the axes."""
        return self.apply_operator("Transpose", perm=axes)

    def slice_axes(self, starts: Sequence[int], ends: Sequence[int]) -> Value:
        """Slice the leading axes from `starts` to `ends`."""
        return self.apply_operator("Slice", np.array(starts, np.int64), np.array(ends, np.int64))


@dataclass(frozen=True, eq=False)
class Layer:
    """The weights under one `prefix` of a checkpoint's `tensors`. `layer / name` is a sublayer."""

    tensors: Mapping[str, np.ndarray]
    prefix: str = ""

    def __truediv__(self, name: str | int) -> Layer:
        return Layer(self.tensors, f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.tensors

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise ValueError(f"SAM 2 requires the tensor {self.prefix + name!r}, which is missing")
        return self.tensors[self.prefix + name].astype(np.float32, copy=False)

    @property
    def matrix(self) -> np.ndarray:
        """The weight of a linear layer or a convolution, as outputs x inputs."""
        return self["weight"].reshape(len(self["weight"]), -1)

    def apply_linear(self, rows: Value) -> Value:
        """Apply this linear layer, or this convolution with non-overlapping patches, to N x C `rows`."""
        return apply_affine(rows, self.matrix, self["bias"])

    def apply_layer_norm(self, rows: Value, epsilon: float) -> Value:
        """Apply this layer normalisation to N x C `rows`."""
        return rows.apply_operator("LayerNormalization", self["weight"], self["bias"], epsilon=epsilon)

    def apply_mlp(self, rows: Value, activation: str) -> Value:
        """Apply this perceptron of two or three layers to N x C `rows`. `activation` is an ONNX operator."""
        rows = (self / "proj_in").apply_linear(rows).apply_operator(activation)
        if "layers.0.weight" in self:
            rows = (self / "layers.0").apply_linear(rows).apply_operator(activation)
        return (self / "proj_out").apply_linear(rows)


def apply_affine(rows: Value, matrix: Operand, bias: Operand) -> Value:
    """Return `rows @ matrix.T + bias`."""
    return rows.apply_operator("Gemm", matrix, bias, transB=1)
