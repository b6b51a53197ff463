"""A downsampled neighbourhood graph of a point cloud's surface, with normals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud, sample_indices

if TYPE_CHECKING:
    from scanmend.inference.geometry.kd_tree import KdTree

_MAX_SAMPLE_SIZE = 400_000
_MAX_NODE_COUNT = 60_000
_NEIGHBOUR_COUNT = 14
_VOXEL_SIZE_IN_SPACINGS = 1.5
_VOXEL_GROWTH_FACTOR = 1.5
_MAX_COARSENING_COUNT = 6
_MAX_SURFACE_VARIATION = 0.02
"""The median ratio of a neighbourhood's smallest eigenvalue to their sum, above which noise dominates the normals."""
_MAX_EDGE_LENGTH_IN_VOXELS = 3
_MIN_CREASE_ANGLE = 0.3
"""The concave change of the normal along an edge, approximately in radians, at which two parts meet."""
_CREASE_DILATION_COUNT = 4


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """M voxel centroids, each with K neighbours. Create one with `from_cloud`."""

    points: np.ndarray
    """M x 3, in metres."""
    normals: np.ndarray
    """M x 3 unit vectors of arbitrary sign."""
    neighbours: np.ndarray
    """M x K node indices. A node's own index replaces a neighbour that is too distant."""
    tree: KdTree
    voxel_size: float

    @classmethod
    def from_cloud(cls, cloud: PointCloud, mask: np.ndarray) -> Self:
        """Build the graph of the points in the boolean `mask`. The voxels grow until they exceed the noise."""
        from scanmend.inference.geometry.kd_tree import build_kd_tree
        from scanmend.inference.geometry.normals import fit_normals

        sample = cloud.get_points_at(sample_indices(mask, _MAX_SAMPLE_SIZE))
        voxel_size = _VOXEL_SIZE_IN_SPACINGS * cloud.point_spacing * np.sqrt(np.count_nonzero(mask) / len(sample))
        while len(points := _average_voxels(sample, voxel_size)) > _MAX_NODE_COUNT:
            voxel_size *= _VOXEL_GROWTH_FACTOR
        for _ in range(_MAX_COARSENING_COUNT):
            tree = build_kd_tree(points, np.ones(len(points), bool))
            distances, neighbours = tree.find_nearest(points, _NEIGHBOUR_COUNT)
            is_near = distances <= _MAX_EDGE_LENGTH_IN_VOXELS * voxel_size
            neighbours = np.where(is_near, neighbours, np.arange(len(points))[:, None])
            normals, variations = fit_normals(points[neighbours])
            graph = cls(points, normals, neighbours, tree, float(voxel_size))
            if np.median(variations) <= _MAX_SURFACE_VARIATION:
                break
            voxel_size *= _VOXEL_GROWTH_FACTOR
            points = _average_voxels(sample, voxel_size)
        return graph

    def find_node(self, point: np.ndarray) -> int:
        """Return the index of the node that is nearest to `point`."""
        return int(self.tree.find_nearest(point[None])[1][0, 0])

    def grow_smooth_region(self, seed_node: int, max_step: float, max_angle_degrees: float) -> np.ndarray:
        """Return the mask of the connected nodes whose normals are within `max_angle_degrees` of that of `seed_node`.

        `max_step` limits the offset between neighbours along that normal, in metres.
        """
        seed_normal = self.normals[seed_node]
        is_aligned = np.abs(self.normals @ seed_normal) >= np.cos(np.radians(max_angle_degrees)) - 1e-5
        heights = self.points @ seed_normal
        is_continuous = np.abs(heights[self.neighbours] - heights[:, None]) <= max_step
        component_ids = self._label_components(is_continuous & is_aligned[self.neighbours] & is_aligned[:, None])
        return component_ids == component_ids[seed_node]

    def grow_convex_region(self, seed_node: int, eye: np.ndarray) -> np.ndarray:
        """Return the mask of the nodes that no gap or concave crease separates from `seed_node`.

        `eye` is a position from which `seed_node` is visible, which distinguishes the outside of the surface.
        """
        normals = self._orient_normals(seed_node, eye)
        chords = self.points[self.neighbours] - self.points[:, None]
        convexities = np.einsum("ijk,ijk->ij", chords, normals[self.neighbours] - normals[:, None])
        is_smooth = (convexities >= -_MIN_CREASE_ANGLE * np.linalg.norm(chords, axis=2)).all(axis=1)
        segment_ids = self._label_components(is_smooth[self.neighbours] & is_smooth[:, None])
        segment_ids[~is_smooth] = -1
        for _ in range(_CREASE_DILATION_COUNT):  # each node of a crease joins the segment of its nearest neighbour
            neighbour_ids = segment_ids[self.neighbours]
            segment_ids = neighbour_ids[np.arange(len(segment_ids)), (neighbour_ids >= 0).argmax(axis=1)]
        if segment_ids[seed_node] < 0:
            segment_ids = self._label_components((segment_ids[self.neighbours] < 0) & (segment_ids[:, None] < 0))
        return segment_ids == segment_ids[seed_node]

    def select_points(self, cloud: PointCloud, mask: np.ndarray, node_mask: np.ndarray) -> np.ndarray:
        """Return the indices of the points in `mask` whose nearest node is close, and is in `node_mask`."""
        max_distance = _MAX_EDGE_LENGTH_IN_VOXELS / 2 * self.voxel_size
        nodes = self.points[node_mask]
        lower, upper = nodes.min(axis=0) - max_distance, nodes.max(axis=0) + max_distance
        selections = []
        for chunk in iterate_chunks(len(mask), CHUNK_SIZE):
            indices = np.flatnonzero(mask[chunk]).astype(np.int32) + chunk.start
            points = cloud.get_points_at(indices)
            is_inside = ((points >= lower) & (points <= upper)).all(axis=1)
            distances, nearest_nodes = self.tree.find_nearest(points[is_inside])
            selections.append(indices[is_inside][node_mask[nearest_nodes[:, 0]] & (distances[:, 0] <= max_distance)])
        return np.concatenate(selections)

    def _label_components(self, has_edge: np.ndarray) -> np.ndarray:
        """Return each node's connected component over the M x K edges at which `has_edge` is true."""
        from scipy.sparse import coo_array, csgraph

        edges = np.nonzero(has_edge)[0], self.neighbours[has_edge]
        matrix = coo_array((np.ones(len(edges[0])), edges), shape=(len(self.points),) * 2)
        return csgraph.connected_components(matrix, directed=False)[1]

    def _orient_normals(self, seed_node: int, eye: np.ndarray) -> np.ndarray:
        """Return the normals with signs propagated from `seed_node` over a minimum spanning tree (Hoppe, 1992)."""
        from scipy.sparse import coo_array, csgraph

        node_count, neighbour_count = self.neighbours.shape
        weights = 2 - np.abs(np.einsum("ijk,ik->ij", self.normals[self.neighbours], self.normals))
        edges = np.repeat(np.arange(node_count), neighbour_count), self.neighbours.ravel()
        spanning_tree = csgraph.minimum_spanning_tree(coo_array((weights.ravel(), edges), shape=(node_count,) * 2))
        parents = csgraph.breadth_first_order(spanning_tree, seed_node, directed=False)[1]
        parents = np.where(parents < 0, np.arange(node_count), parents)
        is_flipped = np.einsum("ij,ij->i", self.normals, self.normals[parents]) < 0
        for _ in range(node_count.bit_length()):  # pointer jumping accumulates the flips up to the root
            is_flipped, parents = is_flipped ^ is_flipped[parents], parents[parents]
        is_flipped ^= self.normals[seed_node] @ (eye - self.points[seed_node]) < 0
        return np.where(is_flipped[:, None], -self.normals, self.normals)


def _average_voxels(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return the M x 3 float32 centroids of the N x 3 `points` in each occupied voxel."""
    # Wrapping at 21 bits an axis can only merge voxels that are two million apart.
    x, y, z = np.floor(points.T / voxel_size).astype(np.int64) & 0x1FFFFF
    voxel_indices, counts = np.unique(x << 42 | y << 21 | z, return_inverse=True, return_counts=True)[1:]
    return np.column_stack([np.bincount(voxel_indices, column) / counts for column in points.T]).astype(np.float32)
