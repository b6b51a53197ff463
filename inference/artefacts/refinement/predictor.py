"""Predict artefacts with the subgraphs of a `TwoStageNetwork`."""

from dataclasses import dataclass

import numpy as np

from scanmend.inference.artefacts import analysis
from scanmend.inference.artefacts.coarse.cell_features import compute_cell_features
from scanmend.inference.artefacts.coarse.patches import list_patches
from scanmend.inference.artefacts.coarse.predictor import CoarsePredictor
from scanmend.inference.artefacts.refinement.features import (
    RefinementInputs,
    compute_context_features,
    compute_pixel_features,
    compute_refinement_inputs,
)
from scanmend.inference.networks.subgraphs import sigmoid, to_numpy

CANDIDATE_CELL_LOGIT = -1.5
"""A cell's pixels are classified if its logit exceeds this. All other pixels get probability 0."""
_CHUNK_SIZE = 4096
"""Pixels in each call of the classifier, so that their features stay in the processor's cache."""


@dataclass(frozen=True)
class TwoStagePredictor:
    """Run the coarse stage on the whole scan, and then the pixel classifier on the candidate cells."""

    coarse: CoarsePredictor

    def predict(
        self, depth: np.ndarray, focal_length: float, intensity: np.ndarray | None, confidence: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the H x W float32 probability that each point is an artefact, and 0 where there is no point."""
        inputs, context = self.compute_inputs(depth, focal_length, intensity, confidence)
        (cell_logits,) = self.coarse.run_subgraph("find_candidate_cells", context)
        indices, _ = list_patches(inputs.scan.labels, to_numpy(cell_logits) > CANDIDATE_CELL_LOGIT, 1)
        probability = np.zeros(depth.shape, np.float32)
        for start in range(0, len(indices), _CHUNK_SIZE):
            chunk = indices[start : start + _CHUNK_SIZE]
            (logits,) = self.coarse.run_subgraph("classify_pixels", compute_pixel_features(inputs, chunk))
            probability.ravel()[chunk] = sigmoid(logits)
        return probability

    def compute_inputs(
        self, depth: np.ndarray, focal_length: float, intensity: np.ndarray | None, confidence: np.ndarray | None
    ) -> tuple[RefinementInputs, np.ndarray]:
        """Run the coarse stage. Return the refinement stage's inputs and its H/4 x W/4 x C context features."""
        scan = analysis.analyse_scan(depth, focal_length, intensity)
        cells, summaries = compute_cell_features(scan)
        inputs = compute_refinement_inputs(scan, self.coarse.classify_points(scan, cells, summaries), confidence)
        return inputs, compute_context_features(inputs, cells)
