"""Serialise networks and their subgraphs as ONNX models."""

import base64
import copy
import io
import json
import threading
import warnings
from typing import Any

import onnx
import safetensors.torch
import torch

from scanmend.app.models.model_card import ModelCard, encode_card
from scanmend.app.models.onnx_metadata import CARD_KEY, EXTERNAL_WEIGHTS_KEY
from scanmend.inference.networks.base import Network
from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph, StandaloneGraph

_OPSET_VERSION = 18
_export_lock = threading.Lock()
"""torch's exporter keeps its state in globals."""


class _MethodModule(torch.nn.Module):
    """Exposes a method of a CPU copy of `network` as `forward`, which is what the exporter traces."""

    def __init__(self, network: torch.nn.Module, method_name: str) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu()
        self.method_name = method_name

    def forward(self, *inputs: torch.Tensor) -> Any:
        return getattr(self.network, self.method_name)(*inputs)


def export_subgraph(network: torch.nn.Module, subgraph: OnnxSubgraph) -> bytes:
    """Trace `subgraph` of `network`, and return it as a serialised ONNX model."""
    content = io.BytesIO()
    with _export_lock, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _MethodModule(network, subgraph.method_name).eval(),
            tuple(torch.tensor(example, device="cpu") for example in subgraph.example_inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(subgraph.example_inputs),
            output_names=list(subgraph.output_names),
            dynamic_axes=subgraph.dynamic_axes,
            opset_version=_OPSET_VERSION,
            dynamo=False,
        )
    return content.getvalue()


def encode_single_graph(network: Network, subgraph: OnnxSubgraph, card: ModelCard) -> bytes:
    """Return an ONNX model of `subgraph`, with `card` and the remaining weights of `network` as metadata."""
    external_weights = {
        key: weight.cpu().contiguous()
        for key, weight in network.state_dict().items()
        if key.partition(".")[0] in subgraph.external_modules
    }
    metadata = {
        CARD_KEY: json.dumps(encode_card(card)),
        EXTERNAL_WEIGHTS_KEY: base64.b64encode(safetensors.torch.save(external_weights)).decode(),
    }
    return _serialise_model(onnx.load_from_string(export_subgraph(network, subgraph)), metadata)


def encode_standalone_graph(graph: StandaloneGraph, card: ModelCard) -> bytes:
    """Return an ONNX model of `graph`, with an interface card for the task and threshold of `card` as metadata."""
    interface = {
        "task": card.task,
        "threshold": card.threshold,
        "inputs": {name: {"source": name} for name in graph.subgraph.example_inputs},
        "outputs": {"probability": "probability"},
    }
    model = graph.finalise_model(onnx.load_from_string(export_subgraph(graph.module, graph.subgraph)))
    return _serialise_model(model, {CARD_KEY: json.dumps(interface)})


def _serialise_model(model: onnx.ModelProto, metadata: dict[str, str]) -> bytes:
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
