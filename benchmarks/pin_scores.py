"""Score the poses of a headed pin against labelled image positions of each pin's two ends."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from scanmend.app.core.camera import Camera
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import transform_points

MAX_END_ERROR = 0.15
"""Both projected ends must be within this fraction of the labelled length of their labels."""


class PinCounts(NamedTuple):
    """The matches in one scan."""

    found_count: int
    false_count: int
    label_count: int


def find_pin_ends(template: Template) -> np.ndarray:
    """Return the 2 x 3 mesh-frame points where the axis of a pin leaves its head, and its tip."""
    local_points = (template.points - template.centre) @ template.axes
    positions = np.array([local_points[:, 0].min(), local_points[:, 0].max()])
    head_position = local_points[np.linalg.norm(local_points[:, 1:], axis=1).argmax(), 0]
    return template.centre + np.outer(positions[np.argsort(np.abs(positions - head_position))], template.axes[:, 0])


def count_pins(poses: np.ndarray, template: Template, camera: Camera, labels: dict[str, Any]) -> PinCounts:
    """Match P x 4 x 4 `poses` one to one with `labels["pins"]`. A miss centred in `labels["ignore"]` is not false."""
    estimated_ends = camera.project_points(transform_points(poses, find_pin_ends(template)))
    true_ends = np.array([(pin["head"], pin["tip"]) for pin in labels["pins"]], float)
    tolerances = MAX_END_ERROR * np.linalg.norm(np.diff(true_ends, axis=1), axis=2)
    is_close = (np.linalg.norm(estimated_ends[:, None] - true_ends, axis=3) <= tolerances).all(axis=2)
    is_matched = maximum_bipartite_matching(csr_array(is_close), perm_type="column") >= 0
    false_count = sum(
        not any(cv2.pointPolygonTest(np.array(polygon, np.float32), centre, False) >= 0 for polygon in labels["ignore"])
        for centre in estimated_ends[~is_matched].mean(axis=1).tolist()
    )
    return PinCounts(int(is_matched.sum()), false_count, len(true_ends))
