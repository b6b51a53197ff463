import numpy as np
import torch
from scenes import create_blocks_scan

from scanmend.inference.parts.features import append_image_features, compute_network_input
from scanmend.inference.parts.network import PartNetwork


def test_forward_ignores_trained_image_encoder_without_image():
    features = compute_network_input(create_blocks_scan().depth, 150.0).features
    network, geometry_network = PartNetwork(image=True), PartNetwork()
    for parameter in network.image.parameters():
        torch.nn.init.normal_(parameter)
    geometry_network.load_state_dict(network.state_dict(), strict=False)
    picture = np.full(features.shape[:2], 200, np.uint8)

    without_image, with_image = (
        network(torch.from_numpy(append_image_features(features, image))[None]).maps for image in (None, picture)
    )

    torch.testing.assert_close(without_image, geometry_network(torch.from_numpy(features)[None]).maps)
    assert not torch.allclose(with_image, without_image)
