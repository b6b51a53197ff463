"""Estimate which pixels show parts, with a colour model that is learned from the scan itself."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from scanmend.inference.poses.scene import ObservedScene

_MIN_WINDOW = 96
_WINDOW_RATIO = 1.2
"""The window is at least this multiple of the mesh's projected diameter."""
_SAMPLES_PER_WINDOW = 48
_RAISED_NOISE_FACTOR = 2
_MAX_HOLE_WINDOW_FRACTION = 0.25
"""A hole that is wider than this fraction of the window may be a shadow or a wall, and trains neither class."""
_LIGHTNESS_BINS = 16
_CHROMA_BINS = 7
_COLOUR_COUNT = _LIGHTNESS_BINS * _CHROMA_BINS**2
_CHROMA_SCALE = 9
_PRIOR_COUNT = 0.15
_DEPTH_LOGIT = 1.0
"""The log odds that the depth adds to those of the colour."""
_DEPTH_ONLY_LOGIT = 2.5
_RELIEF_WEIGHT = 0.3
_HALF_GRADIENT = 0.09
_MIN_STEP_RESIDUAL = 0.6
_MIN_COLOUR_FREQUENCY = 1e-4
_MATERIAL_BIAS = 0.5
_MATERIAL_LOGIT_RANGE = (-6, 2)
_MAX_PRIOR_PROBABILITY = 0.96


class ForegroundMaps(NamedTuple):
    """H x W float32 images for parts of one range of sizes."""

    probability: np.ndarray
    """The probability that a pixel shows a part."""
    support_depth: np.ndarray
    """The depth of the surface on which the parts lie, or 0 far from any point."""
    filled_depth: np.ndarray
    """The depth, with holes filled from the nearest point; 0 far from any point."""
    salience: np.ndarray
    """`probability` plus the local relief of the depth. It falls outwards across the contour of a part."""
    contour_field: np.ndarray
    """H x W x 4: the scene's `edges`, and the result of `compute_outward_gradient` for `salience`."""
    depth_sharpness: float
    """The fraction of the foreground's contours at which the depth has a step or a hole. It is 1 without an image."""


def choose_window(diameter_pixels: float) -> int:
    """Return the `window` for a mesh of `diameter_pixels`. Meshes of similar sizes get the same one."""
    return _MIN_WINDOW << int(np.clip(np.ceil(np.log2(_WINDOW_RATIO * diameter_pixels / _MIN_WINDOW)), 0, 2))


