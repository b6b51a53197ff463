"""The base colours of a point cloud in each display mode. The 3D view shades them."""

import cv2
import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud
from scanmend.app.visualization.overlays import DEPTH_COLORMAP

_GREY = (170, 170, 170, 255)
_NORMAL_SAMPLE_SIZE = 12
_LEAVES_PER_CHUNK = 8192


def draw_cloud(cloud: PointCloud, display_mode: str, view_direction: np.ndarray) -> np.ndarray:
    """Return N x 4 uint8 RGBA for a key of `DISPLAY_MODES`. Depth is measured along the unit `view_direction`."""
    if display_mode == "depth":
        return _draw_depth(cloud, view_direction)
    if display_mode == "picture" and cloud.colours is not None:
        return cv2.cvtColor(cloud.colours[None], cv2.COLOR_RGB2RGBA)[0]
    return _draw_normals(cloud) if display_mode == "normals" else _draw_grey(cloud)


def _draw_grey(cloud: PointCloud) -> np.ndarray:
    return np.full(cloud.shape, np.array(_GREY, np.uint8).view(np.uint32)[0]).view(np.uint8).reshape(-1, 4)


def _draw_depth(cloud: PointCloud, axis: np.ndarray) -> np.ndarray:
    if not len(sample := cloud.sampled_points):
        return _draw_grey(cloud)
    near, far = np.percentile(sample @ axis, (1, 99))
    scale = 254 / max(far - near, (cloud.bounds[1] - cloud.bounds[0]).max() / 10, 1e-9)
    weights, offset = (axis * scale).astype(np.float32), np.float32(1 - near * scale)
    colours, table = np.empty(cloud.shape, np.uint32), DEPTH_COLORMAP.view(np.uint32).ravel()
    for chunk in iterate_chunks(len(colours), CHUNK_SIZE):
        levels = (cloud.points[chunk] @ weights + offset).clip(1, 255).astype(np.uint8)
        colours[chunk] = table.take(levels)
    return colours.view(np.uint8).reshape(-1, 4)


def _draw_normals(cloud: PointCloud) -> np.ndarray:
    """Colour by the magnitudes of the normal of each k-d tree leaf, since a cloud does not determine their signs."""
    from scanmend.inference.geometry.kd_tree import build_kd_tree
    from scanmend.inference.geometry.normals import fit_normals

    colours, tree = _draw_grey(cloud), build_kd_tree(cloud.points, cloud.valid)
    leaf_ranges = np.unique(tree.leaf_ranges, axis=0)
    for first_leaf in range(0, len(leaf_ranges) if len(tree.records) else 0, _LEAVES_PER_CHUNK):
        starts, stops = leaf_ranges[first_leaf : first_leaf + _LEAVES_PER_CHUNK].T
        positions = starts[:, None] + np.arange(_NORMAL_SAMPLE_SIZE) * (stops - starts)[:, None] // _NORMAL_SAMPLE_SIZE
        leaf_colours = (55 + 200 * np.abs(fit_normals(tree.records[positions, :3])[0])).astype(np.uint8)
        colours[tree.indices[starts[0] : stops[-1]], :3] = np.repeat(leaf_colours, stops - starts, axis=0)
    return colours
