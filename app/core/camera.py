"""The camera model: a pinhole with optional lens distortion. Its frame is x right, y down, z forward."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.distortion import Coefficients, apply_distortion, normalise_coefficients, remove_distortion

_MIN_FOCAL_LENGTH = 1e-9
_MAX_PARAMETER_SUM = 1e15
"""In pixels. Within these two limits, unprojected points fit in float32."""


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels; the first pixel's centre is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Coefficients = ()
    """OpenCV's k1, k2, p1, p2, k3 and optionally k4, k5, k6. It is empty for an ideal lens."""

    def __post_init__(self) -> None:
        has_focal_lengths = self.fx > _MIN_FOCAL_LENGTH and self.fy > _MIN_FOCAL_LENGTH
        if not (has_focal_lengths and self.fx + self.fy + abs(self.cx) + abs(self.cy) < _MAX_PARAMETER_SUM):
            raise ValueError(
                "a camera needs positive focal lengths and a finite centre, not "
                f"fx={self.fx}, fy={self.fy}, cx={self.cx}, cy={self.cy}"
            )
        object.__setattr__(self, "distortion", normalise_coefficients(self.distortion))

    @classmethod
    def from_focal_length(cls, shape: tuple[int, ...], focal_length: float) -> Self:
        """Create a camera with `focal_length` in pixels, centred on an image of `shape` (height, width)."""
        return cls(focal_length, focal_length, (shape[1] - 1) / 2, (shape[0] - 1) / 2)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        """Create an undistorted camera from a 3 x 3 camera `matrix`."""
        if matrix.shape != (3, 3) or not np.allclose(matrix[2], (0, 0, 1)):
            raise ValueError(f"a camera matrix must be 3 x 3 with the last row 0 0 1, not {matrix.tolist()}")
        return cls(float(matrix[0, 0]), float(matrix[1, 1]), float(matrix[0, 2]), float(matrix[1, 2]))

    @classmethod
    def from_parameters(cls, parameters: Sequence[float]) -> Self:
        """Create a camera from fx, fy, cx and cy, followed by any distortion coefficients."""
        fx, fy, cx, cy, *distortion = parameters
        return cls(fx, fy, cx, cy, tuple(distortion))

    @property
    def parameters(self) -> tuple[float, ...]:
        """The argument of `from_parameters`."""
        return self.fx, self.fy, self.cx, self.cy, *self.distortion

    @property
    def matrix(self) -> np.ndarray:
        """The 3 x 3 camera matrix, which omits the distortion."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def pinhole(self) -> Self:
        """This camera without its distortion."""
        return replace(self, distortion=())

    @property
    def focal_length(self) -> float:
        """The geometric mean of `fx` and `fy`, in pixels."""
        return math.sqrt(self.fx * self.fy)

    def scale_intrinsics(self, factor: float) -> Self:
        """Return the camera of the image resized by `factor`."""
        cx, cy = (self.cx + 0.5) * factor - 0.5, (self.cy + 0.5) * factor - 0.5
        return replace(self, fx=self.fx * factor, fy=self.fy * factor, cx=cx, cy=cy)

    def crop_intrinsics(self, left: float, top: float) -> Self:
        """Return the camera of the image crop whose first pixel is column `left` of row `top`."""
        return replace(self, cx=self.cx - left, cy=self.cy - top)

    def unproject_pixels(self, columns: np.ndarray, rows: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return the float32 points (..., 3) at `columns`, `rows` and `depth`, which broadcast."""
        x, y = self._normalise_pixels(columns, rows)
        return _scale_rays(x.astype(np.float32), y.astype(np.float32), depth)

    def unproject_depth(self, depth: np.ndarray) -> np.ndarray:
        """Return the H x W x 3 points of an H x W `depth` image."""
        if self.distortion:
            return _scale_rays(*_get_cached_rays(self, depth.shape), depth)
        return self.unproject_pixels(np.arange(depth.shape[1]), np.arange(depth.shape[0])[:, None], depth)

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the column and row (..., 2) of `points` (..., 3) in front of the camera."""
        normalised = points[..., :2] / points[..., 2:]
        if self.distortion:
            normalised = np.stack(apply_distortion(normalised[..., 0], normalised[..., 1], self.distortion), axis=-1)
        return normalised * (self.fx, self.fy) + (self.cx, self.cy)

    def compute_rays(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return x / z and y / z at each pixel of an image of `shape` (height, width), as H x W float32 arrays."""
        # Distortion is smooth: interpolating between nodes this far apart is accurate to about 0.01 pixels.
        node_spacing = max(int(math.sqrt(min(self.fx, self.fy)) / 5), 1)
        rows, columns = ((np.arange(-1, size // node_spacing + 2) + 0.5) * node_spacing - 0.5 for size in shape)
        x, y = (
            cv2.resize(nodes.astype(np.float32), None, fx=node_spacing, fy=node_spacing)[node_spacing:, node_spacing:][
                : shape[0], : shape[1]
            ]
            for nodes in np.broadcast_arrays(*self._normalise_pixels(columns, rows[:, None]))
        )
        return x, y

    def _normalise_pixels(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return remove_distortion(x, y, self.distortion) if self.distortion else (x, y)


_get_cached_rays = lru_cache(maxsize=4)(Camera.compute_rays)


def _scale_rays(x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> np.ndarray:
    points = np.empty((*depth.shape, 3), np.float32)
    np.multiply(x, depth, out=points[..., 0])
    np.multiply(y, depth, out=points[..., 1])
    points[..., 2] = depth
    return points


def transform_points(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply the 4 x 4 `pose` to `points` (..., 3), keeping their dtype."""
    matrix = pose.astype(points.dtype)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def compute_look_at_pose(eye: np.ndarray, target: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the camera-to-world pose at `eye` that faces `target`, with its y axis closest to `down`."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(down, forward)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose
