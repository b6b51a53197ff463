"""Normals of unorganized points."""

import numpy as np


def fit_normals(neighbourhoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the M x 3 unit normals, of arbitrary sign, and the M surface variations of M x K x 3 `neighbourhoods`."""
    offsets = neighbourhoods - neighbourhoods.mean(axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    return eigenvectors[..., 0], eigenvalues[:, 0] / np.maximum(eigenvalues.sum(axis=1), 1e-30)
