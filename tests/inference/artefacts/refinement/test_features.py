import numpy as np
import pytest

from scanmend.inference.artefacts.analysis import analyse_scan
from scanmend.inference.artefacts.refinement import features

SHAPE = (64, 80)
RING_CHANNELS = slice(21, features.PIXEL_INTENSITY_CHANNELS.start)


@pytest.fixture(scope="module")
def depth():
    rng = np.random.default_rng(0)
    depth = 1 + 0.0005 * np.arange(SHAPE[1]) + rng.normal(0, 0.0002, SHAPE)
    depth[10:50, 20:40] -= 0.03
    depth[10:50, 40:50] = 0
    return (depth * (rng.random(SHAPE) > 0.05)).astype(np.float32)


def compute_features(depth, confidence=None, projector_x=-1.0):
    scan = analyse_scan(np.ascontiguousarray(depth), 1000, None)._replace(max_step=3.0)
    inputs = features.compute_refinement_inputs(scan, np.zeros(depth.shape, np.float32), confidence)
    image = np.zeros((*depth.shape, features.PIXEL_FEATURE_COUNT), np.float32)
    inputs = inputs._replace(projector_x=projector_x, projector_y=0.0)
    image[depth > 0] = features.compute_pixel_features(inputs, np.flatnonzero(depth)).T
    return image


def test_compute_pixel_features_is_mirror_invariant(depth):
    mirrored = compute_features(depth[:, ::-1], projector_x=1.0)[:, ::-1]
    assert mirrored[..., RING_CHANNELS].std((0, 1)).min() > 0
    np.testing.assert_allclose(mirrored[..., RING_CHANNELS], compute_features(depth)[..., RING_CHANNELS], atol=1e-3)


@pytest.mark.parametrize("convert", [lambda snr: 40 * snr, lambda snr: 0.1 / snr], ids=["ratio", "error"])
def test_compute_pixel_features_orients_confidence(depth, convert):
    is_interior = (np.roll(depth, 1, 1) > 0) & (np.roll(depth, -1, 1) > 0)
    confidence = compute_features(depth, convert(np.where(is_interior, 1.0, 0.25)))[..., -1]
    np.testing.assert_allclose(confidence[is_interior & (depth > 0)], 0, atol=1e-5)
    np.testing.assert_allclose(confidence[~is_interior & (depth > 0)], -1.2, atol=1e-5)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_compute_pixel_features_ignores_unusable_confidence(depth, value):
    np.testing.assert_array_equal(compute_features(depth, np.full(SHAPE, value)), compute_features(depth))
