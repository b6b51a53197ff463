"""Render scans and labels for the window, previews and reports. Images are H x W x 4 uint8 RGBA unless stated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from scanmend.app.core.colours import BACKGROUND_COLOUR, Colour
from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.palettes import GREEN, INSTANCE_COLOURS, PURPLE, SKY, VERMILION, YELLOW, Palette
from scanmend.app.core.point_source import PointSource
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.inference.label_values import ANY_PART, UNKNOWN, UNKNOWN_PART

ERROR_COLOURS = {"right": GREEN, "false": VERMILION, "missed": SKY, "merged": PURPLE, "split": YELLOW}
"""The categories of an error map, whose values count from 1 in this order. 0 is a true negative."""
_TRUE_POSITIVE, _FALSE_POSITIVE, _FALSE_NEGATIVE, _MERGED, _SPLIT = range(1, 6)
_MIN_DENSE_FRACTION = 0.2
"""Above this fraction of non-zero pixels, blending all pixels is faster than indexing the non-zero ones."""
_BLEND_CHUNK_SIZE = 1 << 16
"""The number of pixels that are blended at once, so that they stay in the CPU cache."""
_PLAIN_LEVEL = 136
_PREVIEW_OPACITY = 0.6
_AMBIENT_LIGHT, _DIFFUSE_LIGHT = 0.38, 0.62
_LIGHT_SLOPE_X, _LIGHT_SLOPE_Y = 0.2, 0.3
"""The offset of the light direction from the optical axis."""
_SLOPE_LEVELS_PER_UNIT = 50


@dataclass(frozen=True)
class _ErrorPalette(Palette):
    opacity_gain: float = 1.7
    true_positive_alpha: int = 150

    def build_table(self, opacity: float) -> np.ndarray:
        """Return 256 x 4 RGBA."""
        table = np.zeros((256, 4), np.uint8)
        alpha = 255 * min(self.opacity_gain * opacity, 1)
        table[1 : len(ERROR_COLOURS) + 1] = [(*colour, alpha) for colour in ERROR_COLOURS.values()]
        table[_TRUE_POSITIVE, 3] = self.true_positive_alpha * opacity
        return table


ERROR_PALETTE: Palette = _ErrorPalette()
"""The palette of the result of `compute_error_map`."""


def _build_colormap(*stops: Colour) -> np.ndarray:
    """Return 256 x 4 RGBA that interpolates `stops` over the levels 1 to 255. Level 0 is the background."""
    positions = np.linspace(1, 255, len(stops))
    channels = (np.interp(np.arange(256), positions, channel) for channel in zip(*stops, strict=True))
    table = np.column_stack([*channels, np.full(256, 255)])
    table[0, :3] = BACKGROUND_COLOUR
    return table.astype(np.uint8)


DEPTH_COLORMAP = _build_colormap((240, 238, 228), (176, 184, 184), (122, 132, 144), (76, 80, 98))
"""Nearly grey, so that no instance colour resembles unlabelled surface."""
_GREY_COLORMAP = _build_colormap((30, 30, 30), (255, 255, 255))
PROBABILITY_COLORMAP = _build_colormap((52, 58, 78), (140, 60, 150), VERMILION, (255, 240, 130))


def _apply_colormap(colormap: np.ndarray, levels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    levels = (levels | (levels == 0)) * valid
    return cv2.LUT(levels, colormap.view(np.int32)).view(np.uint8).reshape(*valid.shape, 4)


def _compute_log_depth(scan: Scan) -> np.ndarray:
    """Return H x W log depth. Holes are filled from their neighbours, so that shading does not outline them."""
    filled = cv2.copyTo(scan.depth, scan.valid.view(np.uint8), cv2.dilate(scan.depth, np.ones((3, 3), np.uint8)))
    return np.log(np.maximum(filled, 1e-9, out=filled), out=filled)


def _compute_shading(log_depth: np.ndarray, focal_length: float) -> np.ndarray:
    """Return H x W uint8 brightness under a light source near the camera. `focal_length` is in pixels."""
    gradient_x = cv2.Sobel(log_depth, -1, 1, 0, scale=focal_length / 8, delta=_LIGHT_SLOPE_X)
    gradient_y = cv2.Sobel(log_depth, -1, 0, 1, scale=focal_length / 8, delta=_LIGHT_SLOPE_Y)
    slopes = cv2.convertScaleAbs(cv2.magnitude(gradient_x, gradient_y), alpha=_SLOPE_LEVELS_PER_UNIT)
    brightness = _AMBIENT_LIGHT + _DIFFUSE_LIGHT / np.hypot(1, np.arange(256) / _SLOPE_LEVELS_PER_UNIT)
    return cv2.LUT(slopes, (255 * brightness).astype(np.uint8))


def draw_depth(scan: Scan) -> np.ndarray:
    """Render the shaded depth of `scan`, with near points lighter."""
    log_depth, (near, far) = _compute_log_depth(scan), np.log(scan.depth_range).tolist()
    scale, offset = 254 / (far - near), 1 - near * 254 / (far - near)
    levels = cv2.addWeighted(log_depth, scale, log_depth, 0, offset, dtype=cv2.CV_8U)
    shading = _compute_shading(log_depth, scan.camera.focal_length) | ~scan.valid * np.uint8(255)
    colours = _apply_colormap(DEPTH_COLORMAP, levels, scan.valid)
    return cv2.multiply(colours, cv2.cvtColor(shading, cv2.COLOR_GRAY2RGBA), scale=1 / 255)


def draw_shading(scan: Scan) -> np.ndarray:
    """Render `scan` as a grey, shaded surface."""
    shading = _compute_shading(_compute_log_depth(scan), scan.camera.focal_length)
    return _apply_colormap(_GREY_COLORMAP, cv2.convertScaleAbs(shading, alpha=1.35, beta=-120), scan.valid)


def draw_plain(scan: Scan) -> np.ndarray:
    """Render the valid pixels of `scan` in one grey, so that all colour comes from the labels."""
    return _apply_colormap(_GREY_COLORMAP, np.full(scan.shape, _PLAIN_LEVEL, np.uint8), scan.valid)


def draw_image(scan: Scan) -> np.ndarray:
    """Render the colour or intensity image of `scan`, or its shading if it has no image."""
    if scan.picture is None:
        return draw_shading(scan)
    return cv2.cvtColor(scan.picture, cv2.COLOR_GRAY2RGBA if scan.picture.ndim == 2 else cv2.COLOR_RGB2RGBA)


def draw_normals(scan: Scan) -> np.ndarray:
    """Render the camera-frame normals of `scan` as a normal map."""
    colours = cv2.cvtColor(
        (compute_normals(scan) * np.array([127, -127, -127], np.float32) + 128).astype(np.uint8), cv2.COLOR_RGB2RGBA
    )
    colours[~scan.valid, :3] = BACKGROUND_COLOUR
    return colours


def draw_probability(source: PointSource, probability: np.ndarray) -> np.ndarray:
    """Render `probability`, from 0 to 1 in the shape of `source`, as a heat map over its valid points."""
    levels = cv2.convertScaleAbs(probability, alpha=255).reshape(source.shape)
    return _apply_colormap(PROBABILITY_COLORMAP, levels, source.valid)


DISPLAY_MODES: dict[str, Callable[[Scan], np.ndarray]] = {
    "depth": draw_depth,
    "picture": draw_image,
    "normals": draw_normals,
    "shading": draw_shading,
    "labels": draw_plain,
}


def get_instance_colour(instance_id: int) -> Colour:
    """Return the default colour of `instance_id`, which counts from 1."""
    return INSTANCE_COLOURS[(instance_id - 1) % len(INSTANCE_COLOURS)]


@lru_cache(maxsize=8)
def build_overlay_table(palette: Palette, opacity: float) -> np.ndarray:
    """Return the N x 4 premultiplied RGBA of each value in `palette`. The result is cached, so do not modify it."""
    table = palette.build_table(opacity)
    table[:, :3] = table[:, :3] * (table[:, 3:] / 255)
    return table


def blend_overlay(base: np.ndarray, values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the (..., 4) RGBA `base` with the (...) `values` composited over it, in the colours of `table`."""
    flat_values = values.ravel()
    if np.count_nonzero(flat_values) > _MIN_DENSE_FRACTION * len(flat_values):
        return _blend_pixels(base, flat_values, table)
    result = base.copy()
    indices = np.flatnonzero(flat_values != 0)
    if len(indices):
        pixels = result.view(np.uint32).ravel()
        pixels[indices] = _blend_pixels(pixels[indices].view(np.uint8), flat_values[indices], table).view(np.uint32)
    return result


