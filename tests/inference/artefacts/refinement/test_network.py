import numpy as np
import torch

from scanmend.inference.artefacts.refinement.network import TwoStageNetwork
from scanmend.inference.training.examples import Example
from scanmend.inference.training.loop import Schedule, Trainer


def test_fit_learns_single_pixels_and_keeps_coarse_stage():
    """The bumps are connected to the plane, so only a per-pixel decision separates them from their cells."""
    rng = np.random.default_rng(0)
    is_bump = rng.random((64, 64)) < 0.03
    depth = (1 + 0.0015 * is_bump).astype(np.float32)
    example = Example(depth, 1000.0, artefacts=is_bump * np.uint8(255))
    torch.manual_seed(0)
    network = TwoStageNetwork({"widths": [4, 4, 4], "hidden": [16, 16]}, widths=[4, 4, 4, 4], hidden=8, sheets=True)
    network.requires_grad_().batch_size = 1
    coarse_weights = network.body.state_dict()["down.0.0.weight"].clone()
    batches = (network.sample_batch(lambda _: example, rng) for _ in range(80))
    list(Trainer(network, Schedule(0.03, steps=80, weight_decay=0.1)).fit(batches))
    np.testing.assert_array_equal(network.predict(depth, 1000.0, None) > 0.5, is_bump)
    assert torch.equal(network.body.state_dict()["down.0.0.weight"], coarse_weights)
