"""Measure the agreement of a pose with the scan, as the features from which `verification` computes its score."""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.contour_features import measure_contour
from scanmend.inference.poses.end_features import measure_ends
from scanmend.inference.poses.foreground import ForegroundMaps
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.projection import (
    compute_inlier_threshold,
    project_contour,
)
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.surface_features import measure_support, measure_surface
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.window_rendering import compute_visible_normals, render_window

_MAX_USEFUL_PIXELS = 50.0
"""A mesh that spans fewer pixels may match by chance."""
_MAX_USEFUL_AREA = 4000


@compiled
def measure_features(
    template: Template,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    pose: np.ndarray,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Fill the `FEATURE_COUNT` zeroed `features` for a 4 x 4 mesh-to-camera `pose`.

    Returns the `visible_pixels`, `visible_depths` and `stride` of a `Hypothesis`.
    """
    projected = np.empty((template.contours.shape[1], 5))
    view = project_contour(template, pose, scene.intrinsics, projected)
    if view < 0:
        return np.empty(0, np.int64), np.empty(0, np.float32), 1
    face_indices, inverse_depth, top, left, stride = render_window(template, pose, scene.intrinsics)
    normals = compute_visible_normals(template.vertices, template.faces, face_indices, pose)
    pixels, depths = measure_surface(
        template, scene, maps, occupancy, inverse_depth, normals, top, left, stride, features
    )
    measure_contour(template, scene, maps, occupancy, view, projected, inverse_depth, top, left, stride, features)
    measure_support(template, scene, maps.support_depth, pose, features)
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    measure_ends(scene, maps.probability, occupancy, projected, threshold, features)
    features[ix.LOG_VISIBLE_PIXELS] = np.log(min(len(pixels) * stride * stride + 20, _MAX_USEFUL_AREA))
    thickness = template.area / template.diameter
    features[ix.SILHOUETTE_AREA] = min(template.silhouette_areas[view] * template.diameter / thickness, 2.0)
    features[ix.LOG_PIXELS] = np.log(min(scene.intrinsics[0] * template.diameter / projected[0, 2], _MAX_USEFUL_PIXELS))
    features[ix.LOG_THICKNESS] = np.log(thickness / template.diameter)
    features[ix.LOG_THRESHOLD] = np.log(threshold / thickness)
    features[ix.HAS_IMAGE] = len(scene.image) > 0
    features[ix.DEPTH_SHARPNESS] = maps.depth_sharpness
    return pixels, depths, stride
