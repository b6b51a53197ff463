"""The part network's U-Net as an ONNX subgraph. Fragment grouping is data-dependent, so it stays outside."""

from typing import Any

import torch

from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph
from scanmend.inference.networks.subgraphs import SubgraphRunner
from scanmend.inference.parts.network import DenseOutputs, PartNetwork

_OUTPUT_NAMES = ("maps", "traits", "shapes")
"""The names that exported ONNX files give to the fields of `DenseOutputs`."""


def describe_unet_subgraph(network: PartNetwork) -> OnnxSubgraph:
    """Describe the subgraph that maps 1 x H x W x C features to the `DenseOutputs` of `network`."""
    output_axes = {name: {2: f"{name}_height", 3: f"{name}_width"} for name in _OUTPUT_NAMES}
    return OnnxSubgraph(
        "forward",
        {"features": torch.zeros(1, 90, 110, network.feature_count)},
        _OUTPUT_NAMES,
        dynamic_axes={"features": {1: "height", 2: "width"}} | output_axes,
        external_modules=("same", "quality", "classify", "linker"),
    )


def create_hybrid_runner(network: PartNetwork, run_exported: SubgraphRunner) -> SubgraphRunner:
    """Return a runner that evaluates the U-Net with `run_exported`, and the grouping heads with `network`."""

    @torch.inference_mode()
    def run_subgraph(name: str, /, *inputs: Any) -> tuple[Any, ...]:
        if name != "predict_dense":
            return network.run_subgraph(name, *inputs)
        (features,) = inputs
        return DenseOutputs(*map(torch.from_numpy, run_exported("forward", features[None]))).unbatch_outputs()

    return run_subgraph
