"""The silhouettes of one object, as convex hulls with a constant-time support function and as small masks."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np
from scipy import ndimage

DIRECTION_COUNT = 256
WINDOW_SIZE = 80
WINDOW_RADIUS = 2.2
"""Half the width of a silhouette's window, in its radii. A thin rod extends 1.57 radii from its centre."""
BACKGROUND, UNKNOWN, FOREGROUND = range(3)
"""The values of a window. A pixel is unknown if it is outside an image whose border truncates the silhouette."""
_MASK_THRESHOLD = 127
_WINDOW_THRESHOLD = 50
"""The mean mask value above which a window's pixel is foreground. It is low, so that thin parts remain."""
_BORDER_WIDTH_PX = 2


def _make_directions() -> np.ndarray:
    """Return `DIRECTION_COUNT` x 2 directions, from +x towards +y and evenly spaced on |x| + |y| = 1."""
    quadrants = np.arange(DIRECTION_COUNT) * 4 / DIRECTION_COUNT
    return np.column_stack([np.abs(quadrants - 2) - 1, np.abs((quadrants - 1) % 4 - 2) - 1])


_DIRECTIONS = _make_directions()


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """The silhouettes of V views, in normalised image coordinates: x / z and y / z of the camera frame."""

    extreme_points: np.ndarray
    """V x `DIRECTION_COUNT` x 3: the extreme point's x and y in each direction, and 1 if it is on the image border."""
    centres: np.ndarray
    """V x 2."""
    radii: np.ndarray
    """V: half of each silhouette's mean width."""
    windows: np.ndarray
    """V x `WINDOW_SIZE` x `WINDOW_SIZE` uint8 masks, around `centres`."""

    @classmethod
    def from_masks(cls, masks: Sequence[np.ndarray], intrinsics: Sequence[np.ndarray]) -> Silhouettes:
        """Convert V non-empty, undistorted H x W uint8 `masks`, with their 3 x 3 `intrinsics`."""
        entries = list(map(_convert_mask, masks, intrinsics, strict=True))
        return cls(*(np.array([entry[index] for entry in entries]) for index in range(len(fields(cls)))))

    def __len__(self) -> int:
        return len(self.radii)

    def select_views(self, indices: Sequence[int] | np.ndarray) -> Silhouettes:
        """Return the silhouettes at `indices`, in that order."""
        return Silhouettes(
            self.extreme_points[indices], self.centres[indices], self.radii[indices], self.windows[indices]
        )

    def get_window_transform(self, view_index: int, intrinsics: np.ndarray) -> np.ndarray:
        """Return the 2 x 3 transform from the window of view `view_index` to its image, which has `intrinsics`."""
        return _compute_window_transform(self.centres[view_index], self.radii[view_index], intrinsics)

    def smooth_corners(self, sigma: float) -> Silhouettes:
        """Average the extreme points over `sigma` radians of direction, which removes local minima of the residuals."""
        points = ndimage.gaussian_filter1d(self.extreme_points, sigma * DIRECTION_COUNT / (2 * np.pi), 1, mode="wrap")
        return replace(self, extreme_points=points)


def _convert_mask(mask: np.ndarray, intrinsics: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Return one view's entry for each field of `Silhouettes`."""
    contours = cv2.findContours((mask > _MASK_THRESHOLD).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    pixels = cv2.convexHull(np.concatenate(contours))[:, 0]
    is_truncated = np.minimum(pixels, np.subtract(mask.shape[::-1], 1) - pixels).min(axis=1) < _BORDER_WIDTH_PX
    vertices = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(intrinsics).T
    vertices[:, 2] = is_truncated
    supports = vertices[:, :2] @ _DIRECTIONS.T
    extreme_points = vertices[supports.argmax(axis=0)]
    focal_length = np.sqrt(abs(np.linalg.det(intrinsics)))
    radius = max((supports.max(axis=0) / np.linalg.norm(_DIRECTIONS, axis=1)).mean(), 1 / focal_length)
    centre = extreme_points[:, :2].mean(axis=0)

    window_to_image = _compute_window_transform(centre, radius, intrinsics)
    window = np.full((WINDOW_SIZE,) * 2, BACKGROUND, np.uint8)
    if is_truncated.any():
        window[sample_window(np.ones_like(mask), window_to_image) == 0] = UNKNOWN
    window[sample_window(mask, window_to_image) > _WINDOW_THRESHOLD] = FOREGROUND
    return extreme_points, centre, radius, window


def _compute_window_transform(centre: np.ndarray, radius: float, intrinsics: np.ndarray) -> np.ndarray:
    spacing = 2 * WINDOW_RADIUS * radius / WINDOW_SIZE
    left, top = centre - spacing * (WINDOW_SIZE - 1) / 2
    return (intrinsics @ [[spacing, 0, left], [0, spacing, top], [0, 0, 1]])[:2]


def sample_window(image: np.ndarray, window_to_image: np.ndarray) -> np.ndarray:
    """Resample `image` to a window, with a box filter. `window_to_image` is a 2 x 3 affine transform."""
    blurred = cv2.blur(image, (int(np.sqrt(abs(np.linalg.det(window_to_image[:, :2])))) | 1,) * 2)
    return cv2.warpAffine(blurred, window_to_image, (WINDOW_SIZE,) * 2, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
