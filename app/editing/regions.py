"""The interface through which tools select regions by geometry, on a scan's grid or in a point cloud."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.editing import connectivity, region_growing, selection


class RegionSelector(Protocol):
    """Regions and `seed`, the clicked point, are flat indices. Its methods may run on a worker thread."""

    def select_component(self, seed: int, region: np.ndarray | None = None) -> np.ndarray:
        """Return the valid points that no gap separates from `seed`, within `region` and `seed` if it is given."""

    def select_same_label(
        self, values: np.ndarray, seed: int, *, stop_at_edges: bool, include_holes: bool
    ) -> np.ndarray:
        """Return the connected points that have the label of `seed` in `values`.

        On a grid, `stop_at_edges` ends the region at depth edges, and `include_holes` adds the pixels without depth.
        """

    def select_smooth_surface(self, seed: int, max_step_mm: float, max_angle_degrees: float) -> np.ndarray:
        """Return the surface without a step above `max_step_mm`, within `max_angle_degrees` of the seed's normal."""

    def select_convex_segment(self, seed: int) -> np.ndarray:
        """Return the points that no gap or concave crease separates from `seed`, which are usually one part."""

    def select_plane(self, seed: int, tolerance_mm: float, *, behind: bool) -> np.ndarray:
        """Return the points within `tolerance_mm` of the plane around `seed`, or if `behind`, those beyond that."""

    def find_nearest(self, region: np.ndarray, seed: int) -> int:
        """Return the element of `region` that is nearest to `seed`."""


@dataclass(frozen=True, eq=False)
class ScanRegions:
    """The `RegionSelector` of `scan`."""

    scan: Scan

    def select_component(self, seed: int, region: np.ndarray | None = None) -> np.ndarray:
        region = None if region is None else np.append(region, seed)
        return connectivity.select_surface_component(self.scan, seed, region)

    def select_same_label(
        self, values: np.ndarray, seed: int, *, stop_at_edges: bool, include_holes: bool
    ) -> np.ndarray:
        return connectivity.flood_fill(
            self.scan, values, seed, stop_at_edges=stop_at_edges, include_holes=include_holes
        )

    def select_smooth_surface(self, seed: int, max_step_mm: float, max_angle_degrees: float) -> np.ndarray:
        return region_growing.select_smooth_surface(self.scan, seed, max_step_mm, max_angle_degrees)

    def select_convex_segment(self, seed: int) -> np.ndarray:
        return region_growing.select_convex_segment(self.scan, seed)

    def select_plane(self, seed: int, tolerance_mm: float, *, behind: bool) -> np.ndarray:
        return region_growing.select_plane(self.scan, seed, tolerance_mm, behind=behind)

    def find_nearest(self, region: np.ndarray, seed: int) -> int:
        return selection.find_nearest_pixel(region, seed, self.scan.shape[1])
