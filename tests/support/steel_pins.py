"""Scans of headed steel pins on a blue floor: clear in the image, and holes in the depth."""

from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from scanmend import Camera, Scan
from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.poses.template import make_template

SHAPE = (150, 200)
CAMERA = Camera(900.0, 900.0, 99.5, 74.5)
FLOOR_DEPTH = 0.5
ENDS = np.array([[0, 0, -0.016], [0, 0, 0.016]])
"""The head and the tip, in the mesh frame."""
NO_SEGMENTS = SimpleNamespace(predict=lambda scan, options: SimpleNamespace(values=np.zeros(scan.shape, np.uint16)))
"""A part model that finds nothing."""


def create_pin_mesh():
    """Return a pin of 32 x 5 mm with a head of 9 mm, in metres."""
    profile = np.array([(0, -16), (4.5, -16), (4.5, -13), (2.5, -13), (2.5, 16), (0, 16)]) / 1000
    return trimesh.creation.revolve(profile, sections=16)


@cache
def get_pin_template():
    mesh = create_pin_mesh()
    return make_template(np.array(mesh.vertices), np.array(mesh.faces))


def create_pin_pose(x_mm, y_mm, degrees, height_mm=3.5):
    """Return the 4 x 4 pose of a pin that lies `height_mm` above the floor, with its tip towards `degrees`."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("yz", (90, degrees), degrees=True).as_matrix()
    pose[:3, 3] = x_mm / 1000, y_mm / 1000, FLOOR_DEPTH - height_mm / 1000
    return pose


def render_pins(poses, *, is_grey=False):
    """Return a scan of pins at `poses`, which may scale them. They have a highlight, and no points."""
    mesh = create_pin_mesh()
    triangles = np.concatenate([mesh.triangles @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    faces, _ = render_faces(triangles, np.column_stack([CAMERA.matrix, np.zeros(3)]), SHAPE)
    normals = trimesh.triangles.normals(triangles)[0]
    shading = 25 + 200 * np.abs(normals[faces, 2]) ** 12
    rng = np.random.default_rng(0)
    image = cv2.GaussianBlur(np.where(faces[..., None] >= 0, shading[..., None], (20.0, 110, 240)), (0, 0), 0.6)
    image = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    depth = np.where(faces >= 0, 0, rng.normal(FLOOR_DEPTH, 1e-4, SHAPE)).astype(np.float32)
    return Scan(depth, CAMERA, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if is_grey else image)


def compute_end_error_pixels(pose, expected):
    """Return the larger image distance between the heads and between the tips of two poses."""
    first, second = (CAMERA.project_points(ENDS @ matrix[:3, :3].T + matrix[:3, 3]) for matrix in (pose, expected))
    return np.linalg.norm(first - second, axis=1).max()
