"""Use the colours of a mesh to choose between poses in which its shape looks the same."""

import numpy as np

from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.near_symmetries import find_near_symmetries
from scanmend.inference.poses.projection import compute_inlier_threshold
from scanmend.inference.poses.scene import ObservedScene, convert_to_lab
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import transform_points

_SAMPLE_COUNT = 1200
_MIN_SAMPLE_COUNT = 20
_MIN_VIEW_COSINE = 0.3
_MIN_CORRELATION_GAIN = 0.1
_MIN_COLOUR_VARIANCE = 30
"""In squared CIELAB units. It keeps a nearly plain side from correlating with the shading."""
_ICP = (0.03, 8, 400)


def align_colours(template: Template, scene: ObservedScene, pose: np.ndarray) -> np.ndarray:
    """Return the 4 x 4 `pose`, rotated by the near-symmetry of the shape under which the colours match the image best.

    Without colours on the mesh or an image in `scene`, that is `pose` itself.
    """
    if not len(template.colours) or not scene.image.size:
        return pose
    poses = pose @ find_near_symmetries(template)
    correlations = np.array([correlate_colours(template, scene, candidate) for candidate in poses])
    if correlations.max() < correlations[0] + _MIN_CORRELATION_GAIN:
        return pose
    best = poses[[correlations.argmax()]]
    refine_against_points(template, scene, best, *_ICP)
    return best[0]


def correlate_colours(template: Template, scene: ObservedScene, pose: np.ndarray) -> float:
    """Return the correlation, from -1 to 1, of the colours of the mesh at `pose` with the image; 0 if it is hidden."""
    indices = np.arange(0, len(template.points), len(template.points) // _SAMPLE_COUNT + 1)
    points = transform_points(pose, template.points[indices])
    view_cosines = -np.einsum("ij,ij->i", template.normals[indices] @ pose[:3, :3].T, points) / np.linalg.norm(
        points, axis=1
    )
    pixels = np.rint(points[:, :2] / points[:, 2:].clip(1e-9) * scene.intrinsics[:2] + scene.intrinsics[2:])
    is_in_view = (view_cosines > _MIN_VIEW_COSINE) & ((pixels >= 0) & (pixels < scene.depth.shape[::-1])).all(axis=1)
    columns, rows = pixels[is_in_view].astype(int).T
    depths, threshold = scene.depth[rows, columns], compute_inlier_threshold(template.diameter, scene.noise)
    is_visible = (depths == 0) | (np.abs(depths - points[is_in_view, 2]) < 4 * threshold)
    if is_visible.sum() < _MIN_SAMPLE_COUNT:
        return 0
    observed = scene.image[rows[is_visible], columns[is_visible]]
    expected = convert_to_lab(template.colours[indices[is_in_view][is_visible]][None])[0]
    observed, expected = observed - observed.mean(axis=0), expected - expected.mean(axis=0)
    variances = [np.square(colours).sum(axis=1).mean() + _MIN_COLOUR_VARIANCE for colours in (observed, expected)]
    return float((observed * expected).sum(axis=1).mean() / np.sqrt(np.prod(variances)))
