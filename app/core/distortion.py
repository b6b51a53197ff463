"""OpenCV's radial and tangential lens distortion, on normalised image coordinates (x / z, y / z)."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

type Coefficients = tuple[float, ...]

DISTORTION_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
"""The coefficients' names, in OpenCV's order."""
_MAX_MAGNITUDES = (1e6, 1e6, 0.2, 0.2, 1e6, 1e6, 1e6, 1e6)
"""Beyond any real lens. Larger tangential terms suggest another order of coefficients, and cannot be inverted."""
_MAX_RADIUS = 4.0
"""The largest normalised radius at which the model is evaluated: 76 degrees off the optical axis."""
_MIN_SLOPE = 0.05
"""The model counts as invertible while the distorted radius grows at least this fast with the true radius."""
_TABLE_SIZE = 8192
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-8


def normalise_coefficients(values: Iterable[float]) -> Coefficients:
    """Return 5 or 8 coefficients in OpenCV's order, or () if all `values` are 0, so that equal lenses compare equal."""
    coefficients = [float(value) for value in values]
    if not any(coefficients):
        return ()
    if len(coefficients) not in (4, 5, 8, 12, 14):
        raise ValueError(f"distortion has 4, 5 or 8 coefficients ({', '.join(DISTORTION_TERMS)}), not {coefficients}")
    if any(coefficients[8:]):
        raise ValueError(f"the thin-prism and tilt coefficients {coefficients[8:]} are unsupported; rectify the images")
    if not (np.abs(_pad(coefficients)) < _MAX_MAGNITUDES).all():
        raise ValueError(f"the distortion coefficients {coefficients} are implausible as {', '.join(DISTORTION_TERMS)}")
    return tuple(_pad(coefficients)[: 8 if any(coefficients[5:]) else 5])


def apply_distortion(x: np.ndarray, y: np.ndarray, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Map true normalised coordinates `x` and `y` to distorted ones.

    The polynomial folds rays from far outside the field of view back into the image. Beyond `get_max_radius`, the
    mapping is therefore continued linearly.
    """
    scale = _compute_clamp_scale(x, y, coefficients)
    x_clamped, y_clamped = x * scale, y * scale
    radial = _compute_radial_factor(x_clamped * x_clamped + y_clamped * y_clamped, coefficients)
    x_shift, y_shift = _compute_tangential_shift(x, y, coefficients)
    return x * radial + x_shift * scale, y * radial + y_shift * scale


def remove_distortion(x: np.ndarray, y: np.ndarray, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Invert `apply_distortion`.

    The radial term is inverted by table lookup, since OpenCV's fixed-point iteration diverges for wide-angle lenses.
    Only the small tangential term is iterated.
    """
    radii, factors = _build_radial_table(coefficients)
    distorted_radii = radii * factors
    x_shift = y_shift = np.zeros(np.broadcast_shapes(np.shape(x), np.shape(y)))
    for _ in range(_MAX_ITERATIONS):
        x_radial, y_radial = x - x_shift, y - y_shift
        factor = np.interp(np.hypot(x_radial, y_radial), distorted_radii, factors)
        x_true, y_true = x_radial / factor, y_radial / factor
        scale = _compute_clamp_scale(x_true, y_true, coefficients)
        x_next, y_next = (shift * scale for shift in _compute_tangential_shift(x_true, y_true, coefficients))
        if not (np.abs(x_next - x_shift) + np.abs(y_next - y_shift) > _TOLERANCE).any():
            break
        x_shift, y_shift = x_next, y_next
    return x_true, y_true


def get_max_radius(coefficients: Coefficients) -> float:
    """Return the true normalised radius up to which the model is invertible."""
    return float(_build_radial_table(coefficients)[0][-1])


def _pad(coefficients: Iterable[float]) -> list[float]:
    return [*coefficients, *[0.0] * len(DISTORTION_TERMS)][: len(DISTORTION_TERMS)]


def _compute_clamp_scale(x: np.ndarray, y: np.ndarray, coefficients: Coefficients) -> np.ndarray:
    max_radius = get_max_radius(coefficients)
    return max_radius / np.maximum(np.hypot(x, y), max_radius)


def _compute_radial_factor(squared: np.ndarray, coefficients: Coefficients) -> np.ndarray:
    k1, k2, _, _, k3, k4, k5, k6 = _pad(coefficients)
    factor = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return factor / (1 + squared * (k4 + squared * (k5 + squared * k6))) if k4 or k5 or k6 else factor


def _compute_tangential_shift(
    x: np.ndarray, y: np.ndarray, coefficients: Coefficients
) -> tuple[np.ndarray, np.ndarray]:
    p1, p2 = coefficients[2:4]
    xx, xy, yy = x * x, x * y, y * y
    return 2 * p1 * xy + p2 * (3 * xx + yy), 2 * p2 * xy + p1 * (xx + 3 * yy)


@lru_cache(maxsize=64)
def _build_radial_table(coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Sample the true radius and its radial factor over the range in which their product increases."""
    radii = np.linspace(0, _MAX_RADIUS, _TABLE_SIZE)
    with np.errstate(all="ignore"):
        factors = _compute_radial_factor(radii * radii, coefficients)
        is_increasing = np.diff(radii * factors) > _MIN_SLOPE * radii[1]
    count = max(int(np.argmin(np.append(is_increasing, False))), 2)
    return radii[:count], factors[:count]
