"""The camera of one photo in an image set."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.distortion import DISTORTION_TERMS

ROTATION_TOLERANCE = 0.02
"""The maximum deviation of R times its transpose from the identity. It admits matrices rounded to two decimals."""
_MAX_MAGNITUDE = 1e12
"""Larger numbers overflow 32-bit floats once they are multiplied together."""


@dataclass(frozen=True, eq=False)
class PhotoCamera:
    """The extrinsics, intrinsics and distortion of a photo. The camera frame is x right, y down, z forward."""

    intrinsics: np.ndarray
    """The 3 x 3 camera matrix, in pixels. The first pixel's centre is (0, 0).

    An EXIF rotation is applied to this matrix too, which is then not triangular.
    """
    pose: np.ndarray
    """The 3 x 4 world-to-camera transform, in the camera file's unit."""
    size: tuple[float, float] | None = None
    """The width and height that the intrinsics are for, if they are known."""
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(len(DISTORTION_TERMS)))

    def __post_init__(self) -> None:
        magnitudes = np.abs([*self.intrinsics.flat, *self.pose.flat, *self.distortion])
        if not ((magnitudes < _MAX_MAGNITUDE).all() and np.linalg.det(self.intrinsics)):
            raise ValueError(
                f"a camera needs finite numbers and a focal length, but has the intrinsics {self.intrinsics.tolist()}"
            )
        if not is_rotation(self.pose[:, :3]):
            raise ValueError(f"the camera matrix R = {self.pose[:, :3].round(3).tolist()} is not a rotation")

    @classmethod
    def from_projection(cls, projection: np.ndarray, size: tuple[float, float] | None = None) -> Self:
        """Decompose the 3 x 4 world-to-pixel `projection` into a pinhole camera for images of `size`."""
        intrinsics, rotation, position = cv2.decomposeProjectionMatrix(projection)[:3]
        translation = -rotation @ (position[:3, 0] / position[3, 0])
        return cls(intrinsics / intrinsics[2, 2], np.column_stack([rotation, translation]), size)

    @property
    def projection(self) -> np.ndarray:
        """The 3 x 4 matrix from homogeneous world points to homogeneous pixels."""
        return self.intrinsics @ self.pose

    @property
    def position(self) -> np.ndarray:
        """The camera centre in world coordinates."""
        return -self.pose[:, :3].T @ self.pose[:, 3]

    @property
    def focal_length(self) -> float:
        """The geometric mean of the two focal lengths, in pixels."""
        return float(np.sqrt(abs(np.linalg.det(self.intrinsics))))

    def resize_intrinsics(self, size: tuple[float, float]) -> Self:
        """Return the camera of the same photo resized to `size` (width, height)."""
        return replace(self, intrinsics=compute_resize_transform(self.size or size, size) @ self.intrinsics, size=size)

    def compute_undistortion_map(self, intrinsics: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return H x W x 2 float32 (x, y): the source position of each pixel of a pinhole image.

        That image has the 3 x 3 `intrinsics`, `size` (width, height) and this camera's pose.
        """
        # OpenCV takes only the focal lengths and the centre from a camera matrix, so it is applied afterwards.
        # It inverts its third argument to go from pixels to rays.
        rays, _ = cv2.initUndistortRectifyMap(np.eye(3), self.distortion, intrinsics, np.eye(3), size, cv2.CV_32FC2)
        return cv2.transform(rays, self.intrinsics[:2])


def is_rotation(matrix: np.ndarray) -> bool:
    """Return whether the 3 x 3 `matrix` is orthonormal within `ROTATION_TOLERANCE`."""
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=ROTATION_TOLERANCE)


def compute_resize_transform(old_size: tuple[float, float], new_size: tuple[float, float]) -> np.ndarray:
    """Return the 3 x 3 transform from the pixels of an image of `old_size` to those at `new_size`."""
    scale_x, scale_y = new_size[0] / old_size[0], new_size[1] / old_size[1]
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
