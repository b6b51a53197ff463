"""Selection of voxels in a cubic grid that is indexed by x, y and z."""

import numpy as np

from scanmend.app.editing.layer_editor import EMPTY_INDICES


def cast_ray(grid: np.ndarray, origin: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the (x, y, z) index of the first occupied voxel on a ray and of its predecessor, or None for a miss.

    `origin` and `direction` are in the frame where `grid` is the unit cube around 0. The predecessor can be outside it.
    """
    resolution = len(grid)
    start, direction = (origin + 0.5) * resolution, np.where(direction == 0, 1e-12, direction)
    crossings = np.sort(((np.arange(-1, resolution + 2)[:, None] - start) / direction).ravel().clip(0, 1e6))
    voxels = np.floor(start + (crossings[1:] + crossings[:-1])[:, None] / 2 * direction).astype(np.int64)
    steps_in_grid = np.flatnonzero(((voxels >= 0) & (voxels < resolution)).all(axis=1))
    hit_steps = steps_in_grid[grid[*voxels[steps_in_grid].T] > 0]
    return (voxels[hit_steps[0]], voxels[max(hit_steps[0] - 1, 0)]) if len(hit_steps) else None


def select_ball(resolution: int, centre: np.ndarray, diameter: int) -> np.ndarray:
    """Return the flat indices of a ball of `diameter` voxels around the (x, y, z) index `centre`, within the grid."""
    offsets = np.indices((diameter | 1,) * 3).reshape(3, -1).T - diameter // 2
    voxels = centre + offsets[np.square(offsets).sum(axis=1) <= diameter**2 / 4]
    is_in_grid = ((voxels >= 0) & (voxels < resolution)).all(axis=1)
    return np.ravel_multi_index(tuple(voxels[is_in_grid].T), (resolution,) * 3)


def select_component(grid: np.ndarray, seed: int) -> np.ndarray:
    """Return the flat indices of the 26-connected occupied component of `grid` that contains the flat index `seed`."""
    from scipy import ndimage

    component_ids = ndimage.label(grid, np.ones((3, 3, 3)))[0].ravel()
    return np.flatnonzero(component_ids == component_ids[seed]) if component_ids[seed] else EMPTY_INDICES


def get_slice_indices(resolution: int, axis: int, slice_index: int, up: np.ndarray) -> np.ndarray:
    """Return the flat voxel index at each pixel of the square slice `slice_index` along `axis`.

    The 3D direction `up` points to the top of the image, unless the slice is perpendicular to it.
    """
    slice_axes, up_axis = [index for index in range(3) if index != axis], int(np.abs(up).argmax())
    row_axis = up_axis if up_axis in slice_axes else slice_axes[1]
    (column_axis,) = set(slice_axes) - {row_axis}
    columns, strides = np.arange(resolution), (resolution * resolution, resolution, 1)
    rows = columns[::-1] if up[row_axis] > 0 else columns
    return slice_index * strides[axis] + rows[:, None] * strides[row_axis] + columns * strides[column_axis]