def _blend_pixels(colours: np.ndarray, values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Composite all of the flat `values` over `colours`, zeros included."""
    table = table[: np.iinfo(values.dtype).max + 1]
    lookup_tables = table.view(np.int32), np.repeat(255 - table[:, 3:], 4, axis=1).view(np.int32)
    background = colours.reshape(1, -1, 4)
    result = np.empty_like(background)
    for start in range(0, len(values), _BLEND_CHUNK_SIZE):
        chunk = np.s_[:, start : start + _BLEND_CHUNK_SIZE]
        overlay, transparency = (
            cv2.LUT(values[None][chunk], lookup).view(np.uint8).reshape(1, -1, 4) for lookup in lookup_tables
        )
        cv2.add(cv2.multiply(background[chunk], transparency, scale=1 / 255), overlay, result[chunk])
    return result.reshape(colours.shape)


def draw_preview(scan: Scan, palette: Palette, values: np.ndarray) -> np.ndarray:
    """Return H x W x 3 RGB: the H x W `values` in the colours of `palette`, over the depth of `scan`."""
    return blend_overlay(draw_depth(scan), values, build_overlay_table(palette, _PREVIEW_OPACITY))[..., :3]


def compute_error_map(ground_truth: np.ndarray, predicted: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Return the uint8 category of `ERROR_COLOURS` at each element. All arrays have one shape."""
    has_instances = ground_truth.dtype == np.uint16
    unknown_value = UNKNOWN_PART if has_instances else UNKNOWN
    valid = np.ones(ground_truth.shape, bool) if valid is None else valid
    is_true, is_predicted = ground_truth > 0, (predicted > 0) & (predicted != unknown_value)
    errors = is_true.view(np.uint8) * np.uint8(_FALSE_NEGATIVE) + is_predicted.view(np.uint8) * np.uint8(
        _FALSE_POSITIVE
    )
    errors[errors == _FALSE_NEGATIVE + _FALSE_POSITIVE] = _TRUE_POSITIVE
    if has_instances:
        matches = match_instances(ground_truth, predicted, valid)
        matched_ids = np.zeros(UNKNOWN_PART + 1, np.uint16)
        matched_ids[matches.predicted_ids[matches.columns]] = matches.true_ids[matches.rows]
        is_mismatched = (
            (errors == _TRUE_POSITIVE) & (ground_truth < ANY_PART) & (matched_ids[predicted] != ground_truth)
        )
        indices = np.flatnonzero(is_mismatched)
        # A prediction that matches another instance has merged two. One that matches none was split off.
        errors.ravel()[indices] = np.where(matched_ids[predicted.ravel()[indices]] > 0, _MERGED, _SPLIT)
    return errors * (valid & (ground_truth != unknown_value))
