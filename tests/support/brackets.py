"""Scans of L-shaped brackets on a floor, whose poses are known by construction."""

import json

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from scanmend import Camera
from scanmend.inference.geometry.rasteriser import render_faces

SHAPE = (240, 320)
CAMERA = Camera(400.0, 400.0, 159.5, 119.5)
FLOOR_DEPTH = 0.6


def create_bracket_mesh():
    """Return an asymmetric bracket mesh in millimetres, offset from its origin."""
    boxes = [[(10, 0, 0), (90, 30, 12)], [(10, 0, 12), (24, 30, 40)], [(70, 30, 0), (90, 48, 12)]]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=np.array(box, float)) for box in boxes])


def create_resting_pose(x, y, degrees):
    """Return the 4 x 4 model-to-camera pose on the floor at (`x`, `y`) metres, rotated by `degrees` about z."""
    pose = np.eye(4)
    pose[:3] = np.column_stack(
        [Rotation.from_euler("xz", (180, degrees), degrees=True).as_matrix(), (x, y, FLOOR_DEPTH)]
    )
    return pose


POSES = [create_resting_pose(-0.16, 0.05, 10), create_resting_pose(0.08, -0.09, 115)]


def render_brackets(poses):
    """Return the H x W depth in metres and the H x W instance ids of brackets at `poses`."""
    mesh = create_bracket_mesh()
    triangles = np.concatenate([mesh.triangles / 1000 @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    projection = np.array([[CAMERA.fx, 0, CAMERA.cx, 0], [0, CAMERA.fy, CAMERA.cy, 0], [0, 0, 1, 0]])
    faces, inverse_depth = render_faces(triangles, projection, SHAPE)
    depth = np.where(faces >= 0, 1 / inverse_depth.clip(1e-6), FLOOR_DEPTH) + np.random.default_rng(0).normal(
        0, 1e-4, SHAPE
    )
    return depth.astype(np.float32), (faces // len(mesh.faces) + 1).astype(np.uint16)


def project_arm_pixel(pose):
    """Return the (x, y) pixel of a point on the long arm of the bracket at `pose`."""
    return tuple(np.rint(CAMERA.project_points(pose[:3] @ (0.055, 0.015, 0.012, 1))).astype(int).tolist())


def write_scan(directory, name, poses=POSES):
    """Write the scan `name` of brackets at `poses` with its intrinsics, and return `directory`."""
    directory.mkdir(exist_ok=True)
    (directory / "intrinsics.json").write_text(json.dumps({"width": SHAPE[1], "height": SHAPE[0], **vars(CAMERA)}))
    np.save(directory / f"{name}.npy", render_brackets(poses)[0])
    return directory


def write_cad(directory):
    """Write bracket.stl, and return `directory`."""
    directory.mkdir(exist_ok=True)
    create_bracket_mesh().export(directory / "bracket.stl")
    return directory


def write_poses(directory, name, poses=POSES):
    """Write `poses` as the pose labels of the scan `name`, and return `directory`."""
    directory.mkdir(exist_ok=True)
    (directory / f"{name}.poses.json").write_text(
        json.dumps([{"object": "bracket", "pose": pose.tolist()} for pose in poses])
    )
    return directory


def compute_pose_distance_mm(first_pose, second_pose):
    """Return the maximum displacement of a bracket vertex between two 4 x 4 poses, in millimetres."""
    corners = np.column_stack([create_bracket_mesh().vertices / 1000, np.ones(len(create_bracket_mesh().vertices))])
    return 1000 * np.linalg.norm(corners @ (np.array(first_pose) - np.array(second_pose)).T, axis=1).max()
