"""Convert the symmetry that a mesh's settings declare to transforms."""

import cv2
import numpy as np

from scanmend.inference.poses.symmetries import Symmetries
from scanmend.inference.poses.transforms import make_rotation_about


def parse_symmetries(symmetry: str, vertices: np.ndarray, faces: np.ndarray) -> Symmetries:
    """Return the symmetries that a `MeshSettings.symmetry` other than `auto` denotes, in the frame of `vertices`.

    The axis passes through the centre of the bounding box. A shape of odd order is not centred in its bounding box, so
    its axis passes through the centroid of the surface.
    """
    if symmetry == "none":
        return Symmetries(np.zeros((0, 4, 4)), np.zeros((0, 2, 3)))
    axis_name, order_text, *flip = symmetry.split(":")
    axis, flip_axis, _ = np.roll(np.eye(3), -"xyz".index(axis_name), axis=0)
    is_continuous = order_text == "inf"
    order = 1 if is_continuous else int(order_text)
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    if order % 2 and not is_continuous:
        corners = vertices[faces]
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        centre = np.where(axis, centre, np.average(corners.mean(axis=1), axis=0, weights=areas))
    rotations = [cv2.Rodrigues(axis * 2 * np.pi * step / order)[0] for step in range(order)]
    if flip:
        rotations += [rotation @ cv2.Rodrigues(flip_axis * np.pi)[0] for rotation in rotations]
    discrete = np.reshape([make_rotation_about(centre, rotation) for rotation in rotations[1:]], (-1, 4, 4))
    return Symmetries(discrete, np.reshape([[axis, centre]] if is_continuous else [], (-1, 2, 3)))
