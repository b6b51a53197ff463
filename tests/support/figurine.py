"""Silhouettes of an asymmetric, textureless figurine and of a box, along paths with known cameras."""

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.voxels.views import make_orbit_cameras

INTRINSICS = np.array([[420.0, 0, 159.5], [0, 420, 159.5], [0, 0, 1]])
BOX = trimesh.creation.box((0.7, 0.5, 0.3)).triangles


def create_figurine():
    """Return the N x 3 x 3 triangles of five overlapping random polyhedra."""
    rng = np.random.default_rng(1)
    point_sets = rng.uniform(-0.25, 0.25, (5, 1, 3)) + rng.uniform(-0.25, 0.25, (5, 12, 3))
    return np.concatenate([trimesh.convex.convex_hull(points).triangles for points in point_sets])


def create_poses(view_count, jitter=0):
    """Return poses on a ring, with random errors of `jitter` radians in azimuth, elevation, roll and log distance."""
    errors = np.random.default_rng(0).normal(0, jitter, (4, view_count))
    azimuths = np.arange(view_count) * 2 * np.pi / view_count + 0.3
    poses = make_orbit_cameras(azimuths + errors[0], 0.5 + errors[1], 2.2 * np.exp(errors[2] / 2))
    return Rotation.from_rotvec(np.outer(errors[3] / 2, (0, 0, 1))).as_matrix() @ poses


def render_masks(triangles, poses):
    """Return one 320 x 320 uint8 mask for each of `poses`."""
    return [(render_faces(triangles, INTRINSICS @ pose, (320, 320))[0] >= 0) * np.uint8(255) for pose in poses]


def write_white_photos(directory, masks):
    """Write a white object with each of `masks` as its alpha into the new `directory`, and return that."""
    directory.mkdir()
    for index, mask in enumerate(masks):
        Image.fromarray(np.dstack([mask] * 4)).save(directory / f"{index:02d}.png")
    return directory


def compute_max_error(poses, true_poses):
    """Return the largest rotation error in degrees, after aligning the worlds."""
    worlds = Rotation.from_matrix(np.array(true_poses)[:, :, :3].mT @ np.array(poses)[:, :, :3])
    return np.degrees((worlds * worlds.mean().inv()).magnitude()).max()


def write_painted_photos(directory, triangles, poses, colours):
    """Write photos of `triangles` with N x 3 RGB `colours` into the new `directory`, and return that."""
    directory.mkdir()
    palette = np.vstack([np.column_stack([colours, np.full(len(colours), 255)]), np.zeros(4)]).astype(np.uint8)
    for index, pose in enumerate(poses):
        face_indices = render_faces(triangles, INTRINSICS @ pose, (320, 320))[0]
        Image.fromarray(palette[face_indices]).save(directory / f"{index:02d}.png")
    return directory
