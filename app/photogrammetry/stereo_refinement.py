"""Refine a coarse solid by multi-view stereo, which recovers concavities that no silhouette shows."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from scanmend.app.core.voxel_surface import extract_isosurface
from scanmend.app.photogrammetry.object_crops import ObjectCrop
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.utils.progress import ProgressCallback
from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.stereo import fusion
from scanmend.inference.stereo.patch_match import STRIDE, StereoView, estimate_depth
from scanmend.inference.stereo.silhouettes import restore_silhouettes
from scanmend.inference.voxels.views import GridBounds

MIN_STEREO_PHOTO_COUNT = 8
"""With fewer images, the angle between neighbouring views is too large for matching."""


@dataclass(frozen=True, kw_only=True)
class StereoConfig:
    """Parameters of stereo refinement. Angles are between two cameras, as seen from the grid's centre."""

    neighbour_count: int = 4
    min_angle_degrees: float = 4
    preferred_angle_degrees: float = 20
    max_angle_degrees: float = 65
    search_depth_fraction: float = 0.8
    """Distance behind the visual hull that is searched, as a fraction of the grid's edge length."""
    image_sigma_pixels: float = 0.6
    field_sigma_voxels: float = 1


_DEFAULT_CONFIG = StereoConfig()


def refine_distance_field(
    crops: list[ObjectCrop],
    hull: np.ndarray,
    prior: np.ndarray,
    bounds: GridBounds,
    progress_callback: ProgressCallback,
    *,
    config: StereoConfig = _DEFAULT_CONFIG,
) -> np.ndarray:
    """Return a signed distance field in voxels, refined by stereo matching of `crops`.

    `hull` and `prior` are such fields over `bounds`. The result lies near or inside `hull`, and takes `prior` where no
    depth is measured.
    """
    resolution = len(hull)
    views = [
        StereoView(
            cv2.GaussianBlur(
                cv2.cvtColor(crop.colours, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), config.image_sigma_pixels
            ),
            fusion.make_voxel_projection(crop.projection, bounds, resolution),
        )
        for crop in crops
    ]
    # Half resolution suffices for the surface at which the search starts.
    vertices, faces = extract_isosurface(hull[::2, ::2, ::2] - 1)
    enclosing_triangles = 2 * vertices[faces]
    directions = np.array([view.camera_position - resolution / 2 for view in views])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    angles = np.degrees(np.arccos((directions @ directions.T).clip(-1, 1)))

    def estimate_view_depth(index: int) -> np.ndarray:
        view = views[index]
        neighbours = [views[neighbour_index] for neighbour_index in _select_neighbours(angles[index], config)]
        if len(neighbours) < 2:
            return np.zeros_like(view.grey[::STRIDE, ::STRIDE])
        front_inverse_depth = render_faces(enclosing_triangles, view.projection, view.grey.shape)[1] * (
            crops[index].mask > 127
        )
        return estimate_depth(view, neighbours, front_inverse_depth, config.search_depth_fraction * resolution)

    indices = range(len(views))
    depths = list(progress_callback(parallel_map_strict(estimate_view_depth, indices), len(views)))
    projections = [np.diag([1 / STRIDE, 1 / STRIDE, 1]) @ view.projection for view in views]
    depths = list(
        parallel_map_strict(lambda index: fusion.filter_consistent_depth(depths, projections, index), indices)
    )
    field = fusion.fuse_depth_maps(hull, prior, depths, projections)
    ndimage.gaussian_filter(field, config.field_sigma_voxels, output=field, truncate=2)
    restore_silhouettes(field, [crop.mask[::STRIDE, ::STRIDE] > 127 for crop in crops], projections)
    return field


def _select_neighbours(angles: np.ndarray, config: StereoConfig) -> np.ndarray:
    """Return the indices of the views whose `angles`, in degrees, are best suited to matching."""
    candidates = np.flatnonzero((angles > config.min_angle_degrees) & (angles < config.max_angle_degrees))
    return candidates[np.argsort(np.abs(angles[candidates] - config.preferred_angle_degrees))[: config.neighbour_count]]
