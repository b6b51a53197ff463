"""Selection of surfaces by their normals. Regions and `seed`, the clicked pixel, are flat pixel indices."""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals, fit_plane
from scanmend.app.editing.connectivity import (
    compute_edge_threshold,
    select_by_gradient,
    select_surface_component,
)
from scanmend.app.editing.layer_editor import EMPTY_INDICES

type _Selector = Callable[[Scan, int], np.ndarray]

_CROP_RADII = (160, 400)
"""Half sizes, in pixels, of the crops that are tried before the whole scan. Most parts fit the first."""
_CROP_MARGIN = 16
"""Normals are unreliable within this many pixels of a crop's border."""
_NORMAL_WINDOW_SIZE = 7
_PLANE_MAX_ANGLE_DEGREES = 15
"""The scatter that sensor noise causes in the normals of one plane."""


def select_smooth_surface(scan: Scan, seed: int, max_step_mm: float, max_angle_degrees: float) -> np.ndarray:
    """Return the smooth surface around `seed`.

    It grows over depth steps of at most `max_step_mm`, while normals are within `max_angle_degrees` of that of `seed`.
    """
    selector = partial(_grow_region, max_step=max_step_mm / 1000, max_angle_degrees=max_angle_degrees)
    return _select_in_smallest_crop(scan, seed, selector)


def select_plane(scan: Scan, seed: int, tolerance_mm: float, *, behind: bool) -> np.ndarray:
    """Return the points within `tolerance_mm` of the plane fitted around `seed`, or if `behind`, those beyond that."""
    selector = partial(
        _grow_region, max_step=compute_edge_threshold(scan, seed), max_angle_degrees=_PLANE_MAX_ANGLE_DEGREES
    )
    patch = _select_in_crop(scan, seed, _CROP_RADII[-1], selector)[0]
    if len(patch) < 3:
        return EMPTY_INDICES
    centroid, normal = fit_plane(scan, patch, 3)
    distances_mm = cv2.transform(scan.points, 1000 * np.append(normal, -centroid @ normal)[None]).reshape(scan.shape)
    is_selected = distances_mm > tolerance_mm if behind else np.abs(distances_mm) <= tolerance_mm
    return np.flatnonzero(is_selected & scan.valid)


def select_convex_segment(scan: Scan, seed: int) -> np.ndarray:
    """Return the convex surface segment that contains `seed`, which is usually one part."""
    from scanmend.app.editing.convex_segments import label_convex_segments

    def select_segment(crop: Scan, crop_seed: int) -> np.ndarray:
        segment_ids = label_convex_segments(crop)
        segment_id = segment_ids.flat[crop_seed]
        return np.flatnonzero(segment_ids == segment_id) if segment_id else select_surface_component(crop, crop_seed)

    return _select_in_smallest_crop(scan, seed, select_segment)


def _select_in_crop(scan: Scan, seed: int, radius: int, selector: _Selector) -> tuple[np.ndarray, bool]:
    """Run `selector` within `radius` pixels of `seed`. Return the region, and whether the crop truncates it."""
    row, column = divmod(seed, scan.shape[1])
    top, left = max(row - radius, 0), max(column - radius, 0)
    crop = scan.crop_region(slice(top, row + radius), slice(left, column + radius))
    rows, columns = np.divmod(selector(crop, (row - top) * crop.shape[1] + column - left), crop.shape[1])
    rows, columns = rows + top, columns + left
    reaches_border = np.maximum(np.abs(rows - row), np.abs(columns - column)).max(initial=0) > radius - _CROP_MARGIN
    return rows * scan.shape[1] + columns, bool(reaches_border) and crop.shape != scan.shape


def _select_in_smallest_crop(scan: Scan, seed: int, selector: _Selector) -> np.ndarray:
    """Run `selector` on crops of increasing size around `seed`, until one contains the whole region.

    Most regions are small, and computing the normals of a whole large scan would delay the gesture.
    """
    for radius in _CROP_RADII:
        region, is_truncated = _select_in_crop(scan, seed, radius, selector)
        if not is_truncated:
            return region
    return selector(scan, seed)


def _grow_region(scan: Scan, seed: int, *, max_step: float, max_angle_degrees: float) -> np.ndarray:
    """Grow from `seed` over depth steps of at most `max_step` metres, within `max_angle_degrees` of its normal."""
    normals = compute_normals(scan, _NORMAL_WINDOW_SIZE)
    cosines = cv2.transform(normals, normals.reshape(-1, 3)[seed, None]).reshape(scan.shape)
    is_aligned = cosines >= math.cos(math.radians(max_angle_degrees)) - 1e-5
    return select_by_gradient(scan.depth, is_aligned & scan.valid, seed, max_step)
