"""Detect the rigid symmetries of a mesh, in the representation of the BOP benchmark."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import make_rotation_about, transform_points

_TOLERANCE_RATIO = 0.018
"""Maximum distance of a transformed point from the template's points, in diameters: about twice their spacing."""
_ORDERS = (12, 10, 8, 6, 5, 4, 3, 2)
_CONTINUOUS_STEPS = 315
"""Samples of a continuous symmetry, as in the BOP toolkit: no vertex moves by more than 0.01 diameters per step."""
_MAX_DISCRETE_COUNT = 60
_PROBE_COUNT = 1500
_EARLY_EXIT_PROBE_COUNT = 40
_MAX_OUTLIER_FRACTION = 0.004
_CONTINUOUS_TEST_ANGLES = (0.2, 0.47, 1.0, 2.2)
"""An axis is an axis of revolution if the rotations by all these angles, in radians, are symmetries."""
_MIN_ROTATION_DIFFERENCE = 0.15
"""Two symmetries are distinct if an element of their rotation matrices differs by more than this."""


class Symmetries(NamedTuple):
    """The symmetries of a mesh, in the mesh frame and in metres."""

    discrete: np.ndarray
    """D x 4 x 4 transforms, without the identity."""
    continuous: np.ndarray
    """C x 2 x 3: the direction of each axis of revolution, and a point on it."""

    def sample_transforms(self) -> np.ndarray:
        """Return all symmetries as S x 4 x 4 transforms, the identity first, with the continuous ones discretised."""
        angles = np.arange(_CONTINUOUS_STEPS)[:, None] * 2 * np.pi / _CONTINUOUS_STEPS
        revolutions = [
            make_rotation_about(point, rotation)
            for axis, point in self.continuous
            for rotation in Rotation.from_rotvec(angles * axis / np.linalg.norm(axis)).as_matrix()
        ]
        return np.array(
            [
                revolution @ discrete
                for discrete in (np.eye(4), *self.discrete)
                for revolution in revolutions or [np.eye(4)]
            ]
        )


def find_symmetries(template: Template) -> Symmetries:
    """Detect the symmetries of `template` about its coordinate axes and its principal axes.

    For an axis of order above 2, 180° rotations about the perpendicular axes are tested too.
    """
    tree = KDTree(template.points)
    # The centroid of the samples is slightly off the true centre, so the bounding box centre is tried too.
    box_centre = (template.points.min(axis=0) + template.points.max(axis=0)) / 2
    probes = np.random.default_rng(0).permutation(template.points)[:_PROBE_COUNT]

    def is_symmetry(transform: np.ndarray) -> bool:
        for subset in (probes[:_EARLY_EXIT_PROBE_COUNT], probes):
            transformed = transform_points(transform, subset)
            distances = tree.query(transformed, distance_upper_bound=_TOLERANCE_RATIO * template.diameter)[0]
            if np.isinf(distances).mean() > _MAX_OUTLIER_FRACTION:
                return False
        return True

    def find_rotation_symmetry(axis: np.ndarray, angle: float) -> np.ndarray | None:
        transforms = (
            make_rotation_about(point, Rotation.from_rotvec(axis * angle).as_matrix())
            for point in (box_centre, template.centre)
        )
        return next(filter(is_symmetry, transforms), None)

    generators = []
    for axis in (*np.eye(3), *template.axes.T):
        if all(find_rotation_symmetry(axis, angle) is not None for angle in _CONTINUOUS_TEST_ANGLES):
            point = (
                box_centre
                if is_symmetry(make_rotation_about(box_centre, Rotation.from_rotvec(axis).as_matrix()))
                else template.centre
            )
            flip = find_rotation_symmetry(next(_generate_perpendicular_axes(axis)), np.pi)
            return Symmetries(np.reshape([] if flip is None else flip, (-1, 4, 4)), np.array([[axis, point]]))
        for order in _ORDERS:
            if (transform := find_rotation_symmetry(axis, 2 * np.pi / order)) is not None:
                flips = (
                    find_rotation_symmetry(flip_axis, np.pi)
                    for flip_axis in (_generate_perpendicular_axes(axis) if order > 2 else ())
                )
                generators += [transform, next((flip for flip in flips if flip is not None), transform)]
                break
    return Symmetries(_generate_group(generators)[1:], np.zeros((0, 2, 3)))


def _generate_perpendicular_axes(axis: np.ndarray) -> Iterator[np.ndarray]:
    """Yield unit vectors perpendicular to `axis`, over 60° in steps of 0.75°."""
    first, second = np.linalg.svd(axis[None])[2][1:]
    return (first * np.cos(angle) + second * np.sin(angle) for angle in np.radians(np.arange(0, 60, 0.75)))


def _generate_group(generators: list[np.ndarray]) -> np.ndarray:
    """Return the group that the 4 x 4 `generators` generate, as G x 4 x 4 transforms with the identity first."""
    group = [np.eye(4)]
    expanded_count = 0
    while expanded_count < len(group) < _MAX_DISCRETE_COUNT:
        frontier, expanded_count = group[expanded_count:], len(group)
        for element, generator in product(frontier, generators):
            transform = element @ generator
            if all(np.abs(transform - member)[:3, :3].max() > _MIN_ROTATION_DIFFERENCE for member in group):
                group.append(transform)
    return np.array(group)
