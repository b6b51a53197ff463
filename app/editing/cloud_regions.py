"""Selection of regions in a point cloud. Regions and `seed`, the clicked point, are point indices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud, sample_indices
from scanmend.app.core.surface_geometry import fit_plane
from scanmend.app.editing.layer_editor import EMPTY_INDICES
from scanmend.app.editing.surface_graph import SurfaceGraph

DEFAULT_MAX_GAP_IN_SPACINGS = 3.0
_BALL_RADII_IN_SPACINGS = (100, 500)
"""The neighbourhoods of the seed that are tried before the whole cloud. Most regions fit the first."""
_MAX_REGION_RADIUS_RATIO = 0.85
"""A region that extends beyond this fraction of a ball's radius may continue outside the ball."""
_PLANE_MAX_ANGLE_DEGREES = 15
_PLANE_OUTLIER_FACTOR = 3
_PLANE_SAMPLE_SIZE = 100_000
_PLANE_REFIT_COUNT = 3


@dataclass(frozen=True, eq=False)
class CloudRegions:
    """The `RegionSelector` of `cloud`. It uses all points, whether or not they are visible."""

    cloud: PointCloud
    eye: np.ndarray
    """The position from which the user sees the seed. It determines the outside of a surface."""
    max_gap_in_spacings: float = DEFAULT_MAX_GAP_IN_SPACINGS
    """Points are connected by steps of at most this many point spacings."""

    def select_component(self, seed: int, region: np.ndarray | None = None) -> np.ndarray:
        from scanmend.inference.geometry.kd_tree import build_kd_tree

        if region is None:
            return self._select_in_smallest_ball(seed, self.cloud.valid, partial(self._select_connected, seed))
        region = np.union1d(region, seed)
        tree = build_kd_tree(self.cloud.get_points_at(region), self.cloud.valid[region])
        return region[tree.select_component(int(np.searchsorted(region, seed)), self._max_gap)]

    def select_same_label(
        self, values: np.ndarray, seed: int, *, stop_at_edges: bool, include_holes: bool
    ) -> np.ndarray:
        mask = (values == values[seed]) & self.cloud.valid
        return self._select_in_smallest_ball(seed, mask, partial(self._select_connected, seed))

    def select_smooth_surface(self, seed: int, max_step_mm: float, max_angle_degrees: float) -> np.ndarray:
        return self._select_on_graph(
            seed, lambda graph, node: graph.grow_smooth_region(node, max_step_mm / 1000, max_angle_degrees)
        )

    def select_convex_segment(self, seed: int) -> np.ndarray:
        return self._select_on_graph(seed, lambda graph, node: graph.grow_convex_region(node, self.eye))

    def select_plane(self, seed: int, tolerance_mm: float, *, behind: bool) -> np.ndarray:
        cloud, tolerance = self.cloud, tolerance_mm / 1000
        ball = self._compute_ball(seed, _BALL_RADII_IN_SPACINGS[0]) & cloud.valid
        graph = SurfaceGraph.from_cloud(cloud, ball)
        nodes = graph.grow_smooth_region(
            graph.find_node(cloud.points[seed]), graph.voxel_size, _PLANE_MAX_ANGLE_DEGREES
        )
        if len(patch := graph.select_points(cloud, ball, nodes)) < 3:
            return EMPTY_INDICES
        centroid, normal = fit_plane(cloud, patch, _PLANE_OUTLIER_FACTOR)
        # A small error in the patch's tilt grows with distance, so the plane is refitted to all of its inliers.
        sample = sample_indices(cloud.valid, _PLANE_SAMPLE_SIZE)
        for _ in range(_PLANE_REFIT_COUNT):
            inliers = sample[np.abs((cloud.get_points_at(sample) - centroid) @ normal) <= tolerance]
            if len(inliers) >= len(patch) * len(sample) / np.count_nonzero(cloud.valid) / 2 + 3:
                centroid, normal = fit_plane(cloud, inliers, _PLANE_OUTLIER_FACTOR)
        normal = np.copysign(1, normal @ (centroid - self.eye)) * normal
        offset, normal = np.float32(centroid @ normal), normal.astype(np.float32)

        def is_selected(points: np.ndarray) -> np.ndarray:
            distances = points @ normal - offset
            return (distances > tolerance) if behind else (np.abs(distances) <= tolerance)

        return _list_indices(self._compute_mask(is_selected) & cloud.valid)

    def find_nearest(self, region: np.ndarray, seed: int) -> int:
        return int(region[np.square(self.cloud.get_points_at(region) - self.cloud.points[seed]).sum(axis=1).argmin()])

    @property
    def _max_gap(self) -> float:
        return self.max_gap_in_spacings * self.cloud.point_spacing

    def _select_connected(self, seed: int, mask: np.ndarray) -> np.ndarray:
        from scanmend.inference.geometry.kd_tree import build_kd_tree

        # A temporary tree of the masked points is quick for a small region, and frees its memory after a large one.
        component_ids = build_kd_tree(self.cloud.points, mask).label_components(self._max_gap)
        return _list_indices((component_ids == component_ids[seed]) & mask)

    def _select_on_graph(self, seed: int, grow_region: Callable[[SurfaceGraph, int], np.ndarray]) -> np.ndarray:
        """Select the points of the nodes in the mask that `grow_region` returns for a graph and its seed node."""

        def select_points(mask: np.ndarray) -> np.ndarray:
            graph = SurfaceGraph.from_cloud(self.cloud, mask)
            return graph.select_points(self.cloud, mask, grow_region(graph, graph.find_node(self.cloud.points[seed])))

        return self._select_in_smallest_ball(seed, self.cloud.valid, select_points)

    def _select_in_smallest_ball(
        self, seed: int, mask: np.ndarray, select_points: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Call `select_points` with `mask` in ever larger balls around `seed`, until one contains the whole region."""
        for radius in _BALL_RADII_IN_SPACINGS:
            ball = self._compute_ball(seed, radius) & mask
            region = select_points(ball)
            offsets = self.cloud.get_points_at(region) - self.cloud.points[seed]
            max_distance = min(_MAX_REGION_RADIUS_RATIO * radius, radius - self.max_gap_in_spacings)
            is_inside = (np.linalg.norm(offsets, axis=1) < max_distance * self.cloud.point_spacing).all()
            if is_inside or np.count_nonzero(ball) == np.count_nonzero(mask):
                return region
        return select_points(mask)

    def _compute_ball(self, seed: int, radius_in_spacings: float) -> np.ndarray:
        centre, squared_radius = self.cloud.points[seed], (radius_in_spacings * self.cloud.point_spacing) ** 2
        return self._compute_mask(
            lambda points: sum(np.square(points[:, axis] - centre[axis]) for axis in range(3)) <= squared_radius
        )

    def _compute_mask(self, predicate: Callable[[np.ndarray], np.ndarray | bool]) -> np.ndarray:
        """Evaluate `predicate` on all points, in chunks, so that no temporary array has the size of the cloud."""
        mask = np.empty(self.cloud.shape, bool)
        for chunk in iterate_chunks(len(mask), CHUNK_SIZE):
            mask[chunk] = predicate(self.cloud.points[chunk])
        return mask


def _list_indices(mask: np.ndarray) -> np.ndarray:
    """Return the int32 indices at which `mask` is true, without an int64 copy of them."""
    chunks = iterate_chunks(len(mask), CHUNK_SIZE)
    return np.concatenate([np.flatnonzero(mask[chunk]).astype(np.int32) + chunk.start for chunk in chunks])
