"""Predict artefacts with the subgraphs of a `CoarseNetwork`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scanmend.inference.artefacts import analysis
from scanmend.inference.artefacts.analysis import CELL_SIZE, LOG_SIZE_DIVISOR, ScanAnalysis
from scanmend.inference.artefacts.coarse.cell_features import compute_cell_features
from scanmend.inference.artefacts.coarse.container_features import compute_container_features
from scanmend.inference.artefacts.coarse.patches import list_patches, render_patches
from scanmend.inference.artefacts.coarse.point_features import compute_point_features
from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.networks.subgraphs import SubgraphRunner, sigmoid, to_numpy

CANDIDATE_LOGIT = -4.0
"""A cell's patches are classified if its logit exceeds this."""
MIN_CLASSIFIED_FRACTION = 0.2
"""The fraction of a component that must be classified for the mean probability to apply in full to the rest."""
MIN_PROPAGATED_PROBABILITY = 0.1
MAX_UNIFORM_COMPONENT_SIZE = 2000
"""Points in the largest component that gets a single probability. A larger one may be true, with a false rim."""
_CHUNK_SIZE = 4096
"""Patches in each call of a subgraph, so that their features stay in the processor's cache."""


@dataclass(frozen=True)
class CoarsePredictor:
    """`uses_patches` is the architecture's `sheets`: classify cell-sized patches, with container features."""

    run_subgraph: SubgraphRunner
    uses_patches: bool

    @property
    def patch_size(self) -> int:
        return CELL_SIZE if self.uses_patches else 1

    def predict(
        self, depth: np.ndarray, focal_length: float, intensity: np.ndarray | None, confidence: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the H x W float32 probability that each point is an artefact. This stage ignores `confidence`."""
        scan = analysis.analyse_scan(depth, focal_length, intensity)
        return self.classify_points(scan, *compute_cell_features(scan))

    def classify_points(self, scan: ScanAnalysis, cells: np.ndarray, summaries: np.ndarray) -> np.ndarray:
        """Return the H x W probabilities of `scan`, given the outputs of `compute_cell_features`."""
        cell_logits, *levels = self.run_subgraph("encode_cells", cells)
        first_indices, patch_sizes = list_patches(scan.labels, to_numpy(cell_logits) > CANDIDATE_LOGIT, self.patch_size)
        if not len(first_indices):
            return np.zeros(scan.labels.shape, np.float32)
        labels = scan.labels.ravel()[first_indices]
        probabilities = self._classify_patches(scan, summaries, levels, first_indices, labels)

        # The interior of a large ghost resembles any surface, so it inherits the probability of its rim.
        sizes = np.exp(LOG_SIZE_DIVISOR * scan.log_sizes[:, 0])
        classified_counts = np.bincount(labels, patch_sizes, len(sizes))
        sums = np.bincount(labels, patch_sizes * probabilities, len(sizes))
        means = (sums / np.maximum(classified_counts, MIN_CLASSIFIED_FRACTION * sizes)).astype(np.float32)
        if self.uses_patches:
            is_uniform = scan.point_counts[labels] <= MAX_UNIFORM_COMPONENT_SIZE
            probabilities = np.where(is_uniform, means[labels], probabilities)
        propagated = means * (means > MIN_PROPAGATED_PROBABILITY)
        return render_patches(scan.labels, propagated, first_indices, self.patch_size, probabilities)

    def compute_patch_features(
        self, scan: ScanAnalysis, summaries: np.ndarray, first_indices: np.ndarray
    ) -> np.ndarray:
        """Return the N x C features of the patches whose first points have the flat indices `first_indices`."""
        features = compute_point_features(scan, summaries, first_indices)
        return np.hstack([features, compute_container_features(scan, first_indices)]) if self.uses_patches else features

    def _classify_patches(
        self,
        scan: ScanAnalysis,
        summaries: np.ndarray,
        levels: list[Any],
        first_indices: np.ndarray,
        labels: np.ndarray,
    ) -> np.ndarray:
        rows, columns = np.divmod(first_indices, scan.labels.shape[1])
        positions = np.array([np.zeros_like(rows), rows, columns], np.int64) // CELL_SIZE
        _, components, patch_counts = np.unique(labels, return_inverse=True, return_counts=True)
        chunks = [slice(start, start + _CHUNK_SIZE) for start in range(0, len(first_indices), _CHUNK_SIZE)]
        embeddings = []
        for chunk in chunks:
            features = self.compute_patch_features(scan, summaries, first_indices[chunk])
            embeddings.append(to_numpy(self.run_subgraph("embed_patches", features, positions[:, chunk], *levels)[0]))
        means = np.zeros((len(patch_counts), embeddings[0].shape[1]), np.float32)
        for embedding, chunk in zip(embeddings, chunks, strict=True):
            _add_by_group(means, components[chunk], embedding)
        means /= patch_counts[:, None]
        return np.concatenate(
            [
                sigmoid(self.run_subgraph("classify_patches", embedding, means[components[chunk]])[0])
                for embedding, chunk in zip(embeddings, chunks, strict=True)
            ]
        )


@compiled
def _add_by_group(sums: np.ndarray, groups: np.ndarray, values: np.ndarray) -> None:
    for row, column in np.ndindex(values.shape):
        sums[groups[row], column] += values[row, column]
