"""The ONNX subgraphs of the voxel networks, for any view count. Exported files store the input and output names."""

import torch

from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph
from scanmend.inference.voxels.r2n2 import INPUT_SIZE, R2N2
from scanmend.inference.voxels.views import CROP_SIZE


def describe_lifting_subgraph() -> OnnxSubgraph:
    """Describe `LiftingNetwork.forward`, which excludes the pose network."""
    example_inputs = {
        "images": torch.zeros(1, 3, 4, CROP_SIZE, CROP_SIZE),
        "projections": (torch.eye(3, 4) + torch.tensor([0, 0, 0, 2.0])).expand(1, 3, 3, 4),
        "rigs": torch.zeros(1, 2),
        "first": torch.tensor([[0, 0, 0, 1.0]]),
    }
    dynamic_axes = {"images": {1: "views"}, "projections": {1: "views"}}
    return OnnxSubgraph("forward", example_inputs, ("logits", "cube"), dynamic_axes, external_modules=("poses",))


def describe_r2n2_subgraph(network: R2N2) -> OnnxSubgraph:
    """Describe `R2N2.add_view` for the state shape of `network`."""
    example_inputs = {
        "picture": torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8),
        "state": network.create_initial_state(),
    }
    return OnnxSubgraph("add_view", example_inputs, ("logits", "next_state"))
