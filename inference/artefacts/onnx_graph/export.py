"""The inputs and outputs of the exported graph."""

import numpy as np
import onnx

from scanmend.inference.artefacts.coarse.network import CoarseNetwork
from scanmend.inference.artefacts.onnx_graph.graph import ArtefactGraph
from scanmend.inference.artefacts.onnx_graph.union_find import inline_union_find
from scanmend.inference.artefacts.refinement.network import TwoStageNetwork
from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph, StandaloneGraph

_OPTIONAL_INPUT = "confidence"
_OUTPUT_NAMES = ("mask", "probability")


def describe_graph(network: CoarseNetwork, threshold: float) -> StandaloneGraph:
    """Return the graph from a depth image to the mask that `network` gives at `threshold`."""
    depth = 1 + 0.01 * np.random.default_rng(0).random((90, 110), np.float32)
    inputs = {"depth": depth, "focal": np.array(500, np.float32), "intensity": 100 * depth}
    axes = {name: {0: "height", 1: "width"} for name in ("depth", "intensity", *_OUTPUT_NAMES)}
    if isinstance(network, TwoStageNetwork):
        inputs[_OPTIONAL_INPUT] = depth
        axes[_OPTIONAL_INPUT] = {0: "confidence_height", 1: "confidence_width"}
    subgraph = OnnxSubgraph("predict_mask", inputs, _OUTPUT_NAMES, axes)
    return StandaloneGraph(ArtefactGraph(network, threshold), subgraph, _finalise_model)


def _finalise_model(traced_model: onnx.ModelProto) -> onnx.ModelProto:
    model = inline_union_find(traced_model)
    if any(tensor.name == _OPTIONAL_INPUT for tensor in model.graph.input):
        # An initializer with the name of an input is that input's default value.
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((1, 1), np.float32), _OPTIONAL_INPUT))
    return model
