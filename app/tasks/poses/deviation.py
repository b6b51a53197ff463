"""The deviation of each posed part from its CAD surface, and its verdict against a tolerance."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import cv2
import numpy as np

from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.layer import Pose, get_poses
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.rendering import render_pose
from scanmend.inference.label_values import ARTEFACT

MIN_POINT_COUNT = 100
MIN_COVERAGE = 0.5
FILTER_SIZE = 5
"""The edge length in pixels of the median filter that separates defects from noise."""
EDGE_MARGIN_PIXELS = 2
"""Pixels this close to a depth edge can see either surface, or a mixture of both."""
SEARCH_DISTANCE_RATIO = 0.1
"""A point that is further from the surface than this fraction of the diameter is on another object."""
MIN_DETACHED_POINT_COUNT = 36
"""A smaller patch at a depth step from all its neighbours is speckle. A pit that narrow would be in shadow."""
_DETACHED_STEP_FOOTPRINTS = 5.0
_DEPTH_EDGE_FOOTPRINTS = 6
"""The depth range within 3 x 3 pixels, in pixel footprints, above which a surface has a step or is seen edge-on."""


class Verdict(StrEnum):
    """The result of inspecting one part. The values are stored in JSON."""

    PASS = "pass"
    FAIL = "fail"
    INSUFFICIENT = "insufficient data"


@dataclass(frozen=True, eq=False)
class PartDeviation:
    """The deviation of the part at `pose`. The arrays cover `window` of the scan, and lengths are in metres."""

    pose: Pose
    name: str
    window: tuple[slice, slice]
    mask: np.ndarray
    """The visible pixels."""
    distances: np.ndarray
    """Signed distances: positive outside the mesh, NaN where unknown, and -inf where the scan sees through it."""
    search_distance: float
    coverage: float
    """The fraction of the silhouette, without its edges, that has distances."""

    @cached_property
    def known_distances(self) -> np.ndarray:
        """The entries of `distances` that are not NaN, as a flat array."""
        return self.distances[~np.isnan(self.distances)]

    @property
    def deviation(self) -> float | None:
        """The median-filtered distance of the largest magnitude: -inf if material is missing, None if unknown."""
        return self._extremum[0] if self._extremum else None

    @property
    def deviation_pixel(self) -> tuple[int, int] | None:
        """The (column, row) of `deviation` in the scan."""
        return self._extremum[1] if self._extremum else None

    @cached_property
    def _extremum(self) -> tuple[float, tuple[int, int]] | None:
        rows, columns = np.nonzero(~np.isnan(self.distances))
        if not len(rows):
            return None
        padded = np.pad(self.distances, FILTER_SIZE // 2, constant_values=np.nan)
        patches = np.lib.stride_tricks.sliding_window_view(padded, (FILTER_SIZE, FILTER_SIZE))
        values = np.sort(patches[rows, columns].reshape(-1, FILTER_SIZE**2), axis=1)  # NaN sorts last
        counts = np.count_nonzero(~np.isnan(values), axis=1)
        medians = values[np.arange(len(values)), counts // 2]
        magnitudes = np.where(2 * counts > FILTER_SIZE**2, np.abs(medians), -1)
        if magnitudes[index := magnitudes.argmax()] < 0:
            return None
        pixel = int(columns[index] + self.window[1].start), int(rows[index] + self.window[0].start)
        return float(medians[index]), pixel

    @property
    def rms(self) -> float | None:
        """The root mean square of the finite distances, or None if there are none."""
        finite = self.known_distances[np.isfinite(self.known_distances)]
        return float(np.sqrt(np.square(finite).mean())) if len(finite) else None

    def compute_fraction_within(self, tolerance: float) -> float:
        """Return the fraction of `known_distances` whose magnitude is at most `tolerance`."""
        return np.count_nonzero(np.abs(self.known_distances) <= tolerance) / max(len(self.known_distances), 1)

    def classify(self, tolerance: float) -> Verdict:
        """Compare `deviation` with `tolerance`. A partly measured part can fail, but it cannot pass."""
        if self.deviation is None or len(self.known_distances) < MIN_POINT_COUNT:
            return Verdict.INSUFFICIENT
        if abs(self.deviation) > tolerance:
            return Verdict.FAIL
        return Verdict.PASS if self.coverage >= MIN_COVERAGE else Verdict.INSUFFICIENT


def exclude_artefacts(instance_ids: np.ndarray, labels: Labels) -> np.ndarray:
    """Return a copy of H x W `instance_ids` without the points that the approved `labels` mark as artefacts.

    Unreviewed artefacts stay, because a model can take a real defect for one.
    """
    metadata = labels.metadata.get(ARTEFACTS.name)
    if metadata is None or metadata.status != "approved" or ARTEFACTS.name in labels.outdated_layers:
        return instance_ids.copy()
    return instance_ids * (labels.values[ARTEFACTS.name] != ARTEFACT)


def measure_parts(
    scan: Scan, library: MeshLibrary, instance_ids: np.ndarray, metadata: LayerMetadata
) -> list[PartDeviation]:
    """Measure each pose in the poses layer `instance_ids` (H x W) and `metadata`, by id. Containers are omitted."""
    poses = sorted(get_poses(metadata), key=lambda pose: pose.id)
    meshes = (library.get_mesh(pose.object) for pose in poses)
    return [
        _measure_part(scan, mesh, pose, instance_ids)
        for pose, mesh in zip(poses, meshes, strict=True)
        if not mesh.is_container
    ]


def merge_distances(
    shape: tuple[int, int], parts: Iterable[PartDeviation], *, fill_missing: bool = False
) -> np.ndarray:
    """Return the distances of `parts` as one image of `shape`, in metres, with NaN where there is none.

    With `fill_missing`, a pixel at which the scan sees through a part has minus its `search_distance`.
    """
    distances = np.full(shape, np.nan, np.float32)
    for part in parts:
        values = np.maximum(part.distances, -part.search_distance) if fill_missing else part.distances
        np.copyto(distances[part.window], values, where=np.isfinite(values))
    return distances


def _measure_part(scan: Scan, mesh: CadMesh, pose: Pose, instance_ids: np.ndarray) -> PartDeviation:
    """Measure to the nearest point of the surface that the camera would see, so that no dent matches a hidden face."""
    from scipy.spatial import KDTree

    rendering = render_pose(scan, mesh, pose.pose)
    window, expected_depth = rendering.window, rendering.depth
    search_distance = SEARCH_DISTANCE_RATIO * mesh.diameter
    distances = np.full(expected_depth.shape, np.nan, np.float32)
    mask = instance_ids[window] == pose.id
    if not (is_silhouette := expected_depth > 0).any():
        return PartDeviation(pose, mesh.display_name, window, mask, distances, search_distance, 0.0)
    footprint = float(np.median(expected_depth[is_silhouette])) / scan.camera.focal_length
    depth_range = cv2.morphologyEx(expected_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_smooth = is_silhouette & (depth_range < _DEPTH_EDGE_FOOTPRINTS * footprint)
    is_interior = _erode_mask(is_smooth, EDGE_MARGIN_PIXELS - 1)  # `depth_range` excludes the first pixel
    is_measured = is_interior & _erode_mask(mask, EDGE_MARGIN_PIXELS) & _find_surface_points(scan, window)

    ray_x, ray_y = scan.camera.crop_intrinsics(int(window[1].start), int(window[0].start)).compute_rays(distances.shape)
    rays = np.dstack([ray_x, ray_y, np.ones_like(ray_x)]).astype(float)
    surface_points = (rays * expected_depth[..., None])[is_silhouette]
    points = (rays * scan.depth[window][..., None])[is_measured]
    nearest_distances, indices = KDTree(surface_points).query(points, distance_upper_bound=search_distance + footprint)
    indices = indices.clip(max=len(surface_points) - 1)
    vertices, faces = mesh.geometry
    first, second, third = vertices[faces[rendering.face_indices[is_silhouette][indices]].T]
    normals = np.cross(second - first, third - first) @ pose.pose[:3, :3].T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    normal_distances = np.abs(((points - surface_points[indices]) * normals).sum(axis=1))
    # Each surface sample stands for a patch, which is larger where the surface is inclined to the ray.
    patch_radii = footprint / np.abs((normals * rays[is_silhouette][indices]).sum(axis=1)).clip(0.3)
    tangential_distances = np.sqrt((nearest_distances**2 - normal_distances**2).clip(0))
    magnitudes = np.hypot(normal_distances, (tangential_distances - patch_radii).clip(0))
    is_behind = (scan.depth[window] > expected_depth)[is_measured]
    signed_distances = np.where(is_behind, -magnitudes, magnitudes)
    # A sensor's silhouette is ragged, so the background that shows just inside the model's is not missing material.
    is_missing = is_behind & _erode_mask(is_smooth, 2 * EDGE_MARGIN_PIXELS)[is_measured]
    far_values = np.where(is_missing, -np.inf, np.nan)
    distances[is_measured] = np.where(magnitudes > search_distance, far_values, signed_distances)

    in_image_fraction = np.count_nonzero(is_silhouette) / rendering.area
    coverage = in_image_fraction * np.count_nonzero(~np.isnan(distances)) / max(int(is_interior.sum()), 1)
    return PartDeviation(pose, mesh.display_name, window, mask, distances, search_distance, float(coverage))


def _find_surface_points(scan: Scan, window: tuple[slice, slice]) -> np.ndarray:
    """Return the mask of the points in `window` of `scan`, without the small detached patches that are speckle."""
    from scanmend.inference.artefacts.components import label_components
    from scanmend.inference.geometry.kernels import compute_log_depth

    log_depth = compute_log_depth(scan.depth[window].copy(), scan.camera.focal_length)
    labels, point_counts = label_components(log_depth, _DETACHED_STEP_FOOTPRINTS)
    return (labels > 0) & (point_counts[labels] >= MIN_DETACHED_POINT_COUNT)


def _erode_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0
