"""The networks that turn the features of a pose into the log odds that it is correct."""

from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from scanmend.inference.poses.feature_indices import HAS_IMAGE, INLIER_AREA, LOG_THRESHOLD

WEIGHTS_FILE = resources.files("scanmend.resources") / "pose-score.npz"
_MAX_IMAGE_PENALTY = 1.5
"""An image lowers the logit of the depth alone by this much at most, so a poor one cannot veto a close fit."""
_LOG_THRESHOLD_RANGE = (-3.6, -2.8)
_INLIER_AREA_RANGE = (0.3, 0.6)
"""That limit falls to 0 over these ranges, where dense points resolve the shape finely."""


class ScoreNetworks(NamedTuple):
    """The layers of two perceptrons, of which one ignores the image. The last row of a layer is its bias."""

    image_hidden: np.ndarray
    image_output: np.ndarray
    depth_hidden: np.ndarray
    depth_output: np.ndarray

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Return P log odds for P x `FEATURE_COUNT` `features`."""
        depth_logits = run_perceptron(self.depth_hidden, self.depth_output, features)
        image_logits = run_perceptron(self.image_hidden, self.image_output, features)
        max_penalties = _MAX_IMAGE_PENALTY * np.maximum(
            np.interp(features[:, LOG_THRESHOLD], _LOG_THRESHOLD_RANGE, (0, 1)),
            np.interp(features[:, INLIER_AREA], _INLIER_AREA_RANGE, (1, 0)),
        )
        return np.where(features[:, HAS_IMAGE], np.maximum(image_logits, depth_logits - max_penalties), depth_logits)


def run_perceptron(hidden: np.ndarray, output: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return P outputs for P x F `features`, with an (F + 1) x H `hidden` and an (H + 1) x 1 `output` layer."""
    return (np.tanh(features.astype(np.float32) @ hidden[:-1] + hidden[-1]) @ output[:-1] + output[-1])[:, 0]


@cache
def load_networks() -> ScoreNetworks:
    """Return the bundled networks, which `benchmarks/calibrate_poses.py` trains on simulated scans."""
    with WEIGHTS_FILE.open("rb") as file:
        return ScoreNetworks(**np.load(file))
