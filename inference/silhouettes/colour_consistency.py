"""Compares the colours that views see on the visual hull, to choose between poses that fit a silhouette equally."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from scanmend.inference.silhouettes.adjustment import compute_rotation_angles
from scanmend.inference.silhouettes.placement import THOROUGH_CONFIG, Placement
from scanmend.inference.silhouettes.silhouettes import sample_window
from scanmend.inference.silhouettes.visual_hull import VisualHull

_NEIGHBOUR_COUNT = 3
_MIN_PAIR_COUNT = 50
_MAX_ERROR_RATIO = 1.4
"""A pose's maximum colour error, relative to the median of the reference views."""
_MIN_RIVAL_RATIO, _MIN_RIVAL_MARGIN = 1.25, 0.025
"""A rival's error must exceed the best by both. Noise causes smaller differences on an object of one colour."""


def sample_chromaticities(image: np.ndarray, mask: np.ndarray, window_to_image: np.ndarray) -> np.ndarray:
    """Return the window of an H x W x 3 `image` as N x 3 chromaticities, which are NaN outside the uint8 `mask`."""
    colours = sample_window(cv2.copyTo(image, (mask > 127).view(np.uint8)).astype(np.float32), window_to_image)
    colours = colours.reshape(-1, 3)
    sums = colours.sum(axis=1, keepdims=True)
    return colours / np.where(sums >= 1, sums, np.nan)


@dataclass(frozen=True)
class ColourConsistency:
    """Tests poses against the V x 3 x 4 `poses` at `reference_indices`. `get_colours` samples a view's window."""

    hull: VisualHull
    poses: np.ndarray
    reference_indices: np.ndarray
    get_colours: Callable[[int], np.ndarray]

    def resolve_placement(self, view_index: int, placement: Placement) -> Placement:
        """Retain the one pose of an ambiguous `placement` with which the colours of view `view_index` agree, if any."""
        if len(poses := placement.poses) < 2:
            return placement
        errors = np.array([self._compute_error(view_index, pose) for pose in poses])
        best_pose, error = poses[[errors.argmin()]], errors.min()  # NaN if a pose cannot be tested
        is_rival = compute_rotation_angles(best_pose, poses)[0] > THOROUGH_CONFIG.rival_angle
        is_unique = (errors[is_rival] > max(_MIN_RIVAL_RATIO * error, error + _MIN_RIVAL_MARGIN)).all()
        is_confirmed = is_unique and error < _MAX_ERROR_RATIO * self._reference_error
        return placement._replace(poses=best_pose) if is_confirmed else placement

    @cached_property
    def _reference_error(self) -> float:
        errors = np.array([self._compute_error(index, self.poses[index]) for index in self.reference_indices])
        return float(np.median(np.nan_to_num(errors)))

    def _compute_error(self, view_index: int, pose: np.ndarray) -> float:
        """Return the mean chromaticity difference from the nearest views, or NaN if they share too few points."""
        other_indices = self.reference_indices[self.reference_indices != view_index]
        angles = compute_rotation_angles(pose[None], self.poses[other_indices])[0]
        colours = self._sample_points(view_index, pose)
        differences = np.concatenate(
            [
                np.abs(colours - self._sample_points(index, self.poses[index])).sum(axis=1)
                for index in other_indices[angles.argsort()[:_NEIGHBOUR_COUNT]]
            ]
        )
        differences = differences[np.isfinite(differences)]
        return float(differences.mean()) if len(differences) >= _MIN_PAIR_COUNT else np.nan

    def _sample_points(self, view_index: int, pose: np.ndarray) -> np.ndarray:
        pixels, is_visible = self.hull.find_visible_points(view_index, pose)
        return np.where(is_visible[:, None], self.get_colours(view_index)[pixels], np.nan)
