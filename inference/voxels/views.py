"""The inputs of the voxel networks: masked images, their cameras and their normalised crops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

GRID_RESOLUTION = 32
"""Voxels along each edge of the networks' grid."""
CROP_SIZE = 64
"""Width and height of a crop in pixels: two for each voxel."""
_CROP_MARGIN_FACTOR = 1.15
"""Ratio of a crop's size to the object's, so that the crop contains the whole silhouette."""
_SHADING_DEVIATION = 0.6
"""The shading channel is normalised to about this standard deviation over the object."""
_SHADING_EPSILON = 0.02
_MIN_SILHOUETTE_COVERAGE = 0.25
_BOUNDS_TO_HALF_CROP_RATIO = 1.8
_TRIANGULATION_RCOND = 0.03
"""Singular values below this fraction of the largest are ignored, as when all views share a direction."""


class CameraSource(Enum):
    """The source of an object's cameras, which determines their accuracy and the prior on the object's bounds."""

    CENTRED = "centred"
    """Exact cameras. The object's bounding box is centred on the origin and has a diagonal of 1, as in 3D-R2N2."""
    CALIBRATED = "calibrated"
    """Measured cameras, in a world frame of any origin and scale."""
    ESTIMATED = "guessed"
    """Cameras estimated by the pose network, with errors of several degrees."""


@dataclass(frozen=True, eq=False)
class Views:
    """V images of one object, with their cameras."""

    images: Sequence[np.ndarray]
    """V arrays of H x W x 4 uint8, with the object's non-empty mask as alpha."""
    projections: np.ndarray
    """V x 3 x 4, from a Y-up world frame to (column, row, 1) times depth."""
    camera_source: CameraSource

    def select_views(self, indices: Sequence[int] | np.ndarray) -> Views:
        """Return the views at `indices`, in that order."""
        return replace(
            self, images=[self.images[index] for index in indices], projections=self.projections[list(indices)]
        )

    def mirror_views(self) -> Views:
        """Return the views of the object's mirror image, in a world with X reversed."""
        flips = np.array([[[-1, 0, image.shape[1] - 1], [0, 1, 0], [0, 0, 1]] for image in self.images])
        flipped_images = [cv2.flip(image, 1) for image in self.images]
        return replace(self, images=flipped_images, projections=flips @ self.projections * (-1, 1, 1, 1))


class GridBounds(NamedTuple):
    """The axis-aligned cube that a voxel grid fills: its centre and its edge length, in world units."""

    centre: np.ndarray
    side: float
    """The edge length. The name is part of the public API."""


@dataclass(frozen=True, eq=False)
class ShapeExample:
    """A training example: an object's views and its 32 x 32 x 32 ground truth, in a world frame centred on the grid."""

    views: Views
    occupancy: np.ndarray
    edge_length: float
    """Edge length of the grid, in world units."""
    is_rehearsal: bool = False
    """Whether this is a rehearsal example, which fine-tuning includes to prevent forgetting."""


class Crop(NamedTuple):
    """A square crop around the object in one image, normalised for the networks."""

    image: np.ndarray
    """4 x 64 x 64 float32: shading, mask, truncation (the object may extend outside the image), signed distance."""
    pixel_to_crop: np.ndarray
    """3 x 3 transform from image pixels to crop coordinates, which range from -1 to 1."""
    framing: np.ndarray
    """The image's centre (x, y) in crop coordinates, and the log ratio of its size to the crop's."""


