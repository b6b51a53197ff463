import numpy as np
import pytest
import torch

from scanmend.inference.parts.features import compute_network_input
from scanmend.inference.parts.tiles import TileBatch, mirror_tiles


def make_tile(depth):
    features = torch.from_numpy(compute_network_input(depth.copy(), 400.0).features)[None]
    return TileBatch(features, features[..., 0], features[..., 0], None, None)


@pytest.mark.parametrize("axis", [1, 2])
def test_mirror_tiles_matches_features_of_mirrored_depth(axis):
    depth = np.random.default_rng(0).uniform(1, 1.003, (20, 24)).astype(np.float32)

    mirrored, expected = mirror_tiles(make_tile(depth), axis), make_tile(np.flip(depth, axis - 1))

    torch.testing.assert_close(mirrored.features[..., :5], expected.features[..., :5], atol=1e-3, rtol=0)
