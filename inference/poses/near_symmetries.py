"""Find the rotations under which a mesh keeps its shape, apart from small details."""

import cv2
import numpy as np

from scanmend.inference.poses.collisions import compute_surface_offsets
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import make_rotation_about, transform_points

_ANGLE_COUNT = 36
_SYMMETRY_POINT_COUNT = 120
_STRICT_TOLERANCE = (97, 0.035)
"""A rotation preserves the shape if this percentage of the points stay within this many diameters of the surface."""
_LOOSE_TOLERANCE = (85, 0.03)
"""This also admits rotations that move a hole or a pocket, which a view may not show."""
_MIN_DUPLICATE_TRACE = 2.85
"""The trace of the relative rotation of two duplicates, which differ by under 22°."""
_MAX_FLIP_COUNT = 8


def find_near_symmetries(template: Template) -> np.ndarray:
    """Return the S x 4 x 4 rotations about principal and coordinate axes that preserve the shape, identity first."""
    return _select_symmetries(*_measure_rotations(template), *_STRICT_TOLERANCE)


def _measure_rotations(template: Template) -> tuple[np.ndarray, np.ndarray]:
    """Return R x 4 x 4 rotations, and the R x N distances of the rotated points from the surface, in diameters."""
    local_points = template.points @ template.axes
    centre = template.axes @ (local_points.min(axis=0) + local_points.max(axis=0)) / 2
    transforms = np.array(
        [
            make_rotation_about(centre, cv2.Rodrigues(axis * 2 * np.pi * step / _ANGLE_COUNT)[0] @ flip)
            for frame in (template.axes.T, np.eye(3))
            for axis, flip_axis in zip(frame, np.roll(frame, 1, axis=0), strict=True)
            for flip in (np.eye(3), cv2.Rodrigues(flip_axis * np.pi)[0])
            for step in range(_ANGLE_COUNT)
        ]
    )
    points = transform_points(transforms, template.sparse_points[:_SYMMETRY_POINT_COUNT])
    return transforms, np.linalg.norm(compute_surface_offsets(template, points)[0], axis=2) / template.diameter


def _select_symmetries(transforms: np.ndarray, errors: np.ndarray, percentile: float, max_error: float) -> np.ndarray:
    is_symmetry = np.percentile(errors, percentile, axis=1) < max_error
    is_symmetry[0] = True
    return transforms[is_symmetry]


def find_flips(template: Template) -> np.ndarray:
    """Return the distinct F x 4 x 4 near-symmetries, identity first. A surface of revolution has only the identity."""
    rotations = _measure_rotations(template)
    for tolerance in (_LOOSE_TOLERANCE, _STRICT_TOLERANCE):
        flips, remaining = [], _select_symmetries(*rotations, *tolerance)
        while len(remaining):
            flips.append(remaining[0])
            remaining = remaining[(remaining[:, :3, :3] * remaining[0, :3, :3]).sum(axis=(1, 2)) < _MIN_DUPLICATE_TRACE]
        if len(flips) <= _MAX_FLIP_COUNT:
            return np.array(flips)
    return np.eye(4)[None]
