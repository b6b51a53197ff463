"""Split the predicted foreground into fragments along the predicted boundaries."""

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled, find_root

_MAX_SEED_BOUNDARY_PROBABILITY = 0.05
_MAX_MERGE_BOUNDARY_PROBABILITY = 0.25
_MIN_REGION_PIXELS = 6
"""A smaller region without a seed merges with a neighbour, whatever the boundary probability."""


def compute_boundary_map(maps: np.ndarray) -> np.ndarray:
    """Return the H x W maximum boundary probability over the four edges of each pixel, from 5 x H x W `maps`."""
    boundary = np.maximum(maps[1], maps[2])
    np.maximum(boundary[:, 1:], maps[1, :, :-1], out=boundary[:, 1:])
    np.maximum(boundary[1:], maps[2, :-1], out=boundary[1:])
    return boundary


def split_foreground(maps: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Split the H x W mask `foreground` into regions, and return H x W region ids with 0 for background.

    `maps` is 5 x H x W: probabilities of foreground, of a boundary to the right and of one below; then centre offsets.
    """
    # Seeds keep a margin from boundaries, so that a small gap in a boundary does not merge two parts irreversibly.
    is_interior = cv2.dilate(compute_boundary_map(maps), np.ones((3, 3), np.uint8)) < _MAX_SEED_BOUNDARY_PROBABILITY
    seed_count, seeds = cv2.connectedComponents((foreground & is_interior).view(np.uint8), connectivity=4)
    return _run_watershed(seeds, seed_count, foreground, maps[1], maps[2])


@compiled
def _run_watershed(
    seeds: np.ndarray, seed_count: int, foreground: np.ndarray, right_boundary: np.ndarray, lower_boundary: np.ndarray
) -> np.ndarray:
    """Grow `seeds` over the pixel graph in order of edge weight. Thin parts have no seed, and form new regions."""
    height, width = seeds.shape
    nodes, node_count = seeds.copy(), seed_count
    for y in range(height):
        for x in range(width):
            if foreground[y, x] and not seeds[y, x]:
                nodes[y, x] = node_count
                node_count += 1
    edges, weights, edge_count = np.empty((4 * node_count, 2), np.int32), np.empty(4 * node_count, np.float32), 0
    for y in range(height):
        for x in range(width):
            for v, u, weight in ((y, x + 1, right_boundary[y, x]), (y + 1, x, lower_boundary[y, x])):
                if nodes[y, x] and v < height and u < width and nodes[v, u] and nodes[v, u] != nodes[y, x]:
                    edges[edge_count, 0], edges[edge_count, 1], weights[edge_count] = nodes[y, x], nodes[v, u], weight
                    edge_count += 1
    parents, sizes = np.arange(node_count, dtype=np.int32), np.ones(node_count, np.int32)
    for edge in np.argsort(weights[:edge_count]):
        first_root, second_root = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        low, high = min(first_root, second_root), max(first_root, second_root)
        is_small = sizes[high] < _MIN_REGION_PIXELS or (low >= seed_count and sizes[low] < _MIN_REGION_PIXELS)
        if low != high and high >= seed_count and (is_small or weights[edge] < _MAX_MERGE_BOUNDARY_PROBABILITY):
            parents[high] = low
            sizes[low] += sizes[high]
    for y in range(height):
        for x in range(width):
            nodes[y, x] = find_root(parents, nodes[y, x])
    return nodes
