"""Random scalars, noise images and masks."""

import cv2
import numpy as np


def sample_noise_field(
    shape: tuple[int, ...], correlation_px: float, rng: np.random.Generator, stretch: float = 1
) -> np.ndarray:
    """Sample H x W float32 noise of about unit variance.

    The correlation length is `correlation_px` in y and `correlation_px * stretch` in x.
    """
    if correlation_px <= 1 and stretch == 1:
        return rng.standard_normal(shape, np.float32)
    coarse_shape = (int(shape[0] / correlation_px) + 2, int(shape[1] / max(correlation_px * stretch, 1)) + 2)
    return cv2.resize(1.15 * rng.standard_normal(coarse_shape, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def select_top_pixels(priority: np.ndarray, candidate_mask: np.ndarray, pixel_count: float) -> np.ndarray:
    """Return a mask of the `pixel_count` pixels in `candidate_mask` with the highest `priority`, including ties."""
    values = priority[candidate_mask]
    if pixel_count < 1 or not len(values):
        return np.zeros_like(candidate_mask)
    rank = max(len(values) - int(pixel_count), 0)
    return candidate_mask & (priority >= np.partition(values, rank)[rank])
