"""Fit the networks of the pose score to the hypotheses of simulated searches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scanmend.inference.poses.feature_indices import DEPTH_FIT_FEATURES, FEATURE_SIGNS, HAS_IMAGE, USES_IMAGE
from scanmend.inference.poses.score_network import ScoreNetworks

_HIDDEN_SIZE = 16
_STEP_COUNT = 2000
_BATCH_SIZE = 256
_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 3e-4
_NOISE_ROW_COUNT = 5000
_DEPTH_FIT_NOISE = 0.4
_FEATURE_NOISE = 0.3
"""Both are in standard deviations. They keep the networks from relying on details of the simulation."""
_IMAGE_SCENE_WEIGHT = 0.4
"""The depth network learns less from a scene with an image, since that has guided the search to correct poses."""


class SceneSamples(NamedTuple):
    """The P x `FEATURE_COUNT` features of the hypotheses in one scene, and their P targets from 0 to 1."""

    features: np.ndarray
    targets: np.ndarray


def train_networks(scenes: Sequence[SceneSamples], member_count: int, seed: int = 0) -> ScoreNetworks:
    """Return two networks that are each the mean of `member_count` perceptrons, which evens out their random errors."""
    rng = np.random.default_rng(seed)
    features, targets = (np.concatenate(arrays).astype(np.float32) for arrays in zip(*scenes, strict=True))
    # A scene with many hypotheses is still one draw of the materials, the light and the sensor.
    weights = np.concatenate([_compute_sample_weights(scene.targets) for scene in scenes])
    has_image = features[:, HAS_IMAGE] > 0
    layers = []
    for inputs, factors, depth_noise in (
        (np.ones_like(USES_IMAGE), has_image, _DEPTH_FIT_NOISE),
        (~USES_IMAGE, np.where(has_image, _IMAGE_SCENE_WEIGHT, 1), 0),
    ):
        members = [
            _train_perceptron(features, targets, weights * factors, inputs, depth_noise, rng)
            for _ in range(member_count)
        ]
        hidden_layers, output_layers = zip(*members, strict=True)
        outputs = np.array(output_layers) / member_count
        layers += [np.hstack(hidden_layers), np.vstack([*outputs[:, :-1], outputs[:, -1].sum(axis=0)])]
    return ScoreNetworks(*layers)


def _train_perceptron(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    input_mask: np.ndarray,
    depth_noise: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the layers of `run_perceptron`, fitted by projected Adam to the `features` that `input_mask` selects.

    The output is monotonic in each feature that has a sign in `FEATURE_SIGNS`, which limits what it can overfit.
    """
    batches = rng.choice(len(targets), (_STEP_COUNT, _BATCH_SIZE), p=weights / weights.sum())
    sample = features[batches[:40].ravel()]
    mean, scale = sample.mean(axis=0), input_mask / (sample.std(axis=0) + np.float32(0.05))
    signs = FEATURE_SIGNS.astype(np.float32)[:, None]
    noise = np.float32(_FEATURE_NOISE) * rng.standard_normal((_BATCH_SIZE + _NOISE_ROW_COUNT, len(signs)), np.float32)
    # Real metal distorts the depth more than simulated metal, and shifts all measures of its fit together.
    noise[:, DEPTH_FIT_FEATURES] += rng.normal(0, depth_noise, (len(noise), 1)) * signs[DEPTH_FIT_FEATURES, 0]
    offsets = noise * input_mask - mean * scale
    hidden = np.vstack([rng.normal(0, 0.05, (len(signs), _HIDDEN_SIZE)) + 0.02 * signs, np.zeros(_HIDDEN_SIZE)])
    output = np.append(np.full(_HIDDEN_SIZE, 0.4), -2)[:, None]
    layers = hidden, output = hidden.astype(np.float32), output.astype(np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step, batch in enumerate(batches):
        inputs = features[batch] * scale + offsets[(start := rng.integers(_NOISE_ROW_COUNT)) : start + _BATCH_SIZE]
        activations = np.tanh(inputs @ hidden[:-1] + hidden[-1])
        errors = (expit(activations @ output[:-1] + output[-1]) - targets[batch, None]) / _BATCH_SIZE
        hidden_errors = errors * output[:-1].T * (1 - activations**2)
        learning_rate = _LEARNING_RATE * min(step / 100, 1 - step / _STEP_COUNT)
        for layer, layer_inputs, layer_errors, (first, second) in zip(
            layers, (inputs, activations), (hidden_errors, errors), moments, strict=True
        ):
            gradient = np.vstack([layer_inputs.T @ layer_errors + _WEIGHT_DECAY * layer[:-1], layer_errors.sum(axis=0)])
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            layer -= learning_rate * first / (np.sqrt(second) + 1e-7)
        hidden[:-1] *= hidden[:-1] * signs >= 0
        output[:-1] = output[:-1].clip(0)
    hidden[:-1] *= scale[:, None]
    hidden[-1] -= mean @ hidden[:-1]
    return hidden, output


def _compute_sample_weights(targets: np.ndarray) -> np.ndarray:
    """Return weights that grow with the square root of a scene's counts of correct and of wrong hypotheses."""
    is_correct = targets > 0.5
    return np.where(is_correct, 1 / np.sqrt(is_correct.sum() + 20), 1 / np.sqrt((~is_correct).sum() + 20))
