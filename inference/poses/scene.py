"""The input of the pose search: a depth image with its segmentation and image edges."""

from typing import NamedTuple

import cv2
import numpy as np

_CHROMA_GAIN = 1.5
"""Shadows and highlights mostly change the lightness, so an edge in chroma is more likely to be a contour."""
_MIN_EDGE_ENERGY = 3
_NOISE_ENERGY_FACTOR = 5
_LOCAL_ENERGY_FACTOR = 0.5
"""An edge has a strength of 0.5 at `_MIN_EDGE_ENERGY` plus these multiples of the median and the local mean energy."""


class ObservedScene(NamedTuple):
    """H x W images from one pinhole camera. Lengths are in metres, and vectors are in the camera frame."""

    depth: np.ndarray
    """H x W z coordinates, with 0 for no point."""
    normals: np.ndarray
    """H x W x 3 unit normals that face the camera."""
    segments: np.ndarray
    """H x W instance ids from the part segmentation, with 0 for background. They may be wrong."""
    segment_sizes: np.ndarray
    """Point count of each instance id."""
    usable: np.ndarray
    """H x W mask of the points that may be on an object. It excludes the floor and all outside the workcell."""
    searchable: np.ndarray
    """H x W mask of the pixels, with or without a point, where a part may be found."""
    image: np.ndarray
    """H x W x 3 float32 colours from `convert_to_lab`, or 0 x 0 x 3 if the scan has no image."""
    edges: np.ndarray
    """H x W x 2, from `compute_image_edges`."""
    floor: np.ndarray
    """Plane coefficients whose dot product with (x, y, z, 1) is the height above the floor; all 0 if there is none."""
    intrinsics: np.ndarray
    """(fx, fy, cx, cy) in pixels."""
    noise: float
    """Maximum expected distance between a measured point and the true surface."""

    def unproject_pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the N x 3 camera-frame points at N pixel `rows` and `columns`."""
        fx, fy, cx, cy = self.intrinsics
        depth = self.depth[rows, columns]
        return np.column_stack([(columns - cx) / fx * depth, (rows - cy) / fy * depth, depth])


def convert_to_lab(image: np.ndarray | None) -> np.ndarray:
    """Return a uint8 grey or RGB `image` as H x W x 3 float32 CIELAB: lightness from 0 to 255, chroma about 0."""
    if image is None:
        return np.zeros((0, 0, 3), np.float32)
    lab = cv2.cvtColor(image if image.ndim == 3 else cv2.merge([image] * 3), cv2.COLOR_RGB2Lab).astype(np.float32)
    gains = np.array([1, _CHROMA_GAIN, _CHROMA_GAIN])
    return cv2.transform(lab, np.column_stack([np.diag(gains), gains * (0, -128, -128)]))


def compute_image_edges(lab_image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return H x W x 2 edges: a strength below 1, times the cosine and sine of twice the gradient's angle.

    Doubling the angle discards the polarity, which varies along the contour of a shiny part. An empty `lab_image` gives
    zeros of `shape`.
    """
    if not lab_image.size:
        return np.zeros((*shape, 2), np.float32)
    blurred = cv2.GaussianBlur(lab_image, (5, 5), 0.6)
    gradient_x, gradient_y = (cv2.Sobel(blurred, cv2.CV_32F, *orders, scale=1 / 8) for orders in ((1, 0), (0, 1)))
    channel_sum = np.ones((1, 3))
    cosine, sine = (
        cv2.GaussianBlur(cv2.transform(product, channel_sum), (3, 3), 0.5)
        for product in (gradient_x**2 - gradient_y**2, 2 * gradient_x * gradient_y)
    )
    energy = cv2.magnitude(cosine, sine)
    half_energy = _LOCAL_ENERGY_FACTOR * cv2.blur(energy, (7, 7))
    half_energy += _MIN_EDGE_ENERGY + _NOISE_ENERGY_FACTOR * float(np.median(energy[::5, ::5]))
    return cv2.merge([cosine / (energy + half_energy), sine / (energy + half_energy)])
