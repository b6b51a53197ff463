"""Exact nearest-neighbour search between two organized point clouds.

Neighbouring pixels are close in space, so a bounding-box quadtree over the pixel grid needs no sorting, and a tile of
4 x 4 query points can traverse it together.
"""

import numpy as np

from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.inference.geometry.kernels import compiled, inlined

_TILE_SIZE = 4
_LANE_COUNT = _TILE_SIZE * _TILE_SIZE
_MISSING = 1e15
"""The sentinel coordinate of a missing point."""
_BAND_COUNT = 32


def compute_nearest_distances(
    points: np.ndarray, valid: np.ndarray, reference_points: np.ndarray, reference_valid: np.ndarray
) -> np.ndarray:
    """Return the H x W distances from H x W x 3 float32 `points` to the nearest of `reference_points`.

    A distance is negative if the point is further from the origin than its neighbour, and NaN if it is not `valid`.
    """
    leaves, boxes = _build_leaves(reference_points, reference_valid)
    levels = [boxes]
    while levels[-1].shape[:2] != (1, 1):
        levels.append(_merge_boxes(levels[-1]))
    level_shapes = np.array([level.shape[:2] for level in levels])
    level_offsets = np.cumsum([0, *level_shapes.prod(axis=1)])
    tree = np.concatenate([level.reshape(-1, 6) for level in levels])

    distances = np.full(valid.shape, np.nan, np.float32)
    band_height = _TILE_SIZE * (len(valid) // (_TILE_SIZE * _BAND_COUNT) + 1)

    def search_band(top: int) -> None:
        rows = slice(top, top + band_height)
        _search_tree(
            points[rows],
            valid[rows],
            leaves.reshape(-1, 3, _LANE_COUNT),
            tree,
            level_shapes,
            level_offsets,
            distances[rows],
        )

    list(parallel_map_strict(search_band, range(0, len(valid), band_height)))
    return distances


@compiled
def _build_leaves(points: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each tile's points as 3 x 16, and its bounding box as minimum x, y, z and maximum x, y, z."""
    height, width = valid.shape
    shape = -(-height // _TILE_SIZE), -(-width // _TILE_SIZE)
    leaves = np.full((*shape, 3, _LANE_COUNT), _MISSING, np.float32)
    boxes = np.full((*shape, 6), _MISSING, np.float32)
    boxes[..., 3:] = -_MISSING
    for y in range(height):
        for x in range(width):
            if valid[y, x]:
                row, column = y // _TILE_SIZE, x // _TILE_SIZE
                for axis in range(3):
                    value = leaves[row, column, axis, y % _TILE_SIZE * _TILE_SIZE + x % _TILE_SIZE] = points[y, x, axis]
                    boxes[row, column, axis] = min(boxes[row, column, axis], value)
                    boxes[row, column, 3 + axis] = max(boxes[row, column, 3 + axis], value)
    return leaves, boxes


def _merge_boxes(boxes: np.ndarray) -> np.ndarray:
    boxes = np.pad(boxes, ((0, len(boxes) % 2), (0, boxes.shape[1] % 2), (0, 0)), "edge")
    children = np.stack([boxes[row::2, column::2] for row in (0, 1) for column in (0, 1)])
    return np.concatenate([children[..., :3].min(axis=0), children[..., 3:].max(axis=0)], axis=2)


@compiled
def _search_tree(
    points: np.ndarray,
    valid: np.ndarray,
    leaves: np.ndarray,
    tree: np.ndarray,
    level_shapes: np.ndarray,
    level_offsets: np.ndarray,
    distances: np.ndarray,
) -> None:
    height, width = valid.shape
    xs, ys, zs = np.zeros(_LANE_COUNT, np.float32), np.zeros(_LANE_COUNT, np.float32), np.zeros(_LANE_COUNT, np.float32)
    min_squared = np.empty(_LANE_COUNT, np.float32)  # squared distances, or -1 where a lane has no point
    nearest_indices = np.zeros(_LANE_COUNT, np.int32)
    stack = np.empty((4 * len(level_shapes) + 1, 3), np.int64)
    for top in range(0, height, _TILE_SIZE):
        for left in range(0, width, _TILE_SIZE):
            for lane in range(_LANE_COUNT):
                y, x = top + lane // _TILE_SIZE, left + lane % _TILE_SIZE
                min_squared[lane] = -1
                if y < height and x < width and valid[y, x]:
                    xs[lane], ys[lane], zs[lane] = points[y, x, 0], points[y, x, 1], points[y, x, 2]
                    min_squared[lane] = np.float32(1e32)

            # The previous tile's neighbour gives a tight initial bound, which prunes most of the tree.
            _search_leaf(
                xs,
                ys,
                zs,
                leaves,
                min(nearest_indices[_TILE_SIZE - 1] // _LANE_COUNT + 1, len(leaves) - 1),
                min_squared,
                nearest_indices,
            )
            stack[0, 0], stack[0, 1], stack[0, 2] = len(level_shapes) - 1, 0, 0
            stack_size = 1
            while stack_size:
                stack_size -= 1
                level, row, column = stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2]
                node = level_offsets[level] + row * level_shapes[level, 1] + column
                if not _may_contain_closer_point(xs, ys, zs, tree, node, min_squared):
                    continue
                if level == 0:
                    _search_leaf(xs, ys, zs, leaves, node, min_squared, nearest_indices)
                    continue
                # Push the child closest to the current neighbour last, so that it is visited first.
                nearest_row, nearest_column = divmod(nearest_indices[_TILE_SIZE + 1] // _LANE_COUNT, level_shapes[0, 1])
                row_bit, column_bit = (
                    int(nearest_row >> (level - 1) > 2 * row),
                    int(nearest_column >> (level - 1) > 2 * column),
                )
                for child in range(3, -1, -1):
                    child_row, child_column = 2 * row + (child >> 1 ^ row_bit), 2 * column + (child & 1 ^ column_bit)
                    if child_row < level_shapes[level - 1, 0] and child_column < level_shapes[level - 1, 1]:
                        stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2] = (
                            level - 1,
                            child_row,
                            child_column,
                        )
                        stack_size += 1

            for lane in range(_LANE_COUNT):
                if min_squared[lane] >= 0:
                    leaf, slot = divmod(nearest_indices[lane], _LANE_COUNT)
                    dot_product = (
                        (leaves[leaf, 0, slot] - xs[lane]) * xs[lane]
                        + (leaves[leaf, 1, slot] - ys[lane]) * ys[lane]
                        + (leaves[leaf, 2, slot] - zs[lane]) * zs[lane]
                    )
                    distances[top + lane // _TILE_SIZE, left + lane % _TILE_SIZE] = np.sqrt(min_squared[lane]) * (
                        -1 if dot_product < 0 else 1
                    )


@inlined
def _may_contain_closer_point(
    xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, tree: np.ndarray, node: int, min_squared: np.ndarray
) -> bool:
    min_x, min_y, min_z, max_x, max_y, max_z = (
        tree[node, 0],
        tree[node, 1],
        tree[node, 2],
        tree[node, 3],
        tree[node, 4],
        tree[node, 5],
    )
    closer_mask = 0
    for lane in range(len(min_squared)):
        x = xs[lane] - min(max(xs[lane], min_x), max_x)
        y = ys[lane] - min(max(ys[lane], min_y), max_y)
        z = zs[lane] - min(max(zs[lane], min_z), max_z)
        closer_mask |= x * x + y * y + z * z < min_squared[lane]
    return closer_mask > 0


@inlined
def _search_leaf(
    xs: np.ndarray,
    ys: np.ndarray,
    zs: np.ndarray,
    leaves: np.ndarray,
    leaf: int,
    min_squared: np.ndarray,
    nearest_indices: np.ndarray,
) -> None:
    for slot in range(_LANE_COUNT):
        x, y, z = leaves[leaf, 0, slot], leaves[leaf, 1, slot], leaves[leaf, 2, slot]
        point_index = np.int32(leaf * _LANE_COUNT + slot)
        for lane in range(len(min_squared)):
            squared = (xs[lane] - x) ** 2 + (ys[lane] - y) ** 2 + (zs[lane] - z) ** 2
            nearest_indices[lane] = point_index if squared < min_squared[lane] else nearest_indices[lane]
            min_squared[lane] = min(squared, min_squared[lane])
