"""A quick score of a pose against the points, for ranking proposals before they are verified."""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.projection import compute_dot_product, compute_inlier_threshold, transform_vector
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

_COARSE_POINT_COUNT = 220
_MIN_VIEW_COSINE = 0.15
_UNUSABLE_POINT_WEIGHT = 0.2
_MAX_MASK_AREA_FACTOR = 1.5
_MASK_AREA_EXPONENT = 0.35


@compiled
def compute_coarse_scores(template: Template, poses: np.ndarray, scene: ObservedScene) -> np.ndarray:
    """Return a score from -1 to 1 for each of P x 4 x 4 mesh-to-camera `poses`, without rendering."""
    scores = np.empty(len(poses))
    for index in range(len(poses)):
        scores[index] = _compute_coarse_score(template, poses[index], scene)
    return scores


@kernel_helper
def _compute_coarse_score(template: Template, pose: np.ndarray, scene: ObservedScene) -> float:
    """Return the fraction of front-facing sparse points on the scan, minus the fraction in free space."""
    height, width = scene.depth.shape
    fx, fy, cx, cy = scene.intrinsics
    inlier_threshold = 2 * compute_inlier_threshold(template.diameter, scene.noise)
    points, normals = template.sparse_points, template.sparse_normals
    score_sum = mask_area = 0.0
    weight_sum = inlier_count = 1e-6
    for index in range(min(len(points), _COARSE_POINT_COUNT)):
        point = transform_vector(pose, points[index, 0], points[index, 1], points[index, 2], 1.0)
        normal = transform_vector(pose, normals[index, 0], normals[index, 1], normals[index, 2], 0.0)
        view_cosine = -compute_dot_product(normal, point)
        if view_cosine <= _MIN_VIEW_COSINE * point[2] or point[2] <= 0:
            continue
        view_cosine = min(view_cosine / point[2], 1.0)
        weight_sum += view_cosine
        x = int(fx * point[0] / point[2] + cx + 0.5)
        y = int(fy * point[1] / point[2] + cy + 0.5)
        if 0 <= x < width and 0 <= y < height and scene.depth[y, x] > 0:
            residual = (scene.depth[y, x] - point[2]) * view_cosine / inlier_threshold
            if residual > 1:
                score_sum -= view_cosine
            elif residual > -1:
                score_sum += (
                    view_cosine * (1 - residual * residual) * (1.0 if scene.usable[y, x] else _UNUSABLE_POINT_WEIGHT)
                )
                mask_area += scene.segment_sizes[scene.segments[y, x]] * (point[2] / fx) ** 2
                inlier_count += 1
    # A small mesh fits anywhere on a large part, so masks much larger than the mesh lower the score.
    area_ratio = min(_MAX_MASK_AREA_FACTOR * template.area * inlier_count / (mask_area + 1e-12), 1.0)
    return score_sum / weight_sum * area_ratio**_MASK_AREA_EXPONENT
