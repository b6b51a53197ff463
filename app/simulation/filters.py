"""Post-processing filters of depth cameras. Each takes and returns H x W `depth` in metres, with 0 for no point."""

import cv2
import numpy as np

from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field

Random = np.random.Generator
_MISSING_DEPTH = np.float32(1e3)


def apply_consumer_filters(depth: np.ndarray, focal_length: float, smear_probability: float, rng: Random) -> np.ndarray:
    """Add the ripple, edge fattening and hole filling of stereo and time-of-flight cameras.

    `focal_length` is in pixels. `smear_probability` is the probability of blurring across all depth edges.
    """
    if rng.random() < 0.55:
        ripple = sample_noise_field(depth.shape, sample_log_uniform(6, 40, rng), rng, sample_log_uniform(0.5, 2, rng))
        depth = depth * (1 + ripple * np.float32(sample_log_uniform(0.12, 1.4, rng) / focal_length))
    if rng.random() < 0.25:
        depth = _dilate_foreground(depth, focal_length, rng)
    if rng.random() < smear_probability:
        return _smear_edges(depth, focal_length, rng)
    return _smooth_preserving_edges(depth, focal_length, rng) if rng.random() < 0.4 else depth


def add_dropouts(depth: np.ndarray, rng: Random) -> np.ndarray:
    """Remove random patches, and the grid lines that reprojecting depth into another camera leaves empty."""
    if rng.random() < 0.22:
        depth = depth * (sample_noise_field(depth.shape, sample_log_uniform(2, 25, rng), rng) < rng.uniform(0.9, 2.3))
    if rng.random() < 0.1:
        rows, columns = np.indices(depth.shape)
        period = sample_log_uniform(4, 40, rng)
        line_offset = sample_noise_field(depth.shape, 150, rng) * rng.uniform(0, 6) + depth / depth.max() * rng.uniform(
            0, 30
        )
        depth = (
            depth
            * ((rows + line_offset) % period >= 1)
            * ((columns + line_offset) % (period * rng.uniform(0.8, 1.25)) >= 1)
        )
    return depth


def _blur_valid_depth(depth: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gaussian mean of the valid depths around each pixel, and the valid fraction of its window."""
    weight = cv2.GaussianBlur((depth > 0).astype(np.float32), (0, 0), sigma)
    return cv2.GaussianBlur(depth, (0, 0), sigma) / weight.clip(1e-6), weight


def _dilate_foreground(depth: np.ndarray, focal_length: float, rng: Random) -> np.ndarray:
    """Give the pixels next to an object that object's depth, as block matching does."""
    filled = np.where(depth > 0, depth, _MISSING_DEPTH)
    dilated = cv2.erode(filled, np.ones((3, 3), np.uint8))
    is_adjacent = (filled - dilated > 4 * dilated / focal_length) & (dilated < _MISSING_DEPTH)
    return np.where(is_adjacent & (sample_noise_field(depth.shape, 6, rng) > rng.uniform(-1, 1)), dilated, depth)


def _smooth_preserving_edges(depth: np.ndarray, focal_length: float, rng: Random) -> np.ndarray:
    """Smooth `depth` except at large discontinuities, and sometimes fill small holes."""
    blurred, weight = _blur_valid_depth(depth, rng.uniform(0.5, 2))
    is_continuous = np.abs(blurred - depth) < sample_log_uniform(2, 40, rng) * depth / focal_length
    return np.where(np.where(depth > 0, is_continuous, weight > rng.uniform(0.3, 1.2)), blurred, depth)


def _smear_edges(depth: np.ndarray, focal_length: float, rng: Random) -> np.ndarray:
    """Blur `depth` across edges and quantise it coarsely, as close-range stereo does."""
    sigma = sample_log_uniform(1.2, 5, rng)
    blurred, weight = _blur_valid_depth(depth, sigma)
    blurred *= 1 + sample_noise_field(depth.shape, 2 * sigma, rng) * np.float32(
        sample_log_uniform(0.05, 0.7, rng) / focal_length
    )
    quantisation_step = np.float32(depth[depth > 0].mean() / focal_length * sample_log_uniform(0.1, 1.3, rng))
    return np.round(blurred / quantisation_step) * quantisation_step * (weight > rng.uniform(0.1, 0.6))
