import numpy as np
import torch
from objects import create_ground_truth_grid

from scanmend.inference.voxels.r2n2 import R2N2


def test_default_network_matches_paper_and_reduces_loss():
    network = R2N2()
    assert sum(weight.numel() for weight in network.parameters()) == 35_968_706
    batch = (
        np.random.default_rng(0).integers(255, size=(1, 2, 127, 127, 3), dtype=np.uint8),
        create_ground_truth_grid()[None],
    )
    (initial_loss := network.compute_loss(batch)).backward()
    assert all(weight.grad.any() for weight in network.parameters())
    torch.optim.SGD(network.parameters(), 0.1).step()
    with torch.no_grad():
        assert network.compute_loss(batch) < initial_loss
