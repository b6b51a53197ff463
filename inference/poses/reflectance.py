"""Learn how the copies of a mesh are shaded in one scan, and compare other poses with that shading.

A reflectance map (Horn, 1977) gives the lightness for each surface normal. On metal it predicts the highlights, which
locate a part even where it touches its copies and has neither points nor a visible contour.
"""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.projection import locate_pixel, transform_vector
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

_POINT_COUNT = 320
_MAP_SIZE = 21
_MAP_SMOOTHING = 0.8
_GAIN_SMOOTHING = 0.04
_MIN_VIEW_COSINE = 0.3
_MIN_CORRELATION = 0.45
"""A map that explains its own examples less well is not used. That is so for a printed part, and under flat light."""
_NOISE_VARIANCE = 25
_MIN_VISIBLE_COUNT = 60
"""A correlation over fewer points is shrunk towards 0."""
_NEUTRAL_RATIO = 0.7
_LOGIT_SLOPE = 5
_LOGIT_RANGE = (-2.5, 1.5)
"""A pose's logit changes by that slope times its relative correlation's excess over that ratio, within this range."""
_STEP_PIXELS = (1.5, 1.5, 0.75)


class ReflectanceMap(NamedTuple):
    """The shading of one material in one scan."""

    lightness: np.ndarray
    """For each cell of a flattened square grid over the x and y of the unit normal, relative to the viewing ray."""
    gains: np.ndarray
    """For each sampled point of the mesh, a factor that varies along its longest axis, as at a darker thread."""
    typical_correlation: float
    """The median correlation of the instances that the map was learned from."""

    def compute_relative_correlations(self, template: Template, scene: ObservedScene, poses: np.ndarray) -> np.ndarray:
        """Return how well the map predicts the image at each of P x 4 x 4 `poses`; a typical instance has 1."""
        return (
            _correlate_shading(self.lightness, self.gains, *_sample_shading(template, scene, poses))
            / self.typical_correlation
        )

    def compute_logit_changes(self, template: Template, scene: ObservedScene, poses: np.ndarray) -> np.ndarray:
        """Return the evidence of the shading for each of P x 4 x 4 `poses`, as log odds."""
        correlations = self.compute_relative_correlations(template, scene, poses)
        return (_LOGIT_SLOPE * (correlations - _NEUTRAL_RATIO)).clip(*_LOGIT_RANGE)

    def align_poses(self, template: Template, scene: ObservedScene, poses: np.ndarray) -> np.ndarray:
        """Return P x 4 x 4 `poses`, shifted and rotated in the image plane to raise their correlations."""
        for step_pixels in _STEP_PIXELS if len(poses) else ():
            centres = poses[:, :3, :3] @ template.centre + poses[:, :3, 3]
            steps = step_pixels * centres[:, 2] / scene.intrinsics[0]
            options = np.repeat(poses[:, None], 7, axis=1)
            for index, sign in enumerate((1, -1)):
                options[:, 1 + index, 0, 3] += sign * steps
                options[:, 3 + index, 1, 3] += sign * steps
                angle = sign * 2 * float(np.median(steps)) / template.diameter
                rotated = options[:, 5 + index, :3]
                rotated[..., 3] -= centres
                rotated[:] = cv2.Rodrigues(np.array([0, 0, angle]))[0] @ rotated
                rotated[..., 3] += centres
            correlations = self.compute_relative_correlations(template, scene, options.reshape(-1, 4, 4))
            poses = options[np.arange(len(poses)), correlations.reshape(-1, 7).argmax(axis=1)]
        return poses


def learn_reflectance(template: Template, scene: ObservedScene, poses: np.ndarray) -> ReflectanceMap | None:
    """Return the map of the instances at P x 4 x 4 `poses`, or None if their normals do not explain their shading."""
    cells, values = _sample_shading(template, scene, poses)
    is_visible = cells >= 0
    sums, counts = (
        cv2.GaussianBlur(
            np.bincount(cells[is_visible], weights, _MAP_SIZE**2).reshape(_MAP_SIZE, -1), (0, 0), _MAP_SMOOTHING
        ).ravel()
        for weights in (values[is_visible], np.ones(is_visible.sum()))
    )
    lightness = (sums + sums.sum() / (counts.sum() + 1)) / (counts + 1)
    positions = template.sparse_points[:_POINT_COUNT] @ template.axes[:, 0] / template.diameter
    weights = np.exp(-0.5 * np.square((positions[:, None] - positions) / _GAIN_SMOOTHING))
    measured, predicted = (weights @ (image * is_visible).sum(axis=0) + 1 for image in (values, lightness[cells]))
    gains = measured / predicted
    correlation = float(np.median(_correlate_shading(lightness, gains, cells, values)))
    return ReflectanceMap(lightness, gains, correlation) if correlation > _MIN_CORRELATION else None


@compiled
def _sample_shading(template: Template, scene: ObservedScene, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the P x N map cells of the sparse points, with -1 for hidden ones, and the image's lightness."""
    points, normals = template.sparse_points[:_POINT_COUNT], template.sparse_normals
    image, depth, intrinsics = scene.image, scene.depth, scene.intrinsics
    occlusion_margin = template.area / template.diameter + 3 * scene.noise
    cells = np.full((len(poses), len(points)), -1, np.int32)
    values = np.zeros(cells.shape, np.float32)
    for index in range(len(poses)):
        pose = poses[index]
        for point in range(len(points)):
            x, y, z = transform_vector(pose, points[point, 0], points[point, 1], points[point, 2], 1.0)
            u, v, w = transform_vector(pose, normals[point, 0], normals[point, 1], normals[point, 2], 0.0)
            if z <= 0 or -(u * x + v * y + w * z) < _MIN_VIEW_COSINE * z:
                continue
            x, y = x / z, y / z
            row, column = locate_pixel(
                intrinsics[0] * x + intrinsics[2], intrinsics[1] * y + intrinsics[3], image.shape[0], image.shape[1]
            )
            if 0 < depth[row, column] < z - occlusion_margin:
                continue
            values[index, point] = image[row, column, 0]
            half_size = (_MAP_SIZE - 1) / 2
            row, column = locate_pixel((u - w * x + 1) * half_size, (v - w * y + 1) * half_size, _MAP_SIZE, _MAP_SIZE)
            cells[index, point] = row * _MAP_SIZE + column
    return cells, values


@compiled
def _correlate_shading(lightness: np.ndarray, gains: np.ndarray, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the correlation of each row of `values` with the `lightness` of its `cells`, or 0 if either is flat."""
    correlations = np.empty(len(cells))
    for index in range(len(cells)):
        count = 1e-9
        sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
        for point in range(cells.shape[1]):
            if cells[index, point] >= 0:
                x, y = lightness[cells[index, point]] * gains[point], values[index, point]
                count, sum_x, sum_y = count + 1, sum_x + x, sum_y + y
                sum_xx, sum_xy, sum_yy = sum_xx + x * x, sum_xy + x * y, sum_yy + y * y
        variance_x = sum_xx / count - (sum_x / count) ** 2 + _NOISE_VARIANCE
        variance_y = sum_yy / count - (sum_y / count) ** 2 + _NOISE_VARIANCE
        correlations[index] = (
            (sum_xy - sum_x * sum_y / count) / max(count, _MIN_VISIBLE_COUNT) / np.sqrt(variance_x * variance_y)
        )
    return correlations
