"""The description of a subgraph to export to ONNX."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class OnnxSubgraph:
    """A method of a network, with the names and axes that it has in an ONNX file."""

    method_name: str
    example_inputs: Mapping[str, Any]
    """Arrays or tensors for tracing, keyed by ONNX input name, in argument order."""
    output_names: tuple[str, ...] = ()
    """ONNX output names, in order. If empty, the exporter generates them."""
    dynamic_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """For each input or output name, the names of the axes of variable length, keyed by axis index."""
    external_modules: tuple[str, ...] = ()
    """The network's top-level modules that run outside the subgraph. A file stores their weights as metadata."""

    @classmethod
    def from_positional_inputs(cls, method_name: str, inputs: Sequence[Any]) -> Self:
        """Describe a subgraph whose `inputs` are named by index, and in which every input axis is dynamic."""
        example_inputs = name_inputs_by_index(inputs)
        dynamic_axes = {
            input_name: {axis: f"{method_name}_{input_name}_{axis}" for axis in range(example.ndim)}
            for input_name, example in example_inputs.items()
        }
        return cls(method_name, example_inputs, dynamic_axes=dynamic_axes)


@dataclass(frozen=True)
class StandaloneGraph:
    """A whole model, features included, that any ONNX runtime can run.

    Its inputs are named after their sources in an interface card, and it has an output named `probability`.
    """

    module: Any
    """The torch module that has the method of `subgraph`."""
    subgraph: OnnxSubgraph
    finalise_model: Callable[[Any], Any]
    """Converts the traced `onnx.ModelProto` to the one that is saved."""


def name_inputs_by_index[Value](inputs: Sequence[Value]) -> dict[str, Value]:
    """Key `inputs` by the names `input_0`, `input_1` and so on, which cached subgraphs store."""
    return {f"input_{index}": value for index, value in enumerate(inputs)}