def estimate_foreground(scene: ObservedScene, window: int) -> ForegroundMaps:
    """Return the maps for parts that are narrower than `window` pixels.

    Raised points and small holes are examples of the parts' colours, and the other points of the background's.
    """
    shape, stride = scene.depth.shape, window // _SAMPLES_PER_WINDOW
    depth = cv2.medianBlur(scene.depth, 3)
    coarse_depth = depth[stride // 2 :: stride, stride // 2 :: stride] if min(shape) > stride else depth
    kernel = np.ones((_SAMPLES_PER_WINDOW + 1,) * 2, np.uint8)
    dilated = cv2.dilate(coarse_depth, kernel)
    coarse_support = cv2.erode(np.where(dilated > 0, dilated, dilated.max()), kernel) * (dilated > 0)
    is_hole = coarse_depth == 0
    hole_distances, nearest = ndimage.distance_transform_edt(is_hole, return_indices=True)
    coarse_filled = coarse_depth[*nearest] * (hole_distances < _SAMPLES_PER_WINDOW / 2)
    hole_kernel = np.ones((int(_MAX_HOLE_WINDOW_FRACTION * _SAMPLES_PER_WINDOW) | 1,) * 2, np.uint8)
    is_large_hole = cv2.morphologyEx(is_hole.view(np.uint8), cv2.MORPH_OPEN, hole_kernel)

    def upsample(image: np.ndarray, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray:
        return cv2.resize(image, shape[::-1], interpolation=interpolation)

    support = np.maximum(upsample(coarse_support, cv2.INTER_LINEAR), depth)
    is_valid = depth > 0
    filled = np.where(is_valid, depth, upsample(coarse_filled))
    # From -1 on the support to 1 well above it.
    evidence = ((support - depth) * np.float32(1 / (_RAISED_NOISE_FACTOR * scene.noise)) - 1).clip(-1, 1)
    evidence = np.where(is_valid, evidence, np.float32(0.6) * (upsample(is_large_hole) == 0))
    if scene.image.size:
        logits = _classify_colours(scene.image, evidence, stride) + _DEPTH_LOGIT * evidence * is_valid
    else:
        logits = _DEPTH_ONLY_LOGIT * evidence
    probability = _compute_probability(logits)
    relief = (cv2.blur(filled, (7, 7)) - filled) * np.float32(0.5 / scene.noise)
    salience = probability + _RELIEF_WEIGHT * cv2.blur(relief.clip(-1, 1) * is_valid, (3, 3))
    contour_field = np.dstack([scene.edges, compute_outward_gradient(salience)])
    return ForegroundMaps(
        probability, support, filled, salience, contour_field, _measure_sharpness(scene, depth, contour_field)
    )


def specialise_foreground(scene: ObservedScene, maps: ForegroundMaps, instance_mask: np.ndarray) -> ForegroundMaps:
    """Return `maps` with only the material of the parts in the H x W `instance_mask` as the foreground.

    The walls of a bin and parts of other kinds are raised too, so `maps` has no contour where a part lies on them.
    """
    bins = _quantise_colours(scene.image)
    is_other = cv2.dilate(instance_mask.view(np.uint8), np.ones((5, 5), np.uint8))[::2, ::2] == 0
    material, others = (
        np.bincount(samples, weights, _COLOUR_COUNT) / (weights.sum() + 1) + _MIN_COLOUR_FREQUENCY
        for samples, weights in (
            (bins[instance_mask], maps.probability[instance_mask]),
            (bins[::2, ::2][is_other], maps.probability[::2, ::2][is_other]),
        )
    )
    colour_logits = (np.log(material / others) + _MATERIAL_BIAS).clip(*_MATERIAL_LOGIT_RANGE).astype(np.float32)
    clipped = maps.probability.clip(1 - _MAX_PRIOR_PROBABILITY, _MAX_PRIOR_PROBABILITY)
    probability = _compute_probability(np.log(clipped / (1 - clipped)) + cv2.blur(colour_logits[bins], (3, 3)))
    salience = maps.salience + (probability - maps.probability)
    contour_field = np.dstack([scene.edges, compute_outward_gradient(salience)])
    return maps._replace(probability=probability, salience=salience, contour_field=contour_field)


def _compute_probability(logits: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(1 / (1 + np.exp(-logits)), (5, 5), 0.7)


def compute_outward_gradient(salience: np.ndarray) -> np.ndarray:
    """Return the H x W x 2 negative gradient (x, y) of `salience`, compressed to a magnitude below 1."""
    x, y = (cv2.Sobel(salience, cv2.CV_32F, *orders, scale=-1 / 8) for orders in ((1, 0), (0, 1)))
    scale = 1 / np.sqrt(x * x + y * y + 3 * _HALF_GRADIENT**2)
    return cv2.merge([x * scale, y * scale])


def _measure_sharpness(scene: ObservedScene, depth: np.ndarray, contour_field: np.ndarray) -> float:
    """Return `ForegroundMaps.depth_sharpness`. It is low for a camera that smooths parts into the background."""
    is_sharp = np.abs(depth - cv2.blur(depth, (3, 3))) > _MIN_STEP_RESIDUAL * scene.noise
    is_near_sharp = cv2.dilate(is_sharp.view(np.uint8), np.ones((5, 5), np.uint8))[::2, ::2]
    squares = np.square(contour_field[::2, ::2])
    is_contour = (
        (squares[..., 0] + squares[..., 1] > 0.3) & (squares[..., 2] + squares[..., 3] > 0.4) & (depth[::2, ::2] > 0)
    )
    return float((is_near_sharp[is_contour].sum() + 1) / (is_contour.sum() + 1))


def _quantise_colours(image: np.ndarray) -> np.ndarray:
    """Return the H x W histogram bins, below `_COLOUR_COUNT`, of the CIELAB `image`."""
    lightness, *chromas = cv2.split(cv2.GaussianBlur(image, (3, 3), 0.6))
    bins: np.ndarray = (lightness * np.float32(_LIGHTNESS_BINS / 256)).astype(np.int32)
    chroma_table = np.rint(np.arcsinh(np.arange(-128, 128) / _CHROMA_SCALE) + _CHROMA_BINS // 2).clip(
        0, _CHROMA_BINS - 1
    )
    for chroma in chromas:
        bins = bins * _CHROMA_BINS + cv2.LUT(
            cv2.convertScaleAbs(chroma.clip(-128) + 128), chroma_table.astype(np.uint8)
        )
    return bins


def _classify_colours(image: np.ndarray, evidence: np.ndarray, stride: int) -> np.ndarray:
    """Return the H x W log odds of the foreground, from local histograms of `image` at every `stride`-th pixel.

    Pixels with positive `evidence` train the foreground, and those with negative `evidence` the background.
    """
    bins = _quantise_colours(image)
    tile_size = stride * _SAMPLES_PER_WINDOW // 2
    rows, columns = (np.arange(size, dtype=np.int32) // tile_size for size in evidence.shape)
    histogram_shape = (rows[-1] + 1, columns[-1] + 1, _COLOUR_COUNT)
    bins += (rows[:, None] * histogram_shape[1] + columns) * histogram_shape[2]
    sampled_bins, weights = bins[::stride, ::stride].ravel(), evidence[::stride, ::stride].ravel()
    row_blur, column_blur = (
        np.exp(-0.5 * ((np.arange(size) - np.arange(size)[:, None]) / 1.5) ** 2).astype(np.float32) / 3.8
        for size in histogram_shape[:2]
    )
    # The second iteration trains on the first one's output, which removes shadows and halos from the foreground.
    for _ in range(2):
        counts = []
        for class_weights in (weights.clip(0), (-weights).clip(0)):
            histogram = np.bincount(sampled_bins, class_weights, np.prod(histogram_shape)).astype(np.float32)
            histogram = row_blur @ (column_blur @ histogram.reshape(histogram_shape)).reshape(len(row_blur), -1)
            counts.append(histogram.ravel() + _PRIOR_COUNT)
        logits = np.log(counts[0] / counts[1])
        weights = np.tanh(logits[sampled_bins] / 2 + weights / 2)
    return logits[bins].clip(-5, 5)