def extract_square(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Extract the square around the object from an H x W x 4 uint8 `image` whose alpha is the object's mask.

    Return its S x S x 3 uint8 pixels (masked grey level, mask, truncation), and the 3 x 3 transform from image pixels
    to crop coordinates.
    """
    height, width = image.shape[:2]
    alpha = cv2.extractChannel(image, 3)
    x, y, box_width, box_height = cv2.boundingRect(
        cv2.threshold(alpha, int(alpha.max()) // 4, 255, cv2.THRESH_BINARY)[1]
    )
    size = int(_CROP_MARGIN_FACTOR * max(box_width, box_height)) + 2
    left, top = x + (box_width - size) // 2, y + (box_height - size) // 2
    window = np.s_[max(top, 0) : top + size, max(left, 0) : left + size]
    grey = cv2.multiply(cv2.cvtColor(image[window], cv2.COLOR_RGBA2GRAY), alpha[window], scale=1 / 255)
    square = np.zeros((size, size, 3), np.uint8)
    square[max(-top, 0) : height - top, max(-left, 0) : width - left, :2] = np.dstack([grey, alpha[window]])
    outside_strips = (
        square[:, : max(-left, 0)],
        square[: max(-top, 0)],
        square[:, width - left :],
        square[height - top :],
    )
    for strip, is_truncated in zip(
        outside_strips, (x == 0, y == 0, x + box_width == width, y + box_height == height), strict=True
    ):
        if is_truncated:
            strip[..., 2] = 255
    return square, np.array([[2, 0, 1 - 2 * left - size], [0, 2, 1 - 2 * top - size], [0, 0, size]]) / size


def crop_object(image: np.ndarray) -> Crop:
    """Crop and normalise the object in an H x W x 4 uint8 `image` whose alpha is the object's mask."""
    height, width = image.shape[:2]
    square, pixel_to_crop = extract_square(image)
    size = len(square)
    resized = cv2.resize(
        square, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_AREA if size > CROP_SIZE else cv2.INTER_LINEAR
    )
    channels = np.empty((4, CROP_SIZE, CROP_SIZE), np.float32)
    np.multiply(resized.transpose(2, 0, 1), np.float32(1 / 255), out=channels[:3])
    channels[3] = compute_silhouette_distance(channels)
    area = channels[1].sum() + 1e-3
    channels[0] -= channels[1] * (channels[0].sum() / area)
    channels[0] *= _SHADING_DEVIATION / (np.sqrt(np.square(channels[0]).sum() / area) + _SHADING_EPSILON)
    centre = pixel_to_crop @ ((width - 1) / 2, (height - 1) / 2, 1)
    return Crop(
        channels, pixel_to_crop, np.array([*centre[:2].clip(-2, 2), np.log(max(width, height) / size)], np.float32)
    )


def compute_silhouette_distance(channels: np.ndarray) -> np.ndarray:
    """Return the 64 x 64 signed distance to the silhouette in the 4 x 64 x 64 `channels` of a crop.

    The distances are in crop coordinates, have subpixel precision, and are negative inside.
    """
    coverage = np.maximum(channels[1], channels[2])
    inside = (coverage > _MIN_SILHOUETTE_COVERAGE).view(np.uint8)
    outside_distance, inside_distance = (
        cv2.distanceTransform(mask, cv2.DIST_L2, 3).clip(1, CROP_SIZE) for mask in (1 - inside, inside)
    )
    return (outside_distance - inside_distance + 0.5 - coverage) * (2 / CROP_SIZE)


def estimate_initial_bounds(projections: np.ndarray, camera_source: CameraSource) -> GridBounds:
    """Estimate the object's bounds from V x 3 x 4 `projections` from the world to crop coordinates.

    The centre is the least-squares intersection of the rays through the crop centres; for a single ray it is the point
    nearest to the origin. The edge length is about the width of the largest crop at that depth.
    """
    if camera_source is CameraSource.CENTRED:
        return GridBounds(np.zeros(3), 1.0)
    planes = (projections[:, :2] / np.linalg.norm(projections[:, :2, :3], axis=-1, keepdims=True)).reshape(-1, 4)
    centre = np.linalg.lstsq(planes[:, :3], -planes[:, 3], rcond=_TRIANGULATION_RCOND)[0]
    focal_lengths = np.linalg.norm(np.cross(projections[:, 0, :3], projections[:, 2, :3]), axis=-1)
    depths = np.abs(projections[:, 2] @ np.append(centre, 1))
    return GridBounds(centre, float((_BOUNDS_TO_HALF_CROP_RATIO * depths / focal_lengths).max()))


def make_orbit_cameras(azimuth: np.ndarray, elevation: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Return V x 3 x 4 world-to-camera matrices of upright cameras that face the origin, in a Y-up world frame.

    `azimuth` and `elevation` are V angles in radians. Azimuth 0 is on +X, and π/2 is on +Z.
    """
    cos_elevation, sin_elevation = np.cos(elevation), np.sin(elevation)
    forward = -np.stack([np.cos(azimuth) * cos_elevation, sin_elevation, np.sin(azimuth) * cos_elevation], -1)
    right = np.stack([np.sin(azimuth), 0 * azimuth, -np.cos(azimuth)], -1)
    translation = np.stack([0 * distance, 0 * distance, distance], -1)
    return np.concatenate([np.stack([right, np.cross(forward, right), forward], -2), translation[..., None]], -1)
