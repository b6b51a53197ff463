"""Patches: the points of one component within one square of `patch_size` pixels, which is 1 or `CELL_SIZE`.

The coarse stage classifies each patch by its first point. Detached artefacts are components of their own, so such a
mask is still exact to the pixel.
"""

import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE
from scanmend.inference.geometry.kernels import compiled


@compiled
def list_patches(labels: np.ndarray, cell_mask: np.ndarray, patch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """List the patches of H x W component `labels` in the cells of H/4 x W/4 `cell_mask`.

    Returns:
        The flat index of each patch's first point, and its point count.
    """
    height, width = labels.shape
    capacity = np.count_nonzero(cell_mask) * CELL_SIZE * CELL_SIZE
    first_indices = np.empty(capacity, np.int64)
    point_counts = np.empty(capacity, np.int32)
    patch_labels = np.empty(capacity, np.int32)
    patch_count = 0
    for row, column in np.argwhere(cell_mask):
        first_patch = patch_count
        for y in range(row * CELL_SIZE, min(row * CELL_SIZE + CELL_SIZE, height)):
            for x in range(column * CELL_SIZE, min(column * CELL_SIZE + CELL_SIZE, width)):
                label = labels[y, x]
                if not label:
                    continue
                patch = first_patch if patch_size == CELL_SIZE else patch_count
                while patch < patch_count and patch_labels[patch] != label:
                    patch += 1
                if patch == patch_count:
                    first_indices[patch] = y * width + x
                    patch_labels[patch] = label
                    point_counts[patch] = 0
                    patch_count += 1
                point_counts[patch] += 1
    return first_indices[:patch_count], point_counts[:patch_count]


@compiled
def count_masked_points(labels: np.ndarray, first_indices: np.ndarray, patch_size: int, mask: np.ndarray) -> np.ndarray:
    """Count the points of each patch that H x W `mask` contains."""
    counts = np.zeros(len(first_indices), np.int32)
    for patch, first_index in enumerate(first_indices):
        top, bottom, left, right = _get_patch_bounds(labels, first_index, patch_size)
        for y in range(top, bottom):
            for x in range(left, right):
                counts[patch] += mask[y, x] and labels[y, x] == labels.flat[first_index]
    return counts


@compiled
def render_patches(
    labels: np.ndarray,
    component_values: np.ndarray,
    first_indices: np.ndarray,
    patch_size: int,
    patch_values: np.ndarray,
) -> np.ndarray:
    """Return an H x W image in which each point has its patch's value, or else its component's."""
    image = np.empty(labels.shape, np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            image[y, x] = component_values[np.uint32(labels[y, x])]
    for patch, first_index in enumerate(first_indices):
        top, bottom, left, right = _get_patch_bounds(labels, first_index, patch_size)
        for y in range(top, bottom):
            for x in range(left, right):
                if labels[y, x] == labels.flat[first_index]:
                    image[y, x] = patch_values[patch]
    return image


@compiled
def _get_patch_bounds(labels: np.ndarray, index: int, patch_size: int) -> tuple[int, int, int, int]:
    """Return the top, bottom, left and right of the square that contains the pixel at flat `index`."""
    y, x = divmod(index, labels.shape[1])
    top, left = y - y % patch_size, x - x % patch_size
    return top, min(top + patch_size, labels.shape[0]), left, min(left + patch_size, labels.shape[1])
